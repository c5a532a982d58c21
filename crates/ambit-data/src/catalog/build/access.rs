//! Reads an entity's `access`, and a `tenant` that is a condition. An entity is withheld if any of them does not fit.

use std::sync::Arc;

use ambit_core::{KeyPath, Problem, Resource, text::quoted};
use indexmap::IndexMap;

use super::{checked_sql::CheckedSql, draft::EntityDraft, findings::Findings};
use crate::{
    catalog::{
        access::{AccessEntry, RowAccess},
        condition::Condition,
        entity::Entity,
    },
    config::{RowAction, TenantSpec},
    error::Rejection,
    schema::OperatorSql,
};

impl EntityDraft<'_> {
    pub(super) fn read_tenant_condition(&mut self, checked: &CheckedSql<'_>, findings: &mut Findings) {
        let Some(TenantSpec::Where { condition }) = &self.spec.tenant else { return };
        let at = self.at.join("tenant");
        self.tenant_condition = self.condition(condition, &at, checked, findings);
        if self.tenant_condition.as_ref().is_some_and(|condition| !condition.uses_tenant) {
            findings
                .mistake(&at, "it does not use `{caller.tenant}`, so every tenant would get the same rows");
        }
    }

    pub(super) fn read_access(&mut self, checked: &CheckedSql<'_>, findings: &mut Findings) {
        let mut entries = Vec::new();
        for (index, spec) in self.spec.access.iter().enumerate() {
            let at = self.at.join("access").join(index);
            if spec.roles.as_ref().is_some_and(Vec::is_empty) {
                findings.mistake(&at.join("roles"), "list a role, or leave `roles` out for every caller");
            }
            if spec.actions.is_empty() {
                findings.mistake(&at.join("for"), "list an action, or leave `for` out for all four");
            }
            let condition =
                spec.condition.as_ref().map(|sql| self.condition(sql, &at.join("where"), checked, findings));
            // An entry whose condition failed must not become one for every row.
            if !matches!(condition, Some(None)) {
                let (roles, actions) = (spec.roles.clone(), spec.actions.clone());
                entries.push(AccessEntry {
                    position: index + 1,
                    roles,
                    condition: condition.flatten(),
                    actions,
                });
            }
        }
        if self.spec.access.is_empty() {
            return;
        }
        if !self.spec.access.iter().any(|entry| entry.actions.contains(&RowAction::Read)) {
            findings
                .problems
                .push(self.at.join("access").warning("no entry is for `read`, so nobody sees any row"));
        }
        self.access = Some(RowAccess { entity: Resource::new(self.name), entries }.into());
    }

    fn condition(
        &mut self,
        sql: &OperatorSql,
        at: &KeyPath,
        checked: &CheckedSql<'_>,
        findings: &mut Findings,
    ) -> Option<Arc<Condition>> {
        let unchecked = || Err(Rejection::Mistake("only a database can check it".into()));
        let verdict = checked.conditions.get(&(self.name, sql)).cloned().unwrap_or_else(unchecked);
        if let Err(why) = &verdict {
            self.withheld.get_or_insert(format!("one of its conditions does not fit: {why}"));
        }
        let condition = findings.accept(at, verdict)?;
        findings.problems.extend(condition.unindexed.iter().map(|(table, column)| {
            at.warning(format!(
                "{} has no index on {}, so this condition makes reads slow",
                quoted(table),
                quoted(column)
            ))
        }));
        Some(condition)
    }
}

/// A caller who can write a table such as `shares` can give themselves the rows whose condition reads it.
pub(super) fn warn_of_open_grants(entities: &IndexMap<String, Entity>) -> Vec<Problem> {
    let open = entities.iter().filter(|(_, entity)| {
        entity.is_writable() && entity.table.with_owners().all(|table| table.access.is_none())
    });
    let warning = |(name, grants): (&String, &Entity)| {
        let reads_it = |entity: &&Entity| {
            let entries = entity.table.access.iter().flat_map(|access| &access.entries);
            let mut tables =
                entries.flat_map(|entry| &entry.condition).flat_map(|condition| &condition.tables);
            entity.table.name != grants.table.name && tables.any(|table| table.name == grants.table.name)
        };
        let restricted = quoted(entities.values().find(reads_it)?.name.as_str());
        let why = format!(
            "its rows decide who may reach {restricted}, and it has no `access` of its own, so any writer can change that"
        );
        Some(KeyPath::of("entities").join(name.as_str()).join("writable").warning(why))
    };
    open.filter_map(warning).collect()
}
