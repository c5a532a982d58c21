//! Writes rows, on any engine. A preview and a write make the same checks, and the write repeats them inside its own
//! transaction. Start at `set.rs`.

mod access;
mod batch;
mod cascade;
mod encode;
mod find;
mod inspect;
mod new_identity;
mod orphans;
mod output;
mod ownership;
mod parents;
mod perform;
mod preview;
mod row;
mod set;
mod steps;
mod transaction;
mod verify;
mod viewer;

pub(crate) use self::{
    preview::WritePreview,
    set::Writer,
    transaction::{RawRows, Transaction, WrittenColumn},
};
