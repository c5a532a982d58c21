//! Runs as the journal has them, as far as a viewer may see or change them. None of it needs a tool or model.

mod cancel;
mod erase;
mod follow;
mod list;
mod restricted;
mod view;

use ambit_core::{
    Caller, Error, ErrorCode, Reason, RunId,
    run::{EventKind, Status},
    text::quoted,
};
use ambit_store::{Envelope, Ledger, Owner, Run, StoreError};
pub use erase::Erasure;
pub use follow::{Following, Update};
pub use list::{Activity, Page, RunPage, RunQuery};
use serde::{Serialize, Serializer};
pub(crate) use view::irreversible;
pub use view::{Artifact, EventView, RunView};

use self::restricted::{Restrictions, restrictions};
use crate::{ByteBudget, Lane, Registry, Slot, Slots, drafts::Drafts};

const DEFAULT_PAGE: usize = 20;
const MAX_PAGE: usize = 200;
const MAX_ATTEMPTS: usize = 50;
/// A run is read whole, and may be large.
const CONCURRENT_READS: usize = 8;
const OPERATOR: &str = "operator";
pub(crate) const NOT_ENDED: Reason = Reason::new(ErrorCode::Conflict, "run_not_ended");
const NOT_YOURS: Reason = Reason::new(ErrorCode::Forbidden, "not_permitted");

#[derive(Debug, Clone, Copy)]
pub enum Viewer<'a> {
    /// Whoever runs the process, and so holds the host key.
    Host,
    Caller(&'a Caller),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Right {
    Read,
    Answer,
    /// To cancel or undo.
    Steer,
    /// To resolve or erase.
    Operate,
}

impl<'a> Viewer<'a> {
    fn lane(self) -> Lane {
        if let Self::Caller(caller) = self { caller.into() } else { Lane::Host }
    }
    pub(crate) fn check_is_operator(self) -> Result<(), Error> {
        self.reach(Right::Operate).map(drop).ok_or_else(not_permitted)
    }

    /// The runs over which they have this right.
    fn reach(self, right: Right) -> Option<Owner<'a>> {
        let Self::Caller(caller) = self else { return Some(Owner::Anyone) };
        let covers_tenant = match right {
            Right::Read => caller.has_role(OPERATOR) || caller.has_role("auditor"),
            Right::Steer | Right::Operate => caller.has_role(OPERATOR),
            Right::Answer => false,
        };
        match caller.tenant() {
            Some(tenant) if covers_tenant => Some(Owner::Tenant(tenant)),
            _ if right == Right::Operate && !covers_tenant => None,
            tenant => Some(Owner::User(tenant, caller.user())),
        }
    }
}

/// As the payload that says who did something.
impl Serialize for Viewer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Host => serializer.serialize_str("host"),
            Self::Caller(caller) => caller.identity().serialize(serializer),
        }
    }
}

/// What a viewer could do with a run as it stands.
#[derive(Debug, Clone, Copy)]
pub struct Choices {
    pub cancel: bool,
    pub answer: bool,
    pub resolve: bool,
    pub undo: bool,
}

#[derive(Clone)]
pub struct History {
    ledger: Ledger,
    drafts: Drafts,
    restrictions: Restrictions,
    reads: Slots,
    memory: ByteBudget,
}

impl History {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            drafts: Drafts::default(),
            restrictions: Restrictions::default(),
            // The server has bounded the requests that can wait here.
            reads: Slots::new(CONCURRENT_READS, usize::MAX),
            memory: ByteBudget::default(),
        }
    }

    pub(crate) fn with_restrictions_of(self, registry: &Registry) -> Self {
        Self { restrictions: restrictions(registry), ..self }
    }

    pub(crate) fn memory(&self) -> &ByteBudget {
        &self.memory
    }

    /// Hold it while runs are being read for this viewer.
    pub(crate) async fn read_slot(&self, viewer: Viewer<'_>) -> Option<Slot> {
        self.reads.take(viewer.lane()).await
    }

    /// Without what the viewer's roles hide.
    pub(crate) fn view(&self, viewer: Viewer<'_>, run: &Run) -> RunView {
        let mut view = RunView::of(run);
        view.approvals = view.approvals.into_iter().map(|approval| approval.seen_by(viewer)).collect();
        if self.hides_content(viewer, run) { view.without_content() } else { view }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn drafts(&self) -> &Drafts {
        &self.drafts
    }

    pub async fn get(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        Ok(self.view(viewer, &self.open(viewer, id, Right::Read).await?))
    }

    /// A run that the host has read, without what this viewer's roles hide. They need no right to read it.
    pub async fn seen_by(&self, viewer: Viewer<'_>, run: RunView) -> Result<RunView, Error> {
        if let Viewer::Host = viewer {
            return Ok(run);
        }
        Ok(self.view(viewer, &self.open(Viewer::Host, &run.run_id, Right::Read).await?))
    }

    /// The run with its events.
    pub async fn show(&self, viewer: Viewer<'_>, id: &RunId) -> Result<RunView, Error> {
        let run = self.open(viewer, id, Right::Read).await?;
        let view = self.view(viewer, &run);
        Ok(RunView {
            events: run.events.iter().map(|event| EventView::of(event, &run, view.hidden)).collect(),
            ..view
        })
    }

    pub async fn choices(&self, viewer: Viewer<'_>, id: &RunId) -> Result<Choices, Error> {
        let run = self.open(viewer, id, Right::Read).await?;
        let (status, may) = (run.state.status(), |right| self.may(viewer, &run, right));
        let is_reversible = run
            .events
            .iter()
            .any(|event| matches!(event.kind, EventKind::ToolCallCompleted { undo: Some(_), .. }));
        // After an undo that failed or was cancelled, the rest can be tried.
        let last_undo = futures_util::future::OptionFuture::from(
            run.state.undos().last().map(|undo| self.ledger.status(undo)),
        )
        .await;
        let is_undone = last_undo
            .transpose()?
            .flatten()
            .is_some_and(|undo| ![Status::Failed, Status::Cancelled].contains(&undo));
        Ok(Choices {
            cancel: may(Right::Steer) && run.state.due_at().is_some(),
            answer: may(Right::Answer) && crate::Question::of(&run).is_some(),
            resolve: may(Right::Operate) && status == Status::NeedsReconciliation,
            undo: may(Right::Steer)
                && status.has_ended()
                && is_reversible
                && !is_undone
                && !self.hides_content(viewer, &run)
                && !run.state.is_erased(),
        })
    }

    pub async fn artifacts(&self, viewer: Viewer<'_>, id: &RunId) -> Result<Vec<Artifact>, Error> {
        let run = self.open(viewer, id, Right::Read).await?;
        Ok(Vec::from_iter(Artifact::of(&run, self.hides_content(viewer, &run))))
    }

    /// It is signed now, so no run pays for that.
    pub async fn evidence(&self, viewer: Viewer<'_>, id: &RunId) -> Result<Envelope, Error> {
        let statement = self.open(viewer, id, Right::Read).await?.statement();
        let message =
            "This run has not ended, so it has no evidence yet. Wait for it, resume it, or cancel it.";
        Ok(self.ledger.sign(&statement.ok_or_else(|| Error::new(NOT_ENDED, message))?))
    }

    /// A run that the viewer may not read does not exist for them.
    pub(crate) async fn open(&self, viewer: Viewer<'_>, id: &RunId, right: Right) -> Result<Run, Error> {
        let _slot = self.read_slot(viewer).await;
        let run = self
            .ledger
            .load(id)
            .await?
            .filter(|run| self.may(viewer, run, Right::Read))
            .ok_or_else(|| unknown_run(id))?;
        self.may(viewer, &run, right).then_some(run).ok_or_else(not_permitted)
    }

    pub(crate) fn may(&self, viewer: Viewer<'_>, run: &Run, right: Right) -> bool {
        viewer.reach(right).is_some_and(|owner| self.ledger.belongs_to(run, owner))
    }

    /// For lists, in which one damaged run must not hide the others.
    pub(crate) async fn load_or_note(
        &self,
        id: &RunId,
        unreadable: &mut Vec<RunId>,
    ) -> Result<Option<Run>, Error> {
        match self.ledger.load(id).await {
            Err(StoreError::Damaged { run, damage }) => {
                tracing::warn!(%run, %damage, "a run cannot be read");
                unreadable.push(run);
                Ok(None)
            }
            loaded => Ok(loaded?),
        }
    }
}

pub(crate) fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}

pub(crate) fn unknown_run(id: &RunId) -> Error {
    Error::new(Reason::UNKNOWN_RUN, format!("There is no run {}.", quoted(id.as_str())))
}

fn not_permitted() -> Error {
    let message = "Only a run's own user answers it; they or an `operator` cancel or undo it; and only an `operator` resolves or erases it.";
    Error::new(NOT_YOURS, message)
}

/// Reads, decides and appends again while other writers are quicker. The inner result is the append's.
pub(crate) async fn retrying<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<Result<T, StoreError>, Error>>,
{
    for _ in 0..MAX_ATTEMPTS {
        match attempt().await? {
            Err(StoreError::Conflict) => {}
            appended => return Ok(appended?),
        }
    }
    Err(Error::new(
        const { Reason::new(ErrorCode::Busy, "run_busy") },
        "The run is changing quickly. Try again.",
    ))
}
