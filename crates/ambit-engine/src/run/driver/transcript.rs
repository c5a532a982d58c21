//! The prompt of a run's model. It is built from the journal alone, so that any replica builds the same one.

use std::collections::HashSet;

use ambit_core::{
    Caller, Seen, json_size,
    run::{CallKind, Turn},
};
use ambit_store::Run;
use serde_json::{Value, json};

use super::recall::Recalled;
use crate::{
    definitions::{
        agent::Agent,
        agent_spec::ASK_TOOL,
        model::{Message, Offer, Reply, ToolCall, ToolResult},
        registry::Registration,
    },
    drafts::DraftHandle,
    records::{
        client_context::{ClientContext, ClientTool, mark_as_untrusted},
        payloads::{ConversationMessage, Goal},
        question::ask_tool_offer,
    },
};

const MAX_ID_BYTES: usize = 40;
const PREVIEWED: &str = "This run is a test, so nothing was changed. Do not repeat the call.";

pub(super) struct Transcript {
    pub(super) instructions: String,
    /// See [`crate::Prompt::time`].
    pub(super) time: String,
    pub(super) tools: Vec<Offer>,
    pub(super) messages: Vec<Message>,
    /// The size of all the above, for estimating tokens.
    pub(super) bytes: usize,
    pub(super) draft: DraftHandle,
    pub(super) message: Option<ConversationMessage>,
    /// What the conversation's earlier messages have read.
    pub(super) seen_earlier: Seen,
    is_dry_run: bool,
    turns: usize,
    call_ids: HashSet<String>,
}

impl Transcript {
    /// `permitted` are the tools that the caller may use through this agent.
    pub(super) fn new<'a>(
        run: &Run,
        agent: &Agent,
        permitted: impl Iterator<Item = &'a Registration>,
        tool_instructions: &str,
        caller: &Caller,
        draft: DraftHandle,
    ) -> Option<Self> {
        let pins = run.state.pins()?;
        let Goal { goal: mut request, input, message, is_dry_run } = run.payload(pins.goal)?;
        let client = message.as_ref().map(|message| &message.client);
        let demanded = client.and_then(|client| client.demanded_tool.as_ref());
        let offered = permitted
            .filter(|tool| demanded.is_none() && pins.tools.iter().any(|pinned| tool.matches(pinned)));
        let mut tools: Vec<_> = offered
            .map(|tool| Offer {
                name: tool.spec.name().into(),
                digest: tool.reference.digest.to_string(),
                description: tool.description.clone(),
                input_schema: tool.advertised_input.clone(),
            })
            .collect();
        let today = run.state.acceptance().at.to_zoned_datetime(caller.time_zone().clone());
        let parts = [
            Some(agent.spec.instructions.trim().to_owned()),
            (!tools.is_empty()).then(|| tool_instructions.into()),
            client.and_then(|client| client.channel.clone()),
            demanded.map(|tool| format!("Reply with one call of the tool {tool}, and nothing else.")),
            agent.spec.output_schema.as_ref().map(|schema| {
                format!(
                    "Give your final answer as one JSON object, and nothing else. Its schema is: {schema}"
                )
            }),
            // Providers cache a prompt as far as it is unchanged, so this comes last, and has no time of day.
            Some(today.strftime("Today is %A, %Y-%m-%d, in the time zone %:Q.").to_string()),
        ];
        let instructions =
            Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty())).join("\n\n");
        request.extend(input.map(|input| format!("\n\nInput: {input}")));
        match client {
            // In a conversation, a question is simply a reply.
            Some(ClientContext { tools: own, context, .. }) => {
                tools.extend(own.iter().map(ClientTool::offer));
                request.extend(
                    (!context.is_empty()).then(|| format!("\n\nContext from the person's client: {context}")),
                );
            }
            None => tools.extend(agent.may_ask().then(ask_tool_offer)),
        }
        let listings: usize =
            tools.iter().map(|tool| tool.description.len() + json_size(&tool.input_schema)).sum();
        Some(Self {
            bytes: instructions.len() + listings + request.len(),
            instructions,
            time: today.strftime("%H:%M").to_string(),
            tools,
            messages: vec![Message::User(request)],
            draft,
            message,
            seen_earlier: Seen::default(),
            is_dry_run,
            turns: 0,
            call_ids: HashSet::new(),
        })
    }

    /// Puts the conversation so far before the goal.
    pub(super) fn prepend(&mut self, Recalled { messages, bytes, is_cut, seen }: Recalled) {
        self.seen_earlier = seen;
        let replies = messages
            .iter()
            .filter_map(|message| if let Message::Assistant(reply) = message { Some(reply) } else { None });
        self.call_ids.extend(replies.flat_map(|reply| &reply.calls).map(|call| call.id.clone()));
        self.messages.splice(..0, messages);
        if is_cut {
            self.instructions.push_str("\n\nSome earlier messages of this conversation are left out.");
        }
        self.bytes += bytes;
    }

    /// Whether the client has asked for one of its own tools, and so for none of the server's.
    pub(super) fn is_for_the_client_alone(&self) -> bool {
        self.message.as_ref().is_some_and(|message| message.client.demanded_tool.is_some())
    }

    /// The kind of a call that is no plain read or write. `registered` is the server's tool of that name.
    pub(super) fn special_kind(
        &self,
        tool: &str,
        registered: Option<&Registration>,
        agent: &Agent,
    ) -> Option<CallKind> {
        match &self.message {
            _ if self.is_dry_run
                && registered.is_some_and(|tool| tool.spec.security.risk.changes_state()) =>
            {
                Some(CallKind::Preview)
            }
            Some(message) => {
                message.client.tools.iter().any(|own| own.name == tool).then_some(CallKind::Client)
            }
            None => (agent.may_ask() && tool == ASK_TOOL).then_some(CallKind::Question),
        }
    }

    /// Adds the run's new turns. All their calls must have an outcome.
    pub(super) fn catch_up(&mut self, run: &Run) -> Option<()> {
        for turn in run.state.turns().get(self.turns..)? {
            self.add(turn, run)?;
            self.turns += 1;
        }
        Some(())
    }

    fn add(&mut self, turn: &Turn, run: &Run) -> Option<()> {
        let opaque = turn.opaque.and_then(|opaque| run.payload(opaque));
        let mut reply = Reply { opaque, ..Reply::text(run.payload::<String>(turn.text)?) };
        let mut results = Vec::new();
        for call in run.state.calls().get(turn.calls.clone())? {
            let asked: ToolCall = run.payload(call.request)?;
            let (content, is_error) = match call.outcome()? {
                Ok(result) if call.kind == CallKind::Client => {
                    (mark_as_untrusted(&run.payload(result)?).to_string(), false)
                }
                Ok(preview) if call.kind == CallKind::Preview => (previewed(&run.payload(preview)?), false),
                Ok(result) => (run.salted(result)?.1.to_owned(), false),
                Err(failure) => (json!({ "error": run.payload::<Value>(failure.error)? }).to_string(), true),
            };
            self.bytes += json_size(&asked) + content.len();
            self.call_ids.insert(asked.id.clone());
            results.push(ToolResult { id: asked.id.clone(), tool: asked.tool.clone(), content, is_error });
            reply.calls.push(asked);
        }
        self.bytes += reply.text.len();
        self.messages.extend([Message::Assistant(reply), Message::Results(results)]);
        Some(())
    }

    /// Providers refuse a history in which an id is repeated, is long, or has unusual characters.
    pub(super) fn unique_id(&mut self, proposed: &str, position: usize) -> String {
        let is_plain = (1..=MAX_ID_BYTES).contains(&proposed.len())
            && proposed.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let made = (position..).map(|number| format!("call_{number}"));
        let mut candidates = is_plain.then(|| proposed.to_owned()).into_iter().chain(made);
        candidates.find(|id| self.call_ids.insert(id.clone())).unwrap_or_default()
    }
}

fn previewed(preview: &Value) -> String {
    json!({ "status": "previewed", "message": PREVIEWED, "preview": preview }).to_string()
}
