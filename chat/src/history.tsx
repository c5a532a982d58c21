// The list of the user's conversations, in which they open, rename and erase them.

import type { ComponentChild } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { useAction, useChat } from "./context";
import { ActionError, Confirmed } from "./parts";
import type { Summary } from "./types";

interface Page {
  conversations: Summary[];
  nextCursor: string | null;
}

interface Props {
  onOpen: (id: string) => void;
  onErased: (id: string) => void;
}

export function History({ onOpen, onErased }: Props): ComponentChild {
  const { say, api } = useChat();
  const [list, setList] = useState<Page>();
  const loading = useAction();
  const region = useRef<HTMLElement>(null);
  const loadMore = (): Promise<void> =>
    loading.run(async () => {
      const page = await api.get<Page>(`/conversations?cursor=${list?.nextCursor ?? ""}`);
      const own = page.conversations.filter(({ agent }) => agent === api.options.agent);
      setList((list) => ({ ...page, conversations: [...(list?.conversations ?? []), ...own] }));
    });
  useEffect(() => void loadMore(), []);
  const remove = (erased: string): void => {
    setList(
      (list) => list && { ...list, conversations: list.conversations.filter(({ id }) => id !== erased) },
    );
    region.current?.focus();
    onErased(erased);
  };
  return (
    <section class="history" ref={region} tabIndex={-1} aria-label={say("conversations")}>
      <ul>
        {list?.conversations.map((summary) => (
          <Entry key={summary.id} summary={summary} onOpen={onOpen} onErased={remove} />
        ))}
      </ul>
      {list?.conversations.length === 0 && !list.nextCursor && <p class="quiet">{say("noConversations")}</p>}
      <ActionError action={loading} />
      {(list?.nextCursor || loading.error) && (
        <button type="button" onClick={loadMore}>
          {say(loading.error ? "retry" : "older")}
        </button>
      )}
    </section>
  );
}

function Entry({ summary, onOpen, onErased }: Props & { summary: Summary }): ComponentChild {
  const { say, api, formatTime } = useChat();
  const [title, setTitle] = useState(summary.title);
  const [typed, setTyped] = useState<string>();
  const action = useAction();
  const box = useRef<HTMLInputElement>(null);
  const renameButton = useRef<HTMLButtonElement>(null);
  const isRenaming = typed !== undefined;
  useEffect(() => box.current?.select(), [isRenaming]);
  const path = `/conversations/${encodeURIComponent(summary.id)}`;

  const rename = (event: Event): void => {
    event.preventDefault();
    action.run(async () => {
      setTitle((await api.post<{ title: string }>(`${path}/rename`, { title: typed ?? "" })).title);
      setTyped(undefined);
      renameButton.current?.focus();
    });
  };
  // A run that has not ended cannot be erased, so it is stopped first. That withdraws its approvals.
  const erase = async (): Promise<void> => {
    const attempt = async (): Promise<string[]> => (await api.post<{ left: string[] }>(`${path}/erase`)).left;
    const open = await attempt();
    for (const run of open) await api.post(`/runs/${run}/cancel`);
    if (open.length > 0 && (await attempt()).length > 0) throw new Error("a run has not ended");
    onErased(summary.id);
  };
  return (
    <li>
      {isRenaming ? (
        <form class="inline" onSubmit={rename}>
          <input
            ref={box}
            aria-label={say("title")}
            required
            maxLength={200}
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
          <button type="submit">{say("save")}</button>
        </form>
      ) : (
        <button type="button" class="open" onClick={() => onOpen(summary.id)}>
          <bdi>{title}</bdi>
          <time class="quiet" dateTime={summary.updatedAt}>
            {formatTime(summary.updatedAt)}
          </time>
        </button>
      )}
      <div class="actions">
        <button type="button" ref={renameButton} onClick={() => setTyped(isRenaming ? undefined : title)}>
          {say(isRenaming ? "cancel" : "rename")}
        </button>
        <Confirmed label={say("erase")} question={say("confirmErase")} onConfirm={() => action.run(erase)} />
      </div>
      <ActionError action={action} />
    </li>
  );
}
