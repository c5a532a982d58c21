// A call that needs approval, and what became of it. All that the card states comes from the call's preview.

import type { ComponentChild } from "preact";
import { useState } from "preact/hooks";
import { useAction, useChat, useDraft } from "./context";
import { ActionError, Scrolling } from "./parts";
import type { Approval, Json, Section } from "./types";

const TONES: Partial<Record<Approval["outcome"], string>> = {
  done: "good",
  failed: "bad",
  stale: "warn",
  unknown: "warn",
};

interface Props {
  approval: Approval;
  isUndo?: boolean;
  isUndone?: boolean;
  act: (path: string, body: Json) => Promise<void>;
}

export function ApprovalCard({ approval, isUndo, isUndone, act }: Props): ComponentChild {
  const { say, api } = useChat();
  const { id, outcome, facts, diff, cascade, untrusted, sensitive, undoable } = approval;
  const [everyRow, setEveryRow] = useState<Section[]>();
  const loading = useAction();
  const title = isUndo ? `${say("undo")}: ${approval.title}` : approval.title;
  const state = isUndone ? "undone" : outcome === "done" && !approval.writes ? "called" : outcome;
  return (
    <article class="approval" aria-label={title}>
      {(isUndo || !approval.sections[0]?.subject) && <p class="heading">{title}</p>}
      {facts.map(([name, value]) => (
        <p key={name} class="fact">
          {name && `${name}: `}
          <code>{value}</code>
        </p>
      ))}
      {diff.length > 0 && <pre>{diff.join("\n")}</pre>}
      {approval.sections.map(section)}
      {approval.isNetEffect && <p>{say("netEffect")}</p>}
      {everyRow && <Scrolling>{everyRow.map(section)}</Scrolling>}
      {approval.isSummary && !everyRow && (
        <button
          type="button"
          onClick={() => loading.run(async () => setEveryRow(await api.get(`/chat/approvals/${id}`)))}
        >
          {say("everyRow")}
        </button>
      )}
      <ActionError action={loading} />
      {cascade.map(({ entity, operation, rows }) => (
        <p key={`${entity} ${operation}`}>
          {say(operation === "delete" ? "alsoDeletes" : "alsoChanges", {
            entity: entity ?? "…",
            count: rows,
          })}
        </p>
      ))}
      {outcome === "waiting" && (
        <>
          {untrusted.length > 0 && (
            <p class="notice warn">{say("untrusted", { sources: untrusted.join(", ") })}</p>
          )}
          {sensitive.length > 0 && <p>{say("sensitive", { sources: sensitive.join(", ") })}</p>}
          {undoable !== null && <p>{say(undoable ? "undoable" : "notUndoable")}</p>}
        </>
      )}
      {approval.deciders.map(({ name, comment }) => (
        <p key={name} class="quiet">
          {say("decidedBy", { name })} {comment && <q dir="auto">{comment}</q>}
        </p>
      ))}
      {approval.mayDecide ? (
        <Decision id={id} act={act} />
      ) : (
        <p class={`notice ${isUndone ? "" : (TONES[outcome] ?? "")}`} role="status">
          {say(state)}
        </p>
      )}
    </article>
  );
}

function section(part: Section, index: number): ComponentChild {
  return <Changes key={index} {...part} />;
}

function Changes({ subject, fields }: Section): ComponentChild {
  const { say } = useChat();
  const names =
    subject?.names.map(({ title, key }) => (title && key ? `${title} (${key})` : (title ?? key))) ?? [];
  const named = [...names.filter(Boolean), ...(subject && subject.rows > names.length ? ["…"] : [])].join(
    ", ",
  );
  return (
    <div class="changes">
      {subject && (
        <p class="heading">
          {say(subject.verb, { entity: subject.entity })}
          {subject.rows > 1 && ` · ${say("rows", { count: subject.rows })}`}
          {named && <span>{named}</span>}
        </p>
      )}
      <dl>
        {fields.map(({ name, before, after }) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>
              {before !== null && before !== after && <del>{before}</del>}
              {before !== null && after !== null && before !== after && " → "}
              {after !== null && (before === after ? after : <ins>{after}</ins>)}
            </dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

function Decision({ id, act }: Pick<Props, "act"> & { id: string }): ComponentChild {
  const { say } = useChat();
  const [comment, setComment] = useDraft(id);
  const deciding = useAction();
  const decide = (verb: string) => () =>
    deciding.run(async () => {
      await act(`/approvals/${id}/${verb}`, { comment: comment.trim() || null });
      setComment("");
    });
  return (
    <div class="decision">
      <input
        aria-label={say("comment")}
        placeholder={say("comment")}
        value={comment}
        onInput={(event) => setComment(event.currentTarget.value)}
      />
      <button type="button" class="danger" onClick={decide("reject")}>
        {say("reject")}
      </button>
      <button type="button" class="primary" onClick={decide("approve")}>
        {say("approve")}
      </button>
      <ActionError action={deciding} />
    </div>
  );
}
