//! Runs a caller's SQL.

use jiff::tz::TimeZone;

use super::{
    dialect::zone_name,
    session::{Read, Session},
    size_checks::{self},
    types::built_in,
};
use crate::{
    execute::{Deadline, Result, SqlLimits, SqlRows},
    plan::{MAX_ROWS, SqlPlan},
    sql::{Fragment, list, parameter, sql},
    value::{Cell, FETCHED_CELL_BYTES, Kind},
};

impl Session {
    pub(super) fn query_statement(&self, plan: &SqlPlan, max_rows: usize) -> Result<Fragment> {
        let positions = || 1..=plan.outputs.len();
        // `coalesce` turns a domain into its base type. The outer join gives one row of types if there is no other.
        let columns = positions().map(|position| {
            sql!(
                "{type_name}::text, pg_catalog.left(CASE WHEN {type_name} = 'numeric[]'::regtype \
                 THEN pg_catalog.to_jsonb({value}::text::text[])::text WHEN {type_name}::text ~ '[]]$|^record$' \
                 THEN pg_catalog.to_json({value})::text ELSE {value}::text END, {length})",
                type_name = sql!("pg_catalog.pg_typeof(coalesce(o{position}, NULL))", position),
                value = sql!("o{position}", position),
                length = 2 * FETCHED_CELL_BYTES + 2,
            )
        });
        Ok(sql!(
            "SELECT page.number, {columns}\nFROM (SELECT) AS always LEFT JOIN (SELECT pg_catalog.row_number() OVER () AS number, * FROM (\n\
             {query}\n) AS query ({names}) LIMIT {limit}) AS page ON true ORDER BY 1",
            columns = list(columns),
            query = self.sql_context()?.query(plan)?,
            names = list(positions().map(|position| sql!("o{position}", position))),
            limit = max_rows,
        ))
    }

    pub(super) async fn run_query(
        &self,
        plan: &SqlPlan,
        limits: SqlLimits,
        deadline: &Deadline,
    ) -> Result<SqlRows> {
        let statement = self.query_statement(plan, limits.rows + usize::from(limits.rows > 0))?;
        let zone = self.sql_context()?.caller.time_zone();
        let tables = Vec::from_iter(plan.tables.iter().flat_map(|table| table.dependencies()));
        let read = Read {
            settings: Some(query_settings(zone, limits)),
            is_callers_sql: true,
            ..Read::new(&statement, MAX_ROWS)
        };
        let found = self.read_checking_tables(read, &tables, deadline).await?;

        let mut result = SqlRows { more: found.more, kinds: Vec::new(), rows: Vec::new() };
        for row in &found.rows {
            let [number, columns @ ..] = &row[..] else { continue };
            let columns = columns.as_chunks().0;
            result.kinds = columns
                .iter()
                .map(|[type_name, _]| kind_of(type_name.as_text().unwrap_or_default()))
                .collect();
            let cells = columns.iter().zip(&result.kinds).map(|([_, text], kind)| typed(text, *kind));
            result.rows.extend((*number != Cell::Null).then(|| cells.collect()));
        }
        Ok(result)
    }
}

/// A schema leaves the search path if the app has defined operators in it, because one could take a built-in one's
/// place. Those of extensions such as `citext` stay. Compiling and parallel workers would escape the call's limits.
fn query_settings(zone: &TimeZone, limits: SqlLimits) -> Fragment {
    sql!(
        include_str!("query_settings.sql"),
        zone = parameter(&*zone_name(zone)),
        room_setting = size_checks::ROOM_SETTING,
        room = limits.memory_bytes / 4,
        temp_file_kib = limits.memory_bytes / 1024 * 8,
    )
}

/// The kind of a type, by the name that `pg_typeof` gives it. The server has sent arrays and rows as JSON.
fn kind_of(type_name: &str) -> Kind {
    match type_name {
        "smallint" | "integer" | "bigint" => Kind::Integer,
        "real" | "double precision" => Kind::Float,
        "boolean" => Kind::Boolean,
        "record" => Kind::Json,
        _ if type_name.ends_with("[]") => Kind::Json,
        _ if type_name.starts_with("timestamp with") => Kind::Timestamp,
        _ => built_in(type_name, -1).map_or(Kind::Text, |(kind, _)| kind),
    }
}

fn typed(cell: &Cell, kind: Kind) -> Cell {
    let parsed = cell.as_text().and_then(|text| match kind {
        Kind::Integer => text.parse().ok().map(Cell::Integer),
        Kind::Float => text.parse().ok().map(Cell::Real),
        Kind::Bytes => hex::decode(text.strip_prefix("\\x")?).ok().map(Cell::Bytes),
        _ => None,
    });
    parsed.unwrap_or_else(|| cell.clone())
}
