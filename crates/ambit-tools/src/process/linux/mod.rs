//! Starting a child on Linux: marked, bounded and, if asked, confined.
#![expect(
    unsafe_code,
    reason = "a child is set up between fork and exec, partly by calls that have no safe wrapper"
)]

mod calls;
mod family;
mod hide;
mod paths;

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    sync::LazyLock,
};

pub(super) use family::Family;
pub(crate) use paths::SYSTEM_PATHS;
use rustix::{
    process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit, setsid},
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};
use seccompiler::BpfProgram;
use tokio::process::Child;

use self::hide::Mounts;
use super::Process;

/// What this kernel holds a confined process to. Nothing, if it lacks Landlock 3 or seccomp.
pub fn enforced() -> &'static [&'static str] {
    static FOUND: LazyLock<&[&str]> =
        LazyLock::new(|| match paths::are_enforced() && calls::are_enforced() {
            false => &[],
            true if paths::scope_signals() => &["files", "network", "modes", "signals"],
            true => &["files", "network", "modes"],
        });
    &FOUND
}

/// All that confines a child, made beforehand because nothing may be allocated after the fork.
struct Walls {
    mounts: Option<Mounts>,
    ruleset: OwnedFd,
    filters: Vec<BpfProgram>,
}

pub(super) fn spawn(process: &Process) -> io::Result<(Child, Family)> {
    if let Some(confinement) = &process.confinement {
        let ruleset = paths::ruleset(confinement, process.executable.path())?;
        let filters = calls::filters().map_err(io::Error::other)?;
        return spawn_within(process, Some(Walls { mounts: None, ruleset, filters }));
    }
    if process.hidden.is_empty() {
        return spawn_within(process, None);
    }
    let hiding =
        |mounts, ruleset| spawn_within(process, Some(Walls { mounts, ruleset, filters: Vec::new() }));
    // Containers commonly forbid a namespace of one's own.
    hiding(Some(Mounts::over(&process.hidden)?), hide::ruleset(&[])?)
        .or_else(|_| hiding(None, hide::ruleset(&process.hidden)?))
}

fn spawn_within(process: &Process, walls: Option<Walls>) -> io::Result<(Child, Family)> {
    let (mut command, family, max_memory) = (process.command(), Family::new(), process.max_memory_bytes);
    let prepare = move || {
        // It leaves the terminal, and does not outlive a host that is killed.
        setsid()?;
        set_parent_process_death_signal(Some(Signal::KILL))?;
        family.join()?;
        limit(Resource::Core, 0)?;
        max_memory.map(|bytes| limit(Resource::Data, bytes)).transpose()?;
        walls.as_ref().map_or(Ok(()), Walls::raise)
    };
    // SAFETY: `prepare` makes only system calls. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    Ok((command.spawn()?, family))
}

/// A limit that is lower already stays.
fn limit(resource: Resource, value: u64) -> io::Result<()> {
    let value =
        Some(rustix::process::getrlimit(resource).maximum.map_or(value, |ceiling| ceiling.min(value)));
    Ok(setrlimit(resource, Rlimit { current: value, maximum: value })?)
}

impl Walls {
    fn raise(&self) -> io::Result<()> {
        self.mounts.as_ref().map(Mounts::apply).transpose()?;
        set_no_new_privs(true)?;
        // Root keeps its id, and loses its powers.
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
