//! Has concurrent calls go through each stage together: all are authorized, then all are executed, and so on.
//!
//! The code of a whole call is larger than a processor's cache. If calls ran one after the other, each would have to
//! fetch all of that code again. A stage does fit, so only the first call in it pays for that.

use std::{future::poll_fn, mem, task::Poll};

use super::admission::Admission;

/// With less work under way, too few calls would share a stage to make up for the pauses.
const MANY_TASKS: usize = 8;

impl Admission {
    /// Lets the requests that have already arrived catch up with this one.
    pub(crate) async fn gather_requests(&self) {
        if self.work.len() >= MANY_TASKS {
            tokio::task::yield_now().await;
        }
    }

    /// Goes to the end of this thread's queue. Unlike `yield_now`, it does not wait for the sockets to be polled.
    pub(crate) async fn end_stage(&self) {
        let mut must_yield = self.work.len() >= MANY_TASKS;
        poll_fn(|context| {
            if !mem::take(&mut must_yield) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}
