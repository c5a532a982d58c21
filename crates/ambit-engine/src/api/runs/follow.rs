//! Streams a run's events as they become durable, and its model's text as it is generated.

use ambit_core::{
    Error, RunId,
    run::{EventKind, Status},
};
use ambit_store::{Ledger, Run, RunSubscription};
use futures_util::{FutureExt, StreamExt, stream, stream::BoxStream};
use tokio::sync::watch;

use super::read::Runs;
use crate::{
    drafts::{Draft, DraftHandle},
    limits::memory::Reservation,
    records::{
        reader::unknown_run,
        restricted::ContentFilter,
        run_view::EventView,
        viewer::{Permission, Viewer},
    },
    runtime::Runtime,
};

#[derive(Debug, Clone, Copy, Default)]
pub struct FollowOptions {
    /// The sequence number of the first event that is wanted.
    pub from: usize,
    pub with_text: bool,
    /// Ends the stream when the run waits for a person. Otherwise it goes on until the run ends.
    pub stops_at_a_wait: bool,
}

#[derive(Debug, Clone)]
pub enum Update {
    Event(Box<EventView>),
    /// More of the coming reply. `offset` is the bytes before it, so zero starts the text anew.
    Text {
        offset: usize,
        text: String,
    },
}

struct Follower {
    ledger: Ledger,
    feed: RunSubscription,
    /// It holds only the payloads that are yet to be sent.
    run: Run,
    memory: Reservation,
    filter: Option<ContentFilter>,
    /// How many events have had their payloads dropped from memory.
    unloaded: usize,
    following: FollowOptions,
    draft: watch::Receiver<Draft>,
    _drafting: DraftHandle,
    /// The attempt whose text was last shown, and how much of it.
    shown: (u64, usize),
}

impl Runs<'_> {
    pub async fn follow(
        self,
        viewer: Viewer<'_>,
        id: &RunId,
        following: FollowOptions,
    ) -> Result<BoxStream<'static, Result<Update, Error>>, Error> {
        let Runtime { ledger, reader, .. } = &**self.0;
        let feed = ledger.subscribe(id);
        let mut memory = self.0.memory.reservation(viewer.share_owner());
        let drafting = self.0.drafts.of(id);
        let mut run = reader.open(viewer, id, Permission::Read).await?;
        let bytes = run.payload_bytes();
        if memory.resize(bytes).is_err() {
            drop(run);
            memory.wait_for(bytes).await?;
            run = reader.open(viewer, id, Permission::Read).await?;
        }
        let follower = Follower {
            ledger: ledger.clone(),
            feed,
            filter: reader.content_filter(viewer, &run),
            run,
            memory,
            unloaded: 0,
            following,
            draft: drafting.watch(),
            _drafting: drafting,
            shown: (0, 0),
        };
        Ok(stream::try_unfold(Box::new(follower), Follower::next).boxed())
    }
}

impl Follower {
    async fn next(mut self: Box<Self>) -> Result<Option<(Update, Box<Self>)>, Error> {
        loop {
            self.unload_sent();
            self.memory.resize(self.run.payload_bytes())?;
            let is_hidden = self.filter.as_ref().is_some_and(|filter| filter.hides(&self.run.state));
            if let Some(event) = self.run.events.get(self.following.from) {
                self.following.from += 1;
                return Ok(Some((Update::Event(EventView::of(event, &self.run, is_hidden).into()), self)));
            }
            let status = self.run.state.status();
            if status.has_ended() || (self.following.stops_at_a_wait && status != Status::Running) {
                return Ok(None);
            }
            if let Some(text) = self.new_text().filter(|_| !is_hidden) {
                return Ok(Some((text, self)));
            }
            let id = self.run.id.clone();
            let length = self.run.state.length();
            let drafted = self.draft.wait_for(|draft| is_new(draft, length, self.shown)).map(drop);
            tokio::select! {
                grown = self.feed.wait_for_append(length) => {
                    self.run = self.ledger.advance(self.run, grown?).await?.ok_or_else(|| unknown_run(&id))?;
                }
                () = drafted, if self.following.with_text => {}
            }
        }
    }

    fn unload_sent(&mut self) {
        let sent = self.run.events.iter().take(self.following.from).skip(self.unloaded);
        let kinds = sent.map(|event| &event.kind).inspect(|_| self.unloaded += 1);
        let payloads =
            Vec::from_iter(kinds.filter(|kind| !is_repeated_at_the_end(kind)).flat_map(EventKind::payloads));
        payloads.into_iter().for_each(|payload| self.run.unload(payload));
    }

    fn new_text(&mut self) -> Option<Update> {
        let draft = self.draft.borrow();
        let offset = if draft.attempt == self.shown.0 { self.shown.1 } else { 0 };
        let is_due = self.following.with_text && is_new(&draft, self.run.state.length(), self.shown);
        let text = draft.text.get(offset..).filter(|_| is_due)?.to_owned();
        self.shown = (draft.attempt, draft.text.len());
        Some(Update::Text { offset, text })
    }
}

/// The last reply becomes the output, and a call's error may become the run's.
fn is_repeated_at_the_end(event: &EventKind) -> bool {
    matches!(
        event,
        EventKind::ModelReplied { calls: 0, .. }
            | EventKind::ToolCallDenied { .. }
            | EventKind::ToolCallFailed { .. }
            | EventKind::VerificationRecorded { .. }
    )
}

/// A draft is sent only once the stream has reached the event that it follows.
fn is_new(draft: &Draft, length: u64, shown: (u64, usize)) -> bool {
    draft.after == length && !draft.text.is_empty() && (draft.attempt, draft.text.len()) != shown
}
