//! Offers an agent as one MCP tool. A call becomes a message in a conversation, so the rules apply to the agent's calls.

use ambit_core::{AgentName, Caller, ConversationId, Error, Reason, RunId, run::Status};
use ambit_engine::{
    Agent, ApprovalView, AsTool, CallRequest, ClientContext, Engine, Refusal, RunView, Snapshot, UserMessage,
    Viewer, new_request_id,
};
use rmcp::{
    ErrorData, RoleServer,
    model::{CallToolResponse, CallToolResult, InputResponses, Tool},
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    confirm::{self, ConfirmationMode},
    content,
    message_context::ApprovalLink,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with `question`")]
struct Arguments {
    question: String,
    conversation_id: Option<ConversationId>,
}

pub(super) fn find_by_tool_name<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a Agent> {
    let mut agents = snapshot.agents.values().map(AsRef::<Agent>::as_ref);
    agents.find(|agent| agent.as_tool().is_some_and(|tool| tool.name == name))
}

pub(super) fn listing(AsTool { name, description }: &AsTool) -> Tool {
    let properties = json!({
        "question": { "type": "string", "description": "The whole request, in the person's words." },
        "conversationId": { "type": "string", "description": "That of an earlier result, to follow up on it." },
    });
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(["question"]))];
    let schema = serde_json::Map::from_iter(schema.map(|(keyword, value)| (keyword.into(), value)));
    Tool::new(name.clone(), description.clone(), schema)
}

pub(super) struct AgentCall<'a> {
    pub(super) engine: &'a Engine,
    pub(super) agent: AgentName,
    pub(super) request: CallRequest,
    pub(super) confirmation: Option<ConfirmationMode>,
    pub(super) approval_link: Option<&'a ApprovalLink>,
    pub(super) context: &'a RequestContext<RoleServer>,
}

impl AgentCall<'_> {
    /// `state` and `answers` come with the retry of a call that asked for confirmation.
    pub(super) async fn run(
        self,
        state: Option<String>,
        answers: Option<InputResponses>,
    ) -> Result<CallToolResponse, ErrorData> {
        let digest = confirm::call_digest(&self.request);
        let CallRequest { caller, request_id, .. } = &self.request;
        let mut answered =
            state.map(|state| confirm::verify_retry(self.engine, digest, &state, answers)).transpose()?;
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
                let run = self.wait_for_run(caller, &id).await?;
                let pending =
                    run.approvals.iter().find(|approval| !was_dismissed && approval.needs_only_requester());
                match (pending, &self.confirmation) {
                    (Some(approval), Some(ConfirmationMode::ByRetry)) => {
                        return Ok(confirm::ask_by_retry(self.engine, digest, approval).into());
                    }
                    (Some(approval), Some(ConfirmationMode::Directly)) => {
                        answered = Some((approval.id.clone(), confirm::ask(approval, self.context).await))
                    }
                    _ => return result(run, self.approval_link).map(Into::into),
                }
            }
        };
        outcome.await.or_else(|error| {
            content::refused(&Refusal { error, request_id: request_id.clone(), run_id: None }).map(Into::into)
        })
    }

    async fn send(&self) -> Result<RunId, Error> {
        let CallRequest { caller, arguments, request_id, idempotency_key, dry_run, .. } = &self.request;
        if *dry_run {
            return Err(Error::invalid_arguments("An agent has no dry run."));
        }
        let Arguments { question, conversation_id } = Arguments::deserialize(arguments)
            .map_err(|why| Error::invalid_arguments(format!("In the arguments: {why}.")))?;
        let id = idempotency_key
            .clone()
            .map_or_else(|| new_request_id().as_str().parse(), Ok)
            .map_err(Error::internal)?;
        let conversation =
            conversation_id.map_or_else(|| id.as_str().parse(), Ok).map_err(Error::internal)?;
        let message = UserMessage {
            caller: caller.clone(),
            agent: self.agent.to_string(),
            conversation,
            id,
            text: question,
            client: ClientContext::default(),
            request_id: request_id.clone(),
        };
        Ok(self.engine.conversations().send(message, idempotency_key.as_ref()).await?.run_id)
    }

    /// A client that cancels the call, or leaves, cancels the run.
    async fn wait_for_run(&self, caller: &Caller, id: &RunId) -> Result<RunView, Error> {
        let viewer = Viewer::Caller(caller);
        match self.request.cancel.run_until_cancelled(self.engine.runs().wait(viewer, id)).await {
            Some(run) => run,
            None => self.engine.runs().cancel(viewer, id).await,
        }
    }
}

fn result(run: RunView, link: Option<&ApprovalLink>) -> Result<CallToolResult, Error> {
    let with_url = |approval: &ApprovalView| {
        let mut shown = json!(approval);
        if let Some(link) = link {
            shown["url"] = link(&approval.id).into();
        }
        shown
    };
    let answer: Value = match (run.status, run.error) {
        (Status::Completed, _) => run.output.unwrap_or_default().into_value(),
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
        "approvals": Value::from_iter(run.approvals.iter().map(with_url)),
    })))
}
