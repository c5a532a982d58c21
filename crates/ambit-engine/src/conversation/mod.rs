//! Conversations. Each message starts one run, and those runs are the only history there is.

mod client;
mod exchange;
mod recall;

use ambit_core::{
    Caller, ConversationId, Digest, Error, ErrorCode, IdempotencyKey, Reason, RequestId, RunId, run::Status,
};
use ambit_store::Run;
pub use client::ClientTool;
pub use exchange::{CallView, Exchange, ExchangePage, TurnView};
use futures_util::{FutureExt, future::BoxFuture};
pub(crate) use recall::Recalled;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Engine, Once, RunView, Viewer, drive::Goal, history::retrying, once::Replay};

const CONVERSATION_BUSY: Reason = Reason::new(ErrorCode::Busy, "conversation_busy");
/// Of one conversation.
const MAX_UNANSWERED: usize = 16;

/// A person's message.
pub struct Said {
    pub caller: Caller,
    pub agent: String,
    pub conversation: ConversationId,
    /// A message whose id is known starts nothing.
    pub id: IdempotencyKey,
    pub text: String,
    pub surface: Surface,
    pub request_id: RequestId,
}

/// What a user interface adds to a message. Like the message, it carries no authority.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Surface {
    /// The tools that it can run itself.
    pub tools: Vec<ClientTool>,
    /// What the person is looking at.
    pub context: String,
    /// What the model should know of where its reply is shown. A head writes this, and never a client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The one of its own tools that it wants called, in place of a reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demanded_tool: Option<String>,
    /// Its own name for the request that brought the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The message is asked again, and replaces the exchanges from this position on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces_from: Option<u64>,
}

/// The part of a goal that places it in a conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remark {
    pub(crate) conversation: ConversationId,
    pub(crate) message_id: IdempotencyKey,
    pub(crate) position: u64,
    pub(crate) surface: Surface,
}

impl Remark {
    pub(crate) fn of(run: &Run) -> Option<Self> {
        run.payload::<Goal>(run.state.pins()?.goal)?.remark
    }
}

impl Engine {
    /// Returns once the message's run is durable. That run starts when those before it have ended, or wait for someone.
    pub async fn send(&self, said: Said, once: Once<'_>) -> Result<RunView, Error> {
        let Said { caller, agent, conversation, id, text, surface, request_id } = said;
        let (agent, viewer) = (self.agent_for(&caller, &agent)?, Viewer::Caller(&caller));
        let (goal, surface) = (agent.admit(text, None)?, surface.admitted(self.gate())?);
        let (route, asked) = (format!("/conversations/{conversation}"), json!([agent.name, id, goal]));
        let unique_id = match surface.replaces_from {
            Some(_) => {
                Digest::of_json(json!([id, surface.request])).to_string().parse().map_err(Error::internal)?
            }
            None => id.clone(),
        };
        retrying(|| async {
            let claims = [
                self.claim(viewer, &format!("{route}/messages"), once, &asked).await?,
                self.claim(viewer, &format!("{route}/ids"), Some(&unique_id), &Value::Null).await?,
            ];
            let keys = match claims {
                [Replay::Of(run), _] | [_, Replay::Of(run)] => {
                    return Ok(Ok(self.history().view(viewer, &run)));
                }
                [Replay::No(request), Replay::No(message)] => [request, message],
            };
            let position = self.next_position(&caller, &conversation).await?;
            let remark = Remark {
                conversation: conversation.clone(),
                message_id: id.clone(),
                position,
                surface: surface.clone(),
            };
            let mut run =
                self.begin(agent, &caller, &request_id, &Goal { remark: Some(remark), ..goal.clone() })?;
            let place = self.place_new(&run, &caller).await?;
            keys.into_iter().for_each(|key| run.bind(key));
            run.set_conversation_position(&caller, &conversation, position);
            Ok(self.launch(run, caller.clone(), place, None).await)
        })
        .await
    }

    async fn next_position(&self, caller: &Caller, conversation: &ConversationId) -> Result<u64, Error> {
        let latest = self.ledger().conversation(caller, conversation, u64::MAX, MAX_UNANSWERED).await?;
        if let Some((_, oldest)) = latest.get(MAX_UNANSWERED - 1)
            && self.ledger().status(oldest).await? == Some(Status::Running)
        {
            return Err(Error::new(
                CONVERSATION_BUSY,
                "Too many messages of this conversation await their answers. Try again shortly.",
            ));
        }
        Ok(latest.first().map_or(0, |(last, _)| last + 1))
    }

    /// The runs of earlier messages that are still at work, oldest first.
    pub(crate) async fn ahead_of(
        &self,
        remark: &Remark,
        caller: &Caller,
    ) -> Result<Vec<RunId>, ambit_store::StoreError> {
        let mut ahead = Vec::new();
        for (_, id) in self
            .ledger()
            .conversation(caller, &remark.conversation, remark.position, MAX_UNANSWERED)
            .await?
            .into_iter()
            .rev()
        {
            ahead.extend((self.ledger().status(&id).await? == Some(Status::Running)).then_some(id));
        }
        Ok(ahead)
    }

    /// It is boxed because waiting may take up a run, whose driver may wait in turn.
    pub(crate) fn wait_for_all(&self, runs: Vec<RunId>) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            for id in runs {
                // A damaged run never ends, and must not hold up the conversation for ever.
                if self.history().load_or_note(&id, &mut Vec::new()).await?.is_some() {
                    self.wait(Viewer::Host, &id).await?;
                }
            }
            Ok(())
        }
        .boxed()
    }
}
