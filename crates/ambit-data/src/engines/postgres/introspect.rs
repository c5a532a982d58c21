//! Reads the schema of the tables that the role may read.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    session::Session,
    types::{Oid, Types, as_text},
    wire::{self, Client, Location},
};
use crate::{
    catalog::DeclaredTable,
    sql::{list, parameter},
};
use crate::{
    config::Separation,
    error::DatabaseError,
    execute::{RECEIPTS, RECEIPTS_REASON, Result},
    schema::{ForeignKey, ReferentialAction, Schema, TableInfo, TableName, Trigger},
    sql::{Fragment, sql},
};

const OLDEST_VERSION: u32 = 13;

/// The oids of what is in the schemas of the search path. It comes from an index, however many other schemas there are.
const ON_THE_SEARCH_PATH: &str = "ARRAY(SELECT objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass \
    AND refobjid = ANY (ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY (current_schemas(false)))))";

impl Session {
    /// Where each tenant has a schema, a session looks only at its own and the shared ones.
    fn keeps_to_search_path(&self) -> bool {
        self.server.separation == Some(Separation::Schema)
    }

    /// Selects the value for [`Schema::version`].
    pub(super) fn schema_version(&self) -> Fragment {
        match self.keeps_to_search_path() {
            true => sql!(include_str!("search_path_version.sql"), ON_THE_SEARCH_PATH),
            false => sql!(include_str!("version.sql")),
        }
    }
}

/// A subquery for the [`TableInfo::signature`] of the table with this oid. The app's own types count by name, because
/// each tenant's have other oids.
fn signature_of(oid: Fragment) -> Fragment {
    sql!(
        "(SELECT sum(hashtext(concat_ws(' ', attname, atttypmod, CASE WHEN atttypid < 16384 THEN atttypid::text \
         ELSE (SELECT concat(typname, typtype, typbasetype) FROM pg_type t WHERE t.oid = atttypid) END))) \
         FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = {oid})",
        oid
    )
}

/// A statement for the signatures that these tables have now.
pub(super) fn signatures_of(tables: &[&DeclaredTable]) -> Fragment {
    let oids =
        tables.iter().map(|table| sql!("{name}::regclass", name = parameter(&*table.sql_name.quoted())));
    sql!("SELECT {signatures}", signatures = list(oids.map(signature_of)))
}

/// What `introspect.sql` returns.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Introspection {
    version: u32,
    default_schema: Option<String>,
    pub(super) unicode: Option<String>,
    relations: Vec<(Oid, String, String)>,
    tables: Vec<Table>,
    triggers: Vec<(Oid, String)>,
    columns: Vec<Attribute>,
    types: Types,
    indexes: Vec<Index>,
    constraints: Vec<Constraint>,
    #[serde(skip)]
    location: Location,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    id: Oid,
    kind: char,
    description: Option<String>,
    has_hidden_rows: bool,
    has_triggers: bool,
    has_side_effects: bool,
    has_deferred_triggers: bool,
    signature: Option<i64>,
    /// Whether other tables inherit from it. Its keys do not cover their rows, so it is treated as a view.
    has_child_tables: bool,
    /// Whether the role may read the whole table, and not just some columns.
    is_fully_readable: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute {
    table: Oid,
    name: String,
    r#type: Oid,
    modifier: i32,
    is_required: bool,
    has_default: bool,
    is_generated: bool,
    description: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    table: Oid,
    name: String,
    is_primary: bool,
    is_unique: bool,
    /// `None` stands for a part that is an expression.
    columns: Vec<Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Constraint {
    table: Oid,
    name: String,
    /// The referenced table. It is zero unless this is a foreign key.
    target: Oid,
    is_on_partition: bool,
    is_enforced: bool,
    on_delete: char,
    on_update: char,
    columns: Vec<String>,
    target_columns: Vec<String>,
}

type Tables = IndexMap<Oid, TableInfo>;

impl Introspection {
    pub(super) async fn read(session: &Session, client: &Client) -> Result<Self> {
        // JIT compilation of this query would take longer than running it.
        client.batch_execute("SET LOCAL jit = off").await?;
        let scope = session
            .keeps_to_search_path()
            .then(|| sql!("AND c.oid = ANY ({ON_THE_SEARCH_PATH})", ON_THE_SEARCH_PATH));
        let statement =
            sql!(include_str!("introspect.sql"), scope, signature = signature_of(sql!("readable.oid")));
        let document = wire::query_text(client, &statement).await?.unwrap_or_default();
        let introspection: Self =
            serde_json::from_str(&document).map_err(|why| DatabaseError::Other(why.to_string()))?;
        if introspection.version < OLDEST_VERSION * 10_000 {
            return Err(
                DatabaseError::Other(format!("Ambit needs PostgreSQL {OLDEST_VERSION} or later")).into()
            );
        }
        Ok(Self { location: session.location.clone(), ..introspection })
    }

    pub(super) fn into_schema(self) -> Schema {
        let own_schema = self.location.schema.as_deref();
        let names: HashMap<_, _> = self
            .relations
            .iter()
            .map(|(id, schema, table)| {
                let name = if Some(&**schema) == own_schema.or(self.default_schema.as_deref()) {
                    table.clone()
                } else {
                    format!("{schema}.{table}")
                };
                (
                    *id,
                    (
                        name,
                        TableName::new(Some(&**schema).filter(|schema| Some(*schema) != own_schema), table),
                    ),
                )
            })
            .collect();
        let mut schema = Schema::default();
        let mut tables = Tables::new();
        for table in &self.tables {
            let Some((name, sql_name)) = names.get(&table.id).cloned() else { continue };
            let is_view = table.has_child_tables || !"rp".contains(table.kind);
            let row_id =
                (table.kind == 'r' && table.is_fully_readable && !is_view).then(|| as_text("ctid", false));
            let info = TableInfo {
                is_per_tenant: self.location.database.is_some() || sql_name.schema.is_none(),
                name,
                sql_name,
                description: table.description.clone(),
                has_hidden_rows: table.has_hidden_rows,
                has_triggers: table.has_triggers,
                has_side_effects: table.has_side_effects,
                has_deferred_triggers: table.has_deferred_triggers,
                signature: table.signature,
                is_view,
                row_id,
                ..TableInfo::default()
            };
            tables.insert(table.id, info);
        }
        schema.triggers.extend(self.triggers.iter().filter_map(|(table, source)| {
            Some(Trigger { table: names.get(table)?.0.to_lowercase(), source: source.to_lowercase() })
        }));
        tables.sort_by(|_, one, _, other| one.name.cmp(&other.name));
        self.add_columns(&mut tables, &mut schema);
        self.add_indexes(&mut tables);
        self.add_constraints(&mut tables, &names, &mut schema);
        for table in tables.into_values() {
            let why = match schema.tables.last() {
                _ if table.sql_name.table == RECEIPTS => RECEIPTS_REASON,
                _ if table.columns.is_empty() => "it has no column that can be used",
                Some(last) if last.name == table.name => "a table of another schema reads the same",
                _ => {
                    schema.tables.push(table);
                    continue;
                }
            };
            schema
                .unfollowable_keys
                .extend(table.foreign_keys.into_iter().map(|key| (table.name.clone(), key)));
            schema.unusable.push((table.name, why.into()));
        }
        schema
    }

    fn add_columns(&self, tables: &mut Tables, schema: &mut Schema) {
        for attribute @ Attribute { name, .. } in &self.columns {
            let Some(table) = tables.get_mut(&attribute.table) else { continue };
            match self.types.column(name, attribute.r#type, attribute.modifier, attribute.is_required) {
                Ok(column) => table.columns.push(column),
                Err(why) => {
                    schema.unusable.push((format!("{}.{name}", table.name), why));
                    table.unsupported.push(as_text(name, true));
                }
            }
            table.defaulted.extend(
                (attribute.has_default || self.types.has_default(attribute.r#type)).then(|| name.clone()),
            );
            table.generated.extend(attribute.is_generated.then(|| name.clone()));
            table.column_descriptions.extend(attribute.description.clone().map(|text| (name.clone(), text)));
        }
    }

    fn inherited(&self) -> HashSet<Oid> {
        self.tables.iter().filter(|table| table.has_child_tables).map(|table| table.id).collect()
    }

    fn add_indexes(&self, tables: &mut Tables) {
        let inherited = self.inherited();
        for index in &self.indexes {
            let Some(table) = tables.get_mut(&index.table) else { continue };
            table.indexed.extend(index.columns.first().cloned().flatten());
            table.in_an_index.extend(index.columns.iter().flatten().cloned());
            table.constraints.insert(index.name.clone(), index.columns.iter().flatten().cloned().collect());
            let key: Option<Vec<_>> = index
                .columns
                .iter()
                .map(|name| name.clone().filter(|name| table.has_exactly(name)))
                .collect();
            let Some(key) = key.filter(|_| index.is_unique && !inherited.contains(&index.table)) else {
                continue;
            };
            if index.is_primary {
                (table.primary_key, table.row_id) = (key.clone(), None);
            }
            table.unique_keys.push(key);
        }
    }

    fn add_constraints(
        &self,
        tables: &mut Tables,
        names: &HashMap<Oid, (String, TableName)>,
        schema: &mut Schema,
    ) {
        let reaction = |code| match code {
            'c' => ReferentialAction::Cascade,
            'n' => ReferentialAction::SetNull,
            'd' => ReferentialAction::SetDefault,
            _ => ReferentialAction::Restrict,
        };
        let inherited = self.inherited();
        for constraint in &self.constraints {
            let mut table = tables.get_mut(&constraint.table);
            if let Some(table) = &mut table {
                table.constraints.insert(constraint.name.clone(), constraint.columns.clone());
            }
            let (Some((from, _)), Some((target, _))) =
                (names.get(&constraint.table), names.get(&constraint.target))
            else {
                continue;
            };
            // The database takes no action for a key that is NOT ENFORCED, so rows that refer through it stop a delete.
            let reaction =
                |code| if constraint.is_enforced { reaction(code) } else { ReferentialAction::Restrict };
            let key = ForeignKey {
                only_if: Vec::new(),
                columns: constraint.columns.clone(),
                target: target.clone(),
                target_columns: constraint.target_columns.clone(),
                on_delete: reaction(constraint.on_delete),
                on_update: reaction(constraint.on_update),
            };
            match table.filter(|table| {
                !constraint.is_on_partition
                    && !inherited.contains(&constraint.target)
                    && key.columns.iter().all(|name| table.has_exactly(name))
            }) {
                Some(table) => table.add_foreign_key(key),
                None => schema.unfollowable_keys.push((from.clone(), key)),
            }
        }
    }
}
