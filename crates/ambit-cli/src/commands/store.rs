//! `ambit store copy`: moves a journal from SQLite to PostgreSQL.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use ambit_core::text::counted;
use ambit_host::{Config, SetupError, StoreUrl};
use ambit_store::CopyReport;
use clap::Subcommand;
use serde::Serialize;

use super::{audit::Damaged, context::Context};
use crate::failure::Failure;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub(crate) enum Store {
    /// Copy every run and verify it. Running it again copies only what is missing
    Copy {
        /// Such as sqlite:.ambit/journal.db
        from: String,
        /// Such as postgres://ambit@db.example.com/ambit
        to: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    complete: bool,
    runs: u64,
    already_present: u64,
    source_changed: bool,
    damaged: Vec<Damaged>,
}

impl Store {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let Self::Copy { from, to } = self;
        let url = |text: String| StoreUrl::try_from(text).map_err(Failure::usage);
        let (StoreUrl::Sqlite(from), StoreUrl::Postgres(to)) = (url(from)?, url(to)?) else {
            return Err(Failure::usage("a journal is copied from `sqlite:PATH` to a `postgres://` URL"));
        };
        let config = match Config::read(&context.config) {
            Err(SetupError::NoConfig(_)) => Config::parse("", &context.config),
            read => read,
        }?;
        config.check_store()?;
        let shown = Cell::new(None::<Instant>);
        let progress = |CopyReport { runs, total, .. }: &CopyReport| {
            if shown.get().is_none_or(|at| at.elapsed() >= PROGRESS_EVERY) {
                shown.set(Some(Instant::now()));
                eprintln!("{runs} of {total} runs");
            }
        };
        let CopyReport { runs, present, damaged, is_stale, .. } =
            Box::pin(config.copy_journal(&from, &to, progress)).await?;
        let complete = damaged.is_empty() && !is_stale;
        let damaged = damaged.into_iter().map(Damaged::from).collect();
        let report = Report { complete, runs, already_present: present, source_changed: is_stale, damaged };
        context.output.show(&report, describe)?;
        if complete { Ok(()) } else { Err(Failure::Reported) }
    }
}

fn describe(Report { runs, already_present, source_changed, damaged, .. }: &Report) -> String {
    let runs = counted(*runs as usize, "run", "runs");
    let verdict = match (damaged.len(), source_changed) {
        (_, true) => {
            "The source is in use, and has changed meanwhile. Stop whatever uses it, and copy again.".into()
        }
        (0, _) => format!(
            "Verified {runs} in PostgreSQL, of which {already_present} were there already.\n\
             Set `store.url`, keep the host key, and do not use the SQLite journal again: each would carry out the same approvals."
        ),
        (count, _) => format!("Damaged: {count} of {runs}. The others are copied and verified."),
    };
    damaged.iter().map(ToString::to_string).chain([verdict]).collect()
}
