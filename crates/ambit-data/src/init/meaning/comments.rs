//! Finds labels in a column's comment, such as `0 = draft, 1 = paid`.

use regex::regex;

use super::source::Pairs;

pub(super) fn labels(comment: &str) -> Pairs {
    let code_first = regex!(
        r#"(-?\b\d+|\b[A-Z]{1,2})\b['"]?\s*(?:=>?|:|->|-)\s*['"]?(\p{L}[\p{L}_]*(?:[ -][\p{Ll}_]{2,})*)"#
    );
    let label_first = regex!(r"(\p{L}[\p{L}_]*)\s*(?:=>?|:|\()\s*(-?\d+)\b");
    let without_conjunction = |label: &str| regex!(" (?:and|or)$").replace(label, "").into_owned();
    let pairs = Vec::from_iter(
        code_first.captures_iter(comment).map(|it| (it[1].into(), without_conjunction(&it[2]))),
    );
    match pairs.len() {
        0 | 1 => label_first.captures_iter(comment).map(|it| (it[2].into(), it[1].into())).collect(),
        _ => pairs,
    }
}

/// SQLite has no comments on columns, but keeps those of the statement.
pub(super) fn in_create_table<'s>(statement: &'s str, column: &str) -> Option<&'s str> {
    let commented = regex!(r#"(?m)^[\s,]*["`\[]?(\w+)["`\]]?\s.*?(?:--|/\*)(.*)$"#);
    Some(commented.captures_iter(statement).find(|line| &line[1] == column)?.get(2)?.as_str())
}
