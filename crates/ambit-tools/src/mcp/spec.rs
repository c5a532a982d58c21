//! `[mcp.NAME]`, as it was written, and where it leads for one caller.

use std::{fs, num::NonZeroU32, path::PathBuf};

use ambit_core::{CallerText, DataClass, Error, Identity, KeyPath, Problem, TenantId, UserId, tool::Risk};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

use crate::{
    Executable, Reach, Site,
    commands::{CANNOT_CONFINE, Sandbox, environment_mistakes, filled, program},
    egress::{Address, header_mistakes, header_value},
    foreign::Bindings,
    process::enforced,
    source::{Source, unfit_risk},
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
}

pub(super) enum Transport {
    Stdio {
        executable: Executable,
        folder: PathBuf,
        /// Ambit's own files.
        hidden: Vec<PathBuf>,
    },
    Http(Address, Reach),
}

/// What tells one caller's connection from another's. Callers with equal ones share it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub(super) url: Option<Url>,
    pub(super) arguments: Vec<String>,
    /// Headers or variables.
    pub(super) settings: Vec<(String, String)>,
}

impl UpstreamSpec {
    pub(super) fn source<'a>(&'a self, name: &'a str) -> Source<'a> {
        Source { table: "mcp", name, timeout_ms: self.timeout_ms, data_classes: self.data_classes.as_deref() }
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

    /// That of its exact name, or else the highest among the patterns that it matches.
    pub(super) fn risk_of(&self, tool: &str) -> Option<Risk> {
        let matching = self.tools.iter().filter(|(pattern, _)| WildMatch::new(pattern).matches(tool));
        self.tools.get(tool).or(matching.map(|(_, risk)| risk).max()).copied()
    }

    pub(super) fn check(&self, name: &str, site: &Site) -> Result<Transport, Vec<Problem>> {
        let (source, at) = (self.source(name), self.source(name).at());
        let mut problems = source.mistakes(self.connects_as_tenant() || self.bind.uses_tenant(), self.shared);
        problems.extend(
            environment_mistakes(&self.env, &at).into_iter().chain(header_mistakes(&self.headers, &at)),
        );
        let risks = self
            .tools
            .iter()
            .filter_map(|(tool, risk)| Some(at.join("tools").join(tool.as_str()).error(unfit_risk(*risk)?)));
        problems.extend(risks);
        match (self.connects_as_tenant(), &self.list_as) {
            (true, None) => problems.push(at.error("each tenant has its own connection, so name one in `list_as`, as which Ambit lists the tools")),
            (false, Some(_)) => problems.push(at.join("list_as").error("the connection does not depend on the tenant")),
            _ => {}
        }
        match self.transport(&at, site) {
            Ok(transport) if problems.is_empty() => Ok(transport),
            transport => Err(problems.into_iter().chain(transport.err()).collect()),
        }
    }

    fn transport(&self, at: &KeyPath, site: &Site) -> Result<Transport, Problem> {
        let reach = Reach { private: self.allow_private, link_local: self.allow_link_local };
        match (&self.url, self.command.is_empty()) {
            (Some(_), true) if !self.env.is_empty() => {
                Err(at.join("env").error("only a `command` has variables"))
            }
            (Some(_), true) if self.is_unconfined() => {
                Err(at.join("sandbox").error("only a `command` has a sandbox"))
            }
            (Some(url), true) => Ok(Transport::Http(
                Address::parse(url, reach).map_err(|why| at.join("url").error(why))?,
                reach,
            )),
            (None, false) if !self.headers.is_empty() || reach.private || reach.link_local => {
                Err(at.error("`headers`, `allow_private` and `allow_link_local` are for a `url`"))
            }
            (None, false) => Ok(Transport::Stdio {
                executable: program(&self.command, site).map_err(|why| at.join("command").error(why))?,
                folder: site.folder.clone(),
                hidden: self.hidden_paths(site).map_err(|why| at.join("sandbox").error(why))?,
            }),
            _ => Err(at.error("give either `command` or `url`")),
        }
    }

    pub(super) fn is_unconfined(&self) -> bool {
        self.sandbox == Sandbox::UnsafeLocal
    }

    fn hidden_paths(&self, site: &Site) -> Result<Vec<PathBuf>, &'static str> {
        if self.is_unconfined() {
            return Ok(Vec::new());
        }
        if enforced().is_empty() {
            return Err(CANNOT_CONFINE);
        }
        // Only what exists can be hidden, and the key may be made later. Where this fails, so does making the key.
        let _ = fs::create_dir_all(&site.state_folder);
        let elsewhere =
            site.own_files.iter().filter(|file| !file.starts_with(&site.state_folder) || file.is_symlink());
        Ok(elsewhere.chain([&site.state_folder]).cloned().collect())
    }

    pub(super) fn destination(&self, transport: &Transport, caller: &Identity) -> Result<Destination, Error> {
        Ok(match transport {
            Transport::Stdio { .. } => Destination {
                url: None,
                arguments: crate::commands::line(&self.command, caller)?,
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
