//! Builds a select. It names no table itself, and reads only confined relations, as `t0`, `t1` and so on.

use std::sync::Arc;

use ambit_core::Error;

use super::{
    dialect::ColumnSql,
    evaluation_order::{behind_barrier, cannot_fail, tables_needing_barrier},
    fragment::{CastType, Fragment, all, always, any, clause, join, list, never, parameter, sql},
    relation::{OwnerLookup, RelationColumn, SqlContext},
};
use crate::{
    catalog::Table,
    plan::{Comparison, Direction, Expr, Function, Operand, Predicate, Select, Sort},
    schema::Column,
    value::{Bucket, folded},
};

impl SqlContext<'_> {
    /// The statement asks for one row more than the limit, to learn whether there are more.
    pub(crate) fn select(self, select: &Select, lookup: OwnerLookup) -> Result<Fragment, Error> {
        SelectBuilder { context: self, select, used: vec![Vec::new(); select.joins.len() + 1] }.build(lookup)
    }
}

struct SelectBuilder<'a> {
    context: SqlContext<'a>,
    select: &'a Select,
    /// For each table, the columns that the statement has used so far. The nth is named `cn`.
    used: Vec<Vec<Arc<Column>>>,
}

enum SortKey {
    /// The position of a column of the result, counted from one.
    Column(usize),
    Expression(Fragment),
}

impl SelectBuilder<'_> {
    fn build(mut self, lookup: OwnerLookup) -> Result<Fragment, Error> {
        let select = self.select;
        let dialect = self.context.dialect;
        let needs_barrier = tables_needing_barrier(select, dialect);
        let outer_columns = dialect.outer_columns(select);
        let mut columns = Vec::from_iter(
            select.columns.iter().map(|column| dialect.result_column(select, column, self.expr(column))),
        );
        let (inside, outside): (Vec<_>, Vec<_>) =
            select.filter.iter().partition(|predicate| needs_barrier[0] && cannot_fail(predicate, select));
        let inside_barrier = all(inside.into_iter().map(|test| self.predicate(test)));
        let filter = all(outside.into_iter().map(|test| self.predicate(test)));
        let groups = list(select.group_by.iter().map(|by| self.group_key(by)));
        let mut order = Vec::new();
        let mut outer_order = Vec::new();
        for sort in &select.order_by {
            let is_nullable = sort.by.is_nullable();
            let descending = (sort.direction == Direction::Desc).then_some(" DESC");
            let nulls = (is_nullable && dialect.has_nulls_last()).then_some(" NULLS LAST");
            if is_nullable && nulls.is_none() && descending.is_none() {
                order.push(sql!("{value} IS NULL", value = self.expr(&sort.by)));
            }
            let direction = sql!("{descending}{nulls}", descending, nulls);
            let position = match self.sort_key(sort) {
                SortKey::Column(position) => position,
                // The outer query can sort only by what the inner one returns.
                SortKey::Expression(expression) if outer_columns.is_some() => {
                    columns.push(expression);
                    columns.len()
                }
                SortKey::Expression(expression) => {
                    order.push(sql!("{expression}{direction}", expression, direction));
                    continue;
                }
            };
            order.push(sql!("{position}{direction}", position, direction));
            outer_order.push(sql!("page.o{position}{direction}", position, direction));
        }
        let names = list((1..=columns.len()).map(|position| sql!("o{position}", position)));
        let statement = sql!(
            "SELECT {columns}\nFROM {tables}{filter}{groups}{order}\nLIMIT {limit}{offset}",
            columns = list(columns).non_empty().unwrap_or_else(|| sql!("NULL")),
            tables = self.tables(lookup, &needs_barrier, &inside_barrier)?,
            filter = clause("\nWHERE", filter.unless_always()),
            groups = clause("\nGROUP BY", groups.non_empty()),
            order = clause("\nORDER BY", list(order).non_empty()),
            limit = parameter(select.limit as i64 + 1),
            offset = clause(" OFFSET", (select.offset > 0).then(|| parameter(i64::from(select.offset)))),
        );
        let Some(columns) = outer_columns else { return Ok(statement) };
        // SQL does not promise that a query keeps the order of its subquery.
        let order = clause(" ORDER BY", list(outer_order).non_empty());
        Ok(sql!(
            "SELECT {columns} FROM (\n{statement}\n) AS page ({names}){order}",
            columns,
            statement,
            names,
            order
        ))
    }

    /// The `FROM` clause. It comes last, because only then is it known which columns each table must return.
    fn tables(
        &mut self,
        lookup: OwnerLookup,
        needs_barrier: &[bool],
        inside_barrier: &Fragment,
    ) -> Result<Fragment, Error> {
        let dialect = self.context.dialect;
        let joins = self.select.joins.iter().zip(1..);
        let links = Vec::from_iter(joins.clone().map(|(join, source)| {
            let mut tests = Vec::new();
            for (here, there) in join.link.pairs.iter() {
                let key = self.column(source, there);
                tests.push(dialect.refers_to(&self.column(join.from, here), &key));
            }
            for (column, code) in join.link.only_if.iter() {
                tests.push(dialect.compare(
                    &self.column(join.from, column),
                    Comparison::Equal,
                    &code.to_literal(),
                ));
            }
            all(tests)
        }));
        let alias = sql!("t0");
        let mut root = self.relation(0, &self.select.root, lookup)?;
        if needs_barrier[0] {
            root = behind_barrier(&root, &alias, inside_barrier, dialect);
        }
        let mut tables = vec![sql!("{root} AS {alias}", root, alias)];
        for ((join, source), link) in joins.zip(links) {
            // SQLite merges a subquery into an outer join only if the subquery has no join of its own.
            let rows = self.relation(source, &join.table, OwnerLookup::EachRow)?;
            let alias = sql!("t{source}", source);
            let (rows, on) = match (needs_barrier[source], dialect.has_lateral_joins()) {
                (false, _) => (rows, link),
                (true, false) => (behind_barrier(&rows, &alias, &always(), dialect), link),
                (true, true) => {
                    (sql!("LATERAL {rows}", rows = behind_barrier(&rows, &alias, &link, dialect)), always())
                }
            };
            tables.push(sql!("LEFT JOIN {rows} AS {alias} ON {on}", rows, alias, on));
        }
        Ok(join(tables, "\n"))
    }

    fn relation(&self, source: usize, table: &Table, lookup: OwnerLookup) -> Result<Fragment, Error> {
        let columns = self.used[source].iter().enumerate();
        let columns =
            columns.map(|(position, column)| RelationColumn::new(column, sql!("c{position}", position)));
        self.context.confined_relation(table, &Vec::from_iter(columns), lookup)
    }

    fn column<'c>(&mut self, source: usize, column: &'c Arc<Column>) -> ColumnSql<'c> {
        let used = &mut self.used[source];
        let position = used.iter().position(|known| known == column).unwrap_or_else(|| {
            used.push(column.clone());
            used.len() - 1
        });
        ColumnSql { sql: sql!("t{source}.c{position}", source, position), column }
    }

    fn operand<'c>(&mut self, operand: &'c Operand) -> ColumnSql<'c> {
        self.column(operand.source, &operand.column)
    }

    fn expr(&mut self, expr: &Expr) -> Fragment {
        let dialect = self.context.dialect;
        match expr {
            Expr::CountRows => sql!("count(*)"),
            Expr::Stored(operand) => self.operand(operand).sql,
            Expr::Converted(operand) => dialect.converted(&self.operand(operand)),
            Expr::Bucket(operand, bucket, zone) => dialect.bucket(&self.operand(operand), *bucket, zone),
            Expr::Metric(function, operand) => dialect.metric(*function, &self.operand(operand)),
            Expr::Percentile(operand, fraction) => dialect.percentile(&self.operand(operand), *fraction),
            Expr::Measure(plan) => {
                let values = Vec::from_iter(plan.fields.iter().map(|(_, column)| self.column(0, column)));
                self.context.measure(plan, &values)
            }
        }
    }

    fn position_in_result(&self, expr: &Expr) -> Option<usize> {
        self.select.columns.iter().position(|column| column == expr).map(|index| index + 1)
    }

    /// A column of the result is named by its position, so that it is computed once.
    fn group_key(&mut self, expr: &Expr) -> Fragment {
        self.position_in_result(expr).map_or_else(|| self.expr(expr), |position| sql!("{position}", position))
    }

    fn sort_key(&mut self, Sort { by, .. }: &Sort) -> SortKey {
        match (by, self.position_in_result(by)) {
            // An exact total may be text, which would not sort as a number.
            (Expr::Metric(Function::Sum | Function::Avg, _), _) => SortKey::Expression(sql!(
                "CAST({total} AS {decimal})",
                total = self.expr(by),
                decimal = CastType::Decimal
            )),
            (_, Some(position)) => SortKey::Column(position),
            (_, None) => SortKey::Expression(self.expr(by)),
        }
    }

    fn predicate(&mut self, predicate: &Predicate) -> Fragment {
        let dialect = self.context.dialect;
        match predicate {
            Predicate::All(parts) => all(parts.iter().map(|part| self.predicate(part))),
            Predicate::Any(parts) => any(parts.iter().map(|part| self.predicate(part))),
            Predicate::Not(inner) => match &**inner {
                Predicate::IsNull(expr) => sql!("{value} IS NOT NULL", value = self.expr(expr)),
                _ => sql!("NOT coalesce({test}, {never})", test = self.predicate(inner), never = never()),
            },
            Predicate::IsNull(expr) => sql!("{value} IS NULL", value = self.expr(expr)),
            Predicate::Compare(operand, comparison, to) => {
                dialect.compare(&self.operand(operand), *comparison, to)
            }
            Predicate::OneOf(operand, literals) => dialect.one_of(&self.operand(operand), literals),
            Predicate::OneOfStored(operand, cells) => sql!(
                "{value} IN ({cells})",
                value = self.operand(operand),
                cells =
                    list(cells.iter().map(|cell| dialect.stored_value(&operand.column, cell.clone().into()))),
            ),
            Predicate::OnDays(operand, days, zone) => sql!(
                "{day} IN ({days})",
                day = dialect.bucket(&self.operand(operand), Bucket::Day, zone),
                days = list(days.iter().map(|day| parameter(day.to_cell()))),
            ),
            Predicate::Text(operand, how, text) => {
                dialect.matches(&self.operand(operand), *how, &folded(text))
            }
            Predicate::Unreadable(operand) => dialect.is_unreadable(&self.operand(operand)),
            Predicate::Position(expr, comparison, cell) => {
                let cell = match expr {
                    Expr::Stored(operand) => dialect.stored_value(&operand.column, cell.clone().into()),
                    _ => parameter(cell.clone()),
                };
                sql!("{value} {comparison} {cell}", value = self.expr(expr), comparison, cell)
            }
        }
    }
}
