//! The settings of `[mcp.NAME]`, and the connection that they give each caller.

use std::{fs, num::NonZeroU32, path::PathBuf};

use ambit_core::{
    CallerText, DataClass, Error, Identity, KeyPath, Problem, TenantId, UserId,
    tool::{DataFlow, Risk},
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

use crate::{
    commands::{CANNOT_CONFINE, Sandbox, environment_problems, filled, program},
    egress::{NetworkPolicy, UrlTemplate, header_problems, header_value},
    imported::Bindings,
    process::{Executable, enforced},
    source::{HostContext, SourceTable, unsupported_risk},
};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct UpstreamSpec {
    #[serde(default)]
    command: Vec<CallerText>,
    #[serde(default)]
    env: IndexMap<String, CallerText>,
    #[serde(default)]
    sandbox: Sandbox,
    url: Option<CallerText>,
    #[serde(default)]
    headers: IndexMap<String, CallerText>,
    #[serde(default)]
    allow_private: bool,
    #[serde(default)]
    allow_link_local: bool,
    /// The risk of each tool, by the upstream's own name or a pattern.
    #[serde(default)]
    pub(super) tools: IndexMap<String, Risk>,
    #[serde(default)]
    pub(super) bind: Bindings,
    /// The tenant as which Ambit itself connects, to list the tools and watch the upstream.
    list_as: Option<TenantId>,
    #[serde(default)]
    pub(super) shared: bool,
    timeout_ms: Option<NonZeroU32>,
    data_classes: Option<Vec<DataClass>>,
    /// Whether its results hold text that outsiders wrote.
    untrusted: Option<bool>,
    #[serde(default)]
    sensitive: bool,
    /// Whether its arguments can reach someone who should not have a tenant's data.
    sends_outside: Option<bool>,
}

pub(super) enum Transport {
    Stdio {
        executable: Executable,
        folder: PathBuf,
        /// Ambit's own files.
        hidden: Vec<PathBuf>,
    },
    Http(UrlTemplate, NetworkPolicy),
}

/// The settings of a connection, with one caller's placeholders filled in. Callers with equal destinations share a
/// connection.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub(super) url: Option<Url>,
    pub(super) arguments: Vec<String>,
    /// HTTP headers or environment variables.
    pub(super) settings: Vec<(String, String)>,
}

impl UpstreamSpec {
    pub(super) fn source<'a>(&'a self, name: &'a str) -> SourceTable<'a> {
        SourceTable {
            table: "mcp",
            name,
            timeout_ms: self.timeout_ms,
            data_classes: self.data_classes.as_deref(),
            flow: DataFlow {
                untrusted: self.untrusted,
                sensitive: self.sensitive,
                sends_outside: self.sends_outside,
            },
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &CallerText> {
        self.command.iter().chain(self.env.values()).chain(&self.url).chain(self.headers.values())
    }

    pub(super) fn connects_as_tenant(&self) -> bool {
        self.texts().any(CallerText::uses_tenant)
    }

    pub(super) fn own_identity(&self) -> Identity {
        Identity::new(UserId::local()).with_tenant(self.list_as.clone())
    }

    /// The risk set for the tool's exact name, or else the highest among the patterns that match it.
    pub(super) fn risk_of(&self, tool: &str) -> Option<Risk> {
        let matching = self.tools.iter().filter(|(pattern, _)| WildMatch::new(pattern).matches(tool));
        self.tools.get(tool).or(matching.map(|(_, risk)| risk).max()).copied()
    }

    pub(super) fn check(&self, name: &str, host: &HostContext) -> Result<Transport, Vec<Problem>> {
        let source = self.source(name);
        let at = self.source(name).at();
        let mut problems = source.problems(self.connects_as_tenant() || self.bind.uses_tenant(), self.shared);
        problems.extend(
            environment_problems(&self.env, &at).into_iter().chain(header_problems(&self.headers, &at)),
        );
        let risks = self.tools.iter().filter_map(|(tool, risk)| {
            Some(at.join("tools").join(tool.as_str()).error(unsupported_risk(*risk)?))
        });
        problems.extend(risks);
        match (self.connects_as_tenant(), &self.list_as) {
            (true, None) => problems.push(at.error("each tenant has its own connection, so name one in `list_as`, as which Ambit lists the tools")),
            (false, Some(_)) => problems.push(at.join("list_as").error("the connection does not depend on the tenant")),
            _ => {}
        }
        match self.transport(&at, host) {
            Ok(transport) if problems.is_empty() => Ok(transport),
            transport => Err(problems.into_iter().chain(transport.err()).collect()),
        }
    }

    fn transport(&self, at: &KeyPath, host: &HostContext) -> Result<Transport, Problem> {
        let network = NetworkPolicy { private: self.allow_private, link_local: self.allow_link_local };
        match (&self.url, self.command.is_empty()) {
            (Some(_), true) if !self.env.is_empty() => {
                Err(at.join("env").error("only a `command` has variables"))
            }
            (Some(_), true) if self.is_unconfined() => {
                Err(at.join("sandbox").error("only a `command` has a sandbox"))
            }
            (Some(url), true) => Ok(Transport::Http(
                UrlTemplate::parse(url, network).map_err(|why| at.join("url").error(why))?,
                network,
            )),
            (None, false) if !self.headers.is_empty() || network.private || network.link_local => {
                Err(at.error("`headers`, `allow_private` and `allow_link_local` are for a `url`"))
            }
            (None, false) => Ok(Transport::Stdio {
                executable: program(&self.command, host).map_err(|why| at.join("command").error(why))?,
                folder: host.folder.clone(),
                hidden: self.hidden_paths(host).map_err(|why| at.join("sandbox").error(why))?,
            }),
            _ => Err(at.error("give either `command` or `url`")),
        }
    }

    pub(super) fn is_unconfined(&self) -> bool {
        self.sandbox == Sandbox::UnsafeLocal
    }

    fn hidden_paths(&self, host: &HostContext) -> Result<Vec<PathBuf>, &'static str> {
        if self.is_unconfined() {
            return Ok(Vec::new());
        }
        if enforced().is_empty() {
            return Err(CANNOT_CONFINE);
        }
        // Only an existing path can be hidden, and the host key may be created later. If this fails, so does
        // creating the key.
        let _ = fs::create_dir_all(&host.state_folder);
        let outside =
            host.own_files.iter().filter(|file| !file.starts_with(&host.state_folder) || file.is_symlink());
        Ok(outside.chain([&host.state_folder]).cloned().collect())
    }

    pub(super) fn destination(&self, transport: &Transport, caller: &Identity) -> Result<Destination, Error> {
        Ok(match transport {
            Transport::Stdio { .. } => Destination {
                url: None,
                arguments: crate::commands::argv_without_input(&self.command, caller)?,
                settings: self.env.iter().map(|(name, text)| (name.clone(), filled(text, caller))).collect(),
            },
            Transport::Http(address, _) => Destination {
                url: Some(address.url(&address.path, caller, |name| Err(Error::internal(name)))?),
                arguments: Vec::new(),
                settings: self
                    .headers
                    .iter()
                    .map(|(name, text)| Ok((name.clone(), header_value(text, caller)?)))
                    .collect::<Result<_, Error>>()?,
            },
        })
    }
}
