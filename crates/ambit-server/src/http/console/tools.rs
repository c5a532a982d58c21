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
    Page,
    layout::{complaint, empty},
    preview::{json, preview, result},
};
use crate::http::routes::Reply;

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

pub(super) async fn list(page: Page) -> Reply {
    let snapshot = page.engine().snapshot();
    let catalog = snapshot.catalog(page.caller()?);
    Ok(page.framed("Tools", html! {
        div.heading { h1 { "Tools" } p { "What the rules offer you, and any agent that acts for you." } }
        @if catalog.tools.is_empty() { (empty("No tools", "No rule gives your roles a tool.")) }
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

fn offered<'a>(page: &Page, snapshot: &'a Snapshot) -> Result<ToolListing<'a>, Error> {
    let name = page.subject();
    let catalog = snapshot.catalog(page.caller()?);
    let unknown = || Error::new(Reason::UNKNOWN_TOOL, format!("You are offered no tool {}.", quoted(&name)));
    catalog.tools.into_iter().find(|tool| tool.name == name).ok_or_else(unknown)
}

/// It cannot be taken for one of the form's own fields.
fn field_name(argument: &str) -> String {
    format!("argument.{argument}")
}

pub(super) async fn show(page: Page) -> Reply {
    Ok(form(&page, &offered(&page, &page.engine().snapshot())?, None))
}

/// Each field goes to the gate as text, and is coerced by its schema as a model's would be.
pub(super) async fn call(page: Page) -> Reply {
    let snapshot = page.engine().snapshot();
    let tool = offered(&page, &snapshot)?;
    let schema = portable::object(tool.input_schema);
    let given = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Object::keys)
        .map(|name| (name, page.field(&field_name(name))));
    let arguments = given.filter(|(_, text)| !text.is_empty()).collect();
    let request = CallRequest {
        request_id: page.visit.request_id.clone(),
        dry_run: page.field("action") != "run",
        idempotency_key: page.once(),
        ..CallRequest::new(page.caller()?.clone(), tool.name, arguments)
    };
    Ok(form(&page, &tool, Some(page.engine().calls().call(request).await)))
}

fn form(page: &Page, tool: &ToolListing<'_>, outcome: Option<Result<CallReply, Refusal>>) -> Response {
    let (schema, writes) = (portable::object(tool.input_schema), tool.security.risk.changes_state());
    page.framed(tool.title, html! {
        div.heading { h1 { (tool.title) " " (risk(tool.security.risk)) } p { code { (tool.name) } } }
        @if let Some(outcome) = outcome { (shown(page, outcome)) }
        form.card.stack method="post" action=(page.url(&format!("/tools/{}", tool.name))) {
            (page.form_fields())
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
    let (key, types) = (field_name(name), schema.as_object().map(portable::types).unwrap_or_default());
    let (typed, has) = (page.field(&key), |kind| types.contains(&kind));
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
                    @for choice in &choices { option value=(choice) selected[choice == typed] { (choice) } }
                }
            } @else if has("integer") || has("number") {
                input name=(key) value=(typed) required[is_required] autocomplete="off";
            } @else {
                textarea.mono[!example.is_empty()] name=(key) rows="1" required[is_required] placeholder=(example) spellcheck="false" { "\n" (typed) }
            }
            @if let Some(description) = schema["description"].as_str() { small { (description) } }
        }
    }
}

fn shown(page: &Page, outcome: Result<CallReply, Refusal>) -> Markup {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(refusal) => return complaint(&refusal.error),
    };
    let run = format!("/runs/{}", reply.run_id);
    let link = html! { a href=(page.url(&run)) { "See its run" } };
    html! {
        @if let Some(approval) = &reply.approval {
            p.notice.warn role="status" { "Nothing has been changed yet. This waits for " (approval.awaited()) ". " (link) }
            (page.card(approval, &run))
        } @else if let Some(shown) = &reply.preview {
            section.card role="status" { div.split { h2 { "Dry run: nothing was changed" } (link) } (preview(shown)) }
        } @else {
            section.card role="status" { div.split { h2 { "Result" } (link) } (result(&reply.result)) }
        }
    }
}
