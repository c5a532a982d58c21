// One conversation, kept up to date with the server. The journal is the truth: only streaming text is held here alone.

import type { Api } from "./api";
import { type Exchange, hasEnded, type Json } from "./types";

const PAGE = 10;
const WAITING_POLL_MS = 2000;
const IDLE_POLL_MS = 30_000;
/** Streaming text is drawn at most this often, which leaves the page time for input. */
const FRAME_MS = 80;

interface Page {
  exchanges: Exchange[];
  earlier: number | null;
}

/** A reply that has not been recorded. It stays in view if the model breaks off. */
interface Streamed {
  turn: number;
  text: string;
}

export class Conversation {
  exchanges: Exchange[] = [];
  earlier: number | null = null;
  isLoaded = false;
  isOffline = false;
  private readonly streamed = new Map<string, Streamed>();
  private readonly stopped = new Set<string>();
  private readonly closed = new AbortController();
  private readonly path: string;
  private wake = (): void => {};
  private frame?: number;
  private onChange = (): void => {};

  constructor(
    private readonly api: Api,
    readonly id: string,
  ) {
    this.path = `/chat/conversations/${encodeURIComponent(id)}`;
  }

  /** Follows the conversation until the returned function is called. */
  watch(onChange: () => void): () => void {
    this.onChange = onChange;
    document.addEventListener("visibilitychange", () => this.wake(), { signal: this.closed.signal });
    this.keepUpToDate();
    return () => {
      this.closed.abort();
      this.wake();
    };
  }

  get running(): Exchange | undefined {
    return this.exchanges.find(({ run }) => run.status === "running");
  }

  private get open(): Exchange[] {
    return this.exchanges.filter(({ run, undo }) => !hasEnded(run) || (undo && !hasEnded(undo)));
  }

  streamedText({ run, turns }: Exchange): string {
    const streamed = this.streamed.get(run.id);
    return streamed?.turn === turns.length ? streamed.text : "";
  }

  /** Sending the same `messageId` again starts nothing. */
  async send(text: string, messageId: string, retries: string | null = null): Promise<void> {
    await this.api.post(this.path, { agent: this.api.options.agent, messageId, text, retries });
    await this.loadLatest().catch(() => {});
    this.wake();
  }

  async stop(): Promise<void> {
    // Later messages go first, or stopping an earlier one would start them.
    for (const exchange of this.exchanges.filter(({ run }) => run.status === "running").reverse()) {
      this.stopped.add(exchange.run.id);
      await this.act(exchange, `/runs/${exchange.run.id}/cancel`).catch((error) => {
        this.stopped.delete(exchange.run.id);
        throw error;
      });
    }
  }

  /** Sends a request about an exchange, and shows how it stands afterwards, even if that was refused. */
  async act(exchange: Exchange, path: string, body: Json = null): Promise<void> {
    try {
      await this.api.post(path, body);
    } finally {
      await this.reload(exchange).catch(() => {});
      this.wake();
    }
  }

  async loadEarlier(): Promise<void> {
    const page = await this.api.get<Page>(`${this.path}?limit=${PAGE}&before=${this.earlier}`);
    const first = this.exchanges[0]?.position ?? Number.POSITIVE_INFINITY;
    this.exchanges = [...page.exchanges.filter(({ position }) => position < first), ...this.exchanges];
    this.earlier = page.earlier;
    this.onChange();
  }

  private async keepUpToDate(): Promise<void> {
    while (!this.closed.signal.aborted) {
      const { open } = this;
      try {
        if (!this.isLoaded || open.length === 0) await this.loadLatest();
        else await Promise.all(open.map((exchange) => this.reload(exchange)));
        this.setOffline(false);
        for (let next = this.running; next && !this.closed.signal.aborted; next = this.running)
          if (!(await this.follow(next))) break;
      } catch {
        this.setOffline(true);
      }
      const isExpected = this.isOffline || this.open.length > 0;
      await this.pause(isExpected && !document.hidden ? WAITING_POLL_MS : IDLE_POLL_MS);
    }
  }

  /** Returns false if the stream ended while the run still had work to do. */
  private async follow(start: Exchange): Promise<boolean> {
    const { id } = start.run;
    let exchange = start;
    let turn = start.turns.length;
    for await (const event of this.api.events(id, start.run.events, this.closed.signal)) {
      if (event.type === "Text") {
        if (!this.stopped.has(id)) this.stream(id, turn, event.offset === 0, event.text ?? "");
        continue;
      }
      if (event.type === "ModelReplied") turn += 1;
      if ((event.seq ?? 0) >= exchange.run.events) exchange = await this.reload(exchange);
      if (exchange.run.status !== "running") return true;
    }
    return false;
  }

  private stream(run: string, turn: number, restarts: boolean, text: string): void {
    this.streamed.set(run, { turn, text: (restarts ? "" : (this.streamed.get(run)?.text ?? "")) + text });
    this.frame ??= setTimeout(() => {
      this.frame = undefined;
      this.onChange();
    }, FRAME_MS);
  }

  private async loadLatest(): Promise<void> {
    const page = await this.api.get<Page>(`${this.path}?limit=${PAGE}`);
    // What was loaded before stays only if it joins up with this page.
    const before = this.exchanges.filter(({ position }) => position < (page.earlier ?? 0));
    const kept = before.at(-1)?.position === (page.earlier ?? 0) - 1 ? before : [];
    const last = page.exchanges.at(-1)?.position ?? -1;
    const sentSince = this.exchanges.filter(({ position, run }) => position > last && !hasEnded(run));
    this.exchanges = [...kept, ...page.exchanges.map((fresh) => this.newest(fresh)), ...sentSince];
    if (kept.length === 0) this.earlier = page.earlier;
    this.isLoaded = true;
    this.onChange();
  }

  private async reload(old: Exchange): Promise<Exchange> {
    const page = await this.api.get<Page>(`${this.path}?limit=1&before=${old.position + 1}`);
    const found = page.exchanges
      .filter(({ run }) => run.id === old.run.id)
      .map((fresh) => this.newest(fresh));
    this.exchanges = this.exchanges.flatMap((known) => (known.run.id === old.run.id ? found : known));
    this.onChange();
    return found[0] ?? { ...old, run: { ...old.run, status: "cancelled" } };
  }

  /** Responses can overtake each other. An exchange that has not changed keeps its identity, and so is not drawn again. */
  private newest(fresh: Exchange): Exchange {
    const known = this.exchanges.find(({ run }) => run.id === fresh.run.id);
    if (!known) return fresh;
    const gained =
      fresh.run.events - known.run.events || (fresh.undo?.events ?? 0) - (known.undo?.events ?? 0);
    return gained > 0 ? fresh : known;
  }

  private setOffline(isOffline: boolean): void {
    if (this.isOffline === isOffline || this.closed.signal.aborted) return;
    this.isOffline = isOffline;
    this.onChange();
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
      setTimeout(resolve, ms);
    });
  }
}
