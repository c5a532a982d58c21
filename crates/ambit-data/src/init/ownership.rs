//! Following foreign keys from the tenant's key to every table that they reach.

use std::collections::{HashMap, HashSet};

use ambit_core::{spelling::folded, text::quoted};

use super::{
    Doubt, Placement, Samples,
    choices::{Chosen, Place},
    columns,
};
use crate::{
    Schema,
    catalog::MAX_OWNERS,
    schema::{ForeignKey, TableInfo},
};

/// A placement for each table, and warnings.
pub(super) fn place<'a>(
    schema: &'a Schema,
    samples: &'a Samples,
    chosen: &Chosen<'a>,
) -> Result<(Vec<Placement<'a>>, Vec<String>), Vec<String>> {
    let tables = schema.tables.iter().map(|table| (table.name.as_str(), table)).collect();
    let mut placer = Placer { schema, samples, tables, chosen, placed: HashMap::new() };
    let mut named = placer.named_columns();
    let key_names = key_names(&placer.holders(&named));
    let undeclared = placer.undeclared_owners().filter(|(_, column)| key_names.contains(&folded(column)));
    named.extend(undeclared.collect::<Vec<_>>());
    let holders = placer.holders(&named);
    for table in &schema.tables {
        placer
            .placed
            .extend(placer.by_own_columns(table, &named, &holders).map(|placed| (&*table.name, placed)));
    }
    while placer.inherit() {}
    placer.explain_withheld(&key_names);

    let mistakes: Vec<_> = schema.tables.iter().filter_map(|table| placer.unmet_choice(table)).collect();
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    let warnings = schema.tables.iter().filter_map(|table| placer.risky_sharing(table, &holders)).collect();
    let placement =
        |table: &TableInfo| placer.placed.remove(&*table.name).unwrap_or(Placement::Withheld(Doubt::NoOwner));
    Ok((schema.tables.iter().map(placement).collect(), warnings))
}

struct Placer<'a, 'c> {
    schema: &'a Schema,
    samples: &'a Samples,
    tables: HashMap<&'a str, &'a TableInfo>,
    chosen: &'c Chosen<'a>,
    placed: HashMap<&'a str, Placement<'a>>,
}

impl<'a> Placer<'a, '_> {
    fn keys_of(&self, table: &str) -> impl Iterator<Item = &'a ForeignKey> + use<'a> {
        self.tables.get(table).copied().into_iter().flat_map(|table| &table.foreign_keys)
    }

    /// The columns that the flags name as the tenant's key, and the tenant table's, which they refer to.
    fn named_columns(&self) -> HashSet<Place<'a>> {
        let referred_to = |&(table, column): &Place<'a>| {
            self.keys_of(table).flat_map(move |key| {
                key.pairs()
                    .filter(move |(here, _)| *here == column)
                    .map(|(_, there)| (key.target.as_str(), there))
            })
        };
        let tenant = self.chosen.tenant.iter();
        tenant.clone().copied().chain(tenant.flat_map(referred_to)).collect()
    }

    /// The chosen owners that no foreign key says anything about.
    fn undeclared_owners(&self) -> impl Iterator<Item = Place<'a>> {
        let owners = self.chosen.owners.iter().map(|(table, column)| (*table, *column));
        owners.filter(|(table, column)| {
            !self.keys_of(table).any(|key| key.pairs().any(|(here, _)| here == *column))
        })
    }

    /// Every column that holds the tenant's key, because it refers to one that does.
    fn holders(&self, named: &HashSet<Place<'a>>) -> HashSet<Place<'a>> {
        let mut holders = named.clone();
        loop {
            let known = holders.len();
            for table in &self.schema.tables {
                for key in &table.foreign_keys {
                    for (here, there) in key.pairs() {
                        if holders.contains(&(&key.target, there)) {
                            holders.insert((&table.name, here));
                        }
                    }
                }
            }
            if holders.len() == known {
                return holders;
            }
        }
    }

    fn by_own_columns(
        &self,
        table: &'a TableInfo,
        named: &HashSet<Place<'a>>,
        holders: &HashSet<Place<'a>>,
    ) -> Option<Placement<'a>> {
        let name = table.name.as_str();
        if columns::fields(table, self.samples).next().is_none() {
            return Some(Placement::Withheld(Doubt::OnlySecrets));
        }
        if self.chosen.tenant.is_empty() || self.chosen.shared.contains(name) {
            return Some(Placement::Shared);
        }
        if let Some(owner) = self.chosen.owners.get(name) {
            return holders.contains(&(name, owner)).then_some(Placement::Column(owner));
        }
        let among = |places: &HashSet<Place<'a>>| -> Vec<_> {
            table.column_names().filter(|column| places.contains(&(name, column))).collect()
        };
        let columns = [among(named), among(holders)].into_iter().find(|columns| !columns.is_empty())?;
        // Many apps never declare their tenant column as required, and yet always fill it.
        let may_be_null = |column: &str| {
            !named.contains(&(name, column))
                && self.is_nullable(name, column)
                && !self.samples.is_always_filled(table, column)
        };
        Some(match columns[..] {
            [only] if may_be_null(only) => Placement::Withheld(Doubt::Nullable(only)),
            [only] => Placement::Column(only),
            _ => Placement::Withheld(Doubt::SeveralOwners(columns)),
        })
    }

    /// Places the tables whose possible owners are all placed. Returns whether there were any.
    fn inherit(&mut self) -> bool {
        let open = self.schema.tables.iter().map(|table| table.name.as_str());
        let open = open.filter(|table| !self.placed.contains_key(table));
        let (mut ready, waiting): (Vec<_>, Vec<_>) = open
            .map(|table| (table, self.candidates(table)))
            .partition(|(_, keys)| keys.iter().all(|key| self.placed.contains_key(&*key.target)));
        if ready.is_empty() {
            // These wait for each other, so each has an owner that is scoped and another that could be.
            ready = waiting;
            ready.retain(|(_, keys)| keys.iter().any(|key| self.placed.contains_key(&*key.target)));
        }
        for (table, keys) in &ready {
            let placement = match keys[..] {
                [] => Placement::Withheld(Doubt::NoOwner),
                [key] if self.distance(&key.target) >= MAX_OWNERS => {
                    Placement::Withheld(Doubt::TooFarFromTenant)
                }
                [key]
                    if !self.chosen.owners.contains_key(table)
                        && let Some(column) =
                            key.columns.iter().find(|column| self.is_nullable(table, column)) =>
                {
                    Placement::Withheld(Doubt::Nullable(column))
                }
                [key] => Placement::Via(key),
                _ => Placement::Withheld(Doubt::SeveralOwners(
                    keys.iter().map(|key| telling_column(key, keys)).collect(),
                )),
            };
            self.placed.insert(table, placement);
        }
        !ready.is_empty()
    }

    /// SQLite lets a primary key hold null, which no app means it to.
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

    /// Whether a table is scoped, or could come to be in some other way than through `except`.
    fn may_be_scoped(&self, table: &'a str, except: &'a str) -> bool {
        let (mut seen, mut next) = (HashSet::from([except]), vec![table]);
        while let Some(table) = next.pop() {
            match self.placed.get(table) {
                Some(placement) if placement.is_scoped() => return true,
                None if seen.insert(table) => {
                    next.extend(self.possible_owners(table).map(|key| key.target.as_str()))
                }
                _ => {}
            }
        }
        false
    }

    /// Gives a better reason where there is one, so that nobody is led to share a tenant's table.
    fn explain_withheld(&mut self, key_names: &HashSet<String>) {
        let is_unsettled = |placed: Option<&Placement<'_>>| {
            matches!(
                placed,
                Some(Placement::Withheld(
                    Doubt::SeveralOwners(_) | Doubt::Nullable(_) | Doubt::Undeclared(_) | Doubt::WaitsFor(_)
                ))
            )
        };
        let better = |placer: &Self, table: &'a TableInfo| {
            let is_plain =
                matches!(placer.placed.get(&*table.name), None | Some(Placement::Withheld(Doubt::NoOwner)));
            let undeclared = table
                .column_names()
                .find(|column| key_names.contains(&folded(column)))
                .map(Doubt::Undeclared);
            let awaited =
                || table.foreign_keys.iter().find(|key| is_unsettled(placer.placed.get(&*key.target)));
            Some((
                &*table.name,
                is_plain.then(|| undeclared.or_else(|| Some(Doubt::WaitsFor(&awaited()?.target))))??,
            ))
        };
        while let Some((table, doubt)) = self.schema.tables.iter().find_map(|table| better(self, table)) {
            self.placed.insert(table, Placement::Withheld(doubt));
        }
    }

    fn distance(&self, table: &str) -> usize {
        match self.placed.get(table) {
            Some(Placement::Via(key)) => 1 + self.distance(&key.target),
            _ => 0,
        }
    }

    fn unmet_choice(&self, table: &TableInfo) -> Option<String> {
        let owner = self.chosen.owners.get(&*table.name)?;
        let why = match self.placed.get(&*table.name) {
            Some(Placement::Withheld(Doubt::NoOwner | Doubt::Undeclared(_) | Doubt::WaitsFor(_))) => {
                match self.undeclared_owners().any(|(undeclared, _)| undeclared == table.name) {
                    true => {
                        "it has no foreign key, and is not named like the tenant's key; \
                             write this entity by hand, with a relation and `tenant = { via = … }`"
                    }
                    false => "its foreign key leads to no other table that is scoped",
                }
            }
            _ => return None,
        };
        Some(format!("--owner {}: {why}", quoted(&format!("{}.{owner}", table.name))))
    }

    fn risky_sharing(&self, table: &'a TableInfo, holders: &HashSet<Place<'a>>) -> Option<String> {
        let name = table.name.as_str();
        let has_owner = || {
            table.column_names().any(|column| holders.contains(&(name, column)))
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

/// A column of this key that no other one has, if there is any, so that `--owner` can choose by it.
fn telling_column<'a>(key: &'a ForeignKey, keys: &[&ForeignKey]) -> &'a str {
    let keys_with = |column: &&String| keys.iter().filter(|other| other.columns.contains(column)).count();
    key.columns.iter().min_by_key(keys_with).map_or("", String::as_str)
}

/// What a column that holds the tenant's key is called, folded: as the known ones are, or after the tenant table.
fn key_names(holders: &HashSet<Place<'_>>) -> HashSet<String> {
    let names = holders.iter().flat_map(|(table, column)| match (folded(table), folded(column)) {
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
