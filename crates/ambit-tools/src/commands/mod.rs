//! `[commands.NAME]`: serves a program as one tool.

mod argv;
mod tool;

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
};

use ambit_core::{
    CallerText, DataClass, KeyPath, Problem, Schema,
    tool::{DataFlow, NetworkEnforcement, Risk},
};
use ambit_engine::Capability;
pub(crate) use argv::{argv_without_input, filled};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::tool::{Command, CommandTool};
use crate::{
    files::resolve_links,
    process::{Environment, Executable, SYSTEM_PATHS, enforced},
    source::{BuiltSource, HostContext, SourceTable, ok_if_empty, unsupported_risk},
};

pub(crate) const CANNOT_CONFINE: &str = "this kernel cannot confine it, which needs Linux 6.2 with Landlock and seccomp; `sandbox = \"unsafe_local\"` runs it unconfined";
/// Small enough that stdout and stderr still fit in a result after JSON escaping.
const MAX_OUTPUT_BYTES: u32 = 256 * 1024;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct CommandSpec {
    description: String,
    risk: Risk,
    argv: Vec<CallerText>,
    input: Option<Value>,
    stdin: Option<CallerText>,
    #[serde(default)]
    env: IndexMap<String, CallerText>,
    /// Where it starts. The configuration's own, if left out.
    folder: Option<CallerText>,
    #[serde(default)]
    read: Vec<CallerText>,
    #[serde(default)]
    write: Vec<CallerText>,
    #[serde(default)]
    shared: bool,
    #[serde(default)]
    sandbox: Sandbox,
    timeout_ms: Option<NonZeroU32>,
    max_output_bytes: Option<NonZeroU32>,
    max_memory_mib: Option<NonZeroU32>,
    max_concurrent: Option<NonZeroU32>,
    data_classes: Option<Vec<DataClass>>,
    /// Whether its results hold text that outsiders wrote.
    untrusted: Option<bool>,
    #[serde(default)]
    sensitive: bool,
    /// Whether its arguments can reach someone who should not have a tenant's data.
    sends_outside: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sandbox {
    #[default]
    Kernel,
    UnsafeLocal,
}

impl CommandSpec {
    pub fn build(&self, name: &str, host: &HostContext) -> BuiltSource {
        let source = SourceTable {
            table: "commands",
            name,
            timeout_ms: self.timeout_ms,
            data_classes: self.data_classes.as_deref(),
            flow: DataFlow {
                untrusted: self.untrusted,
                sensitive: self.sensitive,
                sends_outside: self.sends_outside.or(Some(!self.is_confined())),
            },
        };
        let mut warnings = Vec::new();
        if !self.write.is_empty() && !self.risk.changes_state() {
            let warning =
                "its risk says that it only reads, so `read_only` does not stop it from writing here";
            warnings.push(source.at().join("write").warning(warning));
        }
        let unconfined = (!self.is_confined() || enforced().is_empty()).then(|| source.at().join("sandbox"));
        BuiltSource { unconfined, ..BuiltSource::new(self.capability(source, host), warnings) }
    }

    fn is_confined(&self) -> bool {
        self.sandbox == Sandbox::Kernel
    }

    fn texts(&self) -> impl Iterator<Item = &CallerText> {
        let paths = self.folder.iter().chain(&self.read).chain(&self.write);
        self.argv.iter().chain(&self.stdin).chain(self.env.values()).chain(paths)
    }

    fn uses_tenant(&self) -> bool {
        self.texts().any(CallerText::uses_tenant)
    }

    fn capability(&self, source: SourceTable<'_>, host: &HostContext) -> Result<Capability, Vec<Problem>> {
        let (executable, input) = self.check(source, host)?;
        if self.is_confined() && enforced().is_empty() {
            return Ok(source.capability(vec![source.withheld(source.name, self.risk, CANNOT_CONFINE)?]));
        }
        let texts = Vec::from_iter(self.texts().map(|text| host.secrets.mask(text.as_written())));
        let behaviour = json!([texts, Vec::from_iter(self.env.keys()), self.argv.len(), self.write.len()]);
        let output = json!({
            "type": "object",
            "properties": {
                "exitCode": { "type": ["integer", "null"] },
                "stdout": { "type": "string" },
                "stderr": { "type": "string" },
                "truncated": { "type": "boolean" },
            },
        });
        let mut spec = source.tool(source.name, self.risk, &self.description, behaviour, [input, output])?;
        if self.is_confined() {
            spec.security.network_enforcement = NetworkEnforcement::Required;
        }
        Ok(source.capability(vec![Arc::new(CommandTool(Command::new(spec, self, executable, host).into()))]))
    }

    /// Validates the settings, and returns the program and its input schema.
    fn check(
        &self,
        source: SourceTable<'_>,
        host: &HostContext,
    ) -> Result<(Executable, Value), Vec<Problem>> {
        let at = source.at();
        let mut problems = source.problems(self.uses_tenant(), self.shared);
        let mut input = self.input.clone().unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
        match Schema::compile(&input) {
            Ok(_) => input["additionalProperties"] = false.into(),
            Err(why) => problems.push(at.join("input").error(why)),
        }
        problems.extend(self.argv_problems(&input, &at));
        problems.extend(self.folder_problems(host, &at));
        problems.extend(environment_problems(&self.env, &at));
        let is_pure =
            self.risk == Risk::R0 && self.is_confined() && self.read.is_empty() && self.write.is_empty();
        problems
            .extend(unsupported_risk(self.risk).filter(|_| !is_pure).map(|why| at.join("risk").error(why)));
        if self.description.trim().is_empty() {
            problems.push(at.join("description").error("say what it does, for the model"));
        }
        if self.max_output_bytes.is_some_and(|max| max.get() > MAX_OUTPUT_BYTES) {
            problems.push(at.join("max_output_bytes").error(format!("write at most {MAX_OUTPUT_BYTES}")));
        }
        match program(&self.argv, host) {
            Ok(executable) => ok_if_empty(problems).map(|()| (executable, input)),
            Err(why) => Err(problems.into_iter().chain([at.join("argv").error(why)]).collect()),
        }
    }

    fn folder_problems(&self, host: &HostContext, at: &KeyPath) -> Vec<Problem> {
        let holds = |own: &Path| {
            format!("holds Ambit's own {}, which no command may reach; move one of them", own.display())
        };
        let mut problems = Vec::new();
        for (key, folders) in [("read", &self.read), ("write", &self.write)] {
            for (index, folder) in folders.iter().enumerate() {
                let Some(place) = folder.fixed().map(|folder| host.folder.join(folder)) else { continue };
                if let Some(own) = host_file_in(&place, host) {
                    problems.push(at.join(key).join(index).error(format!("it {}", holds(own))));
                } else if key == "read" && !place.exists() {
                    problems.push(at.join(key).join(index).error(format!("there is no {}", place.display())));
                }
            }
        }
        let start =
            self.folder.as_ref().filter(|folder| !self.write.contains(folder)).and_then(CallerText::fixed);
        problems.extend(
            start
                .filter(|folder| !host.folder.join(folder).is_dir())
                .map(|folder| at.join("folder").error(format!("there is no folder {folder}"))),
        );
        let exposed = SYSTEM_PATHS
            .split_whitespace()
            .find_map(|path| Some((path, host_file_in(Path::new(path), host)?)));
        problems.extend(
            exposed
                .map(|(path, own)| at.error(format!("every command reads {path}, and that {}", holds(own)))),
        );
        problems
    }
}

fn host_file_in<'a>(folder: &Path, host: &'a HostContext) -> Option<&'a PathBuf> {
    let folder = resolve_links(folder);
    // The file's parent folder counts too, because a command could replace a symlink there.
    let lies_within = |path: &Path| resolve_links(path).starts_with(&folder);
    host.own_files.iter().find(|own| lies_within(own) || own.parent().is_some_and(lies_within))
}

/// Resolves the program that a command line starts with.
pub(crate) fn program(argv: &[CallerText], host: &HostContext) -> Result<Executable, String> {
    let name = argv.first().and_then(CallerText::fixed).ok_or("start it with the name of a program")?;
    let advice = if name.contains(' ') { "; write each argument as an element of its own" } else { "" };
    Executable::resolve_from(name, &host.folder).map_err(|why| format!("{why}{advice}"))
}

pub(crate) fn environment_problems(env: &IndexMap<String, CallerText>, at: &KeyPath) -> Vec<Problem> {
    let illegal = env.keys().filter(|name| !Environment::is_name(name));
    illegal.map(|name| at.join("env").join(name.as_str()).error("no variable can have this name")).collect()
}
