//! Conversations. Each message starts one run, and a conversation's history is read back from those runs.

pub(crate) mod manage;
pub(crate) mod messages;
