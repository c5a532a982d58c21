//! A call that waits for approval.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{CallId, PayloadDigest};
use crate::{
    caller::Caller,
    error::{ErrorCode, Reason},
    names::{RuleName, RunId},
    policy::Requirement,
};

pub const APPROVAL_EXPIRED: Reason = Reason::new(ErrorCode::Conflict, "approval_expired");
pub const APPROVAL_REJECTED: Reason = Reason::new(ErrorCode::Forbidden, "approval_rejected");

/// The id consists of the run and the call, so finding an approval needs no index. Knowing an id grants no access.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApprovalId {
    pub run: RunId,
    pub call: CallId,
}

impl fmt::Display for ApprovalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "apr_{}_{}", self.run.as_str().trim_start_matches("run_"), self.call.0)
    }
}

impl Serialize for ApprovalId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for ApprovalId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (run, call) = text.trim().strip_prefix("apr_").and_then(|rest| rest.split_once('_')).ok_or(())?;
        Ok(Self {
            run: format!("run_{run}").parse().map_err(drop)?,
            call: CallId(call.parse().map_err(drop)?),
        })
    }
}

/// Where an approval stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalStatus {
    /// Some rule still lacks its approver.
    Pending,
    /// Every rule has had its approver.
    Approved,
    /// An approver said no.
    Rejected,
    /// Its time ran out.
    Expired,
    /// Its run ended first.
    Withdrawn,
}

impl fmt::Display for ApprovalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The state of one call's approval.
#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    pub requested_at: Timestamp,
    pub expires_at: Timestamp,
    pub requirements: Vec<Requirement>,
    pub preview: PayloadDigest,
    /// The canonical arguments and the state that the preview showed.
    pub basis: PayloadDigest,
    /// Who has decided, in order.
    pub deciders: Vec<PayloadDigest>,
    pub(super) met: Vec<RuleName>,
    pub(super) status: ApprovalStatus,
}

impl Hold {
    /// The recorded status. [`Self::status_at`] also takes expiry into account.
    pub fn status(&self) -> ApprovalStatus {
        self.status
    }

    pub fn status_at(&self, now: Timestamp) -> ApprovalStatus {
        if self.status == ApprovalStatus::Pending && now >= self.expires_at {
            ApprovalStatus::Expired
        } else {
            self.status
        }
    }

    pub fn is_met(&self, requirement: &Requirement) -> bool {
        self.met.contains(&requirement.rule)
    }

    /// The requirements that this caller of the run's tenant could meet.
    pub fn within_power(&self, caller: &Caller, is_requester: bool) -> impl Iterator<Item = &Requirement> {
        self.requirements.iter().filter(move |requirement| {
            requirement.approvers.iter().any(|approver| approver.admits(caller, is_requester))
        })
    }

    pub(super) fn decide(&mut self, rules: Vec<RuleName>, approved: bool, by: PayloadDigest) {
        self.deciders.push(by);
        if !approved {
            self.status = ApprovalStatus::Rejected;
            return;
        }
        self.met.extend(rules);
        if self.requirements.iter().all(|requirement| self.is_met(requirement)) {
            self.status = ApprovalStatus::Approved;
        }
    }

    pub(super) fn close(&mut self, status: ApprovalStatus) {
        if self.status == ApprovalStatus::Pending {
            self.status = status;
        }
    }
}
