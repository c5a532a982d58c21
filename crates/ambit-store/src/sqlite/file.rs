//! Detects that the journal's file was deleted or replaced. SQLite would keep writing to the old file, and those
//! writes would be lost.

use std::{
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use rusqlite::Connection;

use crate::error::StoreError;

pub(super) struct FileIdentity {
    /// The database and its write-ahead log, each with its inode.
    files: [(PathBuf, Inode); 2],
    /// The database's size when it was last checked.
    bytes: AtomicU64,
    /// Stays set even if the file comes back, because writes in between may be lost.
    is_lost: AtomicBool,
}

impl FileIdentity {
    pub(super) fn of(file: &Path, open: &Connection) -> Result<Self, StoreError> {
        // The log exists from a connection's first read until the last connection closes.
        open.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        let database = file.canonicalize().map_err(StoreError::unavailable)?;
        let mut log = database.clone().into_os_string();
        log.push("-wal");
        let identified =
            |path: PathBuf| status(&path).map(|found| (path, found.inode)).map_err(StoreError::unavailable);
        let files = [identified(database)?, identified(log.into())?];
        Ok(Self { files, bytes: AtomicU64::new(0), is_lost: AtomicBool::new(false) })
    }

    pub(super) fn check(&self, connection: &Connection) -> Result<(), StoreError> {
        if self.is_lost.load(Relaxed) || !self.is_in_place(connection)? {
            self.is_lost.store(true, Relaxed);
            return Err(StoreError::Unavailable(
                "its file was deleted or replaced while in use; put the right one in place, and restart Ambit".into(),
            ));
        }
        Ok(())
    }

    fn is_in_place(&self, connection: &Connection) -> Result<bool, StoreError> {
        let same = |(path, known): &(PathBuf, _)| status(path).ok().filter(|found| found.inode == *known);
        let [Some(database), Some(_)] = self.files.each_ref().map(same) else { return Ok(false) };
        if self.bytes.swap(database.bytes, Relaxed) <= database.bytes {
            return Ok(true);
        }
        // The file has shrunk. That is fine after a `VACUUM`, when SQLite agrees on the size. Otherwise a backup was
        // copied over it.
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(connection.query_row(size, [], |row| row.get::<_, i64>(0))?.cast_unsigned() <= database.bytes)
    }
}

#[derive(PartialEq, Eq)]
struct Inode {
    device: u64,
    number: u64,
}

struct FileStatus {
    inode: Inode,
    bytes: u64,
}

/// Once a file's times have been read, Linux updates them at its next write, which can slow the sync. So this leaves them out.
#[cfg(target_os = "linux")]
fn status(path: &Path) -> io::Result<FileStatus> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

    let file = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE)?;
    let device = makedev(file.stx_dev_major, file.stx_dev_minor);
    Ok(FileStatus { inode: Inode { device, number: file.stx_ino }, bytes: file.stx_size })
}

#[cfg(not(target_os = "linux"))]
fn status(path: &Path) -> io::Result<FileStatus> {
    use std::os::unix::fs::MetadataExt;

    let file = path.metadata()?;
    Ok(FileStatus { inode: Inode { device: file.dev(), number: file.ino() }, bytes: file.len() })
}
