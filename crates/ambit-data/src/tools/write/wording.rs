//! Values in the form that people read: money in its currency, times with their zone, and references by their titles.

use std::collections::HashMap;

use ambit_core::text::abridged;
use ambit_engine::RowPreview;
use indexmap::IndexMap;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Map, Value};

use crate::{
    execute::{Deadline, Reader},
    plan::{Change, EntityDisplay, KEYS_PER_STATEMENT, Predicate, Select, TitledReference},
    schema::Column,
    value::{Cell, Currency, Kind, RawValue, decimal, json_text, zone_text},
};

const MAX_TITLE_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Before,
    After,
}

/// The fields of one row, before and after its change.
#[derive(Clone, Copy)]
pub(super) struct RowValues<'a> {
    pub(super) change: &'a Change,
    /// `None` if the row is new.
    pub(super) before: Option<&'a [Cell]>,
}

impl RowValues<'_> {
    fn get(self, column: &Column, side: Side) -> Option<Cell> {
        let assigned = self.change.values.iter().find(|(written, _)| written.name == column.name);
        if let (Some((_, value)), Side::After) = (assigned, side) {
            return Some(value.read_as(column));
        }
        self.before?.get(self.change.columns().position(|field| field.name == column.name)?).cloned()
    }
}

/// `None` if people can read the value as it is.
pub(super) fn shown_value(
    column: &Column,
    value: &Value,
    row: RowValues<'_>,
    side: Side,
    zone: &TimeZone,
) -> Option<String> {
    if column.kind == Kind::Timestamp {
        let local = value.as_str()?.parse::<Timestamp>().ok()?.to_zoned_datetime(zone.clone());
        let seconds = if local.second() == 0 && local.subsec_nanosecond() == 0 { "" } else { ":%S%.f" };
        return Some(format!(
            "{} {}",
            local.strftime(&format!("%-d %b %Y, %H:%M{seconds}")),
            zone_text(zone)
        ));
    }
    let money = column.money.as_ref()?;
    let stored = json_text(value)?;
    let amount = money.in_units(&decimal::parse(&stored)?);
    let currency = match &money.currency {
        Currency::Fixed(currency) => Some(currency.clone()),
        Currency::InField(name) => {
            let is_open = |field: &&Column| row.change.row.root.audience_of(field).is_none();
            let field = row.change.columns().find(|field| field.field_name() == name).filter(is_open);
            field.and_then(|field| {
                json_text(
                    &row.get(field, side)?.to_json(&row.change.output_of(field)?.format, MAX_TITLE_BYTES),
                )
            })
        }
        Currency::Unnamed => None,
    };
    Some(match currency {
        Some(currency) => format!("{amount} {currency}"),
        // Beside a name such as `total_cents`, the amount alone would read as cents.
        None if money.scale > 0 => format!("{amount} (stored as {stored})"),
        None => amount,
    })
}

/// How a later change of the same set names this new row.
pub(super) fn new_row_name(row: &RowPreview) -> String {
    match &row.title {
        Some(title) => format!("the new {}", abridged(title, MAX_TITLE_BYTES)),
        None => format!("the new row of {}", row.entity),
    }
}

/// The references in a preview whose titles have yet to be read.
#[derive(Default)]
pub(super) struct TitleRequests<'a> {
    /// By the entity that refers, and the position of the reference in its [`EntityDisplay`].
    by_reference: IndexMap<(&'a str, usize), (&'a TitledReference, Places)>,
}

/// For each value, the rows of the preview that show it.
type Places = HashMap<RawValue, Vec<(usize, Side)>>;

impl<'a> TitleRequests<'a> {
    pub(super) fn add(
        &mut self,
        index: usize,
        row: &RowPreview,
        values: RowValues<'a>,
        display: Option<&'a EntityDisplay>,
    ) {
        for (position, reference) in display.into_iter().flat_map(|display| &display.references).enumerate() {
            for (fields, side) in [(&row.before, Side::Before), (&row.after, Side::After)] {
                let is_shown =
                    fields.as_ref().is_some_and(|it| it.contains_key(reference.field.field_name()));
                let mut types = reference.only_if.iter();
                if is_shown
                    && types
                        .all(|(column, code)| values.get(column, side) == Some(code.to_literal().to_cell()))
                    && let Some(value) =
                        values.get(&reference.field, side).filter(|value| *value != Cell::Null)
                {
                    let entry = self.by_reference.entry((values.change.entity.as_str(), position));
                    let (_, places) = entry.or_insert_with(|| (reference, Places::new()));
                    places.entry(value.into()).or_default().push((index, side));
                }
            }
        }
    }

    /// A title that cannot be read is left out, and people see the reference's value alone.
    pub(super) async fn fill_in(self, rows: &mut [RowPreview], reader: &dyn Reader, deadline: &Deadline) {
        for (reference, places) in self.by_reference.into_values() {
            let field = reference.field.field_name();
            for (key, title) in read_titles(reference, &places, reader, deadline).await {
                for (index, side) in places.get(&key).into_iter().flatten() {
                    let RowPreview { before, after, shown, .. } = &mut rows[*index];
                    let (fields, shown) = match side {
                        Side::Before => (before, &mut shown.before),
                        Side::After => (after, &mut shown.after),
                    };
                    let value =
                        fields.as_ref().and_then(|fields| json_text(fields.get(field)?)).unwrap_or_default();
                    shown.insert(field.into(), format!("{} ({value})", abridged(&title, MAX_TITLE_BYTES)));
                }
            }
        }
    }
}

async fn read_titles(
    reference: &TitledReference,
    places: &Places,
    reader: &dyn Reader,
    deadline: &Deadline,
) -> Vec<(RawValue, String)> {
    let mut titles = Vec::new();
    for keys in Vec::from_iter(places.keys().map(|key| vec![key.clone()])).chunks(KEYS_PER_STATEMENT) {
        let filter = vec![Predicate::stored_among(&[&reference.key], keys)];
        let found =
            reader.fetch(&Select { filter, limit: keys.len(), ..reference.select.clone() }, deadline).await;
        let found =
            found.inspect_err(|error| tracing::warn!(%error, cause = error.cause(), "titles cannot be read"));
        titles.extend(found.into_iter().flat_map(|found| found.rows).filter_map(|mut cells| {
            let key = cells.pop()?.into();
            let fields = reference.outputs.iter().zip(&cells);
            let fields = fields
                .map(|(output, cell)| (output.name.clone(), cell.to_json(&output.format, MAX_TITLE_BYTES)));
            Some((key, reference.title.of_row(&Map::from_iter(fields)).filter(|title| !title.is_empty())?))
        }));
    }
    titles
}
