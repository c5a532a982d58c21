//! Converts the operations of a Swagger 2.0 document to OpenAPI 3. Schemas stay under `definitions`.

use std::iter::successors;

use ambit_core::portable::{Object, items, resolve};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{METHODS, encode::Style};

/// An extension that carries the `collectionFormat` of nested lists, which OpenAPI 3 cannot express.
const ITEM_STYLES: &str = "x-ambit-item-styles";

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

pub(super) fn to_openapi(mut document: Value) -> Value {
    rename_nullable(&mut document);
    let paths = document["paths"].as_object().into_iter().flatten().map(|(path, item)| {
        let item = followed(&document, item);
        let operations = METHODS.into_iter().filter(|method| item[method].is_object());
        (
            path.clone(),
            Value::from_iter(operations.map(|method| (method, operation(&document, item, &item[method])))),
        )
    });
    document["paths"] = paths.collect();
    document
}

fn rename_nullable(value: &mut Value) {
    match value {
        Value::Object(members) => {
            if members.get("x-nullable") == Some(&true.into()) {
                members.insert("nullable".into(), true.into());
            }
            members.values_mut().for_each(rename_nullable);
        }
        Value::Array(items) => items.iter_mut().for_each(rename_nullable),
        _ => {}
    }
}

/// A broken reference is kept, and reported when its operation is parsed.
fn followed<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    value["$ref"].as_str().and_then(|reference| resolve(document, reference)).unwrap_or(value)
}

fn operation(document: &Value, item: &Value, operation: &Value) -> Value {
    let declared = items(&item["parameters"]).iter().chain(items(&operation["parameters"]));
    let declared = Vec::from_iter(declared.map(|parameter| followed(document, parameter)));
    let at = |location: &'static str| {
        declared.iter().copied().filter(move |parameter| parameter["in"] == location)
    };
    let consumed = items(operation.get("consumes").unwrap_or(&document["consumes"]));
    let body = match (at("body").next_back(), Vec::from_iter(at("formData"))) {
        (Some(body), _) => {
            let media_types = Vec::from_iter(consumed.iter().filter_map(Value::as_str));
            let media_types = if media_types.is_empty() { vec!["application/json"] } else { media_types };
            let content =
                media_types.into_iter().map(|media_type| (media_type, json!({ "schema": body["schema"] })));
            json!({ "required": body["required"], "content": Value::from_iter(content) })
        }
        (None, fields) if fields.is_empty() => Value::Null,
        (None, fields) => form(&fields, consumed),
    };
    let others =
        declared.iter().filter(|parameter| parameter["in"] != "body" && parameter["in"] != "formData");
    json!({
        "operationId": operation["operationId"],
        "summary": operation["summary"],
        "description": operation["description"],
        "parameters": Vec::from_iter(others.map(|other| parameter(other))),
        "requestBody": body,
    })
}

fn parameter(declared: &Value) -> Value {
    if declared["$ref"].is_string() {
        return declared.clone();
    }
    let mut parameter = style(declared);
    for keyword in ["name", "in", "required"] {
        parameter[keyword] = declared[keyword].clone();
    }
    parameter["schema"] = schema(declared);
    parameter
}

/// In Swagger 2.0, a parameter has its schema's keywords inline.
fn schema(parameter: &Value) -> Value {
    let mut schema = parameter.as_object().cloned().unwrap_or_default();
    schema.shift_remove("required");
    if parameter["type"] == "file" {
        schema.extend([("type".into(), "string".into()), ("format".into(), "binary".into())]);
    }
    schema.into()
}

fn style(parameter: &Value) -> Value {
    let style_of = |list: &Value| match list["collectionFormat"].as_str() {
        Some("ssv") => Style::SpaceDelimited,
        Some("pipes") => Style::PipeDelimited,
        Some("tsv") => Style::TabDelimited,
        _ => Style::Form,
    };
    let inner_lists = successors(parameter.get("items"), |list| list.get("items"))
        .take_while(|item| item["type"] == "array");
    json!({
        "style": style_of(parameter),
        "explode": parameter["collectionFormat"] == "multi",
        ITEM_STYLES: Vec::from_iter(inner_lists.map(style_of)),
    })
}

/// The styles of the lists within a converted parameter or form field, outermost first.
pub(super) fn item_styles(parameter: &Value) -> Vec<Style> {
    Vec::deserialize(&parameter[ITEM_STYLES]).unwrap_or_default()
}

fn form(fields: &[&Value], consumed: &[Value]) -> Value {
    let named = |part: fn(&Value) -> Value| {
        Object::from_iter(
            fields.iter().filter_map(|field| Some((field["name"].as_str()?.into(), part(field)))),
        )
    };
    let required =
        Vec::from_iter(fields.iter().filter(|field| field["required"] == true).map(|field| &field["name"]));
    let consumes = |media_type: &str| consumed.iter().any(|listed| listed == media_type);
    let is_multipart =
        (consumes(MULTIPART) && !consumes(FORM)) || fields.iter().any(|field| field["type"] == "file");
    let schema = json!({ "type": "object", "properties": named(schema), "required": required });
    let media_type = if is_multipart { MULTIPART } else { FORM };
    json!({ "required": !required.is_empty(), "content": { media_type: { "schema": schema, "encoding": named(style) } } })
}
