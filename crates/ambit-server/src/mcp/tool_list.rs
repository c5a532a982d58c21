//! A caller's MCP tool list, and noticing when a reload changes it.

use std::sync::Arc;

use ambit_core::{Caller, Digest};
use ambit_engine::{Engine, Snapshot, ToolListing};
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::json;
use tokio::sync::watch;

use super::agent;

pub(super) fn list(snapshot: &Snapshot, caller: &Caller) -> Vec<Tool> {
    let agents =
        snapshot.agents.values().filter(|agent| agent.admits(caller)).filter_map(|agent| agent.as_tool());
    snapshot.catalog(caller).tools.iter().map(tool).chain(agents.map(agent::listing)).collect()
}

pub(super) fn tool(listing: &ToolListing<'_>) -> Tool {
    let hints = listing.annotations;
    let annotations = ToolAnnotations::new()
        .read_only(hints.read_only_hint)
        .destructive(hints.destructive_hint)
        .idempotent(hints.idempotent_hint)
        .open_world(hints.open_world_hint);
    Tool::new(listing.name.to_owned(), listing.description.to_owned(), listing.input_schema.clone())
        .with_title(listing.title)
        .with_raw_output_schema(listing.output_schema.clone())
        .with_annotations(annotations)
}

/// Ignores reloads that leave this caller's list alone, so that callers learn nothing about each other's tools.
pub(super) struct ToolListWatcher {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    caller: Caller,
    last_seen: Option<Digest>,
}

impl ToolListWatcher {
    pub(super) fn new(engine: &Engine, caller: Caller) -> Self {
        let mut watcher = Self { snapshots: engine.watch_snapshots(), caller, last_seen: None };
        watcher.last_seen = watcher.current();
        watcher
    }

    /// Waits for the next change. Returns `false` if none can come, as after the caller's key was removed.
    pub(super) async fn changed(&mut self) -> bool {
        while self.last_seen.is_some() && self.snapshots.changed().await.is_ok() {
            let current = self.current();
            if std::mem::replace(&mut self.last_seen, current) != current {
                return true;
            }
        }
        false
    }

    fn current(&mut self) -> Option<Digest> {
        let snapshot = self.snapshots.borrow_and_update().clone();
        let caller = snapshot.api_keys.confirm(&self.caller).ok()?;
        Some(Digest::of_json(json!(list(&snapshot, &caller))))
    }
}
