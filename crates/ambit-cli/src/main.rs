//! The `ambit` command.

mod attribute_flags;
mod caller;
mod commands;
mod exit;
mod failure;
mod input;
mod junit;
mod metadata;
mod output;
mod run_display;
mod tests_file;

use std::{env, process::ExitCode};

use clap::Parser;

use crate::{commands::Cli, exit::report_failure, failure::Failure, output::Output};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(usage) if usage.use_stderr() && env::args_os().any(|argument| argument == "--json") => {
            report_failure(Failure::usage(usage.render()), Output::Json)
        }
        Err(usage) => usage.exit(),
    }
}
