//! Compiles one of an entity's measures.

use std::sync::Arc;

use ambit_core::Error;

use super::{
    compiler::Compiler,
    parse,
    scope::ScopeRelation,
    tree::{Expr, Name},
};
use crate::{catalog::Entity, config::MeasureSpec, plan::view::CatalogView, schema::Column};

/// An aggregate over the fields of one entity.
#[derive(Debug)]
pub(crate) struct MeasurePlan {
    pub(crate) expr: Expr,
    pub(crate) fields: Vec<(Name, Arc<Column>)>,
}

impl MeasurePlan {
    /// It fails if the measure uses a field that this caller may not see.
    pub(crate) fn compile<'a>(
        view: CatalogView<'a>,
        entity: &'a Entity,
        measure: &MeasureSpec,
    ) -> Result<Self, Error> {
        let mut compiler = Compiler::new(view)?;
        let parsed = parse::expression(&measure.sql, compiler.language)?;
        let name = entity.name.as_str().rsplit('.').next().unwrap_or_default();
        compiler.scope.add(ScopeRelation::of_entity(view, entity, name.into(), name.into()));
        compiler.scope.is_after_grouping = true;
        compiler.is_in_measure = true;
        let expr = compiler.expr(&parsed)?;
        let relation = &compiler.scope.relations[0];
        if !compiler.scope.has_aggregate || !relation.used_after_grouping.is_empty() {
            return Err(compiler.at.refuse("a measure uses its fields inside an aggregate, such as sum()."));
        }
        Ok(Self { expr, fields: relation.used_fields() })
    }
}

impl<'a> CatalogView<'a> {
    /// The entity's measures that this caller may use.
    pub(crate) fn measures(
        self,
        entity: &'a Entity,
    ) -> impl Iterator<Item = (&'a str, &'a MeasureSpec, MeasurePlan)> {
        let with_plan = move |(name, spec): (&'a String, &'a MeasureSpec)| {
            Some((name.as_str(), spec, MeasurePlan::compile(self, entity, spec).ok()?))
        };
        entity.measures.iter().filter_map(with_plan)
    }
}

/// A plan equals only itself, which is all that sorting by a measure needs.
impl PartialEq for MeasurePlan {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
