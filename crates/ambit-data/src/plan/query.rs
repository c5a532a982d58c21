//! Plans a page of rows.

use std::sync::Arc;

use ambit_core::{Digest, Error, text::quoted};
use serde_json::json;

use super::{
    cursor::Cursor,
    limit::{Limit, at_most},
    request::{Direction, QueryRequest},
    resolver::Resolver,
    select::{Expr, Operand, ResultColumn, Select, Sort},
};
use crate::{
    catalog::Tenancy,
    schema::{Column, Storage},
    value::{Cell, Kind},
};

const DEFAULT_ROWS: usize = 20;
const MAX_FIELDS: usize = 500;
pub(super) const MAX_SORTS: usize = 16;

#[derive(Debug)]
pub(crate) struct QueryPlan {
    /// The select without the cursor's position.
    pub(crate) select: Select,
    pub(crate) outputs: Vec<ResultColumn>,
    pub(crate) limit: Limit,
    cursor: Cursor,
    /// The columns of the select that hold a row's position. It is empty if pages are found by offset instead.
    position: Vec<usize>,
}

impl QueryPlan {
    /// The selects to run in turn until the page is full.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = Select> {
        self.cursor.ranges(&self.select.order_by).into_iter().map(|range| {
            let mut select = self.select.clone();
            select.filter.push(range);
            select.offset = self.cursor.skip;
            select
        })
    }

    pub(crate) fn cursor_after(&self, page: &[Vec<Cell>]) -> Option<String> {
        let last = page.last()?;
        let position = self.position.iter().filter_map(|column| last.get(*column).cloned());
        Some(self.cursor.advanced(page.len(), position.collect()))
    }
}

pub(crate) fn plan_query(
    resolver: &mut Resolver<'_>,
    request: &mut QueryRequest,
) -> Result<QueryPlan, Error> {
    let limit = Limit::new(request.limit, DEFAULT_ROWS);
    request.entity = resolver.root.name.to_string();
    request.limit = Some(limit.rows as f64);
    request.search = request.search.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(Into::into);
    request.cursor.take_if(|cursor| cursor.is_empty());

    let (outputs, operands) = resolver.outputs(&mut request.fields)?;
    let mut filter = resolver.filter(&mut request.conditions)?;
    filter.extend(request.search.as_deref().map(|text| resolver.search(text)).transpose()?);
    let mut order_by = resolver.order(request)?;
    let (tiebreak, is_position) = resolver.tiebreak(&operands);
    for by in tiebreak.into_iter().map(Expr::Stored) {
        if !order_by.iter().any(|sort| sort.by == by) {
            order_by.push(Sort { by, direction: Direction::Asc, is_tiebreak: true });
        }
    }

    let mut columns: Vec<_> = operands.into_iter().map(Expr::Stored).collect();
    let column_of = |sort: &Sort| {
        columns.iter().position(|column| *column == sort.by).unwrap_or_else(|| {
            columns.push(sort.by.clone());
            columns.len() - 1
        })
    };
    let position: Vec<_> = order_by.iter().filter(|_| is_position).map(column_of).collect();
    let identity = json!([request.entity, request.conditions, request.search, request.order_by]);
    let identity = Digest::of(&[identity.to_string().as_bytes()]);
    let cursor = Cursor::read(request.cursor.as_deref(), identity, position.len())?;
    let select = Select { columns, filter, order_by, ..resolver.select(limit.rows) };
    Ok(QueryPlan { select, outputs, limit, cursor, position })
}

impl Resolver<'_> {
    fn outputs(&mut self, fields: &mut Vec<String>) -> Result<(Vec<ResultColumn>, Vec<Operand>), Error> {
        at_most(MAX_FIELDS, fields.len(), "fields")?;
        let mut chosen = Vec::<(String, Operand)>::new();
        if fields.is_empty() || fields.extract_if(.., |name| name == "*").count() > 0 {
            let own = self.view.fields(self.root).map(|field| root(&field.column));
            chosen.extend(own.map(|operand| (operand.column.field_name().to_owned(), operand)));
        }
        for mut name in fields.drain(..) {
            let operand = self.field(&mut name)?;
            if !chosen.iter().any(|(taken, _)| *taken == name) {
                chosen.push((name, operand));
            }
        }
        fields.extend(chosen.iter().map(|(name, _)| name.clone()));
        let output = |(name, operand)| (ResultColumn { name, format: self.view.format(&operand) }, operand);
        Ok(chosen.into_iter().map(output).unzip())
    }

    fn order(&mut self, request: &mut QueryRequest) -> Result<Vec<Sort>, Error> {
        at_most(MAX_SORTS, request.order_by.len(), "fields to order by")?;
        let sorts = request.order_by.iter_mut().map(|order| {
            Ok(Sort {
                by: self.ordered(&mut order.field)?.comparable(),
                direction: order.direction,
                is_tiebreak: false,
            })
        });
        sorts.collect()
    }

    /// Resolves a field that is to be sorted, grouped or compared, which JSON cannot be.
    pub(super) fn ordered(&mut self, path: &mut String) -> Result<Operand, Error> {
        let operand = self.field(path)?;
        if operand.column.kind == Kind::Json {
            let message =
                format!("{} holds JSON, which cannot be sorted, grouped or compared.", quoted(path));
            return Err(Error::invalid_arguments(message));
        }
        Ok(operand)
    }

    /// The columns that make the order of rows unique, and whether a cursor may hold their values.
    fn tiebreak(&self, outputs: &[Operand]) -> (Vec<Operand>, bool) {
        let entity = self.root;
        // All of one tenant's rows have the same tenant column. Leaving it out of the order lets an index seek past it.
        let varies = |column: &&Arc<Column>| match &entity.table.tenancy {
            Tenancy::Column(tenant) => tenant != *column || tenant.storage == Storage::Unchanged,
            Tenancy::Via { .. } | Tenancy::Condition(_) | Tenancy::WholeTable | Tenancy::Shared => true,
        };
        let key: Vec<_> = entity.key.iter().filter(varies).collect();
        let is_visible =
            |column: &&Arc<Column>| self.view.fields(entity).any(|field| field.column == **column);
        let has_key = !entity.key.is_empty();
        let sees_key = key.iter().all(is_visible);
        match &entity.row_id {
            Some(row_id) if has_key && sees_key => {
                // SQLite allows null in a key, in any number of rows, so the row id must break those ties.
                let row_id = key.iter().any(|column| column.nullable).then_some(row_id);
                (key.into_iter().chain(row_id).map(root).collect(), true)
            }
            Some(row_id) => (vec![root(row_id)], true),
            None if has_key => (key.into_iter().map(root).collect(), sees_key),
            None => (outputs.to_vec(), false),
        }
    }
}

fn root(column: &Arc<Column>) -> Operand {
    Operand { source: 0, column: column.clone() }
}
