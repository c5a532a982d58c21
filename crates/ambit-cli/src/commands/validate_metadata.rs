//! `ambit validate-metadata`: checks a `server.json` against its package.

use std::path::PathBuf;

use ambit_core::text::counted;
use clap::Args;
use serde::Serialize;

use crate::{
    failure::Failure,
    metadata::{self, MetadataProblem},
    output::Output,
};

#[derive(Args)]
pub(crate) struct MetadataFiles {
    /// The server.json
    #[arg(long, value_name = "FILE")]
    server: PathBuf,
    /// The Cargo.toml or package.json that it describes
    #[arg(long, value_name = "FILE")]
    package: PathBuf,
    /// An entry for a registry of your own
    #[arg(long, value_name = "FILE")]
    registry: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    valid: bool,
    problems: Vec<MetadataProblem>,
}

impl MetadataFiles {
    pub(super) fn run(self, output: Output) -> Result<(), Failure> {
        let problems = metadata::validate(&self.server, &self.package, self.registry.as_deref());
        let report = Report { valid: problems.is_empty(), problems };
        output.show(&report, |Report { valid, problems }| {
            let lines: String = problems.iter().map(|problem| format!("{problem}\n")).collect();
            if *valid {
                "The metadata is valid.".into()
            } else {
                lines + &counted(problems.len(), "problem.", "problems.")
            }
        })?;
        if report.valid { Ok(()) } else { Err(Failure::Reported) }
    }
}
