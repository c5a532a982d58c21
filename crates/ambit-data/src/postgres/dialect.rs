//! PostgreSQL's SQL. A transaction's time zone is that of the timestamps which are stored without one.

use std::sync::OnceLock;

use ambit_core::TenantId;
use jiff::tz::TimeZone;

use crate::{
    plan::{Comparison, Expr, Function, Select, TextMatch},
    schema::{Column, Native, Source},
    sql::{Dialect, FALSE, Sql, Term, all, as_integer, list, symbol},
    value::{
        Cell, FETCHED_CELL_BYTES, Kind, Literal, canonical_uuid,
        decimal::AVERAGE_PLACES,
        time::{Bucket, zone_text},
    },
};

pub(super) struct PostgresDialect {
    pub(super) zone: TimeZone,
    /// A collation that knows the case of every script, if the server has one.
    pub(super) unicode: OnceLock<Option<String>>,
}

impl PostgresDialect {
    pub(super) fn cell(&self, literal: &Literal, column: &Column) -> Cell {
        match (literal, &column.native) {
            (Literal::Instant(instant), Some(Native::Timestamp { has_zone: false, .. })) => {
                Cell::Text(instant.local_in(&self.zone).to_string())
            }
            _ => literal.to_cell(),
        }
    }

    /// A number may be beyond its column's type, and is then simply equal to nothing.
    fn bind(&self, sql: &mut Sql, literal: &Literal, column: &Column) -> String {
        let cast = match literal {
            Literal::Integer(_) => "::int8",
            Literal::Float(_) if column.kind == Kind::Integer => "::numeric",
            _ => "",
        };
        sql.bind(self.cell(literal, column)) + cast
    }
}

impl Dialect for PostgresDialect {
    fn sigil(&self) -> char {
        '$'
    }

    fn read(&self, (stored, column): Term<'_>) -> String {
        match (&column.source, &column.native, column.scale) {
            (Source::UnixTime(unit), ..) => {
                format!("to_timestamp({stored} / {}.0)", 1000 / unit.milliseconds())
            }
            (Source::Computed { .. }, _, Some(scale)) => format!("round({stored}::numeric, {scale})"),
            (Source::Computed { .. }, ..) => format!("{stored}::{}", type_of(column.kind)),
            (_, Some(Native::Cast), _) => format!("{stored}::text::{}", type_of(column.kind)),
            (_, Some(Native::Enum { is_domain: true, .. }), _) => format!("{stored}::text"),
            _ if column.kind == Kind::Json => json_text((stored, column)),
            _ => stored.into(),
        }
    }

    /// By code point, as SQLite orders text.
    fn converted(&self, (value, column): Term<'_>) -> String {
        if column.needs_conversion() { format!("({value}::text COLLATE \"C\")") } else { value.into() }
    }

    fn bucket(&self, sql: &mut Sql, (value, column): Term<'_>, bucket: Bucket, zone: &TimeZone) -> String {
        let local = match column.kind {
            Kind::Timestamp => {
                format!("{value}::timestamptz AT TIME ZONE {}::text", sql.bind(zone_name(zone)))
            }
            _ => format!("{value}::timestamp"),
        };
        format!("date_trunc('{bucket}', {local})::date")
    }

    fn metric(&self, function: Function, term @ (value, column): Term<'_>) -> String {
        // A float's text is the decimal that callers are shown.
        let total = match column.kind {
            Kind::Float | Kind::Any => format!("sum({value}::text::numeric)"),
            Kind::Boolean => format!("sum({value}::int)::numeric"),
            _ => format!("sum({value})::numeric"),
        };
        let (extreme, ordered) =
            (if function == Function::Min { "min" } else { "max" }, self.converted(term));
        match (function, column.kind, &column.native) {
            (Function::Count, ..) => format!("count({value})"),
            (Function::CountDistinct, ..) => format!("count(DISTINCT {ordered})"),
            (Function::Sum, ..) => format!("trim_scale({total})"),
            (Function::Avg, ..) => {
                let places = format!("{AVERAGE_PLACES} + coalesce(min_scale({total}), 0)");
                format!(
                    "trim_scale(round(round({total}, {places} + 20) / nullif(count({value}), 0), {places}))"
                )
            }
            (_, Kind::Boolean, _) => format!("{extreme}({value}::int)::bool"),
            (_, Kind::Bytes, _) => format!("decode({extreme}(encode({value}, 'hex') COLLATE \"C\"), 'hex')"),
            (.., Some(Native::Uuid)) => format!("{extreme}({value}::text COLLATE \"C\")"),
            _ => format!("{extreme}({ordered})"),
        }
    }

    /// Equality keeps the column's collation, and so its indexes.
    fn compare(
        &self,
        sql: &mut Sql,
        term @ (value, column): Term<'_>,
        comparison: Comparison,
        to: &Literal,
    ) -> String {
        let value = if comparison == Comparison::Equal { value.into() } else { self.converted(term) };
        format!("{value} {} {}", symbol(comparison), self.bind(sql, to, column))
    }

    fn one_of(&self, sql: &mut Sql, (value, column): Term<'_>, literals: &[Literal]) -> String {
        format!(
            "{value} IN ({})",
            list(literals.iter().map(|literal| self.bind(sql, literal, column))).unwrap_or_default()
        )
    }

    fn matches(&self, sql: &mut Sql, value: &str, how: TextMatch, folded: String) -> String {
        if folded.contains('\0') {
            return FALSE.into();
        }
        let text = match self.unicode.get().and_then(Option::as_ref) {
            // Going by way of the upper case joins `ß` and `ss`. The rest is as `folded` does.
            Some(collation) => format!(
                "replace(replace(normalize(lower(upper({value}::text COLLATE {collation}))), 'ς', 'σ'), 'i\u{307}', 'i')"
            ),
            None => format!("lower({value}::text)"),
        };
        let position = format!("strpos({text}, {}::text)", sql.bind(Cell::Text(folded)));
        position + if how == TextMatch::Contains { " > 0" } else { " = 1" }
    }

    /// An id that does not fit the column's type matches no row.
    fn holds_tenant(&self, sql: &mut Sql, (value, column): Term<'_>, tenant: &TenantId) -> String {
        let text = tenant_cell(tenant, column);
        let test = match (&column.native, column.kind) {
            (_, Kind::Integer | Kind::Decimal) => {
                as_integer(tenant).map(|id| format!("{value} = {}::int8", sql.bind(Cell::Integer(id))))
            }
            (Some(Native::Uuid), _) => {
                canonical_uuid(tenant.as_str()).map(|id| format!("{value} = {}", sql.bind(Cell::Text(id))))
            }
            (Some(Native::Enum { labels, .. }), _) => labels
                .iter()
                .any(|label| label == tenant.as_str())
                .then(|| format!("{value} = {}", sql.bind(text))),
            // The first test lets an index serve, but may ignore case or trailing spaces.
            (Some(Native::Text { .. }), _) => Some(all(vec![
                format!("{value} = {}", sql.bind(text.clone())),
                format!("({value}::text COLLATE \"C\" = {}::text) IS TRUE", sql.bind(text)),
            ])),
            _ => Some(format!("{value}::text = {}::text", sql.bind(text))),
        };
        test.unwrap_or(FALSE.into())
    }

    /// A relation of the contract may join types that have no `=` between them.
    fn refers_to(&self, (reference, here): Term<'_>, (key, there): Term<'_>) -> String {
        let are_alike = match (&here.native, &there.native) {
            _ if here.kind.is_number() && there.kind.is_number() => true,
            (Some(Native::Text { .. }), Some(Native::Text { .. })) => true,
            (own, other) => here.kind == there.kind && (own == other || here.kind != Kind::Text),
        };
        if are_alike { format!("{key} = {reference}") } else { format!("{key}::text = {reference}::text") }
    }

    fn exists(&self, subquery: &str) -> String {
        format!("EXISTS ({subquery})")
    }

    fn misfits(&self, _: Term<'_>) -> String {
        FALSE.into()
    }

    fn fence(&self) -> &'static str {
        "OFFSET 0"
    }

    fn evaluates_before_joins(&self) -> bool {
        true
    }

    fn has_lateral_joins(&self) -> bool {
        true
    }

    /// The casts come after the sorting, and touch only the rows that are returned.
    fn outer_columns(&self, select: &Select) -> Option<String> {
        let outputs = select.columns.iter().zip(1..).map(|(expr, number)| {
            let kind = match expr {
                Expr::CountRows | Expr::Metric(Function::Count | Function::CountDistinct, _) => Kind::Integer,
                Expr::Metric(Function::Sum | Function::Avg, _) | Expr::Bucket(..) => Kind::Text,
                Expr::Stored(operand) | Expr::Converted(operand) | Expr::Metric(_, operand) => {
                    operand.column.kind
                }
            };
            cut(&format!("o{number}"), kind)
        });
        list(outputs)
    }
}

pub(super) fn tenant_cell(tenant: &TenantId, column: &Column) -> Cell {
    Cell::Text(column.undashed(tenant.as_str()).unwrap_or_else(|| tenant.to_string()))
}

/// The zone, under a name that the server cannot take for anything else.
pub(super) fn zone_name(zone: &TimeZone) -> Cell {
    Cell::Text(match (zone.iana_name(), zone.to_fixed_offset()) {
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
    })
}

/// As [`fetched`], and no longer than a result needs.
pub(super) fn cut(value: &str, kind: Kind) -> String {
    match (kind, fetched(value, kind)) {
        (Kind::Integer | Kind::Float | Kind::Boolean, value) => value,
        (Kind::Bytes, value) => format!("substr({value}, 1, {FETCHED_CELL_BYTES})"),
        (_, value) => format!("left({value}, {FETCHED_CELL_BYTES})"),
    }
}

/// As one of the few types that are read from the wire.
pub(super) fn fetched(value: &str, kind: Kind) -> String {
    match kind {
        Kind::Integer => format!("{value}::int8"),
        Kind::Boolean => format!("{value}::int::int8"),
        Kind::Float => format!("{value}::text::float8"),
        Kind::Bytes => format!("{value}::bytea"),
        _ => format!("{value}::text"),
    }
}

/// Decimals are strings there too, so that they keep every digit.
pub(super) fn json_text((stored, column): Term<'_>) -> String {
    match column.native {
        Some(Native::Array(Kind::Decimal)) => format!("to_jsonb({stored}::text[])::text"),
        Some(Native::Array(_)) => format!("to_jsonb({stored})::text"),
        _ => format!("{stored}::text"),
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
