//! The SQL that callers may write for SQLite. No function here reads anything but its arguments and the clock.

use sqlparser::dialect::SQLiteDialect;

use super::math;
use crate::schema::{CopiedCorrelation, FunctionKind, Language, NameRules, TableFunction};

pub(super) static LANGUAGE: Language = Language {
    name: "SQLite",
    grammar: &SQLiteDialect {},
    names: NameRules::Loose,
    operators: "+, -, *, /, %, &, |, ~, <<, >>, =, <>, <, <=, >, >=, AND, OR, NOT, ->, ->>, X'', IS, IS NOT, \
        IS NULL, IS NOT NULL, IS TRUE, IS NOT TRUE, IS FALSE, IS NOT FALSE, IS DISTINCT FROM, IS NOT DISTINCT FROM, \
        LIKE, NOT LIKE, GLOB, ||, FILTER, NULLS FIRST, FULL JOIN, UNION, UNION ALL, INTERSECT, EXCEPT",
    functions: &[
        (
            FunctionKind::Scalar,
            "abs char coalesce concat concat_ws format glob hex if ifnull iif instr length like likelihood likely lower \
             ltrim nullif octet_length printf quote replace round rtrim sign soundex substr substring trim typeof unhex \
             unicode unlikely upper date datetime julianday strftime time timediff unixepoch \
             json json_array json_array_length json_extract json_insert json_object json_patch json_quote json_remove \
             json_replace json_set json_type json_valid",
        ),
        (FunctionKind::Scalar, math::SCALAR_FUNCTIONS),
        (FunctionKind::Volatile, "random"),
        (FunctionKind::Aggregate, "count sum total avg min max"),
        (FunctionKind::Aggregate, math::AGGREGATES),
        (FunctionKind::Collecting, "group_concat string_agg json_group_array json_group_object"),
        (
            FunctionKind::Window,
            "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value",
        ),
    ],
    table_functions: &[TableFunction {
        names: TABLE_FUNCTIONS,
        columns: "key value type atom id parent fullkey path",
    }],
    keywords: "current_date current_time current_timestamp",
    collations: "BINARY NOCASE RTRIM",
    cast_type,
    is_costly,
    correlation: CopiedCorrelation::All,
    date_parts: "",
    advice: &[
        ("now getdate curdate", "Use datetime('now') or date('now')."),
        (
            "EXTRACT date_part date_trunc to_char date_format year month day hour",
            "Use strftime(), as in strftime('%Y-%m', …).",
        ),
        ("INTERVAL dateadd date_add date_sub", "Use a modifier, as in date('now', '-3 days')."),
        ("datediff timestampdiff age", "Subtract one julianday() from another."),
        ("greatest least", "Use max(a, b) or min(a, b)."),
        ("left right", "Use substr()."),
        ("position strpos locate", "Use instr()."),
        ("ILIKE", "Use LIKE, which ignores the case of ASCII letters."),
        ("::", "Use CAST(… AS …)."),
        ("ANY ALL", "Use IN, or compare with min() or max()."),
        ("TOP FETCH", "Use LIMIT."),
        ("QUALIFY", "Put the window function in a subquery, and test it with WHERE."),
    ],
    instructions: "Timestamps are text, so compare datetime() of both sides. Use median(x) or percentile_cont(x, 0.9).",
};

pub(super) const TABLE_FUNCTIONS: &str = "json_each json_tree";

/// SQLite accepts any words as a type, and reduces them to an affinity by these rules, in this order.
fn cast_type(words: &str) -> Option<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    Some(match () {
        () if has(&["int"]) => "INTEGER",
        () if has(&["char", "clob", "text"]) => "TEXT",
        () if has(&["blob"]) => "BLOB",
        () if has(&["real", "floa", "doub"]) => "REAL",
        () => "NUMERIC",
    })
}

/// These take time in proportion to the product of two lengths, and SQLite cannot interrupt them.
fn is_costly(operation: &str, literals: &[Option<&str>]) -> bool {
    let is_short = |literal: &Option<&str>| literal.is_some_and(|text| text.len() <= 64);
    match (operation, literals) {
        ("instr" | "replace" | "trim" | "ltrim" | "rtrim" | "unhex" | "json_patch", [_, part, ..])
        | ("like" | "glob", [part, ..]) => !is_short(part),
        _ => false,
    }
}
