//! Unix systems other than Linux: no confinement, and descendants are found by process group only.

use std::io;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::Process;

pub(crate) const SYSTEM_PATHS: &str = "";

pub fn enforced() -> &'static [&'static str] {
    &[]
}

#[derive(Clone, Copy)]
pub(super) struct ProcessTree(Option<Pid>);

impl ProcessTree {
    pub(super) fn kill(self) {
        // The group may have exited already.
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }

    pub(super) fn usage(self) -> (usize, u64) {
        (1, 0)
    }
}

pub(super) fn spawn(process: &Process) -> io::Result<(Child, ProcessTree)> {
    if process.confinement.is_some() || !process.hidden.is_empty() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let child = process.command().process_group(0).spawn()?;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    Ok((child, ProcessTree(group)))
}
