//! A planned read of any kind, and carrying it out.

use ambit_core::{Error, Resource, json_size};
use serde_json::{Value, json};

use crate::{
    catalog::Entity,
    page::{MAX_ROWS_BYTES, Page},
    plan::{
        AggregatePlan, AggregateRequest, Limit, QueryPlan, QueryRequest, Select, View, plan_aggregate,
        plan_query,
    },
    transport::{Reader, Rows, Until},
};

const MATCHES_OF_EACH: u8 = 5;

pub(crate) struct Reading {
    /// As rules see them.
    pub(crate) arguments: Value,
    pub(crate) resources: Vec<Resource>,
    pub(crate) steps: Steps,
}

pub(crate) enum Steps {
    Page(QueryPlan),
    Totals(AggregatePlan),
    Matches(Vec<(Resource, QueryPlan)>),
}

impl Reading {
    pub(crate) fn page(view: View<'_>, mut request: QueryRequest) -> Result<Self, Error> {
        let (plan, resources) =
            view.starting_at(view.entity(&request.entity)?, |resolver| plan_query(resolver, &mut request))?;
        Ok(Self { arguments: json!(request), resources, steps: Steps::Page(plan) })
    }

    pub(crate) fn totals(view: View<'_>, mut request: AggregateRequest) -> Result<Self, Error> {
        let (plan, resources) = view
            .starting_at(view.entity(&request.entity)?, |resolver| plan_aggregate(resolver, &mut request))?;
        Ok(Self { arguments: json!(request), resources, steps: Steps::Totals(plan) })
    }

    /// A few rows of each searchable entity that `covers` accepts with these arguments.
    pub(crate) fn matches(
        view: View<'_>,
        text: &str,
        covers: impl Fn(&Value, &Entity) -> bool,
    ) -> Result<Self, Error> {
        let text = text.trim();
        if text.is_empty() {
            return Err(Error::invalid_arguments("The text is blank. Give a word or phrase to look for."));
        }
        let (arguments, mut parts) = (json!({ "text": text }), Vec::new());
        for entity in view.catalog.entities.values() {
            if view.searched(entity).next().is_some() && view.reaches(entity) && covers(&arguments, entity) {
                let (search, limit) = (Some(text.into()), Some(MATCHES_OF_EACH.into()));
                let mut request = QueryRequest { search, limit, ..QueryRequest::default() };
                parts.push((
                    entity.name.clone(),
                    view.starting_at(entity, |resolver| plan_query(resolver, &mut request))?.0,
                ));
            }
        }
        Ok(Self {
            arguments,
            resources: parts.iter().map(|(entity, _)| entity.clone()).collect(),
            steps: Steps::Matches(parts),
        })
    }
}

impl Steps {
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
            Self::Page(plan) => plan.stretches().collect(),
            Self::Totals(plan) => vec![plan.select.clone()],
            Self::Matches(parts) => parts.iter().map(|(_, plan)| plan.select.clone()).collect(),
        }
    }

    pub(crate) async fn run(&self, reader: &dyn Reader, until: &Until) -> Result<Value, Error> {
        match self {
            Self::Page(plan) => read_page(plan, reader, until).await,
            Self::Matches(parts) => search_each(parts, reader, until).await,
            Self::Totals(plan) => {
                let found = reader.fetch(&plan.select, until).await?;
                let mut page = Page::fill(&found.rows, &plan.outputs, MAX_ROWS_BYTES);
                page.truncated |= found.more;
                Ok(rows_result(page, plan.limit))
            }
        }
    }
}

async fn read_page(plan: &QueryPlan, reader: &dyn Reader, until: &Until) -> Result<Value, Error> {
    let mut found = Rows::default();
    for stretch in plan.stretches() {
        let rest = Select { limit: plan.limit.rows - found.rows.len(), ..stretch };
        let Rows { rows, more, .. } = reader.fetch(&rest, until).await?;
        found.rows.extend(rows);
        found.more = more;
        if more {
            break;
        }
    }
    let mut page = Page::fill(&found.rows, &plan.outputs, MAX_ROWS_BYTES);
    let shown = &found.rows[..page.rows.len()];
    let has_next = found.more || shown.len() < found.rows.len();
    page.truncated |= has_next && shown.len() < plan.limit.rows;
    let mut result = rows_result(page, plan.limit);
    result["nextCursor"] = has_next.then(|| plan.cursor_after(shown)).flatten().into();
    Ok(result)
}

async fn search_each(
    parts: &[(Resource, QueryPlan)],
    reader: &dyn Reader,
    until: &Until,
) -> Result<Value, Error> {
    let (mut matches, mut room, mut truncated) = (Vec::new(), MAX_ROWS_BYTES, false);
    for (entity, plan) in parts {
        let found = reader.fetch(&plan.select, until).await?;
        if found.rows.is_empty() {
            continue;
        }
        let page = Page::fill(&found.rows, &plan.outputs, room);
        let more = found.more || page.rows.len() < found.rows.len();
        let entry = json!({ "entity": entity, "rows": page.rows, "more": more });
        let left = room.checked_sub(json_size(&entry) + ",".len());
        truncated |= page.truncated || left.is_none();
        if left.is_none() && !matches.is_empty() {
            break;
        }
        room = left.unwrap_or(0);
        matches.push(entry);
    }
    Ok(json!({ "matches": matches, "truncated": truncated }))
}

fn rows_result(page: Page, limit: Limit) -> Value {
    let mut result = json!({ "rows": [], "truncated": page.truncated });
    result["rows"] = Value::Array(page.rows);
    if limit.clamped {
        result["clamped"] = true.into();
    }
    result
}
