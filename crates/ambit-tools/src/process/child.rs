//! Spawns a child process with piped input and output.

use std::{io, process::Stdio};

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::{
    Process,
    platform::{self, ProcessTree},
};

/// A running process. Dropping it kills the process and all its descendants.
pub(crate) struct Child {
    pub(crate) process: tokio::process::Child,
    pub(super) tree: ProcessTree,
}

pub(crate) struct Pipes {
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

impl Process {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(self.executable.path());
        command.args(&self.arguments).env_clear().envs(&self.environment.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    pub(crate) fn spawn(&self) -> io::Result<(Child, Pipes)> {
        let mut child = platform::spawn(self).map(|(process, tree)| Child { process, tree })?;
        match (child.process.stdin.take(), child.process.stdout.take(), child.process.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((child, Pipes { stdin, stdout, stderr })),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.tree.kill();
    }
}
