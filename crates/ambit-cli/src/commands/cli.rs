//! The command line's flags and subcommands. Their doc comments are the text of `--help`.

use std::{path::PathBuf, process::ExitCode};

use ambit_host::process::{self, Level};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use super::{
    approvals, audit, call, check, completions, context::Context, demo, eval, evidence, explain, init, keys,
    lock, permissions, replay, run, runs, serve, store, test, tools, usage, validate_metadata,
};
use crate::{caller::CallerFlags, exit::report_failure, failure::Failure, output::Output};

/// Safe tools for AI agents: scoped to a tenant, denied by default, and recorded.
#[derive(Parser)]
#[command(name = "ambit", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The configuration. Relative paths in it start from its folder
    #[arg(long, global = true, env = "AMBIT_CONFIG", default_value = "ambit.toml", value_name = "FILE")]
    config: PathBuf,
    /// `development` or `production`, for `serve` and `check` [env: AMBIT_PROFILE] [default: development]
    #[arg(long, global = true)]
    profile: Option<String>,
    /// Refuse every tool's write, approved ones too. Previews still work
    #[arg(long, global = true)]
    read_only: bool,
    /// Print JSON, for errors too
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show what Ambit does, offline, on a sample database
    Demo(demo::Demo),
    /// Read a database's schema and write the configuration
    Init(init::Init),
    /// Report every mistake in the configuration, and what is left out
    Check,
    /// Run the cases in a file of tests, and change nothing
    Test(test::Test),
    /// List the recorded calls that the configuration would now decide differently
    Replay(replay::Replay),
    /// Show a table of who can do what: roles against entities, fields and tools
    Permissions(permissions::Permissions),
    /// List the tools that a caller is offered
    Tools(CallerFlags),
    /// Make one call through the gate
    Call(call::CallCommand),
    /// Show the deciding rule and the SQL of a call, and execute nothing
    Explain(explain::Explain),
    /// Serve MCP on standard input and output, as one caller
    Stdio(CallerFlags),
    /// Serve HTTP and MCP, as each caller who signs in
    Serve(serve::Serve),
    /// Drive the runs of a journal in PostgreSQL, and serve no caller
    Worker(serve::Worker),
    /// Run an agent until it ends or waits for a person
    Run(run::Run),
    /// Ask an agent the questions in a file, and grade its results. Writes are only previewed
    Eval(eval::Eval),
    /// Show tokens and cost by tenant, user, agent and day
    Usage(usage::Usage),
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
    ValidateMetadata(validate_metadata::MetadataFiles),
    /// Print the JSON Schema of ambit.toml, for an editor
    Schema,
    /// Print the script with which a shell completes these commands
    Completions { shell: Shell },
}

impl Cli {
    pub(crate) fn run(self) -> ExitCode {
        let Self { command, config, profile, read_only, json } = self;
        // With `stdio`, standard output belongs to MCP, so even an error must not be printed there.
        let output = if json && !matches!(command, Command::Stdio(_)) { Output::Json } else { Output::Text };
        let context = Context { config, profile, read_only, output };
        let outcome =
            process::run(command.log_level(), command.run(&context)).map_err(Failure::from).flatten();
        outcome.map_or_else(|failure| report_failure(failure, output), |()| ExitCode::SUCCESS)
    }
}

impl Command {
    fn log_level(&self) -> Level {
        match self {
            Self::Serve(_) | Self::Worker(_) => Level::INFO,
            Self::Demo(_) => Level::ERROR,
            _ => Level::WARN,
        }
    }

    async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::Demo(demo) => Box::pin(demo.run(context.output)).await,
            Self::Init(init) => init.run(context).await,
            Self::Check => check::run(context).await,
            Self::Test(test) => Box::pin(test.run(context)).await,
            Self::Replay(replay) => Box::pin(replay.run(context)).await,
            Self::Permissions(permissions) => permissions.run(context).await,
            Self::Tools(caller) => tools::run(caller, context).await,
            Self::Call(call) => call.run(context).await,
            Self::Explain(explain) => explain.run(context).await,
            Self::Usage(usage) => usage.run(context).await,
            Self::Stdio(caller) => serve::stdio(caller, context).await,
            Self::Serve(serve) => serve.run(context).await,
            Self::Worker(worker) => worker.run(context).await,
            Self::Store(store) => store.run(context).await,
            Self::Lock { check } => lock::run(check, context).await,
            Self::Keys(keys) => keys.run(context.output),
            Self::ValidateMetadata(files) => files.run(context.output),
            Self::Run(run) => run.run(context).await,
            Self::Eval(eval) => Box::pin(eval.run(context)).await,
            Self::Evidence(evidence) => evidence.run(context).await,
            Self::Runs(runs) => Box::pin(runs.run(context)).await,
            Self::Approvals(approvals) => approvals.run(context).await,
            Self::Audit(audit) => audit.run(context).await,
            Self::Schema => context.output.show(&ambit_host::json_schema(), |schema| format!("{schema:#}")),
            Self::Completions { shell } => completions::print(shell, Cli::command()),
        }
    }
}
