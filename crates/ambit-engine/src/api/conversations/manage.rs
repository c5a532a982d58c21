//! Listing, renaming and erasing a user's conversations.

use ambit_core::{
    AgentName, Caller, ConversationId, Error, ErrorCode, Reason, RunId, run::CallKind, text::abridged,
};
use ambit_store::Run;
use jiff::Timestamp;
use serde::Serialize;

use super::messages::Conversations;
use crate::{
    records::{
        payloads::{ConversationMessage, Goal},
        reader::page_size,
        viewer::{Permission, Viewer, is_requester},
    },
    run::erase::{Erasure, erase_ended_run},
};

const UNKNOWN_CONVERSATION: Reason = Reason::new(ErrorCode::NotFound, "unknown_conversation");
const MAX_TITLE_CHARACTERS: usize = 200;
const DEFAULT_TITLE_BYTES: usize = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConversationSummary {
    pub id: ConversationId,
    /// What its user named it, or else the start of its first message.
    pub title: String,
    /// Of its last message.
    pub agent: AgentName,
    pub updated_at: Timestamp,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConversationPage {
    pub conversations: Vec<ConversationSummary>,
    pub next_cursor: Option<RunId>,
}

#[derive(Debug, Default, Serialize)]
pub struct ConversationErasure {
    #[serde(flatten)]
    pub erasure: Erasure,
    /// The runs that made a write, which only an operator may erase.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<RunId>,
}

impl Conversations<'_> {
    /// The one with the newest message comes first.
    pub async fn list(
        self,
        caller: &Caller,
        limit: Option<usize>,
        cursor: Option<RunId>,
    ) -> Result<ConversationPage, Error> {
        let _permit = self.0.reader.permit(Viewer::Caller(caller)).await;
        let limit = page_size(limit);
        let entries = self.0.ledger.conversations(caller).list(cursor, limit + 1).await?;
        let next_cursor = entries.get(limit).and(entries.get(limit - 1)).map(|last| last.last_run.clone());
        let mut page = ConversationPage { next_cursor, ..ConversationPage::default() };
        for entry in entries.iter().take(limit) {
            page.conversations.extend(self.summary(caller, &entry.last_run).await?);
        }
        Ok(page)
    }

    /// `None` unless this is the last run of one of the caller's conversations.
    async fn summary(self, caller: &Caller, last_run: &RunId) -> Result<Option<ConversationSummary>, Error> {
        let Some(run) = self.own_run(caller, last_run).await? else { return Ok(None) };
        let Some((pins, message)) = run.state.pins().zip(ConversationMessage::of(&run)) else {
            return Ok(None);
        };
        let index = self.0.ledger.conversations(caller);
        let title = match index.find(&message.conversation).await? {
            Some((newest, _)) if newest != *last_run => return Ok(None),
            Some((_, Some(title))) => title,
            _ => {
                let first = match &index.runs(&message.conversation, 1, 1).await?[..] {
                    [(_, first)] if first != last_run => self.own_run(caller, first).await?,
                    _ => None,
                };
                first.iter().chain([&run]).find_map(default_title).unwrap_or_default()
            }
        };
        let updated_at = run.state.acceptance().at;
        Ok(Some(ConversationSummary {
            id: message.conversation,
            title,
            agent: pins.agent.clone(),
            updated_at,
        }))
    }

    async fn own_run(self, caller: &Caller, id: &RunId) -> Result<Option<Run>, Error> {
        Ok(self
            .0
            .reader
            .load_unless_damaged(id)
            .await?
            .filter(|run| is_requester(&self.0.ledger, caller, run)))
    }

    /// Returns the title as it is stored.
    pub async fn rename(self, caller: &Caller, id: &ConversationId, title: &str) -> Result<String, Error> {
        let title = on_one_line(title);
        if !(1..=MAX_TITLE_CHARACTERS).contains(&title.chars().count()) {
            return Err(Error::invalid_arguments(format!(
                "A title has 1 to {MAX_TITLE_CHARACTERS} characters."
            )));
        }
        let exists = self.0.ledger.conversations(caller).rename(id, &title).await?;
        exists
            .then_some(title)
            .ok_or_else(|| Error::new(UNKNOWN_CONVERSATION, "This user has no such conversation."))
    }

    /// Runs that have not ended are left as they are. Nobody but an operator may erase the record of their own write,
    /// so for others such a run only leaves the conversation.
    pub async fn erase(self, caller: &Caller, id: &ConversationId) -> Result<ConversationErasure, Error> {
        let viewer = Viewer::Caller(caller);
        let may_erase_writes = viewer.scope(Permission::ResolveOrErase).is_ok();
        let index = self.0.ledger.conversations(caller);
        let ConversationErasure { mut erasure, mut kept } = ConversationErasure::default();
        let mut before = u64::MAX;
        while let page @ [.., (first, _)] = &index.runs(id, before, page_size(None)).await?[..] {
            for (_, id) in page {
                let run = self.0.reader.open(viewer, id, Permission::CancelOrUndo).await?;
                match run.state.status().has_ended() {
                    false => erasure.left.push(id.clone()),
                    true if run.state.is_erased() => {}
                    true if has_written(&run) && !may_erase_writes => kept.push(id.clone()),
                    true => {
                        erase_ended_run(&self.0.ledger, run).await?;
                        erasure.erased += 1;
                    }
                }
            }
            before = *first;
        }
        if erasure.left.is_empty() && !kept.is_empty() {
            index.remove(id).await?;
        }
        Ok(ConversationErasure { erasure, kept })
    }
}

fn has_written(run: &Run) -> bool {
    run.state.calls().iter().any(|call| call.kind == CallKind::Write && call.sent_at.is_some())
}

fn default_title(run: &Run) -> Option<String> {
    let Goal { goal, .. } = run.payload(run.state.pins()?.goal)?;
    Some(abridged(&on_one_line(&goal), DEFAULT_TITLE_BYTES).into_owned())
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
