//! A run's events, as steps that a person can follow.

use ambit_core::{
    Error, RuleName,
    run::{APPROVAL_REJECTED, CallId, EventKind},
    text::printable,
};
use ambit_engine::{EventView, RunView, person};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    layout::{duration, failure_label},
    preview::{json, preview},
};

struct Step {
    tone: &'static str,
    title: Markup,
    detail: Markup,
}

pub(super) fn timeline(run: &RunView) -> Markup {
    let previous = run.events.iter().take(1).chain(&run.events);
    html! {
        ol.card.timeline {
            @for (view, before) in run.events.iter().zip(previous) {
                @if let Some(Step { tone, title, detail }) = step(view, before, run) {
                    li.(tone) {
                        div.split { span { (title) } span.quiet { "+" (duration(run.started_at, view.event.at)) } }
                        (detail)
                    }
                }
            }
        }
    }
}

fn rules(names: &[RuleName]) -> Markup {
    html! { @for (index, name) in names.iter().enumerate() { @if index > 0 { ", " } code { (name) } } }
}

fn collapsed_json(label: &str, content: &Value) -> Markup {
    html! { @if !content.is_null() { details { summary { (label) } (json(content)) } } }
}

fn paragraph(text: &Value) -> Markup {
    html! { @if let Some(text) = text.as_str().filter(|text| !text.is_empty()) { p.text { (text) } } }
}

pub(super) fn error_message(error: &Value) -> Markup {
    let error = serde_json::from_value::<Error>(error.clone());
    html! { @if let Ok(error) = error { p.text { (error.message_for_people()) } } }
}

/// `None` for an internal event that is not shown.
fn step(EventView { event, payload, .. }: &EventView, before: &EventView, run: &RunView) -> Option<Step> {
    let payload = payload.as_ref().unwrap_or(&Value::Null);
    let of_call = |call: CallId| {
        run.events
            .iter()
            .filter(move |other| other.event.kind.call() == Some(call) && other.event.seq <= event.seq)
    };
    let tool = |call| {
        let asked = of_call(call).next().and_then(|request| request.payload.as_ref()?["tool"].as_str());
        html! { code.chip { (printable(asked.unwrap_or("a call"))) } }
    };
    let who = || html! { strong { (payload["user"].as_str().and_then(|user| user.parse().ok()).map_or("The operator".into(), |user| person(&user, payload["name"].as_str()))) } };
    let took = |call| {
        of_call(call)
            .rfind(|other| matches!(other.event.kind, EventKind::ToolCallAllowed { .. }))
            .map(|start| duration(start.event.at, event.at))
    };
    let (tone, title, detail) = match &event.kind {
        EventKind::RunAccepted { .. } => ("", html! { "Started" }, html! {}),
        EventKind::AgentPinned(_) => ("", html! { "The request" }, paragraph(&payload["goal"])),
        EventKind::ModelReplied { tokens, .. } => {
            let elapsed = duration(before.event.at, event.at);
            let usage = format!("{} tokens in, {} out · {elapsed}", tokens.input, tokens.output);
            let title = html! { "The model replied " small { @if tokens.estimated { "about " } (usage) } };
            ("busy", title, paragraph(payload))
        }
        EventKind::ToolCallRequested { call, .. } => {
            ("", html! { (tool(*call)) " was asked for" }, collapsed_json("Arguments", &payload["arguments"]))
        }
        EventKind::ToolCallAllowed { call, rules: names, .. } => {
            ("", html! { (tool(*call)) " was allowed by " (rules(names)) }, html! {})
        }
        EventKind::ToolCallDenied { call, rule, .. } => (
            "bad",
            html! { (tool(*call)) " was denied" @if rule.is_some() { " by " (rules(rule.as_slice())) } },
            error_message(payload),
        ),
        EventKind::ToolCallPreviewed { call, .. } => (
            "",
            html! { (tool(*call)) " was previewed" },
            preview(&serde_json::from_value(payload.clone()).unwrap_or_default()),
        ),
        EventKind::ApprovalRequested { call, requirements, .. } => {
            let names = Vec::from_iter(requirements.iter().map(|required| required.rule.clone()));
            let title = html! { (tool(*call)) " was held for approval by " (rules(&names)) };
            ("warn", title, collapsed_json("Preview", &payload["preview"]))
        }
        EventKind::ApprovalRecorded { call, approved: true, .. } => {
            ("good", html! { (who()) " approved " (tool(*call)) }, paragraph(&payload["comment"]))
        }
        EventKind::ApprovalRecorded { call, .. } => {
            ("", html! { (who()) " rejected " (tool(*call)) }, paragraph(&payload["comment"]))
        }
        EventKind::ToolCallCompleted { call, .. } => (
            "good",
            html! { (tool(*call)) " completed " small { (took(*call).unwrap_or_default()) } },
            collapsed_json("Result", payload),
        ),
        // The step before it says who rejected it.
        EventKind::ToolCallFailed { reason, .. } if *reason == APPROVAL_REJECTED => return None,
        EventKind::ToolCallFailed { call, reason, .. } => {
            let (tone, label) = failure_label(reason);
            (
                tone,
                html! { (tool(*call)) " was not made. " (label) ": " code { (reason.as_str()) } },
                error_message(payload),
            )
        }
        EventKind::ToolCallUnresolved { call, .. } => {
            ("bad", html! { (tool(*call)) " has an unknown outcome" }, html! {})
        }
        EventKind::WriteReconciled { call, happened, .. } => (
            "",
            html! { (tool(*call)) @if *happened { " was found to have happened" } @else { " was found not to have happened" } },
            html! {},
        ),
        EventKind::InputRequested { call, .. } => {
            ("warn", html! { (tool(*call)) " was put to the user" }, html! {})
        }
        EventKind::InputProvided { call, .. } => {
            ("good", html! { (tool(*call)) " was answered" }, collapsed_json("Answer", payload))
        }
        EventKind::VerificationRecorded { verifier, objection: None } => {
            ("good", html! { "The output passed " code { (verifier) } }, html! {})
        }
        EventKind::VerificationRecorded { verifier, .. } => {
            ("bad", html! { "The output failed " code { (verifier) } }, error_message(payload))
        }
        EventKind::CancellationRequested { .. } => ("warn", html! { (who()) " asked to cancel" }, html! {}),
        EventKind::RunCompleted => ("good", html! { "Completed" }, html! {}),
        EventKind::RunFailed(failure) => {
            let (tone, label) = failure_label(&failure.reason);
            (tone, html! { (label) ": " code { (failure.reason.as_str()) } }, html! {})
        }
        EventKind::RunCancelled => ("", html! { "Cancelled" }, html! {}),
        EventKind::UndoStarted { run } => ("", html! { a href=(run) { "An undo" } " was started" }, html! {}),
        EventKind::FeedbackGiven { rating: Some(rating), .. } => {
            ("", html! { "It got a thumbs " (rating) }, html! {})
        }
        EventKind::FeedbackGiven { rating: None, .. } => {
            ("", html! { "Its rating was taken back" }, html! {})
        }
        EventKind::PayloadsErased => ("", html! { "Its contents were erased" }, html! {}),
        EventKind::UndoPlanned(_)
        | EventKind::WritePrepared { .. }
        | EventKind::ArtifactProduced { .. }
        | EventKind::RunSuspended
        | EventKind::RunResumed { .. } => return None,
    };
    Some(Step { tone, title, detail })
}
