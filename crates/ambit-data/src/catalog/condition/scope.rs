//! Finds the tables of a condition's subqueries, and the column that a name means.

use std::collections::HashMap;

use sqlparser::tokenizer::{Token, Word};

use super::tokens::{Node, levels};
use crate::schema::{Column, Schema, TableInfo};

const ENDS_FROM: &str = "select where group having order limit offset fetch window union intersect except";
const FOLLOWS_A_TABLE: &str = "on using join inner left right full cross natural where group having order limit offset \
    fetch window union intersect except";

/// The tables of one query. The outermost scope has the entity's own table.
#[derive(Default)]
pub(super) struct Scope<'a> {
    /// Each under the name that the query knows it by.
    pub(super) tables: Vec<(&'a str, &'a TableInfo)>,
    /// Whether it also reads from something whose columns are not known, such as a function or a `WITH` query.
    has_unknown_source: bool,
}

pub(super) struct Names<'a> {
    schema: &'a Schema,
    with_queries: Vec<&'a str>,
    pub(super) scopes: Vec<Scope<'a>>,
    /// The tables in `FROM` clauses, each under the byte at which its name ends.
    pub(super) table_at: HashMap<usize, &'a TableInfo>,
    /// Whether any scope has had one.
    pub(super) has_unknown_source: bool,
}

impl<'a> Names<'a> {
    pub(super) fn new(schema: &'a Schema, own: &'a TableInfo, condition: &'a [Node]) -> Self {
        let defines = |nodes: &'a [Node]| match nodes {
            [name, keyword, _] | [keyword, name, _] if keyword.is("with recursive") => name.name(),
            [name, keyword, next]
                if keyword.is("as") && (next.group().is_some() || next.is("not materialized")) =>
            {
                name.name()
            }
            [name, columns, keyword] if keyword.is("as") && columns.group().is_some() => name.name(),
            _ => None,
        };
        let defined = levels(condition).into_iter().flat_map(|level| level.windows(3)).filter_map(defines);
        let own = Scope { tables: vec![(&own.sql_name.table, own)], has_unknown_source: false };
        let with_queries = defined.flatten().map(|word| word.value.as_str()).collect();
        Self { schema, with_queries, scopes: vec![own], table_at: HashMap::new(), has_unknown_source: false }
    }

    /// Begins the scope of the subquery that these nodes are.
    pub(super) fn enter(&mut self, query: &'a [Node]) {
        let mut scope = Scope::default();
        self.add_sources(query, false, &mut scope);
        self.has_unknown_source |= scope.has_unknown_source;
        self.scopes.push(scope);
    }

    fn add_sources(&mut self, nodes: &'a [Node], mut is_in_from: bool, scope: &mut Scope<'a>) {
        let mut expects_source = is_in_from;
        for (position, node) in nodes.iter().enumerate() {
            if expects_source && !node.is("only lateral") {
                expects_source = false;
                self.add_source(&nodes[position..], scope);
            } else if node.is("from") && !nodes[..position].last().is_some_and(|before| before.is("distinct"))
            {
                (is_in_from, expects_source) = (true, true);
            } else if node.is(ENDS_FROM) {
                is_in_from = false;
            } else {
                expects_source |= is_in_from && (node.is("join") || node.symbol() == Some(&Token::Comma));
            }
        }
    }

    fn add_source(&mut self, nodes: &'a [Node], scope: &mut Scope<'a>) {
        let [source, rest @ ..] = nodes else { return };
        if let Some(joined) = source.group().filter(|inner| !is_query(inner)) {
            return self.add_sources(joined, true, scope);
        }
        let is_call = rest.first().and_then(Node::group).is_some();
        let Some(table) = source.name().filter(|_| !is_call).and_then(|name| self.table(name)) else {
            scope.has_unknown_source = true;
            return;
        };
        let alias = rest.iter().find(|node| !node.is("as")).filter(|node| !node.is(FOLLOWS_A_TABLE));
        let alias =
            alias.and_then(|alias| alias.name()?.first()).map_or(&table.sql_name.table, |word| &word.value);
        scope.tables.push((alias, table));
        self.table_at.insert(source.bytes.end, table);
    }

    fn table(&self, name: &[Word]) -> Option<&'a TableInfo> {
        match name {
            [only] if self.with_queries.iter().any(|defined| defined.eq_ignore_ascii_case(&only.value)) => {
                None
            }
            [only] => self.schema.table(&only.value),
            _ => {
                let is_named =
                    |table: &&TableInfo| table.sql_name.parts().eq(name.iter().map(|word| &word.value));
                self.schema.tables.iter().find(is_named)
            }
        }
    }

    /// The column that the name means here, with the position of its scope. `None` if that is not certain.
    pub(super) fn column(&self, node: &Node) -> Option<(usize, &'a TableInfo, &'a Column)> {
        let (name, qualifiers) = node.name()?.split_last()?;
        for (depth, scope) in self.scopes.iter().enumerate().rev() {
            let is_meant =
                |alias: &str| qualifiers.last().is_none_or(|table| table.value.eq_ignore_ascii_case(alias));
            let mut meant = scope.tables.iter().filter(|(alias, _)| is_meant(alias));
            match meant.find_map(|(_, table)| Some((depth, *table, table.column(&name.value)?))) {
                None if !scope.has_unknown_source || !qualifiers.is_empty() => {}
                found => return found,
            }
        }
        None
    }
}

pub(super) fn is_query(nodes: &[Node]) -> bool {
    nodes.first().is_some_and(|first| first.is("select with values"))
}
