// The custom element: its attributes and properties, and signing in.

import { type ComponentChild, render } from "preact";
import { Api } from "./api";
import { App } from "./app";
import { ChatContext } from "./context";
import { TabStorage } from "./storage";
import styles from "./styles.css";
import type { Texts } from "./texts/en";
import { language } from "./texts/language";

const script = document.currentScript ?? document.querySelector('script[src$="/chat.js"]');
const SERVER = script instanceof HTMLScriptElement ? new URL(".", script.src).href : "";

// A constructed style sheet needs no exception in the page's content security policy.
const sheet = new CSSStyleSheet();
sheet.replaceSync(styles);

interface Properties {
  /** Returns a token for the signed-in user. It is called again whenever the last one is refused. */
  getToken?: () => string | Promise<string>;
  /** Takes the place of the chat's own words. */
  texts?: Partial<Texts>;
  /** Questions that an empty conversation offers. */
  suggestions?: string[];
}

class AmbitChat extends HTMLElement {
  static observedAttributes = ["agent", "url", "lang"];
  readonly #root = this.attachShadow({ mode: "open" });
  readonly #properties: Properties = {};
  readonly #pageLanguage = new MutationObserver(() => this.#update());
  #api?: Api;
  #user?: string;
  #hasFailed = false;

  constructor() {
    super();
    this.#root.adoptedStyleSheets = [sheet];
    // The page may have set a property before this script ran.
    for (const name of ["getToken", "texts", "suggestions"] as const) {
      Object.assign(this.#properties, { [name]: (this as Properties)[name] });
      Object.defineProperty(this, name, {
        get: () => this.#properties[name],
        set: (value) => {
          this.#properties[name] = value;
          this.#update();
        },
      });
    }
  }

  connectedCallback(): void {
    this.#pageLanguage.observe(document.documentElement, { attributeFilter: ["lang"] });
    this.#update();
  }

  disconnectedCallback(): void {
    this.#pageLanguage.disconnect();
    this.#api = undefined;
    render(null, this.#root);
  }

  attributeChangedCallback(): void {
    this.#update();
  }

  #update(): void {
    if (!this.isConnected) return;
    const agent = this.getAttribute("agent");
    const url = (this.getAttribute("url") ?? SERVER).replace(/\/$/, "");
    if (
      agent &&
      this.#properties.getToken &&
      (agent !== this.#api?.options.agent || url !== this.#api.options.url)
    ) {
      const api: Api = new Api({
        url,
        agent,
        getToken: () => this.#properties.getToken?.() ?? "",
        onUser: (user) => this.#settle(api, user),
      });
      this.#api = api;
      this.#signIn(api);
    }
    render(<div class="chat">{this.#content()}</div>, this.#root);
  }

  #signIn(api: Api): void {
    this.#user = undefined;
    this.#hasFailed = false;
    api.signIn().catch((error) => {
      console.error("ambit-chat cannot sign in:", error);
      this.#settle(api, undefined);
    });
  }

  #settle(api: Api, user: string | undefined): void {
    if (api !== this.#api) return;
    this.#user = user;
    this.#hasFailed = user === undefined;
    this.#update();
  }

  #content(): ComponentChild {
    const { texts = {}, suggestions = [] } = this.#properties;
    const words = language(
      this.closest("[lang]")?.getAttribute("lang") || document.documentElement.lang,
      texts,
    );
    const api = this.#api;
    if (api && this.#user) {
      const owner = `ambit-chat ${api.options.url} ${api.options.agent} ${this.#user}`;
      const chat = { ...words, api, storage: new TabStorage(owner), runUrl: this.getAttribute("run-url") };
      const onWrite = (): void =>
        void this.dispatchEvent(new Event("ambit-write", { bubbles: true, composed: true }));
      return (
        <ChatContext.Provider value={chat}>
          <App key={owner} suggestions={suggestions} onWrite={onWrite} />
        </ChatContext.Provider>
      );
    }
    if (!api || !this.#hasFailed) return null;
    const retry = (): void => {
      this.#signIn(api);
      this.#update();
    };
    return (
      <div class="welcome">
        <p role="alert">{words.say("unavailable")}</p>
        <button type="button" onClick={retry}>
          {words.say("retry")}
        </button>
      </div>
    );
  }
}

if (!customElements.get("ambit-chat")) customElements.define("ambit-chat", AmbitChat);
