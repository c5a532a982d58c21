//! What `ambit explain` shows of a data tool's plan.

use ambit_core::Caller;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::{catalog::Table, execute::ScopedDatabase, plan::Select};

pub(super) fn of_selects(database: &dyn ScopedDatabase, selects: &[Select]) -> Option<Value> {
    let statements: Result<Vec<_>, _> =
        selects.iter().map(|select| database.explain_select(select)).collect();
    let access = applied_access(selects.iter().flat_map(Select::tables), database.caller()?);
    Some(json!({ "statements": statements.ok()?, "access": access }))
}

/// For each entity with row access and each action, the entries that apply to this caller.
pub(super) fn applied_access<'a>(tables: impl Iterator<Item = &'a Table>, caller: &Caller) -> Vec<Value> {
    let mut applied = IndexMap::new();
    for table in tables.flat_map(Table::with_owners) {
        let Some(access) = &table.access else { continue };
        for action in table.actions {
            let entries = access.entries_for(caller.roles(), *action).map(|entry| {
                let condition = entry.condition.as_ref().map(|condition| condition.text.as_str());
                json!({ "entry": entry.position, "roles": entry.roles, "where": condition })
            });
            let shown =
                json!({ "entity": access.entity, "for": action, "entries": Value::from_iter(entries) });
            applied.insert((&access.entity, action.to_string()), shown);
        }
    }
    applied.into_values().collect()
}
