//! The hash chain over a run's events.

use crate::{digest::Digest, names::RunId};

/// The head of a run's hash chain. It covers the run's id and the stored bytes of every event, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chain(Digest);

impl Chain {
    pub fn start(run: &RunId) -> Self {
        Self(Digest::of(&[b"ambit.run.v1:", run.as_str().as_bytes()]))
    }

    #[must_use]
    pub fn link(self, event: &str) -> Self {
        Self(Digest::of(&[self.0.as_bytes(), event.as_bytes()]))
    }

    pub fn head(self) -> Digest {
        self.0
    }
}
