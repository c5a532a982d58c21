//! Prints expressions.

use super::{
    entity::stored_code,
    printer::{Printer, Result},
};
use crate::{
    plan::tree::{ColumnRef, Expr, Like, Literal},
    schema::{MEMBER, TypeName},
    sql::{
        dialect::ColumnSql,
        fragment::{
            CastType, Fragment, SqlPart, clause, identifier, join, list, qualified, shared_parameter, sql,
        },
    },
    value::RawValue,
};

impl Printer<'_> {
    #[recursive::recursive]
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Fragment> {
        let printed = self.print(expr)?;
        if matches!(expr.without_parentheses(), Expr::Literal(..) | Expr::Column(_) | Expr::Tuple(_)) {
            return Ok(printed);
        }
        let first = self.expressions.get(&printed).cloned().unwrap_or(printed);
        self.expressions.insert(first.clone());
        Ok(first)
    }

    fn print(&mut self, expr: &Expr) -> Result<Fragment> {
        let dialect = self.context.dialect;
        let not = |is_negated: &bool| is_negated.then_some("NOT ");
        Ok(match expr {
            Expr::Column(ColumnRef { relation, name, at, .. }) => {
                let in_measure = self.measure_fields.as_ref().and_then(|fields| fields.get(name));
                let column = in_measure.cloned().unwrap_or_else(|| qualified(identifier(relation), name));
                sql!("{at}{column}", at, column)
            }
            Expr::Output(name, _) | Expr::Row(name) => identifier(name),
            Expr::Literal(literal, at) => sql!("{at}{literal}", at, literal),
            Expr::Keyword(keyword) => keyword.to_fragment(),
            Expr::Nested(inner) => sql!("({inner})", inner = self.expr(inner)?),
            Expr::Prefix(operator, value) => sql!("{operator} {value}", operator, value = self.expr(value)?),
            Expr::Postfix(value, operator)
                if operator.0.ends_with("NULL") && matches!(value.as_literal(), Some(Literal::Text(_))) =>
            {
                sql!("{value} {operator}", value = dialect.text_parameter(self.expr(value)?), operator)
            }
            Expr::Postfix(value, operator) => sql!("{value} {operator}", value = self.expr(value)?, operator),
            Expr::Binary(left, operator, right) => sql!(
                "{left} {operator} {right}",
                left = self.expr(left)?,
                operator,
                right = self.expr(right)?
            ),
            Expr::Concat { operands, is_costly } => {
                let joined = join(self.each(operands)?, " || ");
                if *is_costly { dialect.checked("||", &self.each(operands)?, joined) } else { joined }
            }
            Expr::Like(like) => self.like(like)?,
            Expr::Quantified(quantifier, list) => self.quantified(quantifier.0, list, |_, list| Ok(list))?,
            Expr::Between { value, is_negated, low, high } => {
                sql!(
                    "{value} {not}BETWEEN {low} AND {high}",
                    value = self.expr(value)?,
                    not = not(is_negated),
                    low = self.expr(low)?,
                    high = self.expr(high)?
                )
            }
            Expr::InList { value, is_negated, list } => sql!(
                "{value} {not}IN ({list})",
                value = self.expr(value)?,
                not = not(is_negated),
                list = self.list(list)?
            ),
            Expr::Subquery(query, _) => sql!("({query})", query = self.query(query)?),
            Expr::ArrayOfRows(query) => {
                let has_room = clause(" WHERE", dialect.may_collect(&[sql!("item")]));
                sql!(
                    "ARRAY(SELECT item FROM ({query} ) AS items (item){has_room})",
                    query = self.query(query)?,
                    has_room
                )
            }
            Expr::Case { operand, branches, otherwise } => {
                let operand = self.optional(operand.as_deref())?;
                let branches = branches.iter().map(|(test, result)| {
                    Ok(sql!(
                        "WHEN {test} THEN {result}",
                        test = self.expr(test)?,
                        result = self.expr(result)?
                    ))
                });
                let branches = join(branches.collect::<Result<Vec<_>>>()?, " ");
                sql!(
                    "CASE {operand} {branches}{otherwise} END",
                    operand,
                    branches,
                    otherwise = clause(" ELSE", self.optional(otherwise.as_deref())?)
                )
            }
            Expr::Cast(value, to) => sql!("CAST({value} AS {to})", value = self.expr(value)?, to),
            Expr::Collate(value, collation) => sql!(
                "{value} COLLATE {collation}",
                value = self.expr(value)?,
                collation = identifier(collation)
            ),
            Expr::AtTimeZone(value, zone) => {
                let mut printed = self.expr(value)?;
                if let Some(column) = value.origin() {
                    printed = dialect.before_time_zone(
                        &ColumnSql { sql: printed, column },
                        self.context.caller.time_zone(),
                    );
                }
                sql!("{printed} AT TIME ZONE {zone}", printed, zone = self.expr(zone)?)
            }
            Expr::Extract(part, value) => dialect.extract(part, self.expr(value)?),
            Expr::Interval(count, unit) => sql!("INTERVAL ({count}) {unit}", count = self.expr(count)?, unit),
            Expr::Call(call) => self.call(call)?,
            Expr::Tuple(items) => sql!("({items})", items = self.list(items)?),
            Expr::Array(items) => sql!("ARRAY[{items}]", items = self.list(items)?),
            Expr::Subscript(value, index) => {
                sql!("{value}[{index}]", value = self.subscripted(value)?, index = self.expr(index)?)
            }
            Expr::Slice { value, from, to } => {
                sql!(
                    "{value}[{from}:{to}]",
                    value = self.subscripted(value)?,
                    from = self.optional(from.as_deref())?,
                    to = self.optional(to.as_deref())?
                )
            }
            Expr::Grouping(keyword, sets) => {
                let sets = sets
                    .iter()
                    .map(|set| Ok(sql!("({set})", set = self.list(set)?)))
                    .collect::<Result<Vec<_>>>()?;
                sql!("{keyword} ({sets})", keyword, sets = list(sets))
            }
            Expr::Member(value, count) => {
                dialect.checked(MEMBER, &[self.expr(value)?, count.to_fragment()], self.expr(value)?)
            }
            Expr::LabelOf(code, column) => {
                let sql = self.expr(code)?;
                self.shown(&ColumnSql { sql, column })
            }
            Expr::CodeOf(label, labels) => {
                let codes = labels.iter().map(|(code, name)| {
                    sql!("WHEN {name} THEN {code}", name = shared_parameter(name), code = stored_code(code))
                });
                sql!(
                    "CASE {label} {codes} ELSE CAST({label} AS {integer}) END",
                    integer = CastType::Integer,
                    label = self.expr(label)?,
                    codes = join(codes, " ")
                )
            }
        })
    }

    /// Parentheses between two subscripts would change their meaning, and anything else needs them.
    fn subscripted(&mut self, value: &Expr) -> Result<Fragment> {
        let printed = self.expr(value)?;
        Ok(if matches!(value, Expr::Subscript(..) | Expr::Slice { .. }) {
            printed
        } else {
            sql!("({printed})", printed)
        })
    }

    /// `wrap` gets the list, unless that is a subquery.
    fn quantified(
        &mut self,
        quantifier: &'static str,
        list: &Expr,
        wrap: impl FnOnce(&mut Self, Fragment) -> Result<Fragment>,
    ) -> Result<Fragment> {
        let printed = self.expr(list)?;
        Ok(match list.without_parentheses() {
            Expr::Subquery(..) => sql!("{quantifier} {printed}", quantifier, printed),
            _ => sql!("{quantifier} ({list})", quantifier, list = wrap(self, printed)?),
        })
    }

    fn like(&mut self, Like { value, operator, pattern, escape, is_harmless }: &Like) -> Result<Fragment> {
        let check = |this: &mut Self, pattern| match is_harmless {
            true => Ok(pattern),
            false => Ok(this.context.dialect.checked_pattern(&this.expr(value)?, pattern)),
        };
        let pattern = match pattern {
            Expr::Quantified(quantifier, list) => self.quantified(quantifier.0, list, check)?,
            _ => self.expr(pattern).and_then(|pattern| check(self, pattern))?,
        };
        let escape = clause(" ESCAPE", self.optional(escape.as_ref())?);
        Ok(sql!("{value} {operator} {pattern}{escape}", value = self.expr(value)?, operator, pattern, escape))
    }
}

impl SqlPart for Literal {
    fn to_fragment(&self) -> Fragment {
        match self {
            Self::Null => sql!("NULL"),
            Self::Boolean(true) => sql!("TRUE"),
            Self::Boolean(false) => sql!("FALSE"),
            Self::Number(number) => number.to_fragment(),
            Self::Text(text) => shared_parameter(text.as_str()),
            Self::Bytes(bytes) => shared_parameter(RawValue::Bytes(bytes.clone())),
        }
    }
}

impl SqlPart for TypeName {
    fn to_fragment(&self) -> Fragment {
        let modifiers = list(self.modifiers.iter().map(SqlPart::to_fragment))
            .non_empty()
            .map(|numbers| sql!("({numbers})", numbers));
        sql!(
            "{name}{modifiers}{brackets}",
            name = self.name,
            modifiers,
            brackets = self.is_array.then_some("[]")
        )
    }
}
