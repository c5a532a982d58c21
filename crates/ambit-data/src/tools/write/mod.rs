//! The tools that write rows.

mod action;
mod change_set;
mod preview;
mod single;
mod wording;

pub(crate) use self::{action::write_implementation, single::RowWriteRequest};
pub(super) use self::{change_set::ChangeSetTool, single::WriteTool};
