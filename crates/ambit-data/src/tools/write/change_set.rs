//! `data_change`: several rows under one preview, approval, transaction and undo.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use ambit_core::{
    Audience, Error, Resource,
    policy::{Decision, Denial},
    tool::{Risk, ToolSpec},
};
use ambit_engine::{
    Access, Action, CallContext, ImpliedCall, LazyJson, Output, Plan, RowOperation, Tool, ToolFeatures,
};
use async_trait::async_trait;
use indexmap::IndexSet;
use serde_json::{Value, json, value::RawValue};

use super::action::{
    WritePlan, WriteRows, check_not_from_contract, decide_read, resources_of, write_implementation,
};
use crate::{
    execute::{Deadline, ScopedDatabase, check_row_count, matching_keys},
    plan::{
        Author, CatalogView, Change, ChangePlanner, ChangeRequest, ChangeSet, ChangeSetRequest,
        PlannedChange, RowKey, SetUndoRecord, in_change,
    },
    tools::{
        schemas,
        source::{DataSource, ToolText, planning_time, request},
    },
};

const TEXT: ToolText = ToolText {
    id: "data.change@1",
    title: "Change several rows",
    description: "Create, update and delete rows together: all of it happens, or none. `key` and `where` find rows as they are before the first change. The rules may hold it until a person has approved it.",
    use_when: "a request changes more than one row",
};

pub(in crate::tools) struct ChangeSetTool {
    pub(in crate::tools) source: Arc<DataSource>,
}

/// What is known of the rows that the changes with `where` are about.
enum KnownRows {
    Nothing,
    /// For each change, its keys.
    Keys(Vec<Vec<RowKey>>),
    /// The set has been written, and this plan reverses it.
    Written(SetUndoRecord),
}

impl Tool for ChangeSetTool {
    /// A row that is deleted is also judged as a `data_delete`, which has the greater risk.
    fn spec(&self) -> ToolSpec {
        self.source.write_spec(&TEXT, Risk::R3, schemas::change_set_input(), schemas::change_set_output())
    }

    fn behaviour(&self) -> Option<String> {
        Some(write_implementation(false))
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

    fn features(&self) -> ToolFeatures {
        self.source.write_features()
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_with(arguments, KnownRows::Nothing, access)
    }

    fn plan_resolved(
        &self,
        arguments: Value,
        resolution: &RawValue,
        access: Access<'_>,
    ) -> Result<Plan, Error> {
        self.plan_with(
            arguments,
            KnownRows::Keys(serde_json::from_str(resolution.get()).map_err(Error::internal)?),
            access,
        )
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_with(
            arguments,
            KnownRows::Written(serde_json::from_value(undo).map_err(Error::internal)?),
            access,
        )
    }
}

impl ChangeSetTool {
    fn plan_with(&self, arguments: Value, known: KnownRows, access: Access<'_>) -> Result<Plan, Error> {
        let mut request: ChangeSetRequest = request(arguments)?;
        let source = &*self.source;
        let max_rows = source.settings.max_change_rows();
        let now = planning_time(access);
        let (keys, undo) = match known {
            KnownRows::Nothing => (Vec::new(), None),
            KnownRows::Keys(keys) => (keys, None),
            KnownRows::Written(record) => (record.keys(request.changes.len()), Some(record)),
        };
        source.with_view(access, |view| {
            let author = Author { user: access.caller().user(), now: now.timestamp() };
            let planner = ChangePlanner::new(view, source.database.name(), author);
            let planned = plan_changes(planner, &mut request.changes, keys, access)?;
            let implied_calls = implied_calls(&planned, &request.changes, view, access);
            let rows = planned.iter().map(PlannedChange::row_count).sum::<Option<usize>>();
            let resources = IndexSet::<_>::from_iter(planned.iter().flat_map(|change| {
                change.resources.iter().cloned().chain(resources_of(change.entity, change.change.asked()))
            }));
            let resources = Vec::from_iter(resources);
            let changes = Vec::from_iter(planned.into_iter().map(|planned| planned.change));
            let mut arguments = json!(request);
            let Some(rows) = rows else {
                let database = source.database_for(access, changes.iter().any(Change::needs_tenant))?;
                let action = Arc::new(FindRows { database, changes, max_rows, implied_calls });
                return Ok(Plan { arguments, resources, action });
            };
            arguments["rows"] = rows.into();
            let (set, reason) = match undo {
                Some(record) => (record.reverse(&changes)?, None),
                None => {
                    (check_row_count(rows, max_rows).map(|()| ChangeSet::new(changes))?, Some(request.reason))
                }
            };
            let plan = WritePlan { set, quota_keys: Vec::new(), implied_calls, reason };
            Ok(Plan {
                arguments,
                resources,
                action: Arc::new(WriteRows::new(source, view, access, &now, plan)?),
            })
        })
    }
}

/// `keys` is empty if no `where` has been resolved.
fn plan_changes<'a>(
    mut planner: ChangePlanner<'a>,
    requests: &mut [ChangeRequest],
    keys: Vec<Vec<RowKey>>,
    access: Access<'_>,
) -> Result<Vec<PlannedChange<'a>>, Error> {
    let mut keys = keys.into_iter();
    let mut plan = |position, request: &mut ChangeRequest| {
        let mut planned = planner.plan(position, request)?;
        check_not_from_contract(planned.entity)?;
        let keys = keys.next();
        if planned.change.matching.is_some() {
            check_may_search(&planned, request, access)?;
            planned.change.keys = keys;
        }
        Ok(planned)
    };
    let planned = requests.iter_mut().enumerate();
    planned
        .map(|(position, request)| plan(position, request).map_err(|error| in_change(position, error)))
        .collect()
}

/// `where` tells the caller which rows pass a test, as `data_query` would. A single write shows its row too, so for
/// the written entity it is enough that no rule denies that query. For any other, a rule must allow it.
fn check_may_search(
    planned: &PlannedChange<'_>,
    request: &ChangeRequest,
    access: Access<'_>,
) -> Result<(), Error> {
    let query = request.as_query();
    for entity in &planned.resources {
        match decide_read(access, &query, entity) {
            Some(Decision::Allow(_)) => {}
            Some(Decision::Deny(denial)) if denial.rule().is_some() => return Err(denial.to_error()),
            _ if *entity == planned.entity.name => {}
            _ => return Err(Denial::NoRule(Some(entity.clone())).to_error()),
        }
    }
    Ok(())
}

/// One for each row, or one without arguments for a `where` whose rows are not known yet. If no rule can tell the rows
/// of one entity and operation apart, the first stands for them all.
fn implied_calls(
    planned: &[PlannedChange<'_>],
    requests: &[ChangeRequest],
    view: CatalogView<'_>,
    access: Access<'_>,
) -> Vec<ImpliedCall> {
    let mut calls = Vec::new();
    let mut ignores_arguments = HashMap::new();
    let mut judged = HashSet::new();
    for (planned, request) in planned.iter().zip(requests) {
        let tool = match request.op {
            RowOperation::Create => "data_create",
            RowOperation::Update => "data_update",
            RowOperation::Delete => "data_delete",
        };
        let call =
            |arguments| ImpliedCall { tool, arguments, resources: resources_of(planned.entity, request.op) };
        let mut writes = planned.single_writes(request, view).map(Some).map(call);
        let are_alike =
            *ignores_arguments.entry(tool).or_insert_with(|| access.rules_ignore_arguments_of(tool));
        match planned.row_count() {
            None => calls.push(call(None)),
            Some(_) if !are_alike => calls.extend(writes),
            Some(1..) if judged.insert((tool, &planned.entity.name)) => calls.extend(writes.next()),
            Some(_) => {}
        }
    }
    calls
}

/// The action of a set whose `where` has yet to be resolved.
struct FindRows {
    database: Arc<dyn ScopedDatabase>,
    changes: Vec<Change>,
    max_rows: usize,
    implied_calls: Vec<ImpliedCall>,
}

#[async_trait]
impl Action for FindRows {
    fn is_unresolved(&self) -> bool {
        true
    }

    fn implied_calls(&self) -> &[ImpliedCall] {
        &self.implied_calls
    }

    async fn resolve(&self, call: CallContext) -> Result<LazyJson, Error> {
        let keys = matching_keys(&self.changes, self.max_rows, &*self.database, &Deadline::of(call)).await?;
        Ok(LazyJson::of(&keys))
    }

    async fn run(&self, _: CallContext) -> Result<Output, Error> {
        Err(Error::internal("a change set was run before its rows were found"))
    }
}
