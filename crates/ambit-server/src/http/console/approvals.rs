//! The inbox, and the card on which an approval is decided wherever it appears.

use ambit_core::{percent_encoded, text::printable};
use ambit_engine::{ApprovalView, Decided, Decision};
use maud::{Markup, html};

use super::{Page, layout::empty, preview::preview};
use crate::http::routes::Reply;

const PAGE: usize = 50;
const INBOX: &str = "/approvals";

pub(super) async fn inbox(page: Page) -> Reply {
    let cursor = Some(page.field("cursor")).filter(|cursor| !cursor.is_empty());
    let listed = page.engine().history().approvals(page.viewer()?, Some(PAGE), cursor).await?;
    Ok(page.framed("Approvals", html! {
        div.heading { h1 { "Approvals" } p { "Changes that wait for your decision. Nothing happens until you approve." } }
        @match page.field("decided") {
            "approve" => p.notice.good role="status" { "Approved." },
            "approve-for-agent" => p.notice.good role="status" { "Approved. The agent now makes the change, unless the data has changed meanwhile, and tells its user." },
            "reject" => p.notice role="status" { "Rejected. Nothing was changed." },
            _ => {},
        }
        div.stack #live data-live aria-live="polite" {
            @if let Some(older) = &listed.next_cursor {
                a.button #older data-version=(older) href=(page.url(&format!("{INBOX}?cursor={}", percent_encoded(older)))) { "Older requests" }
            }
            // New ones come last, so that no button moves under a finger.
            @for approval in listed.approvals.iter().rev() { (page.card(approval, INBOX)) }
            @if listed.approvals.is_empty() { (empty("You are all caught up", "New requests appear here by themselves.")) }
        }
    }))
}

impl Page {
    /// `back` is the page to return to.
    pub(super) fn card(&self, approval: &ApprovalView, back: &str) -> Markup {
        let ApprovalView { id, tool, requester, rules, hidden, .. } = approval;
        let title =
            self.engine().gate().registry().get(tool).map_or(tool, |registered| &registered.spec.title);
        html! {
            article.card.approval id=(id) data-version=(approval.awaited()) aria-label=(title) {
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
                @if self.caller().is_ok_and(|caller| approval.is_wanted_from(caller)) {
                    form.decide method="post" action=(self.url(&format!("{INBOX}/{id}"))) {
                        (self.form_fields())
                        input type="hidden" name="back" value=(back);
                        // In a text area, Enter presses no button.
                        textarea name="comment" rows="1" maxlength="200" aria-label="Comment" placeholder="Comment (optional)" {}
                        button.danger name="decision" value="reject" { "Reject" }
                        button.primary name="decision" value="approve" { "Approve" }
                    }
                }
            }
        }
    }
}

pub(super) async fn decide(page: Page) -> Reply {
    let (engine, caller, word) = (page.engine(), page.caller()?, page.field("decision"));
    if !["approve", "reject"].contains(&word) {
        return Err(ambit_core::Error::invalid_arguments("Choose Approve or Reject.").into());
    }
    let comment = Some(page.field("comment").trim()).filter(|comment| !comment.is_empty()).map(Into::into);
    let decision = Decision { approved: word == "approve", comment };
    let id = engine.decide(caller, &page.subject(), &decision, page.once().as_ref()).await?;
    let Decided { run, .. } = engine.decided(caller, &id).await?;
    // An agent's run goes on, and deals with a failure itself.
    if let Some(body) = run.error.filter(|_| decision.approved && run.agent.is_none()) {
        return Err(body.error.into());
    }
    Ok(match page.field("back") {
        INBOX if decision.approved && run.agent.is_some() => {
            page.redirect(&format!("{INBOX}?decided=approve-for-agent"))
        }
        INBOX => page.redirect(&format!("{INBOX}?decided={word}")),
        back => page.redirect(back),
    })
}
