//! Builds the document from the caller's tool listings, which MCP and the console use too.

use ambit_core::ErrorCode;
use ambit_engine::ToolListing;
use serde_json::{Map, Value, json};

use super::{
    routes,
    schemas::{self, error_responses},
};
use crate::{auth::Authentication, http::request::headers::API_KEY};

const HEADERS: [(&str, &str); 6] = [
    ("Ambit-Time-Zone", "The caller's time zone, as an IANA name."),
    ("Ambit-Tenant", "The tenant to act for."),
    ("Ambit-User", "The user to act for."),
    ("Ambit-Roles", "That user's roles, separated by commas."),
    ("Ambit-Name", "That user's name, for approvers. It may be percent-encoded."),
    ("Ambit-Attributes", "That user's attributes, as a JSON object."),
];

pub(in crate::http::rest) fn document(
    tools: &[ToolListing<'_>],
    instructions: &str,
    server: Option<&str>,
    authentication: &Authentication,
    may_delegate: bool,
) -> Value {
    let mut schemas = Map::from_iter([("Error".into(), error_schema())]);
    schemas.extend(schemas::all());
    // The delegation headers are listed only for those who may use them, so that a model is not invited to name a
    // caller.
    let headers = HEADERS.iter().filter(|_| may_delegate).map(|(name, description)| {
        json!({ "name": name, "in": "header", "description": description, "schema": { "type": "string" } })
    });
    let headers = Vec::from_iter(headers);
    let mut paths = Map::new();
    for tool in tools {
        let item = json!({ "parameters": headers, "post": operation(tool, &mut schemas) });
        paths.insert(format!("/tools/{}", tool.name), item);
    }
    for route in routes::all() {
        let item = paths.entry(route.path).or_insert_with(|| json!({ "parameters": headers }));
        item[route.method] = route.to_json();
    }
    let error = json!({
        "description": "The call was refused, or failed.",
        "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Error" } } },
    });
    let mut document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Ambit", "version": env!("CARGO_PKG_VERSION"), "description": instructions },
        "servers": [{ "url": server.unwrap_or("/") }],
        "paths": paths,
        "components": { "schemas": schemas, "responses": { "Error": error } },
    });
    if authentication.anonymous.is_none() {
        let kinds = || authentication.authenticators.iter().map(|(kind, _)| *kind);
        let mut schemes = json!({ "bearer": { "type": "http", "scheme": "bearer" } });
        if kinds().next().is_some() && kinds().all(|kind| ["jwt", "entra"].contains(&kind)) {
            schemes["bearer"]["bearerFormat"] = "JWT".into();
        } else {
            schemes["apiKey"] = json!({ "type": "apiKey", "in": "header", "name": API_KEY });
        }
        document["security"] =
            schemes.as_object().into_iter().flat_map(Map::keys).map(|name| json!({ name: [] })).collect();
        document["components"]["securitySchemes"] = schemes;
    }
    document
}

fn operation(tool: &ToolListing<'_>, schemas: &mut Map<String, Value>) -> Value {
    let input = embed(tool.input_schema, format!("{}_input", tool.name), schemas);
    let output = embed(tool.output_schema, format!("{}_output", tool.name), schemas);
    let text = json!({ "type": "string" });
    let reply = |description: &str, member: &str, schema: Value| {
        let properties =
            json!({ "tool": text, "requestId": text, "runId": text, "status": text, member: schema });
        let schema = json!({ "type": "object", "required": ["tool", "requestId", "runId", "status"], "properties": properties });
        json!({ "description": description, "content": { "application/json": { "schema": schema } } })
    };
    let approval = json!({
        "type": "object",
        "required": ["id", "preview", "approvers", "expiresAt"],
        "properties": { "id": text, "preview": {}, "approvers": { "type": "array", "items": text }, "expiresAt": text },
    });
    let dry_run = json!({
        "name": "dryRun",
        "in": "query",
        "description": "Gives `preview` in place of `result`, and changes nothing.",
        "schema": { "type": "boolean" },
    });
    let pending = "Nothing was done yet: the call waits for a person's approval. Do not repeat it.";
    let outcomes = [
        ("200".into(), reply("The tool's result.", "result", output)),
        ("202".into(), reply(pending, "approval", approval)),
    ];

    json!({
        "operationId": tool.name,
        "summary": tool.title,
        "description": tool.description,
        "x-openai-isConsequential": tool.security.risk.changes_state(),
        "parameters": Vec::from_iter(tool.security.risk.changes_state().then_some(dry_run)),
        "requestBody": { "required": true, "content": { "application/json": { "schema": input } } },
        "responses": Map::from_iter(outcomes.into_iter().chain(error_responses())),
    })
}

/// Inside the document, `#` no longer means the schema itself. A schema with references therefore becomes a
/// component.
fn embed(schema: &Map<String, Value>, name: String, schemas: &mut Map<String, Value>) -> Value {
    let mut schema = Value::Object(schema.clone());
    let pointer = format!("#/components/schemas/{name}");
    if !rebase(&mut schema, &pointer) {
        return schema;
    }
    schemas.insert(name, schema);
    json!({ "$ref": pointer })
}

/// Makes local references start at `pointer`. Returns whether there were any.
fn rebase(schema: &mut Value, pointer: &str) -> bool {
    let mut found = false;
    if let Some(Value::String(target)) = schema.get_mut("$ref")
        && (target == "#" || target.starts_with("#/"))
    {
        target.replace_range(..1, pointer);
        found = true;
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(|member| found |= rebase(member, pointer)),
        Value::Array(items) => items.iter_mut().for_each(|item| found |= rebase(item, pointer)),
        _ => {}
    }
    found
}

fn error_schema() -> Value {
    let text = json!({ "type": "string" });
    let error = json!({
        "type": "object",
        "required": ["code", "reason", "message", "retryable", "requestId"],
        "properties": {
            "code": { "type": "string", "enum": ErrorCode::ALL },
            "reason": text,
            "message": text,
            "retryable": { "type": "boolean" },
            "requestId": text,
            "details": {},
        },
    });
    json!({ "type": "object", "required": ["error"], "properties": { "error": error } })
}
