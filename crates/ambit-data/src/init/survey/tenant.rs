//! Turns either form of `--tenant` into the tenant's key, and the names under which other tables hold it.

use std::collections::{BTreeMap, HashSet};

use ambit_core::spelling::folded;

use super::names::TableIndex;
use crate::{
    init::choices::TenantFlag,
    schema::{Column, ForeignKey, Schema, TableInfo, is_any_tables_key, singulars, words},
};

pub(in crate::init) struct TenantKey<'a> {
    /// `None` if the tenants have no table in this database.
    pub(in crate::init) key: Option<(&'a TableInfo, &'a Column)>,
    /// In lower case, and without underscores.
    names: HashSet<String>,
}

impl<'a> TenantKey<'a> {
    pub(super) fn find(flag: &TenantFlag<'a>, schema: &'a Schema, index: &TableIndex<'a>) -> Self {
        let (key, typed) = match *flag {
            TenantFlag::Key(table, column) => (Some(referent(schema, table, column)), None),
            TenantFlag::Column(name) => (key_of_column(name, schema, index), Some(folded(name))),
        };
        let derived = key.into_iter().flat_map(|key| names_of(key, schema, index));
        Self { key, names: derived.chain(typed).collect() }
    }

    /// Whether this is the usual name of a column that holds the tenant, as `account_id` is and `payer_id` is not.
    pub(in crate::init) fn is_its_name(&self, column: &str) -> bool {
        self.names.contains(&folded(column))
    }

    pub(in crate::init) fn is_its_table(&self, name: &str) -> bool {
        self.key.is_some_and(|(table, _)| table.name == name)
    }

    pub(in crate::init) fn is_its_key(&self, reference: &ForeignKey) -> bool {
        self.key.is_some_and(|(table, key)| {
            reference.target == table.name && reference.target_columns == [&*key.name]
        })
    }

    /// The words for a tenant, such as `organization org tenant`.
    pub(in crate::init) fn nouns(&self) -> String {
        let of_table =
            self.key.and_then(|(table, _)| table.words().pop()).into_iter().flat_map(|it| singulars(&it));
        Vec::from_iter(of_table.chain(self.names.iter().map(|name| name.trim_end_matches("id").into())))
            .join(" ")
    }

    /// The flag that names the same tenant again.
    pub(in crate::init) fn flag(&self) -> Option<String> {
        self.key.map(|(table, column)| format!("{}.{}", table.name, column.name))
    }
}

/// Follows foreign keys from a column to the key that it copies.
fn referent<'a>(schema: &'a Schema, table: &'a TableInfo, column: &'a Column) -> (&'a TableInfo, &'a Column) {
    let next = |&(table, column): &(&'a TableInfo, &'a Column)| {
        table.foreign_keys.iter().find_map(|key| {
            let (_, there) = key.pairs().find(|(here, _)| *here == column.name)?;
            let target = schema.table(&key.target).filter(|target| target.name != table.name)?;
            Some((target, target.column(there)?))
        })
    };
    std::iter::successors(Some((table, column)), next)
        .take(schema.tables.len())
        .last()
        .unwrap_or((table, column))
}

/// The key that most columns of this name refer to, or else that of the table which the name suggests.
fn key_of_column<'a>(
    name: &str,
    schema: &'a Schema,
    index: &TableIndex<'a>,
) -> Option<(&'a TableInfo, &'a Column)> {
    let carriers =
        Vec::from_iter(schema.tables.iter().filter_map(|table| Some((table, table.column(name)?))));
    let declared = carriers.iter().filter_map(|&(table, column)| {
        let (target, key) = referent(schema, table, column);
        (target.name != table.name).then_some((&target.name, &key.name))
    });
    if let Some(((table, key), _)) = most_common(declared) {
        let table = schema.table(table)?;
        return Some((table, table.column(key)?));
    }
    let from = carriers.first()?.0;
    let words = words(name);
    let (last, stem) = words.split_last()?;
    let stem = if stem.is_empty() { last.trim_end_matches("id").to_owned() } else { stem.concat() };
    let table = index.exactly(&stem, from).or_else(|| index.with_any_prefix(&stem));
    let table = table.or_else(|| index.abbreviated(&stem))?;
    let mut named = [name, last].into_iter().filter_map(|name| table.column(name));
    Some((table, named.find(|column| table.is_unique(&[&column.name])).or_else(|| table.single_key())?))
}

fn names_of((table, key): (&TableInfo, &Column), schema: &Schema, index: &TableIndex<'_>) -> Vec<String> {
    let table_words = table.words();
    let mut nouns = singulars(&table_words.concat());
    // `accounts_project` is also `project`, and `organizations` is also `org`, unless those are other tables.
    let short = table_words.last().into_iter().flat_map(|last| singulars(last));
    let abbreviation =
        table_words.first().filter(|word| word.starts_with("organi")).map(|_| "org".to_owned());
    nouns.extend(short.chain(abbreviation).chain(["tenant".into()]).filter(|noun| !index.has_exactly(noun)));

    let key_name = folded(&key.name);
    let mut names = Vec::from_iter(nouns.iter().map(|noun| format!("{noun}{key_name}")));
    let is_qualified = nouns.iter().any(|noun| key_name.starts_with(noun)) || words(&key.name).len() > 1;
    if is_qualified && !is_any_tables_key(&key.name) {
        names.push(key_name);
    }
    let declared = schema.referring_to(&table.name).flat_map(|(_, reference)| reference.pairs());
    let declared = declared.filter(|(_, there)| *there == key.name).map(|(here, _)| folded(here));
    let usual = most_common(declared).filter(|(name, count)| *count > 2 && !is_any_tables_key(name));
    names.extend(usual.map(|(name, _)| name));
    names
}

pub(in crate::init) fn most_common<T: Ord>(items: impl Iterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count)
}
