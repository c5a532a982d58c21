//! Formats runs and approvals for the terminal.

use ambit_core::{
    Error, RunId,
    policy::Approver,
    run::{EventKind, FailureKind, Status},
    text::{abridged, counted, printable},
};
use ambit_engine::{ApprovalView, EventView, Preview, PreviewLayout, RunView, Update};
use serde_json::Value;

use crate::output::{self, indented};

const MAX_STEP_BYTES: usize = 160;

/// Shows each step as it is recorded, and the model's words as they come.
#[derive(Default)]
pub(crate) struct LivePrinter {
    /// The text printed so far of the reply in progress.
    streamed: String,
    has_printed_answer: bool,
}

impl LivePrinter {
    pub(crate) fn print_update(&mut self, update: Update) {
        match update {
            Update::Text { offset, text } => {
                if offset == 0 && !self.streamed.is_empty() {
                    output::stream("\n  ! The reply broke off, and starts again.\n");
                    self.streamed.clear();
                }
                output::stream(&text);
                self.streamed += &text;
            }
            Update::Event(view) => {
                if let EventKind::ModelReplied { calls, .. } = view.event.kind {
                    self.complete(view.payload.as_ref().and_then(Value::as_str).unwrap_or_default());
                    self.has_printed_answer = calls == 0;
                }
                step(&view).inspect(|step| output::stream(&format!("{step}\n")));
            }
        }
    }

    fn complete(&mut self, reply: &str) {
        let streamed = std::mem::take(&mut self.streamed);
        let rest = reply.strip_prefix(&streamed).map_or_else(|| format!("\n{reply}"), Into::into);
        output::stream(&(rest + if reply.is_empty() || reply.ends_with('\n') { "" } else { "\n" }));
    }

    /// Ends an open line. Returns whether the answer has been shown.
    pub(crate) fn finish(self) -> bool {
        output::stream(if self.streamed.is_empty() { "" } else { "\n" });
        self.has_printed_answer
    }
}

pub(crate) fn step(view: &EventView) -> Option<String> {
    let payload = view.payload.as_ref()?;
    let text = |name: &str| payload[name].as_str().unwrap_or_default();
    let line = match view.event.kind {
        EventKind::ToolCallRequested { call, .. } => {
            format!("  {} → {} {}", call.0 + 1, text("tool"), payload["arguments"])
        }
        EventKind::ToolCallCompleted { call, .. } => format!("  {} ← {payload}", call.0 + 1),
        EventKind::ApprovalRequested { call, .. } => format!("  {} … waits for approval", call.0 + 1),
        EventKind::ToolCallDenied { call, .. }
        | EventKind::ToolCallFailed { call, .. }
        | EventKind::ToolCallUnresolved { call, .. } => {
            format!("  {} ✗ {}: {}", call.0 + 1, text("reason"), text("message"))
        }
        _ => return None,
    };
    Some(printable(&abridged(&line, MAX_STEP_BYTES)).into_owned())
}

pub(crate) fn preview(preview: &Preview) -> String {
    indented(&PreviewLayout::from(preview).lines().join("\n"))
}

/// Describes a pending approval, with the command that approves it.
pub(crate) fn approval(approval: &ApprovalView) -> String {
    let inspect = approval
        .description()
        .layout
        .is_summary
        .then(|| format!("To see every row: ambit approvals show {}\n", approval.id));
    format!("{}\n{}{}", description(&approval.lines()), inspect.unwrap_or_default(), how_to_approve(approval))
}

/// Who asks, and then the rest under it.
pub(crate) fn description(lines: &[String]) -> String {
    lines
        .split_first()
        .map(|(asker, rest)| format!("{asker}\n{}", indented(&rest.join("\n"))))
        .unwrap_or_default()
}

pub(crate) fn how_to_approve(approval: &ApprovalView) -> String {
    let ApprovalView { id, expires_at, .. } = approval;
    let tenant = approval.tenant.as_ref().map(|tenant| format!(" --tenant {}", shell_word(tenant.as_str())));
    let who = match (approval.approvers.first(), &approval.requester) {
        (Some(Approver::Role(role)), _) => format!("--user NAME --role {}", shell_word(role.as_str())),
        (_, user) => {
            format!("--user {}", user.as_ref().map_or("NAME".into(), |user| shell_word(user.as_str())))
        }
    };
    format!(
        "It waits for {} until {expires_at:.0}:\n  ambit approvals approve {id}{} {who}\n",
        approval.awaited(),
        tenant.unwrap_or_default(),
    )
}

/// Quotes a name for the shell. Names come from callers, and operators paste the printed commands.
fn shell_word(name: &str) -> String {
    let needs_no_quotes =
        name.chars().all(|character| character.is_alphanumeric() || "_-.@:".contains(character));
    if needs_no_quotes { name.into() } else { format!("'{}'", name.replace('\'', "'\\''")) }
}

pub(crate) fn how_to_resolve(run: &RunId) -> String {
    format!("Find out whether the write happened, and then: ambit runs resolve {run} happened|failed|retry")
}

/// The error without its advice to a model.
pub(crate) fn for_people(error: &Error) -> Error {
    Error::new(error.reason().clone(), error.message_for_people())
}

/// `None` unless the run ended for want of an approval.
fn unapproved(run: &RunView) -> Option<FailureKind> {
    Some(FailureKind::of(run.error.as_ref()?.error.reason())).filter(|kind| kind.is_unapproved())
}

/// The run's status, with the reason of a failure.
pub(crate) fn outcome(run: &RunView) -> String {
    match (unapproved(run), &run.error) {
        (Some(kind), _) => kind.to_string(),
        (_, Some(body)) => format!("{} ({})", run.status, body.error.reason().as_str()),
        (_, None) => run.status.to_string(),
    }
}

/// The run's answer, question, approvals or error, and then one line with its status and usage.
pub(crate) fn summary(run: &RunView, has_printed_answer: bool) -> String {
    let id = &run.run_id;
    let body = match (run.output.as_deref(), &run.question, &run.error) {
        (Some(_), ..) if has_printed_answer => String::new(),
        _ if let (Some(undoes), Status::Completed) = (&run.undoes, run.status) => {
            format!("{} is undone.\n", undoes.run_id)
        }
        (Some(Value::String(text)), ..) => format!("{text}\n"),
        (Some(json), ..) => format!("{json:#}\n"),
        (_, Some(question), _) => format!(
            "The agent asks: {}\nThe answer must fit {}, and come by {:.0}:\n  ambit runs answer {id} ANSWER\n",
            question.text, question.schema, question.expires_at,
        ),
        (.., Some(body)) if run.status == Status::NeedsReconciliation => {
            format!("error: {}\n{}\n", for_people(&body.error), how_to_resolve(id))
        }
        (.., Some(body)) if unapproved(run).is_some() => format!("{}\n", body.error.message_for_people()),
        (.., Some(body)) => format!("error: {}\n", for_people(&body.error)),
        _ => String::new(),
    };
    let irreversible = run
        .undoes
        .iter()
        .flat_map(|undoes| &undoes.irreversible)
        .map(|write| format!("Call {}, {}, cannot be undone.\n", write.call.0 + 1, write.tool));
    let body: String =
        [body].into_iter().chain(irreversible).chain(run.approvals.iter().map(approval)).collect();
    let used = run.used;
    let state = match (unapproved(run), run.status) {
        (Some(kind), _) => kind.to_string(),
        (_, Status::Running) => "is still running".into(),
        (_, status) => status.to_string(),
    };
    if run.agent.is_none() {
        return format!("{body}\n{id} {state}.");
    }
    format!(
        "{body}\n{id} {state}: {}, {}, {}{} tokens{}.",
        counted(used.turns as usize, "turn", "turns"),
        counted(used.tool_calls as usize, "tool call", "tool calls"),
        if used.tokens.estimated { "about " } else { "" },
        used.tokens.input.saturating_add(used.tokens.output),
        used.cost.map(|cost| format!(", at a cost of {cost}")).unwrap_or_default(),
    )
}
