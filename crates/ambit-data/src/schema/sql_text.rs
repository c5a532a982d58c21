//! Searches SQL text for the ways in which it uses a name. These are heuristics, and nothing here parses SQL.

use regex::Regex;

/// Whether the text has the name as a whole word, and not as the name of a table before a dot.
pub(crate) fn mentions(text: &str, name: &str) -> bool {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(is_word)
            && !text[at + name.len()..].starts_with(|next| is_word(next) || next == '.')
    })
}

/// Whether a trigger's source sets the column.
pub(crate) fn assigns(source: &str, column: &str) -> bool {
    matches(source, r"(?:[;,]|\b(?:begin|then|else|set))\s*(?:new\.)?COLUMN\s*:?=", column)
}

/// Whether an expression works on the column's text, as `replace(amount, ',', '')` and `paid = 't'` do.
pub(crate) fn reads_as_text(expression: &str, column: &str) -> bool {
    let before = r"(?:\b(?:replace|[lr]?trim|typeof|substr(?:ing)?|instr|lower|upper|length)\s*\(|\|\||'\s*(?:==?|<>|!=))\s*";
    let after =
        r"\s*(?:\|\||(?:==?|<>|!=|is|is not|when|(?:not )?in\s*\()\s*'|(?:not )?(?:like|glob)\b|as text\b)";
    matches(expression, &format!(r#"{before}COLUMN(?:\W|$)|(?:^|\W)COLUMN{after}"#), column)
}

fn matches(text: &str, pattern: &str, column: &str) -> bool {
    let quoted_or_not = format!(r#"["`\[]?{}["`\]]?"#, regex::escape(column));
    Regex::new(&format!("(?i){}", pattern.replace("COLUMN", &quoted_or_not)))
        .is_ok_and(|found| found.is_match(text))
}
