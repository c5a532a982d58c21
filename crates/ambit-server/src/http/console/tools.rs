//! The caller's catalog, and a form for each tool.

use ambit_core::{
    Digest, Error, Reason, RunId, json_size, portable, run::EventKind, text::quoted, tool::Risk,
};
use ambit_engine::{CallRequest, Refusal, Registration, RunView, Snapshot, ToolListing};
use axum::response::Response;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{
    form::{Form, field_name, select, submitted_arguments},
    layout::{empty_state, error_notice, run_error},
    page::Page,
    preview::{json, preview, result},
};
use crate::http::error::HttpResult;

/// The journal keeps only the start of a refused call's arguments, if they are larger.
const KEPT_OF_REFUSED_BYTES: usize = 2048;

fn risk(risk: Risk) -> Markup {
    let (label, tone) = match risk {
        Risk::R0 => ("Computes", ""),
        Risk::R1 => ("Reads", ""),
        Risk::R2 => ("Writes", "warn"),
        Risk::R3 => ("Writes, with undo", "warn"),
        Risk::R4 => ("Cannot be undone", "bad"),
        Risk::R5 => ("Critical", "bad"),
    };
    html! { span.badge.(tone) { (risk) " · " (label) } }
}

fn summary<'a>(tool: &'a ToolListing<'_>) -> &'a str {
    tool.description.lines().next().unwrap_or_default()
}

pub(super) async fn list(page: Page) -> HttpResult {
    let snapshot = page.engine().snapshot();
    let catalog = snapshot.catalog(page.caller()?);
    Ok(page.render("Tools", html! {
        div.heading { h1 { "Tools" } p { "What the rules offer you, and any agent that acts for you." } }
        @if catalog.tools.is_empty() { (empty_state("No tools", "No rule gives your roles a tool.")) }
        div.tiles {
            @for tool in &catalog.tools {
                a.card href=(page.url(&format!("/tools/{}", tool.name))) {
                    div { h2 { (tool.title) } code.quiet { (tool.name) } }
                    p.quiet.clamped { (summary(tool)) }
                    footer { (risk(tool.security.risk)) }
                }
            }
        }
        @if !catalog.client_tools.is_empty() { p.quiet { "Only your app runs these: " (catalog.client_tools.join(", ")) "." } }
        @if !catalog.dropped.is_empty() {
            section.card { h2 { "Left out" } ul.rules { @for dropped in &catalog.dropped { li { code { (dropped.name) } ": " (dropped.reason) } } } }
        }
    }))
}

fn find_tool<'a>(page: &Page, snapshot: &'a Snapshot) -> Result<&'a Registration, Error> {
    let name = &page.path_parameter;
    let is_offered = snapshot.catalog(page.caller()?).tools.iter().any(|tool| tool.name == name);
    let unknown = || Error::new(Reason::UNKNOWN_TOOL, format!("You are offered no tool {}.", quoted(name)));
    snapshot.registry.get(name).filter(|_| is_offered).map(AsRef::as_ref).ok_or_else(unknown)
}

impl Page {
    /// The run that a field names, with the arguments of its call. `None` if the field is empty.
    async fn recorded_call(&self, field: &str) -> Result<Option<(RunView, Value)>, Error> {
        if self.field(field).is_empty() {
            return Ok(None);
        }
        let run =
            self.engine().runs().get_with_events(self.viewer()?, &self.parse_field::<RunId>(field)?).await?;
        let request =
            run.events.iter().find(|view| matches!(view.event.kind, EventKind::ToolCallRequested { .. }));
        let arguments =
            request.and_then(|request| request.payload.as_ref()).map(|call| call["arguments"].clone());
        Ok((run.tool.as_ref() == Some(&self.path_parameter)).then(|| (run, arguments.unwrap_or_default())))
    }
}

/// A result is read from its run, so that going back or reloading calls nothing. `first` is the run of the first page.
pub(super) async fn show(page: Page) -> HttpResult {
    let snapshot = page.engine().snapshot();
    let tool = find_tool(&page, &snapshot)?;
    let call = page.recorded_call("run").await?;
    let arguments = match page.recorded_call("first").await?.as_ref().or(call.as_ref()) {
        Some((_, arguments)) => arguments.clone(),
        None => submitted_arguments(&page, &portable::object(tool.listing().input_schema)),
    };
    let outcome = call.map(|(run, arguments)| call_outcome(&page, tool, &run, &arguments));
    Ok(tool_page(&page, &snapshot, tool, &arguments, outcome.unwrap_or_default())?)
}

pub(super) async fn call(page: Page) -> HttpResult {
    let snapshot = page.engine().snapshot();
    let tool = find_tool(&page, &snapshot)?;
    let listing = tool.listing();
    let arguments = match page.recorded_call("after").await? {
        Some((run, arguments)) => run
            .output
            .and_then(|result| tool.next_page(&arguments, &result))
            .ok_or_else(|| Error::invalid_arguments("There is no next page."))?,
        None => submitted_arguments(&page, &portable::object(listing.input_schema)),
    };
    // A browser can show the same form again, in which other arguments are another call.
    let key = Digest::of_json(json!([page.field("once"), arguments])).to_string();
    let request = CallRequest {
        request_id: page.request.id.clone(),
        dry_run: page.field("action") != "run",
        idempotency_key: key.parse().ok().filter(|_| listing.security.risk.changes_state()),
        ..CallRequest::new(page.caller()?.clone(), listing.name, arguments.clone())
    };
    let run = match page.engine().calls().call(request).await {
        Ok(reply) => reply.run_id,
        Err(Refusal { run_id: Some(run), .. }) if json_size(&arguments) <= KEPT_OF_REFUSED_BYTES => run,
        Err(refusal) => {
            return Ok(tool_page(&page, &snapshot, tool, &arguments, error_notice(&refusal.error))?);
        }
    };
    let first = page.parse_field::<RunId>("first").map(|first| format!("&first={first}")).unwrap_or_default();
    Ok(page.redirect(&format!("/tools/{}?run={run}{first}", listing.name)))
}

fn tool_page(
    page: &Page,
    snapshot: &Snapshot,
    tool: &Registration,
    arguments: &Value,
    outcome: Markup,
) -> Result<Response, Error> {
    let caller = page.caller()?;
    let now = page.engine().ledger().now();
    let listing = tool.listing();
    let schema = portable::object(listing.input_schema);
    let choices = |argument: &str| snapshot.choices(caller, tool, argument, arguments, now);
    let form = Form { schema: &schema, arguments, choices: &choices };
    let leading = form.leading_choice();
    let url = page.url(&format!("/tools/{}", listing.name));
    let writes = listing.security.risk.changes_state();
    Ok(page.render(listing.title, html! {
        div.heading { h1 { (listing.title) " " (risk(listing.security.risk)) } p { code { (listing.name) } " " (summary(&listing)) } }
        (outcome)
        @if let Some((name, choices)) = &leading {
            form.choose method="get" action=(url) {
                label { (name) (select(&field_name(name), name, choices, arguments[name].as_str().unwrap_or_default())) }
                button { "Choose" }
            }
        }
        @if leading.as_ref().is_none_or(|(name, _)| !arguments[name].is_null()) {
            form.card.stack method="post" action=(url) autocomplete="off" data-draft=(page.current_path()) {
                (page.hidden_fields())
                (form.fields())
                div.actions {
                    // Enter presses the first button, which for a write is the harmless one.
                    @if writes { button name="action" value="preview" { "Dry run" } }
                    button.primary name="action" value="run" { "Run" }
                    @if !writes { button name="action" value="preview" { "Dry run" } }
                }
                @for overview in snapshot.overviews(caller, now) { details { summary { "What there is to read" } pre tabindex="0" { (overview) } } }
                details { summary { "What a model is told" } p.quiet.text { (listing.description) } (json(&schema)) }
            }
        }
    }))
}

fn call_outcome(page: &Page, tool: &Registration, run: &RunView, arguments: &Value) -> Markup {
    let link = html! { a href=(page.url(&format!("/runs/{}", run.run_id))) { "See its run" } };
    let approvals = run.all_approvals();
    let is_dry_run = run.event_types.contains(&"ToolCallPreviewed");
    let first = Some(page.field("first")).filter(|first| !first.is_empty()).unwrap_or(run.run_id.as_str());
    html! {
        div.stack #live data-live[!run.status.has_ended()] {
            @for approval in approvals { (page.approval_card(approval, page.current_path())) }
            div.stack #outcome data-version=(run.event_types.len()) {
                (run_error(run))
                @if let Some(output) = run.output.as_deref() {
                    section.card role="status" {
                        div.split { h2 { @if is_dry_run { "Dry run: nothing was changed" } @else { "Result" } } (link) }
                        @if is_dry_run { (preview(&serde_json::from_value(output.clone()).unwrap_or_default())) } @else { (result(output)) }
                        @if tool.next_page(arguments, output).is_some() {
                            form.actions method="post" action=(page.url(&format!("/tools/{}", page.path_parameter))) {
                                (page.hidden_fields())
                                input type="hidden" name="after" value=(run.run_id);
                                input type="hidden" name="first" value=(first);
                                button name="action" value="run" { "Next page" }
                            }
                        }
                    }
                } @else { p { (link) } }
            }
        }
    }
}
