//! Approvals, as those who ask for them and those who decide them see them.

mod decide;
mod notify;
mod outcome;
mod status_tool;

use ambit_core::{
    Caller, Error, ErrorCode, Identity, Reason, RuleName, RunId, TenantId, UserId,
    policy::Approver,
    run::{ApprovalId, ApprovalStatus, CallId, Hold},
    text::quoted,
};
use ambit_store::{Owner, Run, Subset};
pub use decide::{APPROVAL_CLOSED, Decided, Decision};
use jiff::Timestamp;
pub use notify::Notifier;
pub use outcome::ApprovalOutcome;
use serde::Serialize;
use serde_json::Value;
pub use status_tool::{STATUS_TOOL, status_capability};

use crate::{History, Private, Shown, Viewer, history::Right};

const UNKNOWN_APPROVAL: Reason = Reason::new(ErrorCode::NotFound, "unknown_approval");
/// A page ends after so many runs, also if the viewer may decide none of them.
const MAX_SCANNED: usize = 1000;
const RUNS_AT_ONCE: usize = 50;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub run_id: RunId,
    pub status: ApprovalStatus,
    pub tool: String,
    /// The run whose write this call reverses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<RunId>,
    pub tenant: Option<TenantId>,
    pub requester: Option<UserId>,
    pub preview: Value,
    /// How many fields of the preview the viewer's roles hide.
    pub hidden: usize,
    /// Those from whom a decision is still wanted.
    pub approvers: Vec<Approver>,
    pub rules: Vec<RuleView>,
    pub requested_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    private: Vec<Private>,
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
        let (held, accepted) = (run.state.calls().get(call.0)?, run.state.acceptance());
        let hold = held.hold.as_deref()?;
        let Shown { preview, private } = run.payload(hold.preview).unwrap_or_default();
        let rules = hold.requirements.iter().map(|required| RuleView {
            name: required.rule.clone(),
            approvers: required.approvers.clone(),
            approved: hold.is_met(required),
        });
        let mut view = Self {
            id: ApprovalId { run: run.id.clone(), call },
            run_id: run.id.clone(),
            status: hold.status_at(run.now()),
            tool: held.tool.as_ref()?.id.name().into(),
            undoes: run.state.reversal().map(|reversal| reversal.of.clone()),
            tenant: accepted.tenant.clone(),
            requester: run.payload::<Identity>(accepted.caller).map(|identity| identity.user),
            preview,
            hidden: 0,
            approvers: Vec::new(),
            rules: rules.collect(),
            requested_at: hold.requested_at,
            expires_at: hold.expires_at,
            private,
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

    /// As it stood before anyone had decided.
    pub(crate) fn undecided(mut self) -> Self {
        self.status = ApprovalStatus::Pending;
        self.rules.iter_mut().for_each(|rule| rule.approved = false);
        self.list_approvers();
        self
    }

    pub(crate) fn seen_by(mut self, viewer: Viewer<'_>) -> Self {
        if let Viewer::Caller(caller) = viewer {
            self.hidden += Shown::conceal(&self.private, &mut self.preview, caller.roles());
        }
        self
    }

    /// Whether this caller of its tenant could meet a rule that still lacks its approver.
    pub fn is_wanted_from(&self, caller: &Caller) -> bool {
        let is_requester = self.requester.as_ref() == Some(caller.user());
        self.approvers.iter().any(|approver| approver.admits(caller, is_requester))
    }

    /// Who must still decide, in words: each rule's alternatives.
    pub fn awaited(&self) -> String {
        let unmet = self.rules.iter().filter(|rule| !rule.approved);
        Vec::from_iter(unmet.map(RuleView::who)).join(", and for ")
    }

    /// Whether the requester's word alone would settle it.
    pub fn needs_only_requester(&self) -> bool {
        self.rules.iter().all(|rule| rule.approved || rule.approvers.contains(&Approver::Requester))
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalPage {
    pub approvals: Vec<ApprovalView>,
    pub next_cursor: Option<String>,
}

impl History {
    /// The pending approvals that the viewer may decide, newest first.
    pub async fn approvals(
        &self,
        viewer: Viewer<'_>,
        limit: Option<usize>,
        cursor: Option<&str>,
    ) -> Result<ApprovalPage, Error> {
        let owner = match viewer {
            Viewer::Caller(caller) => caller.tenant().map_or(Owner::NoTenant, Owner::Tenant),
            Viewer::Host => Owner::Anyone,
        };
        // A cursor is sealed, because it may name a run that the viewer may not know of.
        let read_cursor = |cursor| {
            let position = self.ledger().open_cursor(cursor).and_then(|id| id.parse().ok());
            position.ok_or_else(|| Error::invalid_arguments("The cursor is not one that this list gave."))
        };
        let cursor_at = |id: &ApprovalId| self.ledger().seal_cursor(&id.to_string());
        let after: Option<ApprovalId> = cursor.map(read_cursor).transpose()?;
        let _slot = self.read_slot(viewer).await;
        let (limit, mut page) = (crate::history::page_size(limit), ApprovalPage::default());
        // The cursor's own run may hold more.
        let (mut runs, mut before) =
            (Vec::from_iter(after.iter().map(|id| id.run.clone())), after.as_ref().map(|id| id.run.clone()));
        for _ in 0..MAX_SCANNED / RUNS_AT_ONCE {
            let older =
                self.ledger().list(owner, Subset::WaitingForApproval, before.clone(), RUNS_AT_ONCE).await?;
            before = older.last().cloned().filter(|_| older.len() == RUNS_AT_ONCE);
            runs.extend(older);
            for id in runs.drain(..) {
                let Some(run) = self.load_or_note(&id, &mut Vec::new()).await? else { continue };
                let is_new = |call: &CallId| {
                    after.as_ref().is_none_or(|after| after.run != id || after.call.0 < call.0)
                };
                let decidable = run
                    .state
                    .holds()
                    .filter(|(call, hold)| is_new(call) && self.is_wanted(viewer, &run, hold));
                page.approvals.extend(
                    decidable.filter_map(|(call, _)| Some(ApprovalView::of(&run, call)?.seen_by(viewer))),
                );
                if page.approvals.len() > limit {
                    page.approvals.truncate(limit);
                    page.next_cursor = page.approvals.last().map(|last| cursor_at(&last.id)).transpose()?;
                    return Ok(page);
                }
            }
            if before.is_none() {
                break;
            }
        }
        page.next_cursor =
            before.map(|run| cursor_at(&ApprovalId { run, call: CallId(usize::MAX) })).transpose()?;
        Ok(page)
    }

    fn is_wanted(&self, viewer: Viewer<'_>, run: &Run, hold: &Hold) -> bool {
        let is_open = hold.status_at(run.now()) == ApprovalStatus::Pending;
        let Viewer::Caller(caller) = viewer else { return is_open };
        is_open
            && run.state.acceptance().tenant.as_ref() == caller.tenant()
            && hold
                .within_power(caller, self.is_requester(caller, run))
                .any(|required| !hold.is_met(required))
    }

    fn is_requester(&self, caller: &Caller, run: &Run) -> bool {
        self.ledger().belongs_to(run, Owner::User(caller.tenant(), caller.user()))
    }

    /// As [`Self::open_approval`], for one that the caller could decide, or whose run they may read.
    async fn open_own_approval(&self, caller: &Caller, typed: &str) -> Result<(Run, ApprovalView), Error> {
        let (run, view) = self.open_approval(caller, typed).await?;
        let is_requester = self.is_requester(caller, &run);
        let is_approver =
            view.rules.iter().flat_map(|rule| &rule.approvers).any(|who| who.admits(caller, is_requester));
        let may_see = is_approver || self.may(Viewer::Caller(caller), &run, Right::Read);
        may_see.then_some((run, view)).ok_or_else(|| unknown_approval(typed))
    }

    /// The run of an approval of the caller's own tenant. Any other does not exist for them.
    async fn open_approval(&self, caller: &Caller, typed: &str) -> Result<(Run, ApprovalView), Error> {
        let unknown = || unknown_approval(typed);
        let id: ApprovalId = typed.parse().map_err(|()| unknown())?;
        let run = self
            .ledger()
            .load(&id.run)
            .await?
            .filter(|run| run.state.acceptance().tenant.as_ref() == caller.tenant());
        run.and_then(|run| Some((ApprovalView::of(&run, id.call)?, run)))
            .map(|(view, run)| (run, view))
            .ok_or_else(unknown)
    }
}

fn unknown_approval(typed: &str) -> Error {
    Error::new(UNKNOWN_APPROVAL, format!("There is no approval {} in this caller's tenant.", quoted(typed)))
}
