//! Lists runs, and counts their calls by the hour.

use ambit_core::{
    Error, RunId,
    run::{EventKind, FailureKind},
};
use ambit_store::{RunFilter, Subset};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{read::Runs, search::RunQuery};
use crate::{
    records::{
        ids::first_run_id_at,
        reader::page_size,
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    runtime::Runtime,
};

/// The most runs that one page or one chart reads.
const MAX_SCANNED: usize = 1000;

#[derive(Debug, Default)]
pub struct RunListRequest {
    pub limit: Option<usize>,
    pub cursor: Option<RunId>,
    pub query: RunQuery,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunPage {
    pub runs: Vec<RunView>,
    /// Runs that are damaged, or need a host key that this process lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<RunId>,
    pub next_cursor: Option<RunId>,
}

/// The calls of one hour.
#[derive(Debug, Clone, Copy)]
pub struct Activity {
    pub from: Timestamp,
    pub calls: u32,
    pub denials: u32,
    pub failures: u32,
}

impl Runs<'_> {
    /// Newest first.
    pub async fn list(
        self,
        viewer: Viewer<'_>,
        RunListRequest { limit, cursor, query }: RunListRequest,
    ) -> Result<RunPage, Error> {
        let Runtime { ledger, reader, .. } = &**self.0;
        let limit = page_size(limit);
        let _permit = reader.permit(viewer).await;
        let zone = if let Viewer::Caller(caller) = viewer { caller.time_zone() } else { &TimeZone::UTC };
        let mut page = RunPage::default();
        let Some(search) = self.search(viewer.scope(Permission::Read)?, zone, query).await? else {
            return Ok(page);
        };
        let mut before = cursor.into_iter().chain(search.filter.before.clone()).min();
        let mut scanned = 0;
        loop {
            let room = limit - page.runs.len() - page.unreadable.len();
            let filter = RunFilter { before: before.clone(), limit: room + 1, ..search.filter.clone() };
            let ids = ledger.journal().list(filter).await?;
            for id in ids.iter().take(room) {
                match reader.load_unless_damaged(id).await? {
                    Some(run) => page.runs.extend(search.admits(&run).then(|| reader.view(viewer, &run))),
                    None => page.unreadable.push(id.clone()),
                }
                before = Some(id.clone());
                scanned += 1;
            }
            if ids.len() <= room {
                return Ok(page);
            }
            if page.runs.len() + page.unreadable.len() == limit || scanned >= MAX_SCANNED {
                return Ok(RunPage { next_cursor: before, ..page });
            }
        }
    }

    /// Counts the calls of the last hours, oldest hour first, over the newest 1,000 runs that the viewer may read.
    /// The flag says whether those were all the runs of these hours.
    pub async fn activity(self, viewer: Viewer<'_>, hours: u8) -> Result<(Vec<Activity>, bool), Error> {
        const HOUR: SignedDuration = SignedDuration::from_hours(1);
        let Runtime { ledger, reader, .. } = &**self.0;
        let _permit = reader.permit(viewer).await;
        let this_hour = Timestamp::from_second(ledger.now().as_second() / HOUR.as_secs() * HOUR.as_secs())
            .map_err(Error::internal)?;
        let hour =
            |ago: u8| Activity { from: this_hour - HOUR * i32::from(ago), calls: 0, denials: 0, failures: 0 };
        let mut counts = Vec::from_iter((0..hours).rev().map(hour));
        let mut ids =
            ledger.list(viewer.scope(Permission::Read)?, Subset::All, None, MAX_SCANNED + 1).await?;
        let first = first_run_id_at(counts.first().map_or(this_hour, |first| first.from));
        ids.retain(|id| *id >= first);
        for id in ids.iter().take(MAX_SCANNED) {
            for event in reader.load_unless_damaged(id).await?.iter().flat_map(|run| &run.events) {
                let Some(hour) = counts.iter_mut().rfind(|hour| hour.from <= event.at) else { continue };
                match &event.kind {
                    EventKind::ToolCallFailed { reason, .. }
                        if FailureKind::of(reason) != FailureKind::Error => {}
                    EventKind::ToolCallRequested { .. } => hour.calls += 1,
                    EventKind::ToolCallDenied { .. } => hour.denials += 1,
                    EventKind::ToolCallFailed { .. } | EventKind::ToolCallUnresolved { .. } => {
                        hour.failures += 1
                    }
                    _ => {}
                }
            }
        }
        Ok((counts, ids.len() <= MAX_SCANNED))
    }
}
