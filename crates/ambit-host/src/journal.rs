//! Opening the journal that a configuration names.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ambit_core::KeyPath;
#[cfg(feature = "replicas")]
use ambit_store::{Address, CopyReport, JournalLocation, PostgresJournal};
use ambit_store::{Journal, Keyring, Ledger, MemoryJournal, SqliteJournal, StoreError};

use crate::{
    config::{
        file::Config,
        store::{STATE_FOLDER, StoreUrl},
    },
    error::SetupError,
    purpose::Purpose,
};

impl Config {
    /// Where the journal is, as it may be shown. `None` for one in memory.
    pub fn journal_place(&self) -> Option<String> {
        match &self.settings.store.url {
            StoreUrl::Memory => None,
            StoreUrl::Sqlite(file) => Some(self.resolve(file).display().to_string()),
            #[cfg(feature = "replicas")]
            StoreUrl::Postgres(address) => Some(format!("{address}, schema {}", self.settings.store.schema)),
        }
    }

    pub(crate) fn journal_file(&self) -> Option<PathBuf> {
        if let StoreUrl::Sqlite(file) = &self.settings.store.url { Some(self.resolve(file)) } else { None }
    }

    /// Whether several machines can use the journal.
    pub fn is_shared(&self) -> bool {
        self.journal_place().is_some() && self.journal_file().is_none()
    }

    /// How long after its end a run keeps its payloads.
    pub fn retention(&self) -> Option<Duration> {
        self.settings.store.retention_days.map(|days| Duration::from_hours(24) * days.get())
    }

    /// Fails on a mistake that could make a command open the wrong journal.
    pub fn check_store(&self) -> Result<(), SetupError> {
        self.judge(Purpose::Local, Vec::new()).map(drop)
    }

    /// The journal, if one has been written. This needs no database, and creates nothing.
    pub async fn existing_ledger(&self) -> Result<Option<Ledger>, SetupError> {
        self.check_store()?;
        let exists = match &self.settings.store.url {
            StoreUrl::Memory => false,
            // If it cannot be told whether the file exists, opening it gives the reason.
            StoreUrl::Sqlite(file) => self.resolve(file).try_exists().unwrap_or(true),
            #[cfg(feature = "replicas")]
            StoreUrl::Postgres(address) => {
                self.place(address).has_journal().await.map_err(|cause| self.unusable(cause))?
            }
        };
        if exists { self.ledger().await.map(Some) } else { Ok(None) }
    }

    /// Fails if the first call could not create the journal. It leaves nothing behind.
    pub async fn check_journal_can_be_made(&self) -> Result<(), SetupError> {
        let trial = match &self.settings.store.url {
            StoreUrl::Memory => Ok(()),
            StoreUrl::Sqlite(file) => {
                let file = self.resolve(file);
                let nearest =
                    file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
                tempfile::tempfile_in(nearest).map(drop).map_err(unavailable)
            }
            #[cfg(feature = "replicas")]
            StoreUrl::Postgres(address) => self.place(address).check_may_create().await,
        };
        trial.map_err(|cause| self.unusable(cause))
    }

    /// The journal, which is created on first use, and its key too.
    pub async fn ledger(&self) -> Result<Ledger, SetupError> {
        let failed = |cause| self.unusable(cause);
        let journal = Box::pin(self.journal()).await.map_err(failed)?;
        let keys = match self.settings.store.url {
            StoreUrl::Memory => Keyring::ephemeral(),
            _ => self.host_key(journal.keys().await.map_err(failed)?.is_empty())?,
        };
        // Any command can open or close an approval. It leaves the notice for a server to send.
        let has_webhook = self.mentions(&KeyPath::of("server").join("webhook"));
        Ok(Ledger::open(journal, keys).await.map_err(failed)?.with_notices(has_webhook))
    }

    async fn journal(&self) -> Result<Arc<dyn Journal>, StoreError> {
        Ok(match &self.settings.store.url {
            StoreUrl::Memory => Arc::new(MemoryJournal::default()),
            StoreUrl::Sqlite(file) => {
                let file = self.resolve(file);
                prepare_folder(&file).map_err(unavailable)?;
                Arc::new(SqliteJournal::open(&file)?)
            }
            #[cfg(feature = "replicas")]
            StoreUrl::Postgres(address) => Arc::new(PostgresJournal::open(self.place(address)).await?),
        })
    }

    fn unusable(&self, cause: StoreError) -> SetupError {
        SetupError::Journal { place: self.journal_place().unwrap_or_default(), cause }
    }
}

#[cfg(feature = "replicas")]
impl Config {
    fn place<'a>(&'a self, address: &'a Address) -> JournalLocation<'a> {
        JournalLocation { address, schema: &self.settings.store.schema, folder: self.folder() }
    }

    /// Of this configuration, it takes only the host key and the schema's name.
    pub async fn copy_journal(
        &self,
        from: &Path,
        to: &Address,
        progress: impl Fn(&CopyReport),
    ) -> Result<CopyReport, SetupError> {
        let unreadable = |cause| SetupError::Journal { place: from.display().to_string(), cause };
        let unwritable = |cause| SetupError::Journal { place: to.to_string(), cause };
        fs::metadata(from).map_err(unavailable).map_err(unreadable)?;
        let source = Arc::new(SqliteJournal::open(from).map_err(unreadable)?);
        Ledger::open(source.clone(), self.host_key(false)?).await.map_err(unreadable)?;
        let target = PostgresJournal::open(self.place(to)).await.map_err(unwritable)?;
        ambit_store::copy(&source, target.into(), self.host_key(false)?, progress).await.map_err(unwritable)
    }
}

fn unavailable(cause: io::Error) -> StoreError {
    StoreError::Unavailable(cause.to_string())
}

/// Ambit's own folder also keeps itself out of version control, because it holds the key.
pub(crate) fn prepare_folder(file: &Path) -> io::Result<()> {
    let Some(folder) = file.parent() else { return Ok(()) };
    fs::create_dir_all(folder)?;
    let ignore = folder.join(".gitignore");
    if folder.ends_with(STATE_FOLDER) && !ignore.exists() {
        fs::write(ignore, "*\n")?;
    }
    Ok(())
}
