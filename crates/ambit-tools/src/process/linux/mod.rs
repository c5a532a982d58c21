//! Starts a child on Linux, with resource limits and optional confinement.
#![expect(
    unsafe_code,
    reason = "a child is set up between fork and exec, partly by calls that have no safe wrapper"
)]

mod file_access;
mod hide;
mod process_tree;
mod seccomp;

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    sync::LazyLock,
};

pub(crate) use file_access::SYSTEM_PATHS;
pub(super) use process_tree::ProcessTree;
use rustix::{
    process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit, setsid},
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};
use seccompiler::BpfProgram;
use tokio::process::Child;

use self::hide::Mounts;
use super::Process;

/// The kinds of confinement that this kernel enforces. Empty if it lacks Landlock 3 or seccomp.
pub fn enforced() -> &'static [&'static str] {
    static FOUND: LazyLock<&[&str]> =
        LazyLock::new(|| match file_access::are_enforced() && seccomp::are_enforced() {
            false => &[],
            true if file_access::scope_signals() => &["files", "network", "modes", "signals"],
            true => &["files", "network", "modes"],
        });
    &FOUND
}

/// Confines a child between fork and exec. It is prepared before the fork, because the child must not allocate.
struct Confiner {
    mounts: Option<Mounts>,
    ruleset: OwnedFd,
    filters: Vec<BpfProgram>,
}

pub(super) fn spawn(process: &Process) -> io::Result<(Child, ProcessTree)> {
    if let Some(confinement) = &process.confinement {
        let ruleset = file_access::ruleset(confinement, process.executable.path())?;
        let filters = seccomp::filters().map_err(io::Error::other)?;
        return spawn_confined(process, Some(Confiner { mounts: None, ruleset, filters }));
    }
    if process.hidden.is_empty() {
        return spawn_confined(process, None);
    }
    let hiding =
        |mounts, ruleset| spawn_confined(process, Some(Confiner { mounts, ruleset, filters: Vec::new() }));
    // Containers often forbid new namespaces, so fall back to Landlock alone.
    hiding(Some(Mounts::over(&process.hidden)?), hide::ruleset(&[])?)
        .or_else(|_| hiding(None, hide::ruleset(&process.hidden)?))
}

fn spawn_confined(process: &Process, confiner: Option<Confiner>) -> io::Result<(Child, ProcessTree)> {
    let mut command = process.command();
    let tree = ProcessTree::new();
    let max_memory = process.max_memory_bytes;
    let prepare = move || {
        // Detach from the terminal, and die if the host is killed.
        setsid()?;
        set_parent_process_death_signal(Some(Signal::KILL))?;
        tree.join()?;
        limit(Resource::Core, 0)?;
        max_memory.map(|bytes| limit(Resource::Data, bytes)).transpose()?;
        confiner.as_ref().map_or(Ok(()), Confiner::apply)
    };
    // SAFETY: `prepare` makes only system calls. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    Ok((command.spawn()?, tree))
}

/// Lowers a resource limit. One that is already lower stays.
fn limit(resource: Resource, value: u64) -> io::Result<()> {
    let value =
        Some(rustix::process::getrlimit(resource).maximum.map_or(value, |ceiling| ceiling.min(value)));
    Ok(setrlimit(resource, Rlimit { current: value, maximum: value })?)
}

impl Confiner {
    fn apply(&self) -> io::Result<()> {
        self.mounts.as_ref().map(Mounts::apply).transpose()?;
        set_no_new_privs(true)?;
        // A child of root keeps its user id, but loses all capabilities.
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        // SAFETY: both calls take only integers. The first closes, at exec, whatever the host itself inherited.
        let has_failed = unsafe {
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) != 0
        };
        if has_failed || self.filters.iter().any(|filter| seccompiler::apply_filter(filter).is_err()) {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }
}
