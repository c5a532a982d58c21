//! Guesses from a column's name what it is for.

use ambit_core::spelling::folded;

use super::{
    Schema, Trigger,
    column::{Column, NativeType},
    sql_text::{assigns, mentions},
    table::TableInfo,
};
use crate::value::Kind;

const PLURAL_ENDINGS: &[(&str, &str)] = &[
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ves", "f"),
    ("ses", "sis"),
    ("zzes", "z"),
    ("ices", "ex"),
    ("people", "person"),
    ("children", "child"),
    ("criteria", "criterion"),
];
/// Words that mark a reference, as in `inbox_id` and `fk_inbox`.
const REFERENCE_WORDS: &str = "fk guid guids id ids ref uuid uuids";
const WORDS_THAT_END_IN_ID: &str = "acid aid android avoid bid fluid grid hybrid invalid kid liquid mid overpaid \
    paid postpaid prepaid rapid repaid solid underpaid unpaid valid void";
/// Words that mark a reference if the column could hold a key, as in `created_by`.
const ROLE_WORDS: &str = "approver assignee author by creator editor manager owner parent recipient reporter requester reviewer sender";
/// Words that mark a reference after a table's name, as in `inbox_slug`.
const KEY_WORDS: &str = "code handle key no num number pk sku slug";
/// A name such as `updated_at` or `lock_version` has one of these words, and otherwise only those of the next list.
const CHANGE_WORDS: &str = "lastmodified lastupdate modified revision rowversion update updated version";
const BESIDE_CHANGE_WORDS: &str = "at count date datetime last lock number on row time timestamp ts utc";

/// Whether a column seems to refer to a row, although no foreign key says so.
pub(crate) fn looks_like_reference(column: &Column, table: &TableInfo, schema: &Schema) -> bool {
    let unseen = schema.unfollowable_keys.iter().filter(|(from, _)| *from == table.name).map(|(_, key)| key);
    let is_declared = table.foreign_keys.iter().chain(unseen).any(|key| key.columns.contains(&column.name));
    let is_own_key = table.primary_key.contains(&column.name)
        && named_table(&column.name, schema).is_none_or(|named| named.name == table.name);
    if is_declared
        || is_own_key
        || matches!(column.kind, Kind::Boolean | Kind::Date | Kind::Timestamp | Kind::Float)
    {
        return false;
    }
    let words = words(&column.name);
    let (Some(first), Some((last, stem))) = (words.first(), words.split_last()) else { return false };
    let singular = last.trim_end_matches('s');
    let is_marked = (!stem.is_empty()
        && (is_among(first, REFERENCE_WORDS) || is_among(last, REFERENCE_WORDS)))
        || (singular.len() > 2 && singular.ends_with("id") && !is_among(singular, WORDS_THAT_END_IN_ID));

    let others = || schema.tables.iter().filter(|other| other.name != table.name);
    let could_hold_key_of = |other: &TableInfo| {
        column.kind != Kind::Text
            || other.primary_key.iter().any(|key| other.column(key).is_some_and(|key| !key.kind.is_number()))
    };
    let names_a_role = (is_among(singular, ROLE_WORDS) && others().any(could_hold_key_of))
        || (last == "to" && column.kind.is_number());
    let names_a_table = others().any(|other| {
        let ends_in_it =
            |words: &[String]| (0..words.len()).any(|start| is_named(other, &words[start..].concat()));
        let is_key = matches!(&other.primary_key[..], [key] if folded(key) == words.concat());
        let is_its_key = is_key && named_table(&other.primary_key[0], schema).is_some();
        is_its_key
            || (ends_in_it(&words) && could_hold_key_of(other))
            || (ends_in_it(stem) && is_among(last, KEY_WORDS))
    });
    // In a polymorphic association, `owner_type` chooses the table that `owner_id` refers to.
    let has_partner = last == "type"
        && table.column_names().any(|other| !stem.is_empty() && folded(other) == stem.concat() + "id");
    is_marked || names_a_role || names_a_table || has_partner || column.native == Some(NativeType::Uuid)
}

/// The table that a column is named after, as `inbox`, `inbox_id` and `inboxSlug` are after `inboxes`.
pub(crate) fn named_table<'a>(column: &str, schema: &'a Schema) -> Option<&'a TableInfo> {
    let whole = folded(column);
    let words = words(column);
    let without_last = words.split_last().map(|(_, stem)| stem.concat()).unwrap_or_default();
    let stems = [whole.as_str(), whole.strip_suffix("id").unwrap_or_default(), &without_last];
    schema.tables.iter().find(|table| stems.iter().any(|stem| is_named(table, stem)))
}

fn is_named(table: &TableInfo, noun: &str) -> bool {
    let name = folded(table.name.rsplit('.').next().unwrap_or_default());
    !noun.is_empty() && singulars(&name).iter().any(|singular| singular == noun)
}

/// The word itself, and each noun that it could be the plural of.
pub(crate) fn singulars(word: &str) -> Vec<String> {
    let stems = PLURAL_ENDINGS
        .iter()
        .filter_map(|(plural, singular)| Some(word.strip_suffix(plural)?.to_owned() + singular));
    [word.to_owned()].into_iter().chain(stems).collect()
}

/// Whether the name is one that any table could give its key, such as `id`.
pub(crate) fn is_any_tables_key(name: &str) -> bool {
    is_among(&name.to_ascii_lowercase(), "guid id uuid")
}

impl Schema {
    /// Whether a trigger sets this column, to record when or how often its row has changed.
    pub(crate) fn is_bookkeeping(&self, table: &str, column: &str) -> bool {
        let table = table.to_lowercase();
        let bare = table.rsplit('.').next().unwrap_or_default();
        let sets_it = |trigger: &Trigger| {
            (trigger.table == table || mentions(&trigger.source, bare)) && assigns(&trigger.source, column)
        };
        looks_like_bookkeeping(column) && self.triggers.iter().any(sets_it)
    }
}

/// Whether a column seems to record when or how often its row has changed, and nothing else.
fn looks_like_bookkeeping(column: &str) -> bool {
    let telling =
        Vec::from_iter(words(column).into_iter().filter(|word| !is_among(word, BESIDE_CHANGE_WORDS)));
    matches!(&telling[..], [only] if is_among(only, CHANGE_WORDS))
}

pub(crate) fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// `APIKeyHash` and `api_key_hash` give the same three words.
pub(crate) fn words(name: &str) -> Vec<String> {
    let characters: Vec<_> = name.chars().collect();
    let mut spaced = String::new();
    for (position, &character) in characters.iter().enumerate() {
        let follows_lower = position > 0 && characters[position - 1].is_lowercase();
        let precedes_lower = characters.get(position + 1).is_some_and(|next| next.is_lowercase());
        if character.is_uppercase() && (follows_lower || precedes_lower) {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
    }
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    let words = words.map(|word| word.trim_end_matches(|last: char| last.is_ascii_digit()));
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}
