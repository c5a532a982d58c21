//! Masks secrets in log lines. Ambit logs none itself, but a tool's message or a library's error might hold one.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

pub(super) const MASK: &str = "[redacted]";
const NAMES: &str =
    "password|passwd|secret|token|api[_-]?key|private[_-]?key|authorization|credential|cookie";

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is legal")
}

/// Whether a field or variable of this name is likely to hold a secret.
pub fn looks_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i-u){NAMES}|_key$")));
    NAME.is_match(name)
}

/// Masks whatever looks like a secret. The patterns' capture groups are the context that is kept.
pub fn redacted(text: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let assigned = format!(
            r#"((?i-u:{NAMES})[a-zA-Z_]*["']?\s*[=:]\s*)(?:"[^"]*"|(?i-u:bearer |basic )?[^\s,;&]+)"#
        );
        let bearer = r"((?i-u:bearer) )[A-Za-z0-9._~+/=-]{16,}";
        let in_url = r"(://[^/\s:@]*:)[^/\s]+(@)";
        let by_shape = r"eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*|ambit_sk_[0-9a-f]+";
        pattern(&[&assigned, bearer, in_url, by_shape].join("|"))
    });
    if !SECRET.is_match(text) {
        return text.into();
    }
    SECRET.replace_all(text, |kept: &Captures<'_>| {
        let [name, scheme, user, at] =
            [1, 2, 3, 4].map(|group| kept.get(group).map_or("", |text| text.as_str()));
        [name, scheme, user, MASK, at].concat()
    })
}
