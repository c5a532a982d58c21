//! Defines a tool: its function, its description for the model, and its limits.

use std::{collections::BTreeSet, str::FromStr, sync::Arc, time::Duration};

use ambit_core::{
    Error, Resource,
    tool::{NetworkEnforcement, Reversibility, Risk, Routing, Security, ToolId, ToolSpec},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    typed::{Functions, Parts, Typed},
    write::Write,
};
use crate::call::{Call, Started};

/// An async function that agents may call. `S` is its capability's services.
///
/// Its schemas are derived from its input and output types, whose doc comments the model reads. Arguments
/// are coerced and validated, and unknown ones refused, before the function runs. An input of `()` takes
/// none, and an output that is not a struct or map is sent as `{"value": …}`.
///
/// Mistakes in any of this are reported together, when the host is assembled.
pub struct Tool<S = ()> {
    id: String,
    implementation: Option<String>,
    title: Option<String>,
    description: String,
    routing: Routing,
    security: Security,
    pub(crate) resources: Vec<String>,
    functions: Functions<S>,
    problems: Vec<String>,
}

impl<S: Send + Sync + 'static> Tool<S> {
    /// `id` is like `catalog.lookup@1`, and callers know that tool as `catalog_lookup`.
    ///
    /// A tool of risk `R3` or above needs a preview, and so [`Self::write`]. For one of `R2`, errors count as
    /// [`Write::new`] says.
    pub fn new<I, O, F>(
        id: impl Into<String>,
        risk: Risk,
        description: impl Into<String>,
        function: impl Fn(I, Call<S>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        Self::of(id.into(), risk, description.into(), Functions::new(function))
    }

    /// A tool that changes something. `R3` needs an undo, and `R4` and `R5` can have none.
    pub fn write<I, P, O>(
        id: impl Into<String>,
        risk: Risk,
        description: impl Into<String>,
        write: Write<I, P, O, S>,
    ) -> Self {
        let mut tool = Self::of(id.into(), risk, description.into(), write.0);
        if tool.functions.undo.is_some() {
            tool.security.reversibility = Reversibility::Reversible;
        }
        tool.problems.extend((!risk.changes_state()).then(|| "a write has the risk R2 or above".into()));
        if tool.functions.is_deduplicated && tool.functions.lookup.is_none() {
            tool.problems.push("`deduplicated` has no effect without a `lookup`".into());
        }
        tool
    }

    fn of(id: String, risk: Risk, description: String, functions: Functions<S>) -> Self {
        Self {
            id,
            implementation: None,
            title: None,
            description,
            routing: Routing::default(),
            security: Security::new(risk),
            resources: Vec::new(),
            functions,
            problems: Vec::new(),
        }
    }

    /// What people see. It is the tool's name by default.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// The version of the code, which is part of the tool's digest. It is the capability's by default.
    pub fn implementation(self, version: impl Into<String>) -> Self {
        Self { implementation: Some(version.into()), ..self }
    }

    /// Tells the model when to pick this tool. It may be repeated.
    pub fn use_when(mut self, situation: impl Into<String>) -> Self {
        self.routing.use_when.push(situation.into());
        self
    }

    /// Tells the model when to pick another. It may be repeated.
    pub fn do_not_use_when(mut self, situation: impl Into<String>) -> Self {
        self.routing.do_not_use_when.push(situation.into());
        self
    }

    /// Tells the model what it needs first. It may be repeated.
    pub fn prerequisite(mut self, need: impl Into<String>) -> Self {
        self.routing.prerequisites.push(need.into());
        self
    }

    /// Names a tool that usually follows, which must exist. It may be repeated.
    pub fn next_step(mut self, tool: impl Into<String>) -> Self {
        self.routing.next_steps.push(tool.into());
        self
    }

    /// Tells the model what the tool can reach.
    pub fn reach(mut self, scope: impl Into<String>) -> Self {
        self.routing.scope = Some(scope.into());
        self
    }

    /// Something that every call touches, for rules to select by. It may be repeated.
    pub fn resource(mut self, name: impl Into<String>) -> Self {
        self.resources.push(name.into());
        self
    }

    /// A kind of data that the tool handles, such as `pii`, for rules to select by. It may be repeated.
    pub fn data_class(mut self, class: &str) -> Self {
        add_name(class, &mut self.security.data_classes, &mut self.problems);
        self
    }

    /// A scope that callers must hold. It may be repeated.
    pub fn require_scope(mut self, scope: &str) -> Self {
        add_name(scope, &mut self.security.required_scopes, &mut self.problems);
        self
    }

    /// Declares a host that the tool connects to. Code in this process cannot be held to that. The tool then counts as
    /// sending data outside, and its results as [untrusted](Self::untrusted).
    pub fn egress(mut self, host: impl Into<String>) -> Self {
        self.security.egress.insert(host.into());
        self
    }

    /// Whether its results hold text that outsiders wrote. Once a run has read one, its writes wait for approval.
    pub fn untrusted(mut self, is_untrusted: bool) -> Self {
        self.security.flow.untrusted = Some(is_untrusted);
        self
    }

    /// Marks its results as sensitive, which rules can read in `run.seen`.
    pub fn sensitive(mut self) -> Self {
        self.security.flow.sensitive = true;
        self
    }

    /// Whether its arguments can reach someone who should not have a tenant's data.
    pub fn sends_outside(mut self, sends_outside: bool) -> Self {
        self.security.flow.sends_outside = Some(sends_outside);
        self
    }

    /// Withholds the tool wherever its egress is only declared, which it always is in this process.
    pub fn require_enforced_egress(mut self) -> Self {
        self.security.network_enforcement = NetworkEnforcement::Required;
        self
    }

    /// How often one run may call the tool.
    pub fn max_calls_per_run(mut self, calls: u32) -> Self {
        self.security.max_calls_per_run = Some(calls);
        self
    }

    /// The time until a call's deadline. It is 30 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.security.timeout = timeout;
        self
    }

    pub(crate) fn build(
        self,
        version: &str,
        services: Started<S>,
        problems: &mut Vec<String>,
    ) -> Option<Arc<dyn ambit_engine::Tool>> {
        problems.extend(self.problems.iter().map(|problem| format!("tool `{}`: {problem}", self.id)));
        let id = self.id.parse::<ToolId>().map_err(|illegal| problems.push(illegal.to_string())).ok()?;
        let spec = ToolSpec {
            title: self.title.unwrap_or_else(|| id.name().into()),
            id,
            implementation: self.implementation.unwrap_or_else(|| version.into()),
            description: self.description,
            routing: self.routing,
            input_schema: self.functions.input_schema.clone(),
            output_schema: self.functions.output_schema.clone(),
            security: self.security,
        };
        let resources = self.resources.iter().map(|name| Resource::new(name)).collect();
        Some(Arc::new(Typed(Parts { spec, resources, functions: self.functions, services }.into())))
    }
}

fn add_name<T: FromStr<Err: ToString> + Ord>(
    name: &str,
    names: &mut BTreeSet<T>,
    problems: &mut Vec<String>,
) {
    names.extend(name.parse().map_err(|illegal: T::Err| problems.push(illegal.to_string())));
}
