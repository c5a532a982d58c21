//! Renders previews and results. Every value is shown as text, with invisible characters escaped.

use ambit_core::text::{abridged, visible};
use ambit_engine::{FieldChange, FieldValue, Preview, PreviewLayout, Section, escaped};
use maud::{Markup, html};
use serde_json::Value;

const MAX_SHOWN_BYTES: usize = 32 * 1024;
const MAX_CELL_BYTES: usize = 400;

fn value(value: Option<&Value>) -> Markup {
    html! {
        @match value {
            None => span.absent { "—" },
            Some(Value::Null) => span.absent { "(none)" },
            Some(Value::String(text)) if !text.is_empty() && text.trim() == text => (escaped(text)),
            Some(other) => code { (visible(other)) },
        }
    }
}

fn field_value(shown: Option<&FieldValue>) -> Markup {
    match shown {
        Some(FieldValue::Worded(text)) => html! { (text) },
        Some(FieldValue::Exact(exact)) => value(Some(exact)),
        None => value(None),
    }
}

pub(super) fn section(Section { subject, fields }: &Section) -> Markup {
    let has_before = fields.iter().any(|field| field.before.is_some());
    let has_after = fields.iter().any(|field| field.after.is_some());
    html! {
        @if let Some(subject) = subject { h3 { (subject) } }
        @if !fields.is_empty() {
            table.change.two-sided[has_before && has_after] {
                thead { tr {
                    th scope="col" { "Field" }
                    @if has_before { th scope="col" { @if has_after { "Before" } @else { "Now" } } }
                    @if has_after { th scope="col" { @if has_before { "After" } @else { "New value" } } }
                } }
                tbody {
                    @for FieldChange { name, before, after } in fields {
                        tr {
                            th scope="row" { (escaped(name)) }
                            @if has_before { td.old[before != after && before.is_some()] { (field_value(before.as_ref())) } }
                            @if has_after { td.new[before != after && after.is_some()] { (field_value(after.as_ref())) } }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn preview(preview: &Preview) -> Markup {
    layout(&preview.into())
}

pub(super) fn layout(PreviewLayout { facts, diff, sections, notes, .. }: &PreviewLayout) -> Markup {
    html! {
        dl.facts {
            @for (name, fact) in facts { div { dt { (escaped(name.as_deref().unwrap_or_default())) } dd { (value(Some(fact))) } } }
        }
        @for part in sections { (section(part)) }
        @if !diff.is_empty() {
            div.diff { @for line in diff { div.old[line.starts_with('-')].new[line.starts_with('+')] { (escaped(line)) } } }
        }
        @if !notes.is_empty() { ul.notes { @for note in notes { li { (note) } } } }
    }
}

pub(super) fn json(value: &Value) -> Markup {
    html! { pre tabindex="0" { (abridged(&format!("{value:#}"), MAX_SHOWN_BYTES)) } }
}

struct Table<'a> {
    names: Vec<&'a str>,
    rows: Vec<Vec<Option<&'a Value>>>,
}

/// `None` unless the result has rows that are objects, or lists with `columns`.
fn table_of(result: &Value) -> Option<Table<'_>> {
    let rows = result["rows"].as_array()?;
    let names: Vec<_> = match result["columns"].as_array() {
        Some(columns) => columns.iter().map(|column| column["name"].as_str()).collect::<Option<_>>()?,
        None => rows
            .first()
            .map_or(Some(Vec::new()), |row| Some(row.as_object()?.keys().map(String::as_str).collect()))?,
    };
    let cells = rows.iter().map(|row| match row {
        Value::Array(cells) => Some(cells.iter().map(Some).collect()),
        Value::Object(cells) => Some(names.iter().map(|name| cells.get(*name)).collect()),
        _ => None,
    });
    Some(Table { rows: cells.collect::<Option<_>>()?, names })
}

/// A table where it has rows, and otherwise its JSON.
pub(super) fn result(result: &Value) -> Markup {
    let Some(Table { names, rows }) = table_of(result) else { return json(result) };
    let short = |cell: &Value| {
        cell.as_str().map_or_else(|| cell.clone(), |text| abridged(text, MAX_CELL_BYTES).into())
    };
    html! {
        @if rows.is_empty() { p.quiet { "There are no rows." } } @else {
            div.scroll tabindex="0" {
                table {
                    thead { tr { @for name in names { th scope="col" { (escaped(name)) } } } }
                    tbody { @for row in rows { tr { @for cell in row { td { (value(cell.map(short).as_ref())) } } } } }
                }
            }
        }
        @if result["truncated"] == true || result["nextCursor"].is_string() { p.quiet { "There is more than this." } }
        details { summary { "As JSON" } (json(result)) }
    }
}
