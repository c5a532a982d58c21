//! The plan for a read of any kind: a page of rows, totals, or a search.

use ambit_core::{Error, Resource};
use serde_json::{Value, json};

use super::{
    aggregate::{AggregatePlan, plan_aggregate},
    query::{QueryPlan, plan_query},
    request::{AggregateRequest, QueryRequest},
    select::Select,
    view::CatalogView,
};
use crate::catalog::Entity;

const MATCHES_OF_EACH: u8 = 5;

pub(crate) struct ReadPlan {
    /// The canonical arguments, which rules are tested against.
    pub(crate) arguments: Value,
    pub(crate) resources: Vec<Resource>,
    pub(crate) queries: ReadQueries,
}

pub(crate) enum ReadQueries {
    Page(QueryPlan),
    Totals(AggregatePlan),
    Matches(Vec<(Resource, QueryPlan)>),
}

impl ReadPlan {
    pub(crate) fn page(view: CatalogView<'_>, mut request: QueryRequest) -> Result<Self, Error> {
        let (plan, resources) =
            view.plan_from(view.entity(&request.entity)?, |resolver| plan_query(resolver, &mut request))?;
        Ok(Self { arguments: json!(request), resources, queries: ReadQueries::Page(plan) })
    }

    pub(crate) fn totals(view: CatalogView<'_>, mut request: AggregateRequest) -> Result<Self, Error> {
        let (plan, resources) =
            view.plan_from(view.entity(&request.entity)?, |resolver| plan_aggregate(resolver, &mut request))?;
        Ok(Self { arguments: json!(request), resources, queries: ReadQueries::Totals(plan) })
    }

    /// Plans a search for a few rows of each searchable entity that `covers` accepts with these arguments.
    pub(crate) fn matches(
        view: CatalogView<'_>,
        text: &str,
        covers: impl Fn(&Value, &Entity) -> bool,
    ) -> Result<Self, Error> {
        let text = text.trim();
        if text.is_empty() {
            return Err(Error::invalid_arguments("The text is blank. Give a word or phrase to look for."));
        }
        let arguments = json!({ "text": text });
        let mut parts = Vec::new();
        for entity in view.catalog.entities.values() {
            if view.searched(entity).next().is_some() && view.may_name(entity) && covers(&arguments, entity) {
                let search = Some(text.into());
                let limit = Some(MATCHES_OF_EACH.into());
                let mut request = QueryRequest { search, limit, ..QueryRequest::default() };
                parts.push((
                    entity.name.clone(),
                    view.plan_from(entity, |resolver| plan_query(resolver, &mut request))?.0,
                ));
            }
        }
        Ok(Self {
            arguments,
            resources: parts.iter().map(|(entity, _)| entity.clone()).collect(),
            queries: ReadQueries::Matches(parts),
        })
    }
}

impl ReadQueries {
    pub(crate) fn needs_tenant(&self) -> bool {
        match self {
            Self::Page(QueryPlan { select, .. }) | Self::Totals(AggregatePlan { select, .. }) => {
                select.needs_tenant()
            }
            Self::Matches(parts) => parts.iter().any(|(_, plan)| plan.select.needs_tenant()),
        }
    }

    pub(crate) fn selects(&self) -> Vec<Select> {
        match self {
            Self::Page(plan) => plan.ranges().collect(),
            Self::Totals(plan) => vec![plan.select.clone()],
            Self::Matches(parts) => parts.iter().map(|(_, plan)| plan.select.clone()).collect(),
        }
    }
}
