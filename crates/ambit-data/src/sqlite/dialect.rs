//! SQLite's SQL. Any cell may hold anything, so most comparisons go through Ambit's own functions.

use ambit_core::TenantId;
use jiff::{ToSpan, civil::Date, tz::TimeZone};

use super::{
    functions::{number, rounding_code},
    misfits::UNREADABLE_INPUT,
};
use crate::{
    plan::{Comparison, Function, Select, TextMatch},
    schema::{Column, Source, Storage},
    sql::{Dialect, Sql, Term, all, any, as_integer, identifier, list, symbol},
    value::{
        Cell, Kind, Literal,
        time::{Bucket, zone_text},
    },
};

/// However a time is written, its date is this close to its date in UTC.
const MAX_OFFSET_DAYS: i8 = 2;

pub(super) struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn sigil(&self) -> char {
        '?'
    }

    fn read(&self, (stored, column): Term<'_>) -> String {
        match &column.source {
            Source::Computed { typed_inputs, .. } if !typed_inputs.is_empty() => {
                with_inputs_as_shown(stored, typed_inputs)
            }
            Source::Stored | Source::Computed { .. } => stored.into(),
            Source::StoredWithPrivateCollation => format!("{stored} COLLATE BINARY"),
            Source::UnixTime(unit) => {
                let seconds = format!("{stored} / {}.0", 1000 / unit.milliseconds());
                format!(
                    "iif({}, strftime('%Y-%m-%dT%H:%M:%fZ', {seconds}, 'unixepoch'), {stored})",
                    is_number(stored)
                )
            }
        }
    }

    fn converted(&self, (stored, column): Term<'_>) -> String {
        match column.kind {
            _ if !column.needs_conversion() => stored.into(),
            Kind::Timestamp => format!("ambit_instant({stored})"),
            Kind::Date => format!("ambit_date({stored})"),
            Kind::Boolean => format!("ambit_boolean({stored})"),
            _ => format!("ambit_number({stored}, {})", rounding_code(column.rounding())),
        }
    }

    fn bucket(&self, sql: &mut Sql, (stored, column): Term<'_>, bucket: Bucket, zone: &TimeZone) -> String {
        if column.kind != Kind::Timestamp {
            return format!("ambit_{bucket}({stored})");
        }
        let zone = sql.bind(Cell::Text(zone_text(zone)));
        format!("ambit_{bucket}(ambit_date_in({stored}, {zone}))")
    }

    fn metric(&self, function: Function, value @ (stored, column): Term<'_>) -> String {
        let rounding = rounding_code(column.rounding());
        let numbers_only = match column.kind.is_number() && !column.needs_conversion() {
            true => format!(" FILTER (WHERE {})", is_number(stored)),
            false => String::new(),
        };
        let added = if column.kind == Kind::Boolean { self.converted(value) } else { stored.into() };
        match function {
            Function::Count => format!("count({stored})"),
            Function::CountDistinct => format!("count(DISTINCT {})", self.converted(value)),
            Function::Sum => format!("ambit_sum({added}, {rounding})"),
            Function::Avg => format!("ambit_avg({added}, {rounding})"),
            Function::Min => format!("min({}){numbers_only}", self.converted(value)),
            Function::Max => format!("max({}){numbers_only}", self.converted(value)),
        }
    }

    fn compare(
        &self,
        sql: &mut Sql,
        (stored, column): Term<'_>,
        comparison: Comparison,
        to: &Literal,
    ) -> String {
        let is_lower_bound = matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual);
        let is_upper_bound = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        let mut tests = Vec::new();
        // An index cannot serve the exact test, but it can serve a slightly wider one on the stored text.
        if let Some(date) = date_of(to) {
            let lower = shifted(date, -MAX_OFFSET_DAYS).filter(|_| !is_upper_bound);
            let upper = shifted(date, MAX_OFFSET_DAYS + 1).filter(|_| !is_lower_bound);
            tests.extend(lower.map(|day| format!("{stored} >= {}", sql.bind(day))));
            tests.extend(upper.map(|day| format!("{stored} < {}", sql.bind(day))));
        }
        let value = cell(to);
        // To SQLite, any text is greater than any number.
        if is_lower_bound && matches!(value, Cell::Integer(_) | Cell::Real(_)) && !column.needs_conversion() {
            tests.push(is_number(stored));
        }
        tests.push(format!(
            "{} {} {}",
            self.converted((stored, column)),
            symbol(comparison),
            sql.bind(value)
        ));
        all(tests)
    }

    fn one_of(&self, sql: &mut Sql, value: Term<'_>, literals: &[Literal]) -> String {
        format!(
            "{} IN ({})",
            self.converted(value),
            list(literals.iter().map(|literal| sql.bind(cell(literal)))).unwrap_or_default()
        )
    }

    fn matches(&self, sql: &mut Sql, value: &str, how: TextMatch, folded: String) -> String {
        let function = if how == TextMatch::Contains { "ambit_contains" } else { "ambit_starts_with" };
        format!("{function}({value}, {})", sql.bind(Cell::Text(folded)))
    }

    /// SQLite would take `01` for `1`, or `ACME` for `acme` under a collation.
    fn holds_tenant(&self, sql: &mut Sql, (stored, column): Term<'_>, tenant: &TenantId) -> String {
        let (text, name) = (Cell::Text(tenant.to_string()), tenant.as_str());

        let as_written = match (column.storage, as_integer(tenant).map(Cell::Integer)) {
            (Storage::Number, Some(integer)) => format!("{stored} = {}", sql.bind(integer)),
            (Storage::Unchanged, Some(integer)) => {
                format!("{stored} COLLATE BINARY IN ({}, {})", sql.bind(integer), sql.bind(text))
            }
            (storage, _) => {
                // The first test lets an index with the column's own collation serve.
                let text = sql.bind(text);
                let mut tests =
                    vec![format!("{stored} = {text}"), format!("{stored} = {text} COLLATE BINARY")];
                tests.extend((storage != Storage::Text).then(|| format!("typeof({stored}) = 'text'")));
                all(tests)
            }
        };
        let as_bytes = uuid_bytes(name).filter(|_| column.kind == Kind::Bytes);
        let as_bytes = as_bytes.map(|bytes| format!("{stored} = {}", sql.bind(bytes)));
        let undashed = column
            .undashed(name)
            .map(|hex| format!("{stored} = {} COLLATE BINARY", sql.bind(Cell::Text(hex))));
        any([as_written].into_iter().chain(as_bytes).chain(undashed).collect())
    }

    /// With the collation and affinity of the key that is referred to.
    fn refers_to(&self, (reference, here): Term<'_>, (key, there): Term<'_>) -> String {
        format!("{key} = {}{reference}", if here.storage == there.storage { "" } else { "+" })
    }

    /// SQLite would turn `EXISTS` into a join, and choose its order.
    fn exists(&self, subquery: &str) -> String {
        format!("({subquery})")
    }

    fn misfits(&self, (stored, column): Term<'_>) -> String {
        match column.kind {
            Kind::Text | Kind::Json | Kind::Bytes | Kind::Any if column.is_computed() => {
                format!("{stored} = '{UNREADABLE_INPUT}'")
            }
            kind => misfits(stored, kind),
        }
    }

    fn fence(&self) -> &'static str {
        "LIMIT -1"
    }

    fn evaluates_before_joins(&self) -> bool {
        false
    }

    fn has_lateral_joins(&self) -> bool {
        false
    }

    fn outer_columns(&self, _: &Select) -> Option<String> {
        None
    }
}

/// Text sorts after every number, so an index can serve the first test.
/// SQLite's arithmetic would take `1,200.00` for 1, and `t` or a blank for 0.
fn with_inputs_as_shown(expression: &str, inputs: &[(String, Kind)]) -> String {
    let inputs = || inputs.iter().map(|(name, kind)| (identifier(name), *kind));
    let is_text = any(inputs().map(|(name, _)| format!("typeof({name}) IN ('text', 'blob')")).collect());
    let misfit = any(inputs().map(|(name, kind)| misfits(&name, kind)).collect());
    let converted = list(inputs().map(|(name, kind)| match kind {
        Kind::Boolean => format!("ambit_boolean({name}) AS {name}"),
        _ => format!("iif(trim({name}) = '', NULL, {name} + 0) AS {name}"),
    }));
    format!(
        "CASE WHEN NOT {is_text} THEN {expression} WHEN {misfit} THEN '{UNREADABLE_INPUT}' ELSE (SELECT {expression} FROM (SELECT {})) END",
        converted.unwrap_or_default()
    )
}

fn misfits(stored: &str, kind: Kind) -> String {
    match kind {
        Kind::Boolean | Kind::Date | Kind::Timestamp => format!("ambit_misfits_{kind}({stored})"),
        _ => format!("({stored} >= '' AND ambit_misfits_decimal({stored}))"),
    }
}

fn is_number(stored: &str) -> String {
    format!("typeof({stored}) IN ('integer', 'real')")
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

/// What a new row of this tenant holds. Where the column takes anything, `example` shows what the others hold.
pub(super) fn tenant_cell(column: &Column, tenant: &TenantId, example: &Cell) -> Cell {
    let typed = match (column.kind, column.storage, example) {
        _ if let Some(hex) = column.undashed(tenant.as_str()) => {
            (!matches!(example, Cell::Text(dashed) if dashed.contains('-'))).then_some(Cell::Text(hex))
        }
        (_, Storage::Text, _) | (_, Storage::Unchanged, Cell::Text(_)) => None,
        (Kind::Bytes, ..) => uuid_bytes(tenant.as_str()).or_else(|| as_integer(tenant).map(Cell::Integer)),
        _ => as_integer(tenant).map(Cell::Integer),
    };
    typed.unwrap_or_else(|| Cell::Text(tenant.to_string()))
}

fn uuid_bytes(tenant: &str) -> Option<Cell> {
    hex::decode(tenant.replace('-', "")).ok().filter(|bytes| bytes.len() == 16).map(Cell::Bytes)
}
