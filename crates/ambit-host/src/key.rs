//! The host key, from the environment or from its file.

use std::{fs, io, os::unix::fs::PermissionsExt, path::PathBuf};

use ambit_core::text::weakness;
use ambit_server::observe::variable;
use ambit_store::{KeyError, Keyring};

use crate::{
    config::{
        file::Config,
        store::{KEY_VARIABLE, STATE_FOLDER},
    },
    error::SetupError,
    journal::prepare_folder,
};

impl Config {
    /// Why the host key does not protect payloads, and the remedy. `None` if it does, or has yet to be created.
    pub(crate) fn key_exposure(&self) -> Option<String> {
        if self.journal_place().is_none() {
            return Some("the key of a journal in memory ends with the process; write `sqlite:PATH`".into());
        }
        if let Some(keys) = variable(KEY_VARIABLE) {
            let current = keys.split([',', ' ', '\n']).find(|key| !key.is_empty()).unwrap_or_default();
            return weakness(current)
                .map(|why| format!("{KEY_VARIABLE} {why}; put a key from `openssl rand -hex 32` first"));
        }
        let file = self.key_file();
        let is_shared = fs::metadata(&file).is_ok_and(|key| key.permissions().mode() & 0o077 != 0);
        is_shared.then(|| format!("other users can read the host key; run `chmod 600 {}`", file.display()))
    }

    pub(crate) fn key_file(&self) -> PathBuf {
        self.resolve(STATE_FOLDER).join("key")
    }

    /// A key is created only for a new journal. For an existing one, that would hide that the real key is lost.
    pub(crate) fn host_key(&self, may_create: bool) -> Result<Keyring, SetupError> {
        if let Some(keys) = variable(KEY_VARIABLE) {
            return Keyring::parse(&keys.into())
                .map_err(|cause| SetupError::Key { source_name: KEY_VARIABLE.into(), cause });
        }
        let file = self.key_file();
        let keys = match may_create {
            true => {
                prepare_folder(&file).map_err(KeyError::from).and_then(|()| Keyring::read_or_create(&file))
            }
            false => Keyring::read(&file),
        };
        keys.map_err(|cause| match cause {
            KeyError::File(cause) if cause.kind() == io::ErrorKind::NotFound => SetupError::KeyLost(file),
            cause => SetupError::Key { source_name: file.display().to_string(), cause },
        })
    }
}
