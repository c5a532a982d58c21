//! Reads the schema of a SQLite file.

use indexmap::IndexMap;
use rusqlite::{Connection, ErrorCode, Params, Result, Row};

use super::{connect::SHARED, dialect::SYNTAX, errors::message, types};
use crate::{
    execute::{RECEIPTS, RECEIPTS_REASON},
    schema::{Column, ColumnSource, ForeignKey, ReferentialAction, Schema, TableInfo, TableName, Trigger},
    sql::{Fragment, identifier, list, qualified, sql},
};

const MAIN: &str = "main";
const ROW_ID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// A row of `PRAGMA table_list`.
struct ListedTable {
    name: TableName,
    kind: String,
    without_row_id: bool,
    is_strict: bool,
}

/// A tenant's own file is followed by the shared one, whose tables are named `shared.NAME`.
pub(super) fn schema(snapshot: &Connection, is_a_tenants: bool) -> Result<Schema> {
    let mut schema = Schema::default();
    add_tables(snapshot, None, &mut schema)?;
    if is_a_tenants {
        schema.tables.iter_mut().for_each(|table| table.is_per_tenant = true);
        add_tables(snapshot, Some(SHARED), &mut schema)?;
    }
    let declared: Vec<_> =
        schema.tables.iter_mut().map(|table| std::mem::take(&mut table.foreign_keys)).collect();
    for (position, key) in declared
        .into_iter()
        .enumerate()
        .flat_map(|(position, keys)| keys.into_iter().map(move |key| (position, key)))
    {
        let table = &schema.tables[position];
        match resolve(key, table, &schema) {
            Some((key, true)) => schema.tables[position].add_foreign_key(key),
            Some((key, false)) => schema.unfollowable_keys.push((table.name.clone(), key)),
            None => {}
        }
    }
    Ok(schema)
}

fn add_tables(snapshot: &Connection, file: Option<&str>, schema: &mut Schema) -> Result<()> {
    // Unlike the pragma, this query fails if the file is corrupt or is not a database.
    for (table, source) in definitions(snapshot, file, "trigger")? {
        let table = full_name(&TableName::new(file, &table)).to_lowercase();
        schema.triggers.push(Trigger { table, source: source.to_lowercase() });
    }
    let listed = "SELECT name, type, wr, strict FROM pragma_table_list
                  WHERE schema = ? AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY name";
    for (name, kind, without_row_id, is_strict) in
        rows::<(String, _, _, _)>(snapshot, listed, [file.unwrap_or(MAIN)])?
    {
        let listed = ListedTable { name: TableName::new(file, &name), kind, without_row_id, is_strict };
        let table = match listed.kind.as_str() {
            _ if name == RECEIPTS => Err(RECEIPTS_REASON.into()),
            "virtual" => Err("it is a virtual table".into()),
            "shadow" => Err("it is the storage of a virtual table".into()),
            _ => match table(snapshot, &listed, &mut schema.unusable) {
                Ok(table) => Ok(table),
                Err(error) => Err(rejection(error)?),
            },
        };
        match table {
            Ok(table) => {
                let has_triggers =
                    schema.triggers.iter().any(|trigger| trigger.table == table.name.to_lowercase());
                schema.tables.push(TableInfo { has_triggers, has_side_effects: has_triggers, ..table });
            }
            Err(why) => schema.unusable.push((full_name(&listed.name), why)),
        }
    }
    Ok(())
}

fn full_name(name: &TableName) -> String {
    Vec::from_iter(name.parts().map(String::as_str)).join(".")
}

/// The arguments of a pragma about this table.
fn arguments(name: &TableName) -> [&str; 2] {
    [&name.table, name.schema.as_deref().unwrap_or(MAIN)]
}

/// The SQL of each object of this kind, with its table.
fn definitions(connection: &Connection, file: Option<&str>, kind: &str) -> Result<Vec<(String, String)>> {
    let select = sql!(
        "SELECT tbl_name, sql FROM {file}.sqlite_schema WHERE type = ?",
        file = identifier(file.unwrap_or(MAIN))
    );
    connection
        .prepare_cached(SYNTAX.render(&select).text())?
        .query_map([kind], |row| row.try_into())?
        .collect()
}

/// Empty for a view.
pub(super) fn create_statement(connection: &Connection, name: &TableName) -> Result<Vec<String>> {
    let tables = definitions(connection, name.schema.as_deref(), "table")?.into_iter();
    Ok(tables.filter(|(table, _)| *table == name.table).map(|(_, sql)| sql).collect())
}

fn rows<T>(connection: &Connection, sql: &'static str, parameters: impl Params) -> Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    connection.prepare_cached(sql)?.query_map(parameters, |row| row.try_into())?.collect()
}

/// SQLite's reason for rejecting one statement. An error about the whole file stays an error.
fn rejection(error: rusqlite::Error) -> Result<String> {
    match error.sqlite_error_code() {
        None | Some(ErrorCode::Unknown) => Ok(message(error)),
        Some(_) => Err(error),
    }
}

fn table(
    snapshot: &Connection,
    listed: &ListedTable,
    unusable: &mut Vec<(String, String)>,
) -> Result<TableInfo> {
    let name = &listed.name;
    let declared: Vec<(String, String, bool, u32)> = rows(
        snapshot,
        "SELECT name, type, \"notnull\", pk FROM pragma_table_xinfo(?, ?) ORDER BY cid",
        arguments(name),
    )?;
    let indexes: Vec<(String, bool, bool, bool)> = rows(
        snapshot,
        "SELECT name, \"unique\", origin = 'pk', partial FROM pragma_index_list(?, ?) ORDER BY 3 DESC, seq DESC",
        arguments(name),
    )?;
    let generated: Vec<(String,)> =
        rows(snapshot, "SELECT name FROM pragma_table_xinfo(?, ?) WHERE hidden > 1", arguments(name))?;
    let defaulted: Vec<(String,)> = rows(
        snapshot,
        "SELECT name FROM pragma_table_xinfo(?, ?) WHERE hidden > 1 OR dflt_value IS NOT NULL",
        arguments(name),
    )?;
    // A primary key without an index of its own is an alias of the row id.
    let has_key_index = indexes.iter().any(|(_, _, is_primary, _)| *is_primary);
    let alias =
        declared.iter().find(|(.., position)| *position > 0 && !has_key_index).map(|(name, ..)| name.clone());
    let mut primary_key: Vec<_> = declared.iter().filter(|(.., position)| *position > 0).collect();
    primary_key.sort_by_key(|(.., position)| *position);
    let primary_key = primary_key.into_iter().map(|(name, ..)| name.clone()).collect();
    let columns = declared.into_iter().map(|(column, kind, not_null, position)| {
        let is_required = not_null || (position > 0 && (listed.without_row_id || !has_key_index));
        types::column(column, &kind, !is_required, listed.is_strict)
    });
    let mut table = TableInfo {
        name: full_name(name),
        sql_name: name.clone(),
        is_view: listed.kind == "view",
        columns: columns.collect(),
        primary_key,
        unique_keys: alias.iter().map(|alias| vec![alias.clone()]).collect(),
        foreign_keys: foreign_keys(snapshot, name)?,
        indexed: alias.iter().cloned().collect(),
        generated: generated.into_iter().map(|(column,)| column).collect(),
        defaulted: defaulted.into_iter().map(|(column,)| column).chain(alias.clone()).collect(),
        ..TableInfo::default()
    };
    if !(table.is_view || listed.without_row_id || alias.is_some()) {
        let free = ROW_ID_NAMES.into_iter().find(|name| table.column(name).is_none());
        table.row_id = free.map(|name| types::column(name.into(), "INTEGER", false, false));
    }
    keep_readable_columns(snapshot, &mut table, unusable)?;
    for (index, is_unique, ..) in indexes.iter().filter(|(.., is_partial)| !is_partial) {
        add_index(snapshot, &mut table, index, *is_unique)?;
    }
    Ok(table)
}

/// Moves to `unusable` each column that needs a function which only the application has. A column that needs the
/// application's own collation is kept, and compared as binary.
fn keep_readable_columns(
    snapshot: &Connection,
    table: &mut TableInfo,
    unusable: &mut Vec<(String, String)>,
) -> Result<()> {
    let name = &table.sql_name;
    let compile = |statement: Fragment| snapshot.prepare(SYNTAX.render(&statement).text()).map(drop);
    let why_not_grouped = |terms: Fragment| {
        compile(sql!("SELECT {terms} FROM {name} GROUP BY {terms}", terms, name))
            .err()
            .map(rejection)
            .transpose()
    };
    if why_not_grouped(list(table.column_names().map(|column| qualified(name, column))))?.is_none() {
        return Ok(());
    }
    compile(sql!("SELECT 1 FROM {name}", name))?;
    for column in std::mem::take(&mut table.columns) {
        let value = qualified(name, &column.name);
        if why_not_grouped(value.clone())?.is_none() {
            table.columns.push(column);
            continue;
        }
        match why_not_grouped(sql!("{value} COLLATE BINARY", value))? {
            None => table.columns.push(Column { source: ColumnSource::StoredWithPrivateCollation, ..column }),
            Some(why) => unusable.push((format!("{}.{}", table.name, column.name), why)),
        }
    }
    Ok(())
}

fn add_index(snapshot: &Connection, table: &mut TableInfo, index: &str, is_unique: bool) -> Result<()> {
    let [name, file] = arguments(&table.sql_name);
    let parts: Vec<(Option<String>, String)> = rows(
        snapshot,
        "SELECT name, coll FROM pragma_index_xinfo(?, ?) WHERE key ORDER BY seqno",
        [index, file],
    )?;
    table.indexed.extend(parts.first().and_then(|(column, _)| column.clone()));
    table.in_an_index.extend(parts.iter().filter_map(|(column, _)| column.clone()));
    // An index is a key only if its collation agrees with the column's, or else `=` could match several rows.
    let compares_alike = |(column, collation): &(Option<String>, String)| {
        let column = table.column(column.as_ref()?)?;
        let (_, own, ..) = snapshot.column_metadata(Some(file), name, &*column.name).ok()?;
        let own = own?.to_string_lossy().into_owned();
        (own.eq_ignore_ascii_case("BINARY") || own.eq_ignore_ascii_case(collation))
            .then(|| column.name.clone())
    };
    let key: Option<Vec<_>> = parts.iter().map(compares_alike).collect();
    table.unique_keys.extend(key.filter(|_| is_unique));
    Ok(())
}

/// The keys as they were declared: their names may be in any case, and the target's columns may be left out.
fn foreign_keys(snapshot: &Connection, table: &TableName) -> Result<Vec<ForeignKey>> {
    let parts: Vec<(i64, String, String, Option<String>, String, String)> = rows(
        snapshot,
        "SELECT id, \"table\", \"from\", \"to\", on_delete, on_update
         FROM pragma_foreign_key_list(?, ?) ORDER BY id DESC, seq",
        arguments(table),
    )?;
    let mut keys = IndexMap::new();
    let reaction = |name: &str| match name {
        "CASCADE" => ReferentialAction::Cascade,
        "SET NULL" => ReferentialAction::SetNull,
        "SET DEFAULT" => ReferentialAction::SetDefault,
        _ => ReferentialAction::Restrict,
    };
    for (id, target, from, to, on_delete, on_update) in parts {
        let key = keys.entry(id).or_insert(ForeignKey {
            only_if: Vec::new(),
            columns: Vec::new(),
            target: full_name(&TableName { table: target, ..table.clone() }),
            target_columns: Vec::new(),
            on_delete: reaction(&on_delete),
            on_update: reaction(&on_update),
        });
        key.columns.push(from);
        key.target_columns.extend(to);
    }
    Ok(keys.into_values().collect())
}

/// The key in the schema's own spelling, and whether it surely leads to one row. `None` if its target does not exist.
fn resolve(key: ForeignKey, table: &TableInfo, schema: &Schema) -> Option<(ForeignKey, bool)> {
    let spelt = |table: &TableInfo, names: &[String]| {
        Vec::from_iter(names.iter().filter_map(|name| Some(table.column(name)?.name.clone())))
    };
    let target = schema.table(&key.target)?;
    let named = if key.target_columns.is_empty() { &target.primary_key } else { &key.target_columns };
    let columns = spelt(table, &key.columns);
    let target_columns = spelt(target, named);
    let is_unique = target.is_unique(&target_columns.iter().map(String::as_str).collect::<Vec<_>>());
    let is_whole = [columns.len(), target_columns.len()] == [key.columns.len(); 2];
    Some((ForeignKey { columns, target: target.name.clone(), target_columns, ..key }, is_unique && is_whole))
}
