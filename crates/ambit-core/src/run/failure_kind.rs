//! The ways in which a call or a run ends without a result, as people tell them apart.

use super::approval::{APPROVAL_EXPIRED, APPROVAL_REJECTED};
use crate::error::Reason;

/// A run of any of these kinds has the status `failed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::Display, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    Rejected,
    Expired,
    Stale,
    Denied,
    /// Any other reason.
    Error,
}

impl FailureKind {
    /// Every reason that is not of the kind [`Self::Error`].
    pub const REASONS: [(Reason, Self); 5] = [
        (APPROVAL_REJECTED, Self::Rejected),
        (APPROVAL_EXPIRED, Self::Expired),
        (Reason::STALE_PREVIEW, Self::Stale),
        (Reason::POLICY_DENIED, Self::Denied),
        (Reason::SCOPE_MISSING, Self::Denied),
    ];

    pub fn of(reason: &Reason) -> Self {
        Self::REASONS.into_iter().find(|(known, _)| known == reason).map_or(Self::Error, |(_, kind)| kind)
    }

    /// Whether a person said no, or nobody said yes in time. Nothing has gone wrong then.
    pub fn is_unapproved(self) -> bool {
        matches!(self, Self::Rejected | Self::Expired)
    }
}
