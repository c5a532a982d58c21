//! A named operation, as the gate sees it.

use std::sync::Arc;

use ambit_core::{
    Audience, Caller, Digest, Error, ErrorCode,
    refusal::tenant_required,
    text::quoted,
    tool::{Routing, ToolId, ToolSpec},
};
use ambit_engine::{Access, Action, CallContext, Output, Plan, Preview, Proof, Tool, ToolFeatures};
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

const MAX_LIST_ITEMS: usize = 1000;

pub(crate) struct Named {
    pub(crate) spec: ToolSpec,
    parameters: IndexMap<String, Parameter>,
    pub(super) routine: Arc<Routine>,
    database: Arc<dyn Database>,
    stored_in: TimeZone,
    receipts: bool,
    /// Its implementation without receipts, and with them.
    versions: [Digest; 2],
}

impl Named {
    pub(crate) fn new(
        id: ToolId,
        declared: &OperationSpec,
        routine: Routine,
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
    ) -> Self {
        let kinds = Vec::from_iter(declared.parameters.values().map(|parameter| parameter.kind));
        let slots = Vec::from_iter(routine.template.slots().map(Slot::name));
        let statement = routine.template.text(|before, number, _| format!("{before}${number}"));
        let versions =
            [false, true].map(|receipts| Digest::of_json(json!([statement, slots, kinds, receipts])));
        let spec = ToolSpec {
            title: id.name().into(),
            id,
            implementation: versions[usize::from(settings.receipts)].to_string(),

            description: declared.description.clone(),
            routing: Routing::default(),
            input_schema: input_schema(declared),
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
            versions,
        }
    }
}

pub(super) fn input_schema(declared: &OperationSpec) -> Value {
    let parameters = || declared.parameters.iter();
    let properties: Map<_, _> =
        parameters().map(|(name, parameter)| (name.clone(), schema(parameter))).collect();
    let required =
        Vec::from_iter(parameters().filter(|(_, parameter)| !parameter.optional).map(|(name, _)| name));
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn schema(Parameter { kind, description, list, .. }: &Parameter) -> Value {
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
    if *list {
        schema = json!({ "type": "array", "items": schema, "maxItems": MAX_LIST_ITEMS });
    }
    schema["description"] = format!("{} {form}", description.as_deref().unwrap_or_default()).trim().into();
    schema
}

impl Tool for Named {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    /// An approval is for this very statement.
    fn behaviour(&self) -> Option<String> {
        Some(self.versions[0].to_string())
    }

    fn implementation_with_receipts_switched(&self) -> Option<String> {
        Some(self.versions[usize::from(!self.receipts)].to_string())
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, leaves_receipts: self.receipts, ..ToolFeatures::default() }
    }

    fn plan(&self, mut arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let invocation = self.invocation(&mut arguments, access.caller())?;
        Ok(self.plan_of(invocation, arguments, Allowance::NONE, access.caller()))
    }
}

impl Named {
    /// What would stop its writes, such as a missing grant.
    pub(crate) async fn warnings(&self) -> Vec<String> {
        if self.routine.writes { self.database.operation_warnings(&self.routine).await } else { Vec::new() }
    }

    /// It gives the arguments their canonical form.
    pub(crate) fn invocation(&self, arguments: &mut Value, caller: &Caller) -> Result<Invocation, Error> {
        if caller.tenant().is_none() && self.routine.template.slots().any(|slot| *slot == Slot::Tenant) {
            return Err(tenant_required());
        }
        let mut literals = IndexMap::new();
        for (name, &Parameter { kind, list, .. }) in &self.parameters {
            let Some(value) = arguments.get_mut(name) else { continue };
            let column = Column::loose(name, kind);
            let wrong = |wanted| {
                Error::invalid_arguments(format!("{} must be {wanted}.", quoted(name)))
                    .with_details(json!({ "field": name }))
            };
            let values = match value {
                Value::Array(items) if list => items.as_mut_slice(),
                single => std::slice::from_mut(single),
            };
            let read = |value: &mut Value| {
                let literal = Literal::to_store(value, &column, caller.time_zone()).map_err(wrong)?;
                if kind != Kind::Json {
                    *value = literal.canonical();
                }
                Ok(literal)
            };
            literals.insert(name.clone(), values.iter_mut().map(read).collect::<Result<_, Error>>()?);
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
            database: self.database.clone(),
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
    database: Arc<dyn Database>,
}

#[async_trait]
impl Action for Call {
    /// Field roles do not apply to the operator's own statement.
    fn audience(&self) -> Option<Audience> {
        Some(Audience::default())
    }

    fn binding(&self) -> Option<Digest> {
        Some(Digest::of(&[self.database.name().as_bytes()]))
    }
    fn explain(&self) -> Option<Value> {
        Some(json!({ "statements": [self.transport.invocation(&self.invocation)] }))
    }

    /// Only running the statement would show more.
    async fn preview(&self, call: CallContext) -> Result<Option<Preview>, Error> {
        let until = Until::of(call);
        if self.invocation.routine.writes {
            self.transport.check_permitted(&self.invocation.routine, &until).await?;
        }
        self.allowance.check(&*self.transport, &until).await?;
        Ok(Some(Preview::public(self.preview.clone())))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let routine = &self.invocation.routine;
        // A database that enforces types fails a read whose result has changed, so it is asked only then.
        let is_strict = routine.columns.iter().all(|column| column.native.is_some());
        if !routine.columns.is_empty() && (routine.writes || !is_strict) {
            routine.check_result(&*self.database).await?;
        }
        if routine.writes {
            let (mut attempt, until) = (Attempt::of(&call, self.receipts)?, Until::of(call));
            attempt.ceilings = self.allowance.ceilings(&*self.transport, &until).await?;
            return self.transport.apply(Writing::Routine(self.invocation.clone()), attempt, until).await;
        }
        let found = self.transport.invoke(self.invocation.clone(), Until::of(call)).await;
        if found.as_ref().is_err_and(|error| error.reason().code() == ErrorCode::BadRequest) {
            routine.check_result(&*self.database).await?;
        }
        Ok(self.invocation.result(&found?).into())
    }

    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        self.transport.prove(Attempt::earlier(&call, self.receipts)?, Until::of(call)).await
    }
}
