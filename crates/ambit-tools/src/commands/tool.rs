//! The `Tool` and `Action` of a command.

use std::{fs, num::NonZeroU32, path::PathBuf, sync::Arc};

use ambit_core::{
    CallerText, Error, ErrorCode, Identity, Reason, Resource, refusal::in_doubt, tool::ToolSpec,
};
use ambit_engine::{
    Access, Action, CallContext, FairSemaphore, Output, Plan, Preview, PreviewedCall, Tool, ToolFeatures,
};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    CommandSpec,
    argv::{Element, fill, filled},
    host_file_in,
};
use crate::{
    process::{Environment, Executable, NOT_STARTED, Process},
    source::{HostContext, caller, text_of},
};

const KILLED: Reason = Reason::new(ErrorCode::UpstreamError, "command_killed");
const NO_FOLDER: Reason = Reason::new(ErrorCode::NotFound, "unknown_folder");
const DEFAULT_CONCURRENCY: u32 = 8;
const DEFAULT_OUTPUT_BYTES: u32 = 64 * 1024;
const DEFAULT_MEMORY_MIB: u32 = 1024;

pub(super) struct CommandTool(pub(super) Arc<Command>);

pub(super) struct Command {
    spec: ToolSpec,
    declared: CommandSpec,
    executable: Executable,
    /// The elements of `argv` after the program.
    elements: Vec<Element>,
    stdin: Option<Element>,
    host: HostContext,
    slots: FairSemaphore,
}

fn setting_or(setting: Option<NonZeroU32>, default: u32) -> usize {
    setting.map_or(default, NonZeroU32::get) as usize
}

impl Command {
    pub(super) fn new(
        spec: ToolSpec,
        declared: &CommandSpec,
        executable: Executable,
        host: &HostContext,
    ) -> Self {
        let element = |text| Element::of(text, &spec.input_schema);
        Self {
            elements: declared.argv.iter().skip(1).map(element).collect(),
            stdin: declared.stdin.as_ref().map(element),
            // The queue needs no limit, because the engine limits the calls in progress.
            slots: FairSemaphore::new(setting_or(declared.max_concurrent, DEFAULT_CONCURRENCY), usize::MAX),
            declared: declared.clone(),
            host: host.clone(),
            executable,
            spec,
        }
    }
}

impl Tool for CommandTool {
    fn spec(&self) -> ToolSpec {
        self.0.spec.clone()
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures { previews: true, is_confined: self.0.declared.is_confined(), ..ToolFeatures::default() }
    }

    fn plan(&self, mut arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let Command { spec, declared, elements, stdin, .. } = &*self.0;
        let caller = caller(access, declared.uses_tenant())?;
        // Defaults are filled in before the rules run, so that rules see the real arguments.
        for (name, schema) in spec.input_schema["properties"].as_object().into_iter().flatten() {
            if let Some(default) = schema.get("default").filter(|_| arguments[name].is_null()) {
                arguments[name] = default.clone();
            }
        }
        if let Some(Element::Argument(name)) =
            elements.iter().rev().skip(1).find(|element| element.values(&arguments, caller).len() != 1)
        {
            return Err(Error::invalid_arguments(format!("`{name}` must be one value.")));
        }
        let input = stdin.as_ref().map(|stdin| match stdin {
            Element::Text(text) => text.fill(caller),
            Element::Argument(name) => arguments.get(name).map(text_of).unwrap_or_default(),
        });
        let action = CommandAction {
            command: self.0.clone(),
            argv: fill(elements, &arguments, caller)?,
            input,
            caller: caller.clone(),
        };
        Ok(Plan { arguments, resources: vec![Resource::new(spec.name())], action: Arc::new(action) })
    }
}

struct CommandAction {
    command: Arc<Command>,
    argv: Vec<String>,
    input: Option<String>,
    caller: Identity,
}

impl CommandAction {
    fn shown(&self) -> Preview {
        let secrets = &self.command.host.secrets;
        let program = self.command.declared.argv.iter().take(1).map(CallerText::as_written);
        let argv =
            program.chain(self.argv.iter().map(String::as_str)).map(|word| secrets.mask(word)).collect();
        Preview::Command { argv, stdin: self.input.as_ref().map(|input| secrets.mask(input)) }
    }

    fn process(&self) -> Result<Process, Error> {
        let Command { spec, declared, executable, host, .. } = &*self.command;
        let paths = |folders: &[CallerText]| -> Vec<PathBuf> {
            folders.iter().map(|folder| host.path_for(folder, &self.caller)).collect()
        };
        let read = paths(&declared.read);
        let write = paths(&declared.write);
        let unusable = || {
            Error::new(
                NOT_STARTED,
                "The command's folders cannot be used for this caller. Tell the operator.",
            )
        };
        // Check again: with the caller's name filled in, or through a new symlink, a folder may now hold the host's
        // files.
        if let Some(own) = read.iter().chain(&write).find_map(|folder| host_file_in(folder, host)) {
            return Err(unusable().with_cause(format!("one of them holds {}", own.display())));
        }
        let mut unmade = write.iter().filter(|folder| !folder.exists());
        unmade.try_for_each(fs::create_dir_all).map_err(|cause| unusable().with_cause(cause))?;

        let folder = declared
            .folder
            .as_ref()
            .map_or_else(|| host.folder.clone(), |folder| host.path_for(folder, &self.caller));
        if !folder.is_dir() {
            return Err(Error::new(
                NO_FOLDER,
                "The folder in which this command runs does not exist yet for this caller.",
            ));
        }
        let set = |environment: Environment, (name, value): (&String, _)| {
            environment.with(name, filled(value, &self.caller))
        };
        let process = Process::new(executable)
            .arguments(&self.argv)
            .environment(declared.env.iter().fold(Environment::for_executable(executable), set))
            .folder(folder)
            .input(self.input.as_deref().unwrap_or_default())
            .timeout(spec.security.timeout)
            .max_output_bytes(setting_or(declared.max_output_bytes, DEFAULT_OUTPUT_BYTES))
            .max_memory_bytes((setting_or(declared.max_memory_mib, DEFAULT_MEMORY_MIB) as u64) << 20);
        Ok(if declared.is_confined() { process.confined(read, write) } else { process })
    }
}

#[async_trait]
impl Action for CommandAction {
    fn explain(&self) -> Option<Value> {
        Some(json!(self.shown()))
    }

    async fn preview(&self, _: CallContext) -> Result<Option<PreviewedCall>, Error> {
        Ok(Some(self.shown().into()))
    }

    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        let Command { declared, host, slots, .. } = &*self.command;
        let stopped = || Error::new(Reason::CANCELLED, "The command was stopped.");
        let _slot =
            call.stop.run_until_cancelled(slots.acquire((&call.caller).into())).await.ok_or_else(stopped)?;
        let process = self.process()?;
        let is_write = declared.risk.changes_state();
        let finished = match call.stop.run_until_cancelled(process.run()).await.ok_or_else(stopped).flatten()
        {
            Ok(finished) if is_write && finished.exit_code.is_none() => {
                return Err(in_doubt(&Error::new(KILLED, "A signal ended the command.")));
            }
            Err(error) if is_write && *error.reason() != NOT_STARTED => return Err(in_doubt(&error)),
            ended => ended?,
        };
        let [stdout, stderr] =
            finished.masked(&host.secrets, setting_or(declared.max_output_bytes, DEFAULT_OUTPUT_BYTES));
        let mut result = json!({ "exitCode": finished.exit_code, "stdout": stdout, "stderr": stderr, "truncated": finished.truncated });
        if let Some(signal) = finished.signal {
            result["signal"] = signal.into();
        }
        Ok(result.into())
    }
}
