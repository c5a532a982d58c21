//! An agent as one tool. A call is a message in a conversation, so the agent's own calls pass the gate as anywhere else.

use ambit_core::{AgentName, Caller, ConversationId, Error, Reason, RunId, run::Status};
use ambit_engine::{
    Agent, AsTool, CallRequest, ClientContext, Engine, Refusal, RunView, Snapshot, UserMessage, Viewer,
    new_request_id,
};
use rmcp::{
    ErrorData, RoleServer,
    model::{CallToolResponse, CallToolResult, InputResponses, Tool},
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    confirm::{self, Asking},
    content,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `question`")]
struct Arguments {
    question: String,
    conversation_id: Option<ConversationId>,
}

pub(super) fn named<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a Agent> {
    snapshot
        .agents
        .values()
        .map(AsRef::<Agent>::as_ref)
        .find(|agent| agent.as_tool().is_some_and(|tool| tool.name == name))
}

pub(super) fn listing(AsTool { name, description }: &AsTool) -> Tool {
    let properties = json!({
        "question": { "type": "string", "description": "The whole request, in the person's words." },
        "conversationId": { "type": "string", "description": "That of an earlier result, to follow up on it." },
    });
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(["question"]))];
    Tool::new(
        name.clone(),
        description.clone(),
        serde_json::Map::from_iter(schema.map(|(keyword, value)| (keyword.into(), value))),
    )
}

pub(super) struct Errand<'a> {
    pub(super) engine: &'a Engine,
    pub(super) agent: AgentName,
    pub(super) request: CallRequest,
    pub(super) asking: Option<Asking>,
    pub(super) context: &'a RequestContext<RoleServer>,
}

impl Errand<'_> {
    /// `state` and `answers` come with the retry of a call that asked for confirmation.
    pub(super) async fn run(
        self,
        state: Option<String>,
        answers: Option<InputResponses>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (subject, CallRequest { caller, request_id, .. }) =
            (confirm::subject(&self.request), &self.request);
        let mut answered =
            state.map(|state| confirm::retried(self.engine, subject, &state, answers)).transpose()?;
        let outcome = async {
            let id = match &answered {
                Some((approval, _)) => approval.run.clone(),
                None => self.send().await?,
            };
            loop {
                let was_dismissed = match answered.take() {
                    Some((approval, answer)) => {
                        !confirm::decide(self.engine, caller, &approval, answer).await?
                    }
                    None => false,
                };
                let run = self.rest(caller, &id).await?;
                match (
                    run.approvals.iter().find(|approval| !was_dismissed && approval.needs_only_requester()),
                    &self.asking,
                ) {
                    (Some(approval), Some(Asking::ByRetry)) => {
                        return Ok(confirm::ask_by_retry(self.engine, subject, approval).into());
                    }
                    (Some(approval), Some(Asking::Directly)) => {
                        answered = Some((approval.id.clone(), confirm::ask(approval, self.context).await))
                    }
                    _ => return result(run).map(Into::into),
                }
            }
        };
        outcome.await.or_else(|error| {
            content::refused(&Refusal { error, request_id: request_id.clone(), run_id: None }).map(Into::into)
        })
    }

    async fn send(&self) -> Result<RunId, Error> {
        let CallRequest { caller, arguments, request_id, idempotency_key: once, dry_run, .. } = &self.request;
        if *dry_run {
            return Err(Error::invalid_arguments("An agent has no dry run."));
        }
        let Arguments { question, conversation_id } = Arguments::deserialize(arguments)
            .map_err(|why| Error::invalid_arguments(format!("In the arguments: {why}.")))?;
        let id =
            once.clone().map_or_else(|| new_request_id().as_str().parse(), Ok).map_err(Error::internal)?;
        let conversation =
            conversation_id.map_or_else(|| id.as_str().parse(), Ok).map_err(Error::internal)?;
        let (caller, agent, request_id) = (caller.clone(), self.agent.to_string(), request_id.clone());
        let said = UserMessage {
            caller,
            agent,
            conversation,
            id,
            text: question,
            client: ClientContext::default(),
            request_id,
        };
        Ok(self.engine.conversations().send(said, once.as_ref()).await?.run_id)
    }

    /// A client that cancels the call, or leaves, cancels the run.
    async fn rest(&self, caller: &Caller, id: &RunId) -> Result<RunView, Error> {
        match self
            .request
            .cancel
            .run_until_cancelled(self.engine.runs().wait(Viewer::Caller(caller), id))
            .await
        {
            Some(rested) => rested,
            None => self.engine.runs().cancel(Viewer::Caller(caller), id).await,
        }
    }
}

fn result(run: RunView) -> Result<CallToolResult, Error> {
    let answer: Value = match (run.status, run.error) {
        (Status::Completed, _) => run.output.into(),
        (Status::WaitingForApproval, _) => {
            "Nothing was changed yet: a call waits for a person's approval. Tell the user, and ask again later in this conversation.".into()
        }
        (_, Some(body)) => return Err(body.error),
        (_, None) => return Err(Error::new(Reason::CANCELLED, "The run was cancelled before it finished.")),
    };
    Ok(CallToolResult::structured(json!({
        "answer": answer,
        "status": run.status,
        "runId": run.run_id,
        "conversationId": run.conversation_id,
        "approvals": run.approvals,
    })))
}
