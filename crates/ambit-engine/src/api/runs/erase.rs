//! Erasing runs on request.

use std::time::Duration;

use ambit_core::{Error, RunId, TenantId, UserId};
use ambit_store::Owner;

use super::read::Runs;
use crate::{
    records::{
        reader::NOT_ENDED,
        run_view::RunView,
        viewer::{Permission, Viewer},
    },
    run::erase::{Erasure, erase_all, erase_ended_run, erase_older_than},
};

impl Runs<'_> {
    /// Erasing a run again changes nothing.
    pub async fn erase(self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let run = self.0.reader.open(viewer, id, Permission::ResolveOrErase).await?;
        if !run.state.status().has_ended() {
            return Err(Error::new(
                NOT_ENDED,
                "This run has not ended, and needs its payloads. Cancel it first.",
            ));
        }
        erase_ended_run(&self.0.ledger, run).await?;
        self.get(viewer, id).await
    }

    /// Only for the host: it checks no permission.
    pub async fn erase_user(self, tenant: Option<&TenantId>, user: &UserId) -> Result<Erasure, Error> {
        erase_all(&self.0.ledger, Owner::User(tenant, user), None).await
    }

    /// Only for the host: it checks no permission.
    pub async fn erase_older_than(self, age: Duration) -> Result<Erasure, Error> {
        erase_older_than(&self.0.ledger, age).await
    }
}
