//! PostgreSQL's SQL. A transaction's time zone is that of the timestamps which are stored without one.

use std::sync::OnceLock;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::array::array_text;
use crate::{
    plan::{Comparison, Expr, Function, Select, TextMatch},
    schema::{Column, ColumnSource, NativeType},
    sql::{
        ColumnSql, Dialect, Fragment, Syntax, all, id_as_integer, identifier, list, never, parameter, sql,
    },
    value::{
        AVERAGE_PLACES, Bucket, Cell, FETCHED_CELL_BYTES, Kind, Literal, RawValue, canonical_uuid, zone_text,
    },
};

pub(super) const SYNTAX: Syntax = Syntax::STANDARD;

pub(super) struct PostgresDialect {
    /// The zone of timestamps that are stored without one.
    pub(super) zone: TimeZone,
    /// The name of a collation that knows the case of every script, if the server has one.
    pub(super) unicode_collation: OnceLock<Option<String>>,
}

impl PostgresDialect {
    pub(super) fn cell(&self, literal: &Literal, column: &Column) -> Cell {
        match (literal, &column.native) {
            (Literal::Instant(instant), Some(NativeType::Timestamp { has_zone: false, .. })) => {
                Cell::Text(instant.local_in(&self.zone).to_string())
            }
            _ => literal.to_cell(),
        }
    }

    /// A number is cast to a wide type, so that one beyond the column's range equals nothing instead of failing.
    fn literal(&self, literal: &Literal, column: &Column) -> Fragment {
        let cast = match literal {
            Literal::Integer(_) => "::int8",
            Literal::Float(_) if column.kind == Kind::Integer => "::numeric",
            _ => "",
        };
        sql!("{value}{cast}", value = parameter(self.cell(literal, column)), cast)
    }
}

impl Dialect for PostgresDialect {
    fn read(&self, stored: &ColumnSql<'_>) -> Fragment {
        let column = stored.column;
        let kind = type_of(column.kind);
        match (&column.source, &column.native, column.scale) {
            (ColumnSource::UnixTime(unit), ..) => {
                sql!(
                    "to_timestamp({stored} / {per_second}.0)",
                    stored,
                    per_second = 1000 / unit.milliseconds()
                )
            }
            (ColumnSource::Computed { .. }, _, Some(scale)) => {
                sql!("round({stored}::numeric, {scale})", stored, scale = i64::from(scale))
            }
            (ColumnSource::Computed { .. }, ..) => sql!("{stored}::{kind}", stored, kind),
            (_, Some(NativeType::Cast), _) => sql!("{stored}::text::{kind}", stored, kind),
            (_, Some(NativeType::Enum { is_domain: true, .. }), _) => sql!("{stored}::text", stored),
            _ if column.kind == Kind::Json => json_text(stored),
            _ => stored.sql.clone(),
        }
    }

    /// Text sorts by code point, as it does in SQLite.
    fn converted(&self, value: &ColumnSql<'_>) -> Fragment {
        if value.column.needs_conversion() {
            sql!("({value}::text COLLATE \"C\")", value)
        } else {
            value.sql.clone()
        }
    }

    fn bucket(&self, value: &ColumnSql<'_>, bucket: Bucket, zone: &TimeZone) -> Fragment {
        let zone = sql!("{name}::text", name = parameter(&*zone_name(zone)));
        let local = match value.column.kind {
            Kind::Timestamp => sql!("{value}::timestamptz AT TIME ZONE {zone}", value, zone),
            _ => sql!("{value}::timestamp", value),
        };
        match bucket {
            Bucket::Hour => sql!("date_trunc('hour', {value}::timestamptz, {zone})", value, zone),
            Bucket::HourOfDay => sql!("date_part('hour', {local})::int8", local),
            Bucket::DayOfWeek => sql!("date_part('isodow', {local})::int8", local),
            period => sql!("date_trunc('{period}', {local})::date", period = period.name(), local),
        }
    }

    fn percentile(&self, value: &ColumnSql<'_>, fraction: f64) -> Fragment {
        let fraction = parameter(Cell::Real(fraction));
        sql!(
            "percentile_cont({fraction}::float8) WITHIN GROUP (ORDER BY {value}::text::float8)",
            fraction,
            value
        )
    }

    fn metric(&self, function: Function, value: &ColumnSql<'_>) -> Fragment {
        // A float is added as its text, which is the decimal that callers are shown.
        let total = match value.column.kind {
            Kind::Float | Kind::Any => sql!("sum({value}::text::numeric)", value),
            Kind::Boolean => sql!("sum({value}::int)::numeric", value),
            _ => sql!("sum({value})::numeric", value),
        };
        let extreme = if function == Function::Min { "min" } else { "max" };
        let ordered = self.converted(value);
        match (function, value.column.kind, &value.column.native) {
            (Function::Count, ..) => sql!("count({value})", value),
            (Function::CountDistinct, ..) => sql!("count(DISTINCT {ordered})", ordered),
            (Function::Sum, ..) => sql!("trim_scale({total})", total),
            (Function::Avg, ..) => sql!(
                "trim_scale(round(round({total}, {places} + 20) / nullif(count({value}), 0), {places}))",
                total,
                value,
                places = sql!("{AVERAGE_PLACES} + coalesce(min_scale({total}), 0)", AVERAGE_PLACES, total),
            ),
            (_, Kind::Boolean, _) => sql!("{extreme}({value}::int)::bool", extreme, value),
            (_, Kind::Bytes, _) => {
                sql!("decode({extreme}(encode({value}, 'hex') COLLATE \"C\"), 'hex')", extreme, value)
            }
            (.., Some(NativeType::Uuid)) => sql!("{extreme}({value}::text COLLATE \"C\")", extreme, value),
            _ => sql!("{extreme}({ordered})", extreme, ordered),
        }
    }

    /// A test for equality keeps the column's own collation, so that its indexes serve.
    fn compare(&self, value: &ColumnSql<'_>, comparison: Comparison, to: &Literal) -> Fragment {
        let to = self.literal(to, value.column);
        let value = if comparison == Comparison::Equal { value.sql.clone() } else { self.converted(value) };
        sql!("{value} {comparison} {to}", value, comparison, to)
    }

    fn one_of(&self, value: &ColumnSql<'_>, literals: &[Literal]) -> Fragment {
        let literals = list(literals.iter().map(|literal| self.literal(literal, value.column)));
        sql!("{value} IN ({literals})", value, literals)
    }

    fn matches(&self, value: &ColumnSql<'_>, how: TextMatch, folded: &str) -> Fragment {
        if folded.contains('\0') {
            return never();
        }
        let text = match self.unicode_collation.get().and_then(Option::as_ref) {
            // This folds case as `text::folded` does. Going through upper case makes `ß` equal `ss`.
            Some(collation) => sql!(
                "replace(replace(normalize(lower(upper({value}::text COLLATE {collation}))), 'ς', 'σ'), 'i\u{307}', 'i')",
                value,
                collation = identifier(collation),
            ),
            None => sql!("lower({value}::text)", value),
        };
        let test = if how == TextMatch::Contains { "> 0" } else { "= 1" };
        sql!("strpos({text}, {part}::text) {test}", text, part = parameter(folded), test)
    }

    /// An id that does not fit the column's type matches no row.
    fn holds_id(&self, value: &ColumnSql<'_>, id: &str) -> Fragment {
        let text = parameter(id_cell(id, value.column));
        let equals = |id: &Fragment| sql!("{value} = {id}", value, id);
        let test = match (&value.column.native, value.column.kind) {
            (_, Kind::Integer | Kind::Decimal) => {
                id_as_integer(id).map(|id| sql!("{value} = {id}::int8", value, id = parameter(id)))
            }
            (Some(NativeType::Uuid), _) => canonical_uuid(id).map(|id| equals(&parameter(&*id))),
            (Some(NativeType::Enum { labels, is_domain: false }), _) => {
                labels.iter().any(|label| label == id).then(|| equals(&text))
            }
            // The first test lets an index serve, but may ignore case or trailing spaces. The second is exact.
            (Some(NativeType::Text { .. }), _) => Some(all([
                equals(&text),
                sql!("({value}::text COLLATE \"C\" = {text}::text) IS NOT FALSE", value, text),
            ])),
            _ => Some(sql!("{value}::text = {text}::text", value, text)),
        };
        test.unwrap_or_else(never)
    }

    /// A relation in the configuration may join types that have no `=` between them. Those are compared as text.
    fn refers_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment {
        let here = reference.column;
        let there = key.column;
        let are_comparable = match (&here.native, &there.native) {
            _ if here.kind.is_number() && there.kind.is_number() => true,
            (Some(NativeType::Text { .. }), Some(NativeType::Text { .. })) => true,
            (own, other) => here.kind == there.kind && (own == other || here.kind != Kind::Text),
        };
        let cast = (!are_comparable).then_some("::text");
        sql!("{key}{cast} = {reference}{cast}", key, reference, cast)
    }

    fn exists(&self, subquery: Fragment) -> Fragment {
        sql!("EXISTS ({subquery})", subquery)
    }

    fn is_unreadable(&self, _: &ColumnSql<'_>) -> Fragment {
        never()
    }

    fn optimization_barrier(&self) -> &'static str {
        "OFFSET 0"
    }

    fn evaluates_before_joins(&self) -> bool {
        true
    }

    fn has_lateral_joins(&self) -> bool {
        true
    }

    /// In an outer query, the casts come after the sorting, and touch only the rows that are returned.
    fn outer_columns(&self, select: &Select) -> Option<Fragment> {
        let outputs = select.columns.iter().zip(1_usize..).map(|(expr, position)| {
            let kind = match expr {
                Expr::CountRows | Expr::Metric(Function::Count | Function::CountDistinct, _) => Kind::Integer,
                Expr::Bucket(_, Bucket::HourOfDay | Bucket::DayOfWeek, _) => Kind::Integer,
                Expr::Percentile(..) => Kind::Float,
                Expr::Metric(Function::Sum | Function::Avg, _) | Expr::Bucket(..) | Expr::Measure(_) => {
                    Kind::Text
                }
                Expr::Stored(operand) | Expr::Converted(operand) | Expr::Metric(_, operand) => {
                    operand.column.kind
                }
            };
            as_result_column(&sql!("o{position}", position), kind)
        });
        list(outputs).non_empty()
    }

    fn read_exactly(&self, stored: &ColumnSql<'_>) -> Fragment {
        if stored.column.kind == Kind::Json {
            json_text(stored)
        } else {
            as_wire_type(&stored.sql, stored.column.kind)
        }
    }

    fn assigned_value(&self, column: &Column, value: &RawValue) -> Fragment {
        match (&column.native, value) {
            (Some(NativeType::Array(of)), RawValue::Text(json))
                if let Ok(Value::Array(items)) = serde_json::from_slice(json) =>
            {
                parameter(&*array_text(&items, *of))
            }
            _ => parameter(value.clone()),
        }
    }

    fn may_refer_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment {
        self.refers_to(reference, key)
    }

    fn changes_row_id_on_update(&self) -> bool {
        true
    }

    fn fail_on_conflict(&self) -> &'static str {
        ""
    }
}

pub(super) fn id_cell(id: &str, column: &Column) -> Cell {
    Cell::Text(column.undashed(id).unwrap_or_else(|| id.into()))
}

/// The zone, under a name that the server cannot take for anything else.
pub(super) fn zone_name(zone: &TimeZone) -> String {
    match (zone.iana_name(), zone.to_fixed_offset()) {
        // `AT TIME ZONE` reads these as abbreviations of one offset. The tz database links each to this zone.
        (Some("CET" | "MET"), _) => "Europe/Brussels".into(),
        (Some("EET"), _) => "Europe/Athens".into(),
        (Some("WET"), _) => "Europe/Lisbon".into(),
        (Some("EST"), _) => "America/Panama".into(),
        (Some("MST"), _) => "America/Phoenix".into(),
        (Some("HST"), _) => "Pacific/Honolulu".into(),
        (Some(name), _) => name.into(),
        // POSIX counts westwards.
        (None, Ok(offset)) => format!("<FIXED>{}", offset.negate()),
        (None, Err(_)) => zone_text(zone),
    }
}

/// Casts a value for the wire, and cuts it to the length that a result needs.
pub(super) fn as_result_column(value: &Fragment, kind: Kind) -> Fragment {
    let value = as_wire_type(value, kind);
    match kind {
        Kind::Integer | Kind::Float | Kind::Boolean => value,
        Kind::Bytes => sql!("substr({value}, 1, {FETCHED_CELL_BYTES})", value, FETCHED_CELL_BYTES),
        _ => sql!("left({value}, {FETCHED_CELL_BYTES})", value, FETCHED_CELL_BYTES),
    }
}

/// Casts a value to one of the four types that `wire` decodes.
fn as_wire_type(value: &Fragment, kind: Kind) -> Fragment {
    let cast = match kind {
        Kind::Integer => "int8",
        Kind::Boolean => "int::int8",
        Kind::Float => "text::float8",
        Kind::Bytes => "bytea",
        _ => "text",
    };
    sql!("{value}::{cast}", value, cast)
}

/// A JSON value or an array, as JSON text. An array's decimals become strings, so that they keep every digit.
pub(super) fn json_text(stored: &ColumnSql<'_>) -> Fragment {
    match stored.column.native {
        Some(NativeType::Array(Kind::Decimal)) => sql!("to_jsonb({stored}::text[])::text", stored),
        Some(NativeType::Array(_)) => sql!("to_jsonb({stored})::text", stored),
        _ => sql!("{stored}::text", stored),
    }
}

pub(super) fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Integer => "int8",
        Kind::Float => "float8",
        Kind::Decimal => "numeric",
        Kind::Boolean => "bool",
        Kind::Date => "date",
        Kind::Timestamp => "timestamptz",
        Kind::Bytes => "bytea",
        Kind::Text | Kind::Json | Kind::Any => "text",
    }
}
