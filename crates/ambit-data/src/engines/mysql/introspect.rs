//! Reads the schema of the session's database. If that is a tenant's own, the shared one follows, with its name before
//! each table's.
//!
//! The server keeps no version of a schema, so all of its description is read each time, and hashed.

use std::sync::Arc;

use ambit_core::Digest;
use indexmap::IndexMap;
use regex::regex;

use super::{
    errors::NO_SUCH_TABLE,
    flavor::Flavor,
    session::{PooledConnection, Session},
    types::column_of,
    wire,
};
use crate::{
    execute::{Deadline, RECEIPTS, Result},
    schema::{
        AutomaticKey, Column, ForeignKey, NativeType, ReferentialAction, Schema, TableInfo, TableName,
        Trigger,
    },
    sql::{parameter, sql},
    value::{Cell, Kind},
};

/// Each value as text, which is empty for null.
type Listing<const N: usize> = Vec<[String; N]>;

#[derive(Default, serde::Serialize)]
struct Introspection {
    tables: Listing<4>,
    columns: Listing<8>,
    indexes: Listing<4>,
    references: Listing<5>,
    actions: Listing<4>,
    triggers: Listing<2>,
    views: Listing<2>,
    checks: Listing<2>,
    has_unknown_tables: bool,
    /// The name of the shared database, if the session has another.
    shared: Option<String>,
}

impl Session {
    pub(super) async fn schema(&self, deadline: &Deadline) -> Result<Arc<Schema>> {
        let read = |mut connection| async move {
            let schema = self.schema_on(&mut connection).await;
            (connection, schema)
        };
        self.with_connection(self.settings(), deadline, read).await
    }

    pub(super) async fn schema_on(&self, connection: &mut PooledConnection) -> Result<Arc<Schema>> {
        let flavor = self.server.dialect.flavor();
        let own = self.database.as_deref().unwrap_or(&self.server.database);
        let mut found = Introspection {
            has_unknown_tables: has_unknown_tables(connection).await?,
            shared: self.database.as_ref().map(|_| self.server.database.clone()),
            ..Introspection::default()
        };
        for database in [own].into_iter().chain(self.database.as_ref().map(|_| &*self.server.database)) {
            Box::pin(found.read(Source { connection, database, own }, flavor)).await?;
        }
        let version = Digest::of(&[serde_json::json!(found).to_string().as_bytes()]).to_string();
        self.server.schema.get_or_read(&version, || Ok(found.into_schema()))
    }
}

/// The server admits that a table is missing only to a user who may read every table of the database.
async fn has_unknown_tables(connection: &mut PooledConnection) -> Result<bool> {
    let missing = sql!("SELECT 1 FROM `ambit has no such table`");
    let answer = connection.try_run(|driver| wire::describe(driver, &missing)).await?;
    Ok(!matches!(answer, Err(mysql_async::Error::Server(error)) if error.code == NO_SUCH_TABLE))
}

struct Source<'a> {
    connection: &'a mut PooledConnection,
    database: &'a str,
    /// The database whose tables go by their plain names.
    own: &'a str,
}

impl Source<'_> {
    fn name_of(&self, database: &str, table: &str) -> String {
        if database.eq_ignore_ascii_case(self.own) { table.into() } else { format!("{database}.{table}") }
    }

    /// `select` ends in the column that has the database's name, and its first column is a table's name.
    async fn list<const N: usize>(
        &mut self,
        select: &'static str,
        order: &'static str,
    ) -> Result<Listing<N>> {
        let text = |cell| match cell {
            Cell::Text(text) => text,
            Cell::Bytes(bytes) => String::from_utf8_lossy(&bytes).into(),
            Cell::Integer(integer) => integer.to_string(),
            Cell::Null | Cell::Real(_) => String::new(),
        };
        let statement = sql!(
            "{select} = {database} ORDER BY {order}",
            select,
            database = parameter(self.database),
            order
        );
        let (rows, _) = self.connection.query(&statement).await?;
        let rows = rows.iter().filter_map(|row| {
            let mut row = Vec::from_iter(row.iter().map(|value| text(value.to_cell())));
            // It appears with the first write, which is no reason to build the catalog again.
            (row[0] != RECEIPTS).then_some(())?;
            row[0] = self.name_of(self.database, &row[0]);
            row.try_into().ok()
        });
        Ok(rows.collect())
    }
}

impl Introspection {
    /// Each statement reads one table of `information_schema`. To join two, MariaDB would read those of every database.
    async fn read(&mut self, mut source: Source<'_>, flavor: Flavor) -> Result<()> {
        let tables = "SELECT table_name, table_type, table_comment, \
            engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'YES') \
            FROM information_schema.tables WHERE table_schema";
        self.tables.extend(source.list(tables, "BINARY table_name").await?);
        let columns = "SELECT table_name, column_name, column_type, is_nullable, column_default, extra, collation_name, \
            column_comment FROM information_schema.columns WHERE table_schema";
        self.columns.extend(source.list(columns, "BINARY table_name, ordinal_position").await?);
        let indexes = "SELECT table_name, index_name, non_unique, column_name FROM information_schema.statistics WHERE table_schema";
        self.indexes.extend(
            source
                .list(indexes, "BINARY table_name, index_name <> 'PRIMARY', index_name, seq_in_index")
                .await?,
        );

        let references = "SELECT table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name, \
            referenced_column_name FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL AND table_schema";
        let references =
            source.list(references, "BINARY table_name, constraint_name, ordinal_position").await?;
        self.references.extend(references.into_iter().map(|[table, name, column, database, target, key]| {
            [table, name, column, source.name_of(&database, &target), key]
        }));
        let actions = "SELECT table_name, constraint_name, delete_rule, update_rule \
            FROM information_schema.referential_constraints WHERE constraint_schema";
        self.actions.extend(source.list(actions, "1, 2").await?);

        let triggers = "SELECT event_object_table, action_statement FROM information_schema.triggers WHERE event_object_schema";
        self.triggers.extend(source.list(triggers, "trigger_name").await?);
        let views = "SELECT table_name, MD5(REPLACE(view_definition, table_schema, '')) FROM information_schema.views WHERE table_schema";
        self.views.extend(source.list(views, "1").await?);
        // MariaDB stores JSON as text with a check.
        if flavor == Flavor::MariaDb {
            let checks = "SELECT table_name, check_clause FROM information_schema.check_constraints WHERE constraint_schema";
            self.checks.extend(source.list(checks, "1, 2").await?);
        }
        Ok(())
    }

    fn sql_name(&self, name: &str) -> TableName {
        let shared = self.shared.as_deref();
        match shared.and_then(|shared| name.strip_prefix(shared)?.strip_prefix('.')) {
            Some(table) => TableName::new(shared, table),
            None => TableName::new(None, name),
        }
    }

    fn into_schema(self) -> Schema {
        let mut schema = Schema { has_unknown_tables: self.has_unknown_tables, ..Schema::default() };
        let mut tables = IndexMap::new();
        for [name, kind, comment, has_transactions] in
            self.tables.iter().filter(|[_, kind, ..]| kind != "SEQUENCE")
        {
            let is_view = kind.contains("VIEW");
            let sql_name = self.sql_name(name);
            let has_triggers = self.triggers.iter().any(|[table, _]| table == name);
            let table = TableInfo {
                name: name.clone(),
                is_per_tenant: self.shared.is_some() && sql_name.schema.is_none(),
                sql_name,
                description: Some(comment.clone()).filter(|comment| !comment.is_empty() && !is_view),
                has_triggers,
                has_side_effects: has_triggers,
                lacks_transactions: !is_view && has_transactions != "1",
                is_view,
                ..TableInfo::default()
            };
            tables.insert(name.as_str(), table);
        }
        let trigger = |[table, source]: &[String; 2]| Trigger {
            table: table.to_lowercase(),
            source: source.to_lowercase(),
        };
        schema.triggers = self.triggers.iter().map(trigger).collect();
        self.add_columns(&mut tables, &mut schema);
        self.add_indexes(&mut tables);
        self.add_foreign_keys(&mut tables, &mut schema);
        for table in tables.into_values() {
            if table.columns.is_empty() {
                schema.unusable.push((table.name, "it has no column that can be used".into()));
            } else {
                schema.tables.push(table);
            }
        }
        schema
    }

    fn add_columns(&self, tables: &mut IndexMap<&str, TableInfo>, schema: &mut Schema) {
        for [table_name, name, declared, is_nullable, default, extra, collation, comment] in &self.columns {
            let Some(table) = tables.get_mut(table_name.as_str()) else { continue };
            let is_json = self
                .checks
                .iter()
                .any(|[table, check]| table == table_name && *check == format!("json_valid(`{name}`)"));
            let nullable = is_nullable == "YES";
            match column_of(name, if is_json { "json" } else { declared }) {
                Some(column) => {
                    let collation = (!collation.is_empty()).then(|| collation.as_str().into());
                    table.columns.push(Column { nullable, collation, ..column });
                }
                None => {
                    let why = format!("its type, {declared}, is not supported; a view can cast it to text");
                    schema.unusable.push((format!("{table_name}.{name}"), why));
                    table.unsupported.push(Column {
                        native: Some(NativeType::Opaque),
                        ..Column::untyped(name, Kind::Bytes)
                    });
                }
            }
            let is_counter = extra.contains("auto_increment");
            let is_generated = regex!("(VIRTUAL|STORED) GENERATED").is_match(extra);
            if is_counter {
                table.automatic_key = Some((name.clone(), AutomaticKey::Counter));
            } else if default.contains("uuid()") && table.automatic_key.is_none() {
                table.automatic_key = Some((name.clone(), AutomaticKey::Uuid));
            }
            let has_default = is_counter || is_generated || !["", "NULL"].contains(&default.as_str());
            table.defaulted.extend(has_default.then(|| name.clone()));
            table.generated.extend(is_generated.then(|| name.clone()));
            table.column_descriptions.extend((!comment.is_empty()).then(|| (name.clone(), comment.clone())));
        }
    }

    fn add_indexes(&self, tables: &mut IndexMap<&str, TableInfo>) {
        for parts in self.indexes.chunk_by(|one, other| one[..2] == other[..2]) {
            let [table, name, may_repeat, _] = &parts[0];
            let Some(table) = tables.get_mut(table.as_str()) else { continue };
            // A part that is an expression has no column.
            let columns = Vec::from_iter(parts.iter().map(|[.., column]| column.clone()));
            table.indexed.extend(columns.first().cloned());
            table.in_an_index.extend(columns.iter().cloned());
            table.constraints.insert(name.clone(), columns.clone());
            if may_repeat == "0" && columns.iter().all(|column| table.has_exactly(column)) {
                if name == "PRIMARY" {
                    table.primary_key.clone_from(&columns);
                }
                table.unique_keys.push(columns);
            }
        }
        for table in tables.values_mut() {
            // The first key identifies the rows, so it should have no nulls.
            let mut keys = std::mem::take(&mut table.unique_keys);
            keys.sort_by_key(|key| {
                !key.iter().all(|column| table.column(column).is_some_and(|it| !it.nullable))
            });
            table.automatic_key.take_if(|(column, _)| !keys.first().is_some_and(|key| key.contains(column)));
            table.unique_keys = keys;
        }
    }

    fn add_foreign_keys(&self, tables: &mut IndexMap<&str, TableInfo>, schema: &mut Schema) {
        // MariaDB hides the actions from a role that may only read the table. Such a key must then stop a delete.
        let action = |rule: Option<&String>| match rule.map(String::as_str) {
            Some("CASCADE") => ReferentialAction::Cascade,
            Some("SET NULL") => ReferentialAction::SetNull,
            _ => ReferentialAction::Restrict,
        };
        for parts in self.references.chunk_by(|one, other| one[..2] == other[..2]) {
            let [from, _, _, target, _] = &parts[0];
            let rules = self.actions.iter().find(|rules| rules[..2] == parts[0][..2]);
            let key = ForeignKey {
                columns: parts.iter().map(|[_, _, column, ..]| column.clone()).collect(),
                target: target.clone(),
                target_columns: parts.iter().map(|[.., column]| column.clone()).collect(),
                on_delete: action(rules.map(|[.., on_delete, _]| on_delete)),
                on_update: action(rules.map(|[.., on_update]| on_update)),
                only_if: Vec::new(),
            };
            let table = tables
                .get_mut(from.as_str())
                .filter(|table| key.columns.iter().all(|name| table.has_exactly(name)));
            // Without a key of their own, the rows that a cascade reaches cannot be told apart.
            if table.as_ref().is_none_or(|table| table.identity().is_empty()) {
                schema.unfollowable_keys.push((from.clone(), key.clone()));
            }
            table.into_iter().for_each(|table| table.add_foreign_key(key.clone()));
        }
    }
}
