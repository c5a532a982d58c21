//! The inbox, the pages of one approval, and the actions on it.

use std::time::Duration;

use ambit_core::{Error, percent_encoded, run::APPROVAL_EXPIRED};
use ambit_engine::{APPROVAL_CLOSED, ApprovalDecision, ApprovalView, Section};
use maud::html;

use super::{card::path_of, layout::empty_state, page::Page, preview::section};
use crate::http::error::HttpResult;

const PAGE_SIZE: usize = 50;
const ROWS_PER_PAGE: usize = 100;
const INBOX: &str = "/approvals";

/// How long a page waits for the outcome of an approved write.
const OUTCOME_WAIT: Duration = Duration::from_secs(3);

impl Page {
    /// The outcome is read from the journal, so that a crafted URL cannot fake one.
    async fn approval(&self, id: &str) -> Result<ApprovalView, Error> {
        self.engine().approvals().wait_for_outcome(self.caller()?, id, OUTCOME_WAIT).await
    }
}

pub(super) async fn inbox(page: Page) -> HttpResult {
    let cursor = Some(page.field("cursor")).filter(|cursor| !cursor.is_empty());
    let decided = match page.field("decided") {
        "" => None,
        id => page.approval(id).await.ok(),
    };
    let listed = page.engine().approvals().list(page.viewer()?, Some(PAGE_SIZE), cursor).await?;
    // New cards come last and the decided card keeps its position, so that no button moves as the user clicks.
    let others =
        listed.approvals.iter().filter(|listed| decided.as_ref().is_none_or(|it| it.id != listed.id));
    let mut cards = Vec::from_iter(others.chain(&decided));
    cards.sort_by_key(|approval| (&approval.id.run, approval.id.call.0));
    Ok(page.render("Approvals", html! {
        div.heading { h1 { "Approvals" } p { "Changes that wait for your decision. Nothing happens until you approve." } }
        div.stack.inbox #live data-live aria-live="polite" {
            @if let Some(older) = &listed.next_cursor {
                a.button #older data-version=(older) href=(page.url(&format!("{INBOX}?cursor={}", percent_encoded(older)))) { "Older requests" }
            }
            @for approval in &cards { (page.approval_card(approval, INBOX)) }
            @if cards.is_empty() { (empty_state("You are all caught up", "New requests appear here by themselves.")) }
        }
    }))
}

pub(super) async fn show(page: Page) -> HttpResult {
    let approval = page.approval(&page.path_parameter).await?;
    Ok(page.render(
        "Approval",
        html! {
            div.heading { h1 { "Approval" } }
            div.stack #live data-live { (page.approval_card(&approval, &path_of(&approval))) }
        },
    ))
}

pub(super) async fn rows(page: Page) -> HttpResult {
    let approval = page.approval(&page.path_parameter).await?;
    let rows = approval.preview.rows();
    if rows.is_empty() {
        return Ok(page.redirect(&path_of(&approval)));
    }
    let from = page.parse_field::<usize>("from").unwrap_or(0).min(rows.len());
    let to = rows.len().min(from + ROWS_PER_PAGE);
    let link = |from: usize| page.url(&format!("{}/rows?from={from}", path_of(&approval)));
    Ok(page.render("Every row", html! {
        div.heading.split {
            div { h1 { "Every row" } p { "Rows " (to.min(from + 1)) " to " (to) " of " (rows.len()) ", in the order of writing." } }
            a.button href=(page.url(&path_of(&approval))) { "Back to the request" }
        }
        div.card { @for row in &rows[from..to] { (section(&Section::of_row(row))) } }
        div.actions {
            @if from > 0 { a.button href=(link(from.saturating_sub(ROWS_PER_PAGE))) { "Previous rows" } }
            @if to < rows.len() { a.button href=(link(to)) { "Next rows" } }
        }
    }))
}

pub(super) async fn decide(page: Page) -> HttpResult {
    let approvals = page.engine().approvals();
    let caller = page.caller()?;
    let choice = page.field("decision");
    if !["approve", "reject"].contains(&choice) {
        return Err(Error::invalid_arguments("Choose Approve or Reject.").into());
    }
    let comment = Some(page.field("comment").trim()).filter(|comment| !comment.is_empty()).map(Into::into);
    let decision = ApprovalDecision { approved: choice == "approve", comment };
    let id = &page.path_parameter;
    match approvals.decide_and_wait(caller, id, &decision, page.idempotency_key().as_ref()).await {
        // Someone else has decided the approval, or it has expired. Its card says which.
        Err(closed) if [APPROVAL_CLOSED, APPROVAL_EXPIRED].contains(closed.reason()) => {}
        decided => _ = decided?,
    }
    Ok(match page.field("back") {
        INBOX => page.redirect(&format!("{INBOX}?decided={0}#{0}", percent_encoded(id))),
        back => page.redirect(back),
    })
}

pub(super) async fn repeat(page: Page) -> HttpResult {
    let repeated =
        page.engine().approvals().repeat(page.caller()?, &page.path_parameter, page.request.id.clone()).await;
    let reply = repeated.map_err(|refusal| refusal.error)?;
    Ok(page.redirect(&reply.approval.as_ref().map_or_else(|| format!("/runs/{}", reply.run_id), path_of)))
}
