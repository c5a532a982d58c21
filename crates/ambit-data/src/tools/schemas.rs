//! The tools' JSON Schemas. They name no entity or field. Models pay for every byte, and some providers accept no
//! `$ref`, so the schemas are written by hand, short and inlined.

use ambit_engine::RowOperation;
use serde_json::{Value, json};

const FIRST_FUNCTIONS: [&str; 6] = ["count", "count_distinct", "sum", "avg", "min", "max"];
const PERIODS: [&str; 5] = ["day", "week", "month", "quarter", "year"];

pub(super) fn describe_input() -> Value {
    closed(&[], json!({ "entity": string(), "entities": array(string()), "search": string() }))
}

/// See [`ambit_engine::Tool::first_input_schema`].
pub(super) fn first_describe_input() -> Value {
    closed(&[], json!({ "entity": string() }))
}

/// Waiting runs of release 0.1 name a digest of this schema, so members that were added later are not declared.
pub(super) fn describe_output() -> Value {
    let entity = open(
        &["name"],
        json!({
            "name": string(),
            "description": string(),
            "fields": array(open(&["name", "type"], json!({ "name": string(), "type": string(), "nullable": flag() }))),
            "key": array(string()),
            "relations": array(open(&["name", "to"], json!({ "name": string(), "to": string() }))),
            "search": array(string()),
            "writable": array(string()),
        }),
    );
    open(&["entities"], json!({ "entities": array(entity), "truncated": flag() }))
}

pub(super) fn query_input() -> Value {
    closed(
        &["entity"],
        json!({
            "entity": string(),
            "fields": described(array(string()), "All by default."),
            "where": all_conditions(),
            "whereAny": any_condition(),
            "search": described(string(), "Text to find in the searchable fields."),
            "orderBy": order(),
            "limit": limit("20 by default, at most 200."),
            "cursor": described(string(), "The previous page's nextCursor, with the other arguments unchanged."),
        }),
    )
}

pub(super) fn query_output() -> Value {
    open(
        &["rows", "nextCursor", "truncated"],
        json!({ "rows": rows(), "nextCursor": { "type": ["string", "null"] }, "truncated": flag(), "clamped": flag() }),
    )
}

pub(super) fn aggregate_input() -> Value {
    let metric = json!({
        "fn": one_of(&[&FIRST_FUNCTIONS[..], &["median", "percentile"]].concat()),
        "field": described(string(), "None to count rows."),
        "fraction": { "type": "number", "minimum": 0, "maximum": 1, "description": "Of a percentile." },
        "measure": described(string(), "In place of fn and field."),
        "as": name(),
    });
    aggregate_with(closed(&[], metric), &[&["hour"], &PERIODS[..], &["hour_of_day", "day_of_week"]].concat())
}

/// See [`ambit_engine::Tool::first_input_schema`].
pub(super) fn first_aggregate_input() -> Value {
    let metric = json!({ "fn": one_of(&FIRST_FUNCTIONS), "field": string(), "as": name() });
    aggregate_with(closed(&["fn", "as"], metric), &PERIODS)
}

fn aggregate_with(metric: Value, buckets: &[&str]) -> Value {
    let group = json!({ "field": string(), "bucket": one_of(buckets), "as": name() });
    closed(
        &["entity", "metrics"],
        json!({
            "entity": string(),
            "metrics": { "type": "array", "minItems": 1, "items": metric },
            "groupBy": array(closed(&["field"], group)),
            "where": all_conditions(),
            "whereAny": any_condition(),
            "orderBy": described(order(), "By the name of a metric or group."),
            "limit": limit("At most 200 groups."),
        }),
    )
}

pub(super) fn aggregate_output() -> Value {
    open(&["rows", "truncated"], json!({ "rows": rows(), "truncated": flag(), "clamped": flag() }))
}

pub(super) fn search_input() -> Value {
    closed(&["text"], json!({ "text": string() }))
}

pub(super) fn search_output() -> Value {
    let entry =
        open(&["entity", "rows", "more"], json!({ "entity": string(), "rows": rows(), "more": flag() }));
    open(&["matches", "truncated"], json!({ "matches": array(entry), "truncated": flag() }))
}

pub(super) fn sql_input() -> Value {
    closed(&["sql"], json!({ "sql": string() }))
}

pub(super) fn sql_output() -> Value {
    let column = open(&["name", "type"], json!({ "name": string(), "type": string(), "unit": string() }));
    let rows = array(json!({ "type": "array" }));
    open(
        &["columns", "rows", "truncated"],
        json!({ "columns": array(column), "rows": rows, "truncated": flag() }),
    )
}

pub(super) fn write_input(operation: RowOperation) -> Value {
    let fields = |description| described(json!({ "type": "object" }), description);
    let key = fields("Each field of the entity's key, with the row's value.");
    match operation {
        RowOperation::Create => closed(
            &["entity", "values"],
            json!({ "entity": string(), "values": fields("Writable fields, with their values.") }),
        ),
        RowOperation::Update => {
            let values =
                fields("Writable fields, with their new values. Others stay as they are; null clears one.");
            closed(&["entity", "key", "values"], json!({ "entity": string(), "key": key, "values": values }))
        }
        RowOperation::Delete => closed(&["entity", "key"], json!({ "entity": string(), "key": key })),
    }
}

/// No member is required, so that an MCP result which says that the write awaits approval fits too.
pub(crate) fn write_output() -> Value {
    open(&[], json!({ "row": { "type": "object" }, "truncated": flag() }))
}

pub(super) fn change_set_input() -> Value {
    let object = |description| described(json!({ "type": "object" }), description);
    let mut refs = object("Fields that refer to a new row, such as {\"invoice_id\": \"invoice.id\"}.");
    refs["additionalProperties"] = string();
    let change = json!({
        "op": one_of(&["create", "update", "delete"]),
        "entity": string(),
        "key": object("The one row to update or delete."),
        "where": described(conditions(), "In place of key: all the rows that match, as in data_query."),
        "whereAny": any_condition(),
        "values": object("Writable fields, with their new values."),
        "as": described(json!({ "type": "string", "maxLength": 128 }), "Names a new row, for later refs."),
        "refs": refs,
    });
    let reason = json!({ "type": "string", "maxLength": 1000, "description": "Why, in one sentence for the approver." });
    let changes = json!({ "type": "array", "minItems": 1, "items": closed(&["op", "entity"], change) });
    closed(&["changes"], json!({ "reason": reason, "changes": changes }))
}

/// Like [`write_output`], it requires no member.
pub(super) fn change_set_output() -> Value {
    open(&[], json!({ "rows": { "type": "integer" }, "changes": rows(), "truncated": flag() }))
}

fn all_conditions() -> Value {
    let meaning = "All must hold. `in` and `not_in` take a list; `is_null` and `not_null` take no value. \
        A date, YYYY-MM-DD, means that whole day.";
    described(conditions(), meaning)
}

fn any_condition() -> Value {
    described(conditions(), "At least one must hold.")
}

fn conditions() -> Value {
    let operators = [
        "eq",
        "ne",
        "lt",
        "lte",
        "gt",
        "gte",
        "in",
        "not_in",
        "contains",
        "starts_with",
        "is_null",
        "not_null",
    ];
    let value = json!({
        "type": ["string", "number", "boolean", "array", "object"],
        "items": { "type": ["string", "number", "boolean", "object"] },
    });
    array(closed(&["field", "op"], json!({ "field": string(), "op": one_of(&operators), "value": value })))
}

fn order() -> Value {
    array(closed(&["field"], json!({ "field": string(), "direction": one_of(&["asc", "desc"]) })))
}

fn limit(description: &str) -> Value {
    json!({ "type": "integer", "minimum": 1, "description": description })
}

fn name() -> Value {
    json!({ "type": "string", "minLength": 1, "maxLength": 128 })
}

fn rows() -> Value {
    array(json!({ "type": "object" }))
}

fn string() -> Value {
    json!({ "type": "string" })
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

fn one_of(words: &[&str]) -> Value {
    json!({ "type": "string", "enum": words })
}

fn array(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

/// An object that may have further members, as a result may gain some.
fn open(required: &[&str], properties: Value) -> Value {
    let mut schema = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

/// An object with no further members. Ignoring an unknown argument would answer a different question.
fn closed(required: &[&str], properties: Value) -> Value {
    let mut schema = open(required, properties);
    schema["additionalProperties"] = false.into();
    schema
}
