// What the server sends. `crates/ambit-server/src/http/chat/view.rs` writes these shapes.

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };
export type Rating = "up" | "down";

export interface Summary {
  id: string;
  title: string;
  agent: string;
  updatedAt: string;
}

/** One message, with everything that answered it. */
export interface Exchange {
  position: number;
  text: string;
  turns: { text: string; calls: Call[] }[];
  run: Run;
  rating: Rating | null;
  undo: Run | null;
}

export interface Run {
  id: string;
  status:
    | "running"
    | "waiting_for_input"
    | "waiting_for_approval"
    | "needs_reconciliation"
    | "completed"
    | "failed"
    | "cancelled";
  /** How many events it has. */
  events: number;
  error: { reason: string; details: { of?: "tenant" | "user"; resetsAt?: string } | null } | null;
  approvals: Approval[];
}

export interface Call {
  title: string;
  arguments: Json;
  result: Json;
  hasFailed: boolean;
  writes: boolean;
  isUndoable: boolean;
  isUndone: boolean;
  approval: string | null;
}

export interface Approval {
  id: string;
  title: string;
  outcome:
    | "waiting"
    | "executing"
    | "done"
    | "stale"
    | "failed"
    | "unknown"
    | "rejected"
    | "expired"
    | "withdrawn";
  writes: boolean;
  facts: [name: string | null, value: string][];
  diff: string[];
  sections: Section[];
  isSummary: boolean;
  isNetEffect: boolean;
  cascade: { entity: string | null; operation: string; rows: number }[];
  undoable: boolean | null;
  untrusted: string[];
  sensitive: string[];
  mayDecide: boolean;
  deciders: { name: string; comment: string | null }[];
}

export interface Section {
  subject: {
    verb: "add" | "change" | "restore" | "delete" | "deletePermanently";
    entity: string;
    rows: number;
    names: { title: string | null; key: string | null }[];
  } | null;
  fields: { name: string; before: string | null; after: string | null }[];
}

export function hasEnded({ status }: Run): boolean {
  return status === "completed" || status === "failed" || status === "cancelled";
}

export function callsOf({ turns }: Exchange): Call[] {
  return turns.flatMap((turn) => turn.calls);
}

/** The writes that were made, whether or not they have been undone since. */
export function writesOf(exchange: Exchange): Call[] {
  return callsOf(exchange).filter((call) => call.writes && call.result !== null);
}
