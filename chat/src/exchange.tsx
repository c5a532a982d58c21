// One message with its answer: text, sources, approvals, how it ended, and what the person can do about it.

import { type ComponentChild, Fragment } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { randomId } from "./api";
import { ApprovalCard } from "./approval";
import { lacksRows } from "./chart";
import { type Chat, useAction, useChat, useDraft } from "./context";
import type { Conversation } from "./conversation";
import { Markdown } from "./markdown";
import { ActionError, Confirmed, IconButton } from "./parts";
import { Source } from "./sources";
import { type Table, tablesOf } from "./tables";
import { type Call, type Exchange, hasEnded, type Json, type Rating, type Run, writesOf } from "./types";

/** How many exchanges back a chart's rows are looked for. */
const CHART_REACH = 50;

interface Props {
  conversation: Conversation;
  exchange: Exchange;
}

export function ExchangeView({ conversation, exchange }: Props): ComponentChild {
  const chat = useChat();
  const { run, undo, turns } = exchange;
  const streamed = conversation.streamedText(exchange);
  const act = (path: string, body: Json): Promise<void> => conversation.act(exchange, path, body);

  const step = (call: Call, index: number): ComponentChild => {
    const approval = run.approvals.find(({ id }) => id === call.approval);
    return (
      <Fragment key={index}>
        {approval && <ApprovalCard approval={approval} isUndone={call.isUndone} act={act} />}
        {!(approval && (call.writes || call.result === null)) && <Source call={call} />}
        {!approval && call.writes && call.result !== null && (
          <p class={`notice ${call.isUndone ? "" : "good"}`}>
            {chat.say(call.isUndone ? "undone" : "written")}
          </p>
        )}
      </Fragment>
    );
  };
  const tables = useMemo(
    () => tablesByTurn(conversation.exchanges, exchange),
    [exchange, conversation.exchanges.length],
  );
  // A chart may be of a result from a page that is not loaded yet.
  const { earlier } = conversation;
  useEffect(() => {
    if (earlier === null || exchange.position - earlier > CHART_REACH) return;
    if (turns.some(({ text }, turn) => lacksRows(text, tables[turn] ?? [])))
      conversation.loadEarlier().catch(() => {});
  }, [tables, earlier]);
  const recorded = useMemo(
    () =>
      turns.map(({ text, calls }, turn) => (
        <Fragment key={turn}>
          {text.trim() && <Markdown text={text} tables={tables[turn] ?? []} isStreaming={false} />}
          {calls.map(step)}
        </Fragment>
      )),
    [tables, chat],
  );
  const ending = endingOf(run, chat);
  return (
    <div class="exchange">
      <p class="question" dir="auto">
        <span class="spoken">{chat.say("you")} </span>
        {exchange.text}
      </p>
      <div class="answer" aria-busy={run.status === "running"}>
        {recorded}
        {streamed && (
          <Markdown text={streamed} tables={tables.at(-1) ?? []} isStreaming={run.status === "running"} />
        )}
        {run.status === "running" && <p class="working">{chat.say("working")}</p>}
        {ending && <p class={`notice ${run.status === "cancelled" ? "" : "warn"}`}>{ending}</p>}
        {ending && writesOf(exchange).some((write) => !write.isUndone) && (
          <p class="notice good">{chat.say("writeStands")}</p>
        )}
        {undo?.approvals.map((approval) => (
          <ApprovalCard key={approval.id} approval={approval} isUndo act={act} />
        ))}
        {undo?.approvals.length === 0 && undo.status !== "completed" && (
          <p class="notice">{chat.say(hasEnded(undo) ? "undoFailed" : "undoWaits")}</p>
        )}
        {hasEnded(run) && <Controls conversation={conversation} exchange={exchange} />}
      </div>
    </div>
  );
}

/** For each turn, and then for the one to come: the results that the model had read by then. */
function tablesByTurn(all: Exchange[], exchange: Exchange): Table[][] {
  const ofTurn = ({ calls }: Exchange["turns"][number]): Table[] =>
    calls.flatMap((call) => tablesOf(call.result));
  const earlier = all
    .filter(({ position }) => position < exchange.position)
    .flatMap(({ turns }) => turns.flatMap(ofTurn));
  const byTurn = [earlier];
  for (const turn of exchange.turns) byTurn.push([...(byTurn.at(-1) ?? []), ...ofTurn(turn)]);
  return byTurn;
}

/** Why there is no whole answer. The server's own message is for the operator, and is in English. */
export function endingOf({ status, error }: Run, { say, formatTime }: Chat): string | undefined {
  if (status === "cancelled") return say("stopped");
  switch (error?.reason) {
    case undefined:
      return undefined;
    case "spending_limit":
      return say(error.details?.of === "user" ? "userLimit" : "tenantLimit", {
        time: formatTime(error.details?.resetsAt ?? ""),
      });
    case "outcome_unknown":
      return say("unknown");
    case "model_length":
      return say("cutOff");
    case "model_reply_empty":
      return say("empty");
    case "budget_exhausted":
      return say("tooMuch");
    default:
      return say("noAnswer");
  }
}

function Controls({ conversation, exchange }: Props): ComponentChild {
  const { say, runUrl } = useChat();
  const { run, undo, rating } = exchange;
  const action = useAction();
  const [retryId] = useState(randomId);
  const [isCommenting, setCommenting] = useState(false);
  const [comment, setComment] = useDraft(`comment ${run.id}`);
  const post = (verb: string, body: Json = null): Promise<void> =>
    conversation.act(exchange, `/runs/${run.id}/${verb}`, body);
  const rate = (chosen: Rating) => () =>
    action.run(async () => {
      await post("feedback", { rating: chosen === rating ? null : chosen });
      setCommenting(chosen === "down" && chosen !== rating);
    });
  const sendComment = (event: Event): void => {
    event.preventDefault();
    action.run(async () => {
      await post("feedback", { rating, comment });
      setComment("");
      setCommenting(false);
    });
  };
  const mayUndo =
    (!undo || hasEnded(undo)) && writesOf(exchange).some((write) => write.isUndoable && !write.isUndone);
  return (
    <>
      <div class="actions">
        {run.status !== "completed" && exchange === conversation.exchanges.at(-1) && (
          <button
            type="button"
            onClick={() => action.run(() => conversation.send(exchange.text, retryId, run.id))}
          >
            {say("retry")}
          </button>
        )}
        <IconButton icon="up" label={say("good")} isPressed={rating === "up"} onClick={rate("up")} />
        <IconButton icon="down" label={say("bad")} isPressed={rating === "down"} onClick={rate("down")} />
        {runUrl && <a href={runUrl + run.id}>{say("seeRun")}</a>}
        {mayUndo && (
          <Confirmed
            label={say("undo")}
            question={say("confirmUndo")}
            onConfirm={() => action.run(() => post("undo"))}
          />
        )}
      </div>
      {rating === "down" && (isCommenting || comment) && (
        <form class="inline" onSubmit={sendComment}>
          <input
            aria-label={say("whatWasWrong")}
            placeholder={say("whatWasWrong")}
            maxLength={500}
            value={comment}
            onInput={(event) => setComment(event.currentTarget.value)}
          />
          <button type="submit">{say("save")}</button>
        </form>
      )}
      <ActionError action={action} />
    </>
  );
}
