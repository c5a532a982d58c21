//! Appends events and payloads to a run.

use std::{io::Write, mem, ops::Deref, sync::atomic::Ordering};

use ambit_core::{
    Caller, ConversationId, Digest, Issuer, RequestId, RunId, StoredCaller,
    run::{ApprovalId, ApprovalStatus, EVENT_VERSION, Event, EventKind, PayloadDigest, RunKind, Spent},
};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{Ledger, RequestKeys, Run, layout, packing::pack, run_registry::Registration};
use crate::{
    error::StoreError,
    journal::{Append, ConversationPosition, Notice, NoticeKind, RequestKey, RunHeader, Segment, StoredRun},
    keys::Tag,
    usage::Usage,
};

const USUAL_PAYLOAD_BYTES: usize = 256;

/// A run that is being written. Events take effect in its state at once, and in the journal at `commit`.
pub struct RunWriter {
    ledger: Ledger,
    run: Run,
    /// How many of its events are durable.
    committed: usize,
    /// The uncommitted events, as they will be stored.
    lines: String,
    unsealed: Vec<PayloadDigest>,
    notices: Vec<Notice>,
    requests: Vec<RequestKey>,
    conversation_position: Option<ConversationPosition>,
    /// Marks the run as driven by this process for as long as the writer lives.
    driving: Option<Registration<()>>,
    is_driver: bool,
}

impl Ledger {
    /// Starts a run with its `RunAccepted` event, and this process as its driver.
    pub fn begin(
        &self,
        id: RunId,
        kind: RunKind,
        caller: &Caller,
        request_id: RequestId,
        policy: Digest,
        configured_at: Option<Timestamp>,
    ) -> Result<RunWriter, StoreError> {
        let (digest, identity) = salted(&StoredCaller::of(caller))?;
        let tenant = caller.tenant().cloned();
        let issuer = Issuer::of(caller);
        let kind = EventKind::RunAccepted {
            kind,
            request_id,
            tenant,
            issuer,
            caller: digest,
            policy,
            configured_at,
        };
        let event = Event { version: EVENT_VERSION, seq: 0, at: self.now(), kind };
        let line = serde_json::to_string(&event).map_err(StoreError::unavailable)?;
        let owner = self.keys.current().index(&layout::owner(caller.tenant(), caller.user()));
        let mut run = Run::new(id, owner, event, &line, self.journal.clock())?;
        run.payloads.insert(digest, identity);
        Ok(RunWriter {
            committed: 0,
            lines: line + "\n",
            unsealed: vec![digest],
            is_driver: true,
            ..self.edit(run)
        })
    }

    /// Appends to a run without driving it.
    pub fn edit(&self, run: Run) -> RunWriter {
        let ledger = self.clone();
        let committed = run.events.len();
        RunWriter {
            ledger,
            run,
            committed,
            lines: String::new(),
            unsealed: Vec::new(),
            notices: Vec::new(),
            requests: Vec::new(),
            conversation_position: None,
            driving: None,
            is_driver: false,
        }
    }
}

fn salted(payload: &impl Serialize) -> Result<(PayloadDigest, String), StoreError> {
    let mut line = Vec::with_capacity(USUAL_PAYLOAD_BYTES);
    write!(line, "{:01$x}", rand::random::<u128>(), layout::SALT_DIGITS).map_err(StoreError::unavailable)?;
    serde_json::to_writer(&mut line, payload).map_err(StoreError::unavailable)?;
    let line = String::from_utf8(line).map_err(StoreError::unavailable)?;
    Ok((layout::payload_digest(&line), line))
}

impl Deref for RunWriter {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl RunWriter {
    /// How many of its events are durable.
    pub fn committed(&self) -> u64 {
        self.committed as u64
    }

    /// Stops driving the run.
    pub fn into_run(self) -> Run {
        self.run
    }

    /// Adds a payload to the next commit, and returns the salted digest by which an event refers to it.
    pub fn keep(&mut self, payload: &impl Serialize) -> Result<PayloadDigest, StoreError> {
        let (digest, line) = salted(payload)?;
        self.run.payloads.insert(digest, line);
        self.unsealed.push(digest);
        Ok(digest)
    }

    pub fn record(&mut self, kind: EventKind) -> Result<(), StoreError> {
        self.record_at(self.now(), kind)
    }

    fn record_at(&mut self, at: Timestamp, kind: EventKind) -> Result<(), StoreError> {
        let event = Event { version: EVENT_VERSION, seq: self.state.length(), at, kind };
        let line = serde_json::to_string(&event).map_err(StoreError::unavailable)?;
        let before = self.held();
        let failed = self.approved_call_that_fails(&event.kind);
        self.run.push(event, &line)?;
        let after = self.held();
        for (these, those, kind) in
            [(&after, &before, NoticeKind::Requested), (&before, &after, NoticeKind::Closed)]
        {
            let changed = these.iter().filter(|approval| !those.contains(approval));
            self.notices.extend(changed.map(|approval| Notice { approval: approval.clone(), kind }));
        }
        self.notices.extend(failed.map(|approval| Notice { approval, kind: NoticeKind::Failed }));
        self.lines.extend([&line, "\n"]);
        if self.state.is_erased() {
            self.run.payloads.clear();
        }
        Ok(())
    }

    fn approved_call_that_fails(&self, event: &EventKind) -> Option<ApprovalId> {
        let (EventKind::ToolCallFailed { call, .. } | EventKind::ToolCallDenied { call, .. }) = *event else {
            return None;
        };
        let is_approved = self.state.calls().get(call.0)?.hold.as_ref()?.status() == ApprovalStatus::Approved;
        (self.ledger.keeps_notices && is_approved).then(|| ApprovalId { run: self.id.clone(), call })
    }

    fn held(&self) -> Vec<ApprovalId> {
        let holds = self.ledger.keeps_notices.then(|| self.state.holds()).into_iter().flatten();
        holds.map(|(call, _)| ApprovalId { run: self.id.clone(), call }).collect()
    }

    /// Makes the next commit take this idempotency key. The commit conflicts if the key is already used.
    pub fn bind(&mut self, request: Option<RequestKeys>) {
        self.requests.extend(request.into_iter().flat_map(|keys| keys.0));
    }

    /// Makes the next commit take this position in a conversation. The commit conflicts if it is already taken.
    pub fn set_conversation_position(&mut self, caller: &Caller, id: &ConversationId, position: u64) {
        self.conversation_position = Some(ConversationPosition {
            conversation: self.ledger.keys.current().index(&layout::conversation(caller, id)),
            position,
        });
    }

    /// Makes this writer the run's driver once it commits. The previous driver's next append then conflicts.
    pub fn take_over(&mut self, policy: Option<Digest>) -> Result<(), StoreError> {
        self.is_driver = true;
        self.record(EventKind::RunResumed { policy })
    }

    /// Makes everything so far durable.
    pub async fn commit(&mut self) -> Result<(), StoreError> {
        let mut outcome = self.append().await;
        // A run is asked to cancel at most once, so one more try is enough.
        if self.is_driver && matches!(outcome, Err(StoreError::Conflict)) {
            Box::pin(self.catch_up()).await?;
            outcome = self.append().await;
        }
        outcome
    }

    /// Loads a cancellation request that another writer appended, and replays the uncommitted events after it. Any
    /// other new event means that the run has another driver, which is a conflict.
    pub async fn catch_up(&mut self) -> Result<(), StoreError> {
        if self.ledger.length(&self.id).await? == self.committed() {
            return Ok(());
        }
        let stored = self.ledger.load(&self.id).await?.ok_or(StoreError::Conflict)?;
        let is_only_cancelled = matches!(
            stored.events.get(self.committed..),
            Some([Event { kind: EventKind::CancellationRequested { .. }, .. }])
        );
        if !is_only_cancelled {
            return Err(StoreError::Conflict);
        }
        let own = mem::replace(&mut self.run, stored);
        let committed = mem::replace(&mut self.committed, self.run.events.len());
        self.run.payloads.extend(own.payloads);
        self.lines.clear();
        self.notices.clear();
        own.events.into_iter().skip(committed).try_for_each(|event| self.record_at(event.at, event.kind))
    }

    async fn append(&mut self) -> Result<(), StoreError> {
        if self.lines.is_empty() {
            return Ok(());
        }
        if self.is_driver && self.state.has_driver() {
            self.run.driver = Some(self.ledger.journal.driver());
            self.driving.get_or_insert_with(|| self.ledger.driving.register(&self.run.id, || ()).0);
        }
        let segment = Segment { first: self.committed(), events: self.lines.clone(), payloads: self.seal()? };
        let erases = self.state.is_erased();
        let requests = self.requests.clone();
        let notices = self.notices.clone();
        let append = Append {
            header: self.header(),
            segment,
            erases,
            requests,
            conversation_position: self.conversation_position,
            notices,
            usage: self.uncommitted_usage(),
        };
        let header = append.header.clone();
        let sealed = append.segment.payloads.clone();
        let outcome = self.ledger.journal.append(append).await;
        let has_failed = matches!(outcome, Err(StoreError::Unavailable(_) | StoreError::Unconfirmed(_)));
        self.ledger.last_commit_failed.store(has_failed, Ordering::Relaxed);
        outcome?;
        let segment =
            Segment { first: self.committed(), events: mem::take(&mut self.lines), payloads: sealed };
        if let Some(followers) = self.ledger.subscribers.get(&self.id) {
            // Sending fails only if the last subscriber has just left.
            let _ = followers.send(StoredRun { header, segments: vec![segment] }.into());
        }
        self.committed = self.events.len();
        self.unsealed.clear();
        (self.notices, self.requests, self.conversation_position) = Default::default();
        Ok(())
    }

    fn uncommitted_usage(&self) -> Option<Usage> {
        let agent = self.state.pins()?.agent.clone();
        let turns = self.events.iter().skip(self.committed).filter_map(|event| match event.kind {
            EventKind::ModelReplied { tokens, cost, .. } => Some(Spent::of_turn(tokens, cost)),
            _ => None,
        });
        let spent: Spent = turns.sum();
        (spent.turns > 0).then(|| Usage {
            agent,
            day: TimeZone::UTC.to_datetime(self.state.last_at()).date(),
            spent,
        })
    }

    fn seal(&self) -> Result<Option<Vec<u8>>, StoreError> {
        let payloads = self.unsealed.iter().filter_map(|digest| self.payloads.get(digest));
        if payloads.clone().next().is_none() {
            return Ok(None);
        }
        let packed = pack(payloads).ok_or_else(|| StoreError::unavailable("a payload has no salt"))?;
        let sealed = self.ledger.keys.seal(&layout::associated_data(&self.id, self.committed()), &packed);
        sealed.map(Some).map_err(StoreError::unavailable)
    }

    fn header(&self) -> RunHeader {
        let key = self.ledger.keys.current();
        let unsigned = RunHeader {
            run: self.id.clone(),
            tenant: self.state.acceptance().tenant.clone(),
            owner: self.owner,
            status: self.state.status(),
            length: self.state.length(),
            chain: self.chain_head(),
            driver: self.driver.filter(|_| self.state.has_driver()),
            due_ms: self.state.due_at().map(Timestamp::as_millisecond),
            key: key.id,
            tag: Tag::default(),
        };
        RunHeader { tag: key.authenticate(&layout::header(&unsigned)), ..unsigned }
    }
}
