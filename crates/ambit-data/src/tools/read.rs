//! `data_query`, `data_aggregate` and `data_search`.

use std::sync::Arc;

use ambit_core::{Audience, Error, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Tool, ToolFeatures};
use async_trait::async_trait;
use serde_json::Value;

use super::{Source, Wording, request, schemas, statements};
use crate::{
    plan::Select,
    reading::{Reading, Steps},
    transport::{Transport, Until},
};

const QUERY: Wording = Wording {
    id: "data.query@1",
    title: "Read rows",
    description: "Read a page of one entity's rows, filtered and sorted. \
        A field may be a path over relations, such as `Relation.Field`.",
    use_when: "the answer is in particular rows",
    do_not_use_when: "you need a total or a count (use data_aggregate)",
    prerequisites: &["entity and field names from data_describe"],
    next_steps: &[],
};

const AGGREGATE: Wording = Wording {
    id: "data.aggregate@1",
    title: "Total rows",
    description: "Count, sum, average or find extremes over all matching rows of one entity, exactly, \
        and optionally by group or period. A field may be a path over relations, such as `Relation.Field`.",
    use_when: "the question asks how much, how many, or for a ranking or trend",
    do_not_use_when: "you need the rows themselves (use data_query)",
    prerequisites: &["entity and field names from data_describe"],
    next_steps: &[],
};

const SEARCH: Wording = Wording {
    id: "data.search@1",
    title: "Search",
    description: "Find text in every searchable entity, ignoring case. It gives a few rows of each that matches.",
    use_when: "you have a name or phrase, and do not know which entity holds it",
    do_not_use_when: "you know the entity, or need every match (use data_query with `search`)",
    prerequisites: &[],
    next_steps: &["data_query"],
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Question {
    Rows,
    Totals,
    Matches,
}

impl Question {
    pub(crate) fn output_schema(self) -> Value {
        match self {
            Self::Rows => schemas::query_output(),
            Self::Totals => schemas::aggregate_output(),
            Self::Matches => schemas::search_output(),
        }
    }
}

pub(super) struct Read(pub(super) Arc<Source>, pub(super) Question);

impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let (wording, input_schema) = match self.1 {
            Question::Rows => (&QUERY, schemas::query_input()),
            Question::Totals => (&AGGREGATE, schemas::aggregate_input()),
            Question::Matches => (&SEARCH, schemas::search_input()),
        };
        self.0.spec(wording, input_schema, self.1.output_schema())
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { takes_long_numbers: true, ..ToolFeatures::default() }
    }

    fn audience(&self) -> Audience {
        self.0.catalog.audience.clone()
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let reading = self.0.viewed(access, |view| match self.1 {
            Question::Rows => Reading::page(view, request(arguments)?),
            Question::Totals => Reading::totals(view, request(arguments)?),
            Question::Matches => {
                let text = arguments["text"].as_str().unwrap_or_default();
                Reading::matches(view, text, |arguments, entity| access.permits(arguments, &entity.name))
            }
        })?;
        self.0.plan_read(reading, access)
    }
}

impl Source {
    pub(crate) fn plan_read(
        &self,
        Reading { arguments, resources, steps }: Reading,
        access: Access<'_>,
    ) -> Result<Plan, Error> {
        let transport = self.transport(access, steps.needs_tenant())?;
        Ok(Plan { arguments, resources, action: Arc::new(Fetch { transport, steps }) })
    }
}

struct Fetch {
    transport: Arc<dyn Transport>,
    steps: Steps,
}

#[async_trait]
impl Action for Fetch {
    fn audience(&self) -> Option<Audience> {
        Some(Audience::of_all(&Vec::from_iter(self.steps.selects().iter().map(Select::audience))))
    }
    fn explain(&self) -> Option<Value> {
        statements(&*self.transport, self.steps.selects())
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        self.steps.run(&*self.transport, &Until::of(call)).await.map(Into::into)
    }
}
