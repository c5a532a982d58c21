//! Hides a few paths from an otherwise unconfined process, such as the host key from an MCP server.

use std::{
    collections::BTreeSet,
    ffi::{CStr, CString},
    fs, io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use landlock::{Access, AccessFs, RulesetAttr, RulesetCreatedAttr, RulesetError, path_beneath_rules};
use rustix::{
    fs::{Mode, OFlags, open},
    mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change, mount_remount},
    process::{getegid, geteuid},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::file_access::{VERSION, strict};

/// Covers each path with an empty mount in the child's own namespace. It is prepared before the fork, because the
/// child must not allocate.
pub(super) struct Mounts {
    /// Each path, and whether it is a folder.
    paths: Vec<(CString, bool)>,
    id_maps: [(&'static CStr, String); 3],
}

impl Mounts {
    pub(super) fn over(hidden: &[PathBuf]) -> io::Result<Self> {
        let paths = hidden.iter().map(|path| Ok((CString::new(path.as_os_str().as_bytes())?, path.is_dir())));
        let user = geteuid().as_raw();
        let group = getegid().as_raw();
        let id_maps = [
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        Ok(Self { paths: paths.collect::<io::Result<_>>()?, id_maps })
    }

    pub(super) fn apply(&self) -> io::Result<()> {
        // SAFETY: the table of file descriptors is not among what is unshared.
        if unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.is_err() {
            // SAFETY: as above.
            unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
            for (file, line) in &self.id_maps {
                rustix::io::write(
                    open(*file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                    line.as_bytes(),
                )?;
            }
        }
        mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        let inert = MountFlags::RDONLY | MountFlags::NODEV | MountFlags::NOSUID | MountFlags::NOEXEC;
        for (path, is_folder) in &self.paths {
            if *is_folder {
                mount(c"tmpfs", &**path, c"tmpfs", inert, c"mode=0")?;
            } else {
                // `/dev/null` on a `nodev` mount cannot be opened.
                mount_bind(c"/dev/null", &**path)?;
                mount_remount(&**path, inert | MountFlags::BIND, c"")?;
            }
        }
        Ok(())
    }
}

/// Landlock can only grant access, so this grants every sibling of each hidden path and of its ancestors. The
/// process cannot create files directly in those ancestors.
///
/// With nothing hidden it still keeps the process from changing mounts, and from other processes' memory and
/// variables.
pub(super) fn ruleset(hidden: &[PathBuf]) -> io::Result<OwnedFd> {
    let above = BTreeSet::from_iter(hidden.iter().flat_map(|path| path.ancestors().skip(1)));
    let entries = above.iter().flat_map(fs::read_dir).flatten().flatten();
    // A rule for a link would be one for its target.
    let mut granted = Vec::from_iter(
        entries
            .map(|entry| entry.path())
            .filter(|path| !(path.is_symlink() || above.contains(path.as_path()) || hidden.contains(path))),
    );
    granted.extend(hidden.is_empty().then(|| "/".into()));
    let build = || -> Result<Option<OwnedFd>, RulesetError> {
        let ruleset = strict().handle_access(AccessFs::from_all(VERSION))?.create()?;
        let ruleset = ruleset.add_rules(path_beneath_rules([Path::new("/")], AccessFs::ReadDir))?;
        Ok(ruleset.add_rules(path_beneath_rules(granted, AccessFs::from_all(VERSION)))?.into())
    };
    build().map_err(io::Error::other)?.ok_or_else(|| io::ErrorKind::Unsupported.into())
}
