//! The SQL that callers may write for a database: its grammar, its rules for names, and its allowlists.
//!
//! An allowlist is a constant, with spaces or commas between its entries. A lookup returns the list's own text, so
//! that nothing a caller typed is ever printed as SQL.

use std::fmt;

use regex::regex;
use sqlparser::{dialect::Dialect, keywords::ALL_KEYWORDS};

pub struct Language {
    pub(crate) name: &'static str,
    pub(crate) grammar: &'static (dyn Dialect + Sync),
    pub(crate) names: NameRules,
    /// Operators and other constructs, as SQL spells them, with commas between them.
    pub(crate) operators: &'static str,
    pub(crate) functions: &'static [(FunctionKind, &'static str)],
    pub(crate) table_functions: &'static [TableFunction],
    /// Values that are written without parentheses, such as `current_date`.
    pub(crate) keywords: &'static str,
    pub(crate) collations: &'static str,
    /// The type that a cast names, from its words in lower case.
    pub(crate) cast_type: fn(&str) -> Option<&'static str>,
    /// Whether a function or operator could use too much time or memory on long values. It gets the text of each
    /// operand that is a literal. Such a call is printed with a check, which repeats its operands.
    pub(crate) is_costly: fn(&str, &[Option<&str>]) -> bool,
    pub(crate) correlation: CopiedCorrelation,
    /// The units of `EXTRACT`, and on MySQL of `INTERVAL`.
    pub(crate) date_parts: &'static str,
    /// Functions and constructs of other databases, with what to write instead.
    pub(crate) advice: &'static [(&'static str, &'static str)],
    /// What a model should know before it writes a query.
    pub(crate) instructions: &'static str,
}

/// Which tests that use a column of an outer query are copied behind an entity's barrier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CopiedCorrelation {
    All,
    /// The database turns a correlated `EXISTS` into a join, which it cannot do once the test has been copied.
    OutsideExists,
    /// A subquery in `FROM` cannot see an outer query.
    None,
}

/// How a database finds what a name refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NameRules {
    /// The SQL standard's, as PostgreSQL has them: an unquoted name is folded to lower case.
    Standard,
    /// SQLite's: case never matters, any clause sees the select's aliases and all of its tables, and a quoted name that
    /// is no column may be a string.
    Loose,
    /// MySQL's: the standard's scopes, but case never matters, and the clauses after `WHERE` see the select's aliases.
    MySql,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FunctionKind {
    /// It gives the same result throughout a statement.
    Scalar,
    Volatile,
    Aggregate,
    /// An aggregate whose result grows with its rows, such as `string_agg`.
    Collecting,
    Window,
    SetReturning,
}

/// Functions that may stand in `FROM`.
pub(crate) struct TableFunction {
    pub(crate) names: &'static str,
    /// Empty if there is one column, which is named after the function or its alias.
    pub(crate) columns: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Operator(pub(crate) &'static str);

/// A type that a value is cast to.
#[derive(Debug, Clone)]
pub(crate) struct TypeName {
    pub(crate) name: &'static str,
    /// Such as the precision and scale of `numeric(10, 2)`.
    pub(crate) modifiers: Vec<i64>,
    pub(crate) is_array: bool,
}

impl Language {
    pub(crate) fn operator(&self, typed: &str) -> Option<Operator> {
        self.operators.split(',').map(str::trim).find(|known| *known == typed).map(Operator)
    }

    pub(crate) fn function(&self, typed: &str) -> Option<(&'static str, FunctionKind)> {
        self.functions.iter().find_map(|(kind, names)| Some((listed(names, typed)?, *kind)))
    }

    pub fn function_names(&self) -> impl Iterator<Item = &'static str> {
        self.functions.iter().flat_map(|(_, names)| names.split_whitespace())
    }

    pub(crate) fn table_function(&self, typed: &str) -> Option<(&'static str, &TableFunction)> {
        self.table_functions.iter().find_map(|function| Some((listed(function.names, typed)?, function)))
    }

    /// As a person would write it: in quotes, unless those are needless.
    pub(crate) fn written_name(&self, name: &str) -> String {
        let is_keyword = name != "id" && ALL_KEYWORDS.contains(&name.to_uppercase().as_str());
        if regex!("^[a-z_][a-z0-9_]*$").is_match(name) && !is_keyword {
            return name.into();
        }
        let quote = if self.grammar.is_delimited_identifier_start('"') { "\"" } else { "`" };
        [quote, &name.replace(quote, &quote.repeat(2)), quote].concat()
    }

    pub(crate) fn written_text(&self, text: &str) -> String {
        let backslash = if self.grammar.supports_string_literal_backslash_escape() { r"\\" } else { r"\" };
        format!("'{}'", text.replace('\'', "''").replace('\\', backslash))
    }

    pub(crate) fn advice_for(&self, typed: &str) -> Option<&'static str> {
        self.advice.iter().find(|(names, _)| listed(names, typed).is_some()).map(|(_, advice)| *advice)
    }
}

impl fmt::Debug for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The word of the list that is spelled like this, in any case.
pub(crate) fn listed(list: &'static str, typed: &str) -> Option<&'static str> {
    list.split_ascii_whitespace().find(|known| known.eq_ignore_ascii_case(typed))
}

/// The operation of putting a value into a row or an array, as [`Language::is_costly`] is asked about it.
pub(crate) const MEMBER: &str = "member";
