//! An approval, as the API returns it.

use std::collections::{BTreeSet, HashSet};

use ambit_core::{
    Audience, Caller, Error, ErrorCode, Identity, Reason, Role, RuleName, RunId, TenantId, UserId,
    policy::Approver,
    run::{ApprovalId, ApprovalStatus, CallId, CallKind, EventKind},
    text::quoted,
};
use ambit_store::{Ledger, Run};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    approval_outcome::ApprovalOutcome,
    payloads::{ApprovalPreview, Origin},
    viewer::Viewer,
};
use crate::definitions::{
    lazy_json::LazyJson,
    preview::{Preview, RestrictedField},
    snapshot::Snapshot,
};

/// The tool with which a caller checks on their own approval.
pub const STATUS_TOOL: &str = "approval_status";
pub(crate) const UNKNOWN_APPROVAL: Reason = Reason::new(ErrorCode::NotFound, "unknown_approval");

/// Its JSON also has its [description](Self::description).
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase", remote = "Self")]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub run_id: RunId,
    pub status: ApprovalStatus,
    #[serde(flatten)]
    pub outcome: ApprovalOutcome,
    pub tool: String,
    /// A call that only reads can wait too, as when it sends something outside.
    pub writes: bool,
    /// The run whose write this call reverses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<RunId>,
    pub tenant: Option<TenantId>,
    pub requester: Option<UserId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requester_name: Option<String>,
    #[serde(flatten)]
    pub origin: Origin,
    /// The viewer's roles hide the request and the reason, which may repeat anything that their run has read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reason_hidden: bool,
    pub preview: LazyJson<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoable: Option<bool>,
    /// How many fields of the preview the viewer's roles hide.
    pub hidden: usize,
    /// How many of those it writes.
    #[serde(skip)]
    pub(super) hidden_written: usize,
    /// The viewer may not see its rows, so the preview is left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rows_hidden: bool,
    /// Who can still give an approval that is missing.
    pub approvers: Vec<Approver>,
    pub rules: Vec<RuleView>,
    /// In the order in which they were made.
    pub decisions: Vec<DecisionView>,
    pub requested_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    pub(crate) restricted: Vec<RestrictedField>,
    /// See [`ApprovalPreview::rows`].
    #[serde(skip)]
    rows: Audience,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DecisionView {
    pub user: UserId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default)]
    pub approved: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// It has a comment, which the viewer's roles hide.
    #[serde(rename = "commentHidden", default, skip_serializing_if = "std::ops::Not::not")]
    pub comment_hidden: bool,
    #[serde(default, skip_serializing)]
    pub(super) roles: BTreeSet<Role>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RuleView {
    pub name: RuleName,
    pub approvers: Vec<Approver>,
    pub approved: bool,
}

impl RuleView {
    pub fn who(&self) -> String {
        let names = self.approvers.iter().map(|approver| {
            if let Approver::Role(role) = approver { role.as_str() } else { "the requester" }
        });
        Vec::from_iter(names).join(" or ")
    }
}

impl ApprovalView {
    pub(crate) fn of(run: &Run, call: CallId) -> Option<Self> {
        let held = run.state.calls().get(call.0)?;
        let accepted = run.state.acceptance();
        let hold = held.hold.as_deref()?;
        let ApprovalPreview { preview, restricted, rows, reason, undoable } =
            run.payload(hold.preview).unwrap_or_default();
        let status = hold.status_at(run.now());
        let requester = run.payload::<Identity>(accepted.caller);
        let decisions = run.events.iter().filter_map(|event| match event.kind {
            EventKind::ApprovalRecorded { call: decided, approved, by, .. } if decided == call => {
                Some(DecisionView { approved, ..run.payload(by)? })
            }
            _ => None,
        });
        let rules = hold.requirements.iter().map(|required| RuleView {
            name: required.rule.clone(),
            approvers: required.approvers.clone(),
            approved: hold.is_met(required),
        });
        let mut view = Self {
            id: ApprovalId { run: run.id.clone(), call },
            run_id: run.id.clone(),
            status,
            outcome: ApprovalOutcome::of(run, held, status),
            tool: held.tool.as_ref()?.id.name().into(),
            writes: held.kind == CallKind::Write,
            undoes: run.state.reversal().map(|reversal| reversal.of.clone()),
            tenant: accepted.tenant.clone(),
            requester_name: requester.as_ref().and_then(|identity| identity.name.clone()),
            requester: requester.map(|identity| identity.user),
            origin: Origin::of(run, call, reason),
            reason_hidden: false,
            undoable,
            decisions: decisions.collect(),
            preview,
            hidden: 0,
            hidden_written: 0,
            rows_hidden: false,
            rows,
            approvers: Vec::new(),
            rules: rules.collect(),
            requested_at: hold.requested_at,
            expires_at: hold.expires_at,
            restricted,
        };
        view.list_approvers();
        Some(view)
    }

    fn list_approvers(&mut self) {
        self.approvers.clear();
        for approver in self.rules.iter().filter(|rule| !rule.approved).flat_map(|rule| &rule.approvers) {
            if !self.approvers.contains(approver) {
                self.approvers.push(approver.clone());
            }
        }
    }

    /// The approval as it was before anyone decided.
    pub(crate) fn undecided(mut self) -> Self {
        self.status = ApprovalStatus::Pending;
        self.outcome = ApprovalOutcome::Waiting;
        self.decisions.clear();
        self.rules.iter_mut().for_each(|rule| rule.approved = false);
        self.list_approvers();
        self
    }

    pub(super) fn seen_by(mut self, viewer: Viewer<'_>) -> Self {
        if let Viewer::Caller(caller) = viewer {
            let is_requester = self.requester.as_ref() == Some(caller.user());
            let hidden = self.restricted.iter().filter(|field| field.is_hidden_from(caller.roles()));
            let hidden = Vec::from_iter(hidden.filter(|field| !(field.is_shown_only && is_requester)));
            if !hidden.is_empty() {
                self.hidden_written += hidden.iter().filter(|field| self.preview.writes(field)).count();
                self.hidden += self.preview.edit(|preview| preview.hide(hidden.into_iter()));
            }
        }
        self
    }

    /// Whether it previews rows, and this viewer may see only some rows of their entities, or could at the time.
    pub(crate) fn may_hide_rows_from(&self, viewer: &Caller, snapshot: &Snapshot) -> bool {
        let tool = snapshot.registry.get(&self.tool);
        let mut of_any_entity =
            tool.iter().flat_map(|tool| tool.restricted_rows.values()).chain([&self.rows]);
        if self.requester.as_ref() == Some(viewer.user())
            || of_any_entity.all(|audience| audience.includes(viewer.roles()))
            || self.preview.rows().is_empty()
        {
            return false;
        }
        let cascaded = self.preview.cascade().iter().filter_map(|rows| rows.entity.as_ref());
        let entities =
            HashSet::<_>::from_iter(self.preview.rows().iter().map(|row| &row.entity).chain(cascaded));
        let now = tool.map(|tool| tool.row_audience(entities)).unwrap_or_default();
        !Audience::of_all([&now, &self.rows]).includes(viewer.roles())
    }

    pub(crate) fn without_rows(self) -> Self {
        Self {
            preview: LazyJson::default(),
            rows_hidden: true,
            restricted: Vec::new(),
            ..self.without_free_text(|_| true)
        }
    }

    /// Leaves out what the requester and models wrote, a failure's own message, and the comments of the deciders who
    /// may know more than the viewer.
    pub(super) fn without_free_text(mut self, knows_more: impl Fn(&DecisionView) -> bool) -> Self {
        self.reason_hidden |= self.origin.request.take().or(self.origin.reason.take()).is_some();
        for decision in &mut self.decisions {
            if self.requester.as_ref() == Some(&decision.user) || knows_more(decision) {
                decision.comment_hidden |= decision.comment.take().is_some();
            }
        }
        if let ApprovalOutcome::Failed { error } = &mut self.outcome {
            *error = Error::new(error.reason().clone(), "Your roles hide the cause.");
        }
        self
    }

    /// Whether this caller could give an approval that is still missing. They must be of the approval's tenant.
    pub fn is_wanted_from(&self, caller: &Caller) -> bool {
        let is_requester = self.requester.as_ref() == Some(caller.user());
        self.approvers.iter().any(|approver| approver.admits(caller, is_requester))
    }

    /// Who must still decide, in words: each rule's alternatives.
    pub fn awaited(&self) -> String {
        let unmet = self.rules.iter().filter(|rule| !rule.approved);
        Vec::from_iter(unmet.map(RuleView::who)).join(", and for ")
    }

    /// Whether the requester's own approval would be enough.
    pub fn needs_only_requester(&self) -> bool {
        self.rules.iter().all(|rule| rule.approved || rule.approvers.contains(&Approver::Requester))
    }
}

/// Loads an approval and its run. One of another tenant gives the same error as one that does not exist.
pub(crate) async fn load_approval(
    ledger: &Ledger,
    caller: &Caller,
    typed: &str,
) -> Result<(Run, ApprovalView), Error> {
    let found = find_approval(ledger, typed).await?;
    Some(found)
        .filter(|(_, approval)| approval.tenant.as_ref() == caller.tenant())
        .ok_or_else(|| unknown_approval(typed))
}

/// Like [`load_approval`], for the host.
pub(crate) async fn find_approval(ledger: &Ledger, typed: &str) -> Result<(Run, ApprovalView), Error> {
    let unknown = || unknown_approval(typed);
    let id: ApprovalId = typed.parse().map_err(|()| unknown())?;
    let run = ledger.load(&id.run).await?.ok_or_else(unknown)?;
    let approval = ApprovalView::of(&run, id.call).ok_or_else(unknown)?;
    Ok((run, approval))
}

pub(crate) fn unknown_approval(typed: &str) -> Error {
    Error::new(UNKNOWN_APPROVAL, format!("There is no approval {} that this caller may see.", quoted(typed)))
}
