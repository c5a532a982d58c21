//! One of this crate's examples, as a process in an empty folder.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Web, eventually};

pub(crate) struct Program {
    child: Child,
    output: BufReader<ChildStdout>,
    folder: TempDir,
}

impl Program {
    /// The first word of `line` names the example.
    pub(crate) fn start(line: &str, variables: &[(&str, &str)]) -> Self {
        let (mut words, folder) = (line.split(' '), tempfile::tempdir().unwrap());
        let example = env::current_exe().unwrap().with_file_name("../examples").join(words.next().unwrap());
        let mut command = Command::new(example);
        command.args(words).current_dir(&folder).env_clear().env("PATH", "/usr/bin:/bin");
        command.envs(variables.iter().copied()).stderr(File::create(folder.path().join("log")).unwrap());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.expect("`cargo build --examples` makes it");
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, folder }
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub(crate) async fn until_logged(&self, text: &str) {
        eventually(async || self.log().contains(text)).await;
    }

    /// Waits until it is ready.
    pub(crate) async fn web(&self) -> Web {
        self.until_logged("listening").await;
        let web =
            Web::at(self.log().split("http://").nth(1).unwrap().split('"').next().unwrap().parse().unwrap());
        eventually(async || web.get("/ready").send().await.unwrap().status() == 200).await;
        web
    }

    /// Calls a tool over standard input. The very next line of output must be its reply.
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({ "name": tool, "arguments": arguments, "_meta": meta });
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        writeln!(self.child.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let reply = serde_json::from_str::<Value>(&line);
        reply.unwrap_or_else(|_| panic!("{line:?} {}", self.log()))["result"].take()
    }

    pub(crate) fn output(mut self) -> String {
        std::io::read_to_string(&mut self.output).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn close_input(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) async fn exit_code(&mut self) -> Option<i32> {
        eventually(async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
