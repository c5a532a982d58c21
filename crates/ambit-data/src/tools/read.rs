//! `data_query`, `data_aggregate` and `data_search`.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, Error, Resource, Seen, tool::ToolSpec};
use ambit_engine::{Access, Action, CallContext, Choices, Output, Plan, Tool, ToolFeatures};
use async_trait::async_trait;
use serde_json::Value;

use super::{
    explain, schemas,
    source::{DataSource, ToolText, request},
};
use crate::{
    execute::{Deadline, ScopedDatabase},
    plan::{ReadPlan, ReadQueries, Select},
};

const QUERY: ToolText = ToolText {
    id: "data.query@1",
    title: "Read rows",
    description: "Read a page of one entity's rows. A field may be a path, such as `relation.field`.",
    use_when: "the answer is in particular rows, and is no total",
};

const AGGREGATE: ToolText = ToolText {
    id: "data.aggregate@1",
    title: "Total rows",
    description: "Total all matching rows of one entity, by group or period. A field may be a path.",
    use_when: "the question asks how much, how many, or for a ranking or trend",
};

const SEARCH: ToolText = ToolText {
    id: "data.search@1",
    title: "Search",
    description: "Find text in every searchable entity, ignoring case. It gives a few rows of each.",
    use_when: "you have a name or phrase, and do not know which entity holds it",
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadKind {
    Query,
    Aggregate,
    Search,
}

impl ReadKind {
    pub(crate) fn output_schema(self) -> Value {
        match self {
            Self::Query => schemas::query_output(),
            Self::Aggregate => schemas::aggregate_output(),
            Self::Search => schemas::search_output(),
        }
    }
}

pub(super) struct ReadTool {
    pub(super) source: Arc<DataSource>,
    pub(super) kind: ReadKind,
}

impl Tool for ReadTool {
    fn spec(&self) -> ToolSpec {
        let (text, input_schema) = match self.kind {
            ReadKind::Query => (&QUERY, schemas::query_input()),
            ReadKind::Aggregate => (&AGGREGATE, schemas::aggregate_input()),
            ReadKind::Search => (&SEARCH, schemas::search_input()),
        };
        self.source.spec(text, input_schema, self.kind.output_schema())
    }

    fn first_input_schema(&self) -> Option<Value> {
        (self.kind == ReadKind::Aggregate).then(schemas::first_aggregate_input)
    }

    fn choices(&self, argument: &str, arguments: &Value, access: Access<'_>) -> Choices {
        self.source.choices(argument, arguments, access, None)
    }

    fn next_page(&self, arguments: &Value, result: &Value) -> Option<Value> {
        let mut next = arguments.as_object()?.clone();
        next.insert("cursor".into(), result["nextCursor"].as_str()?.into());
        Some(next.into())
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { takes_long_numbers: true, ..ToolFeatures::default() }
    }

    fn audience(&self) -> Audience {
        self.source.catalog.audience.clone()
    }

    fn restricted_rows(&self) -> HashMap<Resource, Audience> {
        self.source.catalog.restricted_rows()
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let read_plan = self.source.with_view(access, |view| match self.kind {
            ReadKind::Query => ReadPlan::page(view, request(arguments)?),
            ReadKind::Aggregate => ReadPlan::totals(view, request(arguments)?),
            ReadKind::Search => {
                let text = arguments["text"].as_str().unwrap_or_default();
                ReadPlan::matches(view, text, |arguments, entity| access.permits(arguments, &entity.name))
            }
        })?;
        self.source.plan_read(read_plan, access)
    }
}

impl DataSource {
    pub(crate) fn plan_read(
        &self,
        ReadPlan { arguments, resources, queries }: ReadPlan,
        access: Access<'_>,
    ) -> Result<Plan, Error> {
        let database = self.database_for(access, queries.needs_tenant())?;
        Ok(Plan { arguments, resources, action: Arc::new(Fetch { database, queries }) })
    }
}

struct Fetch {
    database: Arc<dyn ScopedDatabase>,
    queries: ReadQueries,
}

#[async_trait]
impl Action for Fetch {
    fn audience(&self) -> Option<Audience> {
        Some(Audience::of_all(&Vec::from_iter(self.queries.selects().iter().map(Select::audience))))
    }

    fn reads(&self) -> Seen {
        Seen::union(&Vec::from_iter(self.queries.selects().iter().map(Select::reads)))
    }

    fn explain(&self) -> Option<Value> {
        explain::of_selects(&*self.database, &self.queries.selects())
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        self.queries.run(&*self.database, &Deadline::of(call)).await.map(Into::into)
    }
}
