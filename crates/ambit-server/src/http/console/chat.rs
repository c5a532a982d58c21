//! The chat pages: choosing an agent, and a conversation with it.

use ambit_core::{
    ConversationId, Error, percent_encoded,
    run::Status,
    text::{abridged, printable},
};
use ambit_engine::{
    CallView, ClientContext, Exchange, FollowOptions, RunListRequest, Update, UserMessage, new_request_id,
};
use axum::response::sse::Event;
use futures_util::StreamExt;
use maud::{Markup, html};
use serde_json::json;

use super::{
    layout::{empty_state, failure_label, run_error},
    page::Page,
    preview::json as as_json,
    timeline::error_message,
};
use crate::http::{error::HttpResult, sse::sse_response};

const RECENT_RUNS: usize = 100;
const RECENT_CONVERSATIONS: usize = 20;
const MAX_TITLE_BYTES: usize = 80;

fn path(agent: &str, conversation: &str) -> String {
    format!("/chat?agent={}&id={}", percent_encoded(agent), percent_encoded(conversation))
}

pub(super) async fn show(page: Page) -> HttpResult {
    if page.field("id").is_empty() {
        return agent_picker(&page).await;
    }
    let caller = page.caller()?;
    let id = page.parse_field::<ConversationId>("id")?;
    let agent = page.engine().snapshot().agent_for(caller, page.field("agent"))?.clone();
    let history =
        page.engine().conversations().history(caller, &id, None, page.parse_field("before").ok()).await?;
    let current_path = path(agent.name.as_str(), id.as_str());
    Ok(page.render("Chat", html! {
        div.heading.split {
            div { h1 { (agent.name) } p { "It acts as you, under the same rules." } }
            a.button href=(page.url("/chat")) { "New chat" }
        }
        @if agent.is_scripted() { p.notice { "This agent's model is scripted: it does the same whatever you write." } }
        div.stack.thread #live data-live role="log" {
            @if let Some(before) = history.earlier {
                a.button #earlier data-version=(before) href=(page.url(&format!("{current_path}&before={before}"))) { "Earlier messages" }
            }
            @if history.erased > 0 { p.quiet #erased data-version=(history.erased) { (history.erased) " of these messages were erased." } }
            @for exchange in &history.exchanges { (page.exchange(exchange, &current_path)) }
            @if history.exchanges.is_empty() { (empty_state("Ask something", "A change that needs approval waits for it.")) }
        }
        @if !page.field("before").is_empty() { a.button href=(page.url(&current_path)) { "Latest messages" } }
        form.composer method="post" action=(page.url("/chat")) {
            (page.hidden_fields())
            input type="hidden" name="agent" value=(agent.name);
            input type="hidden" name="id" value=(id);
            textarea name="text" rows="1" required autofocus aria-label="Message" placeholder="Write a message" data-enter-sends data-draft=(id) {}
            button.primary { "Send" }
        }
    }))
}

async fn agent_picker(page: &Page) -> HttpResult {
    let caller = page.caller()?;
    let snapshot = page.engine().snapshot();
    let agents: Vec<_> = snapshot.agents.values().filter(|agent| agent.admits(caller)).collect();
    let mut listing = RunListRequest { limit: Some(RECENT_RUNS), ..RunListRequest::default() };
    listing.query.user = Some(caller.user().clone());
    let mut latest = page.engine().runs().list(page.viewer()?, listing).await?.runs;
    let mut seen = std::collections::HashSet::new();
    latest.retain(|run| run.conversation_id.clone().is_some_and(|id| seen.insert(id)));
    let mut recent = Vec::new();
    for (run, id) in
        latest.iter().filter_map(|run| Some((run, run.conversation_id.as_ref()?))).take(RECENT_CONVERSATIONS)
    {
        recent.extend(page.engine().conversations().exchange(caller, id, &run.run_id).await?);
    }
    let new = new_request_id().as_str().replace("req", "chat");
    Ok(page.render("Chat", html! {
        div.heading { h1 { "Chat" } p { "Choose an agent to talk to." } }
        @if agents.is_empty() { (empty_state("No agents", "None is configured for your roles.")) }
        div.tiles {
            @for agent in agents {
                a.card href=(page.url(&path(agent.name.as_str(), &new))) {
                    div.split { h2 { (agent.name) } @if agent.is_scripted() { span.badge { "Scripted" } } }
                    p.quiet { (agent.as_tool().map_or("Start a new conversation.", |tool| &tool.description)) }
                }
            }
        }
        @if !recent.is_empty() {
            section {
                h2 { "Your recent conversations" }
                ul.card.rows {
                    @for (text, run, agent, id) in recent.iter().filter_map(|Exchange { text, run, .. }| Some((text, run, run.agent.as_ref()?, run.conversation_id.as_ref()?))) {
                        li { a.split href=(page.url(&path(agent.as_str(), id.as_str()))) { span { (abridged(text, MAX_TITLE_BYTES)) } span.quiet { (agent) " · " (page.time(run.started_at)) } } }
                    }
                }
            }
        }
    }))
}

impl Page {
    fn exchange(&self, Exchange { text, turns, run, .. }: &Exchange, current_path: &str) -> Markup {
        let id = &run.run_id;
        let version = run.event_types.len();
        html! {
            div.exchange id=(id) data-version=(version) {
                p.bubble.text { (text) }
                @for turn in turns {
                    @if !turn.text.trim().is_empty() { p.answer.text { (turn.text) } }
                    @for call in &turn.calls { (call_details(call, run.status)) }
                }
                @if run.status == Status::Running {
                    p.answer.text.draft data-stream=(self.url(&format!("/runs/{id}/draft?from={version}"))) {}
                }
                @for approval in run.all_approvals() { (self.approval_card(approval, current_path)) }
                (run_error(run))
                (self.action_form(id, current_path, html! {
                    @if run.status == Status::Cancelled { span.quiet { "Cancelled." } }
                    a.quiet href=(self.url(&format!("/runs/{id}"))) { "See the run" }
                    @if run.status == Status::Running { button.small name="action" value="cancel" { "Stop" } }
                }))
            }
        }
    }
}

fn call_details(CallView { tool, arguments, outcome, .. }: &CallView, status: Status) -> Markup {
    let (tone, label) = match outcome {
        Some(Ok(_)) => ("good", "Done"),
        Some(Err(error)) => {
            serde_json::from_value(error.clone()).map_or(("bad", "Failed"), |it| failure_label(&it))
        }
        None if status.has_ended() => ("", "Not done"),
        None => ("warn", "Waiting"),
    };
    html! {
        details.step {
            summary { code { (printable(tool)) } " " span.badge.(tone) { (label) } }
            (as_json(arguments))
            @match outcome {
                Some(Ok(result)) => (as_json(result)),
                Some(Err(error)) => (error_message(error)),
                None => {},
            }
        }
    }
}

pub(super) async fn send(page: Page) -> HttpResult {
    let message = UserMessage {
        caller: page.caller()?.clone(),
        agent: page.field("agent").into(),
        conversation: page.parse_field("id")?,
        id: page.parse_field("once")?,
        text: page.field("text").into(),
        client: ClientContext::default(),
        request_id: page.request.id.clone(),
    };
    if !message.text.trim().is_empty() {
        page.engine().conversations().send(message, None).await?;
    }
    Ok(page.redirect(&path(page.field("agent"), page.field("id"))))
}

/// Streams the reply in progress, from its start. An event without text tells the page to refresh itself.
pub(super) async fn draft(page: Page) -> HttpResult {
    let permit = page.state.streams.open(page.caller()?).await?;
    let options = FollowOptions { from: page.parse_field("from")?, with_text: true, stops_at_a_wait: true };
    let updates = page.engine().runs().follow(page.viewer()?, &page.run_id()?, options).await?;
    let event = |update: Result<Update, Error>| match update {
        Ok(Update::Text { offset, text }) => json!({ "restarts": offset == 0, "text": text }),
        _ => json!({}),
    };
    Ok(sse_response(
        permit,
        updates.map(move |update| Event::default().data(event(update).to_string())),
        None,
    ))
}
