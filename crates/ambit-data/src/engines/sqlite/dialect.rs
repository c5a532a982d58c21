//! SQLite's dialect. Any cell may hold a value of any type, so most comparisons go through Ambit's own functions.

use std::fmt::Write;

use jiff::{ToSpan, civil::Date, tz::TimeZone};

use super::functions::{number, rounding_code};
use crate::{
    plan::{Comparison, Function, Select, TextMatch},
    schema::{Column, ColumnSource, Storage, TableInfo},
    sql::{ColumnSql, Dialect, Fragment, Syntax, all, any, id_as_integer, identifier, list, parameter, sql},
    value::{Bucket, Cell, Kind, Literal, RawValue, zone_text},
};

/// In whichever zone a time is written, its date is at most this many days from its date in UTC.
const MAX_OFFSET_DAYS: i8 = 2;

pub(super) const SYNTAX: Syntax =
    Syntax { placeholder: |text, number| _ = write!(text, "?{number}"), ..Syntax::STANDARD };

/// What a computed field holds where one of its inputs is not of its column's type.
pub(super) const UNREADABLE_INPUT: &str = "(made from an unreadable value)";

pub(super) struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn read(&self, stored: &ColumnSql<'_>) -> Fragment {
        match &stored.column.source {
            ColumnSource::Computed { typed_inputs, .. } if !typed_inputs.is_empty() => {
                with_converted_inputs(&stored.sql, typed_inputs)
            }
            ColumnSource::Stored | ColumnSource::Computed { .. } => stored.sql.clone(),
            ColumnSource::StoredWithPrivateCollation => sql!("{stored} COLLATE BINARY", stored),
            ColumnSource::UnixTime(unit) => sql!(
                "iif({is_number}, strftime('%Y-%m-%dT%H:%M:%fZ', {stored} / {per_second}.0, 'unixepoch'), {stored})",
                is_number = is_number(stored),
                stored,
                per_second = 1000 / unit.milliseconds(),
            ),
        }
    }

    fn converted(&self, value: &ColumnSql<'_>) -> Fragment {
        match value.column.kind {
            _ if !value.column.needs_conversion() => value.sql.clone(),
            Kind::Timestamp => sql!("ambit_instant({value})", value),
            Kind::Date => sql!("ambit_date({value})", value),
            Kind::Boolean => sql!("ambit_boolean({value})", value),
            _ => sql!(
                "ambit_number({value}, {rounding})",
                value,
                rounding = rounding_code(value.column.rounding())
            ),
        }
    }

    fn bucket(&self, value: &ColumnSql<'_>, bucket: Bucket, zone: &TimeZone) -> Fragment {
        let zone = parameter(&*zone_text(zone));
        let arguments = match value.column.kind {
            _ if bucket.needs_a_time() => sql!("{value}, {zone}", value, zone),
            Kind::Timestamp => sql!("ambit_date_in({value}, {zone})", value, zone),
            _ => value.sql.clone(),
        };
        sql!("ambit_{bucket}({arguments})", bucket = bucket.name(), arguments)
    }

    fn percentile(&self, value: &ColumnSql<'_>, fraction: f64) -> Fragment {
        sql!(
            "percentile_cont({value}, {fraction})",
            value = self.converted(value),
            fraction = parameter(Cell::Real(fraction))
        )
    }

    fn metric(&self, function: Function, value: &ColumnSql<'_>) -> Fragment {
        let column = value.column;
        let rounding = rounding_code(column.rounding());
        let converted = self.converted(value);
        let added = if column.kind == Kind::Boolean { &converted } else { &value.sql };
        let numbers_only = (column.kind.is_number() && !column.needs_conversion())
            .then(|| sql!(" FILTER (WHERE {is_number})", is_number = is_number(value)));
        match function {
            Function::Count => sql!("count({value})", value),
            Function::CountDistinct => sql!("count(DISTINCT {converted})", converted),
            Function::Sum => sql!("ambit_sum({added}, {rounding})", added, rounding),
            Function::Avg => sql!("ambit_avg({added}, {rounding})", added, rounding),
            Function::Min => sql!("min({converted}){numbers_only}", converted, numbers_only),
            Function::Max => sql!("max({converted}){numbers_only}", converted, numbers_only),
        }
    }

    fn compare(&self, value: &ColumnSql<'_>, comparison: Comparison, to: &Literal) -> Fragment {
        let is_lower_bound = matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual);
        let is_upper_bound = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        let mut tests = Vec::new();
        // An index cannot serve the exact test, but it can serve a slightly wider one on the stored text.
        if let Some(date) = date_of(to) {
            let lower = shifted(date, -MAX_OFFSET_DAYS).filter(|_| !is_upper_bound);
            let upper = shifted(date, MAX_OFFSET_DAYS + 1).filter(|_| !is_lower_bound);
            tests.extend(lower.map(|day| sql!("{value} >= {day}", value, day = parameter(day))));
            tests.extend(upper.map(|day| sql!("{value} < {day}", value, day = parameter(day))));
        }
        let to = cell(to);
        // To SQLite, any text is greater than any number.
        if is_lower_bound
            && matches!(to, Cell::Integer(_) | Cell::Real(_))
            && !value.column.needs_conversion()
        {
            tests.push(is_number(value));
        }
        tests.push(sql!(
            "{value} {comparison} {to}",
            value = self.converted(value),
            comparison,
            to = parameter(to)
        ));
        all(tests)
    }

    fn one_of(&self, value: &ColumnSql<'_>, literals: &[Literal]) -> Fragment {
        let literals = list(literals.iter().map(|literal| parameter(cell(literal))));
        sql!("{value} IN ({literals})", value = self.converted(value), literals)
    }

    fn matches(&self, value: &ColumnSql<'_>, how: TextMatch, folded: &str) -> Fragment {
        let function = if how == TextMatch::Contains { "ambit_contains" } else { "ambit_starts_with" };
        sql!("{function}({value}, {text})", function, value, text = parameter(folded))
    }

    /// A plain `=` would take `01` for `1`, or `ACME` for `acme` under a collation.
    fn holds_id(&self, value: &ColumnSql<'_>, id: &str) -> Fragment {
        let column = value.column;
        let text = parameter(id);
        let equals = |id: &Fragment| sql!("{value} = {id}", value, id);
        let equals_exactly = |id: &Fragment| sql!("{value} = {id} COLLATE BINARY", value, id);
        let as_written = match (column.storage, id_as_integer(id).map(parameter)) {
            (Storage::Number, Some(integer)) => equals(&integer),
            (Storage::Unchanged, Some(integer)) => {
                sql!("{value} COLLATE BINARY IN ({integer}, {text})", value, integer, text)
            }
            (storage, _) => {
                let is_text =
                    (storage != Storage::Text).then(|| sql!("typeof({value}) IN ('text', 'null')", value));
                // The first test lets an index with the column's own collation serve.
                all([equals(&text), equals_exactly(&text)].into_iter().chain(is_text))
            }
        };
        let as_bytes =
            uuid_bytes(id).filter(|_| column.kind == Kind::Bytes).map(|bytes| equals(&parameter(bytes)));
        let undashed = column.undashed(id).map(|hex| equals_exactly(&parameter(&*hex)));
        any([as_written].into_iter().chain(as_bytes).chain(undashed))
    }

    /// The key's collation and affinity must decide. A unary `+` takes the affinity off the reference.
    fn refers_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment {
        let plus = (reference.column.storage != key.column.storage).then_some("+");
        sql!("{key} = {plus}{reference}", key, plus, reference)
    }

    /// A scalar subquery, because SQLite would turn `EXISTS` into a join and choose its order.
    fn exists(&self, subquery: Fragment) -> Fragment {
        sql!("({subquery})", subquery)
    }

    fn is_unreadable(&self, value: &ColumnSql<'_>) -> Fragment {
        match value.column.kind {
            Kind::Text | Kind::Json | Kind::Bytes | Kind::Any if value.column.is_computed() => {
                sql!("{value} = '{UNREADABLE_INPUT}'", value, UNREADABLE_INPUT)
            }
            kind => is_not_of_kind(&value.sql, kind),
        }
    }

    fn optimization_barrier(&self) -> &'static str {
        "LIMIT -1"
    }

    fn evaluates_before_joins(&self) -> bool {
        false
    }

    fn has_lateral_joins(&self) -> bool {
        false
    }

    fn outer_columns(&self, _: &Select) -> Option<Fragment> {
        None
    }

    fn read_exactly(&self, stored: &ColumnSql<'_>) -> Fragment {
        stored.sql.clone()
    }

    fn assigned_value(&self, _: &Column, value: &RawValue) -> Fragment {
        parameter(value.clone())
    }

    /// The key's collation decides, and either side's affinity may.
    fn may_refer_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment {
        sql!("{key} = {reference}", key, reference)
    }

    /// Without this, a table's `ON CONFLICT REPLACE` would delete another tenant's row. A failure rolls the whole
    /// transaction back, so a statement need not keep the copy of its pages that `OR ABORT` would make.
    fn fail_on_conflict(&self) -> &'static str {
        " OR FAIL"
    }

    fn may_skip_rows(&self, table: &TableInfo) -> bool {
        table.has_triggers
    }
}

/// Evaluates a computed field on its inputs as callers are shown them. On the stored text, SQLite's arithmetic would
/// take `1,200.00` for 1, and `t` or a blank for 0.
fn with_converted_inputs(expression: &Fragment, inputs: &[(String, Kind)]) -> Fragment {
    let inputs = || inputs.iter().map(|(name, kind)| (identifier(name), *kind));
    let converted = inputs().map(|(name, kind)| match kind {
        Kind::Boolean => sql!("ambit_boolean({name}) AS {name}", name),
        _ => sql!("iif(trim({name}) = '', NULL, {name} + 0) AS {name}", name),
    });
    sql!(
        "CASE WHEN NOT {has_text} THEN {expression} WHEN {is_unreadable} THEN '{UNREADABLE_INPUT}' \
         ELSE (SELECT {expression} FROM (SELECT {converted})) END",
        has_text = any(inputs().map(|(name, _)| sql!("typeof({name}) IN ('text', 'blob')", name))),
        is_unreadable = any(inputs().map(|(name, kind)| is_not_of_kind(&name, kind))),
        converted = list(converted),
        expression,
        UNREADABLE_INPUT,
    )
}

fn is_not_of_kind(value: &Fragment, kind: Kind) -> Fragment {
    match kind {
        Kind::Boolean => sql!("ambit_misfits_boolean({value})", value),
        Kind::Date => sql!("ambit_misfits_date({value})", value),
        Kind::Timestamp => sql!("ambit_misfits_timestamp({value})", value),
        // Text sorts after every number, so an index can serve the first test.
        _ => sql!("({value} >= '' AND ambit_misfits_decimal({value}))", value),
    }
}

fn is_number(value: &ColumnSql<'_>) -> Fragment {
    sql!("typeof({value}) IN ('integer', 'real')", value)
}

pub(super) fn cell(literal: &Literal) -> Cell {
    if let Literal::Decimal(decimal) = literal { number(decimal) } else { literal.to_cell() }
}

fn date_of(literal: &Literal) -> Option<Date> {
    match literal {
        Literal::Date(date) => Some(*date),
        Literal::Instant(instant) => Some(instant.date_in(&TimeZone::UTC)),
        _ => None,
    }
}

fn shifted(date: Date, days: i8) -> Option<Cell> {
    date.checked_add(days.days())
        .ok()
        .filter(|date| date.year() >= 0)
        .map(|date| Cell::Text(date.to_string()))
}

/// The value that a new row stores for this tenant. If the column accepts any type, it follows `example`, which is
/// another row's value.
pub(super) fn id_cell(column: &Column, id: &str, example: &Cell) -> Cell {
    let typed = match (column.kind, column.storage, example) {
        _ if let Some(hex) = column.undashed(id) => {
            (!matches!(example, Cell::Text(dashed) if dashed.contains('-'))).then_some(Cell::Text(hex))
        }
        (_, Storage::Text, _) | (_, Storage::Unchanged, Cell::Text(_)) => None,
        (Kind::Bytes, ..) => uuid_bytes(id).or_else(|| id_as_integer(id).map(Cell::Integer)),
        _ => id_as_integer(id).map(Cell::Integer),
    };
    typed.unwrap_or_else(|| Cell::Text(id.into()))
}

fn uuid_bytes(tenant: &str) -> Option<Cell> {
    hex::decode(tenant.replace('-', "")).ok().filter(|bytes| bytes.len() == 16).map(Cell::Bytes)
}
