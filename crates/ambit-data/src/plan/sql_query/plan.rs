//! Compiles a whole query.

use std::sync::Arc;

use ambit_core::{Audience, Error, Resource, Seen};
use indexmap::IndexSet;
use jiff::tz::TimeZone;

use super::{compiler::Compiler, parse, scope::Output, tree::Query};
use crate::{catalog::Table, plan::view::CatalogView};

/// The plan of a call of `data_sql`.
#[derive(Debug)]
pub struct SqlPlan {
    pub(crate) query: Query,
    pub(crate) outputs: Vec<Output>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) tables: Vec<Arc<Table>>,
    /// Who may see every field that it uses.
    pub(crate) audience: Audience,
    /// The marks of those fields.
    pub(crate) reads: Seen,
    /// Whether it evaluates some expression of the operator's, whose errors could show a column that is not offered.
    pub(crate) reads_derived_fields: bool,
    /// The zone of timestamps that are stored without one.
    pub(crate) stored_in: TimeZone,
}

impl SqlPlan {
    pub(crate) fn compile(view: CatalogView<'_>, sql: &str) -> Result<Self, Error> {
        let mut compiler = Compiler::new(view)?;
        let (query, outputs) = compiler.query(&*parse::query(sql, compiler.language)?)?;
        let fields = || {
            compiler
                .reads
                .iter()
                .flat_map(|(entity, fields)| fields.iter().map(|field| (&entity.table, field)))
        };
        let resources = IndexSet::<_>::from_iter(compiler.reads.iter().map(|(entity, _)| &entity.name));
        let entities = resources.iter().filter_map(|name| view.catalog.entities.get(name.as_str()));
        let tables = Vec::from_iter(entities.map(|entity| entity.table.clone()));
        Ok(Self {
            query,
            outputs,
            audience: Audience::of_all(fields().filter_map(|(table, field)| table.audience_of(field))),
            reads: Seen::union(fields().filter_map(|(table, field)| table.marks_of(field))),
            reads_derived_fields: fields().any(|(table, field)| table.is_derived(field))
                || tables.iter().flat_map(|table| table.with_owners()).any(|table| table.is_view)
                || tables.iter().flat_map(|table| table.conditions()).any(|condition| condition.may_fail),
            resources: resources.into_iter().cloned().collect(),
            tables,
            stored_in: view.catalog.time_zone.clone(),
        })
    }

    pub(crate) fn needs_tenant(&self) -> bool {
        self.tables.iter().any(|table| table.is_scoped())
    }
}
