//! `[files]`, `[commands]`, `[http]` and `[mcp]` → their tools.

use std::path::{self, PathBuf};

use ambit_core::{Key, KeyPath, text::MIN_SECRET_BYTES};
use ambit_tools::{HostContext, Lock, Secrets};
use futures_util::future::join_all;

use crate::{Config, SetupError, assemble::Gathered, journal::STATE_FOLDER};

const TABLES: [&str; 4] = ["files", "commands", "http", "mcp"];

impl Config {
    pub(crate) async fn gather_sources(&self, gathered: &mut Gathered) -> Result<(), SetupError> {
        if !TABLES.iter().any(|table| self.mentions(&KeyPath::of(table))) {
            return Ok(());
        }
        let settings = &self.settings;
        let site = self.site()?;
        let lock = if settings.http.is_empty() && settings.mcp.is_empty() {
            Lock::default()
        } else {
            self.saved_lock()?
        };
        let mut sources = Vec::from_iter(settings.files.iter().map(|(name, spec)| spec.build(name, &site)));
        sources.extend(settings.commands.iter().map(|(name, spec)| spec.build(name, &site)));
        sources.extend(settings.http.iter().map(|(name, spec)| spec.build(name, &site, &lock)));
        sources
            .extend(join_all(settings.mcp.iter().map(|(name, spec)| spec.build(name, &site, &lock))).await);

        let names = settings
            .files
            .keys()
            .chain(settings.commands.keys())
            .chain(settings.http.keys())
            .chain(settings.mcp.keys());
        gathered.resources.extend(names.cloned());
        for source in sources {
            gathered.capabilities.extend(source.capability);
            gathered.problems.extend(source.problems);
            gathered.unconfined.extend(source.unconfined);
            gathered.is_partial |= source.is_partial;
        }
        let short =
            settings.secrets.iter().enumerate().filter(|(_, secret)| secret.trim().len() < MIN_SECRET_BYTES);
        let unmaskable = format!("a secret of fewer than {MIN_SECRET_BYTES} bytes cannot be masked");
        gathered
            .problems
            .extend(short.map(|(index, _)| KeyPath::of("secrets").join(index).error(&unmaskable)));

        let is_source =
            |at: &KeyPath| TABLES.iter().any(|table| at.keys().first() == Some(&Key::from(*table)));
        gathered.is_partial |= self.unreadable().any(is_source);
        Ok(())
    }

    pub(crate) fn site(&self) -> Result<HostContext, SetupError> {
        let absolute =
            |file: PathBuf| path::absolute(&file).map_err(|cause| SetupError::Unreadable { file, cause });
        let own_files =
            [self.file.clone(), self.key_file(), self.lock_file()].into_iter().chain(self.journal_file());
        Ok(HostContext {
            folder: absolute(self.resolve("."))?,
            own_files: own_files.map(absolute).collect::<Result<_, _>>()?,
            state_folder: absolute(self.resolve(STATE_FOLDER))?,
            database_file: self.database_file().map(absolute).transpose()?,
            secrets: Secrets::new(self.secrets())
                .map_err(|cause| SetupError::Usage(format!("cannot mask the secrets: {cause}")))?,
        })
    }

    fn database_file(&self) -> Option<PathBuf> {
        #[cfg(feature = "database")]
        if let Some(ambit_data::DatabaseUrl::Sqlite(file)) =
            self.settings.database.as_ref().map(|database| &database.url)
        {
            return Some(self.resolve(file));
        }
        None
    }
}
