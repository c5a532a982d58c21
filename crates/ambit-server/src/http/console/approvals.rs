//! The inbox, and the card on which an approval is decided wherever it appears.

use std::time::Duration;

use ambit_core::{
    percent_encoded,
    run::{APPROVAL_EXPIRED, ApprovalStatus},
    text::printable,
};
use ambit_engine::{APPROVAL_CLOSED, ApprovalDecision, ApprovalOutcome, ApprovalView, Decided};
use maud::{Markup, html};

use super::{Page, layout::empty, preview::preview};
use crate::http::routes::Reply;

const PAGE: usize = 50;
const INBOX: &str = "/approvals";

/// How long a page waits to say what became of an agent's write.
const OUTCOME_WAIT: Duration = Duration::from_secs(3);

pub(super) async fn inbox(page: Page) -> Reply {
    let (history, cursor) =
        (page.engine().approvals(), Some(page.field("cursor")).filter(|cursor| !cursor.is_empty()));
    // The outcome comes from the journal, so no address can claim one.
    let decided = match page.field("decided") {
        "" => None,
        id => history.outcome(page.caller()?, id, OUTCOME_WAIT).await.ok(),
    };
    let listed = history.list(page.viewer()?, Some(PAGE), cursor).await?;
    // New ones come last, and the decided one keeps its place, so that no button moves under a finger.
    let mut cards =
        Vec::from_iter(listed.approvals.iter().map(|approval| (approval, &ApprovalOutcome::Waiting)));
    if let Some((approval, outcome)) = &decided {
        cards.retain(|(listed, _)| listed.id != approval.id);
        cards.push((approval, outcome));
    }
    cards.sort_by_key(|(approval, _)| (&approval.id.run, approval.id.call.0));
    Ok(page.framed("Approvals", html! {
        div.heading { h1 { "Approvals" } p { "Changes that wait for your decision. Nothing happens until you approve." } }
        div.stack.inbox #live data-live aria-live="polite" {
            @if let Some(older) = &listed.next_cursor {
                a.button #older data-version=(older) href=(page.url(&format!("{INBOX}?cursor={}", percent_encoded(older)))) { "Older requests" }
            }
            @for (approval, outcome) in &cards { (page.card_with(approval, outcome, INBOX)) }
            @if cards.is_empty() { (empty("You are all caught up", "New requests appear here by themselves.")) }
        }
    }))
}

impl Page {
    /// `back` is the page to return to.
    pub(super) fn card(&self, approval: &ApprovalView, back: &str) -> Markup {
        self.card_with(approval, &ApprovalOutcome::Waiting, back)
    }

    fn card_with(&self, approval: &ApprovalView, outcome: &ApprovalOutcome, back: &str) -> Markup {
        let is_open = matches!(outcome, ApprovalOutcome::Waiting)
            && self.caller().is_ok_and(|caller| approval.is_wanted_from(caller));
        let is_settled = !is_open && !matches!(outcome, ApprovalOutcome::Executing);
        let ApprovalView { id, tool, requester, rules, hidden, .. } = approval;
        let snapshot = self.engine().snapshot();
        let title = snapshot.registry.get(tool).map_or(tool, |registered| &registered.spec.title);
        html! {
            article.card.approval id=(id) data-version=(approval.awaited()) data-settled[is_settled] aria-label=(title) {
                header {
                    h2 { @if approval.undoes.is_some() { "Undo: " } (title) }
                    code.chip { (tool) }
                }
                p.quiet {
                    "Asked by " strong { (printable(requester.as_ref().map_or("someone", |user| user.as_str()))) }
                    " on " (self.time(approval.requested_at)) ". Expires " (self.time(approval.expires_at)) "."
                }
                (preview(&approval.preview))
                @if *hidden > 0 { p.notice.warn { "Your roles hide " (hidden) " of its fields." } }
                ul.rules {
                    @for rule in rules {
                        li { "The rule " code { (rule.name) } @if rule.approved { " has its approval." } @else { " needs " strong { (rule.who()) } " to approve." } }
                    }
                }
                @if is_open {
                    form.decide method="post" action=(self.url(&format!("{INBOX}/{id}"))) {
                        (self.form_fields())
                        input type="hidden" name="back" value=(back);
                        // In a text area, Enter presses no button.
                        textarea name="comment" rows="1" maxlength="200" aria-label="Comment" placeholder="Comment (optional)" {}
                        button.danger name="decision" value="reject" { "Reject" }
                        button.primary name="decision" value="approve" { "Approve" }
                    }
                } @else if back == INBOX {
                    (notice(outcome))
                }
            }
        }
    }
}

/// Only a call that was made is shown in green.
fn notice(outcome: &ApprovalOutcome) -> Markup {
    let (tone, text) = match outcome {
        ApprovalOutcome::Waiting => ("", "It waits for another approver. Nothing was changed yet.".into()),
        ApprovalOutcome::Executing => ("", "The change is being made. It is not confirmed yet.".into()),
        ApprovalOutcome::Done => ("good", "Approved. The change was made.".into()),
        ApprovalOutcome::Failed(error) => ("bad", format!("Not done. {}", error.message())),
        ApprovalOutcome::Unknown => {
            ("warn", "It is not known whether the change was made. An operator must check.".into())
        }
        ApprovalOutcome::Closed(ApprovalStatus::Rejected) => ("", "Rejected. Nothing was changed.".into()),
        ApprovalOutcome::Closed(status) => ("", format!("This request is {status}. Nothing was changed.")),
    };
    html! { p.notice.(tone) role="status" { (text) } }
}

pub(super) async fn decide(page: Page) -> Reply {
    let (engine, caller, word) = (page.engine(), page.caller()?, page.field("decision"));
    if !["approve", "reject"].contains(&word) {
        return Err(ambit_core::Error::invalid_arguments("Choose Approve or Reject.").into());
    }
    let comment = Some(page.field("comment").trim()).filter(|comment| !comment.is_empty()).map(Into::into);
    let decision = ApprovalDecision { approved: word == "approve", comment };
    let (subject, back) = (page.subject(), page.field("back"));
    let in_the_inbox = || page.redirect(&format!("{INBOX}?decided={0}#{0}", percent_encoded(&subject)));
    let id = match engine.approvals().decide(caller, &subject, &decision, page.once().as_ref()).await {
        // Someone else was quicker, or it has expired. Its card says which.
        Err(closed) if back == INBOX && [APPROVAL_CLOSED, APPROVAL_EXPIRED].contains(closed.reason()) => {
            return Ok(in_the_inbox());
        }
        decided => decided?,
    };
    let Decided { run, .. } = engine.approvals().wait_after_decision(caller, &id).await?;
    match run.error {
        _ if back == INBOX => Ok(in_the_inbox()),
        // An agent's run goes on, and deals with a failure itself.
        Some(body) if decision.approved && run.agent.is_none() => Err(body.error.into()),
        _ => Ok(page.redirect(back)),
    }
}
