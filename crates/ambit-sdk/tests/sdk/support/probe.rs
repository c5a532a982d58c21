//! A capability that shows what reaches a tool.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use ambit::{Call, Capability, Error, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::eventually;

#[derive(Clone)]
pub(crate) struct Probe(Arc<Holds>);

struct Holds {
    begun: AtomicUsize,
    stopped: AtomicUsize,
    release: Semaphore,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Tree {
    name: String,
    #[serde(default)]
    children: Vec<Tree>,
}

async fn whoami((): (), call: Call<Probe>) -> Result<Value, Error> {
    let caller = call.caller();
    Ok(json!({
        "user": caller.user(),
        "tenant": caller.tenant(),
        "roles": caller.roles(),
        "scopes": caller.scopes(),
        "attributes": caller.attributes(),
        "zone": caller.time_zone().iana_name(),
        "requestId": call.request_id(),
    }))
}

/// Runs until it is released or told to stop.
async fn hold((): (), call: Call<Probe>) -> Result<bool, Error> {
    let Holds { begun, stopped, release } = &*call.services().0;
    begun.fetch_add(1, SeqCst);
    let released = call.stop().guard(release.acquire()).await;
    released.map(|_| true).inspect_err(|_| _ = stopped.fetch_add(1, SeqCst))
}

async fn explode((): (), _: Call<Probe>) -> Result<(), Error> {
    panic!("a private detail")
}

impl Probe {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Holds { begun: 0.into(), stopped: 0.into(), release: Semaphore::new(0) }))
    }

    pub(crate) fn capability(&self) -> Capability<Self> {
        let probe = self.clone();
        let echo = async |tree: Tree, _| Ok(tree);
        Capability::with_services("probe", "1.2.3", async |()| Ok(probe))
            .instructions("Probe with care.")
            .tool(Tool::new("probe.whoami@1", Risk::R1, "The caller.", whoami))
            .tool(Tool::new("probe.hold@1", Risk::R0, "Waits.", hold))
            .tool(
                Tool::new("probe.hurry@1", Risk::R0, "Waits briefly.", hold)
                    .timeout(Duration::from_millis(50)),
            )
            .tool(Tool::new("probe.explode@1", Risk::R0, "Panics.", explode))
            .tool(Tool::new("probe.echo@1", Risk::R0, "Echoes a tree.", echo))
            .tool(Tool::new("probe.note@1", Risk::R2, "Writes.", async |(), _| Ok(())))
            .tool(
                Tool::new("probe.ledger@1", Risk::R1, "Needs a scope.", whoami).require_scope("ledger:read"),
            )
    }

    /// Lets every held call end, later ones too.
    pub(crate) fn release(&self) {
        self.0.release.add_permits(1);
    }

    pub(crate) fn stopped(&self) -> usize {
        self.0.stopped.load(SeqCst)
    }

    pub(crate) async fn until_begun(&self, calls: usize) {
        eventually(async || self.0.begun.load(SeqCst) == calls).await;
    }

    pub(crate) async fn until_stopped(&self, calls: usize) {
        eventually(async || self.stopped() == calls).await;
    }
}
