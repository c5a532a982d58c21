//! Opening the journal that a configuration names, with its host key.

use std::{
    fs, io,
    num::NonZeroU32,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ambit_core::{KeyPath, text::weakness};
use ambit_server::observe::variable;
use ambit_store::{Journal, KeyError, Keyring, Ledger, MemoryJournal, SqliteJournal, StoreError};
use serde::Deserialize;

use crate::{Config, Purpose, SetupError};

const STATE_FOLDER: &str = ".ambit";
pub(crate) const KEY_VARIABLE: &str = "AMBIT_KEY";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct StoreSpec {
    url: StoreUrl,
    retention_days: Option<NonZeroU32>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
enum StoreUrl {
    Memory,
    Sqlite(PathBuf),
}

impl Default for StoreUrl {
    fn default() -> Self {
        Self::Sqlite(Path::new(STATE_FOLDER).join("journal.db"))
    }
}

impl TryFrom<String> for StoreUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        match url.strip_prefix("sqlite://").or_else(|| url.strip_prefix("sqlite:")) {
            Some(file) if !file.is_empty() => Ok(Self::Sqlite(file.into())),
            _ if url == "memory:" => Ok(Self::Memory),
            _ => Err("write `sqlite:PATH` or `memory:`"),
        }
    }
}

impl Config {
    /// `None` for a journal in memory.
    pub fn journal_file(&self) -> Option<PathBuf> {
        match &self.settings.store.url {
            StoreUrl::Memory => None,
            StoreUrl::Sqlite(file) => Some(self.resolve(file)),
        }
    }

    /// How long after its end a run keeps its payloads.
    pub fn retention(&self) -> Option<Duration> {
        self.settings.store.retention_days.map(|days| Duration::from_hours(24) * days.get())
    }

    /// Why the host key does not protect payloads, and the remedy. One that is yet to be made will.
    pub(crate) fn key_exposure(&self) -> Option<String> {
        if self.journal_file().is_none() {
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

    /// The journal, if one has been written. This needs no database, and creates nothing.
    pub async fn existing_ledger(&self) -> Result<Option<Ledger>, SetupError> {
        self.judge(Purpose::Local, Vec::new())?;
        // If it cannot be told whether the file exists, opening it gives the reason.
        match self.journal_file().filter(|file| file.try_exists().unwrap_or(true)) {
            Some(_) => self.ledger().await.map(Some),
            None => Ok(None),
        }
    }

    /// Fails if the first call could not create the journal. It leaves nothing behind.
    pub fn check_journal_can_be_made(&self) -> Result<(), SetupError> {
        let Some(file) = self.journal_file() else { return Ok(()) };
        let nearest = file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
        let trial = tempfile::tempfile_in(nearest).map(drop);
        trial.map_err(|cause| SetupError::Journal { file, cause: StoreError::Unavailable(cause.to_string()) })
    }

    /// The journal, which is created on first use, and its key too.
    pub async fn ledger(&self) -> Result<Ledger, SetupError> {
        let file = self.journal_file();
        let failed = |cause| SetupError::Journal { file: file.clone().unwrap_or_default(), cause };
        let (journal, keys): (Arc<dyn Journal>, _) = match &file {
            None => (Arc::new(MemoryJournal::default()), Keyring::ephemeral()),
            Some(file) => {
                prepare_folder(file).map_err(|cause| failed(StoreError::Unavailable(cause.to_string())))?;
                let journal = SqliteJournal::open(file).map_err(failed)?;
                let is_new = journal.keys().await.map_err(failed)?.is_empty();
                (Arc::new(journal), self.host_key(is_new)?)
            }
        };
        // Any command can open or close an approval. It leaves the notice for a server to send.
        let has_webhook = self.mentions(&KeyPath::of("server").join("webhook"));
        Ok(Ledger::open(journal, keys).await.map_err(failed)?.with_notices(has_webhook))
    }

    /// A new key is made only for a new journal. Beside an old one, it would hide that the real key is lost.
    fn host_key(&self, may_create: bool) -> Result<Keyring, SetupError> {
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

/// Ambit's own folder also keeps itself out of version control, because it holds the key.
fn prepare_folder(file: &Path) -> io::Result<()> {
    let Some(folder) = file.parent() else { return Ok(()) };
    fs::create_dir_all(folder)?;
    let ignore = folder.join(".gitignore");
    if folder.ends_with(STATE_FOLDER) && !ignore.exists() {
        fs::write(ignore, "*\n")?;
    }
    Ok(())
}
