//! An exchange in the form that the chat reads. `chat/src/types.ts` has the same shapes.

use ambit_core::{Caller, Mark, text::visible};
use ambit_engine::{
    ApprovalOutcome, ApprovalView, CallView, Exchange, PreviewLayout, RunView, Snapshot, TurnView, escaped,
    person,
};
use serde_json::{Value, json};

pub(super) fn exchange_json(exchange: &Exchange, caller: &Caller, snapshot: &Snapshot) -> Value {
    let Exchange { position, text, turns, run, undo, .. } = exchange;
    let view = View { caller, snapshot };
    let turn = |TurnView { text, calls }: &TurnView| json!({ "text": text, "calls": Value::from_iter(calls.iter().map(|call| view.call(call, run))) });
    json!({
        "position": position,
        "text": text,
        "turns": Value::from_iter(turns.iter().map(turn)),
        "run": view.run(run),
        "rating": run.feedback.as_ref().map(|feedback| feedback.rating),
        "undo": undo.as_ref().map(|undo| view.run(undo)),
    })
}

#[derive(Clone, Copy)]
struct View<'a> {
    caller: &'a Caller,
    snapshot: &'a Snapshot,
}

impl View<'_> {
    fn title_of(self, tool: &str) -> String {
        escaped(self.snapshot.registry.get(tool).map_or(tool, |registered| &registered.spec.title))
    }

    fn run(self, run: &RunView) -> Value {
        let error = run
            .error
            .as_ref()
            .map(|body| json!({ "reason": body.error.reason().as_str(), "details": body.error.details() }));
        json!({
            "id": run.run_id,
            "status": run.status,
            "events": run.event_types.len(),
            "error": error,
            "approvals": Value::from_iter(run.all_approvals().into_iter().map(|approval| self.approval(approval))),
        })
    }

    fn call(self, call: &CallView, run: &RunView) -> Value {
        let approval = run.all_approvals().into_iter().find(|approval| approval.id.call == call.id);
        json!({
            "title": self.title_of(&call.tool),
            "arguments": call.arguments,
            "result": call.outcome.as_ref().and_then(|outcome| outcome.as_ref().ok()),
            "hasFailed": matches!(call.outcome, Some(Err(_))),
            "writes": call.is_write,
            "isUndoable": call.is_undoable,
            "isUndone": call.is_undone,
            "approval": approval.map(|approval| &approval.id),
        })
    }

    /// It has the parts of the approval's description, which the chat puts into the page's language.
    fn approval(self, approval: &ApprovalView) -> Value {
        let PreviewLayout { facts, diff, sections, is_summary, is_net_effect, .. } =
            approval.description().layout;
        let deciders = approval.decisions.iter().map(|decision| {
            json!({ "name": person(&decision.user, decision.name.as_deref()), "comment": decision.comment })
        });
        let sources = |mark| Vec::from_iter(approval.origin.seen.sources(mark));
        json!({
            "id": approval.id,
            "title": self.title_of(&approval.tool),
            "outcome": json!(approval.outcome)["outcome"],
            "writes": approval.writes,
            "facts": Value::from_iter(facts.iter().map(|(name, value)| json!([name.as_deref().map(escaped), visible(value)]))),
            "diff": Value::from_iter(diff.iter().map(|line| escaped(line))),
            "sections": sections,
            "isSummary": is_summary,
            "isNetEffect": is_net_effect,
            "cascade": approval.preview.cascade(),
            "undoable": approval.undoable,
            "untrusted": sources(Mark::Untrusted),
            "sensitive": sources(Mark::Sensitive),
            "mayDecide": matches!(approval.outcome, ApprovalOutcome::Waiting) && approval.is_wanted_from(self.caller),
            "deciders": Value::from_iter(deciders),
        })
    }
}
