//! Confirming an undo, and saying what has become of one.

use ambit_core::run::{FailureKind, Status};
use ambit_engine::{RunView, UndoState};
use maud::{Markup, html};

use super::{page::Page, preview::preview};
use crate::http::error::HttpResult;

pub(super) async fn confirm(page: Page) -> HttpResult {
    let id = page.run_id()?;
    let back = format!("/runs/{id}");
    let UndoState { offer: Some(Ok(previews)), .. } =
        page.engine().runs().undo_state(page.caller()?, &id).await?
    else {
        return Ok(page.redirect(&back));
    };
    Ok(page.render("Undo this run?", html! {
        div.heading { h1 { "Undo this run?" } p { "The same rules apply as to its writes, so this may wait for approval. An undo cannot be undone." } }
        section.card {
            @for step in &previews { (preview(step)) }
            (page.action_form(&id, &back, html! {
                button.danger name="action" value="undo" { "Yes, undo it" }
                a.button href=(page.url(&back)) { "No, keep it" }
            }))
        }
    }))
}

/// The tone, a few words for a badge, and a sentence.
fn state_of(undo: &RunView) -> (&'static str, &'static str, String) {
    let error = undo.error.as_ref().map(|body| &body.error);
    let left = match undo.event_types.contains(&"ToolCallCompleted") {
        true => "Only some of the writes were reversed.",
        false => "The writes are still in place.",
    };
    match (undo.status, error) {
        (Status::Completed, _) => ("good", "Undone", "This run was undone.".into()),
        (Status::WaitingForApproval, _) => {
            ("warn", "Undo waits", format!("An undo waits for approval. {left}"))
        }
        (Status::NeedsReconciliation, _) => (
            "warn",
            "Undo unknown",
            "It is not known whether its undo was made. An operator must check.".into(),
        ),
        (Status::Cancelled, _) => ("", "Undo cancelled", format!("An undo was cancelled. {left}")),
        (_, Some(error)) => match (FailureKind::of(error.reason()), error.message_for_people()) {
            (FailureKind::Rejected, _) => ("", "Undo rejected", format!("An undo was rejected. {left}")),
            (FailureKind::Expired, _) => {
                ("", "Undo expired", format!("An undo was not approved in time. {left}"))
            }
            (FailureKind::Stale, why) => ("warn", "Undo stale", format!("An undo was stale. {why} {left}")),
            (_, why) => ("bad", "Undo failed", format!("An undo failed. {why} {left}")),
        },
        (_, None) => ("busy", "Undoing", "An undo is being made.".into()),
    }
}

pub(super) fn undo_badge(state: &UndoState) -> Markup {
    html! { @if let Some((tone, label, _)) = state.latest.as_ref().map(state_of) { " " span.badge.(tone) { (label) } } }
}

pub(super) fn undo_notices(page: &Page, UndoState { latest, offer }: &UndoState) -> Markup {
    html! {
        @if let Some(undo) = latest {
            @let (tone, _, sentence) = state_of(undo);
            p.notice.(tone) role="status" {
                (sentence)
                @if !undo.hidden { " " a href=(page.url(&format!("/runs/{}", undo.run_id))) { "See the undo" } }
            }
        }
        @if let Some(Err(error)) = offer { p.notice { "It cannot be undone now. " (error.message_for_people()) } }
    }
}
