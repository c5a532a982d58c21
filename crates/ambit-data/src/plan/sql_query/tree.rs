//! A caller's query, with only the constructs that are allowed and with every name resolved.
//!
//! It keeps the caller's parentheses, and printing adds none around an operator. So the database applies its own
//! precedence, even where the parser's differs.

use std::{ops::Range, sync::Arc};

use super::refusal::Position;
use crate::{
    catalog::Table,
    schema::{Column, FunctionKind, Operator, TypeName},
    value::{Code, Labels, Numeral},
};

/// An alias or column as the printed statement names it. It is unique wherever it can be seen.
pub(crate) type Name = Arc<str>;

#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub(crate) is_recursive: bool,
    pub(crate) with: Vec<Cte>,
    pub(crate) body: Body,
    pub(crate) order_by: Vec<Ordering>,
    pub(crate) limit: Option<Expr>,
    pub(crate) offset: Option<Expr>,
    pub(crate) with_ties: bool,
}

/// A query of `WITH`. It is printed under its number, so that it cannot take the place of a real table.
#[derive(Debug, Clone)]
pub(crate) struct Cte {
    pub(crate) number: usize,
    pub(crate) columns: Vec<Name>,
    pub(crate) is_materialized: Option<bool>,
    pub(crate) query: Query,
}

#[derive(Debug, Clone)]
pub(crate) enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Nested(Box<Query>),
    /// `UNION`, `INTERSECT` or `EXCEPT`.
    Compound(Box<Body>, Operator, Box<Body>),
}

#[derive(Debug, Clone)]
pub(crate) struct Select {
    /// The expressions of `DISTINCT ON`. For a plain `DISTINCT` there are none.
    pub(crate) distinct: Option<Vec<Expr>>,
    pub(crate) outputs: Vec<(Expr, Name)>,
    pub(crate) from: Vec<FromItem>,
    pub(crate) relations: Vec<Relation>,
    pub(crate) join_conditions: Vec<JoinCondition>,
    pub(crate) filter: Option<Expr>,
    pub(crate) group_by: Vec<Expr>,
    pub(crate) with_rollup: bool,
    pub(crate) having: Option<Expr>,
    pub(crate) windows: Vec<(Name, Window)>,
}

#[derive(Debug, Clone)]
pub(crate) enum FromItem {
    /// A position in [`Select::relations`].
    Relation(usize),
    Join(Box<Join>),
    Nested(Box<FromItem>),
}

#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub(crate) left: FromItem,
    pub(crate) kind: JoinKind,
    pub(crate) right: FromItem,
    /// A position in [`Select::join_conditions`].
    pub(crate) condition: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Cross,
}

#[derive(Debug, Clone)]
pub(crate) struct JoinCondition {
    pub(crate) test: Expr,
    /// The relations whose rows the join drops if they fail the test. An outer join keeps the others.
    pub(crate) filtered: Range<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub(crate) alias: Name,
    /// The list of columns after the alias, if there is one.
    pub(crate) columns: Vec<(Name, Option<TypeName>)>,
    pub(crate) source: Source,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Entity(EntityRows),
    Cte(usize),
    /// A recursive query's reference to itself.
    PreviousStep(usize),
    Subquery {
        is_lateral: bool,
        query: Box<Query>,
    },
    Function {
        call: Box<Call>,
        with_ordinality: bool,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct EntityRows {
    pub(crate) table: Arc<Table>,
    /// The fields that the query uses.
    pub(crate) fields: Vec<(Name, Arc<Column>)>,
    pub(crate) early_tests: Vec<EarlyTest>,
}

/// A copy of one of the caller's tests that cannot fail, and so may run before the rows are confined.
#[derive(Debug, Clone)]
pub(crate) struct EarlyTest {
    pub(crate) name: Name,
    pub(crate) column: Arc<Column>,
    pub(crate) test: Test,
}

#[derive(Debug, Clone)]
pub(crate) enum Test {
    /// The column, the operator and then this value.
    ValueLast(Operator, Expr),
    /// The order is kept, because in SQLite the left operand's collation decides.
    ValueFirst(Expr, Operator),
    OneOf(Vec<Expr>),
    HasCode(Vec<Code>),
}

#[derive(Debug, Clone)]
pub(crate) enum Expr {
    Column(ColumnRef),
    /// An alias in the select list.
    Output(Name, Option<Arc<Column>>),
    /// A whole row of the relation with this alias.
    Row(Name),
    Literal(Literal, Position),
    /// A value without parentheses, such as `current_date`, or the unit in `timestampdiff(day, …)`.
    Keyword(&'static str),
    Nested(Box<Expr>),
    Prefix(Operator, Box<Expr>),
    Postfix(Box<Expr>, Operator),
    Binary(Box<Expr>, Operator, Box<Expr>),
    /// Operands with `||` between them.
    Concat {
        operands: Vec<Expr>,
        is_costly: bool,
    },
    Like(Box<Like>),
    /// `ANY (…)` or `ALL (…)`, after an operator.
    Quantified(Operator, Box<Expr>),
    Between {
        value: Box<Expr>,
        is_negated: bool,
        low: Box<Expr>,
        high: Box<Expr>,
    },
    InList {
        value: Box<Expr>,
        is_negated: bool,
        list: Vec<Expr>,
    },
    /// A scalar subquery, or the operand of `IN`, `EXISTS` or `ANY`.
    Subquery(Box<Query>, Option<Arc<Column>>),
    ArrayOfRows(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Cast(Box<Expr>, TypeName),
    Collate(Box<Expr>, &'static str),
    AtTimeZone(Box<Expr>, Box<Expr>),
    Extract(&'static str, Box<Expr>),
    /// MySQL's `INTERVAL n DAY`, which is no value of its own.
    Interval(Box<Expr>, &'static str),
    Call(Box<Call>),
    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    Subscript(Box<Expr>, Box<Expr>),
    Slice {
        value: Box<Expr>,
        from: Option<Box<Expr>>,
        to: Option<Box<Expr>>,
    },
    /// `ROLLUP`, `CUBE` or `GROUPING SETS`.
    Grouping(Operator, Vec<Vec<Expr>>),
    /// The integer that a label stands for.
    CodeOf(Box<Expr>, Arc<Labels>),
    /// The label that this field gives an integer.
    LabelOf(Box<Expr>, Arc<Column>),
    /// A member of a row or array that has this many. It fails if the whole could grow too large.
    Member(Box<Expr>, usize),
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnRef {
    pub(crate) relation: Name,
    pub(crate) name: Name,
    /// The field whose values it holds, if that is known.
    pub(crate) origin: Option<Arc<Column>>,
    /// Whether it is a field of an entity that is read straight from a table, which cannot fail.
    pub(crate) is_stored: bool,
    pub(crate) at: Position,
}

#[derive(Debug, Clone)]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Number(Numeral),
    Text(String),
    Bytes(Vec<u8>),
}

/// `LIKE`, `ILIKE` or `GLOB`, or the negation of one.
#[derive(Debug, Clone)]
pub(crate) struct Like {
    pub(crate) value: Expr,
    pub(crate) operator: Operator,
    pub(crate) pattern: Expr,
    pub(crate) escape: Option<Expr>,
    /// Whether matching is sure to be quick, and not to fail.
    pub(crate) is_harmless: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    pub(crate) kind: FunctionKind,
    pub(crate) is_distinct: bool,
    /// Whether it is written `f(*)`.
    pub(crate) has_star: bool,
    pub(crate) arguments: Vec<Expr>,
    pub(crate) named_arguments: Vec<(Name, Expr)>,
    pub(crate) order_by: Vec<Ordering>,
    /// Of MySQL's `group_concat`.
    pub(crate) separator: Option<Vec<u8>>,
    pub(crate) within_group: Vec<Ordering>,
    pub(crate) filter: Option<Expr>,
    pub(crate) over: Option<Over>,
    /// See [`crate::schema::Language::is_costly`].
    pub(crate) is_costly: bool,
    pub(crate) at: Position,
}

#[derive(Debug, Clone)]
pub(crate) enum Over {
    Named(Name),
    Window(Box<Window>),
}

#[derive(Debug, Clone)]
pub(crate) struct Window {
    pub(crate) base: Option<Name>,
    pub(crate) partition_by: Vec<Expr>,
    pub(crate) order_by: Vec<Ordering>,
    pub(crate) frame: Option<Frame>,
}

#[derive(Debug, Clone)]
pub(crate) struct Frame {
    pub(crate) unit: &'static str,
    pub(crate) start: Bound,
    pub(crate) end: Bound,
}

/// An end of a frame. Without an expression it is unbounded.
#[derive(Debug, Clone)]
pub(crate) enum Bound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following(Option<Expr>),
}

#[derive(Debug, Clone)]
pub(crate) struct Ordering {
    pub(crate) by: Expr,
    pub(crate) is_descending: bool,
    pub(crate) nulls_first: Option<bool>,
}

impl Query {
    /// The same query, without any rows after these.
    pub(crate) fn limited_to(&self, rows: u64) -> Self {
        let own = self.limit.as_ref().map(|limit| limit.literal_text()?.parse::<u64>().ok());
        match own {
            // The database is left to refuse a limit that is no number.
            Some(None) => self.clone(),
            own => {
                let rows = own.flatten().map_or(rows, |own| own.min(rows));
                Self {
                    limit: Some(Expr::Literal(Literal::Number(rows.into()), Position::START)),
                    ..self.clone()
                }
            }
        }
    }
}

impl Test {
    pub(crate) fn values(&self) -> &[Expr] {
        match self {
            Self::ValueLast(_, value) | Self::ValueFirst(value, _) => std::slice::from_ref(value),
            Self::OneOf(values) => values,
            Self::HasCode(_) => &[],
        }
    }
}

impl Body {
    /// The name of its first column, unless that is a column of `VALUES`.
    pub(super) fn first_name(&self) -> Option<&Name> {
        match self {
            Self::Select(select) => select.outputs.first().map(|(_, name)| name),
            Self::Nested(query) => query.body.first_name(),
            Self::Compound(left, ..) => left.first_name(),
            Self::Values(_) => None,
        }
    }
}

impl Call {
    /// The arguments of which it returns one, if it is a function such as `coalesce`.
    pub(super) fn choices(&self) -> &[Expr] {
        match self.name {
            "coalesce" | "ifnull" | "nullif" => &self.arguments,
            "iif" | "if" => self.arguments.get(1..).unwrap_or_default(),
            _ => &[],
        }
    }
    pub(super) fn new(name: &'static str, kind: FunctionKind, arguments: Vec<Expr>, at: Position) -> Self {
        Self {
            name,
            kind,
            is_distinct: false,
            has_star: false,
            arguments,
            named_arguments: Vec::new(),
            order_by: Vec::new(),
            separator: None,
            within_group: Vec::new(),
            filter: None,
            over: None,
            is_costly: false,
            at,
        }
    }
}

impl Expr {
    pub(crate) fn without_parentheses(&self) -> &Self {
        if let Self::Nested(inner) = self { inner.without_parentheses() } else { self }
    }

    pub(crate) fn as_literal(&self) -> Option<&Literal> {
        if let Self::Literal(literal, _) = self.without_parentheses() { Some(literal) } else { None }
    }

    /// The text of a string, or the digits of a number.
    pub(crate) fn literal_text(&self) -> Option<&str> {
        match self.as_literal()? {
            Literal::Text(text) => Some(text),
            Literal::Number(number) => Some(number.as_str()),
            Literal::Null | Literal::Boolean(_) | Literal::Bytes(_) => None,
        }
    }

    /// The field whose values it gives unchanged, if that is known.
    pub(crate) fn origin(&self) -> Option<&Arc<Column>> {
        const PICKS_A_VALUE: [&str; 8] =
            ["min", "max", "any_value", "first_value", "last_value", "nth_value", "lag", "lead"];
        match self.without_parentheses() {
            Self::Column(ColumnRef { origin, .. }) | Self::Output(_, origin) | Self::Subquery(_, origin) => {
                origin.as_ref()
            }
            Self::LabelOf(_, column) => Some(column),
            Self::Member(value, _) => value.origin(),
            Self::Case { branches, otherwise, .. } => {
                labelled_origin(branches.iter().map(|(_, result)| result).chain(otherwise.as_deref()))
            }
            Self::Call(call) if !call.choices().is_empty() => labelled_origin(call.choices().iter()),
            Self::Call(call) if PICKS_A_VALUE.contains(&call.name) => {
                let picks_among_rows =
                    call.arguments.len() == 1 || (call.over.is_some() && call.arguments.len() == 2);
                call.arguments.first().filter(|_| picks_among_rows)?.origin()
            }
            _ => None,
        }
    }
}

/// The labelled field, if each of these values is that field, one of its codes or labels, or null.
fn labelled_origin<'e>(values: impl Iterator<Item = &'e Expr>) -> Option<&'e Arc<Column>> {
    let values = Vec::from_iter(values.map(|value| (value.as_literal(), value.origin())));
    let column = values.iter().find_map(|(_, origin)| *origin)?;
    let labels = column.labels.as_ref()?;
    let fits = |(literal, origin): &(Option<&Literal>, Option<&Arc<Column>>)| match literal {
        Some(Literal::Null) => true,
        Some(Literal::Text(text)) => labels.code(text).is_ok(),
        _ => *origin == Some(column),
    };
    values.iter().all(fits).then_some(column)
}
