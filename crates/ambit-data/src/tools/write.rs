//! `data_create`, `data_update` and `data_delete`.

use std::{any::Any, sync::Arc};

use ambit_core::{
    Audience, Digest, Error,
    tool::{Risk, ToolSpec},
};
use ambit_engine::{
    Access, Action, CallContext, Output, Plan, Preview, Private, Proof, Shown, Tool, ToolFeatures,
};
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{IMPLEMENTATION, Source, Wording, request, schemas, statements, withheld::DOES_NOT_MATCH};
use crate::{
    catalog::Entity,
    page,
    plan::{Assigned, Change, ENTITY_NOT_WRITABLE, Operation, Reversal, WriteRequest, plan_change},
    quota::Allowance,
    transport::{Attempt, Foreseen, Transport, Until},
    value::{Literal, time::Instant},
    write::Writing,
};

const CREATE: Wording = Wording {
    id: "data.create@1",
    title: "Create a row",
    description: "Add one row to an entity. The rules may hold it until a person has approved it.",
    use_when: "the person asks for something new to be recorded",
    do_not_use_when: "the row exists (use data_update)",
    prerequisites: &["the entity's writable fields from data_describe"],
    next_steps: &[],
};

const UPDATE: Wording = Wording {
    id: "data.update@1",
    title: "Change a row",
    description: "Change fields of one row. The rules may hold it until a person has approved it.",
    use_when: "the person asks for a change",
    do_not_use_when: "you do not know which row is meant (use data_query)",
    prerequisites: &["the entity's key and writable fields from data_describe"],
    next_steps: &[],
};

const DELETE: Wording = Wording {
    id: "data.delete@1",
    title: "Delete a row",
    description: "Delete one row, and whatever the database deletes with it.",
    use_when: "the person asks for a row to be removed for good",
    do_not_use_when: "only a field is to be cleared (use data_update)",
    prerequisites: &["the entity's key from data_describe"],
    next_steps: &[],
};

pub(super) struct Write(pub(super) Arc<Source>, pub(super) Operation);

impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        let Self(source, operation) = self;
        let (wording, risk) = match operation {
            Operation::Create => (&CREATE, Risk::R3),
            Operation::Update => (&UPDATE, Risk::R3),
            Operation::Delete => (&DELETE, Risk::R4),
        };
        let mut spec = source.spec(wording, schemas::write_input(*operation), schemas::write_output());
        spec.security = source.settings.security(risk);
        spec.routing.scope = Some("the caller's own rows".into());
        spec.implementation = write_implementation(source.settings.receipts);
        spec
    }

    fn behaviour(&self) -> Option<String> {
        Some(write_implementation(false))
    }

    fn implementation_with_receipts_switched(&self) -> Option<String> {
        Some(write_implementation(!self.0.settings.receipts))
    }

    fn audience(&self) -> Audience {
        self.0.catalog.audience.clone()
    }

    fn withheld(&self) -> Option<String> {
        let mut entities = self.0.catalog.entities.values();
        (!entities.any(|entity| entity.is_writable() && !entity.is_contracts)).then(|| DOES_NOT_MATCH.into())
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures {
            previews: true,
            undoes: self.1 != Operation::Delete,
            leaves_receipts: self.0.settings.receipts,
            takes_long_numbers: true,
            ..ToolFeatures::default()
        }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, None, access)
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, Some(undo), access)
    }
}

impl Write {
    fn plan_either(&self, arguments: Value, undo: Option<Value>, access: Access<'_>) -> Result<Plan, Error> {
        self.0.plan_write(self.1, request(arguments)?, undo, access, |entity, _| match entity.is_contracts {
            true => Err(Error::new(ENTITY_NOT_WRITABLE, "Only the app's own tools write this entity.")),
            false => Ok(Vec::new()),
        })
    }
}

pub(crate) fn write_implementation(receipts: bool) -> String {
    format!("{IMPLEMENTATION}{}", if receipts { "+receipts" } else { "" })
}

impl Source {
    /// `vet` may refuse the canonical request. It gives the keys of the limits that a new row counts against.
    pub(crate) fn plan_write(
        &self,
        operation: Operation,
        mut request: WriteRequest,
        undo: Option<Value>,
        access: Access<'_>,
        vet: impl FnOnce(&Entity, &WriteRequest) -> Result<Vec<String>, Error>,
    ) -> Result<Plan, Error> {
        let reversal = undo.map(serde_json::from_value::<Reversal>).transpose().map_err(Error::internal)?;
        self.viewed(access, |view| {
            let entity = view.entity(&request.entity)?;
            let ((change, limits), mut resources) = view.starting_at(entity, |resolver| {
                Ok((
                    plan_change(resolver, operation, &mut request, self.database.name())?,
                    vet(entity, &request)?,
                ))
            })?;
            let mut change = match reversal {
                Some(reversal) => change.reversed(reversal)?,
                None => change,
            };
            let binding = change.binding(&self.catalog.time_zone);
            if let Some(created) = self.catalog.stamps.get(&change.row.root.name)
                && operation == Operation::Create
                && change.values.iter().all(|(given, _)| given.name != created.name)
            {
                let now = Literal::Instant(Instant::to_the_second(Timestamp::now()));
                change.values.push((created.clone(), Assigned::Typed(now)));
            }
            resources.extend(entity.cascades_to.iter().filter(|_| operation == Operation::Delete).cloned());
            let private = entity
                .fields
                .iter()
                .filter(|field| !field.audience.is_everyone() && field.audience.includes(view.roles));
            let private = private.map(|field| Private {
                within: ["key", "before", "after", "row"].map(Into::into).into(),
                name: field.column.label().into(),
                roles: field.audience.clone(),
            });
            let action = WriteRow {
                transport: self.transport(access, change.row.needs_tenant())?,
                private: private.collect(),
                allowance: self.catalog.quotas.of_change(&change, &limits, view.zone),
                change: change.into(),
                binding,
                receipts: self.settings.receipts,
            };
            Ok(Plan { arguments: json!(request), resources, action: Arc::new(action) })
        })
    }
}

struct WriteRow {
    transport: Arc<dyn Transport>,
    change: Arc<Change>,
    binding: Digest,
    private: Vec<Private>,
    allowance: Allowance,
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

    /// Each step may rest on what triggers did in the one before, so the first rehearses them all together.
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
        self.transport.rehearse(steps.iter().filter_map(change).collect(), Until::of(call)).await
    }
    fn explain(&self) -> Option<Value> {
        let Change { operation, row, values, .. } = &*self.change;
        let mut plan = statements(&*self.transport, (*operation != Operation::Create).then(|| row.clone()))?;
        plan["write"] = json!({ "operation": operation, "table": row.root.name, "columns": Vec::from_iter(values.iter().map(|(column, _)| &column.name)) });
        Some(plan)
    }

    async fn preview(&self, call: CallContext) -> Result<Option<Preview>, Error> {
        let until = Until::of(call);
        self.allowance.check(&*self.transport, &until).await?;
        let foreseen = self.transport.foresee(self.change.clone(), until).await?;
        let state = json!(foreseen.state);
        Ok(Some(Preview {
            shown: Shown { preview: self.show(foreseen), private: self.private.clone() },
            state,
        }))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let (mut attempt, until) = (Attempt::of(&call, self.receipts)?, Until::of(call));
        attempt.ceilings = self.allowance.ceilings(&*self.transport, &until).await?;
        self.transport.apply(Writing::Row(self.change.clone()), attempt, until).await
    }

    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        self.transport.prove(Attempt::earlier(&call, self.receipts)?, Until::of(call)).await
    }
}

impl WriteRow {
    /// An old value may be cut. A new one never is, because it is what the person approves.
    fn show(&self, Foreseen { before, cascade, .. }: Foreseen) -> Value {
        let Change { entity, operation, outputs, key, values, .. } = &*self.change;
        let after = values.iter().filter_map(|(column, value)| {
            let output = outputs.iter().find(|output| output.name == column.label())?;
            Some((output.name.clone(), value.read_as(column).to_json(&output.format, usize::MAX)))
        });
        let after: Map<_, _> = after.collect();
        let mut preview = json!({ "operation": operation, "entity": entity });
        if let Some(read) = before.map(|cells| page::single(cells, outputs)) {
            let only = |names: Vec<&str>| {
                Value::from_iter(names.into_iter().map(|name| (name, read["row"][name].clone())))
            };
            preview["key"] = only(self.change.visible(key.iter().map(|column| &column.name)));
            preview["before"] = if after.is_empty() {
                read["row"].clone()
            } else {
                only(after.keys().map(String::as_str).collect())
            };
            if read["truncated"] == true {
                preview["truncated"] = true.into();
            }
        }
        if *operation != Operation::Delete {
            preview["after"] = after.into();
        }
        if *operation == Operation::Delete || !cascade.is_empty() {
            preview["cascade"] = json!(cascade);
        }
        preview
    }
}
