//! The inbox, and the card on which an approval is decided wherever it appears.

use std::time::Duration;

use ambit_core::{
    percent_encoded,
    run::{APPROVAL_EXPIRED, ApprovalStatus},
    text::printable,
};
use ambit_engine::{APPROVAL_CLOSED, ApprovalDecision, ApprovalOutcome, ApprovalView, Decided};
use maud::{Markup, html};

use super::{layout::empty_state, page::Page, preview::preview};
use crate::http::error::HttpResult;

const PAGE_SIZE: usize = 50;
const INBOX: &str = "/approvals";

/// How long the inbox waits for the outcome of an agent's approved write.
const OUTCOME_WAIT: Duration = Duration::from_secs(3);

pub(super) async fn inbox(page: Page) -> HttpResult {
    let approvals = page.engine().approvals();
    let cursor = Some(page.field("cursor")).filter(|cursor| !cursor.is_empty());
    // The outcome is read from the journal, so that a crafted URL cannot fake one.
    let decided = match page.field("decided") {
        "" => None,
        id => approvals.outcome(page.caller()?, id, OUTCOME_WAIT).await.ok(),
    };
    let listed = approvals.list(page.viewer()?, Some(PAGE_SIZE), cursor).await?;
    // New cards come last and the decided card keeps its position, so that no button moves as the user clicks.
    let mut cards =
        Vec::from_iter(listed.approvals.iter().map(|approval| (approval, &ApprovalOutcome::Waiting)));
    if let Some((approval, outcome)) = &decided {
        cards.retain(|(listed, _)| listed.id != approval.id);
        cards.push((approval, outcome));
    }
    cards.sort_by_key(|(approval, _)| (&approval.id.run, approval.id.call.0));
    Ok(page.render("Approvals", html! {
        div.heading { h1 { "Approvals" } p { "Changes that wait for your decision. Nothing happens until you approve." } }
        div.stack.inbox #live data-live aria-live="polite" {
            @if let Some(older) = &listed.next_cursor {
                a.button #older data-version=(older) href=(page.url(&format!("{INBOX}?cursor={}", percent_encoded(older)))) { "Older requests" }
            }
            @for (approval, outcome) in &cards { (page.approval_card_with_outcome(approval, outcome, INBOX)) }
            @if cards.is_empty() { (empty_state("You are all caught up", "New requests appear here by themselves.")) }
        }
    }))
}

impl Page {
    /// `back` is the page to return to.
    pub(super) fn approval_card(&self, approval: &ApprovalView, back: &str) -> Markup {
        self.approval_card_with_outcome(approval, &ApprovalOutcome::Waiting, back)
    }

    fn approval_card_with_outcome(
        &self,
        approval: &ApprovalView,
        outcome: &ApprovalOutcome,
        back: &str,
    ) -> Markup {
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
                @if approval.rows_hidden { p.notice.warn { "You may not see its rows." } }
                @if *hidden > 0 { p.notice.warn { "Your roles hide " (hidden) " of its fields." } }
                ul.rules {
                    @for rule in rules {
                        li { "The rule " code { (rule.name) } @if rule.approved { " has its approval." } @else { " needs " strong { (rule.who()) } " to approve." } }
                    }
                }
                @if is_open {
                    form.decide method="post" action=(self.url(&format!("{INBOX}/{id}"))) {
                        (self.hidden_fields())
                        input type="hidden" name="back" value=(back);
                        // This is a text area so that Enter does not submit the form.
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

pub(super) async fn decide(page: Page) -> HttpResult {
    let engine = page.engine();
    let caller = page.caller()?;
    let choice = page.field("decision");
    if !["approve", "reject"].contains(&choice) {
        return Err(ambit_core::Error::invalid_arguments("Choose Approve or Reject.").into());
    }
    let comment = Some(page.field("comment").trim()).filter(|comment| !comment.is_empty()).map(Into::into);
    let decision = ApprovalDecision { approved: choice == "approve", comment };
    let approval_id = &page.path_parameter;
    let back = page.field("back");
    let in_the_inbox = || page.redirect(&format!("{INBOX}?decided={0}#{0}", percent_encoded(approval_id)));
    let id = match engine
        .approvals()
        .decide(caller, approval_id, &decision, page.idempotency_key().as_ref())
        .await
    {
        // Someone else has decided the approval, or it has expired. Its card in the inbox says which.
        Err(closed) if back == INBOX && [APPROVAL_CLOSED, APPROVAL_EXPIRED].contains(closed.reason()) => {
            return Ok(in_the_inbox());
        }
        decided => decided?,
    };
    let Decided { run, .. } = engine.approvals().wait_after_decision(caller, &id).await?;
    match run.error {
        _ if back == INBOX => Ok(in_the_inbox()),
        // Only a direct call's error is shown. An agent handles a failed call itself.
        Some(body) if decision.approved && run.agent.is_none() => Err(body.error.into()),
        _ => Ok(page.redirect(back)),
    }
}
