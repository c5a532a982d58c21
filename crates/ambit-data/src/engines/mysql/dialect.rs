//! MySQL's SQL. A connection's time zone is the present offset of the zone in which `DATETIME` columns are stored.

use std::sync::OnceLock;

use jiff::tz::TimeZone;
use unicode_normalization::UnicodeNormalization;

use super::{
    flavor::Flavor,
    time_zones::{from_utc, is_utc, session_to_utc, to_utc, utc_to_session},
    values::{cell, id_cell, typed, unless, uuid_text},
};
use crate::{
    plan::{Comparison, Expr, Function, Select, TextMatch},
    schema::{Column, ColumnSource, NativeType, Storage},
    sql::{ColumnSql, Dialect, Fragment, all, any, identifier, list, never, parameter, sql},
    value::{AVERAGE_PLACES, Bucket, Cell, FETCHED_CELL_BYTES, Kind, Literal, RawValue},
};

/// The first real day. A zero date comes before it, and stands for no date.
const FIRST_DAY: &str = "DATE '0001-01-01'";

pub(super) struct MySqlDialect {
    /// The zone of `DATETIME` columns.
    pub(super) zone: TimeZone,
    /// Set by the first connection, which comes before any statement is built.
    pub(super) flavor: OnceLock<Flavor>,
}

impl MySqlDialect {
    pub(super) fn flavor(&self) -> Flavor {
        self.flavor.get().copied().unwrap_or(Flavor::MySql)
    }

    /// Text that is equal only to the very same text, whatever its column's collation.
    pub(super) fn exact(&self, text: &Fragment) -> Fragment {
        sql!(
            "(CONVERT({text} USING utf8mb4) COLLATE {collation})",
            text,
            collation = self.flavor().exact_collation()
        )
    }

    fn exact_text(&self, value: &ColumnSql<'_>) -> Fragment {
        self.exact(&if value.column.storage == Storage::Bytes {
            uuid_text(&value.sql)
        } else {
            value.sql.clone()
        })
    }

    /// Whether the server gives and takes the column's values in a zone that is not UTC, though they are read in UTC.
    fn is_in_session_zone(&self, column: &Column) -> bool {
        matches!(column.native, Some(NativeType::Timestamp { has_zone: true, .. })) && !is_utc(&self.zone)
    }

    pub(super) fn in_utc(&self, value: &ColumnSql<'_>) -> Fragment {
        match value.column.is_read_in_utc() {
            true if self.is_in_session_zone(value.column) => session_to_utc(value.sql.clone()),
            true => value.sql.clone(),
            false => to_utc(value.sql.clone(), &self.zone),
        }
    }

    fn literal(&self, literal: &Literal, column: &Column) -> Fragment {
        self.stored_value(column, cell(literal, column, &self.zone).into())
    }

    /// The first test lets an index serve, but may ignore case, accents and trailing spaces. The second is exact.
    fn is_among(&self, value: &ColumnSql<'_>, given: Vec<Fragment>) -> Fragment {
        let test =
            |value: &Fragment| sql!("{value} IN ({given})", value, given = list(given.iter().cloned()));
        let exact = value.column.needs_conversion().then(|| test(&self.exact(&value.sql)));
        all([test(&value.sql)].into_iter().chain(exact))
    }

    /// The column as the type that the operator has declared. A value that is none fails the statement.
    fn cast(&self, stored: &ColumnSql<'_>) -> Fragment {
        let column = stored.column;
        let is_text = !column.is_computed() && column.storage != Storage::Number;
        let no_number = || {
            sql!(r"{stored} NOT REGEXP '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'", stored)
        };
        let cast = |to: &'static str| sql!("CAST({stored} AS {to})", stored, to);
        let (value, is_bad) = match (column.kind, column.scale) {
            (Kind::Integer, _) => (cast("SIGNED"), sql!("{stored} NOT REGEXP '^(0|-?[1-9][0-9]*)$'", stored)),
            (Kind::Float, _) => (cast("DOUBLE"), no_number()),
            (Kind::Decimal, Some(scale)) => (
                sql!("CAST({stored} AS DECIMAL(65, {scale}))", stored, scale = i64::from(scale.min(30))),
                no_number(),
            ),
            (Kind::Decimal, None) if is_text => (cast("DECIMAL(65, 30)"), no_number()),
            (Kind::Decimal, None) => (stored.sql.clone(), never()),
            (Kind::Boolean, _) if is_text => (
                sql!("(LOWER({stored}) IN ('1', 't', 'true', 'y', 'yes'))", stored),
                sql!(
                    "LOWER({stored}) NOT IN ('1', 't', 'true', 'y', 'yes', '0', 'f', 'false', 'n', 'no')",
                    stored
                ),
            ),
            (Kind::Boolean, _) => (sql!("({stored} <> 0)", stored), never()),
            (Kind::Date | Kind::Timestamp, _) => {
                let time = cast(if column.kind == Kind::Date { "DATE" } else { "DATETIME(6)" });
                (time.clone(), sql!("{stored} IS NOT NULL AND {time} IS NULL", stored, time))
            }
            (Kind::Bytes, _) => (cast("BINARY"), never()),
            (Kind::Text | Kind::Json | Kind::Any, _) => (cast("CHAR"), never()),
        };
        if is_text && is_bad != never() { unless(is_bad, value) } else { value }
    }
}

/// A number as text, without zeros at the end of its fraction.
fn trimmed(number: &Fragment) -> Fragment {
    sql!(
        "IF(LOCATE('.', {number}), TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {number})), {number})",
        number
    )
}

/// As a double, a `FLOAT` would gain digits that were never stored.
fn as_shown_number(value: &ColumnSql<'_>) -> Fragment {
    match value.column.native {
        Some(NativeType::SingleFloat) => sql!("CAST(CAST({value} AS CHAR) AS DOUBLE)", value),
        _ => value.sql.clone(),
    }
}

impl Dialect for MySqlDialect {
    fn read(&self, stored: &ColumnSql<'_>) -> Fragment {
        match (&stored.column.source, &stored.column.native) {
            (ColumnSource::UnixTime(unit), _) => sql!(
                "(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL ({stored} * {micros}) MICROSECOND)",
                stored,
                micros = 1000 * unit.milliseconds()
            ),
            (_, Some(NativeType::Cast)) => self.cast(stored),
            (_, Some(NativeType::Bits | NativeType::Year)) => sql!("CAST({stored} AS UNSIGNED)", stored),
            _ if stored.column.kind == Kind::Boolean => sql!("({stored} <> 0)", stored),
            _ if stored.column.kind == Kind::Json => sql!("CAST({stored} AS CHAR)", stored),
            _ => stored.sql.clone(),
        }
    }

    /// Text sorts by code point, as it does in SQLite.
    fn converted(&self, value: &ColumnSql<'_>) -> Fragment {
        if value.column.needs_conversion() { self.exact(&value.sql) } else { value.sql.clone() }
    }

    fn bucket(&self, value: &ColumnSql<'_>, bucket: Bucket, zone: &TimeZone) -> Fragment {
        let is_local =
            value.column.kind == Kind::Date || (!value.column.is_read_in_utc() && *zone == self.zone);
        let local = if is_local { value.sql.clone() } else { from_utc(self.in_utc(value), zone) };
        let days_back = |days: Fragment| sql!("DATE({local}) - INTERVAL ({days}) DAY", local, days);
        let start = match bucket {
            Bucket::Hour => sql!(
                "DATE_FORMAT({utc} - INTERVAL (60 * MINUTE({local}) + SECOND({local})) SECOND, '%Y-%m-%dT%H:%i:%sZ')",
                utc = self.in_utc(value),
                local
            ),
            Bucket::HourOfDay => sql!("HOUR({local})", local),
            Bucket::DayOfWeek => sql!("WEEKDAY({local}) + 1", local),
            Bucket::Day => sql!("DATE({local})", local),
            Bucket::Week => days_back(sql!("WEEKDAY({local})", local)),
            Bucket::Month => days_back(sql!("DAYOFMONTH({local}) - 1", local)),
            Bucket::Year => days_back(sql!("DAYOFYEAR({local}) - 1", local)),
            Bucket::Quarter => sql!(
                "{year} + INTERVAL (QUARTER({local}) - 1) QUARTER",
                year = days_back(sql!("DAYOFYEAR({local}) - 1", local)),
                local
            ),
        };
        sql!("CASE WHEN {value} >= {FIRST_DAY} THEN {start} END", value, FIRST_DAY, start)
    }

    /// There is no such aggregate, so this picks the two nearest values from a sorted list of them all.
    fn percentile(&self, value: &ColumnSql<'_>, fraction: f64) -> Fragment {
        let place =
            sql!("({fraction} * (COUNT({value}) - 1))", fraction = parameter(Cell::Real(fraction)), value);
        let nearest = |rounding: &'static str| {
            sql!(
                "CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(GROUP_CONCAT({value} ORDER BY {value}), ',', \
                 CAST({rounding}({place}) AS SIGNED) + 1), ',', -1) AS DOUBLE)",
                value,
                rounding,
                place
            )
        };
        sql!(
            "({low} + ({high} - {low}) * ({place} - FLOOR({place})))",
            low = nearest("FLOOR"),
            high = nearest("CEIL"),
            place
        )
    }

    fn metric(&self, function: Function, value: &ColumnSql<'_>) -> Fragment {
        let total = sql!("SUM({number})", number = as_shown_number(value));
        let extreme = if function == Function::Min { "MIN" } else { "MAX" };
        let ordered = self.converted(value);
        match (function, value.column.kind, &value.column.native) {
            (Function::Count, ..) => sql!("COUNT({value})", value),
            (Function::CountDistinct, ..) => sql!("COUNT(DISTINCT {ordered})", ordered),
            (Function::Sum, Kind::Float | Kind::Any, _) => total,
            (Function::Avg, Kind::Float | Kind::Any, _) => sql!("({total} / COUNT({value}))", total, value),
            (Function::Sum, ..) => trimmed(&total),
            (Function::Avg, ..) => trimmed(&sql!(
                "ROUND(CAST({total} AS DECIMAL(65, 30)) / COUNT({value}), {AVERAGE_PLACES} + {places})",
                total,
                value,
                AVERAGE_PLACES,
                places =
                    sql!("LENGTH(TRIM(TRAILING '0' FROM SUBSTRING_INDEX({total} + 0.0, '.', -1)))", total),
            )),
            (_, Kind::Date | Kind::Timestamp, _) => {
                sql!(
                    "{extreme}(CASE WHEN {value} >= {FIRST_DAY} THEN {value} END)",
                    extreme,
                    value,
                    FIRST_DAY
                )
            }
            // These two would compare an enum's labels, where sorting compares their positions.
            (.., Some(NativeType::Enum { .. })) => {
                sql!("SUBSTRING({extreme}(CONCAT(100000 + {value}, {value})), 7)", extreme, value)
            }
            _ => sql!("{extreme}({ordered})", extreme, ordered),
        }
    }

    fn compare(&self, value: &ColumnSql<'_>, comparison: Comparison, to: &Literal) -> Fragment {
        if comparison == Comparison::Equal {
            return self.one_of(value, std::slice::from_ref(to));
        }
        let to = self.literal(to, value.column);
        let test = sql!("{value} {comparison} {to}", value = self.converted(value), comparison, to);
        let could_pass_a_zero_date = matches!(value.column.kind, Kind::Date | Kind::Timestamp)
            && matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        all([test]
            .into_iter()
            .chain(could_pass_a_zero_date.then(|| sql!("{value} >= {FIRST_DAY}", value, FIRST_DAY))))
    }

    fn one_of(&self, value: &ColumnSql<'_>, literals: &[Literal]) -> Fragment {
        self.is_among(value, literals.iter().map(|literal| self.literal(literal, value.column)).collect())
    }

    fn matches(&self, value: &ColumnSql<'_>, how: TextMatch, folded: &str) -> Fragment {
        // This folds case as `text::folded` does, but the server cannot normalize. So both forms of an accent are tried.
        let lower = sql!(
            "LOWER(UPPER(CONVERT({text} USING utf8mb4) COLLATE utf8mb4_unicode_520_ci))",
            text = self.exact_text(value)
        );
        let text = sql!("REPLACE(REPLACE({lower}, 'ß', 'ss'), 'ς', 'σ')", lower = self.exact(&lower));
        let test = if how == TextMatch::Contains { "> 0" } else { "= 1" };
        let mut forms = vec![folded.to_owned(), folded.nfd().collect()];
        forms.dedup();
        any(forms
            .iter()
            .map(|part| sql!("LOCATE({part}, {text}) {test}", part = parameter(part.as_str()), text, test)))
    }

    /// An id that does not fit the column's type matches no row.
    fn holds_id(&self, value: &ColumnSql<'_>, id: &str) -> Fragment {
        match id_cell(id, value.column) {
            Some(_) if value.column.native == Some(NativeType::Opaque) => {
                sql!("{value} = {id}", value = self.exact(&value.sql), id = parameter(id))
            }
            Some(id) => self.is_among(value, vec![self.stored_value(value.column, id.into())]),
            None => never(),
        }
    }

    /// A foreign key joins columns of one type and collation. A relation in the configuration may join any, and those
    /// are compared as exact text.
    fn refers_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment {
        let here = reference.column;
        let there = key.column;
        let are_alike = (here.kind, here.storage, &here.collation)
            == (there.kind, there.storage, &there.collation)
            && (here.native == there.native || here.collation.is_some() || here.kind != Kind::Text);
        if are_alike || (here.kind.is_number() && there.kind.is_number()) {
            return sql!("{key} = {reference}", key, reference);
        }
        let text = self.exact_text(reference);
        let for_index = match (&there.collation, there.kind) {
            (Some(collation), _) => Some(sql!(
                "{key} = CONVERT({text} USING {characters}) COLLATE {collation}",
                key,
                text,
                characters = identifier(collation.split('_').next().unwrap_or_default()),
                collation = identifier(collation),
            )),
            (None, Kind::Integer) => Some(sql!("{key} = CAST({text} AS DECIMAL(20))", key, text)),
            (None, _) => None,
        };
        all(for_index.into_iter().chain([sql!("{key} = {text}", key = self.exact_text(key), text)]))
    }

    fn exists(&self, subquery: Fragment) -> Fragment {
        sql!("EXISTS ({subquery})", subquery)
    }

    fn is_unreadable(&self, _: &ColumnSql<'_>) -> Fragment {
        never()
    }

    fn optimization_barrier(&self) -> &'static str {
        "LIMIT 18446744073709551615"
    }

    fn evaluates_before_joins(&self) -> bool {
        true
    }

    fn has_lateral_joins(&self) -> bool {
        false
    }

    fn outer_columns(&self, _: &Select) -> Option<Fragment> {
        None
    }

    fn result_column(&self, select: &Select, expr: &Expr, value: Fragment) -> Fragment {
        let (Expr::Stored(operand)
        | Expr::Converted(operand)
        | Expr::Metric(Function::Min | Function::Max, operand)) = expr
        else {
            return value;
        };
        let may_be_long = matches!(operand.column.kind, Kind::Json | Kind::Bytes)
            || matches!(operand.column.native, Some(NativeType::Text { max_chars: None, .. }));
        if self.is_in_session_zone(&operand.column) {
            session_to_utc(value)
        } else if may_be_long && select.group_by.is_empty() && operand.column.kind != Kind::Integer {
            sql!("LEFT({value}, {FETCHED_CELL_BYTES})", value, FETCHED_CELL_BYTES)
        } else {
            value
        }
    }

    fn has_nulls_last(&self) -> bool {
        false
    }

    /// An enum sorts by its labels' positions, and compares by those only with a number.
    fn stored_value(&self, column: &Column, value: RawValue) -> Fragment {
        match (&column.native, &value) {
            (Some(NativeType::Enum { labels, .. }), RawValue::Text(text)) => {
                match labels.iter().position(|label| label.as_bytes() == text) {
                    Some(position) => sql!("{position}", position = position + 1),
                    None if text.is_empty() => sql!("0"),
                    // A migration has added this label, and its position is not known yet.
                    None => unless(sql!("TRUE"), sql!("0")),
                }
            }
            (Some(NativeType::SingleFloat), _) => sql!("CAST({value} AS FLOAT)", value = parameter(value)),
            _ => self.assigned_value(column, &value),
        }
    }

    /// A cast would give it a collation of its own, which a column's might not mix with.
    fn text_parameter(&self, value: Fragment) -> Fragment {
        value
    }

    fn read_exactly(&self, stored: &ColumnSql<'_>) -> Fragment {
        if self.is_in_session_zone(stored.column) {
            session_to_utc(stored.sql.clone())
        } else {
            stored.sql.clone()
        }
    }

    fn assigned_value(&self, column: &Column, value: &RawValue) -> Fragment {
        let value = typed(column.kind, value.clone());
        if self.is_in_session_zone(column) { utc_to_session(value) } else { value }
    }

    fn may_refer_to(&self, reference: &ColumnSql<'_>, key: &ColumnSql<'_>) -> Fragment {
        self.refers_to(reference, key)
    }

    fn fail_on_conflict(&self) -> &'static str {
        ""
    }

    fn has_returning(&self) -> bool {
        false
    }

    fn default_values(&self) -> &'static str {
        "() VALUES ()"
    }
}
