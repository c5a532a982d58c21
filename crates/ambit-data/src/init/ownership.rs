//! Infers who owns each table's rows, by following foreign keys from the tenant's key.

use std::collections::{HashMap, HashSet};

use ambit_core::{spelling::folded, text::quoted};

use super::{
    Ownership, WithheldReason,
    choices::{ColumnName, ResolvedChoices},
    columns,
    samples::Samples,
};
use crate::{
    catalog::MAX_OWNERS,
    schema::{ForeignKey, Schema, TableInfo},
};

/// Returns the ownership of each table, and warnings. The error lists the flags that cannot be followed.
pub(super) fn infer<'a>(
    schema: &'a Schema,
    samples: &'a Samples,
    chosen: &ResolvedChoices<'a>,
) -> Result<(Vec<Ownership<'a>>, Vec<String>), Vec<String>> {
    let tables = schema.tables.iter().map(|table| (table.name.as_str(), table)).collect();
    let mut resolver = OwnershipResolver { schema, samples, tables, chosen, resolved: HashMap::new() };
    let mut named = resolver.named_columns();
    let key_names = key_names(&resolver.key_columns(&named));
    let undeclared = resolver.undeclared_owners().filter(|(_, column)| key_names.contains(&folded(column)));
    named.extend(undeclared.collect::<Vec<_>>());
    let key_columns = resolver.key_columns(&named);
    for table in &schema.tables {
        resolver.resolved.extend(
            resolver.by_own_columns(table, &named, &key_columns).map(|resolved| (&*table.name, resolved)),
        );
    }
    while resolver.inherit() {}
    resolver.explain_withheld(&key_names);

    let mistakes: Vec<_> = schema.tables.iter().filter_map(|table| resolver.unmet_choice(table)).collect();
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    let warnings =
        schema.tables.iter().filter_map(|table| resolver.risky_sharing(table, &key_columns)).collect();
    let ownership = |table: &TableInfo| {
        resolver.resolved.remove(&*table.name).unwrap_or(Ownership::Withheld(WithheldReason::NoOwner))
    };
    Ok((schema.tables.iter().map(ownership).collect(), warnings))
}

struct OwnershipResolver<'a, 'c> {
    schema: &'a Schema,
    samples: &'a Samples,
    tables: HashMap<&'a str, &'a TableInfo>,
    chosen: &'c ResolvedChoices<'a>,
    resolved: HashMap<&'a str, Ownership<'a>>,
}

impl<'a> OwnershipResolver<'a, '_> {
    fn keys_of(&self, table: &str) -> impl Iterator<Item = &'a ForeignKey> + use<'a> {
        self.tables.get(table).copied().into_iter().flat_map(|table| &table.foreign_keys)
    }

    /// The columns that `--tenant` names, and the columns of the tenant table that they refer to.
    fn named_columns(&self) -> HashSet<ColumnName<'a>> {
        let referred_to = |&(table, column): &ColumnName<'a>| {
            self.keys_of(table).flat_map(move |key| {
                key.pairs()
                    .filter(move |(here, _)| *here == column)
                    .map(|(_, there)| (key.target.as_str(), there))
            })
        };
        let tenant = self.chosen.tenant.iter();
        tenant.clone().copied().chain(tenant.flat_map(referred_to)).collect()
    }

    /// The columns that `--owner` names, and that have no foreign key.
    fn undeclared_owners(&self) -> impl Iterator<Item = ColumnName<'a>> {
        let owners = self.chosen.owners.iter().map(|(table, column)| (*table, *column));
        owners.filter(|(table, column)| {
            !self.keys_of(table).any(|key| key.pairs().any(|(here, _)| here == *column))
        })
    }

    /// Every column that holds the tenant's key, because it refers to one that does.
    fn key_columns(&self, named: &HashSet<ColumnName<'a>>) -> HashSet<ColumnName<'a>> {
        let mut key_columns = named.clone();
        loop {
            let known = key_columns.len();
            for table in &self.schema.tables {
                for key in &table.foreign_keys {
                    for (here, there) in key.pairs() {
                        if key_columns.contains(&(&key.target, there)) {
                            key_columns.insert((&table.name, here));
                        }
                    }
                }
            }
            if key_columns.len() == known {
                return key_columns;
            }
        }
    }

    fn by_own_columns(
        &self,
        table: &'a TableInfo,
        named: &HashSet<ColumnName<'a>>,
        key_columns: &HashSet<ColumnName<'a>>,
    ) -> Option<Ownership<'a>> {
        let name = table.name.as_str();
        if columns::fields(table, self.samples).next().is_none() {
            return Some(Ownership::Withheld(WithheldReason::OnlySecrets));
        }
        if self.chosen.tenant.is_empty() || self.chosen.shared.contains(name) {
            return Some(Ownership::Shared);
        }
        if let Some(owner) = self.chosen.owners.get(name) {
            return key_columns.contains(&(name, owner)).then_some(Ownership::Column(owner));
        }
        let among = |places: &HashSet<ColumnName<'a>>| -> Vec<_> {
            table.column_names().filter(|column| places.contains(&(name, column))).collect()
        };
        let columns = [among(named), among(key_columns)].into_iter().find(|columns| !columns.is_empty())?;
        // Many apps never declare their tenant column as required, and yet always fill it.
        let may_be_null = |column: &str| {
            !named.contains(&(name, column))
                && self.is_nullable(name, column)
                && !self.samples.is_always_filled(table, column)
        };
        Some(match columns[..] {
            [only] if may_be_null(only) => Ownership::Withheld(WithheldReason::Nullable(only)),
            [only] => Ownership::Column(only),
            _ => Ownership::Withheld(WithheldReason::SeveralOwners(columns)),
        })
    }

    /// Resolves each table whose possible owners are all resolved. It returns whether there were any.
    fn inherit(&mut self) -> bool {
        let open = self.schema.tables.iter().map(|table| table.name.as_str());
        let open = open.filter(|table| !self.resolved.contains_key(table));
        let (mut ready, waiting): (Vec<_>, Vec<_>) = open
            .map(|table| (table, self.candidates(table)))
            .partition(|(_, keys)| keys.iter().all(|key| self.resolved.contains_key(&*key.target)));
        if ready.is_empty() {
            // These tables wait for each other. Each has one owner that is scoped, and another that could be.
            ready = waiting;
            ready.retain(|(_, keys)| keys.iter().any(|key| self.resolved.contains_key(&*key.target)));
        }
        for (table, keys) in &ready {
            let ownership = match keys[..] {
                [] => Ownership::Withheld(WithheldReason::NoOwner),
                [key] if self.distance(&key.target) >= MAX_OWNERS => {
                    Ownership::Withheld(WithheldReason::TooFarFromTenant)
                }
                [key]
                    if !self.chosen.owners.contains_key(table)
                        && let Some(column) =
                            key.columns.iter().find(|column| self.is_nullable(table, column)) =>
                {
                    Ownership::Withheld(WithheldReason::Nullable(column))
                }
                [key] => Ownership::Via(key),
                _ => Ownership::Withheld(WithheldReason::SeveralOwners(
                    keys.iter().map(|key| distinguishing_column(key, keys)).collect(),
                )),
            };
            self.resolved.insert(table, ownership);
        }
        !ready.is_empty()
    }

    /// SQLite allows null in a primary key, but no app intends that, so such a column counts as required.
    fn is_nullable(&self, table: &str, column: &str) -> bool {
        self.tables.get(table).is_some_and(|table| {
            table
                .column(column)
                .is_some_and(|column| column.nullable && !table.primary_key.contains(&column.name))
        })
    }

    /// The foreign keys that may give a table its owner.
    fn possible_owners(&self, table: &str) -> impl Iterator<Item = &'a ForeignKey> + use<'a> {
        let owner = self.chosen.owners.get(table).copied();
        self.keys_of(table)
            .filter(move |key| owner.is_none_or(|owner| key.pairs().any(|(here, _)| here == owner)))
    }

    fn candidates(&self, table: &'a str) -> Vec<&'a ForeignKey> {
        self.possible_owners(table).filter(|key| self.may_be_scoped(&key.target, table)).collect()
    }

    /// Whether a table is scoped, or could become so by a path that does not go through `except`.
    fn may_be_scoped(&self, table: &'a str, except: &'a str) -> bool {
        let mut seen = HashSet::from([except]);
        let mut next = vec![table];
        while let Some(table) = next.pop() {
            match self.resolved.get(table) {
                Some(ownership) if ownership.is_scoped() => return true,
                None if seen.insert(table) => {
                    next.extend(self.possible_owners(table).map(|key| key.target.as_str()))
                }
                _ => {}
            }
        }
        false
    }

    /// Replaces "no owner" with a more specific reason where there is one, so that the operator is not advised to share
    /// a table that belongs to tenants.
    fn explain_withheld(&mut self, key_names: &HashSet<String>) {
        let is_unsettled = |resolved: Option<&Ownership<'_>>| {
            matches!(
                resolved,
                Some(Ownership::Withheld(
                    WithheldReason::SeveralOwners(_)
                        | WithheldReason::Nullable(_)
                        | WithheldReason::Undeclared(_)
                        | WithheldReason::WaitsFor(_)
                ))
            )
        };
        let better = |resolver: &Self, table: &'a TableInfo| {
            let is_plain = matches!(
                resolver.resolved.get(&*table.name),
                None | Some(Ownership::Withheld(WithheldReason::NoOwner))
            );
            let undeclared = table
                .column_names()
                .find(|column| key_names.contains(&folded(column)))
                .map(WithheldReason::Undeclared);
            let awaited =
                || table.foreign_keys.iter().find(|key| is_unsettled(resolver.resolved.get(&*key.target)));
            Some((
                &*table.name,
                is_plain
                    .then(|| undeclared.or_else(|| Some(WithheldReason::WaitsFor(&awaited()?.target))))??,
            ))
        };
        while let Some((table, reason)) = self.schema.tables.iter().find_map(|table| better(self, table)) {
            self.resolved.insert(table, Ownership::Withheld(reason));
        }
    }

    fn distance(&self, table: &str) -> usize {
        match self.resolved.get(table) {
            Some(Ownership::Via(key)) => 1 + self.distance(&key.target),
            _ => 0,
        }
    }

    fn unmet_choice(&self, table: &TableInfo) -> Option<String> {
        let owner = self.chosen.owners.get(&*table.name)?;
        let why = match self.resolved.get(&*table.name) {
            Some(Ownership::Withheld(
                WithheldReason::NoOwner | WithheldReason::Undeclared(_) | WithheldReason::WaitsFor(_),
            )) => match self.undeclared_owners().any(|(undeclared, _)| undeclared == table.name) {
                true => {
                    "it has no foreign key, and is not named like the tenant's key; \
                             write this entity by hand, with a relation and `tenant = { via = … }`"
                }
                false => "its foreign key leads to no other table that is scoped",
            },
            _ => return None,
        };
        Some(format!("--owner {}: {why}", quoted(&format!("{}.{owner}", table.name))))
    }

    fn risky_sharing(&self, table: &'a TableInfo, key_columns: &HashSet<ColumnName<'a>>) -> Option<String> {
        let name = table.name.as_str();
        let has_owner = || {
            table.column_names().any(|column| key_columns.contains(&(name, column)))
                || !self.candidates(name).is_empty()
        };
        (self.chosen.shared.contains(name) && (has_owner() || columns::is_private(table))).then(|| {
            format!(
                "the rows of {} seem to belong to tenants or people, and every tenant will read them all",
                quoted(name)
            )
        })
    }
}

/// The column of this key that the fewest other keys have, so that `--owner` can choose the key by it.
fn distinguishing_column<'a>(key: &'a ForeignKey, keys: &[&ForeignKey]) -> &'a str {
    let keys_with = |column: &&String| keys.iter().filter(|other| other.columns.contains(column)).count();
    key.columns.iter().min_by_key(keys_with).map_or("", String::as_str)
}

/// The names, case-folded, that a column with the tenant's key is likely to have: those of the known ones, or names
/// after the tenant table.
fn key_names(key_columns: &HashSet<ColumnName<'_>>) -> HashSet<String> {
    let names = key_columns.iter().flat_map(|(table, column)| match (folded(table), folded(column)) {
        (table, own) if columns::is_any_tables_key(&own) => {
            let singular = table
                .strip_suffix("ies")
                .map_or_else(|| table.trim_end_matches('s').to_owned(), |stem| format!("{stem}y"));
            vec![format!("{singular}{own}"), format!("{table}{own}"), "tenantid".into()]
        }
        (_, name) => vec![name],
    });
    names.collect()
}
