//! Folders, commands, APIs and upstream servers, all on scratch files and loopback.

mod apis;
#[cfg(target_os = "linux")]
mod commands;
#[cfg(target_os = "linux")]
mod confinement;
mod files;
mod manual;
mod openapi;
mod openapi_forms;
mod real;
mod upstreams;

use std::process::Command;

use serde_json::Value;

use crate::support::{APPROVER, Project, Ran, WRITER};

const SECRET: &str = "s3cr3t-0f-the-h0st";
const RULES: &str = "
    [[rules]]
    effect = 'allow'
    risk = ['R0', 'R1', 'R2']
    [[rules]]
    effect = 'approve'
    risk = ['R3', 'R4']
    approvers = ['approver']
";

impl Project {
    fn of_sources(toml: &str) -> Self {
        let project = Self::bare();
        project.put("ambit.toml", format!("{toml}\n{RULES}"));
        project
    }

    fn with_token(&self, line: &str) -> Command {
        let mut command = self.command(line);
        command.env("TOKEN", SECRET);
        command
    }

    /// No output of any command may hold the secret.
    fn ambit(&self, line: &str, input: &Value) -> Ran {
        let ran = Ran::of(&mut self.with_token(line), input.to_string().as_bytes());
        assert!(!format!("{ran:?}").contains(&SECRET[..8]), "{ran:#?}");
        ran
    }

    fn json(&self, line: &str) -> Value {
        self.ambit(&format!("{line} --json"), &Value::Null).json()
    }

    fn try_tool(&self, tool: &str, arguments: Value) -> Ran {
        self.ambit(&format!("call {tool} - {WRITER} --json"), &arguments)
    }

    #[track_caller]
    fn result(&self, tool: &str, arguments: Value) -> Value {
        self.try_tool(tool, arguments).done().json()["result"].take()
    }

    #[track_caller]
    fn propose(&self, tool: &str, arguments: Value) -> Value {
        let ran = self.try_tool(tool, arguments);
        assert_eq!(ran.status, 3, "{ran:#?}");
        ran.json()["approval"].take()
    }

    fn approve(&self, approval: &Value) -> Ran {
        self.ambit(
            &format!("approvals approve {} {APPROVER} --json", approval["id"].as_str().unwrap()),
            &Value::Null,
        )
    }

    /// The listing of a tool that is served, or the reason why it is not.
    #[track_caller]
    fn offer(&self, tool: &str) -> Result<Value, String> {
        let catalog = self.json(&format!("tools {WRITER}"));
        let find =
            |list: &str| catalog[list].as_array()?.iter().find(|listed| listed["name"] == tool).cloned();
        find("tools")
            .ok_or_else(|| find("dropped").unwrap_or_else(|| panic!("{catalog:#}"))["reason"].to_string())
    }

    #[track_caller]
    fn has_mistakes(&self, expected: &[&str]) {
        let ran = self.ambit("check", &Value::Null);
        expected.iter().for_each(|saying| ran.fails(2, saying));
    }
}
