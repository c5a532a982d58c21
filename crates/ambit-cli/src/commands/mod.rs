mod approvals;
mod audit;
mod call;
mod check;
mod completions;
mod demo;
mod evidence;
mod explain;
mod init;
mod keys;
mod lock;
mod run;
mod runs;
mod serve;
mod store;
mod tools;
mod validate_metadata;

use std::path::PathBuf;

use ambit_core::{Caller, Error, Reason, RunId};
use ambit_engine::{Engine, Snapshot};
use ambit_host::{Config, Extras, Host, HostSetup, Profile, Purpose, process::Level};
use clap::Subcommand;
use clap_complete::Shell;

use crate::{caller::CallerFlags, failure::Failure, output::Output};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what Ambit does, offline, on a sample database
    Demo(demo::Demo),
    /// Read a database's schema and write the configuration
    Init(init::Init),
    /// Report every mistake in the configuration, and what is left out
    Check,
    /// List the tools that a caller is offered
    Tools(CallerFlags),
    /// Make one call through the gate
    Call(call::Make),
    /// Show the deciding rule and the SQL of a call, and execute nothing
    Explain(call::Call),
    /// Serve MCP on standard input and output, as one caller
    Stdio(CallerFlags),
    /// Serve HTTP and MCP, as each caller who signs in
    Serve(serve::Serve),
    /// Drive the runs of a journal in PostgreSQL, and serve no caller
    Worker(serve::Worker),
    /// Run an agent until it ends or waits for a person
    Run(run::Run),
    /// Pin the tools of upstream MCP servers and OpenAPI documents, and show what changed
    Lock {
        /// Write nothing, and fail if the lock is out of date
        #[arg(long)]
        check: bool,
    },
    /// Make API keys
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Inspect and steer runs
    #[command(subcommand)]
    Runs(runs::Runs),
    /// List and decide the calls that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Approvals),
    /// Export and verify the evidence of a run
    #[command(subcommand)]
    Evidence(evidence::Evidence),
    /// Check the journal for tampering
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Move a journal from SQLite to PostgreSQL
    #[command(subcommand)]
    Store(store::Store),
    /// Check an MCP registry's server.json against its package
    ValidateMetadata(validate_metadata::Files),
    /// Print the JSON Schema of ambit.toml, for an editor
    Schema,
    /// Print the script with which a shell completes these commands
    Completions { shell: Shell },
}

pub(crate) struct Context {
    pub(crate) config: PathBuf,
    pub(crate) profile: Option<String>,
    pub(crate) read_only: bool,
    pub(crate) output: Output,
}

impl Command {
    /// Then standard output belongs to the protocol, also on a failure.
    pub(crate) fn speaks_a_protocol(&self) -> bool {
        matches!(self, Self::Stdio(_))
    }

    pub(crate) fn log_level(&self) -> Level {
        match self {
            Self::Serve(_) | Self::Worker(_) => Level::INFO,
            Self::Demo(_) => Level::ERROR,
            _ => Level::WARN,
        }
    }

    pub(crate) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::Demo(demo) => Box::pin(demo.run(context.output)).await,
            Self::Init(init) => init.run(context).await,
            Self::Check => check::run(context).await,
            Self::Tools(caller) => tools::run(caller, context).await,
            Self::Call(call) => call.run(context).await,
            Self::Explain(call) => explain::run(call, context).await,
            Self::Stdio(caller) => serve::stdio(caller, context).await,
            Self::Serve(serve) => serve.run(context).await,
            Self::Worker(worker) => worker.run(context).await,
            Self::Store(store) => store.run(context).await,
            Self::Lock { check } => lock::run(check, context).await,
            Self::Keys(keys) => keys.run(context.output),
            Self::ValidateMetadata(files) => files.run(context.output),
            Self::Run(run) => run.run(context).await,
            Self::Evidence(evidence) => evidence.run(context).await,
            Self::Runs(runs) => Box::pin(runs.run(context)).await,
            Self::Approvals(approvals) => approvals.run(context).await,
            Self::Audit(audit) => audit.run(context).await,
            Self::Schema => context.output.show(&ambit_host::json_schema(), |schema| format!("{schema:#}")),
            Self::Completions { shell } => completions::print(shell),
        }
    }
}

impl Context {
    fn read_config(&self) -> Result<Config, Failure> {
        Ok(Config::read(&self.config)?.or_read_only(self.read_only))
    }

    /// For commands that execute nothing, and so need no journal.
    async fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(self.read_config()?.assemble(Purpose::Local, &Extras::default()).await?.snapshot)
    }

    /// For commands that only read or end runs. `None` if there is no journal yet.
    ///
    /// The host sees everything, and so needs no database. A caller needs the tools, which say what their roles hide.
    async fn journal_engine(&self, caller: &Option<Caller>) -> Result<Option<Engine>, Failure> {
        let Some(ledger) = self.read_config()?.existing_ledger().await? else { return Ok(None) };
        let snapshot = if caller.is_some() { self.snapshot().await? } else { Snapshot::default() };
        Ok(Some(Engine::new(snapshot, ledger)))
    }

    /// Like [`Self::journal_engine`], for commands that name a run.
    async fn existing_engine(&self, caller: &Option<Caller>) -> Result<Engine, Failure> {
        Ok(self
            .journal_engine(caller)
            .await?
            .ok_or_else(|| Error::new(Reason::UNKNOWN_RUN, "There are no runs yet."))?)
    }

    /// Only an agent's run needs the models, and so their keys.
    async fn purpose_for(&self, run: Option<&RunId>) -> Result<Purpose, Failure> {
        let (Some(run), Some(ledger)) = (run, self.read_config()?.existing_ledger().await?) else {
            return Ok(Purpose::Local);
        };
        let is_agent =
            ledger.load(run).await.map_err(Error::from)?.is_some_and(|run| run.state.pins().is_some());
        Ok(if is_agent { Purpose::Running } else { Purpose::Local })
    }

    fn serving(&self) -> Result<Purpose, Failure> {
        Ok(Purpose::Serving(Profile::choose(self.profile.as_deref())?))
    }

    async fn host(&self, purpose: Purpose) -> Result<Host, Failure> {
        Ok(HostSetup::new(self.read_config()?, purpose).open().await?)
    }
}
