//! Where `init` keeps its files, and how it writes them.

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use crate::failure::Failure;

pub(super) fn record(config: &Path) -> PathBuf {
    config.with_extension("init.toml")
}

pub(super) fn entity_folder(config: &Path) -> PathBuf {
    config.with_extension("entities")
}

/// A typed path is relative to the current folder, but a path in a file is relative to the file's folder.
pub(super) fn as_seen_from(config: &Path, typed: &Path) -> io::Result<PathBuf> {
    let is_here = path::absolute(config)?.parent() == Some(&env::current_dir()?);
    if is_here { Ok(typed.into()) } else { path::absolute(typed) }
}

/// If writing fails, the old file stays intact. It keeps its permissions, and a link stays a link.
pub(super) fn write(file: &Path, text: &str) -> Result<(), Failure> {
    let write = |file: PathBuf| {
        let folder = file.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut draft =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Ok(old) = fs::metadata(&file) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(file).map(drop)?)
    };
    file.canonicalize()
        .or_else(|_| path::absolute(file))
        .and_then(write)
        .map_err(|cause| Failure::cannot_write(file, &cause))
}

/// Removes the entities of an earlier `init`, which would otherwise still be included.
pub(super) fn remove_entities(folder: &Path) -> Result<(), Failure> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "toml")) {
        fs::remove_file(&file).map_err(|cause| Failure::cannot_write(&file, &cause))?;
    }
    // It stays if it has other files.
    let _ = fs::remove_dir(folder);
    Ok(())
}
