//! Prints results. Control characters are escaped here, so that stored text cannot control the terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use ambit_core::text::{abridged, printable};
use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;
use serde_json::Value;

use crate::failure::Failure;

const MAX_CELL_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Text,
    Json,
}

impl Output {
    pub(crate) fn show<T: Serialize>(
        self,
        body: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> Result<(), Failure> {
        Ok(match self {
            Self::Json => print_json(body),
            Self::Text => print(&safe(&for_people(body))),
        }?)
    }
}

pub(crate) fn print_json(body: &impl Serialize) -> io::Result<()> {
    print(&serde_json::to_string(body)?)
}

/// A closed pipe is not an error, so that `ambit … | head` works.
fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Prints part of a text, and flushes it.
pub(crate) fn stream(text: &str) {
    // An error is ignored, because streamed text is also printed or recorded elsewhere.
    let _ = write!(io::stdout(), "{}", escaped(text)).and_then(|()| io::stdout().flush());
}

pub(crate) fn warn(text: impl Display) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{}", safe(&text.to_string()));
}

fn safe(text: &str) -> String {
    escaped(text.trim_end())
}

fn escaped(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Aligned columns, each cell on one line.
pub(crate) fn columns<R: IntoIterator<Item = String>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(&cell).into_owned()));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub(crate) fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

/// A tool's result: a table where it has rows, and otherwise its JSON.
pub(crate) fn result(result: &Value) -> String {
    let Some(rows) = table_of(result) else { return format!("{result:#}") };
    let table = if rows.len() > 1 { columns(rows) } else { "No rows.".into() };
    let others = result.as_object().into_iter().flatten();
    let notes = others.filter(|(name, value)| {
        !["rows", "columns"].contains(&name.as_str()) && !matches!(value, Value::Null | Value::Bool(false))
    });
    notes.fold(table, |text, (name, value)| format!("{text}\n{name}: {value}"))
}

/// The header, and then each row. The rows are objects, or else lists under the result's `columns`.
fn table_of(result: &Value) -> Option<Vec<Vec<String>>> {
    let cell = |value: &Value| {
        abridged(&value.as_str().map_or_else(|| value.to_string(), Into::into), MAX_CELL_BYTES).into_owned()
    };
    let rows = result["rows"].as_array()?;
    let (header, cells): (_, Option<Vec<Vec<_>>>) = match result["columns"].as_array() {
        Some(columns) => {
            let heading = |column: &Value| match column["unit"].as_str() {
                Some(unit) => format!("{} ({unit})", cell(&column["name"])),
                None => cell(&column["name"]),
            };
            (
                columns.iter().map(heading).collect(),
                rows.iter().map(|row| Some(row.as_array()?.iter().map(cell).collect())).collect(),
            )
        }
        None => {
            let keys =
                rows.first().and_then(Value::as_object).into_iter().flat_map(|row| row.keys().cloned());
            (
                keys.collect(),
                rows.iter().map(|row| Some(row.as_object()?.values().map(cell).collect())).collect(),
            )
        }
    };
    Some([vec![header], cells?].concat())
}
