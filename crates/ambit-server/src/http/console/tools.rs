//! The caller's catalog, and a form for each tool.

use ambit_core::{
    Error, Reason,
    portable::{self, Object, items},
    text::quoted,
    tool::Risk,
};
use ambit_engine::{CallReply, CallRequest, Refusal, Snapshot, ToolListing};
use axum::response::Response;
use maud::{Markup, html};
use serde_json::Value;

use super::{
    layout::{empty_state, error_notice},
    page::Page,
    preview::{json, preview, result},
};
use crate::http::error::HttpResult;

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

fn find_tool<'a>(page: &Page, snapshot: &'a Snapshot) -> Result<ToolListing<'a>, Error> {
    let name = &page.path_parameter;
    let catalog = snapshot.catalog(page.caller()?);
    let unknown = || Error::new(Reason::UNKNOWN_TOOL, format!("You are offered no tool {}.", quoted(name)));
    catalog.tools.into_iter().find(|tool| tool.name == name).ok_or_else(unknown)
}

/// The prefix keeps an argument from clashing with the form's own fields.
fn field_name(argument: &str) -> String {
    format!("argument.{argument}")
}

pub(super) async fn show(page: Page) -> HttpResult {
    Ok(form(&page, &find_tool(&page, &page.engine().snapshot())?, None))
}

/// Each field is passed as a string, and the engine coerces it by the tool's schema, as it does a model's arguments.
pub(super) async fn call(page: Page) -> HttpResult {
    let snapshot = page.engine().snapshot();
    let tool = find_tool(&page, &snapshot)?;
    let schema = portable::object(tool.input_schema);
    let given = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Object::keys)
        .map(|name| (name, page.field(&field_name(name))));
    let arguments = given.filter(|(_, text)| !text.is_empty()).collect();
    let request = CallRequest {
        request_id: page.request.id.clone(),
        dry_run: page.field("action") != "run",
        idempotency_key: page.idempotency_key(),
        ..CallRequest::new(page.caller()?.clone(), tool.name, arguments)
    };
    Ok(form(&page, &tool, Some(page.engine().calls().call(request).await)))
}

fn form(page: &Page, tool: &ToolListing<'_>, outcome: Option<Result<CallReply, Refusal>>) -> Response {
    let schema = portable::object(tool.input_schema);
    let writes = tool.security.risk.changes_state();
    page.render(tool.title, html! {
        div.heading { h1 { (tool.title) " " (risk(tool.security.risk)) } p { code { (tool.name) } } }
        @if let Some(outcome) = outcome { (call_outcome(page, outcome)) }
        form.card.stack method="post" action=(page.url(&format!("/tools/{}", tool.name))) {
            (page.hidden_fields())
            p.quiet { (summary(tool)) }
            div.fields {
                @for (name, member) in schema["properties"].as_object().into_iter().flatten() {
                    (field(page, name, member, items(&schema["required"]).contains(&name.as_str().into())))
                }
            }
            details { summary { "What a model is told" } p.quiet.text { (tool.description) } (json(&schema)) }
            div.actions {
                // Enter presses the first button, which for a write is the harmless one.
                @if writes { button name="action" value="preview" { "Dry run" } }
                button.primary name="action" value="run" { "Run" }
                @if !writes { button name="action" value="preview" { "Dry run" } }
            }
        }
    })
}

fn field(page: &Page, name: &str, schema: &Value, is_required: bool) -> Markup {
    let key = field_name(name);
    let types = schema.as_object().map(portable::types).unwrap_or_default();
    let submitted = page.field(&key);
    let has = |kind| types.contains(&kind);
    let listed = items(&schema["enum"]).iter().filter(|choice| !choice.is_null());
    let mut choices =
        Vec::from_iter(listed.map(|choice| choice.as_str().map_or_else(|| choice.to_string(), Into::into)));
    choices.extend(["true", "false"].map(String::from).into_iter().filter(|_| types == ["boolean"]));
    let example = if has("array") {
        "[ … ]"
    } else if has("object") {
        "{ … }"
    } else {
        ""
    };
    html! {
        label {
            span { (name) " " small { (types.join(" or ")) @if !example.is_empty() { ", as JSON" } @if is_required { " · required" } } }
            @if !choices.is_empty() {
                select name=(key) required[is_required] {
                    option value="" {}
                    @for choice in &choices { option value=(choice) selected[choice == submitted] { (choice) } }
                }
            } @else if has("integer") || has("number") {
                input name=(key) value=(submitted) required[is_required] autocomplete="off";
            } @else {
                textarea.mono[!example.is_empty()] name=(key) rows="1" required[is_required] placeholder=(example) spellcheck="false" { "\n" (submitted) }
            }
            @if let Some(description) = schema["description"].as_str() { small { (description) } }
        }
    }
}

fn call_outcome(page: &Page, outcome: Result<CallReply, Refusal>) -> Markup {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(refusal) => return error_notice(&refusal.error),
    };
    let run = format!("/runs/{}", reply.run_id);
    let link = html! { a href=(page.url(&run)) { "See its run" } };
    html! {
        @if let Some(approval) = &reply.approval {
            p.notice.warn role="status" { "Nothing has been changed yet. This waits for " (approval.awaited()) ". " (link) }
            (page.approval_card(approval, &run))
        } @else if let Some(shown) = &reply.preview {
            section.card role="status" { div.split { h2 { "Dry run: nothing was changed" } (link) } (preview(shown)) }
        } @else {
            section.card role="status" { div.split { h2 { "Result" } (link) } (result(&reply.result)) }
        }
    }
}
