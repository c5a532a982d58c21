//! Finds what each placeholder of a condition is compared with.

use std::sync::Arc;

use indexmap::IndexMap;
use sqlparser::tokenizer::Token;

use super::{
    model::{CallerValue, Condition, Part, Test},
    scope::{Names, is_query},
    tokens::{self, Node, NodeKind, levels},
};
use crate::{
    catalog::declared::DeclaredTable,
    schema::{Column, Language, NativeType, OperatorSql, Schema, Storage, TableInfo},
    value::Kind,
};

/// These bind less tightly than a comparison, so one lies between two of them.
const SEPARATORS: &str = "and or select where on having case when then else end from join inner full cross natural \
    group order by limit offset fetch union intersect except";
/// After any other word, a parenthesis holds a function's arguments.
const BEFORE_A_GROUP: &str =
    "and or not in exists any all some select from join on where having as using union";

const UNTYPED: &str = "Ambit cannot tell the type of a placeholder here; compare it with a column, as in \
    `owner_id = {caller.user}` or `team_id IN ({caller.attributes.teams})`, or write `CAST({…} AS TYPE)`";

struct Parser<'a> {
    text: &'a OperatorSql,
    names: Names<'a>,
    /// For each subquery's table, the columns that are tested for equality. For the entity's own table, only those that
    /// are compared with the caller.
    tested: IndexMap<(usize, &'a str), (&'a TableInfo, Vec<&'a String>)>,
}

impl Condition {
    /// The error says what is wrong with the text. Only the database can tell whether it is valid SQL.
    pub(crate) fn parse(
        text: &OperatorSql,
        own: &TableInfo,
        schema: &Schema,
        language: &Language,
    ) -> Result<Self, String> {
        let nodes = tokens::read(text.as_str(), language)?;
        let mut parser = Parser { text, names: Names::new(schema, own, &nodes), tested: IndexMap::new() };
        let parts = parser.sequence(&nodes, false)?;

        let levels = levels(&nodes);
        let all = || levels.iter().copied().flatten();
        let mentions = |name: &str| {
            all().filter_map(Node::name).flatten().any(|word| word.value.eq_ignore_ascii_case(name))
        };
        let tables =
            schema.tables.iter().filter(|table| table.name == own.name || mentions(&table.sql_name.table));
        let needs_stored_row = all().any(|node| match node.name() {
            Some([only]) => {
                only.value == own.sql_name.table && !parser.names.table_at.contains_key(&node.bytes.end)
            }
            name => name.is_some_and(|words| words.len() > 2),
        });
        let own_columns = own.columns.iter().chain(&own.unsupported).map(|column| &column.name);
        let may_fail = levels.iter().any(|level| may_fail(level));
        let queried =
            parser.names.table_at.values().map(|table| (!table.is_view).then(|| table.name.clone()));
        let is_opaque = parser.names.has_unknown_source
            || levels.iter().any(|level| calls_unknown_function(level, language));
        Ok(Self {
            text: text.clone(),
            queried_tables: queried.collect::<Option<_>>().filter(|_| !is_opaque),
            parts,
            tables: tables.map(|table| DeclaredTable::of(table, mentions).in_a_condition()).collect(),
            own_columns: (!needs_stored_row)
                .then(|| own_columns.filter(|name| mentions(name)).cloned().collect()),
            unindexed: parser.unindexed(),
            uses_tenant: all().any(|node| node.placeholder() == Some(&CallerValue::Tenant)),
            may_fail,
            is_monotonic: !may_fail && !all().any(|node| node.is("not is isnull case except all")),
        })
    }
}

/// Comparisons and logic cannot fail. A subquery that stands for one value can, if it finds several.
fn may_fail(nodes: &[Node]) -> bool {
    nodes.iter().enumerate().any(|(position, node)| {
        let before = nodes[..position].last();
        match &node.kind {
            NodeKind::Name(_) => node.is("like ilike similar glob regexp match"),
            NodeKind::Placeholder(_) => false,
            NodeKind::Group(inner) if is_query(inner) => {
                !before.is_some_and(|word| word.is("in exists from join as"))
            }
            NodeKind::Group(_) => is_call(before),
            NodeKind::Other(Token::Number(..) | Token::SingleQuotedString(_) | Token::Comma) => false,
            NodeKind::Other(Token::Mul) => !before.is_some_and(|word| word.is("select")),
            NodeKind::Other(symbol) => comparison(symbol).is_none(),
        }
    })
}

fn calls_unknown_function(nodes: &[Node], language: &Language) -> bool {
    nodes.array_windows().any(|[name, arguments]| {
        let is_built_in = name.is("cast")
            || matches!(name.name(), Some([only]) if language.function(&only.value).is_some());
        arguments.group().is_some() && is_call(Some(name)) && !is_built_in
    })
}

fn is_call(before_group: Option<&Node>) -> bool {
    before_group.is_some_and(|node| node.name().is_some() && !node.is(BEFORE_A_GROUP))
}

fn comparison(symbol: &Token) -> Option<Test> {
    Some(match symbol {
        Token::Eq | Token::DoubleEq => Test::Equal,
        Token::Neq => Test::NotEqual,
        Token::Lt => Test::Less,
        Token::LtEq => Test::LessOrEqual,
        Token::Gt => Test::Greater,
        Token::GtEq => Test::GreaterOrEqual,
        _ => return None,
    })
}

/// The operand, test and value of an expression that compares something with one placeholder.
fn test_of(nodes: &[Node]) -> Option<(&[Node], Test, &CallerValue)> {
    fn listed(list: &Node) -> Option<&CallerValue> {
        if let [only] = list.group()? { only.placeholder() } else { None }
    }
    let test = |node: &Node| comparison(node.symbol()?);
    let found = match nodes {
        [operand @ .., sign, value] if let Some(value) = value.placeholder() => (operand, test(sign)?, value),
        [operand @ .., not, word, list] if not.is("not") && word.is("in") => {
            (operand, Test::NotEqual, listed(list)?)
        }
        [operand @ .., word, list] if word.is("in") => (operand, Test::Equal, listed(list)?),
        [operand @ .., sign, any, list] if let Some(value) = listed(list).filter(|_| any.is("any")) => {
            (operand, test(sign).filter(|test| *test == Test::Equal)?, value)
        }
        [value, sign, operand @ ..] => (operand, test(sign)?.mirrored(), value.placeholder()?),
        _ => return None,
    };
    let is_whole =
        |operand: &[Node]| !operand.is_empty() && !operand.iter().any(|node| node.is("is any all some"));
    Some(found).filter(|(operand, ..)| is_whole(operand))
}

impl<'a> Parser<'a> {
    /// The contents of a pair of parentheses, or the whole condition.
    fn sequence(&mut self, nodes: &'a [Node], is_arguments: bool) -> Result<Vec<Part>, String> {
        if is_query(nodes) {
            self.names.enter(nodes);
        }
        let mut parts = Vec::new();
        let mut start = 0;
        for (position, node) in nodes.iter().enumerate() {
            let pending = &nodes[start..position];
            let count = |keyword| pending.iter().filter(|node| node.is(keyword)).count();
            let is_separator = match node {
                _ if node.is("not") => pending.is_empty(),
                _ if node.is("and") => count("between") == count("and"),
                _ if node.is("from") => count("distinct") == 0 || count("is") == 0,
                _ if node.is("left right") => {
                    nodes.get(position + 1).is_some_and(|next| next.is("join outer"))
                }
                _ => node.is(SEPARATORS) || node.symbol() == Some(&Token::Comma),
            };
            if is_separator {
                parts.extend(self.expression(pending, is_arguments)?);
                parts.push(self.as_written(node));
                start = position + 1;
            }
        }
        parts.extend(self.expression(&nodes[start..], is_arguments)?);
        if is_query(nodes) {
            self.names.scopes.pop();
        }
        Ok(parts)
    }

    fn expression(&mut self, nodes: &'a [Node], is_argument: bool) -> Result<Vec<Part>, String> {
        let Some((operand, test, value)) = test_of(nodes) else {
            self.note_equality(nodes);
            return (0..nodes.len()).map(|position| self.part(nodes, position, is_argument)).collect();
        };
        let column = match self.type_of(operand) {
            Some(column) => column,
            None if matches!(test, Test::Equal | Test::NotEqual) => Column::untyped("", Kind::Text).into(),
            None => return Err(UNTYPED.into()),
        };
        if let ([name], Test::Equal) = (operand, test) {
            self.note_tested(name, 0);
        }
        Ok(vec![Part::Test { operand: self.expression(operand, false)?, column, test, value: value.clone() }])
    }

    fn part(&mut self, nodes: &'a [Node], position: usize, is_argument: bool) -> Result<Part, String> {
        let (before, node, after) = (nodes[..position].last(), &nodes[position], &nodes[position + 1..]);
        let as_text = || Some(Column::untyped("", Kind::Text).into());
        let is_text_operator =
            |node: &Node| node.is("like ilike") || node.symbol() == Some(&Token::StringConcat);
        let column = match (&node.kind, after) {
            (NodeKind::Group(inner), _) => {
                return self.sequence(inner, is_call(before)).map(Part::Parenthesized);
            }
            (NodeKind::Name(_), _) if let Some(table) = self.names.table_at.get(&node.bytes.end) => {
                return Ok(Part::Table(table.sql_name.clone()));
            }
            (NodeKind::Name(_) | NodeKind::Other(_), _) => return Ok(self.as_written(node)),
            (_, [next, ..]) if next.is("is as") || next.symbol() == Some(&Token::DoubleColon) => as_text(),
            _ if before.into_iter().chain(after.first()).any(is_text_operator) => as_text(),
            (_, [.., word, list]) if before.is_none() && word.is("in any") => {
                Some(self.type_of_items(list).ok_or(UNTYPED)?)
            }
            // The function's own declaration gives the type.
            (_, []) if is_argument && before.is_none() => None,
            _ => return Err(UNTYPED.into()),
        };
        Ok(Part::Value(node.placeholder().ok_or(UNTYPED)?.clone(), column))
    }

    fn as_written(&self, node: &Node) -> Part {
        Part::Sql(self.text.slice(node.bytes.clone()))
    }

    /// `None` unless the expression is a column or a literal.
    fn type_of(&self, expression: &[Node]) -> Option<Arc<Column>> {
        let [node] = expression else { return None };
        let literal = |kind| Column { storage: Storage::Number, ..Column::untyped("", kind) };
        Some(Arc::new(match node.symbol() {
            Some(Token::Number(digits, _)) if digits.parse::<i64>().is_ok() => literal(Kind::Integer),
            Some(Token::Number(..)) => literal(Kind::Decimal),
            Some(Token::SingleQuotedString(_)) => Column::untyped("", Kind::Text),
            _ if node.is("true false") => literal(Kind::Boolean),
            _ => self.names.column(node)?.2.clone(),
        }))
    }

    /// The type of the first item after `IN` or `ANY`: in a list, a subquery or an array.
    fn type_of_items(&mut self, list: &'a Node) -> Option<Arc<Column>> {
        let nodes = list.group()?;
        let first = nodes.iter().position(|node| !node.is("select distinct"))?;
        if is_query(nodes) {
            self.names.enter(nodes);
        }
        let column = self.type_of(&nodes[first..=first]);
        if is_query(nodes) {
            self.names.scopes.pop();
        }
        column.map(|column| match column.native {
            Some(NativeType::Array(kind)) => {
                Column { native: Some(NativeType::Opaque), ..Column::untyped("", kind) }.into()
            }
            _ => column,
        })
    }

    fn note_equality(&mut self, expression: &[Node]) {
        if let [left, sign, right] = expression
            && (sign.is("in") || sign.symbol().and_then(comparison) == Some(Test::Equal))
        {
            [left, right].into_iter().for_each(|side| self.note_tested(side, 1));
        }
    }

    /// Records a column that an index could find rows by, unless its scope lies outside `min_depth`.
    fn note_tested(&mut self, name: &Node, min_depth: usize) {
        if let Some((depth, table, column)) =
            self.names.column(name).filter(|(depth, ..)| *depth >= min_depth)
        {
            self.tested.entry((depth, &table.name)).or_insert((table, Vec::new())).1.push(&column.name);
        }
    }

    /// The entity's own rows are found by their tenant first, so there a column may be anywhere in an index.
    fn unindexed(&self) -> Vec<(String, String)> {
        let lacking = self.tested.iter().filter_map(|((depth, _), (table, columns))| {
            let indexed = if *depth == 0 { &table.in_an_index } else { &table.indexed };
            let is_served = table.is_view
                || columns.iter().any(|name| indexed.contains(name) || table.indexed.contains(name));
            Some((table.name.clone(), (*columns.first()?).clone())).filter(|_| !is_served)
        });
        lacking.collect()
    }
}
