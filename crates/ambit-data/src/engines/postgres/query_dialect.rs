//! How a caller's SQL is printed for PostgreSQL.

use jiff::tz::TimeZone;

use super::{
    dialect::{PostgresDialect, zone_name},
    language::{CITEXT_FUNCTIONS, SYNTAX_FUNCTIONS, TAKES_ANY_TYPE},
    size_checks,
};
use crate::{
    schema::{Column, NativeType, listed},
    sql::{ColumnSql, Dialect, Fragment, QueryDialect, shared_parameter, sql},
    value::Kind,
};

impl PostgresDialect {
    /// Whether a timestamp without a zone must be converted, for the caller's days and hours to be right.
    fn is_in_another_zone(&self, column: &Column, zone: &TimeZone) -> bool {
        matches!(column.native, Some(NativeType::Timestamp { has_zone: false, .. }))
            && zone_name(zone) != zone_name(&self.zone)
    }

    fn at_stored_zone(&self, value: &Fragment) -> Fragment {
        sql!(
            "({value} AT TIME ZONE CAST({zone} AS text))",
            value,
            zone = shared_parameter(&*zone_name(&self.zone))
        )
    }
}

impl QueryDialect for PostgresDialect {
    fn read_natively(&self, stored: &ColumnSql<'_>) -> Fragment {
        match (stored.column.kind, &stored.column.native) {
            (Kind::Json, Some(NativeType::Cast)) => sql!("{text}::jsonb", text = self.read(stored)),
            (Kind::Json, _) => stored.sql.clone(),
            _ => self.read(stored),
        }
    }

    fn shown(&self, value: &ColumnSql<'_>, zone: &TimeZone) -> Option<Fragment> {
        self.is_in_another_zone(value.column, zone).then(|| self.at_stored_zone(&value.sql))
    }

    /// Where clocks change, local times do not sort as their instants do.
    fn as_stored(&self, shown: &Fragment, _: &Column) -> Option<Fragment> {
        let has_one_offset = self.zone.following(jiff::Timestamp::MIN).next().is_none();
        has_one_offset.then(|| self.at_stored_zone(&sql!("CAST({shown} AS timestamptz)", shown)))
    }

    fn before_time_zone(&self, shown: &ColumnSql<'_>, zone: &TimeZone) -> Fragment {
        self.shown(shown, zone).unwrap_or_else(|| shown.sql.clone())
    }

    fn function(&self, name: &'static str, first: Option<&Column>) -> Fragment {
        let native = first.and_then(|first| first.native.as_ref());
        let is_citext = matches!(native, Some(NativeType::Text { is_citext: true, .. }));
        let is_bare = listed(SYNTAX_FUNCTIONS, name).is_some()
            || (is_citext && listed(CITEXT_FUNCTIONS, name).is_some());
        sql!("{schema}{name}", schema = (!is_bare).then_some("pg_catalog."), name)
    }

    fn string_argument(&self, function: &str, parameter: Fragment) -> Fragment {
        sql!(
            "{parameter}{cast}",
            parameter,
            cast = listed(TAKES_ANY_TYPE, function).map(|_| "::pg_catalog.text")
        )
    }

    fn checked(&self, name: &str, operands: &[Fragment], operation: Fragment) -> Fragment {
        size_checks::checked(name, operands, operation)
    }

    /// The planner tries a constant pattern on the column's statistics, which hold values of hidden rows. It cannot see
    /// through a subquery.
    fn checked_pattern(&self, value: &Fragment, pattern: Fragment) -> Fragment {
        let pattern = sql!("CASE WHEN (SELECT true) THEN {pattern} END", pattern);
        size_checks::checked("like", &[value.clone(), pattern.clone()], pattern)
    }

    fn may_collect(&self, values: &[Fragment]) -> Option<Fragment> {
        Some(size_checks::may_collect(values))
    }

    fn previous_step(&self, name: Fragment) -> Fragment {
        size_checks::previous_step(name)
    }
}
