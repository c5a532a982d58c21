//! A contract's tools, as the gate sees them.

use std::sync::Arc;

use ambit_core::{
    Audience, Error, KeyPath, Problem,
    text::quoted,
    tool::{Risk, Routing, Security, ToolSpec},
};
use ambit_engine::{Access, Dropped, Plan, Tool, ToolFeatures, Unserved};
use serde_json::{Value, json};

use super::{
    manifest::Manifest,
    read::Read,
    sort::{Call, LEFT_TO_CLIENT, Served, Work},
    write::Write,
};
use crate::{
    DatabaseError, OperationSpec,
    operation::{Named, OperationError, Routine},
    tools::{IMPLEMENTATION, Source, schemas, withheld::WithheldTool, write_implementation},
};

/// The arguments that every function of a contract takes.
const TENANT: &str = "p_tenant_id";
const USER: &str = "p_actor_user_id";
const PAYLOAD: &str = "p_payload";

const CANNOT_CALL: &str = "the database cannot call its function";

struct AppTool {
    spec: ToolSpec,
    source: Arc<Source>,
    planner: Planner,
}

enum Planner {
    Read(Read),
    Write(Write, Arc<Manifest>),
    Call(Box<Named>, Option<String>),
}

/// Turns the contract's served tools into the gate's.
pub(super) struct ToolBuilder<'a> {
    pub(super) source: Arc<Source>,
    pub(super) manifest: &'a Arc<Manifest>,
    pub(super) unserved: Unserved,
    pub(super) warnings: Vec<Problem>,
}

impl ToolBuilder<'_> {
    /// `None` if no schema would let this database serve the tool.
    pub(super) async fn build(&mut self, served: Served) -> Result<Option<Arc<dyn Tool>>, DatabaseError> {
        let Served { id, description, input_schema, scopes, work } = served;
        let source = self.source.clone();
        let risk = match &work {
            Work::Read(_) | Work::Call(Call { writes: false, .. }) => Risk::R1,
            Work::Write(write) => write.operation.risk(),
            Work::Call(_) => Risk::R4,
            Work::Withheld { risk, .. } => *risk,
        };
        let always_waits = risk.changes_state();
        let security = Security { required_scopes: scopes, always_waits, ..source.settings.security(risk) };
        let planner = match work {
            Work::Read(read) => Ok(Planner::Read(read)),
            Work::Write(write) => Ok(Planner::Write(write, self.manifest.clone())),
            Work::Withheld { reason, .. } => Err(reason),
            Work::Call(call) => {
                let spec =
                    OperationSpec::of_function(&call.function, &description, risk, [TENANT, USER, PAYLOAD]);
                match Routine::check(&spec, &*source.database, &KeyPath::of("contract")).await {
                    Ok(routine) => {
                        let named =
                            Named::new(id.clone(), &spec, routine, &source.database, &source.settings);
                        self.warn_about_function(&named).await;
                        Ok(Planner::Call(named.into(), call.limit_key))
                    }
                    Err(OperationError::Mismatch(mismatch)) => {
                        Err(self.leave_out(id.name(), &call, &[mismatch]).into())
                    }
                    Err(OperationError::Mistakes(found)) => {
                        if self.leave_out(id.name(), &call, &found) == CANNOT_CALL {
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
            Planner::Read(read) => (read.question.output_schema(), IMPLEMENTATION.into()),
            Planner::Write(..) => (schemas::write_output(), write_implementation(source.settings.receipts)),
            Planner::Call(named, _) => (named.spec.output_schema.clone(), named.spec.implementation.clone()),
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

    async fn warn_about_function(&mut self, function: &Named) {
        let name = quoted(function.spec.name());
        self.warn(format!("{name} calls a function of the app's, which Ambit cannot keep to a tenant"));
        for warning in function.warnings().await {
            self.warn(format!("{name}: {warning}"));
        }
    }

    /// Reports a function that cannot be called, and returns the reason that callers may read.
    fn leave_out(&mut self, name: &str, call: &Call, found: &[Problem]) -> &'static str {
        for problem in found {
            self.warn(format!("{} is not served: {}", quoted(name), problem.message));
        }
        if call.writes && call.is_a_tool {
            self.unserved.client_tools.push(name.into());
            return LEFT_TO_CLIENT;
        }
        CANNOT_CALL
    }
}

impl AppTool {
    fn plan_either(&self, arguments: Value, undo: Option<Value>, access: Access<'_>) -> Result<Plan, Error> {
        let (source, caller) = (&self.source, access.caller());
        match &self.planner {
            Planner::Read(read) => {
                let reading = source.viewed(access, |view| {
                    read.plan(view, arguments, |arguments, entity| access.permits(arguments, &entity.name))
                });
                source.plan_read(reading?, access)
            }
            Planner::Write(write, manifest) => write.plan(source, manifest, arguments, undo, access),
            Planner::Call(named, limit_key) => {
                let invocation = named.invocation(&mut json!({ PAYLOAD: arguments }), caller)?;
                Ok(named.plan_of(
                    invocation,
                    arguments,
                    source.catalog.quotas.named(limit_key.as_slice(), caller.time_zone()),
                    caller,
                ))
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
            Planner::Call(named, _) => named.behaviour(),
        }
    }

    fn implementation_with_receipts_switched(&self) -> Option<String> {
        match &self.planner {
            Planner::Read(_) => None,
            Planner::Write(..) => Some(write_implementation(!self.source.settings.receipts)),
            Planner::Call(named, _) => named.implementation_with_receipts_switched(),
        }
    }

    fn audience(&self) -> Audience {
        self.source.catalog.audience.clone()
    }

    fn features(&self) -> ToolFeatures {
        let (undoes, leaves_receipts) = (self.spec.security.risk == Risk::R3, self.source.settings.receipts);
        ToolFeatures { previews: true, undoes, leaves_receipts, ..ToolFeatures::default() }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, None, access)
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, Some(undo), access)
    }
}
