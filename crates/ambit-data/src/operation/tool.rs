//! A named operation, as the gate sees it.

use std::sync::Arc;

use ambit_core::{
    Caller, Digest, Error,
    refusal::tenant_required,
    text::quoted,
    tool::{Routing, ToolId, ToolSpec},
};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Powers, Preview, Proof, Tool};
use async_trait::async_trait;
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::{Invocation, OperationSpec, Routine, Slot, spec::Parameter};
use crate::{
    Database, DatabaseSpec, plan,
    quota::Allowance,
    schema::Column,
    transport::{Attempt, Transport, Until},
    value::{Kind, Literal},
    write::Writing,
};

pub(crate) struct Named {
    pub(crate) spec: ToolSpec,
    parameters: IndexMap<String, Parameter>,
    routine: Arc<Routine>,
    database: Arc<dyn Database>,
    stored_in: TimeZone,
    receipts: bool,
}

impl Named {
    pub(crate) fn new(
        id: ToolId,
        declared: &OperationSpec,
        routine: Routine,
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
    ) -> Self {
        let properties: Map<_, _> =
            declared.parameters.iter().map(|(name, parameter)| (name.clone(), schema(parameter))).collect();
        let required = Vec::from_iter(
            declared.parameters.iter().filter(|(_, parameter)| !parameter.optional).map(|(name, _)| name),
        );
        let kinds = Vec::from_iter(declared.parameters.values().map(|parameter| parameter.kind));
        let slots = Vec::from_iter(routine.template.slots().map(Slot::name));
        let spec = ToolSpec {
            title: id.name().into(),
            id,
            // An approval is for this very statement.
            implementation: Digest::of_json(json!([
                routine.template.text(|number, _| format!("${number}")),
                slots,
                kinds,
                settings.receipts
            ]))
            .to_string(),

            description: declared.description.clone(),
            routing: Routing::default(),
            input_schema: json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
            output_schema: json!({ "type": "object", "properties": { "rows": { "type": "array", "items": { "type": "object" } }, "truncated": { "type": "boolean" }, "changed": { "type": "integer" } } }),
            security: settings.security(declared.risk),
        };
        let (parameters, stored_in) = (declared.parameters.clone(), settings.time_zone.clone());
        Self {
            spec,
            parameters,
            routine: routine.into(),
            database: database.clone(),
            stored_in,
            receipts: settings.receipts,
        }
    }
}

fn schema(Parameter { kind, description, .. }: &Parameter) -> Value {
    let (mut schema, form) = match kind {
        Kind::Integer => (json!({ "type": ["integer", "string"] }), "A whole number."),
        Kind::Float => (json!({ "type": "number" }), ""),
        Kind::Decimal => (json!({ "type": ["string", "number"] }), "A decimal."),
        Kind::Text => (json!({ "type": "string" }), ""),
        Kind::Boolean => (json!({ "type": "boolean" }), ""),
        Kind::Date => (json!({ "type": "string" }), "As YYYY-MM-DD."),
        Kind::Timestamp => (json!({ "type": "string" }), "As RFC 3339."),
        Kind::Json => (json!({ "type": ["object", "array"], "items": {} }), ""),
        Kind::Bytes => (json!({ "type": "object" }), "As {\"base64\": \"…\"}."),
        Kind::Any => (json!({ "type": ["string", "number", "boolean"] }), ""),
    };
    schema["description"] = format!("{} {form}", description.as_deref().unwrap_or_default()).trim().into();
    schema
}

impl Tool for Named {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn powers(&self) -> Powers {
        Powers { previews: true, undoes: false, ..Powers::default() }
    }

    fn plan(&self, mut arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let invocation = self.invocation(&mut arguments, access.caller())?;
        Ok(self.plan_of(invocation, arguments, Allowance::NONE, access.caller()))
    }
}

impl Named {
    /// It gives the arguments their canonical form.
    pub(crate) fn invocation(&self, arguments: &mut Value, caller: &Caller) -> Result<Invocation, Error> {
        if caller.tenant().is_none() && self.routine.template.slots().any(|slot| *slot == Slot::Tenant) {
            return Err(tenant_required());
        }
        let mut literals = IndexMap::new();
        for (name, &Parameter { kind, .. }) in &self.parameters {
            let Some(value) = arguments.get_mut(name) else { continue };
            let column = Column::loose(name, kind);
            let wrong = |wanted| {
                Error::invalid_arguments(format!("{} must be {wanted}.", quoted(name)))
                    .with_details(json!({ "field": name }))
            };
            let literal = Literal::to_store(value, &column, caller.time_zone()).map_err(wrong)?;
            if kind != Kind::Json {
                *value = literal.canonical();
            }
            literals.insert(name.clone(), literal);
        }
        let output = |column: &Column| plan::Output {
            name: column.name.clone(),
            format: column.format(&self.stored_in, caller.time_zone()),
        };
        Ok(Invocation {
            routine: self.routine.clone(),
            arguments: literals,
            outputs: self.routine.columns.iter().map(output).collect(),
        })
    }

    pub(crate) fn plan_of(
        &self,
        invocation: Invocation,
        arguments: Value,
        allowance: Allowance,
        caller: &Caller,
    ) -> Plan {
        let preview = json!({ "does": self.spec.description, "arguments": arguments });
        let action = Call {
            transport: self.database.bind(caller),
            invocation: invocation.into(),
            preview,
            allowance,
            receipts: self.receipts,
        };
        Plan { arguments, resources: Vec::new(), action: Arc::new(action) }
    }
}

struct Call {
    transport: Arc<dyn Transport>,
    invocation: Arc<Invocation>,
    preview: Value,
    allowance: Allowance,
    receipts: bool,
}

#[async_trait]
impl Action for Call {
    fn explain(&self) -> Option<Value> {
        Some(json!({ "statements": [self.transport.invocation(&self.invocation)] }))
    }

    /// Only running the statement would show more.
    async fn preview(&self, call: CallContext) -> Result<Option<Preview>, Error> {
        self.allowance.check(&*self.transport, &Until::of(call)).await?;
        Ok(Some(Preview::public(self.preview.clone())))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        if self.invocation.routine.writes {
            let (mut attempt, until) = (Attempt::of(&call, self.receipts)?, Until::of(call));
            attempt.ceilings = self.allowance.ceilings(&*self.transport, &until).await?;
            return self.transport.apply(Writing::Routine(self.invocation.clone()), attempt, until).await;
        }
        Ok(self
            .invocation
            .result(&self.transport.invoke(self.invocation.clone(), Until::of(call)).await?)
            .into())
    }

    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        self.transport.prove(Attempt::of(&call, self.receipts)?, Until::of(call)).await
    }
}
