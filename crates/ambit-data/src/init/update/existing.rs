//! What the operator's files already decide.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use ambit_core::{spelling::folded, text::quoted};

use crate::{
    catalog::MAX_OWNERS,
    config::{EntitySpec, EntitySpecs, RelationSpec, TenantSpec},
    init::{
        choices::ResolvedChoices,
        ownership::{Basis, Ownership, WithheldReason},
        record::InitRecord,
        survey::{Origin, Reference, Survey, most_common},
    },
    schema::{ForeignKey, ReferentialAction, Schema, TableInfo, is_any_tables_key},
};

/// A dropped table and a new one are the same if they share this much of their columns.
const MIN_SAME_COLUMNS_PERCENT: usize = 80;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
}

pub struct Existing<'a> {
    /// The main file, and then those that it includes.
    pub files: &'a [ConfigFile],
    /// Where a new entity gets a file of its own. Without one, it goes into the main file.
    pub folder: Option<PathBuf>,
    pub entities: &'a EntitySpecs,
    /// `None` for a configuration that was written by hand, or by the first release.
    pub record: Option<InitRecord>,
    /// Whether the operator has said that there are no tenants, if none can be found.
    pub may_lack_tenants: bool,
}

/// The existing configuration, matched with today's schema.
pub(super) struct Matched<'a> {
    pub(super) existing: &'a Existing<'a>,
    schema: &'a Schema,
    /// From a table's former name to the table.
    renamed: HashMap<&'a str, &'a TableInfo>,
}

impl Existing<'_> {
    /// As `--tenant` takes it.
    pub(super) fn tenant_flag(&self) -> Option<String> {
        let columns = self.entities.iter().filter_map(|(name, spec)| match &spec.tenant {
            Some(TenantSpec::Column(column)) => Some((table_name(name, spec), column)),
            _ => None,
        });
        let (keys, others): (Vec<_>, Vec<_>) = columns.partition(|(_, column)| is_any_tables_key(column));
        (self.record.as_ref().and_then(|record| record.tenant.clone()))
            .or_else(|| keys.first().map(|(table, key)| format!("{table}.{key}")))
            .or_else(|| {
                most_common(others.into_iter().map(|(_, column)| column)).map(|(column, _)| column.clone())
            })
    }
}

pub(super) fn table_name<'a>(entity: &'a str, spec: &'a EntitySpec) -> &'a str {
    spec.table.as_deref().unwrap_or(entity)
}

impl<'a> Matched<'a> {
    pub(super) fn new(existing: &'a Existing<'a>, schema: &'a Schema) -> Self {
        let mut matched = Self { existing, schema, renamed: HashMap::new() };
        let Some(record) = &existing.record else { return matched };
        let is_new = |table: &&TableInfo| {
            !record.tables.contains_key(&table.name) && !record.withheld.contains(&table.name)
        };
        for (name, columns) in record.tables.iter().filter(|(name, _)| schema.table(name).is_none()) {
            let shared =
                |table: &&TableInfo| columns.iter().filter(|column| table.has_exactly(column)).count();
            let alike = schema
                .tables
                .iter()
                .filter(is_new)
                .filter(|table| 100 * shared(table) >= MIN_SAME_COLUMNS_PERCENT * columns.len());
            matched.renamed.extend(alike.max_by_key(shared).map(|table| (name.as_str(), table)));
        }
        matched
    }

    /// The entity's table, even under a new name.
    pub(super) fn table_of(&self, entity: &str) -> Option<&'a TableInfo> {
        let name = table_name(entity, self.existing.entities.get(entity)?);
        self.schema.table(name).or_else(|| self.renamed.get(name).copied())
    }

    /// The columns that the table had when `init` last saw it. `None` if it did not.
    pub(super) fn known_columns(&self, table: &TableInfo) -> Option<&'a [String]> {
        let former =
            self.renamed.iter().find(|(_, it)| it.name == table.name).map_or(&*table.name, |(name, _)| name);
        self.existing.record.as_ref()?.tables.get(former).map(Vec::as_slice)
    }

    /// Why a table that is new stays out until the operator asks for it. It may hold what they have restricted.
    pub(super) fn why_held_back(&self, table: &TableInfo) -> Option<String> {
        let record = self.existing.record.as_ref()?;
        if self.known_columns(table).is_some() || record.withheld.contains(&table.name) {
            return None;
        }
        let is_restricted = |name: &str| {
            let mut specs = self
                .existing
                .entities
                .iter()
                .filter(|(entity, spec)| table_name(entity, spec) == name)
                .peekable();
            specs.peek().is_none() || specs.any(|(_, spec)| !spec.access.is_empty() || !spec.roles.is_empty())
        };
        let mut gone = record
            .tables
            .keys()
            .filter(|name| self.schema.table(name).is_none() && !self.renamed.contains_key(name.as_str()));
        match gone.find(|name| is_restricted(name)) {
            _ if table.is_view => Some("a view can show what the file hides".into()),
            Some(name) => {
                Some(format!("it may be {} under a new name, which not every caller saw", quoted(name)))
            }
            None => None,
        }
    }

    /// Withholds new columns that are named like one which the operator has hidden. It may have moved there.
    pub(super) fn withhold_hidden_names(&self, survey: &mut Survey<'a>) {
        let Some(record) = &self.existing.record else { return };
        let hidden = HashSet::<_>::from_iter(self.existing.entities.iter().flat_map(|(entity, spec)| {
            let known = record.tables.get(table_name(entity, spec)).into_iter().flatten();
            known
                .filter(|column| !spec.fields.contains(column) || spec.roles.contains_key(*column))
                .map(|it| folded(it))
        }));
        for table in survey.tables.values_mut() {
            let known = self.known_columns(table.info).unwrap_or_default();
            let is_an_id = |name: &String| {
                table.info.primary_key.contains(name) || table.references.iter().any(|it| it.has_column(name))
            };
            let moved = table.fields.iter().copied().filter(|it| {
                hidden.contains(&folded(&it.name)) && !known.contains(&it.name) && !is_an_id(&it.name)
            });
            let moved = Vec::from_iter(moved);
            table.fields.retain(|column| !moved.contains(column));
            let why =
                "the file hides a column of this name elsewhere; list it in `fields` if this is another";
            table.withheld.extend(moved.into_iter().map(|column| (column, why)));
        }
    }

    pub(super) fn entity_names(&self) -> HashMap<&'a str, &'a str> {
        let names = self.existing.entities.keys().rev();
        names.filter_map(|entity| Some((self.table_of(entity)?.name.as_str(), entity.as_str()))).collect()
    }

    /// Adds the relations through which the operator's entities find their tenant, if no key or name gave them.
    pub(super) fn add_declared_owners(&self, survey: &mut Survey<'a>) {
        for (table, entity) in self.entity_names() {
            let references = &mut survey.tables[table].references;
            let key =
                self.via(entity).filter(|key| !references.iter().any(|it| it.key.has_same_columns(key)));
            references.extend(key.map(|key| Reference { key, origin: Origin::Declared }));
        }
    }

    fn via_relation(&self, entity: &str) -> Option<&'a RelationSpec> {
        self.existing.entities.get(entity)?.owner_relation()
    }

    fn via(&self, entity: &str) -> Option<ForeignKey> {
        let relation = self.via_relation(entity)?;
        let target = self.table_of(&relation.to)?;
        // A circle of `via` is a mistake, which `ambit check` reports.
        let chain = std::iter::successors(Some(relation), |relation| self.via_relation(&relation.to));
        let is_own = self.table_of(entity)?.name == target.name;
        (chain.take(MAX_OWNERS + 1).count() <= MAX_OWNERS && !is_own).then(|| ForeignKey {
            columns: relation.on.keys().cloned().collect(),
            target: target.name.clone(),
            target_columns: relation.on.values().cloned().collect(),
            on_delete: ReferentialAction::Restrict,
            on_update: ReferentialAction::Restrict,
            only_if: Vec::new(),
        })
    }

    /// The tables that have an entity, and those that the operator has left out and names in no flag.
    pub(super) fn settled<'s>(
        &self,
        survey: &'s Survey<'s>,
        chosen: &ResolvedChoices<'_>,
    ) -> HashMap<&'s str, Ownership<'s>> {
        let entities = self.entity_names();
        let settled = survey.tables.values().filter_map(|table| {
            let name = table.name();
            let Some(entity) = entities.get(name) else {
                let is_left_out = self.existing.record.is_none()
                    || self.known_columns(table.info).is_some()
                    || self.why_held_back(table.info).is_some();
                let is_named = chosen.owners.contains_key(name) || chosen.shared.contains(name);
                return (is_left_out && !is_named)
                    .then_some((name, Ownership::Withheld(WithheldReason::LeftOut)));
            };
            let ownership = match &self.existing.entities[*entity].tenant {
                None if table.info.is_per_tenant => Some(Ownership::WholeTable),
                None => Some(Ownership::Shared),
                Some(TenantSpec::Column(column)) => {
                    table.info.column(column).map(|it| Ownership::Column(&it.name))
                }
                Some(TenantSpec::Via { .. }) => self.via(entity).and_then(|key| {
                    table.references.iter().find(|it| it.key.has_same_columns(&key)).map(Ownership::Via)
                }),
                // Rows of several tenants give none to the rows that refer to them, and users are the usual case.
                Some(TenantSpec::Where { condition }) => Some(Ownership::Condition {
                    sql: condition.as_str().into(),
                    basis: if table.references.is_empty() || table.info.is_of_users() {
                        Basis::Memberships
                    } else {
                        Basis::Parents
                    },
                    tables: Vec::new(),
                }),
            };
            Some((name, ownership.unwrap_or(Ownership::Withheld(WithheldReason::LeftOut))))
        });
        settled.collect()
    }
}
