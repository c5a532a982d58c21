//! This half sees only tables that `scope` has confined, as `t0`, `t1` and so on.

use std::sync::Arc;

use ambit_core::{Error, TenantId};

use super::{
    Dialect, Lookup, Sql,
    fence::{cannot_fail, fenced_tables},
};
use crate::{
    plan::{Comparison, Direction, Expr, Function, Operand, Predicate, Select, Sort},
    schema::Column,
    value::{Cell, text::folded, time::Bucket},
};

pub(super) struct Renderer<'a> {
    pub(super) dialect: &'a dyn Dialect,
    pub(super) tenant: Option<&'a TenantId>,
    pub(super) sql: Sql,
    /// The columns that are needed of each table. The nth is known as `cn`.
    used: Vec<Vec<Arc<Column>>>,
}

impl Sql {
    /// It asks for one row more than the limit, to learn whether there are more.
    pub(crate) fn of(
        select: &Select,
        dialect: &dyn Dialect,
        tenant: Option<&TenantId>,
        lookup: Lookup,
    ) -> Result<Self, Error> {
        let mut sql = Renderer {
            dialect,
            tenant,
            sql: Self::new(dialect),
            used: vec![Vec::new(); select.joins.len() + 1],
        };
        let fenced = fenced_tables(select, dialect);
        let outer_columns = dialect.outer_columns(select);
        let mut columns = Vec::from_iter(select.columns.iter().map(|column| sql.expr(column)));
        let (inside, outside): (Vec<_>, Vec<_>) =
            select.filter.iter().partition(|predicate| fenced[0] && cannot_fail(predicate, select));
        let [inside, filter] =
            [inside, outside].map(|tests| all(tests.into_iter().map(|test| sql.predicate(test)).collect()));
        let groups = list(select.group_by.iter().map(|by| sql.term(by, select)));
        let (mut order, mut outer_order) = (Vec::new(), Vec::new());
        for sort in &select.order_by {
            let term = match (sql.sort_key(sort, select), &outer_columns) {
                (SortKey::Column(number), _) => number,
                (SortKey::Expression(expression), Some(_)) => {
                    columns.push(expression);
                    columns.len()
                }
                (SortKey::Expression(expression), None) => {
                    order.push(expression + &direction(sort));
                    continue;
                }
            };
            order.push(format!("{term}{}", direction(sort)));
            outer_order.push(format!("page.o{term}{}", direction(sort)));
        }
        let names = list((1..=columns.len()).map(|number| format!("o{number}"))).unwrap_or_default();
        let clauses = [
            ("SELECT", list(columns.into_iter()).or(Some("NULL".into()))),
            ("\nFROM", Some(sql.tables(select, lookup, &fenced, &inside)?)),
            ("\nWHERE", Some(filter).filter(|filter| filter != TRUE)),
            ("\nGROUP BY", groups),
            ("\nORDER BY", list(order.into_iter())),
            ("\nLIMIT", Some(sql.sql.bind(Cell::Integer(select.limit as i64 + 1)))),
            (" OFFSET", (select.offset > 0).then(|| sql.sql.bind(Cell::Integer(select.offset.into())))),
        ];
        let text = clauses.into_iter().filter_map(|(keyword, clause)| Some(format!("{keyword} {}", clause?)));

        let mut text: String = text.collect();
        if let Some(outer_columns) = outer_columns {
            // SQL does not promise that a select keeps the order of its subquery.
            let order =
                list(outer_order.into_iter()).map(|order| format!(" ORDER BY {order}")).unwrap_or_default();
            text = format!("SELECT {outer_columns} FROM (\n{text}\n) AS page ({names}){order}");
        }
        Ok(sql.sql.with(text))
    }
}

enum SortKey {
    /// Of the result, counted from one.
    Column(usize),
    Expression(String),
}

fn direction(Sort { by, direction, .. }: &Sort) -> String {
    let descending = if *direction == Direction::Desc { " DESC" } else { "" };
    [descending, if by.is_nullable() { " NULLS LAST" } else { "" }].concat()
}

impl Renderer<'_> {
    /// `inside` is what is tested within the root table's fence.
    fn tables(
        &mut self,
        select: &Select,
        lookup: Lookup,
        fenced: &[bool],
        inside: &str,
    ) -> Result<String, Error> {
        let links = select.joins.iter().zip(1..).map(|(join, source)| {
            let pairs = join.link.0.iter().map(|(here, there)| {
                let key = self.stored(&Operand { source, column: there.clone() });
                let reference = self.stored(&Operand { source: join.from, column: here.clone() });
                self.dialect.refers_to((&reference, here), (&key, there))
            });
            all(pairs.collect())
        });
        let links: Vec<_> = links.collect();
        let used = std::mem::take(&mut self.used);
        let dialect = self.dialect;
        let behind_fence = |rows: String, source: usize, test: &str| {
            format!("(SELECT * FROM {rows} AS t{source} WHERE {test} {})", dialect.fence())
        };
        let root = self.table(&select.root, &used[0], lookup)?;
        let mut tables = format!("{} AS t0", if fenced[0] { behind_fence(root, 0, inside) } else { root });
        // SQLite merges a subquery into an outer join only if it holds no join itself.
        for ((join, link), source) in select.joins.iter().zip(links).zip(1..) {
            let rows = self.table(&join.table, &used[source], Lookup::EachRow)?;
            let (rows, on) = match (fenced[source], dialect.has_lateral_joins()) {
                (false, _) => (rows, link.as_str()),
                (true, false) => (behind_fence(rows, source, TRUE), link.as_str()),
                (true, true) => (format!("LATERAL {}", behind_fence(rows, source, &link)), TRUE),
            };
            tables += &format!("\nLEFT JOIN {rows} AS t{source} ON {on}");
        }
        Ok(tables)
    }

    fn stored(&mut self, Operand { source, column }: &Operand) -> String {
        let used = &mut self.used[*source];
        let position = used.iter().position(|known| known == column).unwrap_or_else(|| {
            used.push(column.clone());
            used.len() - 1
        });
        format!("t{source}.c{position}")
    }

    fn expr(&mut self, expr: &Expr) -> String {
        let Some(operand) = expr.operand() else { return "count(*)".into() };
        let stored = self.stored(operand);
        let value = (stored.as_str(), &*operand.column);
        match expr {
            Expr::Stored(_) | Expr::CountRows => stored,
            Expr::Converted(_) => self.dialect.converted(value),
            Expr::Bucket(_, bucket, zone) => self.dialect.bucket(&mut self.sql, value, *bucket, zone),
            Expr::Metric(function, _) => self.dialect.metric(*function, value),
        }
    }

    /// By position where it is a column of the result, so that it is worked out once.
    fn term(&mut self, expr: &Expr, select: &Select) -> String {
        let position = select.columns.iter().position(|column| column == expr);
        position.map_or_else(|| self.expr(expr), |position| (position + 1).to_string())
    }

    fn sort_key(&mut self, Sort { by, .. }: &Sort, select: &Select) -> SortKey {
        match (by, select.columns.iter().position(|column| column == by)) {
            (Expr::Metric(Function::Sum | Function::Avg, _), _) => {
                SortKey::Expression(format!("CAST({} AS NUMERIC)", self.expr(by)))
            }
            (_, Some(position)) => SortKey::Column(position + 1),
            (_, None) => SortKey::Expression(self.expr(by)),
        }
    }

    fn predicate(&mut self, predicate: &Predicate) -> String {
        match predicate {
            Predicate::All(parts) => all(parts.iter().map(|part| self.predicate(part)).collect()),
            Predicate::Any(parts) => any(parts.iter().map(|part| self.predicate(part)).collect()),
            Predicate::Not(inner) => match &**inner {
                Predicate::IsNull(expr) => format!("{} IS NOT NULL", self.expr(expr)),
                _ => format!("NOT coalesce({}, {FALSE})", self.predicate(inner)),
            },
            Predicate::IsNull(expr) => format!("{} IS NULL", self.expr(expr)),
            Predicate::Compare(operand, comparison, literal) => {
                let stored = self.stored(operand);
                self.dialect.compare(&mut self.sql, (&stored, &operand.column), *comparison, literal)
            }
            Predicate::OneOf(operand, literals) => {
                let stored = self.stored(operand);
                self.dialect.one_of(&mut self.sql, (&stored, &operand.column), literals)
            }
            Predicate::OnDays(operand, days, zone) => {
                let day = self.expr(&Expr::Bucket(operand.clone(), Bucket::Day, zone.clone()));
                format!(
                    "{day} IN ({})",
                    list(days.iter().map(|day| self.sql.bind(day.to_cell()))).unwrap_or_default()
                )
            }
            Predicate::Text(operand, how, text) => {
                let stored = self.stored(operand);
                self.dialect.matches(&mut self.sql, &stored, *how, folded(text))
            }
            Predicate::Misfits(operand) => {
                let stored = self.stored(operand);
                self.dialect.misfits((&stored, &operand.column))
            }
            Predicate::Position(expr, comparison, value) => {
                format!("{} {} {}", self.expr(expr), symbol(*comparison), self.sql.bind(value.clone()))
            }
        }
    }
}

pub(crate) fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => "=",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
    }
}

pub(crate) fn list(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|list, item| list + ", " + &item)
}

/// The words `TRUE` and `FALSE` could be the names of columns.
pub(super) const TRUE: &str = "1 = 1";
pub(crate) const FALSE: &str = "1 = 0";

pub(crate) fn all(mut tests: Vec<String>) -> String {
    tests.retain(|test| test != TRUE);
    balanced(&tests, "AND").unwrap_or(TRUE.into())
}

pub(crate) fn any(tests: Vec<String>) -> String {
    balanced(&tests, "OR").unwrap_or(FALSE.into())
}

/// SQLite limits the depth of an expression, and a flat chain is as deep as it is long.
fn balanced(tests: &[String], operator: &str) -> Option<String> {
    const FLAT: usize = 16;
    match tests {
        [] => None,
        [only] => Some(only.clone()),
        few if few.len() <= FLAT => Some(format!("({})", few.join(&format!(" {operator} ")))),
        many => balanced(
            &many.chunks(FLAT).filter_map(|few| balanced(few, operator)).collect::<Vec<_>>(),
            operator,
        ),
    }
}
