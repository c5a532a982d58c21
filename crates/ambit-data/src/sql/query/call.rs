//! Prints calls of functions, with their windows.

use super::printer::{Printer, Result};
use crate::{
    plan::tree::{Bound, Call, Expr, Frame, Literal, Over, Window},
    schema::FunctionKind,
    sql::fragment::{Fragment, clause, identifier, join, list, shared_parameter, sql},
    value::RawValue,
};

impl Printer<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Result<Fragment> {
        let Call {
            name,
            kind,
            is_distinct,
            has_star,
            arguments,
            named_arguments,
            order_by,
            separator,
            within_group,
            filter,
            over,
            is_costly,
            at,
        } = call;
        let dialect = self.context.dialect;
        let mut listed = self.arguments(name, arguments)?;
        if let Some(call) = dialect.call_with_keywords(name, &listed) {
            return Ok(call);
        }
        for (name, value) in named_arguments {
            listed.push(sql!("{name} => {value}", name = identifier(name), value = self.expr(value)?));
        }
        let has_room = match kind {
            FunctionKind::Collecting if self.measure_fields.is_none() => {
                dialect.may_collect(&self.arguments(name, arguments)?)
            }
            _ => None,
        };
        let filter = match (self.optional(filter.as_ref())?, has_room) {
            (Some(filter), Some(has_room)) => {
                Some(sql!("CASE WHEN {filter} THEN {has_room} END", filter, has_room))
            }
            (filter, has_room) => filter.or(has_room),
        };
        let over = match over {
            None => None,
            Some(Over::Named(name)) => Some(identifier(name)),
            Some(Over::Window(window)) => Some(self.window(window)?),
        };
        let printed = sql!(
            "{at}{name}({distinct}{star}{arguments}{order_by}{separator}){within_group}{filter}{over}",
            separator =
                clause(" SEPARATOR", separator.clone().map(|bytes| shared_parameter(RawValue::Bytes(bytes)))),
            at,
            name = dialect.function(name, arguments.first().and_then(Expr::origin).map(AsRef::as_ref)),
            distinct = is_distinct.then_some("DISTINCT "),
            star = has_star.then_some("*"),
            arguments = list(listed),
            order_by = clause(" ORDER BY", self.orderings(order_by)?),
            within_group =
                self.orderings(within_group)?.map(|order| sql!(" WITHIN GROUP (ORDER BY {order})", order)),
            filter = filter.map(|filter| sql!(" FILTER (WHERE {filter})", filter)),
            over = clause(" OVER", over),
        );
        Ok(if *is_costly { dialect.checked(name, &self.each(arguments)?, printed) } else { printed })
    }

    /// `unnest` of several arrays is syntax and not a function, so it takes no schema.
    pub(super) fn table_function(&mut self, call: &Call) -> Result<Fragment> {
        match (call.name, &call.arguments[..]) {
            ("unnest", arrays @ [_, _, ..]) => Ok(sql!("unnest({arrays})", arrays = self.list(arrays)?)),
            _ => self.call(call),
        }
    }

    fn arguments(&mut self, function: &str, arguments: &[Expr]) -> Result<Vec<Fragment>> {
        let argument = |value: &Expr| {
            let printed = self.expr(value)?;
            let is_string = matches!(value.as_literal(), Some(Literal::Text(_)));
            Ok(if is_string { self.context.dialect.string_argument(function, printed) } else { printed })
        };
        arguments.iter().map(argument).collect()
    }

    pub(super) fn window(
        &mut self,
        Window { base, partition_by, order_by, frame }: &Window,
    ) -> Result<Fragment> {
        let frame = match frame {
            None => None,
            Some(Frame { unit, start, end }) => Some(sql!(
                "{unit} BETWEEN {start} AND {end}",
                unit,
                start = self.bound(start)?,
                end = self.bound(end)?
            )),
        };
        let parts = [
            base.as_deref().map(identifier),
            clause("PARTITION BY", self.list(partition_by)?.non_empty()),
            clause("ORDER BY", self.orderings(order_by)?),
            frame,
        ];
        Ok(sql!("({parts})", parts = join(parts.into_iter().flatten(), " ")))
    }

    fn bound(&mut self, bound: &Bound) -> Result<Fragment> {
        let (distance, direction) = match bound {
            Bound::CurrentRow => return Ok(sql!("CURRENT ROW")),
            Bound::Preceding(distance) => (distance, "PRECEDING"),
            Bound::Following(distance) => (distance, "FOLLOWING"),
        };
        Ok(sql!(
            "{distance} {direction}",
            distance = self.optional(distance.as_ref())?.unwrap_or_else(|| sql!("UNBOUNDED")),
            direction
        ))
    }
}
