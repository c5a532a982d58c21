//! `data_create`, `data_update` and `data_delete`.

use std::{any::Any, collections::HashMap, slice, sync::Arc};

use ambit_core::{Audience, Digest, Error, Resource, tool::ToolSpec};
use ambit_engine::{
    Access, Action, CallContext, Output, Plan, Preview, PreviewedCall, Proof, RestrictedField, RowOperation,
    RowPreview, Tool, ToolFeatures,
};
use async_trait::async_trait;
use jiff::ZonedDateTime;
use serde_json::{Map, Value, json};

use super::{
    explain, schemas,
    source::{DataSource, IMPLEMENTATION, ToolText, planning_time, request},
    withheld::DOES_NOT_MATCH,
};
use crate::{
    catalog::{Entity, Title},
    execute::{
        Database, Deadline, ScopedDatabase, WriteAttempt, WriteCommand, WritePreview, single_row_result,
    },
    plan::{
        ApplicableQuotas, AssignedValue, Author, Change, ENTITY_NOT_WRITABLE, UndoRecord, WriteRequest,
        plan_change,
    },
    value::{Instant, Literal},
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

pub(super) struct WriteTool {
    pub(super) source: Arc<DataSource>,
    pub(super) kind: RowOperation,
}

impl Tool for WriteTool {
    fn spec(&self) -> ToolSpec {
        let Self { source, kind } = self;
        let text = match kind {
            RowOperation::Create => &CREATE,
            RowOperation::Update => &UPDATE,
            RowOperation::Delete => &DELETE,
        };
        let mut spec = source.spec(text, schemas::write_input(*kind), schemas::write_output());
        spec.security = source.settings.security(kind.risk());

        spec.implementation = write_implementation(source.settings.receipts);
        spec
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
        let mut entities = self.source.catalog.entities.values();
        (!entities.any(|entity| entity.is_writable() && !entity.is_from_contract))
            .then(|| DOES_NOT_MATCH.into())
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures {
            previews: true,
            undoes: self.kind != RowOperation::Delete,
            leaves_receipts: self.source.settings.receipts,
            takes_long_numbers: true,
            ..ToolFeatures::default()
        }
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
            match entity.is_from_contract {
                true => Err(Error::new(ENTITY_NOT_WRITABLE, "Only the app's own tools write this entity.")),
                false => Ok(Vec::new()),
            }
        })
    }
}

pub(crate) fn write_implementation(receipts: bool) -> String {
    format!("{IMPLEMENTATION}{}", if receipts { "+receipts" } else { "" })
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
            let ((mut change, quota_keys), mut resources) = view.plan_from(entity, |resolver| {
                let change = plan_change(resolver, kind, &mut request, self.database.name(), author)?;
                Ok((change, validate(entity, &request)?))
            })?;
            if let Some(undo) = undo {
                change = change.into_undo(undo)?;
            }
            // The time of creation is added afterwards, because it differs between the proposal and the write.
            let binding = change.binding(&self.catalog.time_zone);
            if let Some(created) = self.catalog.creation_time_columns.get(&change.row.root.name)
                && kind == RowOperation::Create
                && change.values.iter().all(|(given, _)| given.name != created.name)
            {
                let now = Literal::Instant(Instant::of(now.timestamp()).cut_to(0));
                change.values.push((created.clone(), AssignedValue::Typed(now)));
            }
            resources.extend(entity.cascades_to.iter().filter(|_| kind == RowOperation::Delete).cloned());
            let restricted = view.fields(entity).filter(|field| !field.audience.is_everyone());
            let restricted = restricted.map(|field| RestrictedField {
                name: field.column.field_name().into(),
                roles: field.audience.clone(),
            });
            let quotas = match change.operation {
                RowOperation::Create => self.catalog.quotas.applying_to(&quota_keys, Some(&change), now),
                RowOperation::Update | RowOperation::Delete => ApplicableQuotas::default(),
            };
            let action = WriteRow {
                database: self.database_for(access, change.row.needs_tenant())?,
                unscoped: self.database.clone(),
                restricted: restricted.collect(),
                // Every approver sees the title, so one that shows a restricted field is left out.
                title: entity
                    .title
                    .clone()
                    .filter(|title| title.fields().all(|name| entity.is_open_to_all(name))),
                quotas,
                change: change.into(),
                binding,
                receipts: self.settings.receipts,
            };
            Ok(Plan { arguments: json!(request), resources, action: Arc::new(action) })
        })
    }
}

struct WriteRow {
    database: Arc<dyn ScopedDatabase>,
    /// For looking at the change as an approver.
    unscoped: Arc<dyn Database>,
    change: Arc<Change>,
    binding: Digest,
    restricted: Vec<RestrictedField>,
    title: Option<Arc<Title>>,
    quotas: ApplicableQuotas,
    receipts: bool,
}

#[async_trait]
impl Action for WriteRow {
    fn audience(&self) -> Option<Audience> {
        Some(self.change.row.audience())
    }

    fn binding(&self) -> Option<Digest> {
        Some(self.binding)
    }

    /// A step of an undo may depend on what triggers did in the step before, so the first step tries all of them
    /// together.
    async fn rehearse(
        &self,
        steps: &[Arc<dyn Action>],
        position: usize,
        call: CallContext,
    ) -> Result<(), Error> {
        let change =
            |step: &Arc<dyn Action>| Some((&**step as &dyn Any).downcast_ref::<Self>()?.change.clone());
        if steps[..position].iter().any(|step| change(step).is_some()) {
            return Ok(());
        }
        self.database.write_and_roll_back(steps.iter().filter_map(change).collect(), Deadline::of(call)).await
    }

    fn explain(&self) -> Option<Value> {
        let Change { operation, row, values, .. } = &*self.change;
        let mut plan = explain::of_selects(&*self.database, slice::from_ref(row))?;
        if *operation == RowOperation::Create {
            plan["statements"] = json!([]);
        }
        let set =
            values.iter().map(|(column, _)| column).chain(self.change.filled.iter().map(|it| &it.column));
        let columns = Vec::from_iter(set.map(|column| &column.name));
        plan["write"] = json!({ "operation": operation, "table": row.root.name, "columns": columns });
        Some(plan)
    }

    async fn preview(&self, call: CallContext) -> Result<Option<PreviewedCall>, Error> {
        let deadline = Deadline::of(call);
        self.quotas.check_room(&*self.database, &deadline).await?;
        let preview = self.database.preview(self.change.clone(), deadline).await?;
        let state = json!(preview.state);
        Ok(Some(PreviewedCall {
            preview: Preview::Row(self.show(preview)),
            restricted: self.restricted.clone(),
            state,
        }))
    }

    async fn is_visible_to(&self, call: CallContext) -> Result<bool, Error> {
        self.unscoped.for_caller(&call.caller).sees_change(self.change.clone(), Deadline::of(call)).await
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let mut attempt = WriteAttempt::of(&call, self.receipts)?;
        let deadline = Deadline::of(call);
        attempt.quota_checks = self.quotas.checks(&*self.database, &deadline).await?;
        self.database.write(WriteCommand::Row(self.change.clone()), attempt, deadline).await
    }

    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        self.database.prove(WriteAttempt::earlier(&call, self.receipts)?, Deadline::of(call)).await
    }
}

impl WriteRow {
    /// The preview as people see it. An old value may be cut. A new one never is, because it is what they approve.
    fn show(&self, WritePreview { before, cascade, .. }: WritePreview) -> RowPreview {
        let Change { entity, outputs, key, values, .. } = &*self.change;
        let operation = self.change.asked();
        let after = values.iter().filter_map(|(column, value)| {
            let output = outputs.iter().find(|output| output.name == column.field_name())?;
            Some((output.name.clone(), value.read_as(column).to_json(&output.format, usize::MAX)))
        });

        let read = before.map(|cells| single_row_result(cells, outputs));
        let row = read.as_ref().and_then(|read| read["row"].as_object());
        // The mark need not be a field, so the whole row is shown as it will come back.
        let restored = row.filter(|_| self.change.is_restore()).into_iter().flatten();
        let after = Map::from_iter(restored.map(|(name, value)| (name.clone(), value.clone())).chain(after));
        let only = |names: Vec<&str>| {
            row.map(|row| {
                names
                    .into_iter()
                    .map(|name| (name.into(), row.get(name).cloned().unwrap_or_default()))
                    .collect()
            })
        };
        let is_delete = operation == RowOperation::Delete;
        RowPreview {
            operation,
            soft: self.change.is_soft_delete(),
            restores: self.change.is_restore(),
            entity: entity.clone(),
            title: self.title.as_ref().and_then(|title| title.of_row(row.unwrap_or(&after))),
            key: only(self.change.visible(key.iter().map(|column| &column.name))),
            before: if after.is_empty() {
                row.cloned()
            } else {
                only(after.keys().map(String::as_str).collect())
            },
            truncated: read.as_ref().is_some_and(|read| read["truncated"] == true),
            after: (!is_delete).then_some(after),
            cascade: (is_delete || !cascade.is_empty()).then_some(cascade),
        }
    }
}
