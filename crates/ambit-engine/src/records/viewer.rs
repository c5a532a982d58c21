//! Who is looking at a run, and what they may do with it.

use ambit_core::{Caller, Error, ErrorCode, Reason};
use ambit_store::{Ledger, Owner, Run};
use serde::{Serialize, Serializer};

use crate::limits::fair_semaphore::ShareOwner;

const OPERATOR: &str = "operator";
const AUDITOR: &str = "auditor";
const NOT_PERMITTED: Reason = Reason::new(ErrorCode::Forbidden, "not_permitted");

#[derive(Debug, Clone, Copy)]
pub enum Viewer<'a> {
    /// Whoever runs the process. They hold the host key, and so may do anything.
    Host,
    Caller(&'a Caller),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Permission {
    Read,
    Answer,
    CancelOrUndo,
    ResolveOrErase,
}

impl<'a> Viewer<'a> {
    pub(crate) fn share_owner(self) -> ShareOwner {
        if let Self::Caller(caller) = self { caller.into() } else { ShareOwner::Host }
    }

    /// Whose runs the viewer has this permission on.
    pub(crate) fn scope(self, permission: Permission) -> Result<Owner<'a>, Error> {
        let Self::Caller(caller) = self else { return Ok(Owner::Anyone) };
        let covers_tenant = match permission {
            Permission::Read => caller.has_role(OPERATOR) || caller.has_role(AUDITOR),
            Permission::CancelOrUndo | Permission::ResolveOrErase => caller.has_role(OPERATOR),
            Permission::Answer => false,
        };
        match caller.tenant() {
            Some(tenant) if covers_tenant => Ok(Owner::Tenant(tenant)),
            _ if permission == Permission::ResolveOrErase && !covers_tenant => Err(not_permitted()),
            tenant => Ok(Owner::User(tenant, caller.user())),
        }
    }
}

/// The payload that records who did something.
impl Serialize for Viewer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Host => serializer.serialize_str("host"),
            Self::Caller(caller) => caller.identity().serialize(serializer),
        }
    }
}

/// Whether this caller started the run.
pub(crate) fn is_requester(ledger: &Ledger, caller: &Caller, run: &Run) -> bool {
    ledger.belongs_to(run, Owner::User(caller.tenant(), caller.user()))
}

pub(crate) fn not_permitted() -> Error {
    let message = "Only a run's own user answers it; they or an `operator` cancel or undo it; and only an `operator` resolves or erases it.";
    Error::new(NOT_PERMITTED, message)
}
