//! Prints queries, with their selects and joins.

use super::printer::{CTE_PREFIX, Printer, Result, names};
use crate::{
    plan::tree::{Body, Cte, FromItem, Join, JoinKind, Ordering, Query, Relation, Select, Source},
    sql::fragment::{Fragment, clause, identifier, list, sql},
};

impl Printer<'_> {
    #[recursive::recursive]
    pub(super) fn query(
        &mut self,
        Query { is_recursive, with, body, order_by, limit, offset, with_ties }: &Query,
    ) -> Result<Fragment> {
        let with = with.iter().map(|cte| self.cte(cte)).collect::<Result<Vec<_>>>()?;
        let keyword = if *is_recursive { "WITH RECURSIVE" } else { "WITH" };
        let with = clause(keyword, list(with).non_empty()).map(|with| sql!("{with}\n", with));
        let body = self.body(body)?;
        let order_by = clause("\nORDER BY", self.orderings(order_by)?);
        let limit = self.optional(limit.as_ref())?;
        let offset = clause(" OFFSET", self.optional(offset.as_ref())?);
        Ok(match with_ties {
            true => sql!(
                "{with}{body}{order_by}{offset} FETCH FIRST ({limit}) ROWS WITH TIES",
                with,
                body,
                order_by,
                offset,
                limit
            ),
            false => sql!(
                "{with}{body}{order_by}{limit}{offset}",
                with,
                body,
                order_by,
                limit = clause("\nLIMIT", limit),
                offset
            ),
        })
    }

    fn cte(&mut self, Cte { number, columns, is_materialized, query }: &Cte) -> Result<Fragment> {
        Ok(sql!(
            "{name} ({columns}) AS {materialized}({query})",
            name = cte_name(*number),
            columns = names(columns),
            materialized =
                is_materialized.map(|is_so| if is_so { "MATERIALIZED " } else { "NOT MATERIALIZED " }),
            query = self.query(query)?,
        ))
    }

    #[recursive::recursive]
    fn body(&mut self, body: &Body) -> Result<Fragment> {
        Ok(match body {
            Body::Select(select) => self.select(select)?,
            Body::Nested(query) => sql!("({query})", query = self.query(query)?),
            Body::Compound(left, operator, right) => sql!(
                "{left}\n{operator}\n{right}",
                left = self.body(left)?,
                operator,
                right = self.body(right)?
            ),
            Body::Values(rows) => {
                let rows = rows
                    .iter()
                    .map(|row| Ok(sql!("({row})", row = self.list(row)?)))
                    .collect::<Result<Vec<_>>>()?;
                sql!("VALUES {rows}", rows = list(rows))
            }
        })
    }

    fn select(&mut self, select: &Select) -> Result<Fragment> {
        let Select {
            distinct,
            outputs,
            from,
            relations: _,
            join_conditions: _,
            filter,
            group_by,
            with_rollup,
            having,
            windows,
        } = select;
        let distinct = match distinct.as_deref() {
            None => None,
            Some([]) => Some(sql!("DISTINCT ")),
            Some(keys) => Some(sql!("DISTINCT ON ({keys}) ", keys = self.list(keys)?)),
        };
        let outputs = outputs.iter().map(|(value, name)| {
            Ok(sql!("{value} AS {name}", value = self.expr(value)?, name = identifier(name)))
        });
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let from = from.iter().map(|item| self.joined(item, select)).collect::<Result<Vec<_>>>()?;
        let windows = windows.iter().map(|(name, window)| {
            Ok(sql!("{name} AS {window}", name = identifier(name), window = self.window(window)?))
        });
        let windows = windows.collect::<Result<Vec<_>>>()?;
        Ok(sql!(
            "SELECT {distinct}{outputs}{from}{filter}{group_by}{rollup}{having}{windows}",
            rollup = with_rollup.then_some(" WITH ROLLUP"),
            distinct,
            outputs = list(outputs),
            from = clause("\nFROM", list(from).non_empty()),
            filter = clause("\nWHERE", self.optional(filter.as_ref())?),
            group_by = clause("\nGROUP BY", self.list(group_by)?.non_empty()),
            having = clause("\nHAVING", self.optional(having.as_ref())?),
            windows = clause("\nWINDOW", list(windows).non_empty()),
        ))
    }

    fn joined(&mut self, item: &FromItem, select: &Select) -> Result<Fragment> {
        let Join { left, kind, right, condition } = match item {
            FromItem::Relation(position) => return self.relation(&select.relations[*position]),
            FromItem::Nested(inner) => return Ok(sql!("({inner})", inner = self.joined(inner, select)?)),
            FromItem::Join(join) => &**join,
        };
        let keyword = match kind {
            JoinKind::Inner => "JOIN",
            JoinKind::Left => "LEFT JOIN",
            JoinKind::Right => "RIGHT JOIN",
            JoinKind::Full => "FULL JOIN",
            JoinKind::Cross => "CROSS JOIN",
        };
        Ok(sql!(
            "{left}\n{keyword} {right}{condition}",
            left = self.joined(left, select)?,
            keyword,
            right = self.joined(right, select)?,
            condition = clause(
                " ON",
                self.optional(condition.map(|position| &select.join_conditions[position].test))?
            ),
        ))
    }

    fn relation(&mut self, Relation { alias, columns, source }: &Relation) -> Result<Fragment> {
        let rows = match source {
            Source::Entity(rows) => self.entity(rows, alias)?,
            Source::Cte(number) => cte_name(*number),
            Source::PreviousStep(number) => self.context.dialect.previous_step(cte_name(*number)),
            Source::Subquery { is_lateral, query } => sql!(
                "{lateral}({query})",
                lateral = is_lateral.then_some("LATERAL "),
                query = self.query(query)?
            ),
            Source::Function { call, with_ordinality } => sql!(
                "{call}{ordinality}",
                call = self.table_function(call)?,
                ordinality = with_ordinality.then_some(" WITH ORDINALITY")
            ),
        };
        let columns = columns.iter().map(|(name, declared)| {
            sql!(
                "{name}{declared}",
                name = identifier(name),
                declared = declared.as_ref().map(|declared| sql!(" {declared}", declared))
            )
        });
        let columns = list(columns).non_empty().map(|columns| sql!(" ({columns})", columns));
        Ok(sql!("{rows} AS {alias}{columns}", rows, alias = identifier(alias), columns))
    }

    pub(super) fn orderings(&mut self, orderings: &[Ordering]) -> Result<Option<Fragment>> {
        let printed = orderings.iter().map(|Ordering { by, is_descending, nulls_first }| {
            Ok(sql!(
                "{by}{direction}{nulls}",
                by = self.expr(by)?,
                direction = is_descending.then_some(" DESC"),
                nulls = nulls_first.map(|first| if first { " NULLS FIRST" } else { " NULLS LAST" }),
            ))
        });
        Ok(list(printed.collect::<Result<Vec<_>>>()?).non_empty())
    }
}

fn cte_name(number: usize) -> Fragment {
    sql!("{CTE_PREFIX}{number}", CTE_PREFIX, number)
}
