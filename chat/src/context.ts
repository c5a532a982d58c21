// What every part of the chat needs, and the hooks that several of them share.

import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import { type Api, ApiError } from "./api";
import type { TabStorage } from "./storage";
import type { Language } from "./texts/language";

export interface Chat extends Language {
  api: Api;
  storage: TabStorage;
  /** Followed by a run's id, this is the address of its page. */
  runUrl: string | null;
}

export const ChatContext = createContext<Chat | null>(null);

export function useChat(): Chat {
  const chat = useContext(ChatContext);
  if (!chat) throw new Error("this part is outside of <ambit-chat>");
  return chat;
}

/** Text that survives a reload. */
export function useDraft(name: string): [string, (text: string) => void] {
  const { storage } = useChat();
  const [draft, setDraft] = useState(() => storage.get(name));
  const save = (text: string): void => {
    setDraft(text);
    storage.set(name, text);
  };
  return [draft, save];
}

export interface Action {
  isBusy: boolean;
  /** Why the last one failed, in the page's language. */
  error: string;
  /** It does nothing while an earlier one is at work. */
  run: (work: () => Promise<unknown>) => Promise<void>;
}

export function useAction(): Action {
  const { say } = useChat();
  const [state] = useState({ isBusy: false, error: "" });
  const [, redraw] = useState({});
  const run = async (work: () => Promise<unknown>): Promise<void> => {
    if (state.isBusy) return;
    Object.assign(state, { isBusy: true, error: "" });
    redraw({});
    try {
      await work();
    } catch (error) {
      console.warn("ambit-chat:", error);
      const reason = error instanceof ApiError ? error.reason : "";
      state.error = say(
        reason === "arguments_too_large" || reason === "body_too_large" ? "tooLong" : "didNotWork",
      );
    }
    state.isBusy = false;
    redraw({});
  };
  return { ...state, run };
}
