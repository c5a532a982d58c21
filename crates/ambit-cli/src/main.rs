//! The `ambit` command: arguments in, output for people out.

mod caller;
mod commands;
mod failure;
mod input;
mod metadata;
mod output;
mod story;

use std::{env, path::PathBuf, process::ExitCode};

use ambit_host::process;
use clap::Parser;

use crate::{
    commands::{Command, Context},
    failure::Failure,
    output::Output,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Safe tools for AI agents: scoped to a tenant, denied by default, and recorded.
#[derive(Parser)]
#[command(name = "ambit", version)]
struct Cli {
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

fn main() -> ExitCode {
    let Cli { command, config, profile, read_only, json } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && env::args_os().any(|argument| argument == "--json") => {
            return Failure::usage(usage.render()).report(Output::Json);
        }
        Err(usage) => usage.exit(),
    };
    let output = if json && !command.speaks_a_protocol() { Output::Json } else { Output::Text };
    let context = Context { config, profile, read_only, output };
    let outcome = process::run(command.log_level(), command.run(&context)).map_err(Failure::from).flatten();
    outcome.map_or_else(|failure| failure.report(output), |()| ExitCode::SUCCESS)
}
