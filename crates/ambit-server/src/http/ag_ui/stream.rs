//! Follows the runs that a request has started or continued, one after the other, and produces their AG-UI events.

use std::collections::VecDeque;

use ambit_core::{Caller, Error, run::Status};
use ambit_engine::{Engine, Exchange, FollowOptions, Update, Viewer};
use futures_util::{TryStreamExt, stream::BoxStream};
use serde_json::Value;

use super::thread::{RunCursor, Thread};

pub(super) struct EventStream {
    pub(super) engine: Engine,
    pub(super) caller: Caller,
    pub(super) thread: Thread,
    /// The runs that are still to be followed.
    pub(super) cursors: VecDeque<RunCursor>,
    /// The updates of the first run in `cursors`, once it is being followed.
    pub(super) updates: Option<BoxStream<'static, Result<Update, Error>>>,
    /// The runs that have been followed until they ended or waited.
    pub(super) followed: Vec<Exchange>,
    pub(super) dismissed_approvals: Vec<String>,
    /// Set if the client will never send a tool's result, so that a run which waits for one must be cancelled.
    pub(super) expects_no_results: bool,
    pub(super) is_finished: bool,
}

impl EventStream {
    pub(super) async fn next_batch(mut self) -> Result<Option<(Vec<Value>, Self)>, Error> {
        while self.thread.events.is_empty() && !self.is_finished {
            match (self.cursors.front_mut(), &mut self.updates) {
                (None, _) => self.finish().await?,
                (Some(cursor), None) => {
                    let options =
                        FollowOptions { from: cursor.events, with_text: true, stops_at_a_wait: true };
                    let viewer = Viewer::Caller(&self.caller);
                    self.updates = Some(self.engine.runs().follow(viewer, &cursor.run, options).await?);
                }
                (Some(cursor), Some(updates)) => match updates.try_next().await? {
                    Some(update) => self.thread.apply_update(update, cursor),
                    None => {
                        let conversations = self.engine.conversations();
                        let latest =
                            conversations.exchange(&self.caller, &self.thread.id, &cursor.run).await?;
                        self.updates = None;
                        // If someone has continued the run in the meantime, it is followed again.
                        if latest.as_ref().is_none_or(|latest| latest.run.event_types.len() <= cursor.events)
                        {
                            self.followed.extend(latest);
                            self.cursors.pop_front();
                        }
                    }
                },
            }
        }
        let events = std::mem::take(&mut self.thread.events);
        Ok((!events.is_empty()).then_some((events, self)))
    }

    async fn finish(&mut self) -> Result<(), Error> {
        self.thread.finish(&self.followed, &self.caller, &self.dismissed_approvals);
        for Exchange { run, .. } in &self.followed {
            if self.expects_no_results && run.status == Status::WaitingForInput {
                self.engine.runs().cancel(Viewer::Caller(&self.caller), &run.run_id).await?;
            }
        }
        self.is_finished = true;
        Ok(())
    }
}
