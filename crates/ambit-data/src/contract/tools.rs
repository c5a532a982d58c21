//! A contract's tools, as the gate sees them.

use std::sync::Arc;

use ambit_core::{
    Audience, Error, KeyPath, Problem,
    tool::{Risk, Routing, Security, ToolSpec},
};
use ambit_engine::{Access, Plan, Powers, Tool};
use serde_json::{Value, json};

use super::{
    manifest::Manifest,
    read::Read,
    sort::{Call, Served, Work},
    write::Write,
};
use crate::{
    OperationSpec,
    operation::{Named, Routine},
    plan::Operation,
    tools::{IMPLEMENTATION, Source, schemas, write_implementation},
};

/// The arguments that every function of a contract takes.
const TENANT: &str = "p_tenant_id";
const USER: &str = "p_actor_user_id";
const PAYLOAD: &str = "p_payload";

pub(super) struct AppTool {
    spec: ToolSpec,
    source: Arc<Source>,
    planner: Planner,
}

enum Planner {
    Read(Read),
    Write(Write, Arc<Manifest>),
    Call(Box<Named>, Option<String>),
}

impl AppTool {
    /// It fails if the database refuses the tool's function.
    pub(super) async fn new(
        served: Served,
        source: &Arc<Source>,
        manifest: &Arc<Manifest>,
        at: &KeyPath,
    ) -> Result<Self, Vec<Problem>> {
        let (Served { id, description, input_schema, scopes, work }, settings) = (served, &source.settings);
        let (risk, output_schema, implementation, planner) = match work {
            Work::Read(read) => {
                (Risk::R1, read.question.output_schema(), IMPLEMENTATION.into(), Planner::Read(read))
            }
            Work::Write(write) => {
                let risk = if write.operation == Operation::Delete { Risk::R4 } else { Risk::R3 };
                (
                    risk,
                    schemas::write_output(),
                    write_implementation(settings.receipts),
                    Planner::Write(write, manifest.clone()),
                )
            }
            Work::Call(Call { function, writes, limit_key, .. }) => {
                let risk = if writes { Risk::R4 } else { Risk::R1 };
                let declared =
                    OperationSpec::of_function(&function, &description, risk, [TENANT, USER, PAYLOAD]);
                let routine = Routine::check(&declared, &*source.database, at).await?;
                let named = Named::new(id.clone(), &declared, routine, &source.database, settings);
                (
                    risk,
                    named.spec.output_schema.clone(),
                    named.spec.implementation.clone(),
                    Planner::Call(named.into(), limit_key),
                )
            }
        };
        let security = Security {
            required_scopes: scopes,
            always_waits: risk.changes_state(),
            ..settings.security(risk)
        };
        let (title, routing) = (id.name().into(), Routing::default());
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
        Ok(Self { spec, source: source.clone(), planner })
    }

    /// What would stop the writes of its function, such as a missing grant.
    pub(super) async fn warnings(&self) -> Vec<String> {
        if let Planner::Call(named, _) = &self.planner { named.warnings().await } else { Vec::new() }
    }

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
        self.source.catalog.audience()
    }

    fn powers(&self) -> Powers {
        let (undoes, leaves_receipts) = (self.spec.security.risk == Risk::R3, self.source.settings.receipts);
        Powers { previews: true, undoes, leaves_receipts, ..Powers::default() }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, None, access)
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_either(arguments, Some(undo), access)
    }
}
