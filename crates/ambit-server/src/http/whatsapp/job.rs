//! The jobs in WhatsApp's queue. They are stored in the journal, so their serialized names must not change.

use std::time::Duration;

use ambit_core::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inbound::{Message, Sender, Undelivered};

/// How long a job's name is kept to detect duplicates. Meta redelivers a message for up to seven days.
pub(super) const RETENTION: Duration = Duration::from_hours(8 * 24);

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    #[serde(rename = "hear")]
    HandleMessage(Message),
    /// Polls a run that waited after `seen` events, and tells the sender when it has continued.
    #[serde(rename = "follow")]
    PollRun { run: RunId, seen: usize, sender: Sender },
    #[serde(rename = "send")]
    SendMessage { to: Sender, message: Value },
    #[serde(rename = "report")]
    LogUndelivered(Undelivered),
}

pub(super) enum JobOutcome {
    Done,
    RetryAfter(Duration),
}
