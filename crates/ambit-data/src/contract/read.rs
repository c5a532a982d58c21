//! Translates a call of a contract's read tool into the request of a data tool.

use ambit_core::{Error, spelling::find};
use ambit_engine::Dropped;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    columns::CREATED,
    manifest::{Plane, Tool},
    parameters::ToolParameters,
};
use crate::{
    catalog::Entity,
    plan::{CatalogView, Direction, Function, ReadPlan},
    tools::{ReadKind, request},
};

pub(super) struct ContractRead {
    pub(super) parameters: ToolParameters,
    pub(super) kind: ReadKind,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    search: Option<String>,
    #[serde(default)]
    filters: Map<String, Value>,
    order_by: Option<String>,
    direction: Option<Direction>,
    limit: Option<f64>,
    cursor: Option<String>,
    metric: Option<Function>,
    field: Option<String>,
    date_field: Option<String>,
    from: Option<String>,
    to: Option<String>,
    group_by: Option<String>,
}

impl ContractRead {
    pub(super) fn new(tool: &Tool, entities: &[&Entity], dropped: &mut Vec<Dropped>) -> Result<Self, String> {
        let text = |description| json!({ "type": "string", "description": description });
        let filters =
            json!({ "type": "object", "description": "Fields, each with the value that it must have." });
        let searches_all_entities = matches!(tool.plane(), Plane::Entity(None))
            && tool.property("entity").is_none()
            && tool.search_word().is_some();
        let (kind, needed, known): (_, &[_], _) = if tool.property("metric").is_some() {
            let known = json!({
                "entity": text(""),
                "metric": { "type": "string", "enum": ["count", "sum", "avg", "min", "max"] },
                "field": text("The field to total. A count needs none."),
                "dateField": text("The field that `from` and `to` test. The time of creation by default."),
                "from": text("The first day or time."),
                "to": text("The last day or time."),
                "groupBy": text("A field to give a total for each value of."),
                "filters": filters,
            });
            (ReadKind::Aggregate, &[], known)
        } else if searches_all_entities {
            (ReadKind::Search, &["search"], json!({ "search": text("A word or phrase to look for.") }))
        } else {
            let known = json!({
                "entity": text(""),
                "search": text("Text to find in the searchable fields."),
                "filters": filters,
                "orderBy": text("A field. The newest rows come first by default."),
                "direction": { "type": "string", "enum": ["asc", "desc"] },
                "limit": { "type": "integer", "minimum": 1, "description": "20 by default, at most 200." },
                "cursor": text("The previous page's nextCursor, with the other arguments unchanged."),
            });
            (ReadKind::Query, &[], known)
        };
        Ok(Self { parameters: ToolParameters::new(tool, entities, known, needed, dropped)?, kind })
    }

    /// A search of all entities skips each one that `permits` refuses.
    pub(super) fn plan(
        &self,
        view: CatalogView<'_>,
        arguments: Value,
        permits: impl Fn(&Value, &Entity) -> bool,
    ) -> Result<ReadPlan, Error> {
        let entity =
            (self.kind != ReadKind::Search).then(|| self.parameters.entity(view, &arguments)).transpose()?;
        let (given, fields) = self.parameters.read::<Arguments>(arguments)?;
        let Some(entity) = entity else {
            let text = given.search.unwrap_or_default();
            return ReadPlan::matches(view, &text, |arguments, entity| {
                self.parameters.covers(entity) && permits(arguments, entity)
            });
        };
        let created = find(CREATED, view.fields(entity), |field| &field.column.name)
            .map(|field| field.column.field_name());
        let fields = fields.into_iter().filter(|(_, value)| value != "");
        let mut conditions = Vec::from_iter(given.filters.into_iter().chain(fields).map(equality));
        if self.kind == ReadKind::Query {
            let newest = created.map(
                |field| json!({ "field": field, "direction": given.direction.unwrap_or(Direction::Desc) }),
            );
            let order = given
                .order_by
                .map(|field| json!({ "field": field, "direction": given.direction.unwrap_or_default() }));
            let query = json!({
                "entity": entity.name, "where": conditions, "search": given.search, "orderBy": Vec::from_iter(order.or(newest)),
                "limit": given.limit, "cursor": given.cursor,
            });
            return ReadPlan::page(view, request(query)?);
        }
        for (op, bound) in [("gte", given.from), ("lte", given.to)] {
            let Some(bound) = bound else { continue };
            let field = given.date_field.as_deref().or(created).ok_or_else(|| {
                Error::invalid_arguments("This entity has no time of creation. Name a field in `dateField`.")
            })?;
            conditions.push(json!({ "field": field, "op": op, "value": bound }));
        }
        let metric = given.metric.unwrap_or(Function::Count);
        let totals = json!({
            "entity": entity.name, "where": conditions,
            "metrics": [{ "fn": metric, "field": given.field.filter(|_| metric != Function::Count), "as": metric }],
            "groupBy": Vec::from_iter(given.group_by.map(|field| json!({ "field": field }))),
        });
        ReadPlan::totals(view, request(totals)?)
    }
}

fn equality((field, value): (String, Value)) -> Value {
    let op = match value {
        Value::Null => "is_null",
        Value::Array(_) => "in",
        _ => "eq",
    };
    json!({ "field": field, "op": op, "value": value })
}
