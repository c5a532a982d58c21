//! How a caller's SQL is printed for MySQL. The connection's zone is then the caller's present offset.

use jiff::tz::TimeZone;

use super::{
    dialect::MySqlDialect,
    time_zones::{from_utc, is_fixed, session_to_utc},
    values::{unless, uuid_text},
};
use crate::{
    schema::{Column, NativeType, Storage},
    sql::{ColumnSql, Dialect, Fragment, QueryDialect, join, sql},
    value::Kind,
};

/// The longest text that a function may build.
const MAX_BUILT_BYTES: usize = 1024 * 1024;

impl QueryDialect for MySqlDialect {
    fn read_natively(&self, stored: &ColumnSql<'_>) -> Fragment {
        match (stored.column.kind, &stored.column.native) {
            (Kind::Json | Kind::Boolean, Some(NativeType::Plain)) | (_, Some(NativeType::Year)) => {
                stored.sql.clone()
            }
            _ => self.read(stored),
        }
    }

    fn shown(&self, value: &ColumnSql<'_>, zone: &TimeZone) -> Option<Fragment> {
        match (value.column.kind, &value.column.native) {
            _ if value.column.storage == Storage::Bytes => Some(uuid_text(&value.sql)),
            (_, Some(NativeType::Timestamp { has_zone: true, .. })) => {
                // A measure runs with the connection in the zone of stored times.
                (!is_fixed(zone) || *zone != self.zone)
                    .then(|| from_utc(session_to_utc(value.sql.clone()), zone))
            }
            (Kind::Timestamp, _) if value.column.is_read_in_utc() || *zone != self.zone => {
                Some(from_utc(self.in_utc(value), zone))
            }
            _ => None,
        }
    }

    fn as_stored(&self, _: &Fragment, _: &Column) -> Option<Fragment> {
        None
    }

    fn before_time_zone(&self, shown: &ColumnSql<'_>, _: &TimeZone) -> Fragment {
        shown.sql.clone()
    }

    /// A stored function cannot take a built-in one's place, unless its database is named.
    fn function(&self, name: &'static str, _: Option<&Column>) -> Fragment {
        // Stored times are in the caller's zone, so the present must be too.
        let name = match name {
            "utc_timestamp" => "now",
            "utc_date" => "curdate",
            "utc_time" => "curtime",
            other => other,
        };
        sql!("{name}", name)
    }

    fn call_with_keywords(&self, name: &str, arguments: &[Fragment]) -> Option<Fragment> {
        let ends = [("trim", "BOTH"), ("ltrim", "LEADING"), ("rtrim", "TRAILING")];
        let ((_, ends), [text, part]) = (ends.into_iter().find(|(known, _)| *known == name)?, arguments)
        else {
            return None;
        };
        Some(sql!("TRIM({ends} {part} FROM {text})", ends, part, text))
    }

    fn extract(&self, part: &'static str, value: Fragment) -> Fragment {
        sql!("EXTRACT({part} FROM {value})", part, value)
    }

    fn string_argument(&self, _: &str, parameter: Fragment) -> Fragment {
        parameter
    }

    fn checked(&self, name: &str, operands: &[Fragment], operation: Fragment) -> Fragment {
        let length = |text: &Fragment| sql!("COALESCE(LENGTH({text}), 0)", text);
        let size = match (name, operands) {
            ("repeat", [text, count]) => sql!("1e0 * {text} * ({count})", text = length(text), count),
            ("space", [count]) | ("lpad" | "rpad", [_, count, ..]) => sql!("({count})", count),
            ("replace", [text, old, new]) => sql!(
                "{text} * GREATEST(1, {new} / GREATEST(1, {old}))",
                text = length(text),
                old = length(old),
                new = length(new)
            ),
            ("regexp_replace", [text, _, new, ..]) => {
                sql!("{text} * (1 + {new})", text = length(text), new = length(new))
            }
            _ => join([sql!("0")].into_iter().chain(operands.iter().map(length)), " + "),
        };
        unless(sql!("{size} > {MAX_BUILT_BYTES}", size, MAX_BUILT_BYTES), operation)
    }

    fn checked_pattern(&self, _: &Fragment, pattern: Fragment) -> Fragment {
        pattern
    }

    /// `group_concat` has a limit of its own.
    fn may_collect(&self, _: &[Fragment]) -> Option<Fragment> {
        None
    }

    fn previous_step(&self, name: Fragment) -> Fragment {
        name
    }
}
