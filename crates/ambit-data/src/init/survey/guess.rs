//! What a column's name says about the table that it refers to.

use std::collections::HashMap;

use ambit_core::spelling::folded;

use super::names::{TableIndex, can_join};
use crate::schema::{Column, ForeignKey, Schema, TableInfo, is_among, is_any_tables_key, words};

const USER_ROLES: &str =
    "approver assignee assignedto author createdby creator editor owner reviewer updatedby";
/// With one of these words, the id is another system's.
const EXTERNAL_WORDS: &str = "apple aws discord ext external facebook github gitlab google hubspot legacy old paddle \
    paypal provider remote salesforce shopify slack stripe twilio upstream";

pub(super) struct Guess<'a> {
    pub(super) target: &'a TableInfo,
    pub(super) key: &'a Column,
    /// Whether the column is named after its target, and does not only hint at it.
    pub(super) is_likely: bool,
}

pub(super) struct Guesser<'a> {
    schema: &'a Schema,
    index: &'a TableIndex<'a>,
    /// For each name that has a foreign key somewhere, what it refers to. `None` if that differs between tables.
    declared: HashMap<String, Option<(&'a str, &'a str)>>,
}

/// A name such as `billing_address_id`, in its parts.
struct ColumnName {
    words: Vec<String>,
    /// `billingaddress`.
    stem: String,
    /// `id`.
    suffix: String,
}

impl ColumnName {
    fn of(column: &Column) -> Option<Self> {
        let words = words(&column.name);
        let (stem, suffix) = match &words[..] {
            _ if is_any_tables_key(&column.name)
                || words.iter().any(|word| is_among(word, EXTERNAL_WORDS)) =>
            {
                return None;
            }
            [only] => (only.strip_suffix("id").unwrap_or_default().to_owned(), "id".into()),
            [stem @ .., last] => (stem.concat(), last.clone()),
            [] => return None,
        };
        Some(Self { words, stem, suffix })
    }
}

/// Whether it is named like the id of a row in this database, and is not its own table's key.
pub(super) fn is_named_like_an_id(table: &TableInfo, column: &Column) -> bool {
    ColumnName::of(column).is_some_and(|name| name.words.len() > 1 && is_any_tables_key(&name.suffix))
        && table.primary_key != [column.name.clone()]
}

impl<'a> Guesser<'a> {
    pub(super) fn new(schema: &'a Schema, index: &'a TableIndex<'a>) -> Self {
        let mut declared = HashMap::new();
        for key in schema.tables.iter().flat_map(|table| &table.foreign_keys) {
            if let ([here], [there]) = (&key.columns[..], &key.target_columns[..]) {
                let target = Some((key.target.as_str(), there.as_str()));
                let known = declared.entry(folded(here)).or_insert(target);
                *known = target.filter(|_| *known == target);
            }
        }
        Self { schema, index, declared }
    }

    /// The likeliest comes first.
    pub(super) fn guesses(&self, table: &TableInfo, column: &Column) -> Vec<Guess<'a>> {
        let Some(ColumnName { words, stem, suffix }) = ColumnName::of(column) else { return Vec::new() };
        let index = self.index;
        // `sku`, `email` and `name` are keys in one table, and plain values in the next.
        let is_an_id = is_any_tables_key(&suffix);
        let to = |target: Option<&'a TableInfo>, is_likely| {
            let target = target.filter(|target| target.name != table.name)?;
            let named = [&column.name, &suffix].into_iter().filter_map(|name| target.column(name));
            let keys = named.chain(target.single_key().filter(|_| is_an_id));
            let key = keys.filter(|key| target.is_unique(&[&key.name])).find(|key| can_join(column, key))?;
            Some(Guess { target, key, is_likely })
        };
        let hinted = |target: Option<&'a TableInfo>| {
            let key = target?.single_key().filter(|key| can_join(column, key))?;
            Some(Guess { target: target?, key, is_likely: false })
        };
        let whole = words.concat();
        let role = if is_an_id && !stem.is_empty() { &stem } else { &whole };
        let is_vague = is_among(role, USER_ROLES) || is_among(role, "parent source target item object");
        let is_own_key = table.primary_key == [column.name.clone()];
        let exactly = index.exactly(&stem, table);
        // A table such as `team_users` only joins others, and has a column of this name itself.
        let beside = index
            .beside(&stem, table)
            .filter(|other| exactly.is_none() || other.column(&column.name).is_none());
        // A table such as `user_settings` has `user_id` as its key, and is not what that name refers to.
        let keyed = index.keyed_by(&column.name, table);
        let keyed = keyed
            .filter(|it| !is_own_key && words.len() > 1 && exactly.is_none_or(|named| named.name == it.name));
        let prefixed = index.with_any_prefix(&stem).filter(|_| !is_own_key && !index.has_exactly(&stem));
        let nouns = (1..words.len().saturating_sub(1)).map(|start| words[start..words.len() - 1].concat());
        let after_a_role = nouns.filter_map(|noun| index.exactly(&noun, table)).next();

        let guesses = [
            to(keyed, true),
            to(beside, is_an_id),
            to(exactly, is_an_id),
            self.as_elsewhere(table, column, is_an_id && !is_vague).filter(|_| !is_own_key),
            to(index.users(table).filter(|_| stem == "user"), is_an_id),
            to(prefixed, is_an_id && index.are_all_prefixed()),
            hinted(after_a_role.filter(|_| is_an_id)),
            hinted(self.schema.table(&table.name).filter(|_| role == "parent")),
            hinted(index.users(table).filter(|_| is_among(role, USER_ROLES))),
            hinted(index.exactly(&whole, table).filter(|target| target.name != table.name)),
        ];
        guesses.into_iter().flatten().collect()
    }

    /// In `ledger_lines`, `account_id` may mean `ledger_accounts` and not the tenant.
    pub(super) fn beside(&self, table: &TableInfo, column: &Column) -> Option<Guess<'a>> {
        let target = self.index.beside(&ColumnName::of(column)?.stem, table)?;
        Some(Guess { target, key: target.single_key().filter(|key| can_join(column, key))?, is_likely: true })
    }

    /// What a column of the same name refers to in other tables.
    fn as_elsewhere(&self, table: &TableInfo, column: &Column, is_likely: bool) -> Option<Guess<'a>> {
        let (target, key) = (*self.declared.get(&folded(&column.name))?)?;
        let target = self.schema.table(target).filter(|target| target.name != table.name)?;
        Some(Guess { target, key: target.column(key).filter(|key| can_join(column, key))?, is_likely })
    }

    /// A foreign key to Supabase's `auth.users`, which Ambit's role may not read, is one to `profiles` too.
    pub(super) fn mirror_of(
        &self,
        hidden: &ForeignKey,
        table: &TableInfo,
        column: &Column,
    ) -> Option<Guess<'a>> {
        let target = self.index.users(table).filter(|users| users.name != table.name)?;
        let key = target.single_key().filter(|key| can_join(column, key))?;
        let is_mirror = |own: &ForeignKey| own.target == hidden.target && own.columns == [key.name.clone()];
        target.foreign_keys.iter().any(is_mirror).then_some(Guess { target, key, is_likely: true })
    }
}
