//! The global flags, and opening the configuration, engine or host that a command needs.

use std::{path::PathBuf, sync::Arc};

use ambit_core::{Caller, Error, Reason, RunId};
use ambit_engine::{Engine, Snapshot};
use ambit_host::{Config, Extras, Host, HostSetup, Profile, Purpose};
use ambit_store::{Keyring, Ledger, MemoryJournal};

use crate::{failure::Failure, output::Output};

pub(super) struct Context {
    pub(super) config: PathBuf,
    pub(super) profile: Option<String>,
    pub(super) read_only: bool,
    pub(super) output: Output,
}

impl Context {
    pub(super) fn read_config(&self) -> Result<Config, Failure> {
        Ok(Config::read(&self.config)?.or_read_only(self.read_only))
    }

    /// For commands that execute nothing, and so need no journal.
    pub(super) async fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(self.read_config()?.assemble(Purpose::Local, &Extras::default()).await?.snapshot)
    }

    /// For commands that only read or end runs. `None` if there is no journal yet.
    ///
    /// The host sees everything, and so needs no database. A caller needs the tools, which say what their roles hide.
    pub(super) async fn journal_engine(&self, caller: &Option<Caller>) -> Result<Option<Engine>, Failure> {
        let Some(ledger) = self.read_config()?.existing_ledger().await? else { return Ok(None) };
        let snapshot = if caller.is_some() { self.snapshot().await? } else { Snapshot::default() };
        Ok(Some(Engine::new(snapshot, ledger)))
    }

    /// Like [`Self::journal_engine`], for commands that name a run.
    pub(super) async fn existing_engine(&self, caller: &Option<Caller>) -> Result<Engine, Failure> {
        let engine = self.journal_engine(caller).await?;
        Ok(engine.ok_or_else(|| Error::new(Reason::UNKNOWN_RUN, "There are no runs yet."))?)
    }

    /// How to open the host for this run. Only an agent's run needs the models and their API keys.
    pub(super) async fn purpose_for(&self, run: Option<&RunId>) -> Result<Purpose, Failure> {
        let (Some(run), Some(ledger)) = (run, self.read_config()?.existing_ledger().await?) else {
            return Ok(Purpose::Local);
        };
        let is_agent =
            ledger.load(run).await.map_err(Error::from)?.is_some_and(|run| run.state.pins().is_some());
        Ok(if is_agent { Purpose::Running } else { Purpose::Local })
    }

    pub(super) fn serving(&self) -> Result<Purpose, Failure> {
        Ok(Purpose::Serving(Profile::choose(self.profile.as_deref())?))
    }

    pub(super) async fn host(&self, purpose: Purpose) -> Result<Host, Failure> {
        Ok(HostSetup::new(self.read_config()?, purpose).open().await?)
    }
}

/// An engine that refuses writes, and whose journal is in memory.
pub(super) async fn read_only_engine(mut snapshot: Snapshot) -> Result<Engine, ambit_core::Error> {
    snapshot.writes.read_only = true;
    let ledger = Ledger::open(Arc::new(MemoryJournal::default()), Keyring::ephemeral()).await?;
    Ok(Engine::new(snapshot, ledger))
}
