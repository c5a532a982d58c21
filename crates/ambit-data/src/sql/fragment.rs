//! SQL as typed pieces, so that a run-time string cannot become SQL text by accident.
//!
//! A value is held where it appears in the statement. Parameters are numbered only in [`Syntax::render`], from left
//! to right, so their order is right even for an engine whose placeholders have no numbers.

use std::{
    collections::HashMap,
    fmt::Write,
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::{Serialize, Serializer};

use crate::{
    plan::Position,
    schema::{Operator, OperatorSql, TableName},
    value::{Format, Numeral, RawValue},
};

/// Builds a [`Fragment`] from a constant template, as `format!` builds a string.
///
/// Each `{name}` takes the argument of that name, which must be a [`SqlPart`]. The template has no other braces.
macro_rules! sql {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($template:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        // This makes the compiler check that the template's names and the arguments match.
        let _ = format_args!(concat!($template) $(, $name = "")*);
        $crate::sql::fragment::Fragment::from_template(
            &$crate::sql::fragment::Template { text: $template, names: &[$(stringify!($name)),*] },
            [$($crate::sql::fragment::SqlPart::to_fragment(&sql!(@value $name $($value)?))),*],
        )
    }};
}
pub(crate) use sql;

/// A statement, or any part of one. It is cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Fragment(Piece);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Piece {
    Text(&'static str),
    /// A number that Ambit chooses, such as the position of a column.
    Number(i64),
    Numeral(Arc<Numeral>),
    Identifier(Arc<str>),
    /// Stands before a table's name that has no schema. See [`Syntax::render_in`].
    OwnSchema,
    Parameter(Arc<RawValue>),
    /// A parameter that has one number wherever a clone of it appears.
    SharedParameter(Arc<RawValue>),
    OperatorSql(Arc<OperatorSql>),
    CastType(CastType),
    /// Prints nothing, and says which part of a caller's query comes next.
    Mark(Mark),
    /// It has a fragment for each of the template's names.
    Filled(&'static Template, Arc<[Fragment]>),
    Sequence(Arc<[Fragment]>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Template {
    pub(crate) text: &'static str,
    pub(crate) names: &'static [&'static str],
}

/// A type to cast to, which each engine has its own name for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CastType {
    Text,
    Integer,
    Decimal,
}

/// All marks are equal, so that the same SQL is the same fragment wherever it came from.
#[derive(Debug, Clone, Eq)]
struct Mark(Position);

impl PartialEq for Mark {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Mark {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// What [`sql!`] accepts as an argument. `String`, and any `&str` that is not static, are left out on purpose.
pub(crate) trait SqlPart {
    fn to_fragment(&self) -> Fragment;
}

impl SqlPart for Fragment {
    fn to_fragment(&self) -> Fragment {
        self.clone()
    }
}

impl SqlPart for &'static str {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::Text(self))
    }
}

impl SqlPart for usize {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::Number(*self as i64))
    }
}

impl SqlPart for i64 {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::Number(*self))
    }
}

impl SqlPart for Numeral {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::Numeral(self.clone().into()))
    }
}

impl SqlPart for Operator {
    fn to_fragment(&self) -> Fragment {
        self.0.to_fragment()
    }
}

impl SqlPart for CastType {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::CastType(*self))
    }
}

impl SqlPart for Position {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::Mark(Mark(*self)))
    }
}

impl SqlPart for OperatorSql {
    fn to_fragment(&self) -> Fragment {
        Fragment(Piece::OperatorSql(self.clone().into()))
    }
}

impl SqlPart for TableName {
    fn to_fragment(&self) -> Fragment {
        let schema = self.schema.as_deref().map(|schema| sql!("{schema}.", schema = identifier(schema)));
        Fragment::sequence(vec![schema.unwrap_or(Fragment(Piece::OwnSchema)), identifier(&self.table)])
    }
}

impl<T: SqlPart> SqlPart for Option<T> {
    fn to_fragment(&self) -> Fragment {
        self.as_ref().map_or("".to_fragment(), T::to_fragment)
    }
}

impl<T: SqlPart> SqlPart for &T {
    fn to_fragment(&self) -> Fragment {
        T::to_fragment(self)
    }
}

impl Fragment {
    /// Only [`sql!`] calls this, and has checked that every name in the template has an argument.
    pub(crate) fn from_template<const NAMES: usize>(
        template: &'static Template,
        arguments: [Self; NAMES],
    ) -> Self {
        if NAMES == 0 { template.text.to_fragment() } else { Self(Piece::Filled(template, arguments.into())) }
    }

    fn sequence(parts: Vec<Self>) -> Self {
        match &parts[..] {
            [] => "".to_fragment(),
            [only] => only.clone(),
            _ => Self(Piece::Sequence(parts.into())),
        }
    }

    /// `None` for a [`list`] of no items.
    pub(crate) fn non_empty(self) -> Option<Self> {
        (!matches!(self.0, Piece::Text(""))).then_some(self)
    }

    /// `None` for the condition [`always`], which needs no `WHERE`.
    pub(crate) fn unless_always(self) -> Option<Self> {
        (!matches!(self.0, Piece::Text(ALWAYS))).then_some(self)
    }
}

pub(crate) fn identifier(name: &str) -> Fragment {
    Fragment(Piece::Identifier(name.into()))
}

pub(crate) fn parameter(value: impl Into<RawValue>) -> Fragment {
    Fragment(Piece::Parameter(Arc::new(value.into())))
}

pub(crate) fn shared_parameter(value: impl Into<RawValue>) -> Fragment {
    Fragment(Piece::SharedParameter(Arc::new(value.into())))
}

/// The keyword and its body, if there is one.
pub(crate) fn clause(keyword: &'static str, body: Option<Fragment>) -> Option<Fragment> {
    body.map(|body| sql!("{keyword} {body}", keyword, body))
}

/// A column of the table or alias with this name.
pub(crate) fn qualified(table: impl SqlPart, column: &str) -> Fragment {
    sql!("{table}.{column}", table, column = identifier(column))
}

pub(crate) fn join(items: impl IntoIterator<Item = Fragment>, separator: &'static str) -> Fragment {
    let items = items.into_iter();
    let mut parts = Vec::with_capacity(2 * items.size_hint().0);
    for item in items {
        if !parts.is_empty() {
            parts.push(separator.to_fragment());
        }
        parts.push(item);
    }
    Fragment::sequence(parts)
}

pub(crate) fn list(items: impl IntoIterator<Item = Fragment>) -> Fragment {
    join(items, ", ")
}

/// The words `TRUE` and `FALSE` are avoided, because in SQLite they could be the names of columns.
const ALWAYS: &str = "1 = 1";

pub(crate) fn always() -> Fragment {
    ALWAYS.to_fragment()
}

pub(crate) fn never() -> Fragment {
    sql!("1 = 0")
}

pub(crate) fn all(tests: impl IntoIterator<Item = Fragment>) -> Fragment {
    balanced(tests.into_iter().filter_map(Fragment::unless_always).collect(), " AND ").unwrap_or_else(always)
}

pub(crate) fn any(tests: impl IntoIterator<Item = Fragment>) -> Fragment {
    balanced(tests.into_iter().collect(), " OR ").unwrap_or_else(never)
}

/// Joins tests as a shallow tree. SQLite limits the depth of an expression, and a flat chain is as deep as it is long.
fn balanced(mut tests: Vec<Fragment>, operator: &'static str) -> Option<Fragment> {
    const MAX_CHAIN: usize = 16;
    match tests.len() {
        0 | 1 => tests.pop(),
        2..=MAX_CHAIN => Some(sql!("({chain})", chain = join(tests, operator))),
        _ => balanced(
            tests.chunks(MAX_CHAIN).filter_map(|few| balanced(few.into(), operator)).collect(),
            operator,
        ),
    }
}

const USUAL_STATEMENT_BYTES: usize = 512;

/// How a dialect writes identifiers and placeholders.
pub(crate) struct Syntax {
    /// The character around an identifier. Inside one, it is doubled.
    pub(crate) identifier_quote: char,
    /// Appends the placeholder for the parameter with this number, counted from one.
    pub(crate) placeholder: fn(&mut String, usize),
    /// If placeholders have no numbers, the database cannot see that two are the same. A shared parameter is then
    /// written by this, in a form that has none of the value's own characters.
    pub(crate) encoded_value: Option<fn(&RawValue) -> String>,
    pub(crate) cast_type: fn(CastType) -> &'static str,
}

impl Syntax {
    pub(crate) const STANDARD: Self = Self {
        identifier_quote: '"',
        placeholder: |text, number| _ = write!(text, "${number}"),
        encoded_value: None,
        cast_type: |to| match to {
            CastType::Text => "text",
            CastType::Integer => "bigint",
            CastType::Decimal => "NUMERIC",
        },
    };

    pub(crate) fn render(&self, fragment: &Fragment) -> Statement {
        self.render_in(None, fragment)
    }

    /// A table that has no schema is put in this one. Left to the search path, it could turn out to be a shared table.
    pub(crate) fn render_in(&self, schema: Option<&str>, fragment: &Fragment) -> Statement {
        let mut statement =
            Statement { text: String::with_capacity(USUAL_STATEMENT_BYTES), ..Statement::default() };
        self.append(fragment, schema, &mut statement);
        statement
    }

    fn append(&self, fragment: &Fragment, schema: Option<&str>, statement: &mut Statement) {
        let Statement { text, parameters, shared, marks } = statement;
        let quote = self.identifier_quote;
        match &fragment.0 {
            Piece::Text(constant) => text.push_str(constant),
            Piece::Number(number) => _ = write!(text, "{number}"),
            Piece::Identifier(name) => {
                text.push(quote);
                for part in name.split_inclusive(quote) {
                    text.push_str(part);
                    text.extend(part.ends_with(quote).then_some(quote));
                }
                text.push(quote);
            }
            Piece::OwnSchema => {
                if let Some(name) = schema {
                    self.append(&sql!("{name}.", name = identifier(name)), None, statement);
                }
            }
            Piece::Parameter(value) => {
                parameters.push(value.clone());
                (self.placeholder)(text, parameters.len());
            }
            Piece::SharedParameter(value) if let Some(encode) = self.encoded_value => {
                text.push_str(&encode(value))
            }
            Piece::SharedParameter(value) => {
                let number = *shared.entry(Arc::as_ptr(value).addr()).or_insert_with(|| {
                    parameters.push(value.clone());
                    parameters.len()
                });
                (self.placeholder)(text, number);
            }
            Piece::CastType(to) => text.push_str((self.cast_type)(*to)),
            Piece::Numeral(number) => text.push_str(number.as_str()),
            Piece::Mark(Mark(position)) => marks.push((text.len(), *position)),
            Piece::OperatorSql(sql) => text.push_str(sql.as_str()),
            Piece::Filled(Template { text, names }, arguments) => {
                let mut rest = *text;
                while let Some((before, name, after)) = split_at_name(rest) {
                    statement.text.push_str(before);
                    let position = names.iter().position(|known| *known == name);
                    position.inspect(|position| self.append(&arguments[*position], schema, statement));
                    rest = after;
                }
                statement.text.push_str(rest);
            }
            Piece::Sequence(parts) => parts.iter().for_each(|part| self.append(part, schema, statement)),
        }
    }
}

/// The text before a template's first `{name}`, that name, and the text after it.
fn split_at_name(template: &str) -> Option<(&str, &str, &str)> {
    let mut bytes = template.bytes();
    let start = bytes.position(|byte| byte == b'{')?;
    let end = start + 1 + bytes.position(|byte| byte == b'}')?;
    Some((&template[..start], &template[start + 1..end], &template[end + 1..]))
}

/// A rendered fragment, ready for a driver. It serializes as `explain` shows it.
#[derive(Debug, Default, Serialize)]
pub struct Statement {
    #[serde(rename = "sql")]
    text: String,
    #[serde(serialize_with = "as_stored")]
    parameters: Vec<Arc<RawValue>>,
    /// The number of each shared parameter, by its address.
    #[serde(skip)]
    shared: HashMap<usize, usize>,
    /// Offsets in the text, each with the place in the caller's query that it was printed from.
    #[serde(skip)]
    marks: Vec<(usize, Position)>,
}

impl Statement {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The place in the caller's query that the text at this byte offset comes from, as nearly as that is known.
    pub(crate) fn position_of(&self, offset: usize) -> Option<Position> {
        self.marks.iter().rev().find(|(start, _)| *start <= offset).map(|(_, position)| *position)
    }

    pub(crate) fn parameters(&self) -> impl ExactSizeIterator<Item = &RawValue> {
        self.parameters.iter().map(Arc::as_ref)
    }
}

fn as_stored<S: Serializer>(values: &[Arc<RawValue>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(values.iter().map(|value| value.to_cell().to_json(&Format::AsStored, usize::MAX)))
}
