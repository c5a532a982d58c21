// The open conversation: its messages, and the box in which the next is written.

import type { ComponentChild } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { randomId } from "./api";
import { type Chat, useAction, useChat, useDraft } from "./context";
import { Conversation } from "./conversation";
import { ExchangeView, endingOf } from "./exchange";
import { ActionError } from "./parts";
import { type Exchange, writesOf } from "./types";

/** Within this distance of the end, the view follows new text. */
const FOLLOW_PX = 60;
const MAX_SPOKEN_LENGTH = 1000;

interface Props {
  id: string;
  suggestions: string[];
  takesFocus: boolean;
  onWrite: () => void;
}

export function Thread({ id, suggestions, takesFocus, onWrite }: Props): ComponentChild {
  const chat = useChat();
  const conversation = useMemo(() => new Conversation(chat.api, id), [chat.api, id]);
  const [, redraw] = useState({});
  useEffect(() => conversation.watch(() => redraw({})), [conversation]);
  const { exchanges, isLoaded } = conversation;
  const earlier = useAction();
  const suggesting = useAction();

  const log = useRef<HTMLElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) log.current?.scrollTo({ top: log.current.scrollHeight });
  });
  const onScroll = ({ currentTarget: box }: { currentTarget: HTMLElement }): void => {
    follows.current = box.scrollHeight - box.scrollTop - box.clientHeight < FOLLOW_PX;
  };

  // Writes and their undos. What was there when the conversation opened is no news to the page.
  const writes = exchanges.flatMap(writesOf).reduce((count, write) => count + (write.isUndone ? 2 : 1), 0);
  const knownWrites = useRef<number | undefined>(undefined);
  useEffect(() => {
    if (knownWrites.current !== undefined && writes > knownWrites.current) onWrite();
    if (isLoaded) knownWrites.current = writes;
  }, [writes, isLoaded]);

  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: WCAG asks this of a region that scrolls */}
      <section class="log" ref={log} tabIndex={0} aria-label={chat.say("messages")} onScroll={onScroll}>
        {conversation.earlier !== null && (
          <button type="button" onClick={() => earlier.run(() => conversation.loadEarlier())}>
            {chat.say("earlier")}
          </button>
        )}
        <ActionError action={earlier} />
        {exchanges.map((exchange) => (
          <ExchangeView key={exchange.run.id} conversation={conversation} exchange={exchange} />
        ))}
        {isLoaded && exchanges.length === 0 && (
          <div class="welcome">
            <p>{chat.say("welcome")}</p>
            {suggestions.map((text) => (
              <button
                type="button"
                key={text}
                onClick={() => suggesting.run(() => conversation.send(text, `first ${id}`))}
              >
                {text}
              </button>
            ))}
            <ActionError action={suggesting} />
          </div>
        )}
      </section>
      <p class="spoken" role="status">
        {isLoaded && announcement(exchanges.at(-1), chat)}
      </p>
      {conversation.isOffline && (
        <p class="notice warn" role="alert">
          {chat.say("offline")}
        </p>
      )}
      <Composer
        conversation={conversation}
        takesFocus={takesFocus}
        onSend={() => {
          follows.current = true;
        }}
      />
    </>
  );
}

/** A screen reader hears an answer once, when it is whole. */
function announcement(exchange: Exchange | undefined, chat: Chat): string {
  if (exchange?.run.status === "running") return chat.say("working");
  if (exchange?.run.status === "waiting_for_approval") return chat.say("waiting");
  const answer = exchange?.turns.at(-1)?.text.replace(/```[\s\S]*?```|[*_`#|]/g, " ") ?? "";
  return (exchange && endingOf(exchange.run, chat)) ?? answer.slice(0, MAX_SPOKEN_LENGTH);
}

interface ComposerProps {
  conversation: Conversation;
  takesFocus: boolean;
  onSend: () => void;
}

function Composer({ conversation, takesFocus, onSend }: ComposerProps): ComponentChild {
  const { say, storage } = useChat();
  const [draft, setDraft] = useDraft(`draft ${conversation.id}`);
  const box = useRef<HTMLTextAreaElement>(null);
  const sending = useAction();
  const stopping = useAction();
  useEffect(() => {
    if (takesFocus) box.current?.focus();
  }, [takesFocus]);

  const send = (event: Event): void => {
    event.preventDefault();
    const text = box.current?.value ?? "";
    if (!text.trim()) return;
    sending.run(async () => {
      // A send whose response was lost may have arrived. With the same id, it is not answered twice.
      const attempt = `attempt ${conversation.id}`;
      const [lastId, ...lastText] = storage.get(attempt).split(" ");
      const id = lastId && lastText.join(" ") === text ? lastId : randomId();
      storage.set(attempt, `${id} ${text}`);
      onSend();
      await conversation.send(text, id);
      storage.set(attempt, "");
      const typed = box.current?.value ?? text;
      setDraft(typed.startsWith(text) ? typed.slice(text.length) : typed);
    });
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    // On a touch screen, Enter is the only way to start a new line.
    if (
      event.key === "Enter" &&
      !event.shiftKey &&
      !event.isComposing &&
      !matchMedia("(hover: none)").matches
    )
      send(event);
  };
  const stop = (): void => {
    box.current?.focus();
    stopping.run(() => conversation.stop());
  };
  return (
    <form class="composer" onSubmit={send}>
      <ActionError action={sending} />
      <ActionError action={stopping} />
      <textarea
        ref={box}
        rows={1}
        dir="auto"
        aria-label={say("message")}
        placeholder={say("placeholder")}
        value={draft}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      {conversation.running && (
        <button type="button" onClick={stop}>
          {say("stop")}
        </button>
      )}
      <button type="submit" class="primary">
        {say("send")}
      </button>
    </form>
  );
}
