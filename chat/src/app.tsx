// The whole chat for one user: a header, and either a conversation or the list of them.

import type { ComponentChild } from "preact";
import { useEffect, useState } from "preact/hooks";
import { randomId } from "./api";
import { useChat, useDraft } from "./context";
import { History } from "./history";
import { IconButton } from "./parts";
import { Thread } from "./thread";

interface Props {
  suggestions: string[];
  onWrite: () => void;
}

export function App(props: Props): ComponentChild {
  const { say, storage } = useChat();
  const [current, setCurrent] = useDraft("conversation");
  const [isListing, setListing] = useState(false);
  // The chat takes the focus only after the person has used it, and never when the page loads.
  const [wasUsed, setUsed] = useState(false);
  useEffect(() => {
    if (!current) setCurrent(randomId());
  }, [current]);
  const open = (id: string): void => {
    setCurrent(id);
    setListing(false);
    setUsed(true);
  };
  const forget = (id: string): void => {
    for (const kind of ["draft", "attempt"]) storage.set(`${kind} ${id}`, "");
    if (id === current) setCurrent("");
  };
  return (
    <>
      <div class="header">
        <IconButton
          icon="list"
          label={say("conversations")}
          isPressed={isListing}
          onClick={() => setListing(!isListing)}
        />
        <span>{say(isListing ? "conversations" : "assistant")}</span>
        <IconButton icon="plus" label={say("newConversation")} onClick={() => open(randomId())} />
      </div>
      {isListing ? (
        <History onOpen={open} onErased={forget} />
      ) : (
        current && <Thread key={current} id={current} takesFocus={wasUsed} {...props} />
      )}
    </>
  );
}
