//! A contract's read → the request of a data tool.

use ambit_core::{Error, spelling::find};
use ambit_engine::Dropped;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    columns::CREATED,
    form::Form,
    manifest::{Plane, Tool},
};
use crate::{
    catalog::Entity,
    plan::{Direction, Function, View},
    reading::Reading,
    tools::{Question, request},
};

pub(super) struct Read {
    pub(super) form: Form,
    pub(super) question: Question,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asked {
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

impl Read {
    pub(super) fn new(tool: &Tool, entities: &[&Entity], dropped: &mut Vec<Dropped>) -> Result<Self, String> {
        let text = |description| json!({ "type": "string", "description": description });
        let filters =
            json!({ "type": "object", "description": "Fields, each with the value that it must have." });
        let is_everywhere = matches!(tool.plane(), Plane::Entity(None))
            && tool.property("entity").is_none()
            && tool.search_word().is_some();
        let (question, needed, known): (_, &[_], _) = if tool.property("metric").is_some() {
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
            (Question::Totals, &[], known)
        } else if is_everywhere {
            (Question::Matches, &["search"], json!({ "search": text("A word or phrase to look for.") }))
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
            (Question::Rows, &[], known)
        };
        Ok(Self { form: Form::new(tool, entities, known, needed, dropped)?, question })
    }

    /// A search everywhere passes over each entity that `permits` refuses.
    pub(super) fn plan(
        &self,
        view: View<'_>,
        arguments: Value,
        permits: impl Fn(&Value, &Entity) -> bool,
    ) -> Result<Reading, Error> {
        let entity =
            (self.question != Question::Matches).then(|| self.form.entity(view, &arguments)).transpose()?;
        let (asked, fields) = self.form.read::<Asked>(arguments)?;
        let Some(entity) = entity else {
            let text = asked.search.unwrap_or_default();
            return Reading::matches(view, &text, |arguments, entity| {
                self.form.covers(entity) && permits(arguments, entity)
            });
        };
        let created =
            find(CREATED, view.fields(entity), |field| &field.column.name).map(|field| field.column.label());
        let fields = fields.into_iter().filter(|(_, value)| value != "");
        let mut conditions = Vec::from_iter(asked.filters.into_iter().chain(fields).map(equality));
        if self.question == Question::Rows {
            let newest = created.map(
                |field| json!({ "field": field, "direction": asked.direction.unwrap_or(Direction::Desc) }),
            );
            let order = asked
                .order_by
                .map(|field| json!({ "field": field, "direction": asked.direction.unwrap_or_default() }));
            let query = json!({
                "entity": entity.name, "where": conditions, "search": asked.search, "orderBy": Vec::from_iter(order.or(newest)),
                "limit": asked.limit, "cursor": asked.cursor,
            });
            return Reading::page(view, request(query)?);
        }
        for (op, bound) in [("gte", asked.from), ("lte", asked.to)] {
            let Some(bound) = bound else { continue };
            let field = asked.date_field.as_deref().or(created).ok_or_else(|| {
                Error::invalid_arguments("This entity has no time of creation. Name a field in `dateField`.")
            })?;
            conditions.push(json!({ "field": field, "op": op, "value": bound }));
        }
        let metric = asked.metric.unwrap_or(Function::Count);
        let totals = json!({
            "entity": entity.name, "where": conditions,
            "metrics": [{ "fn": metric, "field": asked.field.filter(|_| metric != Function::Count), "as": metric }],
            "groupBy": Vec::from_iter(asked.group_by.map(|field| json!({ "field": field }))),
        });
        Reading::totals(view, request(totals)?)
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
