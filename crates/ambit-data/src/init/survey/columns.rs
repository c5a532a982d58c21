//! Guesses from a column's name and values whether it is safe to offer. The operator reviews the result, so a column is
//! left out in case of doubt.

use regex::regex;

use super::samples::Sampler;
use crate::{
    schema::{Column, NativeType, TableInfo, is_among, is_any_tables_key, words},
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
    "dkim",
    "dsn",
    "encrypted",
    "hashed",
    "hashes",
    "hmac",
    "jwt",
    "mnemonic",
    "nonce",
    "otp",
    "pass",
    "passcode",
    "pem",
    "pin",
    "pw",
    "pwd",
    "salt",
    "secrets",
    "ssn",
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
    "invitation",
    "invite",
    "licence",
    "license",
    "master",
    "mfa",
    "private",
    "recovery",
    "redeem",
    "reset",
    "security",
    "session",
    "signing",
    "ssh",
    "stripe",
    "verification",
    "webhook",
];
/// These words make a secret together. Whoever has the address of a webhook can post to it.
const SECRET_PAIRS: &[(&str, &str)] = &[
    ("connection", "string"),
    ("database", "url"),
    ("key", "material"),
    ("magic", "link"),
    ("seed", "phrase"),
    ("session", "data"),
    ("webhook", "url"),
];

/// Text with one of these words in its name is commonly a document.
const DOCUMENT_WORDS: &str =
    "config configs configuration headers json metadata params payload preferences settings";
/// A table with one of these words in its name is about people, or how they sign in.
const PRIVATE_TABLE_WORDS: &str = "account admin attachment audit auth authentication authenticator blob cache config \
    contact credential customer device email employee event file identitie identity invitation invite job key log login \
    media member membership message mfa notification oauth otp password people person profile queue reset secret \
    session setting staff token totp upload user verification version webhook";
/// In such a table, a column `value` holds whatever the app has been configured with.
const SETTINGS_TABLE_WORDS: &str =
    "channel config configuration env integration option preference setting variable";
/// Random values under these names identify something, and open nothing.
const PUBLIC_RANDOM_WORDS: &str = "checksum commit etag fingerprint revision sha sid slug uid version";
const PERSONAL_WORDS: &str = "birth birthday email expires ip payload phone ssn user";

pub(super) async fn why_withheld(
    column: &Column,
    table: &TableInfo,
    sampler: Sampler<'_>,
) -> Option<&'static str> {
    const DOCUMENTS: &str =
        "it holds documents, such as JSON, which may have secrets inside; list it in `fields` if not";
    if is_secret(column, table) {
        return Some("it looks like a secret");
    }
    let words = words(&column.name);
    let is_named_so = words.last().is_some_and(|last| is_among(last, DOCUMENT_WORDS))
        || (words == ["value"] && table.ends_in(SETTINGS_TABLE_WORDS))
        || matches!(&words[..], [.., side, last] if last == "body" && is_among(side, "request response"));
    match (column.kind, &column.native) {
        (_, Some(NativeType::Array(of))) => (*of == Kind::Json).then_some(DOCUMENTS),
        (Kind::Json, _) => Some(DOCUMENTS),
        (Kind::Text | Kind::Bytes | Kind::Any, _) if is_named_so => Some(DOCUMENTS),
        (Kind::Text | Kind::Bytes | Kind::Any, None) | (_, Some(NativeType::Text { .. })) => {
            let values = sampler.starts(table, &column.name).await;
            // One pasted key does not make a column of messages a secret.
            if values.iter().filter(|value| is_secret_value(value)).count() * 10 > values.len() {
                return Some("its values look like secrets");
            }
            let is_an_id = words
                .last()
                .is_some_and(|last| is_any_tables_key(last) || is_among(last, PUBLIC_RANDOM_WORDS))
                || table.primary_key.contains(&column.name)
                || table.foreign_keys.iter().any(|key| key.columns.contains(&column.name));
            if !is_an_id && values.iter().filter(|value| is_random(value)).count() * 2 > values.len() {
                return Some("its values are long and random, as those of a secret are");
            }
            values.iter().any(|value| is_document(value)).then_some(DOCUMENTS)
        }
        _ => None,
    }
}

/// Recognizes a password's hash, a private key, a JWT, well-known API keys and a URL with a password or token.
fn is_secret_value(text: &str) -> bool {
    regex!(
        r"(?x) ^(?: \$(?:2[abxy]|argon2\w*|scrypt|[156y])\$ | (?:pbkdf2|argon2|bcrypt|scrypt)\w*[$:]
            | -----BEGIN[A-Z\ ]*\ PRIVATE | eyJ[\w-]{10} | (?:[sr]k_(?:live|test)|whsec|gh[opsu]|github_pat)_\w{8}
            | (?:sk|xox[abpr]|glpat)-[\w-]{16} | AKIA[A-Z0-9]{16} | \w+://[^/:@\s]*:[^/@\s]+@
            | https://(?:hooks\.slack\.com|discord\.com/api/webhooks)/ | https?://\S*[?&]\w*(?:token|secret|api_?key)= )"
    )
    .is_match(text)
}

/// A long hexadecimal number, or a word in which letters of both cases and digits take turns.
fn is_random(text: &str) -> bool {
    let turns = regex!("[0-9][A-Za-z]|[a-z][A-Z0-9]").find_iter(text).count();
    let has_both_cases = text.contains(char::is_uppercase) && text.contains(char::is_lowercase);
    regex!("^[0-9a-fA-F]{32,}$").is_match(text)
        || (regex!(r"^[\w+/=-]{16,}$").is_match(text) && has_both_cases && turns * 6 >= text.len())
}

/// Recognizes a JSON object or a list of them, even inside a string, YAML as Rails writes it, and PHP's serialization.
fn is_document(text: &str) -> bool {
    let compact = text.replace(|character: char| character.is_whitespace() || character.is_ascii_digit(), "");
    ["{\"", "{}", "[{", "\"{\\\"", "a::{", "O::\""].iter().any(|start| compact.starts_with(start))
        || text.starts_with("---\n")
        || text.starts_with("--- ")
}

/// Whether the table's rows seem to be about particular people. `init` never suggests sharing such a table.
pub(in crate::init) fn is_private(table: &TableInfo) -> bool {
    let is_personal = |column: &Column| words(&column.name).iter().any(|word| is_among(word, PERSONAL_WORDS));
    let mut names =
        table.foreign_keys.iter().map(|key| &key.target).chain([&table.name]).flat_map(|name| words(name));
    names.any(|word| is_among(word.trim_end_matches('s'), PRIVATE_TABLE_WORDS))
        || table.columns.iter().any(|column| is_secret(column, table) || is_personal(column))
}

/// Whether the column holds text that people wrote, as opposed to an identifier.
pub(in crate::init) fn is_worth_searching(column: &Column, table: &TableInfo) -> bool {
    column.kind == Kind::Text
        && matches!(column.native, None | Some(NativeType::Text { .. }))
        && !words(&column.name).last().is_some_and(|word| is_any_tables_key(word))
        && !table.foreign_keys.iter().any(|key| key.columns.contains(&column.name))
}

/// Whether the table holds sessions or tokens, or is a framework's own.
pub(in crate::init) fn is_internal(table: &TableInfo) -> bool {
    let frameworks =
        "ar_internal_metadata cache cache_locks django_content_type failed_jobs job_batches password_resets";
    holds_credentials(table) || table.name.ends_with("migrations") || is_among(&table.name, frameworks)
}

fn holds_credentials(table: &TableInfo) -> bool {
    match &words(table.name.trim_end_matches(['s', 'S']))[..] {
        [.., last] if last == "token" => true,
        [last] => last == "session",
        [.., kind, last] => last == "session" && is_among(kind, "auth django login oauth user web"),
        [] => false,
    }
}

fn is_secret(column: &Column, table: &TableInfo) -> bool {
    let table_words = words(table.name.trim_end_matches(['s', 'S']));
    let mut words = words(&column.name);
    // Whoever knows the id of a session or a token can use it.
    if holds_credentials(table)
        && !column.kind.is_number()
        && is_among(&words.concat(), "id sid sessionid sessionkey key code")
    {
        return true;
    }
    // A random `code` is made so that nobody can guess it.
    if words == ["code"]
        && column.native == Some(NativeType::Uuid)
        && !table.primary_key.contains(&column.name)
    {
        return true;
    }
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
            || before.is_some_and(|before| SECRET_PAIRS.contains(&(before, word)))
    };
    match column.kind {
        Kind::Boolean | Kind::Date | Kind::Timestamp => false,
        // For a number, only the last word counts: `pin` is a secret, and `token_count` is not.
        Kind::Integer | Kind::Float | Kind::Decimal => words.len().checked_sub(1).is_some_and(is_secret_at),
        Kind::Text | Kind::Json | Kind::Bytes | Kind::Any => (0..words.len()).any(is_secret_at),
    }
}
