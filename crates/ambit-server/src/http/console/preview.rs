//! Previews and results. All of it is text, in which nothing can hide.

use ambit_core::text::{abridged, visible};
use maud::{Markup, html};
use serde_json::{Map, Value};

const MAX_SHOWN_BYTES: usize = 32 * 1024;
const MAX_CELL_BYTES: usize = 400;

/// A text without its quotes, and with an escape for whatever would be invisible.
fn bare(text: &str) -> String {
    let quoted = visible(&text.into());
    quoted[1..quoted.len() - 1].replace("\\\"", "\"")
}

fn value(value: Option<&Value>) -> Markup {
    html! {
        @match value {
            None => span.absent { "—" },
            Some(Value::Null) => span.absent { "null" },
            Some(Value::String(text)) if !text.is_empty() && text.trim() == text => (bare(text)),
            Some(other) => code { (visible(other)) },
        }
    }
}

pub(super) fn preview(preview: &Value) -> Markup {
    let Some(members) = preview.as_object() else { return value(Some(preview)) };
    let [before, after] = ["before", "after"].map(|side| members.get(side).and_then(Value::as_object));
    let diff = members.get("diff").and_then(Value::as_str);
    let is_fact = |(name, member): &(&String, &Value)| match name.as_str() {
        "before" | "after" => !member.is_object() && !member.is_null(),
        name => name != "diff" || diff.is_none(),
    };
    let only_after = after
        .into_iter()
        .flat_map(Map::keys)
        .filter(|name| before.is_none_or(|before| !before.contains_key(*name)));
    let fields = Vec::from_iter(before.into_iter().flat_map(Map::keys).chain(only_after));
    html! {
        dl.facts { @for (name, member) in members.iter().filter(is_fact) { div { dt { (bare(name)) } dd { (value(Some(member))) } } } }
        @if !fields.is_empty() {
            table.change {
                thead { tr { th scope="col" { "Field" } th scope="col" { "Before" } th scope="col" { "After" } } }
                tbody {
                    @for name in fields {
                        @let [old, new] = [before, after].map(|side| side?.get(name));
                        tr { th scope="row" { (bare(name)) } td.old[old != new && old.is_some()] { (value(old)) } td.new[old != new && new.is_some()] { (value(new)) } }
                    }
                }
            }
        }
        @if let Some(diff) = diff {
            div.diff { @for line in diff.split_terminator('\n') { div.old[line.starts_with('-')].new[line.starts_with('+')] { (bare(line)) } } }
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
                thead { tr { @for name in first.keys() { th scope="col" { (bare(name)) } } } }
                tbody { @for row in rows { tr { @for name in first.keys() { td { (value(row.get(name).map(short).as_ref())) } } } } }
            }
        }
        @if result["truncated"] == true || result["nextCursor"].is_string() { p.quiet { "There is more than this." } }
        details { summary { "As JSON" } (json(result)) }
    }
}
