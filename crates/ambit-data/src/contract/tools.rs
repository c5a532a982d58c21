//! A contract's tools, as the gate sees them.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{
    Audience, Error, KeyPath, Problem, Resource,
    text::quoted,
    tool::{Risk, Routing, Security, ToolSpec},
};
use ambit_engine::{Access, Dropped, Plan, Tool, ToolFeatures, Unserved};
use serde_json::{Value, json};

use super::{
    classify::{FunctionCall, LEFT_TO_CLIENT, ServedTool, ToolKind},
    manifest::Manifest,
    read::ContractRead,
    write::ContractWrite,
};
use crate::{
    catalog::CheckedOperation,
    check::OperationError,
    config::OperationSpec,
    error::DatabaseError,
    tools::{
        DataSource, IMPLEMENTATION, OperationTool, WithheldTool, planning_time, schemas, write_implementation,
    },
};

/// The arguments that every function of a contract takes.
const TENANT: &str = "p_tenant_id";
const USER: &str = "p_actor_user_id";
const PAYLOAD: &str = "p_payload";

const CANNOT_CALL: &str = "the database cannot call its function";

struct AppTool {
    spec: ToolSpec,
    source: Arc<DataSource>,
    planner: Planner,
}

enum Planner {
    Read(ContractRead),
    Write(ContractWrite, Arc<Manifest>),
    FunctionCall(Box<OperationTool>, Option<String>),
}

/// Turns the contract's served tools into the gate's.
pub(super) struct ToolBuilder<'a> {
    pub(super) source: Arc<DataSource>,
    pub(super) manifest: &'a Arc<Manifest>,
    pub(super) unserved: Unserved,
    pub(super) warnings: Vec<Problem>,
}

impl ToolBuilder<'_> {
    /// `None` if no schema would let this database serve the tool.
    pub(super) async fn build(&mut self, served: ServedTool) -> Result<Option<Arc<dyn Tool>>, DatabaseError> {
        let ServedTool { id, description, input_schema, scopes, kind } = served;
        let source = self.source.clone();
        let risk = match &kind {
            ToolKind::Read(_) | ToolKind::FunctionCall(FunctionCall { writes: false, .. }) => Risk::R1,
            ToolKind::Write(write) => write.operation.risk(),
            ToolKind::FunctionCall(_) => Risk::R4,
            ToolKind::Withheld { risk, .. } => *risk,
        };
        let always_waits = risk.changes_state();
        let security = Security { required_scopes: scopes, always_waits, ..source.settings.security(risk) };
        let planner = match kind {
            ToolKind::Read(read) => Ok(Planner::Read(read)),
            ToolKind::Write(write) => Ok(Planner::Write(write, self.manifest.clone())),
            ToolKind::Withheld { reason, .. } => Err(reason),
            ToolKind::FunctionCall(call) => {
                let spec =
                    OperationSpec::of_function(&call.function, &description, risk, [TENANT, USER, PAYLOAD]);
                match CheckedOperation::check(&spec, &*source.database, &KeyPath::of("contract")).await {
                    Ok(operation) => {
                        let operation = OperationTool::new(
                            id.clone(),
                            &spec,
                            operation,
                            &source.database,
                            &source.settings,
                        );
                        self.warn_about_function(&operation).await;
                        Ok(Planner::FunctionCall(operation.into(), call.limit_key))
                    }
                    Err(OperationError::Mismatch(mismatch)) => {
                        self.report_uncallable(id.name(), &call, &[mismatch]);
                        Err(if call.falls_back_to_client() { LEFT_TO_CLIENT } else { CANNOT_CALL }.into())
                    }
                    Err(OperationError::Mistakes(found)) => {
                        self.report_uncallable(id.name(), &call, &found);
                        if !call.falls_back_to_client() {
                            self.unserved
                                .dropped
                                .push(Dropped { name: id.name().into(), reason: CANNOT_CALL.into() });
                        }
                        return Ok(None);
                    }
                    Err(OperationError::Database(error)) => return Err(error),
                }
            }
        };
        let planner = match planner {
            Ok(planner) => planner,
            Err(reason) => {
                return Ok(Some(Arc::new(WithheldTool { id, description, input_schema, security, reason })));
            }
        };
        let (output_schema, implementation) = match &planner {
            Planner::Read(read) => (read.kind.output_schema(), IMPLEMENTATION.into()),
            Planner::Write(..) => (schemas::write_output(), write_implementation(source.settings.receipts)),
            Planner::FunctionCall(operation, _) => {
                (operation.spec.output_schema.clone(), operation.spec.implementation.clone())
            }
        };
        let title = id.name().into();
        let routing = Routing::default();
        let spec = ToolSpec {
            id,
            implementation,
            title,
            description,
            routing,
            input_schema,
            output_schema,
            security,
        };
        Ok(Some(Arc::new(AppTool { spec, source, planner })))
    }

    fn warn(&mut self, message: String) {
        self.warnings.push(KeyPath::of("contract").warning(message));
    }

    async fn warn_about_function(&mut self, function: &OperationTool) {
        let name = quoted(function.spec.name());
        self.warn(format!("{name} calls a function of the app's, which Ambit cannot keep to a tenant"));
        for warning in function.warnings().await {
            self.warn(format!("{name}: {warning}"));
        }
    }

    fn report_uncallable(&mut self, name: &str, call: &FunctionCall, found: &[Problem]) {
        for problem in found {
            self.warn(format!("{} is not served: {}", quoted(name), problem.message));
        }
        self.unserved.client_tools.extend(call.falls_back_to_client().then(|| name.into()));
    }
}

impl AppTool {
    fn plan_call_or_undo(
        &self,
        arguments: Value,
        undo: Option<Value>,
        access: Access<'_>,
    ) -> Result<Plan, Error> {
        let source = &self.source;
        let now = &planning_time(access);
        match &self.planner {
            Planner::Read(read) => {
                let read_plan = source.with_view(access, |view| {
                    read.plan(view, arguments, |arguments, entity| access.permits(arguments, &entity.name))
                });
                source.plan_read(read_plan?, access)
            }
            Planner::Write(write, manifest) => write.plan(source, manifest, arguments, undo, access, now),
            Planner::FunctionCall(operation, limit_key) => {
                let invocation = operation.invocation(&mut json!({ PAYLOAD: arguments }), access.caller())?;
                let quotas = source.catalog.quotas.applying_to(limit_key.as_slice(), None, now);
                Ok(operation.plan_of(invocation, arguments, quotas, access.caller()))
            }
        }
    }
}

impl Tool for AppTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn behaviour(&self) -> Option<String> {
        match &self.planner {
            Planner::Read(_) => None,
            Planner::Write(..) => Some(write_implementation(false)),
            Planner::FunctionCall(operation, _) => operation.behaviour(),
        }
    }

    fn implementation_with_receipts_switched(&self) -> Option<String> {
        match &self.planner {
            Planner::Read(_) => None,
            Planner::Write(..) => Some(write_implementation(!self.source.settings.receipts)),
            Planner::FunctionCall(operation, _) => operation.implementation_with_receipts_switched(),
        }
    }

    fn audience(&self) -> Audience {
        self.source.catalog.audience.clone()
    }

    fn restricted_rows(&self) -> HashMap<Resource, Audience> {
        self.source.catalog.restricted_rows()
    }

    fn features(&self) -> ToolFeatures {
        let undoes = self.spec.security.risk == Risk::R3;
        let leaves_receipts = self.source.settings.receipts;
        ToolFeatures { previews: true, undoes, leaves_receipts, ..ToolFeatures::default() }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_call_or_undo(arguments, None, access)
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_call_or_undo(arguments, Some(undo), access)
    }
}
