//! The seccomp filter, which denies the system calls that would get around Landlock's file rules.

use std::{collections::BTreeMap, env::consts::ARCH, thread};

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

#[rustfmt::skip]
const DENIED: &[c_long] = &[
    // Network and Unix sockets. io_uring is denied because its operations bypass the filter.
    libc::SYS_socket, libc::SYS_connect, libc::SYS_bind, libc::SYS_io_uring_setup,
    // Modes, owners and attributes. They are denied for all files, because a filter cannot read a path.
    libc::SYS_fchmod, libc::SYS_fchmodat, libc::SYS_fchown, libc::SYS_fchownat,
    libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr,
    libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr,
    // Other processes, and what they share.
    libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd,
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl, libc::SYS_semget, libc::SYS_semop, libc::SYS_semtimedop,
    libc::SYS_semctl, libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl,
    libc::SYS_mq_open, libc::SYS_mq_unlink, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key,
    // The kernel's own machinery.
    libc::SYS_unshare, libc::SYS_setns, libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_syslog,
];

#[cfg(target_arch = "x86_64")]
const DENIED_OLD_FORMS: &[c_long] = &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown];
#[cfg(not(target_arch = "x86_64"))]
const DENIED_OLD_FORMS: &[c_long] = &[];

/// The number of `fchmodat2`. This and all newer calls fail with `ENOSYS`, because some are new ways to do what is
/// denied above.
const FIRST_UNREVIEWED: u32 = 452;
const FS_IOC_SETFLAGS: u64 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Tests the filters on a temporary thread, so that they do not apply to the host.
pub(super) fn are_enforced() -> bool {
    let apply =
        || filters().is_ok_and(|all| all.iter().all(|filter| seccompiler::apply_filter(filter).is_ok()));
    thread::Builder::new().spawn(apply).is_ok_and(|trial| trial.join().unwrap_or(false))
}

/// A denied call fails with an error, and does not end the process.
pub(super) fn filters() -> Result<Vec<BpfProgram>, BackendError> {
    let mut rules: BTreeMap<_, _> =
        DENIED.iter().chain(DENIED_OLD_FORMS).map(|call| (*call, Vec::new())).collect();
    let int = |index, test, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value);
    let is = |index, value| SeccompRule::new(vec![int(index, SeccompCmpOp::Eq, value)?]);

    // Language runtimes need stream socket pairs. A datagram pair could send to any Unix socket.
    let of_type =
        |kind| SeccompRule::new(vec![int(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind as u64)?]);
    rules.insert(libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]);
    rules.insert(libc::SYS_ioctl, vec![is(1, FS_IOC_SETFLAGS)?, is(1, FS_IOC_FSSETXATTR)?]);

    // The process must not remove its `ProcessTree` marker, or set another process's limits.
    let mark = libc::RLIMIT_LOCKS as u64;
    let setting = |which| {
        SeccompRule::new(vec![which, SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?])
    };
    rules.insert(
        libc::SYS_prlimit64,
        vec![setting(int(1, SeccompCmpOp::Eq, mark)?)?, setting(int(0, SeccompCmpOp::Ne, 0)?)?],
    );
    rules.insert(libc::SYS_setrlimit, vec![is(0, mark)?]);

    let denial = SeccompAction::Errno(libc::EPERM as u32);
    let listed = SeccompFilter::new(rules, SeccompAction::Allow, denial, ARCH.try_into()?)?;
    Ok(vec![listed.try_into()?, unreviewed()])
}

/// Denies every call from `FIRST_UNREVIEWED` on. This includes the x32 numbers, which would bypass the list.
fn unreviewed() -> BpfProgram {
    let step = |code: u32, k, skip_if_false| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, FIRST_UNREVIEWED, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}
