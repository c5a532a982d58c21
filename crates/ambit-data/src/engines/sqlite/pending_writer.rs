//! Keeps Ambit's reads from starving the app's writer.
//!
//! With a rollback journal, a writer marks itself as pending, and new readers wait. But SQLite lets a connection join a
//! read lock that its process already holds, so overlapping reads would never wait. Ambit therefore looks for the mark
//! itself.

use std::{collections::BTreeMap, fs::File, os::unix::fs::MetadataExt, path::Path, sync::Arc};

use parking_lot::Mutex;
use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

/// A device and an inode.
pub(super) type FileId = (u64, u64);

/// SQLite's file format fixes where this lock is.
const PENDING_BYTE: u64 = 0x4000_0000;
/// With a file for each tenant, handles that nothing uses are closed once there are this many.
const MAX_HANDLES: usize = 64;

/// Closing any handle of a file drops all of the process's locks on it, including SQLite's. So a handle is closed only
/// under this lock, and only while no connection has a [`Watch`] on its file.
static HANDLES: Mutex<BTreeMap<FileId, Arc<File>>> = Mutex::new(BTreeMap::new());

/// A connection must keep one for each file that it has open.
pub(super) struct Watch(Option<Arc<File>>);

impl Watch {
    pub(super) fn of(path: &Path, id: FileId) -> Self {
        let mut handles = HANDLES.lock();
        if !handles.contains_key(&id) {
            let has_room = handles.len() < MAX_HANDLES;
            let exists = |handle: &File| handle.metadata().is_ok_and(|file| file.nlink() > 0);
            handles.retain(|_, handle| Arc::strong_count(handle) > 1 || (has_room && exists(handle)));
            handles.extend(File::open(path).map(|handle| (id, handle.into())));
        }
        Self(handles.get(&id).cloned())
    }

    /// Whether another process waits to write the file.
    pub(super) fn has_pending_writer(&self) -> bool {
        let read_lock = Flock {
            start: PENDING_BYTE,
            length: 1,
            pid: None,
            typ: FlockType::ReadLock,
            offset_type: FlockOffsetType::Set,
        };
        self.0.as_ref().is_some_and(|handle| matches!(fcntl_getlk(handle, &read_lock), Ok(Some(_))))
    }
}
