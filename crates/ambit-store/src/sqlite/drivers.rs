//! Tracks which drivers are alive. Each process that drives a run locks a file, and the operating system unlocks it
//! when the process ends.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use crate::journal::DriverId;

pub(super) struct Drivers {
    pub(super) own: DriverId,
    folder: PathBuf,
    lock: Mutex<Option<(TempPath, File)>>,
}

impl Drivers {
    /// Resolves symlinks, so that every path to one journal gives the same folder.
    pub(super) fn beside(journal: &Path) -> io::Result<Self> {
        let mut folder = journal.canonicalize()?.into_os_string();
        folder.push("-drivers");
        Ok(Self { own: DriverId(rand::random()), folder: folder.into(), lock: Mutex::default() })
    }

    /// The file is locked before it gets its final name, so that no other process mistakes it for a dead driver's.
    pub(super) fn register(&self) -> io::Result<()> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            fs::create_dir_all(&self.folder)?;
            self.remove_dead_drivers()?;
            let draft = NamedTempFile::new_in(&self.folder)?;
            let path = self.path(self.own);
            draft.as_file().lock()?;
            let file = draft.persist(&path)?;
            *lock = Some((TempPath::try_from_path(path)?, file));
        }
        Ok(())
    }

    pub(super) fn is_alive(&self, driver: DriverId) -> io::Result<bool> {
        match File::open(self.path(driver)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
        }
    }

    fn remove_dead_drivers(&self) -> io::Result<()> {
        let names = self.folder.read_dir()?.flatten().map(|entry| entry.file_name());
        let drivers =
            names.filter_map(|name| hex::FromHex::from_hex(name.as_encoded_bytes()).ok().map(DriverId));
        for dead in drivers.filter(|driver| matches!(self.is_alive(*driver), Ok(false))) {
            // Another process may be removing it too.
            let _ = fs::remove_file(self.path(dead));
        }
        Ok(())
    }

    fn path(&self, driver: DriverId) -> PathBuf {
        self.folder.join(hex::encode(driver.0))
    }
}
