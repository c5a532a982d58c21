//! The tool, and its four forms: a list, one entity in full, several in brief, and a search.

use std::sync::Arc;

use ambit_core::{Error, json_size, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Tool};
use async_trait::async_trait;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    details::{Details, Heading},
    examples::examples_for,
    overview::overview,
    search::Words,
    summary::Summary,
};
use crate::{
    catalog::Entity,
    execute::MAX_ROWS_BYTES,
    plan::CatalogView,
    tools::{
        schemas,
        source::{DataSource, ToolText, request},
    },
};

const LISTED_DESCRIPTION_BYTES: usize = 160;
const MAX_FOUND: usize = 8;
const MAX_ALSO_FOUND: usize = 40;
/// The bytes that examples and further names may take.
const EXTRAS_BYTES: usize = 32 * 1024;

const TEXT: ToolText = ToolText {
    id: "data.describe@1",
    title: "Describe the data",
    description: "List the entities. With `entities`, or words in `search`, give their types, joins, measures and examples.",
    use_when: "you need more than you know about the data's names or meaning",
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct DescribeRequest {
    #[serde(skip_serializing_if = "String::is_empty")]
    entity: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    entities: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    search: String,
}

pub(in crate::tools) struct DescribeTool {
    pub(in crate::tools) source: Arc<DataSource>,
}

impl Tool for DescribeTool {
    fn spec(&self) -> ToolSpec {
        self.source.spec(&TEXT, schemas::describe_input(), schemas::describe_output())
    }

    fn first_input_schema(&self) -> Option<Value> {
        Some(schemas::first_describe_input())
    }

    fn overview(&self, access: Access<'_>) -> Option<String> {
        self.source.with_view(access, |view| overview(view, &permitted(view, access, &json!({}))))
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let mut request = request::<DescribeRequest>(arguments)?;
        request.search = request.search.trim().into();
        self.source.with_view(access, |view| {
            let mut named = IndexMap::new();
            for typed in
                [&mut request.entity].into_iter().filter(|name| !name.is_empty()).chain(&mut request.entities)
            {
                let entity = view.entity(typed)?;
                *typed = entity.name.to_string();
                named.insert(&entity.name, entity);
            }
            let arguments = json!(request);
            let (entities, answer) = if named.is_empty() && request.search.is_empty() {
                let entities = permitted(view, access, &arguments);
                let answer =
                    fitting(entities.iter().map(|entity| Heading::of(entity, LISTED_DESCRIPTION_BYTES)));
                (entities, answer)
            } else {
                self.describe(view, &request, named.into_values().collect(), || {
                    permitted(view, access, &arguments)
                })
            };
            let resources = entities.iter().map(|entity| entity.name.clone()).collect();
            Ok(Plan { arguments, resources, action: Arc::new(Answer(answer)) })
        })
    }
}

impl DescribeTool {
    /// Returns the entities that the answer describes.
    fn describe<'a>(
        &self,
        view: CatalogView<'a>,
        request: &DescribeRequest,
        mut entities: Vec<&'a Entity>,
        searchable: impl FnOnce() -> Vec<&'a Entity>,
    ) -> (Vec<&'a Entity>, Value) {
        let words = Words::of(&request.search);
        let mut found = if request.search.is_empty() { Vec::new() } else { words.ranked(view, searchable()) };
        found.retain(|entity| entities.iter().all(|named| named.name != entity.name));
        let also_found = found.split_off(found.len().min(MAX_FOUND));
        entities.extend(found);

        let mut answer = match request.entities.is_empty() && request.search.is_empty() {
            true => fitting(entities.iter().map(|entity| Details::of(view, entity))),
            false => fitting(entities.iter().map(|entity| Summary::of(view, entity))),
        };
        if !also_found.is_empty() {
            answer["alsoFound"] =
                also_found.iter().take(MAX_ALSO_FOUND).map(|entity| entity.name.as_str()).collect();
        }
        let examples =
            if self.source.settings.sql { examples_for(view, &entities, &words) } else { Vec::new() };
        if !examples.is_empty() {
            answer["examples"] = json!(examples);
        }
        (entities, answer)
    }
}

/// The entities that the rules let this caller describe with these arguments.
fn permitted<'a>(view: CatalogView<'a>, access: Access<'_>, arguments: &Value) -> Vec<&'a Entity> {
    let is_permitted = |entity: &&Entity| view.may_name(entity) && access.permits(arguments, &entity.name);
    view.catalog.entities.values().filter(is_permitted).collect()
}

/// As many descriptions as a result can hold, and always the first.
fn fitting(descriptions: impl ExactSizeIterator<Item = impl Serialize>) -> Value {
    let count = descriptions.len();
    let mut size = 0;
    let taken = Vec::from_iter(descriptions.enumerate().map_while(|(position, description)| {
        size += json_size(&description) + ",".len();
        (position == 0 || size <= MAX_ROWS_BYTES - EXTRAS_BYTES).then_some(description)
    }));
    json!({ "entities": taken, "truncated": taken.len() < count })
}

/// An action whose result the plan already has.
struct Answer(Value);

#[async_trait]
impl Action for Answer {
    async fn run(&self, _: CallContext) -> Result<Output, Error> {
        Ok(self.0.clone().into())
    }
}
