//! File access that cannot escape from one folder.

use std::{
    fmt,
    fs::File,
    io::{self, Write},
    os::unix::fs::fchown,
    path::Path,
};

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, FileType, MetadataExt, OpenOptions},
};
use cap_tempfile::TempFile;
use serde::Serialize;

const OUTSIDE_ROOT: Reason = Reason::new(ErrorCode::Forbidden, "outside_root");
pub(super) const UNKNOWN_FILE: Reason = Reason::new(ErrorCode::NotFound, "unknown_file");
const NOT_A_FILE: Reason = Reason::new(ErrorCode::BadRequest, "not_a_file");
const UNUSABLE: Reason = Reason::new(ErrorCode::UpstreamError, "file_unavailable");

const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

/// A folder that no `..`, absolute path, symbolic link or concurrent rename leads out of.
///
/// Each step of a path is opened from the one before, and no link is followed, so a file has one path.
/// Its methods block; call them from `spawn_blocking`.
#[derive(Debug)]
pub struct Root(Dir);

/// Something in a folder.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// A name that is not UTF-8 has U+FFFD in place of its other bytes.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// The size of a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

/// What an entry is. Only files and folders can be opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Symlink,
    /// A pipe, socket or device.
    Special,
    /// Anything whose name is not UTF-8.
    UnreadableName,
}

impl Kind {
    fn of(file_type: FileType) -> Self {
        match file_type {
            _ if file_type.is_file() => Self::File,
            _ if file_type.is_dir() => Self::Folder,
            _ if file_type.is_symlink() => Self::Symlink,
            _ => Self::Special,
        }
    }
}

/// A normalized path below a root. It is empty for the root itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct RelativePath(pub(super) Vec<String>);

impl RelativePath {
    pub(super) fn parse(path: &str) -> Result<Self, Error> {
        let steps = path.split('/').filter(|step| !["", "."].contains(step));
        if path.starts_with('/') || steps.clone().any(|step| step == "..") {
            let message =
                format!("{} leads outside the folder. Give a relative path without `..`.", quoted(path));
            return Err(Error::new(OUTSIDE_ROOT, message));
        }
        if path.len() > MAX_PATH_BYTES
            || path.contains('\0')
            || steps.clone().any(|step| step.len() > MAX_NAME_BYTES)
        {
            return Err(Error::invalid_arguments(format!(
                "A path has at most {MAX_PATH_BYTES} bytes, a name at most {MAX_NAME_BYTES}, and neither has a NUL."
            )));
        }
        Ok(Self(steps.map(Into::into).collect()))
    }

    pub(super) fn join(&self, name: &str) -> Self {
        Self(self.0.iter().cloned().chain([name.into()]).collect())
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str(".") } else { f.write_str(&self.0.join("/")) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum IfMissing {
    Fail,
    Create,
}

impl Root {
    /// The folder at this path, which is trusted and may itself be a link.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        Dir::open_ambient_dir(folder, ambient_authority()).map(Self)
    }

    /// Opens a regular file for reading. It fails as `outside_root`, `unknown_file` or `not_a_file`, and never
    /// waits on a pipe.
    pub fn file(&self, path: &str) -> Result<File, Error> {
        let (folder, name) = self.parent(path, IfMissing::Fail)?;
        // Check before opening, because opening a device can have side effects.
        expect(Kind::File, &folder, &name, path)?;
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let file = folder.open_with(&name, &options).map_err(|cause| io_error(path, &cause))?;
        // Check again, because the file may have been replaced in between.
        let opened = file.metadata().map_err(|cause| io_error(path, &cause))?;
        check_kind(Kind::of(opened.file_type()), Kind::File, path).map(|()| file.into_std())
    }

    /// What a folder holds, in no order.
    pub fn list(&self, path: &str) -> Result<impl Iterator<Item = Entry> + use<>, Error> {
        let folder = self.folder(&RelativePath::parse(path)?.0, path, IfMissing::Fail)?;
        let entries = folder.entries().map_err(|cause| io_error(path, &cause))?;
        // An entry whose metadata cannot be read was removed meanwhile.
        Ok(entries.map_while(Result::ok).filter_map(|entry| {
            let name = entry.file_name();
            let metadata = entry.metadata().ok()?;
            let kind = name.to_str().map_or(Kind::UnreadableName, |_| Kind::of(metadata.file_type()));
            Some(Entry {
                name: name.to_string_lossy().into(),
                kind,
                bytes: (kind == Kind::File).then(|| metadata.len()),
            })
        }))
    }

    /// Creates or replaces a file in one step, with any folders that it needs. A file keeps its mode.
    ///
    /// After an error nothing has changed, unless its reason is `outcome_unknown`.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<(), Error> {
        let (folder, name) = self.parent(path, IfMissing::Create)?;
        let old = folder.symlink_metadata(&name).ok();
        if let Some(old) = &old {
            check_kind(Kind::of(old.file_type()), Kind::File, path)?;
        }
        let replace = || {
            let mut new = TempFile::new(&folder)?;
            if let Some(old) = old {
                // Best effort: only root can change a file's owner.
                let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
                new.as_file().set_permissions(old.permissions())?;
            }
            new.write_all(content)?;
            new.as_file().sync_all()?;
            new.replace(&name)
        };
        replace().map_err(|cause| io_error(path, &cause))?;
        sync(&folder, path)
    }

    /// Removes a regular file.
    pub fn remove(&self, path: &str) -> Result<(), Error> {
        let (folder, name) = self.parent(path, IfMissing::Fail)?;
        expect(Kind::File, &folder, &name, path)?;
        folder.remove_file(name).map_err(|cause| io_error(path, &cause))?;
        sync(&folder, path)
    }

    fn parent(&self, path: &str, if_missing: IfMissing) -> Result<(Dir, String), Error> {
        let RelativePath(mut steps) = RelativePath::parse(path)?;
        let name = steps.pop().unwrap_or_else(|| ".".into());
        Ok((self.folder(&steps, path, if_missing)?, name))
    }

    fn folder(&self, steps: &[String], path: &str, if_missing: IfMissing) -> Result<Dir, Error> {
        let root = self.0.try_clone().map_err(|cause| io_error(path, &cause))?;
        steps.iter().try_fold(root, |folder, step| {
            if if_missing == IfMissing::Create
                && let Err(cause) = folder.create_dir(step)
                && cause.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(io_error(path, &cause));
            }
            let explain = |cause| {
                expect(Kind::Folder, &folder, step, path).err().unwrap_or_else(|| io_error(path, &cause))
            };
            folder.open_dir_nofollow(step).map_err(explain)
        })
    }
}

fn sync(folder: &Dir, path: &str) -> Result<(), Error> {
    let synced = folder.open(".").and_then(|folder| folder.sync_all());
    synced.map_err(|cause| ambit_core::refusal::in_doubt(&io_error(path, &cause)))
}

fn expect(wanted: Kind, folder: &Dir, name: &str, path: &str) -> Result<(), Error> {
    let found = folder.symlink_metadata(name).map_err(|cause| io_error(path, &cause))?;
    check_kind(Kind::of(found.file_type()), wanted, path)
}

fn check_kind(found: Kind, wanted: Kind, path: &str) -> Result<(), Error> {
    let (reason, fault) = match found {
        _ if found == wanted => return Ok(()),
        Kind::Symlink => (OUTSIDE_ROOT, "leads through a symbolic link, and links are not followed"),
        Kind::Folder => (NOT_A_FILE, "is a folder. List it instead"),
        Kind::File => (NOT_A_FILE, "has a file where a folder is needed"),
        Kind::Special | Kind::UnreadableName => {
            (NOT_A_FILE, "is a pipe, socket or device, which cannot be used")
        }
    };
    Err(Error::new(reason, format!("{} {fault}.", quoted(path))))
}

pub(super) fn io_error(path: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => {
            Error::new(UNKNOWN_FILE, format!("There is no {}. List its folder.", quoted(path)))
        }
        kind => Error::new(UNUSABLE, format!("{} cannot be used: {kind}.", quoted(path))).with_cause(cause),
    }
}
