//! Guesses from a column's name whether it is safe to offer. The operator reviews the result, so a column is left out
//! in case of doubt.

use super::samples::Samples;
use crate::{
    schema::{Column, NativeType, Schema, TableInfo, is_among, looks_like_reference, words},
    value::Kind,
};

const SECRET_WORDS: &[&str] = &[
    "authorization",
    "bearer",
    "ciphertext",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "cvc",
    "cvv",
    "digest",
    "encrypted",
    "hashed",
    "hashes",
    "hmac",
    "jwt",
    "mnemonic",
    "otp",
    "pass",
    "passcode",
    "pem",
    "pin",
    "pw",
    "pwd",
    "salt",
    "secrets",
    "totp",
];
/// These also count at the end of a longer word, as in `apitoken`.
const SECRET_ENDINGS: &[&str] = &["apikey", "hash", "privatekey", "privkey", "secret", "secretkey", "token"];
const SECRET_PARTS: &[&str] = &["password", "passwd", "passphrase"];
/// A `key` that is text is a secret, unless it identifies a row or one of these words comes before it.
const HARMLESS_KEYS: &[&str] = &[
    "blob",
    "cache",
    "external",
    "feature",
    "file",
    "foreign",
    "group",
    "idempotency",
    "image",
    "issue",
    "lookup",
    "object",
    "partition",
    "project",
    "public",
    "setting",
    "sort",
    "storage",
    "translation",
];
/// Any other `key` or `code` is harmless, unless one of these words comes before it.
const KINDS_OF_KEY: &[&str] = &[
    "2fa",
    "access",
    "activation",
    "api",
    "app",
    "auth",
    "backup",
    "client",
    "confirmation",
    "encryption",
    "factor",
    "invite",
    "licence",
    "license",
    "master",
    "mfa",
    "private",
    "recovery",
    "reset",
    "security",
    "session",
    "signing",
    "ssh",
    "stripe",
    "verification",
    "webhook",
];
const IDENTIFIER_WORDS: &[&str] = &["guid", "id", "uuid"];

/// Text with one of these words in its name is commonly a document.
const DOCUMENT_WORDS: &str =
    "config configs configuration headers json metadata params payload preferences settings";
/// A table with one of these words in its name is about people, or how they sign in.
const PRIVATE_TABLE_WORDS: &str = "account admin audit auth authentication authenticator cache contact credential \
    customer device employee event identitie identity invitation invite job key log login member membership message \
    mfa notification oauth otp password people person profile queue reset secret session staff token totp user \
    verification webhook";
const PERSONAL_WORDS: &str = "birth birthday email expires ip payload phone ssn user";

pub(super) fn fields<'a>(table: &'a TableInfo, samples: &Samples) -> impl Iterator<Item = &'a Column> {
    table.columns.iter().filter(move |column| why_withheld(column, table, samples).is_none())
}

pub(super) fn withheld<'a>(
    table: &'a TableInfo,
    samples: &Samples,
) -> impl Iterator<Item = (&'a Column, &'static str)> {
    table.columns.iter().filter_map(move |column| Some((column, why_withheld(column, table, samples)?)))
}

fn why_withheld(column: &Column, table: &TableInfo, samples: &Samples) -> Option<&'static str> {
    let words = words(&column.name);
    let is_named_so = words.last().is_some_and(|last| is_among(last, DOCUMENT_WORDS))
        || matches!(&words[..], [.., side, last] if last == "body" && is_among(side, "request response"));
    let is_document = match (column.kind, &column.native) {
        (_, Some(NativeType::Array(of))) => *of == Kind::Json,
        (Kind::Json, _) => true,
        (Kind::Text | Kind::Bytes | Kind::Any, _) => {
            is_named_so || samples.holds_documents(table, &column.name)
        }
        _ => false,
    };
    match (is_secret(column, table), is_document) {
        (true, _) => Some("it looks like a secret"),
        (_, true) => Some(
            "it holds documents, such as JSON, which may have secrets inside; list it in `fields` if not",
        ),
        _ => None,
    }
}

/// Why a field of a writable table is left out of `writable`. The schema is given only if the table has tenants.
pub(super) fn why_not_writable(
    column: &Column,
    table: &TableInfo,
    schema: Option<&Schema>,
) -> Option<&'static str> {
    let is_foreign = table.foreign_keys.iter().any(|key| key.columns.contains(&column.name));
    if table.primary_key.contains(&column.name) && table.defaulted.contains(&column.name) && !is_foreign {
        return Some("the database chooses it");
    }
    schema.is_some_and(|schema| looks_like_reference(column, table, schema)).then_some(
        "it looks like a reference; declare its relation, or list it in `not_references`, and then in `writable`",
    )
}

/// Whether the table's rows seem to be about particular people. `init` never suggests sharing such a table.
pub(super) fn is_private(table: &TableInfo) -> bool {
    let is_personal = |column: &Column| words(&column.name).iter().any(|word| is_among(word, PERSONAL_WORDS));
    let mut names =
        table.foreign_keys.iter().map(|key| &key.target).chain([&table.name]).flat_map(|name| words(name));
    names.any(|word| is_among(word.trim_end_matches('s'), PRIVATE_TABLE_WORDS))
        || table.columns.iter().any(|column| is_secret(column, table) || is_personal(column))
}

/// Whether the name is one that any table could give its key, such as `id`.
pub(super) fn is_any_tables_key(name: &str) -> bool {
    IDENTIFIER_WORDS.iter().any(|word| word.eq_ignore_ascii_case(name))
}

/// Whether the column holds text that people wrote, as opposed to an identifier.
pub(super) fn is_worth_searching(column: &Column, table: &TableInfo) -> bool {
    column.kind == Kind::Text
        && matches!(column.native, None | Some(NativeType::Text { .. }))
        && !words(&column.name).last().is_some_and(|word| IDENTIFIER_WORDS.contains(&word.as_str()))
        && !table.foreign_keys.iter().any(|key| key.columns.contains(&column.name))
}

fn is_secret(column: &Column, table: &TableInfo) -> bool {
    let table_words = words(table.name.trim_end_matches(['s', 'S']));
    let mut words = words(&column.name);
    let keys = table.unique_keys.iter().take(1).chain(table.foreign_keys.iter().map(|key| &key.columns));
    if let [.., kind, last] = words.as_slice()
        && last == "key"
        && matches!(column.kind, Kind::Text | Kind::Bytes | Kind::Json | Kind::Any)
        && !HARMLESS_KEYS.contains(&kind.as_str())
        && !keys.flatten().any(|name| *name == column.name)
    {
        return true;
    }
    // In a table `api_keys`, a column `key` or `value` holds an API key.
    if matches!(words.as_slice(), [only] if ["key", "value"].contains(&only.as_str())) {
        words = table_words.into_iter().chain(["key".into()]).collect();
    }
    let is_secret_at = |position: usize| {
        let word = words[position].as_str();
        let before = position.checked_sub(1).map(|before| words[before].as_str());
        SECRET_WORDS.contains(&word)
            || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
            || SECRET_PARTS.iter().any(|part| word.contains(part))
            || (word == "tokens" && !column.kind.is_number())
            || (["key", "keys", "code", "codes"].contains(&word)
                && before.is_some_and(|kind| KINDS_OF_KEY.contains(&kind)))
            || [(Some("key"), "material"), (Some("seed"), "phrase")].contains(&(before, word))
    };
    match column.kind {
        Kind::Boolean | Kind::Date | Kind::Timestamp => false,
        // For a number, only the last word counts: `pin` is a secret, and `token_count` is not.
        Kind::Integer | Kind::Float | Kind::Decimal => words.len().checked_sub(1).is_some_and(is_secret_at),
        Kind::Text | Kind::Json | Kind::Bytes | Kind::Any => (0..words.len()).any(is_secret_at),
    }
}
