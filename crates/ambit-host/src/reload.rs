//! Replaces a running host's snapshot: on SIGHUP from the file, and after a migration from the database's schema.

use std::{collections::BTreeSet, future::pending, time::Duration};

use ambit_core::KeyPath;
use ambit_engine::{ConfigAge, LifecycleError, Service, Snapshot};
use serde_json::Value;
use tokio::{
    signal::unix::Signal,
    time::{sleep, timeout},
};

use crate::{
    assemble::{
        assembly::{Assembly, assemble},
        parts::{Extras, Inputs},
        resources::Resources,
    },
    config::file::Config,
    error::{Finding, SetupError},
    purpose::Purpose,
};

const SCHEMA_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A locked database delays a new file by this long at most, unless the file changes the data tools.
const MAX_WAIT_FOR_SCHEMA: Duration = Duration::from_secs(2);

pub(crate) struct Reloader {
    pub(crate) service: Service,
    #[cfg(feature = "http")]
    pub(crate) server: ambit_server::http::Server,
    pub(crate) purpose: Purpose,
    pub(crate) extras: Extras,
    pub(crate) in_force: InForce,
    pub(crate) pending: Option<PendingFile>,
}

pub(crate) struct InForce {
    pub(crate) config: Config,
    pub(crate) resources: Resources,
    pub(crate) mismatches: Vec<Finding>,
}

/// A file that was rejected for a reason which may pass. It is tried again without another SIGHUP.
pub(crate) enum PendingFile {
    /// It names something that the database lacks.
    UntilMigration(Config),
    UntilDatabaseAnswers(Config),
}

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Start(#[from] LifecycleError),
    #[error("the file is empty, so it may be only half written")]
    Empty,
}

impl Reloader {
    /// Never returns. `hangups` is `None` if the host does not reload its file.
    pub(crate) async fn run(mut self, mut hangups: Option<Signal>) {
        let mut last_error = None;
        loop {
            let hangup = async {
                match &mut hangups {
                    Some(hangups) => hangups.recv().await,
                    None => pending().await,
                }
            };
            let migrated = tokio::select! {
                Some(()) = hangup => None,
                migrated = async {
                    sleep(SCHEMA_CHECK_INTERVAL).await;
                    self.assemble_if_migrated().await
                } => Some(migrated),
            };
            let Some(migrated) = migrated else {
                self.reload_file().await;
                continue;
            };
            let error = self.follow_database(migrated).await.err().map(|error| error.to_string());
            if error.is_some() && error != last_error {
                tracing::error!(cause = error, "the database's new schema could not be loaded");
            }
            last_error = error;
        }
    }

    async fn reload_file(&mut self) {
        tracing::info!("reading the configuration again");
        self.pending = None;
        // A new file's mismatches are compared with the old one's, so the old one must be on the present schema.
        if let Ok(migrated) = timeout(MAX_WAIT_FOR_SCHEMA, self.assemble_if_migrated()).await {
            // The next check of the schema reports an error.
            let _ = self.follow_database(migrated).await;
        }
        let reloaded = match self.read_file() {
            Ok(config) => self.switch_to(config).await,
            Err(error) => Err(error),
        };
        self.report(reloaded);
    }

    fn report(&self, reloaded: Result<(), ReloadError>) {
        self.service.engine().metrics().count_reload(reloaded.is_ok());
        match reloaded {
            Ok(()) => tracing::info!("the configuration was reloaded"),
            Err(cause) => {
                tracing::error!(%cause, "the configuration was not reloaded, and the old one stays in force")
            }
        }
    }

    /// Reads the file again, but keeps the running values of settings that need a restart.
    fn read_file(&self) -> Result<Config, ReloadError> {
        let running = &self.in_force.config;
        let mut config = running.read_again()?;
        if config.is_empty() && !running.is_empty() {
            return Err(ReloadError::Empty);
        }
        let kept = restart_only_tables(running, &config);
        let changed = Vec::from_iter(kept.iter().flat_map(|table| changed_keys(running, &config, table)));
        if !changed.is_empty() {
            // A mistake in those settings would otherwise stay hidden until the restart.
            config.judge(self.purpose, Vec::new())?;
            tracing::warn!(settings = changed.join(", "), "these settings change only with a restart");
            config.copy_from(running, &kept);
        }
        Ok(config)
    }

    async fn switch_to(&mut self, config: Config) -> Result<(), ReloadError> {
        let mut assembly = match self.assemble(&config, &self.in_force.resources.without_side_files()).await {
            Ok(assembly) => assembly,
            Err(error) => {
                self.pending =
                    (!error.is_misconfiguration()).then_some(PendingFile::UntilDatabaseAnswers(config));
                return Err(error.into());
            }
        };
        // A new mismatch is most likely a typo, and serving the file would take a field or an entity away.
        let is_known =
            |new: &Finding| self.in_force.mismatches.iter().any(|known| is_same_mismatch(known, new));
        let new_mismatches =
            Vec::from_iter(assembly.mismatches.iter().filter(|found| !is_known(found)).cloned());
        if !new_mismatches.is_empty() {
            self.pending = Some(PendingFile::UntilMigration(config));
            return Err(SetupError::Mistakes(new_mismatches).into());
        }
        assembly.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if config.digest() != self.in_force.config.digest() {
            assembly.snapshot.age =
                ConfigAge::after_change(self.service.engine().ledger(), config.digest()).await;
        }
        log_mismatches(&assembly.mismatches);
        self.apply(assembly).await?;
        // The engine switched first, so it already knows any key that the server now accepts.
        #[cfg(feature = "http")]
        self.server.reload(self.in_force.resources.authentication.clone(), config.settings.whatsapp.clone());
        self.in_force.config = config;
        Ok(())
    }

    /// Builds the file in force on the database's new schema, if it has one. This changes nothing, so a SIGHUP may
    /// interrupt it.
    async fn assemble_if_migrated(&self) -> Result<Option<Assembly>, SetupError> {
        let InForce { config, resources, .. } = &self.in_force;
        if !resources.has_schema_changed().await {
            return Ok(None);
        }
        self.assemble(config, &resources.without_data_tools()).await.map(Some)
    }

    /// Puts a new schema in force, and then tries the pending file again if its turn has come.
    async fn follow_database(
        &mut self,
        migrated: Result<Option<Assembly>, SetupError>,
    ) -> Result<(), ReloadError> {
        let migrated = migrated?;
        let has_migrated = migrated.is_some();
        if let Some(assembly) = migrated {
            // Some apps change their schema all the time, as with TRUNCATE, so this logs only what matters.
            if assembly.mismatches != self.in_force.mismatches {
                tracing::info!("the database's schema has changed, and was read again");
                log_mismatches(&assembly.mismatches);
            }
            self.apply(assembly).await?;
        }
        let is_due = |pending: &mut PendingFile| {
            has_migrated || matches!(pending, PendingFile::UntilDatabaseAnswers(_))
        };
        if let Some(PendingFile::UntilMigration(config) | PendingFile::UntilDatabaseAnswers(config)) =
            self.pending.take_if(is_due)
            && self.switch_to(config).await.is_ok()
        {
            self.report(Ok(()));
        }
        Ok(())
    }

    async fn assemble(&self, config: &Config, previous: &Resources) -> Result<Assembly, SetupError> {
        Box::pin(assemble(Inputs { config, purpose: self.purpose, extras: &self.extras, previous })).await
    }

    async fn apply(&mut self, assembly: Assembly) -> Result<(), LifecycleError> {
        let Assembly { snapshot, resources, mismatches, .. } = assembly;
        let snapshot = Snapshot { age: snapshot.age.or(self.service.engine().snapshot().age), ..snapshot };
        #[cfg(feature = "http")]
        let snapshot = self.server.with_channel_checks(snapshot);
        self.service.reload(snapshot).await?;
        self.in_force.resources = resources;
        self.in_force.mismatches = mismatches;
        Ok(())
    }
}

/// An edit can move a mismatch to another line or index, and can change the hint that follows its first sentence.
fn is_same_mismatch(one: &Finding, other: &Finding) -> bool {
    let identity = |Finding { key, message, .. }: &Finding| {
        (key.split('[').next().map(str::to_owned), message.split(". ").next().map(str::to_owned))
    };
    identity(one) == identity(other)
}

pub(crate) fn log_mismatches(mismatches: &[Finding]) {
    for mismatch in mismatches {
        tracing::warn!("{mismatch}; what needs it is left out until the file or the database is corrected");
    }
}

/// The journal, the listener's limits and the set of routes are fixed for the life of the process.
fn restart_only_tables(running: &Config, new: &Config) -> Vec<KeyPath> {
    let mut tables = vec![KeyPath::of("store"), KeyPath::of("server")];
    let whatsapp = KeyPath::of("whatsapp");
    if running.mentions(&whatsapp) != new.mentions(&whatsapp) {
        tables.push(whatsapp);
    }
    // Only a start checks that a server without authentication listens on a loopback address.
    let anonymous = KeyPath::of("auth").join("anonymous");
    if !running.mentions(&anonymous) {
        tables.push(anonymous);
    }
    tables
}

fn changed_keys(running: &Config, new: &Config, table: &KeyPath) -> Vec<String> {
    let members =
        [running, new].into_iter().filter_map(|config| config.written(table).and_then(Value::as_object));
    let names: BTreeSet<_> = members.flat_map(|members| members.keys()).collect();
    let keys = names.into_iter().map(|name| table.join(name.as_str()));
    let changed = Vec::from_iter(
        keys.filter(|key| running.written(key) != new.written(key)).map(|key| key.to_string()),
    );
    // An empty table can matter too, as `[auth.anonymous]` does.
    if changed.is_empty() && running.mentions(table) != new.mentions(table) {
        vec![table.to_string()]
    } else {
        changed
    }
}
