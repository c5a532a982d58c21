//! Renders previews and results. Every value is shown as text, with invisible characters escaped.

use ambit_core::text::{abridged, visible};
use ambit_engine::{FieldChange, Preview, PreviewLayout, escaped};
use maud::{Markup, html};
use serde_json::Value;

const MAX_SHOWN_BYTES: usize = 32 * 1024;
const MAX_CELL_BYTES: usize = 400;

fn value(value: Option<&Value>) -> Markup {
    html! {
        @match value {
            None => span.absent { "—" },
            Some(Value::Null) => span.absent { "null" },
            Some(Value::String(text)) if !text.is_empty() && text.trim() == text => (escaped(text)),
            Some(other) => code { (visible(other)) },
        }
    }
}

pub(super) fn preview(preview: &Preview) -> Markup {
    let PreviewLayout { facts, fields, diff } = preview.into();
    html! {
        dl.facts {
            @for (name, fact) in &facts { div { dt { (escaped(name.as_deref().unwrap_or_default())) } dd { (value(Some(fact))) } } }
        }
        @if !fields.is_empty() {
            table.change {
                thead { tr { th scope="col" { "Field" } th scope="col" { "Before" } th scope="col" { "After" } } }
                tbody {
                    @for FieldChange { name, before, after } in &fields {
                        tr {
                            th scope="row" { (escaped(name)) }
                            td.old[before != after && before.is_some()] { (value(before.as_ref())) }
                            td.new[before != after && after.is_some()] { (value(after.as_ref())) }
                        }
                    }
                }
            }
        }
        @if !diff.is_empty() {
            div.diff { @for line in &diff { div.old[line.starts_with('-')].new[line.starts_with('+')] { (escaped(line)) } } }
        }
    }
}

pub(super) fn json(value: &Value) -> Markup {
    html! { pre tabindex="0" { (abridged(&format!("{value:#}"), MAX_SHOWN_BYTES)) } }
}

/// A table where it has rows, and otherwise its JSON.
pub(super) fn result(result: &Value) -> Markup {
    let rows = result["rows"]
        .as_array()
        .and_then(|rows| rows.iter().map(Value::as_object).collect::<Option<Vec<_>>>());
    let Some(rows @ [first, ..]) = rows.as_deref() else { return json(result) };
    let short = |cell: &Value| {
        cell.as_str().map_or_else(|| cell.clone(), |text| abridged(text, MAX_CELL_BYTES).into())
    };
    html! {
        div.scroll tabindex="0" {
            table {
                thead { tr { @for name in first.keys() { th scope="col" { (escaped(name)) } } } }
                tbody { @for row in rows { tr { @for name in first.keys() { td { (value(row.get(name).map(short).as_ref())) } } } } }
            }
        }
        @if result["truncated"] == true || result["nextCursor"].is_string() { p.quiet { "There is more than this." } }
        details { summary { "As JSON" } (json(result)) }
    }
}
