//! Finds the sequences that a write would use without a grant.
//!
//! PostgreSQL checks a sequence's grants only when it is used, and a rollback does not give the value back. So this
//! module runs nothing. It reads the SQL that the write would cause to run (column defaults, functions, triggers and
//! rules) and looks for `nextval`, `currval` and `setval`.
//!
//! It cannot see a name that is computed at run time, a name that only a function's own `search_path` resolves, or
//! a function in a language other than SQL and PL/pgSQL.

use std::{collections::HashSet, sync::LazyLock};

use ambit_engine::RowOperation;
use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::json;

use super::wire;
use super::wire::Client;
use crate::{
    execute::Result,
    schema::TableName,
    sql::{parameter, sql},
    value::Cell,
};

/// The most pieces of SQL that are read for one write.
const MAX_LOOKUPS: usize = 100;

const IDENTIFIER: &str = r#"(?:[\p{L}_][\w$]*|"[^"]+")"#;

static COLUMN: LazyLock<Regex> = LazyLock::new(|| pattern(IDENTIFIER));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"('[^']*')|--[^\n]*|/\*.*?\*/"));
static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?<name>NAME)\s*\("));
static SEQUENCE_CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?<action>nextval|currval|setval)[\s(]+'(?<name>NAME)'\s*[:,)]"));
static WRITE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?<action>insert|update|delete)\s+(?:into\s+|from\s+)?(?:only\s+)?(?<name>NAME)(?:\s+as\s+\w+)?\s*(?:\((?<columns>[^()]*)\)\s*(?:values|select|with|overriding|\()|(?<defaults>default\s+values))?",
    )
});

/// The parts of a text that some calls skip. In doubt it matches too much, so that no valid write is refused.
static CONDITIONAL: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r"^.*\bexception\s+when\b.*",
        r"\bif\b.*\breturn\b.*\bend\s+if\b.*",
        r"\bif\b.*\bend\s+if\b",
        r"\bloop\b.*\bend\s+loop\b",
        r"\bcase\b(?:.*\bend\s+case|[^;]*\bend)\b",
        r"\bcoalesce\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)",
        r"\b(?:on\s+conflict|when\s+(?:not\s+)?matched)\b[^;]*",
    ];
    pattern(&parts.join("|"))
});

/// `EXPLAIN` prints an identity column's next value in this form, without a cast. It needs no grant.
static IDENTITY_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"nextval\('[^']*'\)"));

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    let name = [IDENTIFIER, r"(?:\.", IDENTIFIER, ")?"].concat();
    Regex::new(&["(?is)", &text.replace("NAME", &name)].concat()).expect("the pattern is valid")
}

#[derive(PartialEq)]
pub(super) struct MissingGrant {
    /// As `GRANT` would name it, such as `USAGE ON SEQUENCE invoices_id_seq TO ambit`.
    pub(super) grant: String,
    /// False if only some calls need it, as inside an `IF`.
    pub(super) is_certain: bool,
}

/// A table, function or sequence that a piece of SQL uses.
#[derive(Serialize)]
pub(super) struct Mention {
    /// `insert`, `update`, `delete`, `call`, or the name of a sequence function.
    action: String,
    /// As SQL writes it, with any quotes and schema.
    name: String,
    /// The columns that an `INSERT` sets. `None` if it does not list them.
    columns: Option<Vec<String>>,
    is_certain: bool,
}

impl Mention {
    pub(super) fn of_row_write(table: &TableName, operation: RowOperation, columns: &[&String]) -> Self {
        let action = match operation {
            RowOperation::Create => "insert",
            RowOperation::Update => "update",
            RowOperation::Delete => "delete",
        };
        let columns = columns.iter().copied().cloned().collect();
        Self { action: action.into(), name: table.quoted(), columns: Some(columns), is_certain: true }
    }

    /// `plan` is the output of `EXPLAIN VERBOSE`, in which views and defaults are already expanded.
    pub(super) fn all_in_plan(plan: &str) -> Vec<Self> {
        Self::all_in(&IDENTITY_VALUE.replace_all(plan, ""), true)
    }

    pub(super) fn all_in(sql: &str, is_certain: bool) -> Vec<Self> {
        let sql = COMMENT.replace_all(sql, "$1 ");
        let conditional = Vec::from_iter(CONDITIONAL.find_iter(&sql).map(|part| part.range()));
        let mention = |found: Captures<'_>| {
            let start = found.get_match().start();
            let listed = found.name("columns").map(|list| COLUMN.find_iter(list.as_str()));
            let listed = listed.map(|names| names.map(|name| unquoted(name.as_str())).collect());
            Self {
                action: found.name("action").map_or("call", |action| action.as_str()).to_lowercase(),
                name: found["name"].into(),
                columns: listed.or(found.name("defaults").map(|_| Vec::new())),
                is_certain: is_certain && !conditional.iter().any(|part| part.contains(&start)),
            }
        };
        [&SEQUENCE_CALL, &WRITE, &CALL]
            .iter()
            .flat_map(|kind| kind.captures_iter(&sql))
            .map(mention)
            .collect()
    }
}

fn unquoted(name: &str) -> String {
    if name.starts_with('"') { name.trim_matches('"').into() } else { name.to_ascii_lowercase() }
}

/// Follows the mentions through the system catalogs. Without a `role`, it checks the transaction's own.
pub(super) async fn missing_grants(
    client: &Client,
    role: Option<&str>,
    mentions: Vec<Mention>,
) -> Result<Vec<MissingGrant>> {
    let mut pending = vec![(mentions, parameter(role))];
    let mut seen = HashSet::new();
    let mut missing = Vec::new();
    for _ in 0..MAX_LOOKUPS {
        let Some((mentions, role)) = pending.pop() else { break };
        let lookup =
            sql!(include_str!("sequences.sql"), mentions = parameter(&*json!(mentions).to_string()), role);
        for row in wire::query(client, &lookup).await? {
            let [Cell::Text(kind), Cell::Text(text), Cell::Text(role), Cell::Integer(certain)] = &row[..]
            else {
                continue;
            };
            let is_certain = *certain == 1;
            if !seen.insert((text.clone(), role.clone(), is_certain)) {
                continue;
            }
            if kind == "sql" {
                let mentions = Mention::all_in(text, is_certain);
                pending.extend((!mentions.is_empty()).then(|| (mentions, parameter(role.as_str()))));
            } else {
                missing.push(MissingGrant { grant: format!("{text} TO {role}"), is_certain });
            }
        }
    }
    Ok(missing)
}
