//! Code that all kinds of source share: common settings, tenancy checks and tool metadata.

use std::{num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use ambit_core::{
    CallerText, DataClass, Digest, Error, ErrorCode, Identity, KeyPath, Problem, Reason,
    refusal::tenant_required,
    tool::{DataFlow, Risk, Routing, Security, ToolId, ToolSpec},
};
use ambit_engine::{Access, Capability, Manifest, Plan, Tool, ToolFeatures, withheld};
use serde_json::{Value, json};

use crate::secrets::Secrets;

pub(crate) const MAX_RESULT_BYTES: usize = 256 * 1024;
pub(crate) const UPSTREAM_REFUSED: Reason = Reason::new(ErrorCode::BadRequest, "upstream_refused");
pub(crate) const NEEDS_TENANT: &str =
    "use `{caller.tenant}`, or say `shared = true` if it is the same for every tenant";

/// The host's paths and secrets, which every source needs.
#[derive(Clone)]
pub struct HostContext {
    /// Where relative paths start. Every path here is absolute.
    pub folder: PathBuf,
    /// The key, journal, configuration and lock. They need not exist yet.
    pub own_files: Vec<PathBuf>,
    /// Where the host key is kept, or will be.
    pub state_folder: PathBuf,
    /// A database that holds every tenant's rows, and a folder with a database for each tenant.
    pub database_files: Vec<PathBuf>,
    pub secrets: Secrets,
}

impl HostContext {
    pub(crate) fn path_for(&self, path: &CallerText, caller: &Identity) -> PathBuf {
        self.folder.join(path.fill_encoded(caller))
    }
}

/// The result of building one source. Sources are built independently, and two builds of one source can be in use at
/// the same time.
pub struct BuiltSource {
    /// `None` if the settings have errors. Its stop hook ends the source's processes, and so does dropping it.
    pub capability: Option<Capability>,
    /// The source must not be served if any of these is an error.
    pub problems: Vec<Problem>,
    /// The `sandbox` key of a command or MCP server that the kernel does not confine.
    pub unconfined: Option<KeyPath>,
    /// Whether some of the source's tools are not known, so that a rule may name one that is missing here.
    pub is_partial: bool,
}

impl BuiltSource {
    pub(crate) fn new(built: Result<Capability, Vec<Problem>>, mut problems: Vec<Problem>) -> Self {
        let capability = built.map_err(|errors| problems.extend(errors)).ok();
        Self { is_partial: capability.is_none(), capability, problems, unconfined: None }
    }
}

/// The settings that every `[TABLE.NAME]` has.
#[derive(Clone, Copy)]
pub(crate) struct SourceTable<'a> {
    pub(crate) table: &'static str,
    pub(crate) name: &'a str,
    pub(crate) timeout_ms: Option<NonZeroU32>,
    pub(crate) data_classes: Option<&'a [DataClass]>,
    pub(crate) flow: DataFlow,
}

impl SourceTable<'_> {
    pub(crate) fn at(self) -> KeyPath {
        KeyPath::of(self.table).join(self.name)
    }

    /// Checks the name, tenancy and timeout.
    pub(crate) fn problems(self, uses_tenant: bool, is_shared: bool) -> Vec<Problem> {
        const MAX_NAME_BYTES: usize = 40;
        let at = self.at();
        let mut problems = Vec::new();
        if self.name.len() > MAX_NAME_BYTES || self.name.contains('.') || self.id(self.name).is_err() {
            problems.push(at.error(format!("write a snake_case name of up to {MAX_NAME_BYTES} characters")));
        }
        match (uses_tenant, is_shared) {
            (false, false) => problems.push(at.error(NEEDS_TENANT)),
            (true, true) => {
                problems.push(at.join("shared").error("it uses `{caller.tenant}`, so it is not shared"))
            }
            _ => {}
        }
        let security = self.security(Risk::R1);
        problems.extend(security.contradictions().map(|why| at.join("timeout_ms").error(why)));
        problems
    }

    fn id(self, name: &str) -> Result<ToolId, Vec<Problem>> {
        format!("{name}@1").parse().map_err(|illegal| vec![self.at().error(illegal)])
    }

    fn security(self, risk: Risk) -> Security {
        let usual = Security::new(risk);
        let classes = self.data_classes.map_or_else(|| Vec::from_iter(self.table.parse()), Vec::from);
        Security {
            data_classes: classes.into_iter().collect(),
            timeout: self.timeout_ms.map_or(usual.timeout, |ms| Duration::from_millis(ms.get().into())),
            flow: self.flow,
            ..usual
        }
    }

    pub(crate) fn timeout(self) -> Duration {
        self.security(Risk::R1).timeout
    }

    /// A change of `behaviour` invalidates the tool's pending approvals.
    pub(crate) fn tool(
        self,
        name: &str,
        risk: Risk,
        description: &str,
        behaviour: Value,
        [input_schema, output_schema]: [Value; 2],
    ) -> Result<ToolSpec, Vec<Problem>> {
        Ok(ToolSpec {
            id: self.id(name)?,
            implementation: Digest::of_json(behaviour).to_string(),
            title: name.into(),
            description: description.into(),
            routing: Routing::default(),
            input_schema,
            output_schema,
            security: self.security(risk),
        })
    }

    /// A placeholder for a tool that cannot be served. Rules and agents can still name it, and callers learn the
    /// reason.
    pub(crate) fn withheld(
        self,
        name: &str,
        risk: Risk,
        reason: &str,
    ) -> Result<Arc<dyn Tool>, Vec<Problem>> {
        let anything = || json!({ "type": "object" });
        let spec = self.tool(name, risk, "Withheld.", Value::Null, [anything(), anything()])?;
        Ok(Arc::new(Withheld { spec, reason: reason.into() }))
    }

    pub(crate) fn capability(self, tools: Vec<Arc<dyn Tool>>) -> Capability {
        let name = self.at().to_string();
        let version = env!("CARGO_PKG_VERSION").into();
        Capability {
            manifest: Manifest { name, version, ..Manifest::default() },
            tools,
            ..Capability::default()
        }
    }
}

struct Withheld {
    spec: ToolSpec,
    reason: String,
}

impl Tool for Withheld {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, ..ToolFeatures::default() }
    }

    fn withheld(&self) -> Option<String> {
        Some(self.reason.clone())
    }

    fn plan(&self, _: Value, _: Access<'_>) -> Result<Plan, Error> {
        Err(withheld(&self.reason))
    }
}

pub(crate) fn ok_if_empty(problems: Vec<Problem>) -> Result<(), Vec<Problem>> {
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// Why a command or an imported tool cannot have this risk.
pub(crate) fn unsupported_risk(risk: Risk) -> Option<&'static str> {
    match risk {
        Risk::R0 => Some("it reaches beyond its arguments, so a read is `R1`"),
        Risk::R3 => Some("Ambit cannot undo it, so a write is `R2`, `R4` or `R5`"),
        _ => None,
    }
}

pub(crate) fn caller(access: Access<'_>, needs_tenant: bool) -> Result<&Identity, Error> {
    let caller = access.caller().identity();
    if needs_tenant && caller.tenant.is_none() { Err(tenant_required()) } else { Ok(caller) }
}

/// A string as it is, and anything else as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Whether a value is small and shallow enough to be read back once it is nested in a journal record.
pub(crate) fn is_shallow(value: &Value) -> bool {
    ambit_core::check_argument_size(value).is_ok()
}
