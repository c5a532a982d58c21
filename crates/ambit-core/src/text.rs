//! Bounding text, and showing it safely.

use std::{borrow::Cow, collections::BTreeSet};

/// A shorter secret is not masked, because the mask would also appear in ordinary words and so reveal it.
pub const MIN_SECRET_BYTES: usize = 6;

/// The longest prefix of at most `max_bytes` that ends on a character.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// At most `max_bytes` of the text, ending in an ellipsis when some is left out.
pub fn abridged(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", prefix(text, max_bytes.saturating_sub('…'.len_utf8()))).into()
}

/// Shortens untrusted text and puts it in backticks, for use inside a message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", printable(&abridged(text, 80)))
}

/// Each word quoted, separated by commas.
pub fn quoted_list<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(", ")
}

/// Such as `1 row` or `2 rows`.
pub fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

/// Escapes line breaks, terminal control characters and bidirectional overrides.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_display_control) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_display_control(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

fn is_display_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Why a secret is easy to guess, if it is short or repetitive. This cannot prove that a secret is random.
pub fn weakness(secret: &str) -> Option<&'static str> {
    const MIN_BYTES: usize = 32;
    /// A random secret of that length almost never repeats eight bytes in a row, or has fewer than eight distinct
    /// bytes.
    const MIN_VARIETY: usize = 8;
    let runs: Vec<_> = secret.as_bytes().windows(MIN_VARIETY).collect();
    if secret.len() < MIN_BYTES {
        Some("is weak: it has fewer than 32 characters")
    } else if BTreeSet::from_iter(secret.bytes()).len() < MIN_VARIETY
        || BTreeSet::from_iter(&runs).len() < runs.len()
    {
        Some("is weak: it repeats itself")
    } else {
        None
    }
}

/// JSON on one line, in which every character that would be invisible shows as an escape. What a person
/// approves must be what they see.
pub fn visible(value: &serde_json::Value) -> String {
    let show = |character: char| match character {
        '"' | '\'' | '\\' => character.to_string(),
        // These count as letters or marks in Unicode, but are drawn as nothing.
        '\u{34f}'
        | '\u{115f}'
        | '\u{1160}'
        | '\u{17b4}'
        | '\u{17b5}'
        | '\u{180b}'..='\u{180f}'
        | '\u{2800}'
        | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{ffa0}'
        | '\u{e0100}'..='\u{e01ef}' => character.escape_unicode().to_string(),
        // After a letter, a combining mark is left as it is.
        _ => format!("a{character}").escape_debug().skip(1).collect(),
    };
    value.to_string().chars().map(show).collect()
}
