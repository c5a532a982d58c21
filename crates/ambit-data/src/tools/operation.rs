//! A named operation, as the gate sees it.

use std::sync::Arc;

use ambit_core::{
    Audience, Caller, Digest, Error, ErrorCode,
    refusal::tenant_required,
    tool::{Routing, ToolId, ToolSpec},
};
use ambit_engine::{
    Access, Action, CallContext, Output, Plan, Preview, PreviewedCall, Proof, Tool, ToolFeatures,
};
use async_trait::async_trait;
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use crate::{
    catalog::{CheckedOperation, Slot, Template},
    config::{DatabaseSpec, OperationSpec, Parameter},
    execute::{Database, Deadline, ScopedDatabase, WriteAttempt, WriteCommand},
    plan::{ApplicableQuotas, Invocation, ResultColumn, plan_arguments},
    schema::Column,
    value::Kind,
};

const MAX_LIST_ITEMS: usize = 1000;

pub(crate) struct OperationTool {
    pub(crate) spec: ToolSpec,
    parameters: IndexMap<String, Parameter>,
    pub(super) operation: Arc<CheckedOperation>,
    database: Arc<dyn Database>,
    stored_in: TimeZone,
    receipts: bool,
}

impl OperationTool {
    pub(crate) fn new(
        id: ToolId,
        declared: &OperationSpec,
        operation: CheckedOperation,
        database: &Arc<dyn Database>,
        settings: &DatabaseSpec,
    ) -> Self {
        let rows = json!({ "type": "array", "items": { "type": "object" } });
        let result =
            json!({ "rows": rows, "truncated": { "type": "boolean" }, "changed": { "type": "integer" } });
        let spec = ToolSpec {
            title: id.name().into(),
            id,
            implementation: implementation(&operation.template, &declared.parameters, settings.receipts),
            description: declared.description.clone(),
            routing: Routing::default(),
            input_schema: input_schema(declared),
            output_schema: json!({ "type": "object", "properties": result }),
            security: settings.security(declared.risk),
        };
        Self {
            spec,
            parameters: declared.parameters.clone(),
            operation: operation.into(),
            database: database.clone(),
            stored_in: settings.time_zone.clone(),
            receipts: settings.receipts,
        }
    }
}

/// The digest that binds an approval to this very statement. Stored approvals depend on its exact input.
fn implementation(template: &Template, parameters: &IndexMap<String, Parameter>, receipts: bool) -> String {
    let slots = Vec::from_iter(template.slots.iter().map(Slot::name));
    let kinds = Vec::from_iter(parameters.values().map(|parameter| parameter.kind));
    Digest::of_json(json!([template.canonical_text(), slots, kinds, receipts])).to_string()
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

impl Tool for OperationTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn behaviour(&self) -> Option<String> {
        Some(implementation(&self.operation.template, &self.parameters, false))
    }

    fn implementation_with_receipts_switched(&self) -> Option<String> {
        Some(implementation(&self.operation.template, &self.parameters, !self.receipts))
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, leaves_receipts: self.receipts, ..ToolFeatures::default() }
    }

    fn plan(&self, mut arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let invocation = self.invocation(&mut arguments, access.caller())?;
        Ok(self.plan_of(invocation, arguments, ApplicableQuotas::default(), access.caller()))
    }
}

impl OperationTool {
    /// What would stop its writes, such as a missing grant.
    pub(crate) async fn warnings(&self) -> Vec<String> {
        if self.operation.writes {
            self.database.operation_warnings(&self.operation).await
        } else {
            Vec::new()
        }
    }

    /// Plans a call, and rewrites its arguments into their canonical form.
    pub(crate) fn invocation(&self, arguments: &mut Value, caller: &Caller) -> Result<Invocation, Error> {
        if caller.tenant().is_none() && self.operation.needs_tenant() {
            return Err(tenant_required());
        }
        let literals = plan_arguments(&self.parameters, arguments, caller.time_zone())?;
        let output = |column: &Column| ResultColumn {
            name: column.name.clone(),
            format: column.format(&self.stored_in, caller.time_zone()),
        };
        Ok(Invocation {
            operation: self.operation.clone(),
            arguments: literals,
            outputs: self.operation.columns.iter().map(output).collect(),
        })
    }

    pub(crate) fn plan_of(
        &self,
        invocation: Invocation,
        arguments: Value,
        quotas: ApplicableQuotas,
        caller: &Caller,
    ) -> Plan {
        let action = RunOperation {
            scoped: self.database.for_caller(caller),
            database: self.database.clone(),
            invocation: invocation.into(),
            description: self.spec.description.clone(),
            arguments: arguments.clone(),
            quotas,
            receipts: self.receipts,
        };
        Plan { arguments, resources: Vec::new(), action: Arc::new(action) }
    }
}

struct RunOperation {
    scoped: Arc<dyn ScopedDatabase>,
    database: Arc<dyn Database>,
    invocation: Arc<Invocation>,
    description: String,
    arguments: Value,
    quotas: ApplicableQuotas,
    receipts: bool,
}

#[async_trait]
impl Action for RunOperation {
    /// Field roles do not apply to the operator's own statement.
    fn audience(&self) -> Option<Audience> {
        Some(Audience::default())
    }

    fn binding(&self) -> Option<Digest> {
        Some(Digest::of(&[self.database.name().as_bytes()]))
    }

    fn explain(&self) -> Option<Value> {
        Some(json!({ "statements": [self.scoped.explain_operation(&self.invocation)] }))
    }

    /// It never runs the statement, so it cannot show the rows themselves.
    async fn preview(&self, call: CallContext) -> Result<Option<PreviewedCall>, Error> {
        let deadline = Deadline::of(call);
        if self.invocation.operation.writes {
            self.scoped.check_permitted(&self.invocation.operation, &deadline).await?;
        }
        self.quotas.check_room(&*self.scoped, &deadline).await?;
        let rows = match self.invocation.counting() {
            // If the count fails, the statement itself will give the better error.
            Some(counting) => {
                self.scoped.invoke(counting.into(), deadline).await.ok().and_then(|found| found.count())
            }
            None => None,
        };
        let preview = Preview::NamedOperation {
            does: self.description.clone(),
            arguments: self.arguments.clone(),
            rows,
        };
        Ok(Some(PreviewedCall { state: json!(rows), ..preview.into() }))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let operation = &self.invocation.operation;
        // Where the database enforces types, a read whose result has changed fails. So it is checked only after that.
        let is_strict = operation.columns.iter().all(|column| column.native.is_some());
        if !operation.columns.is_empty() && (operation.writes || !is_strict) {
            operation.check_result(&*self.database).await?;
        }
        if operation.writes {
            let mut attempt = WriteAttempt::of(&call, self.receipts)?;
            let deadline = Deadline::of(call);
            attempt.quota_checks = self.quotas.checks(&*self.scoped, &deadline).await?;
            return self
                .scoped
                .write(WriteCommand::Operation(self.invocation.clone()), attempt, deadline)
                .await;
        }
        let found = self.scoped.invoke(self.invocation.clone(), Deadline::of(call)).await;
        if found.as_ref().is_err_and(|error| error.reason().code() == ErrorCode::BadRequest) {
            operation.check_result(&*self.database).await?;
        }
        Ok(self.invocation.result(&found?).into())
    }

    async fn prove(&self, call: CallContext) -> Result<Proof, Error> {
        self.scoped.prove(WriteAttempt::earlier(&call, self.receipts)?, Deadline::of(call)).await
    }
}
