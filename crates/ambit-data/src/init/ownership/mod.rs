//! Decides how each table's rows find their tenant.

mod conditions;
mod members;
mod model;
mod parent;
mod resolve;
mod withheld;

pub(super) use self::{
    model::{Basis, Doubt, Ownership, Ownerships, WithheldReason},
    resolve::resolve,
    withheld::Advice,
};
