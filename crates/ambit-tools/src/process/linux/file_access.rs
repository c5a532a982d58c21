//! Landlock: which files a confined process can open.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

use crate::process::Confinement;

/// The paths that programs need in order to start. The rest of `/usr` and `/etc` is left out, because applications
/// keep secrets there.
pub(crate) const SYSTEM_PATHS: &str = "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 \
    /usr/libexec /usr/share /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/libexec /usr/local/share \
    /etc/alternatives /etc/fonts /etc/gitconfig /etc/group /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/nsswitch.conf \
    /etc/passwd /etc/ssl/openssl.cnf /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu /dev/random /dev/urandom /dev/zero";

/// The first Landlock version that also controls truncation.
pub(super) const VERSION: ABI = ABI::V3;

pub(super) fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub(super) fn are_enforced() -> bool {
    strict().handle_access(AccessFs::from_all(VERSION)).and_then(Ruleset::create).is_ok()
}

pub(super) fn scope_signals() -> bool {
    strict().scope(Scope::Signal).is_ok()
}

/// A path that does not exist grants nothing.
pub(super) fn ruleset(Confinement { read, write }: &Confinement, executable: &Path) -> io::Result<OwnedFd> {
    let readable = SYSTEM_PATHS
        .split_whitespace()
        .map(Path::new)
        .chain([executable])
        .chain(read.iter().map(PathBuf::as_path));
    // Creating symlinks is denied, because one could lead a later, unconfined reader out of the folder.
    let writing =
        AccessFs::from_all(VERSION) & !(AccessFs::MakeSym | AccessFs::MakeChar | AccessFs::MakeBlock);
    let build = || -> Result<Option<OwnedFd>, RulesetError> {
        let handled = strict().handle_access(AccessFs::from_all(VERSION))?;
        let ruleset = handled.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal)?.create()?;
        let ruleset = ruleset.add_rules(path_beneath_rules(readable, AccessFs::from_read(VERSION)))?;
        let writable = write.iter().map(PathBuf::as_path).chain([Path::new("/dev/null")]);
        Ok(ruleset.add_rules(path_beneath_rules(writable, writing))?.into())
    };
    build().map_err(io::Error::other)?.ok_or_else(|| io::ErrorKind::Unsupported.into())
}
