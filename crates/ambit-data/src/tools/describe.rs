//! `data_describe`.

use std::sync::Arc;

use ambit_core::{Error, json_size, text::abridged, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Tool};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    schemas,
    source::{DataSource, ToolText, request},
};
use crate::{
    catalog::{Entity, Field},
    execute::MAX_ROWS_BYTES,
    plan::CatalogView,
    schema::NativeType,
    value::{Kind, MAX_CELL_BYTES},
};

const FIELD_BYTES: usize = 512;
const SUMMARY_BYTES: usize = 160;

const TEXT: ToolText = ToolText {
    id: "data.describe@1",
    title: "Describe the data",
    description: "List the entities that can be read. With `entity`, give its fields, types, key and relations.",
    use_when: "you do not yet know the names of entities or fields",
    do_not_use_when: "you need the data itself",
    prerequisites: &[],
    next_steps: &["data_query", "data_aggregate"],
};

#[derive(Serialize, Deserialize)]
struct DescribeRequest {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    entity: String,
}

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    fields: Vec<FieldDetails<'a>>,
    key: Vec<&'a str>,
    relations: Vec<Value>,
    search: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writable: Vec<&'a str>,
}

#[derive(Serialize)]
struct FieldDetails<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: Kind,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// The labels of an enum.
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<&'a [String]>,
}

pub(super) struct DescribeTool {
    pub(super) source: Arc<DataSource>,
}

impl Tool for DescribeTool {
    fn spec(&self) -> ToolSpec {
        self.source.spec(&TEXT, schemas::describe_input(), schemas::describe_output())
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let typed = request::<DescribeRequest>(arguments)?.entity;
        self.source.with_view(access, |view| {
            if typed.is_empty() {
                let arguments = json!({});
                let permitted =
                    |entity: &&Entity| view.may_name(entity) && access.permits(&arguments, &entity.name);
                let entities: Vec<_> = view.catalog.entities.values().filter(permitted).collect();
                let resources = entities.iter().map(|entity| entity.name.clone()).collect();
                return Ok(Plan { arguments, resources, action: Arc::new(Answer(list(&entities))) });
            }
            let entity = view.entity(&typed)?;
            Ok(Plan {
                arguments: json!(DescribeRequest { entity: entity.name.to_string() }),
                resources: vec![entity.name.clone()],
                action: Arc::new(Answer(json!({ "entities": [details(view, entity)], "truncated": false }))),
            })
        })
    }
}

fn summary(entity: &Entity, max_bytes: usize) -> Summary<'_> {
    let description = entity.description.as_ref().map(|text| abridged(text, max_bytes).into_owned());
    Summary { name: entity.name.as_str(), description }
}

fn list(entities: &[&Entity]) -> Value {
    let mut size = 0;
    let summaries = entities.iter().map(|entity| summary(entity, SUMMARY_BYTES)).take_while(|summary| {
        size += json_size(summary) + ",".len();
        size <= MAX_ROWS_BYTES
    });
    let summaries: Vec<_> = summaries.collect();
    json!({ "entities": summaries, "truncated": summaries.len() < entities.len() })
}

fn details<'a>(view: CatalogView<'a>, entity: &'a Entity) -> Details<'a> {
    let fields = view.fields(entity).map(|Field { column, description, .. }| FieldDetails {
        name: column.label(),
        kind: column.kind,
        nullable: column.nullable,
        description: description.as_ref().map(|text| abridged(text, FIELD_BYTES).into_owned()),
        values: if let Some(NativeType::Enum { labels, .. }) = &column.native { Some(labels) } else { None },
    });
    let relations =
        view.visible_relations(entity).map(|(relation, to)| json!({ "name": relation.name, "to": to.name }));
    Details {
        summary: summary(entity, MAX_CELL_BYTES),
        fields: fields.collect(),
        key: entity.key.iter().filter(|_| view.sees_key(entity)).map(|column| column.label()).collect(),
        relations: relations.collect(),
        writable: view
            .fields(entity)
            .filter(|field| field.writable)
            .map(|field| field.column.label())
            .collect(),
        search: view
            .fields(entity)
            .filter(|field| field.searched)
            .map(|field| field.column.label())
            .collect(),
    }
}

/// An action whose result the plan already has, because it comes from the catalog alone.
struct Answer(Value);

#[async_trait]
impl Action for Answer {
    async fn run(&self, _: CallContext) -> Result<Output, Error> {
        Ok(self.0.clone().into())
    }
}
