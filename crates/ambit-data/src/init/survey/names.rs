//! Finds tables by the nouns in columns' names.

use std::collections::HashMap;

use ambit_core::spelling::folded;

use crate::{
    schema::{Column, NativeType, Schema, TableInfo, singulars, words},
    value::Kind,
};

const USER_WORDS: &str = "admin employee member person profile staff user";

/// Each table, under every way to end its name. `shop_order_items` is under `item`, `orderitem` and `shoporderitem`.
pub(super) struct TableIndex<'a> {
    by_ending: HashMap<String, Vec<Named<'a>>>,
    by_key: HashMap<String, Vec<&'a TableInfo>>,
    are_all_prefixed: bool,
}

struct Named<'a> {
    table: &'a TableInfo,
    /// The words of its name that come before the noun.
    prefix: Vec<String>,
}

impl<'a> TableIndex<'a> {
    pub(super) fn of(schema: &'a Schema) -> Self {
        let are_all_prefixed = schema.tables.iter().all(|table| table.is_view || table.words().len() > 1);
        let mut index = Self { by_ending: HashMap::new(), by_key: HashMap::new(), are_all_prefixed };
        for table in schema.tables.iter().filter(|table| !table.is_view) {
            let words = table.words();
            for start in 0..words.len() {
                for noun in singulars(&words[start..].concat()) {
                    let named = Named { table, prefix: words[..start].to_vec() };
                    index.by_ending.entry(noun).or_default().push(named);
                }
            }
            if let [key] = &table.primary_key[..] {
                index.by_key.entry(folded(key)).or_default().push(table);
            }
        }
        index
    }

    fn ending_in(&self, noun: &str) -> impl Iterator<Item = &Named<'a>> {
        self.by_ending.get(noun).into_iter().flatten()
    }

    /// Whether every table's name starts with that of an app or module, as in Django.
    pub(super) fn are_all_prefixed(&self) -> bool {
        self.are_all_prefixed
    }

    pub(super) fn has_exactly(&self, noun: &str) -> bool {
        self.ending_in(noun).any(|named| named.prefix.is_empty())
    }

    /// The table whose whole name is this noun. If several schemas have one, it is that in the schema of `from`.
    pub(super) fn exactly(&self, noun: &str, from: &TableInfo) -> Option<&'a TableInfo> {
        let tables = || self.ending_in(noun).filter(|named| named.prefix.is_empty()).map(|named| named.table);
        only(tables())
            .or_else(|| only(tables().filter(|table| table.sql_name.schema == from.sql_name.schema)))
    }

    /// The table that shares a prefix with `from`, as `shop_order` does with `shop_refund`. Django joins words, so
    /// `shop_giftcard` is the `card` of `shop_giftcardcode`.
    pub(super) fn beside(&self, noun: &str, from: &TableInfo) -> Option<&'a TableInfo> {
        let own = from.words();
        let is_beside = |named: &&Named<'_>| {
            !named.prefix.is_empty() && own.starts_with(&named.prefix) && named.table.name != from.name
        };
        let sharing = self.ending_in(noun).filter(is_beside).max_by_key(|named| named.prefix.len());
        let joined = own.concat();
        let starts = joined.rmatch_indices(noun).filter(|(at, _)| *at > 0 && !noun.is_empty());
        let mut leading = starts.filter_map(|(at, _)| self.exactly(&joined[..at + noun.len()], from));
        sharing.map(|named| named.table).or_else(|| leading.find(|table| table.name != from.name))
    }

    /// The only table whose name is one word and then this noun, as Django's `auth_user` is.
    pub(super) fn with_any_prefix(&self, noun: &str) -> Option<&'a TableInfo> {
        only(self.ending_in(noun).filter(|named| named.prefix.len() == 1).map(|named| named.table))
    }

    /// The only other table whose key has this name.
    pub(super) fn keyed_by(&self, column: &str, from: &TableInfo) -> Option<&'a TableInfo> {
        only(self.by_key.get(&folded(column))?.iter().copied().filter(|table| table.name != from.name))
    }

    /// The only table whose name this noun abbreviates, as `org` does `organizations`.
    pub(super) fn abbreviated(&self, noun: &str) -> Option<&'a TableInfo> {
        let longer = self.by_ending.iter().filter(|(name, _)| noun.len() >= 3 && name.starts_with(noun));
        let tables = longer.flat_map(|(_, named)| named).filter(|named| named.prefix.is_empty());
        let mut tables =
            Vec::from_iter(tables.map(|named| named.table).filter(|table| table.words().len() == 1));
        tables.dedup_by_key(|table| &table.name);
        tables.iter().all(|table| table.name == tables[0].name).then(|| tables.pop())?
    }

    /// The app's users. Supabase keeps them in a schema of its own, and apps mirror them as `profiles`.
    pub(super) fn users(&self, from: &TableInfo) -> Option<&'a TableInfo> {
        let django = || self.exactly("authuser", from);
        self.exactly("user", from).or_else(django).or_else(|| self.exactly("profile", from))
    }
}

pub(in crate::init) fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

impl TableInfo {
    pub(in crate::init) fn words(&self) -> Vec<String> {
        words(&self.sql_name.table)
    }

    /// Whether its name ends in one of these nouns, or in the plural of one.
    pub(in crate::init) fn ends_in(&self, nouns: &str) -> bool {
        let names = singulars(&self.words().concat());
        nouns.split_whitespace().any(|noun| names.iter().any(|name| name.ends_with(noun)))
    }

    pub(in crate::init) fn is_of_users(&self) -> bool {
        self.ends_in(USER_WORDS)
    }

    /// Whether its name starts with the other's, as `invoice_lines` does with `invoices`.
    pub(in crate::init) fn is_named_after(&self, other: &Self) -> bool {
        let own = self.words().concat();
        singulars(&other.words().concat()).iter().any(|noun| !noun.is_empty() && own.starts_with(noun))
    }

    pub(in crate::init) fn single_key(&self) -> Option<&Column> {
        match &self.unique_keys.first()?[..] {
            [key] => self.column(key),
            _ => None,
        }
    }

    /// SQLite allows null in a primary key, but no app intends that, so such a column counts as required.
    pub(in crate::init) fn requires(&self, column: &str) -> bool {
        self.column(column).is_some_and(|column| !column.nullable || self.primary_key.contains(&column.name))
    }
}

/// Whether the database can compare the two columns, as a relation must.
pub(in crate::init) fn can_join(column: &Column, key: &Column) -> bool {
    let is_uuid = |column: &Column| column.native == Some(NativeType::Uuid);
    match (column.kind, key.kind) {
        (Kind::Any, _) | (_, Kind::Any) => true,
        (Kind::Integer | Kind::Decimal, Kind::Integer | Kind::Decimal) | (Kind::Bytes, Kind::Bytes) => true,
        (Kind::Text, Kind::Text) => {
            let is_plain = |column: &Column| matches!(column.native, None | Some(NativeType::Text { .. }));
            (is_uuid(column) && is_uuid(key)) || (is_plain(column) && is_plain(key))
        }
        _ => false,
    }
}
