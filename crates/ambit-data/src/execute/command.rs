//! What a write is asked to do.

use std::sync::Arc;

use crate::plan::{ChangeSet, Invocation};

#[derive(Clone)]
pub enum WriteCommand {
    Rows(Arc<ChangeSet>),
    Operation(Arc<Invocation>),
}
