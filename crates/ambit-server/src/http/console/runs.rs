//! The list of runs.

use ambit_core::percent_encoded;
use ambit_engine::{Matching, RunView, person};
use maud::html;

use super::{
    layout::{STATUSES, badge, duration, empty_state},
    page::Page,
};
use crate::http::{error::HttpResult, request::Query, rest::parse_run_list_request};

const CHART_HOURS: u8 = 24;
const FILTERS: [&str; 7] = ["status", "agent", "tool", "user", "day", "rating", "limit"];

/// The run's title, and a label for its kind.
pub(super) fn name(run: &RunView) -> (&str, &'static str) {
    match (&run.agent, &run.tool) {
        (Some(agent), _) => (agent.as_str(), "Agent"),
        _ if run.undoes.is_some() => ("Undo", "Reversal"),
        (None, tool) => (tool.as_deref().unwrap_or("Unknown tool"), "Tool call"),
    }
}

pub(super) async fn list(page: Page, query: Query) -> HttpResult {
    let runs = page.engine().runs();
    let snapshot = page.engine().snapshot();
    let mut request = parse_run_list_request(&query)?;
    request.query.matching = Matching::Loose;
    let listed = runs.list(page.viewer()?, request).await?;
    let (hours, is_complete) = runs.activity(page.viewer()?, CHART_HOURS).await?;
    let filters: String =
        FILTERS.iter().map(|name| format!("{name}={}&", percent_encoded(page.field(name)))).collect();
    let caller = page.caller()?;
    let agents = snapshot.agents.values().filter(|agent| agent.admits(caller));
    let agents = Vec::from_iter(agents.map(|agent| agent.name.as_str()));
    let tools = Vec::from_iter(snapshot.catalog(caller).tools.iter().map(|tool| tool.name));
    let choices = [("agent", "Agent", agents), ("tool", "Tool", tools)];
    Ok(page.render("Runs", html! {
        div.heading { h1 { "Runs" } p { "Every call and every agent's run, as the journal has it." } }
        (page.chart(&hours, is_complete))
        form.filters method="get" action=(page.url("/runs")) {
            label { "Status" select name="status" {
                option value="" { "Any" }
                @for (status, _, label) in STATUSES { option value=(status) selected[page.field("status") == status.to_string()] { (label) } }
                @if page.field("status") == "failed" { option value="failed" selected { "Failed or not approved" } }
            } }
            @for (field, label, known) in choices {
                label { (label) input name=(field) value=(page.field(field)) list=(format!("{field}s")) placeholder="Any" autocomplete="off"; }
                datalist id=(format!("{field}s")) { @for name in known { option value=(name) {} } }
            }
            label { "User" input name="user" value=(page.field("user")) placeholder="Anyone" autocomplete="off"; }
            label { "Day" input type="date" name="day" value=(page.field("day")); }
            label { "Rating" select name="rating" {
                option value="" { "Any" }
                @for rating in ["down", "up"] { option value=(rating) selected[page.field("rating") == rating] { "Thumbs " (rating) } }
            } }
            button { "Filter" }
        }
        @if !listed.unreadable.is_empty() { p.notice.bad { (listed.unreadable.len()) " of these runs are damaged, or need another host key." } }
        @if listed.runs.is_empty() {
            (empty_state("No runs here", "Try a tool or a chat, or loosen the filters."))
        } @else {
            ul.card.rows {
                @for run in &listed.runs {
                    @let (name, kind) = name(run);
                    li { a.run href=(page.url(&format!("/runs/{}", run.run_id))) {
                        span.name { strong { (name) } small { (kind) @if let Some(user) = &run.user { " · " (person(user, run.user_name.as_deref())) } } }
                        span.state { (badge(run)) @if let Some(feedback) = &run.feedback { " " span.badge { "Thumbs " (feedback.rating) } } }
                        span.quiet { (page.time(run.started_at)) }
                        span.quiet.took { @if let Some(end) = run.ended_at { (duration(run.started_at, end)) } }
                    } }
                }
            }
        }
        div.actions {
            @if !page.field("cursor").is_empty() { a.button href=(page.url(&format!("/runs?{filters}"))) { "Newest" } }
            @if let Some(cursor) = &listed.next_cursor { a.button href=(page.url(&format!("/runs?{filters}cursor={cursor}"))) { "Older" } }
        }
    }))
}
