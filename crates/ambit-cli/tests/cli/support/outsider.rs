//! Programs of other makers, which `scripts/test` puts on the path.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    path::Path,
    process::{Child, Command, Stdio},
};

use super::{Project, Ran};

/// A server whose first line of output is its URL.
pub(crate) struct Running {
    child: Child,
    pub(crate) url: String,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::inherit()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, url }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Project {
    pub(crate) fn outsider(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("NO_PROXY", "*").env("PYTHONDONTWRITEBYTECODE", "1");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub(crate) fn run_outsider(&self, program: &str, arguments: &[&str]) -> Ran {
        Ran::of(self.outsider(program).args(arguments), b"").done()
    }

    /// Copies the scripts of `tests/clients` to where Node finds the packages that they import.
    pub(crate) fn node(&self, script: &str) -> Command {
        if !self.path("node_modules").exists() {
            for file in
                fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients")).unwrap().flatten()
            {
                fs::copy(file.path(), self.path("").join(file.file_name())).unwrap();
            }
            symlink(env::var("NODE_PATH").unwrap(), self.path("node_modules")).unwrap();
        }
        let mut node = self.outsider("node");
        node.arg(script);
        node
    }
}
