//! `read_only` and `[approvals]`.

use std::{num::NonZeroU32, time::Duration};

use ambit_engine::Writes;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Config;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ApprovalSpec {
    expires_s: Option<NonZeroU32>,
    /// Serves tools of the risk R5.
    pub(crate) allow_critical: bool,
}

impl Config {
    /// The flag can turn writes off, and never on.
    pub fn or_read_only(mut self, read_only: bool) -> Self {
        self.settings.read_only |= read_only;
        self
    }

    pub(crate) fn writes(&self) -> Writes {
        let time = self.settings.approvals.expires_s.map(|seconds| Duration::from_secs(seconds.get().into()));
        Writes {
            read_only: self.settings.read_only,
            approval_time: time.unwrap_or(Writes::default().approval_time),
        }
    }
}
