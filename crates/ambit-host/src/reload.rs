//! Replaces a running host's snapshot: on SIGHUP from the file, and after a migration from the database's schema.

use std::{collections::BTreeSet, future::pending, time::Duration};

use ambit_core::KeyPath;
use ambit_engine::{LifecycleError, Service};
use serde_json::Value;
use tokio::{signal::unix::Signal, time::sleep};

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

pub(crate) struct Reloader {
    pub(crate) service: Service,
    #[cfg(feature = "http")]
    pub(crate) server: ambit_server::http::Server,
    pub(crate) purpose: Purpose,
    pub(crate) extras: Extras,
    pub(crate) in_force: InForce,
    /// A file that was rejected only because it names what the database lacks. A migration may make it right.
    pub(crate) awaiting_migration: Option<Config>,
}

pub(crate) struct InForce {
    pub(crate) config: Config,
    pub(crate) resources: Resources,
    pub(crate) mismatches: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Start(#[from] LifecycleError),
}

impl Reloader {
    /// Never returns. `hangups` is `None` if the host does not reload its file.
    pub(crate) async fn run(mut self, mut hangups: Option<Signal>) {
        let mut last_schema_error = None;
        loop {
            let hangup = async {
                match &mut hangups {
                    Some(hangups) => hangups.recv().await,
                    None => pending().await,
                }
            };
            let has_hung_up = tokio::select! {
                Some(()) = hangup => true,
                () = sleep(SCHEMA_CHECK_INTERVAL) => false,
            };
            // This comes first, so that a new file's mismatches are compared with the old one's on the same schema.
            let error = self.follow_schema().await.err().map(|error| error.to_string());
            if error.is_some() && error != last_schema_error {
                tracing::error!(cause = error, "the database's new schema could not be loaded");
            }
            last_schema_error = error;
            if has_hung_up {
                self.awaiting_migration = None;
                let reloaded = match self.read_file() {
                    Ok(config) => self.switch_to(config).await,
                    Err(error) => Err(error.into()),
                };
                self.report(reloaded);
            }
        }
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
    fn read_file(&self) -> Result<Config, SetupError> {
        let running = &self.in_force.config;
        let mut config = running.read_again()?;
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
        let assembly = self.assemble(&config, &self.in_force.resources.without_side_files()).await?;
        // A new mismatch is most likely a typo, and serving the file would take a field or an entity away.
        let is_known =
            |new: &&Finding| self.in_force.mismatches.iter().any(|known| known.message == new.message);
        let new_mismatches =
            Vec::from_iter(assembly.mismatches.iter().filter(|found| !is_known(found)).cloned());
        if !new_mismatches.is_empty() {
            self.awaiting_migration = Some(config);
            return Err(SetupError::Mistakes(new_mismatches).into());
        }
        assembly.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.apply(assembly).await?;
        // The engine switched first, so it already knows any key that the server now accepts.
        #[cfg(feature = "http")]
        self.server.reload(self.in_force.resources.authentication.clone(), config.settings.whatsapp.clone());
        self.in_force.config = config;
        Ok(())
    }

    /// Rebuilds the snapshot if the database's schema has changed.
    async fn follow_schema(&mut self) -> Result<(), ReloadError> {
        if !self.has_schema_changed().await {
            return Ok(());
        }
        if let Some(config) = self.awaiting_migration.take()
            && self.switch_to(config).await.is_ok()
        {
            self.report(Ok(()));
            return Ok(());
        }
        let assembly = self.assemble(&self.in_force.config, &self.in_force.resources).await?;
        self.apply(assembly).await?;
        tracing::info!("the database's schema has changed, and was read again");
        Ok(())
    }

    /// A database that is down has not changed. `/ready` reports its outage.
    async fn has_schema_changed(&self) -> bool {
        #[cfg(feature = "database")]
        if let Some(database) = &self.in_force.resources.database {
            return database.catalog.is_outdated(&*database.pool).await.unwrap_or(false);
        }
        false
    }

    async fn assemble(&self, config: &Config, previous: &Resources) -> Result<Assembly, SetupError> {
        Box::pin(assemble(Inputs { config, purpose: self.purpose, extras: &self.extras, previous })).await
    }

    async fn apply(&mut self, assembly: Assembly) -> Result<(), LifecycleError> {
        let Assembly { snapshot, resources, mismatches, .. } = assembly;
        #[cfg(feature = "http")]
        let snapshot = self.server.with_channel_checks(snapshot);
        self.service.reload(snapshot).await?;
        log_mismatches(&mismatches);
        self.in_force.resources = resources;
        self.in_force.mismatches = mismatches;
        Ok(())
    }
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
