//! Many runs at once: a page of them, or a count of their calls.

use ambit_core::{
    Error, RunId, UserId,
    run::{EventKind, Status},
};
use ambit_store::Subset;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{History, Right, RunView, Viewer, not_permitted, page_size};
use crate::ids::first_run_id_at;

/// A page ends after so many runs, also if few of them match.
const MAX_SCANNED: usize = 1000;

#[derive(Debug, Default)]
pub struct Page {
    pub limit: Option<usize>,
    pub cursor: Option<RunId>,
    pub query: RunQuery,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunPage {
    pub runs: Vec<RunView>,
    /// Those that are damaged, or need a host key that this process lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<RunId>,
    pub next_cursor: Option<RunId>,
}

/// Each part that is given must hold.
#[derive(Debug, Default)]
pub struct RunQuery {
    pub status: Option<Status>,
    pub agent: Option<String>,
    /// That of a direct call.
    pub tool: Option<String>,
    pub user: Option<UserId>,
}

impl RunQuery {
    fn admits(&self, run: &RunView) -> bool {
        self.status.is_none_or(|status| status == run.status)
            && self
                .agent
                .as_ref()
                .is_none_or(|wanted| run.agent.as_ref().is_some_and(|agent| agent.as_str() == wanted))
            && (self.tool.is_none() || self.tool == run.tool)
            && (self.user.is_none() || self.user == run.user)
    }
}

/// The calls of one hour.
#[derive(Debug, Clone, Copy)]
pub struct Activity {
    pub from: Timestamp,
    pub calls: u32,
    pub denials: u32,
    pub failures: u32,
}

impl History {
    /// Newest first.
    pub async fn list(
        &self,
        viewer: Viewer<'_>,
        Page { limit, cursor, query }: Page,
    ) -> Result<RunPage, Error> {
        let (limit, owner) = (page_size(limit), viewer.reach(Right::Read).ok_or_else(not_permitted)?);
        let _slot = self.read_slot(viewer).await;
        let (mut page, mut ids) = (
            RunPage::default(),
            self.ledger.list(owner, Subset::All, cursor, MAX_SCANNED + 1).await?.into_iter(),
        );
        for id in ids.by_ref().take(MAX_SCANNED) {
            let run = self.load_or_note(&id, &mut page.unreadable).await?.map(|run| self.view(viewer, &run));
            page.runs.extend(run.filter(|run| query.admits(run)));
            page.next_cursor = Some(id);
            if page.runs.len() + page.unreadable.len() == limit {
                break;
            }
        }
        Ok(RunPage { next_cursor: page.next_cursor.filter(|_| ids.len() > 0), ..page })
    }

    /// The last hours, oldest first, over the newest runs that the viewer may read. Also says whether those were all.
    pub async fn activity(&self, viewer: Viewer<'_>, hours: u8) -> Result<(Vec<Activity>, bool), Error> {
        const HOUR: SignedDuration = SignedDuration::from_hours(1);
        let _slot = self.read_slot(viewer).await;
        let this_hour =
            Timestamp::from_second(self.ledger.now().as_second() / HOUR.as_secs() * HOUR.as_secs())
                .map_err(Error::internal)?;
        let hour =
            |ago: u8| Activity { from: this_hour - HOUR * i32::from(ago), calls: 0, denials: 0, failures: 0 };
        let mut counts = Vec::from_iter((0..hours).rev().map(hour));
        let mut ids = self
            .ledger
            .list(viewer.reach(Right::Read).ok_or_else(not_permitted)?, Subset::All, None, MAX_SCANNED + 1)
            .await?;
        let first = first_run_id_at(counts.first().map_or(this_hour, |first| first.from));
        ids.retain(|id| *id >= first);
        for id in ids.iter().take(MAX_SCANNED) {
            for event in self.load_or_note(id, &mut Vec::new()).await?.iter().flat_map(|run| &run.events) {
                let Some(hour) = counts.iter_mut().rfind(|hour| hour.from <= event.at) else { continue };
                match event.kind {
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
