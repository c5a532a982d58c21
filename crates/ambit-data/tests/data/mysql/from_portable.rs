//! Rewrites the set-up of the shared tests, which SQLite and PostgreSQL both take, for MySQL.

use regex::{Captures, regex};

/// As in SQLite, the set-up may leave references to rows that do not exist.
pub(crate) fn script(sql: &str) -> String {
    let rules = [
        (regex!(r"ANALYZE;"), ""),
        (regex!(r"\\"), r"\\"),
        (regex!(r"(?i)\b(text|varchar)([ ,);]|$)"), "varchar(255)$2"),
        (regex!(r"(?i)\btimestamp\b"), "datetime(6)"),
        (regex!(r"(?i)\bnumeric([,)])"), "decimal(12, 4)$1"),
        (regex!(r"(?i)\bserial\b"), "integer AUTO_INCREMENT"),
        (regex!(r"RENAME (\w+) TO (\w+)"), "RENAME COLUMN $1 TO $2"),
    ];
    let sql =
        rules.iter().fold(quote_reserved_words(sql), |sql, (from, to)| from.replace_all(&sql, *to).into());
    // MySQL ignores `REFERENCES` after a column.
    let foreign_key = |found: &Captures<'_>| {
        let key = found.get(4).map_or("(id)", |columns| columns.as_str());
        format!("{}{}, FOREIGN KEY ({}) REFERENCES {} {key}", &found[1], &found[2], &found[1], &found[3])
    };
    let sql = regex!(r#"([\w"]+)((?: \w+(?:\(\d+\))?)+?) REFERENCES ([\w"`]+)(?: ?(\(\w+\)))?"#)
        .replace_all(&sql, foreign_key);
    format!("SET foreign_key_checks = 0, sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES'; {sql}")
}

pub(crate) fn quote_reserved_words(sql: &str) -> String {
    regex!(r"\blines\b").replace_all(sql, "`$0`").into()
}
