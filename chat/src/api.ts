// Requests to Ambit, with a token that is fetched anew whenever the server refuses it.

import type { Json } from "./types";

export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

export interface ApiOptions {
  url: string;
  agent: string;
  getToken: () => string | Promise<string>;
  /** Called with an opaque name of the token's user, after each new token. */
  onUser: (user: string) => void;
}

export interface RunEvent {
  type: string;
  seq?: number;
  offset?: number;
  text?: string;
}

interface Credential {
  token: string;
  user: string;
}

export class Api {
  private credential?: Promise<Credential>;

  constructor(readonly options: ApiOptions) {}

  /** Requests that overlap share one call of `getToken`. */
  signIn(): Promise<Credential> {
    this.credential ??= this.fetchCredential().catch((error) => {
      this.credential = undefined;
      throw error;
    });
    return this.credential;
  }

  private async fetchCredential(): Promise<Credential> {
    const token = await this.options.getToken();
    const response = await this.send(token, `/chat/agents/${encodeURIComponent(this.options.agent)}`, {});
    const { user } = await (await checked(response)).json();
    this.options.onUser(user);
    return { token, user };
  }

  private send(token: string, path: string, request: RequestInit): Promise<Response> {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const headers = { ...request.headers, Authorization: `Bearer ${token}` };
    const withZone = zone && zone !== "Etc/Unknown" ? { ...headers, "Ambit-Time-Zone": zone } : headers;
    return fetch(this.options.url + path, { ...request, headers: withZone });
  }

  private async request(path: string, request: RequestInit): Promise<Response> {
    const pending = this.signIn();
    const first = await pending;
    const response = await this.send(first.token, path, request);
    if (response.status !== 401) return checked(response);
    if (this.credential === pending) this.credential = undefined;
    const second = await this.signIn();
    // If the app has someone else signed in by now, nothing may be sent in their name.
    return checked(second.user === first.user ? await this.send(second.token, path, request) : response);
  }

  async get<T>(path: string): Promise<T> {
    return (await this.request(path, {})).json();
  }

  async post<T>(path: string, body: Json = null): Promise<T> {
    const headers = { "Content-Type": "application/json" };
    return (await this.request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
  }

  /** A run's events after the first `known`, and its model's text. `EventSource` cannot send a token. */
  async *events(run: string, known: number, signal: AbortSignal): AsyncGenerator<RunEvent> {
    const headers = { "Last-Event-ID": String(known - 1) };
    const { body } = await this.request(`/runs/${run}/events?text=true`, { headers, signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    try {
      for (let part = await reader?.read(); part?.value !== undefined; part = await reader?.read()) {
        const lines = (unfinished + part.value).split("\n");
        unfinished = lines.pop() ?? "";
        for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
      }
    } finally {
      reader?.cancel().catch(() => {});
    }
  }
}

async function checked(response: Response): Promise<Response> {
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error?.reason ?? "unavailable", error?.message ?? response.statusText);
}

/** `crypto.randomUUID` is missing on a page without TLS. */
export function randomId(): string {
  return [...crypto.getRandomValues(new Uint8Array(16))]
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");
}
