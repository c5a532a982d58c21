//! The list of runs.

use ambit_core::{percent_encoded, text::printable};
use ambit_engine::RunView;
use maud::html;

use super::{
    Page,
    layout::{STATUSES, badge, duration, empty},
};
use crate::http::{routes::Reply, runs::page as asked_page};

const CHART_HOURS: u8 = 24;
const FILTERS: [&str; 5] = ["status", "agent", "tool", "user", "limit"];

/// What it is, and what kind of thing that is.
pub(super) fn name(run: &RunView) -> (&str, &'static str) {
    match (&run.agent, &run.tool) {
        (Some(agent), _) => (agent.as_str(), "Agent"),
        _ if run.undoes.is_some() => ("Undo", "Reversal"),
        (None, tool) => (tool.as_deref().unwrap_or("Unknown tool"), "Tool call"),
    }
}

pub(super) async fn list(page: Page) -> Reply {
    let (history, gate) = (page.engine().runs(), page.engine().snapshot());
    let listed = history.list(page.viewer()?, asked_page(&page.uri)?).await?;
    let (hours, is_whole) = history.activity(page.viewer()?, CHART_HOURS).await?;
    let filters: String =
        FILTERS.iter().map(|name| format!("{name}={}&", percent_encoded(page.field(name)))).collect();
    let caller = page.caller()?;
    let choices: [(_, _, Vec<&str>); 2] = [
        (
            "agent",
            "Agent",
            gate.agents
                .values()
                .filter(|agent| agent.admits(caller))
                .map(|agent| agent.name.as_str())
                .collect(),
        ),
        ("tool", "Tool", gate.catalog(caller).tools.iter().map(|tool| tool.name).collect()),
    ];
    Ok(page.framed("Runs", html! {
        div.heading { h1 { "Runs" } p { "Every call and every agent's run, as the journal has it." } }
        (page.chart(&hours, is_whole))
        form.filters method="get" action=(page.url("/runs")) {
            label { "Status" select name="status" {
                option value="" { "Any" }
                @for (status, label, _) in STATUSES { option value=(status) selected[page.field("status") == status.to_string()] { (label) } }
            } }
            @for (field, label, known) in choices {
                label { (label) input name=(field) value=(page.field(field)) list=(format!("{field}s")) placeholder="Any" autocomplete="off"; }
                datalist id=(format!("{field}s")) { @for name in known { option value=(name) {} } }
            }
            label { "User" input name="user" value=(page.field("user")) placeholder="Anyone" autocomplete="off"; }
            button { "Filter" }
        }
        @if !listed.unreadable.is_empty() { p.notice.bad { (listed.unreadable.len()) " of these runs are damaged, or need another host key." } }
        @if listed.runs.is_empty() {
            (empty("No runs here", if listed.next_cursor.is_some() { "None of these 1,000 runs matches. Older ones may." } else { "Try a tool or a chat, or loosen the filters." }))
        } @else {
            ul.card.rows {
                @for run in &listed.runs {
                    @let (name, kind) = name(run);
                    li { a.run href=(page.url(&format!("/runs/{}", run.run_id))) {
                        span.name { strong { (name) } small { (kind) @if let Some(user) = &run.user { " · " (printable(user.as_str())) } } }
                        span.state { (badge(run.status)) }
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
