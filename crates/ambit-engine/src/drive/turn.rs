//! Waiting for a run's turn: behind the earlier messages of its conversation, and then for a slot.

use std::time::Duration;

use ambit_core::run::EventKind;
use ambit_store::StoreError;

use super::Driver;
use crate::{Slot, conversation::Remark};

const PAUSE_BEFORE_LEAVING: Duration = Duration::from_secs(1);

impl Driver {
    /// `false` if the run has been left for a later driver.
    pub(super) async fn take_turn(&self, place: &mut Option<Slot>) -> Result<bool, StoreError> {
        let run = self.run.lock().await;
        let remark = run.state.turns().is_empty().then(|| Remark::of(&run)).flatten();
        drop(run);
        let ahead = match remark {
            Some(remark) if remark.position > 0 => self.engine.ahead_of(&remark, &self.caller).await?,
            _ => Vec::new(),
        };
        if ahead.is_empty() && !place.as_ref().is_some_and(Slot::is_waiting) {
            return Ok(true);
        }
        if !ahead.is_empty() {
            // One of those runs may need this slot.
            *place = None;
            let waited = self.until_draining(&self.stop, self.engine.wait_for_all(ahead)).await;
            *place = waited.and_then(|waited| {
                waited.and_then(|()| self.engine.admission().place_for_run(&self.caller)).ok()
            });
        }
        match place {
            Some(place) => self.until_draining(&self.stop, place.turn()).await,
            None => self.until_draining(&self.stop, tokio::time::sleep(PAUSE_BEFORE_LEAVING)).await,
        };
        let mut run = self.run.lock().await;
        // This keeps the wait out of its active time.
        run.take_over(Some(self.engine.gate().policy().digest()))?;
        if place.is_some() || run.state.is_cancelling() {
            return Ok(true);
        }
        run.record(EventKind::RunSuspended)?;
        run.commit().await.map(|()| false)
    }
}
