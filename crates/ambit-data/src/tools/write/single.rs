//! `data_create`, `data_update` and `data_delete`.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Audience, Error, Resource, tool::ToolSpec};
use ambit_engine::{Access, Choices, Plan, RowOperation, Tool, ToolFeatures};
use jiff::ZonedDateTime;
use serde_json::{Value, json};

use super::action::{WritePlan, WriteRows, check_not_from_contract, resources_of, write_implementation};
use crate::{
    catalog::Entity,
    plan::{Author, ChangeSet, UndoRecord, WriteRequest, plan_change},
    tools::{
        schemas,
        source::{DataSource, ToolText, planning_time, request},
    },
};

const CREATE: ToolText = ToolText {
    id: "data.create@1",
    title: "Create a row",
    description: "Add one row to an entity, with the writable fields that data_describe lists. The rules may hold it until a person has approved it.",
    use_when: "the person asks for something new to be recorded",
};

const UPDATE: ToolText = ToolText {
    id: "data.update@1",
    title: "Change a row",
    description: "Change fields of one row. The rules may hold it until a person has approved it.",
    use_when: "the person asks for a change, and you have looked up the row's key",
};

const DELETE: ToolText = ToolText {
    id: "data.delete@1",
    title: "Delete a row",
    description: "Delete one row, and whatever the database deletes with it.",
    use_when: "the person asks for a row to be removed for good",
};

pub(in crate::tools) struct WriteTool {
    pub(in crate::tools) source: Arc<DataSource>,
    pub(in crate::tools) kind: RowOperation,
}

impl Tool for WriteTool {
    fn spec(&self) -> ToolSpec {
        let Self { source, kind } = self;
        let text = match kind {
            RowOperation::Create => &CREATE,
            RowOperation::Update => &UPDATE,
            RowOperation::Delete => &DELETE,
        };
        source.write_spec(text, kind.risk(), schemas::write_input(*kind), schemas::write_output())
    }

    fn behaviour(&self) -> Option<String> {
        Some(write_implementation(false))
    }

    fn implementation_with_receipts_switched(&self) -> Option<String> {
        Some(write_implementation(!self.source.settings.receipts))
    }

    fn audience(&self) -> Audience {
        self.source.catalog.audience.clone()
    }

    fn restricted_rows(&self) -> HashMap<Resource, Audience> {
        self.source.catalog.restricted_rows()
    }

    fn withheld(&self) -> Option<String> {
        self.source.why_writes_are_withheld()
    }

    fn choices(&self, argument: &str, arguments: &Value, access: Access<'_>) -> Choices {
        self.source.choices(argument, arguments, access, Some(self.kind))
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { undoes: self.kind != RowOperation::Delete, ..self.source.write_features() }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_call_or_undo(arguments, None, access)
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_call_or_undo(arguments, Some(undo), access)
    }
}

impl WriteTool {
    fn plan_call_or_undo(
        &self,
        arguments: Value,
        undo: Option<Value>,
        access: Access<'_>,
    ) -> Result<Plan, Error> {
        let write = RowWriteRequest { kind: self.kind, request: request(arguments)?, undo };
        self.source.plan_write(write, access, &planning_time(access), |entity, _| {
            check_not_from_contract(entity).map(|()| Vec::new())
        })
    }
}

pub(crate) struct RowWriteRequest {
    pub(crate) kind: RowOperation,
    pub(crate) request: WriteRequest,
    /// What the write left for its undo, if this call is to undo it.
    pub(crate) undo: Option<Value>,
}

impl DataSource {
    /// `validate` may refuse the canonical request. It returns the keys of the quotas that a new row counts against.
    pub(crate) fn plan_write(
        &self,
        RowWriteRequest { kind, mut request, undo }: RowWriteRequest,
        access: Access<'_>,
        now: &ZonedDateTime,
        validate: impl FnOnce(&Entity, &WriteRequest) -> Result<Vec<String>, Error>,
    ) -> Result<Plan, Error> {
        let undo = undo.map(serde_json::from_value::<UndoRecord>).transpose().map_err(Error::internal)?;
        let author = Author { user: access.caller().user(), now: now.timestamp() };
        self.with_view(access, |view| {
            let entity = view.entity(&request.entity)?;
            let ((mut change, quota_keys), _) = view.plan_from(entity, |resolver| {
                let change = plan_change(resolver, kind, &mut request, self.database.name(), author)?;
                Ok((change, validate(entity, &request)?))
            })?;
            if let Some(undo) = undo {
                change = undo.reverse(&change)?;
            }
            let plan = WritePlan {
                set: ChangeSet::new(vec![change]),
                quota_keys,
                implied_calls: Vec::new(),
                reason: None,
            };
            let action = Arc::new(WriteRows::new(self, view, access, now, plan)?);
            Ok(Plan { arguments: json!(request), resources: resources_of(entity, kind), action })
        })
    }
}
