//! Reading, renewing and saving `ambit.lock`.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use ambit_core::KeyPath;
use ambit_tools::{ListingError, Lock};

use crate::{
    config::{file::Config, text::read_bounded},
    error::SetupError,
    purpose::Purpose,
};

/// Each operation is pinned with all of its schemas written out.
const MAX_LOCK_BYTES: u64 = 256 * 1024 * 1024;

impl Config {
    pub fn lock_file(&self) -> PathBuf {
        self.resolve("ambit.lock")
    }

    /// An empty one, if there is no file.
    pub fn saved_lock(&self) -> Result<Lock, SetupError> {
        let file = self.lock_file();
        match read_bounded(&file, MAX_LOCK_BYTES) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Lock::default()),
            bytes => bytes
                .and_then(|bytes| Lock::parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(io::Error::other))
                .map_err(|cause| SetupError::Unreadable { file, cause }),
        }
    }

    /// Builds a lock from the OpenAPI documents and upstream servers. It fails if one is unreachable, because the lock
    /// would lose that one's tools.
    pub async fn present_lock(&self) -> Result<Lock, SetupError> {
        self.judge(Purpose::Local, Vec::new())?;
        let host = self.host_context()?;
        let mut lock = Lock::default();
        let mut problems = Vec::new();
        for (name, spec) in self.settings.http.iter().filter(|(_, spec)| spec.openapi.is_some()) {
            let at = KeyPath::of("http").join(name.as_str());
            match spec.definitions(&at, &host) {
                Ok(definitions) => lock.pin(&at, definitions),
                Err(found) => problems.extend(found),
            }
        }
        for (name, spec) in &self.settings.mcp {
            let at = KeyPath::of("mcp").join(name.as_str());
            match spec.definitions(name, &host).await {
                Ok(definitions) => lock.pin(&at, definitions),
                Err(ListingError::Server(cause)) => return Err(SetupError::Upstream { at, cause }),
                Err(ListingError::Settings(found)) => problems.extend(found),
            }
        }
        self.judge(Purpose::Local, problems).map(|_| lock)
    }

    /// Replaces the file atomically, so that a server never reads half of it.
    pub fn save_lock(&self, lock: &Lock) -> io::Result<()> {
        let text = serde_json::to_string_pretty(lock)?;
        if text.len() as u64 >= MAX_LOCK_BYTES {
            return Err(io::Error::other("it would exceed 256 MiB; pick fewer operations"));
        }
        let mut new = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.resolve("."))?;
        writeln!(new, "{text}")?;
        new.as_file().sync_all()?;
        Ok(new.persist(self.lock_file()).map(drop)?)
    }
}
