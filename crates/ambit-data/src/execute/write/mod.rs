//! Writes one row, on any engine. A preview and a write make the same checks, and the write repeats them inside its
//! own transaction.

mod access;
mod cascade;
mod inspect;
mod orphans;
mod parents;
mod perform;
mod writer;

use ambit_core::{Error, ErrorCode, Reason};
use ambit_engine::Output;
use serde_json::{Value, json};

pub(crate) use self::{
    inspect::WritePreview,
    writer::{RowWriter, Transaction},
};
use super::failure::{Failure, Result};

impl RowWriter<'_> {
    /// It only reads, so no trigger fires and no id is used up.
    pub(crate) fn preview(&self) -> Result<WritePreview> {
        let inspection = self.inspect()?;
        let columns = Vec::from_iter(inspection.values.keys());
        self.transaction.check_permitted(&self.table.sql_name, self.change.operation, &columns)?;
        Ok(inspection.preview)
    }

    /// It does not commit. `previewed` is the state that the approvers saw, which must still hold.
    pub(crate) fn write(&self, previewed: Option<&Value>) -> Result<Output> {
        match (self.inspect(), previewed) {
            (Ok(inspection), Some(state)) if *state != json!(inspection.preview.state) => {
                Err(stale_preview())
            }
            // The preview passed these checks, so the data has changed since.
            (Err(Failure::Refused(error)), Some(_)) if error.code() != ErrorCode::UpstreamError => {
                Err(stale_preview())
            }
            (inspection, _) => self.perform(inspection?),
        }
    }
}

fn stale_preview() -> Failure {
    let message =
        "The data has changed since it was previewed, so nothing was written. Read it, and propose again.";
    Error::new(Reason::STALE_PREVIEW, message).into()
}
