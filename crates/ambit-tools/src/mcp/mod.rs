//! `[mcp.NAME]`: serves another MCP server's tools, as the lock file pins them.

mod connection;
mod exact_numbers;
mod http_client;
mod spec;
mod tool;
mod upstream;

use std::{sync::Arc, time::Duration};

use ambit_core::{
    Problem,
    spelling::hint,
    text::{abridged, quoted},
    tool::Risk,
};
use ambit_engine::{Capability, HealthCheck, LifecycleHook, Tool};
use serde_json::{Value, json};
pub use spec::UpstreamSpec;
use wildmatch::WildMatch;

use self::{
    spec::Transport,
    tool::{LockedTool, UpstreamTool},
    upstream::{Upstream, UpstreamHandle, UpstreamStatus},
};
use crate::{
    imported,
    imported::{BoundArgument, ToolNames, member_names},
    lock,
    lock::{Definitions, Lock, digest},
    source::{BuiltSource, HostContext, NEEDS_TENANT},
};

/// How long building a source waits for its server. A slower server's tools start to work once it answers.
const FIRST_CONNECT_WAIT: Duration = Duration::from_secs(5);
const MAX_DESCRIPTION_BYTES: usize = 8192;

/// Why an upstream server's tools could not be listed.
pub enum ListingError {
    Settings(Vec<Problem>),
    Server(String),
}

impl UpstreamSpec {
    /// Connects to the server, and waits up to five seconds for it. Build several upstreams concurrently.
    pub async fn build(&self, name: &str, host: &HostContext, lock: &Lock) -> BuiltSource {
        let at = self.source(name).at();
        let unconfined = self.is_unconfined().then(|| at.join("sandbox"));
        let upstream = match self.check(name, host) {
            Ok(transport) => Upstream::new(name, self, transport, &host.secrets),
            Err(errors) => return BuiltSource { unconfined, ..BuiltSource::new(Err(errors), Vec::new()) },
        };
        let upstream = UpstreamHandle::start(upstream, FIRST_CONNECT_WAIT).await;
        let locked = lock.of(&at);
        let status = upstream.status.lock().clone();
        let arguments = locked.values().flat_map(|definition| member_names(&definition["inputSchema"]));
        let warnings =
            [upstream.warnings(&status), self.bind.warnings(&Vec::from_iter(arguments), &at)].concat();
        let built = BuiltSource::new(upstream.capability(&locked, &status), warnings);
        let is_partial = built.is_partial || (locked.is_empty() && status.tools.is_none());
        BuiltSource { unconfined, is_partial, ..built }
    }

    /// The tools that the server lists now, for the lock file.
    pub async fn definitions(&self, name: &str, host: &HostContext) -> Result<Definitions, ListingError> {
        let upstream =
            Upstream::new(name, self, self.check(name, host).map_err(ListingError::Settings)?, &host.secrets);
        let listed = upstream.connect(&self.own_identity(), Duration::ZERO).await;
        upstream.close().await;
        let listed =
            listed.map_err(|error| ListingError::Server(error.cause().unwrap_or(error.message()).into()))?;
        let definitions = listed.tools.definitions.clone();
        if host.secrets.are_in(json!(definitions).to_string().as_bytes()) {
            return Err(ListingError::Server(
                "it describes a tool with one of the configuration's secrets, which would reach the model"
                    .into(),
            ));
        }
        Ok(definitions)
    }
}

impl UpstreamHandle {
    fn warnings(&self, UpstreamStatus { tools, failure }: &UpstreamStatus) -> Vec<Problem> {
        let at = self.spec.source(&self.name).at();
        let Some(listing) = tools else {
            let cause = failure.as_deref().unwrap_or("it has not answered yet");
            return vec![at.warning(format!("its tools fail until it is up: {cause}"))];
        };
        let names = || listing.definitions.keys().map(String::as_str);
        let unmatched = self
            .spec
            .tools
            .keys()
            .filter(|pattern| !names().any(|name| WildMatch::new(pattern).matches(name)));
        let warning = |pattern: &String| {
            at.join("tools").join(pattern.as_str()).warning(format!(
                "it lists no tool {}.{}",
                quoted(pattern),
                hint(pattern, names())
            ))
        };
        unmatched.map(warning).collect()
    }

    fn capability(
        self: Arc<Self>,
        locked: &Definitions,
        status: &UpstreamStatus,
    ) -> Result<Capability, Vec<Problem>> {
        let source = self.spec.source(&self.name);
        let mut tools = Vec::new();
        let listed = status.tools.iter().flat_map(|listing| listing.definitions.keys());
        let mut names = ToolNames::new(&self.name);
        let pinned = names.assign(locked.keys().map(String::as_str));
        let new = names.assign(listed.filter(|name| !locked.contains_key(*name)).map(String::as_str));
        for (original, name) in pinned.into_iter().chain(new) {
            let (risk, unrated) = (
                self.spec.risk_of(original),
                format!("give {} a risk under `tools` to serve it", quoted(original)),
            );
            let tool = match (risk, locked.get(original)) {
                (Some(risk), Some(definition)) => self.tool(original, &name, risk, definition),
                (Some(_), None) => Err(lock::NEW.into()),
                (None, Some(_)) => Err(unrated),
                (None, None) => Err(format!("{}; {unrated}", lock::NEW)),
            };
            tools.push(tool.or_else(|why| source.withheld(&name, risk.unwrap_or(Risk::R1), &why))?);
        }
        let mut capability = source.capability(tools);
        let watched = self.clone();
        capability
            .checks
            .push(HealthCheck::new(&capability.manifest.name, move || std::future::ready(watched.health())));
        capability.hooks.push(LifecycleHook::Stop(Box::pin(async move {
            self.close().await;
            Ok(())
        })));
        Ok(capability)
    }

    /// The error says why the tool is withheld.
    fn tool(
        self: &Arc<Self>,
        original: &str,
        name: &str,
        risk: Risk,
        definition: &Value,
    ) -> Result<Arc<dyn Tool>, String> {
        let normalized = imported::normalized(&definition["inputSchema"], &definition["inputSchema"])?;
        let mut input = imported::arguments(&normalized.as_object().cloned().unwrap_or_default());
        let bound = self.spec.bind.take_from(&mut input);
        imported::loosen(&mut input)?;
        if !(self.spec.shared
            || self.spec.connects_as_tenant()
            || bound.iter().any(BoundArgument::scopes_every_call))
        {
            return Err(format!("it takes no argument that is bound to the tenant; {NEEDS_TENANT}"));
        }
        let texts =
            ["description", "title"].into_iter().filter_map(|key| definition[key].as_str()).map(str::trim);
        let description = abridged(
            texts.chain([name]).find(|text| !text.is_empty()).unwrap_or(name),
            MAX_DESCRIPTION_BYTES,
        );
        let pinned = LockedTool { upstream: self.clone(), name: original.into(), digest: digest(definition) };
        let host = self
            .spec
            .texts()
            .chain(bound.iter().map(|bound| &bound.text))
            .map(|text| self.secrets.mask(text.as_written()));
        let behaviour = json!([original, pinned.digest, Vec::from_iter(host)]);
        let output = json!({
            "type": "object",
            "properties": { "text": { "type": "string" }, "data": {}, "truncated": { "type": "boolean" } },
        });
        let spec = self.spec.source(&self.name).tool(name, risk, &description, behaviour, [input, output]);
        let mut spec = spec.map_err(|_| "it has no legal name")?;
        spec.security.egress.insert(match &self.transport {
            Transport::Http(address, _) => address.authority().into(),
            // A child process can connect to any host.
            Transport::Stdio { .. } => "*".into(),
        });
        Ok(Arc::new(UpstreamTool { spec, pinned: pinned.into(), bound }))
    }
}
