//! Reads an entity's `filter`, which hides some of its rows from every caller.

use ambit_core::text::quoted;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{
    draft::{CALLER_PLACEHOLDER, EntityDraft, NO_PLACEHOLDERS},
    findings::Findings,
};
use crate::{
    catalog::table::RowFilter,
    schema::Column,
    value::{Kind, Literal},
};

const MAX_LIST: usize = 1000;

impl EntityDraft<'_> {
    pub(super) fn read_filter(&mut self, zone: &TimeZone, findings: &mut Findings) {
        for (name, value) in &self.spec.filter {
            let at = self.at.join("filter").join(name.as_str());
            if value.to_string().contains(CALLER_PLACEHOLDER) {
                findings.mistake(&at, NO_PLACEHOLDERS);
                continue;
            }
            let test = self.column(name).and_then(|column| match row_filter(value, &column, zone) {
                Ok(test) => Ok((column, test)),
                Err(wanted) => Err(format!("write {wanted}, or `{{ is_null = true }}`")),
            });
            match test {
                Ok(test) => self.filter.push(test),
                Err(why) => {
                    findings.mismatch(&at, &why);
                    self.withheld
                        .get_or_insert(format!("its filter on {} does not fit: {why}", quoted(name)));
                }
            }
        }
    }
}

/// The error says what kind of value the column needs.
fn row_filter(value: &Value, column: &Column, zone: &TimeZone) -> Result<RowFilter, String> {
    let literal = |value: &Value| match Literal::for_column(value, column, zone)? {
        Literal::Date(_) if column.kind == Kind::Timestamp => Err("a date with a time".into()),
        literal => Ok(literal),
    };
    let list = |values: &[Value]| match values.len() {
        1..=MAX_LIST => values.iter().map(literal).collect(),
        _ => Err(format!("a list of 1 to {MAX_LIST} values")),
    };
    let only_member = value.as_object().filter(|test| test.len() == 1).and_then(|test| test.iter().next());
    match (only_member.map(|(name, value)| (name.as_str(), value)), value) {
        (Some(("is_null", Value::Bool(true)) | ("not_null", Value::Bool(false))), _) => Ok(RowFilter::IsNull),
        (Some(("is_null" | "not_null", Value::Bool(_))), _) => Ok(RowFilter::NotNull),
        (Some(("not_in", Value::Array(values))), _) => list(values).map(RowFilter::NoneOf),
        (Some(("in", Value::Array(values))), _) | (_, Value::Array(values)) => {
            list(values).map(RowFilter::OneOf)
        }
        _ => literal(value).map(RowFilter::Equals),
    }
}
