//! Finding a child's descendants, whatever group, session or parent they have moved to.

use std::{fs, io, ptr, thread, time::Duration};

use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process};

/// Killing takes several rounds, because a process may fork while the others are being killed.
const MAX_ROUNDS: usize = 100;

/// A child and its descendants, marked by a random value of `RLIMIT_LOCKS`.
///
/// Linux does not enforce that limit, but it is inherited through fork and exec, and the same user can read it. So
/// it identifies the tree without privileges or a cgroup.
#[derive(Clone, Copy)]
pub(in crate::process) struct ProcessTree(u64);

impl ProcessTree {
    pub(super) fn new() -> Self {
        // A limit can only be lowered, and the host may itself be marked.
        let ceiling = getrlimit(Resource::Locks).maximum.unwrap_or(1 << 62).max(2);
        Self(fastrand::u64(ceiling / 2..ceiling))
    }

    pub(super) fn join(self) -> io::Result<()> {
        super::limit(Resource::Locks, self.0)
    }

    pub(in crate::process) fn kill(self) {
        for round in 0..MAX_ROUNDS {
            // A process with no resident memory is a zombie.
            let was_alive = |&pid: &Pid| {
                let is_alive = resident_bytes(pid) > 0;
                kill_process(pid, Signal::KILL).is_ok() && is_alive
            };
            if self.members().filter(was_alive).count() == 0 {
                return;
            }
            thread::sleep(Duration::from_micros(20 * round as u64));
        }
    }

    /// How many processes there are, and the memory that they hold.
    pub(in crate::process) fn usage(self) -> (usize, u64) {
        let living = self.members().map(resident_bytes).filter(|bytes| *bytes > 0);
        living.fold((0, 0), |(count, total), bytes| (count + 1, total + bytes))
    }

    fn members(self) -> impl Iterator<Item = Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        all.filter(move |pid| {
            let mut found = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: no limit is set, and `found` outlives the call that fills it.
            let status =
                unsafe { libc::prlimit64(pid.as_raw_pid(), libc::RLIMIT_LOCKS, ptr::null(), &raw mut found) };
            status == 0 && found.rlim_max == self.0
        })
    }
}

fn resident_bytes(pid: Pid) -> u64 {
    let status = fs::read(format!("/proc/{}/status", pid.as_raw_pid())).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.unwrap_or_default() * 1024
}
