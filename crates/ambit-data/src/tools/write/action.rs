//! What all the write tools share, and the action that previews and makes their changes.

use std::{any::Any, collections::HashMap, sync::Arc};

use ambit_core::{
    Audience, Digest, Error, Resource, Seen,
    policy::Decision,
    tool::{Risk, ToolSpec},
};
use ambit_engine::{
    Access, Action, CallContext, ImpliedCall, Output, PreviewedCall, Proof, RestrictedField, RowOperation,
    ToolFeatures,
};
use async_trait::async_trait;
use jiff::ZonedDateTime;
use serde_json::{Value, json};

use super::preview::PreviewBuilder;
use crate::{
    catalog::Entity,
    execute::{Database, Deadline, ScopedDatabase, WriteAttempt, WriteCommand},
    plan::{
        ApplicableQuotas, AssignedValue, CatalogView, Change, ChangeSet, ENTITY_NOT_WRITABLE, EntityDisplay,
    },
    tools::{
        explain,
        source::{DataSource, IMPLEMENTATION, ToolText},
        withheld::DOES_NOT_MATCH,
    },
    value::{Instant, Literal},
};

impl DataSource {
    pub(super) fn write_spec(&self, text: &ToolText, risk: Risk, input: Value, output: Value) -> ToolSpec {
        ToolSpec {
            security: self.settings.security(risk),
            implementation: write_implementation(self.settings.receipts),
            ..self.spec(text, input, output)
        }
    }

    pub(super) fn write_features(&self) -> ToolFeatures {
        ToolFeatures {
            previews: true,
            undoes: true,
            leaves_receipts: self.settings.receipts,
            takes_long_numbers: true,
            ..ToolFeatures::default()
        }
    }

    pub(super) fn why_writes_are_withheld(&self) -> Option<String> {
        let mut entities = self.catalog.entities.values();
        (!entities.any(|entity| entity.is_writable() && !entity.is_from_contract))
            .then(|| DOES_NOT_MATCH.into())
    }
}

pub(crate) fn write_implementation(receipts: bool) -> String {
    format!("{IMPLEMENTATION}{}", if receipts { "+receipts" } else { "" })
}

pub(super) fn check_not_from_contract(entity: &Entity) -> Result<(), Error> {
    match entity.is_from_contract {
        true => Err(Error::new(ENTITY_NOT_WRITABLE, "Only the app's own tools write this entity.")),
        false => Ok(()),
    }
}

/// The entities that a write of one row can change.
pub(super) fn resources_of(entity: &Entity, operation: RowOperation) -> Vec<Resource> {
    let cascaded = entity.cascades_to.iter().filter(|_| operation == RowOperation::Delete);
    [&entity.name].into_iter().chain(cascaded).cloned().collect()
}

/// How the rules would decide a `data_query` that a write makes on the caller's behalf.
pub(super) fn decide_read(access: Access<'_>, arguments: &Value, entity: &Resource) -> Option<Decision> {
    Some(access.policy_for("data_query", entity)?.decide(arguments))
}

pub(super) struct WritePlan {
    pub(super) set: ChangeSet,
    /// The quotas that a new row counts against, besides those on its table.
    pub(super) quota_keys: Vec<String>,
    pub(super) implied_calls: Vec<ImpliedCall>,
    pub(super) reason: Option<String>,
}

pub(super) struct WriteRows {
    database: Arc<dyn ScopedDatabase>,
    /// For looking at the changes as an approver.
    unscoped: Arc<dyn Database>,
    set: Arc<ChangeSet>,
    binding: Digest,
    displays: HashMap<Resource, EntityDisplay>,
    quotas: ApplicableQuotas,
    receipts: bool,
    implied_calls: Vec<ImpliedCall>,
    reason: Option<String>,
}

impl WriteRows {
    pub(super) fn new(
        source: &DataSource,
        view: CatalogView<'_>,
        access: Access<'_>,
        now: &ZonedDateTime,
        WritePlan { mut set, quota_keys, implied_calls, reason }: WritePlan,
    ) -> Result<Self, Error> {
        let catalog = &source.catalog;
        // The time of creation is added afterwards, because it differs between the proposal and the write.
        let binding = set.binding(&catalog.time_zone);
        let mut quotas = ApplicableQuotas::default();
        for change in set.changes.iter_mut().filter(|change| change.operation == RowOperation::Create) {
            if let Some(created) = catalog.creation_time_columns.get(&change.row.root.name)
                && change.values.iter().all(|(given, _)| given.name != created.name)
            {
                let now = Literal::Instant(Instant::of(now.timestamp()).cut_to(0));
                change.values.push((created.clone(), AssignedValue::Typed(now)));
            }
            quotas.add(catalog.quotas.applying_to(&quota_keys, Some(change), now));
        }
        let may_read = |query: &Value, entity: &Resource| {
            matches!(decide_read(access, query, entity), Some(Decision::Allow(_)))
        };
        let mut displays = HashMap::new();
        for entity in set.batches().filter_map(|batch| catalog.entities.get(batch.first()?.entity.as_str())) {
            displays.entry(entity.name.clone()).or_insert_with(|| view.display(entity, may_read));
        }
        Ok(Self {
            database: source.database_for(access, set.changes.iter().any(Change::needs_tenant))?,
            unscoped: source.database.clone(),
            set: set.into(),
            binding,
            displays,
            quotas,
            receipts: source.settings.receipts,
            implied_calls,
            reason,
        })
    }

    fn restricted_fields(&self) -> Vec<RestrictedField> {
        let fields = self.displays.iter().flat_map(|(entity, display)| {
            let entity = self.set.as_single().is_none().then_some(entity);
            display
                .restricted
                .iter()
                .map(move |field| RestrictedField { entity: entity.cloned(), ..field.clone() })
        });
        fields.collect()
    }
}

#[async_trait]
impl Action for WriteRows {
    fn audience(&self) -> Option<Audience> {
        let of_fields = self.set.batches().filter_map(<[_]>::first).map(|change| change.row.audience());
        let of_conditions =
            self.set.changes.iter().filter_map(|change| Some(change.matching.as_ref()?.audience()));
        let of_titles = self.displays.values().flat_map(|it| &it.references).map(|it| it.audience.clone());
        Some(Audience::of_all(&Vec::from_iter(of_fields.chain(of_conditions).chain(of_titles))))
    }

    /// A single write returns its row, and a preview has the titles of the rows that it refers to.
    fn reads(&self) -> Seen {
        let rows = self.set.batches().filter_map(<[_]>::first).map(|change| &*change.row);
        let titles = self.displays.values().flat_map(|it| &it.references).map(|it| &it.select);
        Seen::union(&Vec::from_iter(rows.chain(titles).map(|select| select.reads())))
    }

    fn binding(&self) -> Option<Digest> {
        Some(self.binding)
    }

    fn implied_calls(&self) -> &[ImpliedCall] {
        &self.implied_calls
    }

    fn stated_reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// A step of an undo may depend on what triggers did in the step before, so the first step tries all of them
    /// together.
    async fn rehearse(
        &self,
        steps: &[Arc<dyn Action>],
        position: usize,
        call: CallContext,
    ) -> Result<(), Error> {
        let set = |step: &Arc<dyn Action>| Some((&**step as &dyn Any).downcast_ref::<Self>()?.set.clone());
        if steps[..position].iter().any(|step| set(step).is_some()) {
            return Ok(());
        }
        self.database.write_and_roll_back(steps.iter().filter_map(set).collect(), Deadline::of(call)).await
    }

    fn explain(&self) -> Option<Value> {
        let finding = Vec::from_iter(self.set.changes.iter().map(Change::finding));
        let mut plan = explain::of_selects(&*self.database, &finding)?;
        if let Some(statements) = plan["statements"].as_array_mut() {
            let mut changes = self.set.changes.iter();
            statements
                .retain(|_| changes.next().is_some_and(|change| change.operation != RowOperation::Create));
        }
        let write = |Change { operation, row, values, filled, .. }: &Change| {
            let set = values.iter().map(|(column, _)| column).chain(filled.iter().map(|it| &it.column));
            let columns = Vec::from_iter(set.map(|column| &column.name));
            json!({ "operation": operation, "table": row.root.name, "columns": columns })
        };
        match self.set.as_single() {
            Some(change) => plan["write"] = write(change),
            None => plan["writes"] = self.set.changes.iter().map(write).collect(),
        }
        Some(plan)
    }

    async fn preview(&self, call: CallContext) -> Result<Option<PreviewedCall>, Error> {
        let zone = call.caller.time_zone().clone();
        let deadline = Deadline::of(call);
        self.quotas.check_room(&*self.database, &deadline).await?;
        let found = self.database.preview(self.set.clone(), deadline.clone()).await?;
        if found.needs_trial {
            self.database.write_and_roll_back(vec![self.set.clone()], deadline.clone()).await?;
        }
        let state = json!(found.state);
        let builder = PreviewBuilder { set: &self.set, displays: &self.displays, zone: &zone };
        let preview = builder.build(found, &*self.database, &deadline).await;
        Ok(Some(PreviewedCall { preview, restricted: self.restricted_fields(), state }))
    }

    async fn is_visible_to(&self, call: CallContext) -> Result<bool, Error> {
        self.unscoped.for_caller(&call.caller).sees_changes(self.set.clone(), Deadline::of(call)).await
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let mut attempt = WriteAttempt::of(&call, self.receipts)?;
        let deadline = Deadline::of(call);
        attempt.quota_checks = self.quotas.checks(&*self.database, &deadline).await?;
        self.database.write(WriteCommand::Rows(self.set.clone()), attempt, deadline).await
    }

    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        self.database.prove(WriteAttempt::earlier(&call, self.receipts)?, Deadline::of(call)).await
    }
}
