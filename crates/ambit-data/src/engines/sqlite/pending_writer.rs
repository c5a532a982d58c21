//! Keeps Ambit's reads from starving the app's writer.
//!
//! With a rollback journal, a writer marks itself as pending, and new readers wait. But SQLite lets a connection join a
//! read lock that its process already holds, so overlapping reads would never wait. Ambit therefore looks for the mark
//! itself.

use std::{collections::BTreeMap, fs::File, os::unix::fs::MetadataExt, path::Path};

use parking_lot::Mutex;
use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

/// A device and an inode.
pub(super) type FileId = (u64, u64);

/// SQLite's file format fixes where this lock is.
const PENDING_BYTE: u64 = 0x4000_0000;

/// These handles stay open while their file exists. Closing any handle of a file would drop all of the process's locks
/// on it, including SQLite's.
static HANDLES: Mutex<BTreeMap<FileId, File>> = Mutex::new(BTreeMap::new());

/// Whether another process waits to write the file.
pub(super) fn is_waiting(path: &Path, id: FileId) -> bool {
    let mut handles = HANDLES.lock();
    if !handles.contains_key(&id) {
        handles.retain(|_, handle| handle.metadata().is_ok_and(|file| file.nlink() > 0));
        handles.extend(File::open(path).map(|handle| (id, handle)));
    }
    let read_lock = Flock {
        start: PENDING_BYTE,
        length: 1,
        pid: None,
        typ: FlockType::ReadLock,
        offset_type: FlockOffsetType::Set,
    };
    handles.get(&id).is_some_and(|handle| matches!(fcntl_getlk(handle, &read_lock), Ok(Some(_))))
}
