//! The card on which an approval is read and decided, wherever it appears.

use ambit_core::text::counted;
use ambit_engine::{ApprovalOutcome, ApprovalView, Description, Quote, person};
use maud::{Markup, html};

use super::{page::Page, preview::layout};

impl Page {
    /// `back` is the page to return to.
    pub(super) fn approval_card(&self, approval: &ApprovalView, back: &str) -> Markup {
        let ApprovalView { id, tool, outcome, decisions, .. } = approval;
        let Description { asker, quotes, layout: arranged } = approval.description();
        let snapshot = self.engine().snapshot();
        let title = snapshot.registry.get(tool).map_or(tool, |registered| &registered.spec.title);
        let is_waiting = matches!(outcome, ApprovalOutcome::Waiting);
        let is_settled =
            !(is_waiting || matches!(outcome, ApprovalOutcome::Executing | ApprovalOutcome::Unknown));
        let outcome_text = approval.outcome_text();
        html! {
            article.card.approval id=(id) data-version=(outcome_text) data-url=(self.url(&path_of(approval))) data-settled[is_settled] aria-label=(title) {
                header {
                    h2 { @if approval.undoes.is_some() { "Undo: " } (title) }
                    @if title != tool { code.chip { (tool) } }
                }
                p {
                    strong { (asker) } ". "
                    span.quiet { (self.time(approval.requested_at)) "." @if is_waiting { " It expires " (self.time(approval.expires_at)) "." } }
                }
                @for Quote { label, words } in quotes { (quotation(label, words)) }
                (layout(&arranged))
                @if arranged.is_summary {
                    @let (one, many) = if arranged.is_net_effect { ("change", "changes") } else { ("row", "rows") };
                    a href=(self.url(&format!("{}/rows", path_of(approval)))) { "See all " (counted(approval.preview.rows().len(), one, many)) }
                }
                @if is_waiting {
                    ul.rules {
                        @for rule in &approval.rules {
                            li { "The rule " code { (rule.name) } @if rule.approved { " has its approval." } @else { " needs " strong { (rule.who()) } " to approve." } }
                        }
                    }
                }
                @for decision in decisions {
                    @let author = person(&decision.user, decision.name.as_deref());
                    @if let Some(comment) = &decision.comment { (quotation(&format!("{author} wrote"), comment)) }
                    @if decision.comment_hidden { p.quiet { (author) " wrote a comment that your roles hide." } }
                }
                @if !(decisions.is_empty() && self.may_decide(approval)) { p.notice.(tone(outcome)) role="status" { (outcome_text) } }
                (self.card_controls(approval, back))
            }
        }
    }

    fn may_decide(&self, approval: &ApprovalView) -> bool {
        matches!(approval.outcome, ApprovalOutcome::Waiting)
            && self.caller().is_ok_and(|caller| approval.is_wanted_from(caller))
    }

    fn card_controls(&self, approval: &ApprovalView, back: &str) -> Markup {
        let me = self.caller().ok().map(|caller| caller.user());
        let has_decided = approval.decisions.iter().any(|decision| Some(&decision.user) == me);
        let may_repeat = approval.outcome.can_be_repeated()
            && approval.undoes.is_none()
            && approval.requester.as_ref() == me;
        html! {
            @if self.may_decide(approval) {
                form.decide method="post" action=(self.url(&path_of(approval))) {
                    (self.hidden_fields())
                    input type="hidden" name="back" value=(back);
                    // This is a text area so that Enter does not submit the form.
                    textarea name="comment" rows="1" data-draft=(path_of(approval)) aria-label="Comment" placeholder="Comment (optional)" {}
                    button.danger name="decision" value="reject" { "Reject" }
                    button.primary name="decision" value="approve" { "Approve" }
                }
            } @else if !has_decided {
                // The script shows this if the person was writing a comment when someone else decided.
                label.unsent hidden { "Your comment was not sent" textarea rows="1" data-draft=(path_of(approval)) {} }
            }
            @if may_repeat {
                form.actions method="post" action=(self.url(&format!("{}/repeat", path_of(approval)))) {
                    (self.hidden_fields())
                    button { "Ask again" }
                }
            }
        }
    }
}

pub(super) fn path_of(approval: &ApprovalView) -> String {
    format!("/approvals/{}", approval.id)
}

fn quotation(label: &str, words: &str) -> Markup {
    html! { figure.quote { figcaption { (label) } blockquote.text { (words) } } }
}

/// Only a call that was made is shown in green, and only one that failed in red.
fn tone(outcome: &ApprovalOutcome) -> &'static str {
    match outcome {
        ApprovalOutcome::Done => "good",
        ApprovalOutcome::Failed { .. } => "bad",
        ApprovalOutcome::Stale | ApprovalOutcome::Unknown => "warn",
        _ => "",
    }
}
