//! Searches SQL text for the ways in which it uses a name. These are heuristics, and nothing here parses SQL.

use regex::Regex;

use super::table::TableInfo;

/// Whether the text has the name as a whole word, and not as the name of a table before a dot.
pub(crate) fn mentions(text: &str, name: &str) -> bool {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(is_word)
            && !text[at + name.len()..].starts_with(|next| is_word(next) || next == '.')
    })
}

/// Every column of the table that an expression's text could mean. `None` if it has a subquery.
pub(crate) fn columns_mentioned(expression: &str, table: &TableInfo) -> Option<Vec<String>> {
    let text = expression.to_lowercase();
    let words =
        Vec::from_iter(text.split(|character: char| !character.is_alphanumeric() && character != '_'));
    let reads_whole_row = words.contains(&table.sql_name.table.to_lowercase().as_str());
    let unquoted = text.replace(['"', '`'], "");
    let is_read =
        |name: &&str| reads_whole_row || unquoted.contains(&name.to_lowercase().replace(['"', '`'], ""));
    let has_subquery = words.iter().any(|word| ["select", "table"].contains(word));
    (!has_subquery).then(|| table.column_names().filter(is_read).map(Into::into).collect())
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
