//! Handles one sender's messages, and queues the replies. Every step is idempotent, because a job may run twice.

use std::time::Duration;

use ambit_core::{Caller, Digest, Error, ErrorCode, Reason, RunId, run::Status};
use ambit_engine::{
    ApprovalDecision, ApprovalView, ClientContext, Engine, QueuedMessage, RunView, UserMessage, Viewer,
    new_request_id,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    channel::WhatsApp,
    formatting::from_markdown,
    identify::identify_sender,
    inbound::{Content, Message, Sender},
    job::{Job, JobOutcome, RETENTION},
    outbound::{confirmation_messages, text_messages},
};

const FOREIGN_BUTTON: Reason = Reason::new(ErrorCode::Forbidden, "foreign_button");
/// How long one attempt waits for a run. It is well within the job's lease.
const RUN_WAIT: Duration = Duration::from_secs(5);
const CHANNEL_INSTRUCTIONS: &str = "The person writes to you on WhatsApp, and reads on a phone. Keep replies short. \
    Use simple Markdown, with no tables or headings.";

pub(super) struct Chat<'a> {
    pub(super) channel: &'a WhatsApp,
    pub(super) engine: &'a Engine,
    pub(super) sender: &'a Sender,
}

/// What a button's signature covers.
fn button_state(verb: &str, approval: &str, to: &str) -> Value {
    json!(["whatsapp button", verb, approval, to])
}

impl Chat<'_> {
    /// The job is done only when its run has ended or waits, so the sender's next message is handled after that.
    pub(super) async fn handle_message(
        &self,
        Message { id, at, content, .. }: &Message,
    ) -> Result<JobOutcome, Error> {
        let texts = &self.channel.settings().spec.texts;
        self.record_message_time(*at).await?;
        let Some(caller) = identify_sender(self.channel, self.sender).await? else {
            // One reply a day, so that two bots cannot keep answering each other.
            let key = format!("unknown {} {}", self.sender.key(), at.strftime("%F"));
            self.engine.metrics().count_message("whatsapp", "unknown_sender");
            return self.queue_reply(&key, text_messages(&texts.unknown_sender)).await;
        };
        let (started, text_on_error) = match content {
            Content::Text(text) => (self.send_to_agent(&caller, id, text).await, &texts.failed),
            Content::Edit(Some(text)) => {
                let correction = format!("[I have edited an earlier message. It now says:]\n{text}");
                (self.send_to_agent(&caller, id, &correction).await, &texts.failed)
            }
            Content::Edit(None) => return self.queue_reply(id, text_messages(&texts.edited)).await,
            Content::Button(button) => (self.decide_approval(&caller, id, button).await, &texts.closed),
            Content::Unsupported => {
                // One reply a minute, because an album arrives as one message for each picture.
                let key = format!("unsupported {} {}", self.sender.key(), at.strftime("%F %R"));
                return self.queue_reply(&key, text_messages(&texts.unsupported)).await;
            }
        };
        let run = match started {
            Err(error) if !error.code().is_retryable() => {
                let reason = error.reason().as_str();
                tracing::warn!(reason, cause = error.cause(), "a WhatsApp message was refused");
                return self.queue_reply(id, text_messages(text_on_error)).await;
            }
            started => started?,
        };
        match timeout(RUN_WAIT, self.engine.runs().wait(Viewer::Caller(&caller), &run)).await {
            Ok(run) => self.report_run(&run?, &caller).await,
            Err(_) => Ok(JobOutcome::RetryAfter(Duration::ZERO)),
        }
    }

    async fn send_to_agent(&self, caller: &Caller, id: &str, text: &str) -> Result<RunId, Error> {
        let message = UserMessage {
            caller: caller.clone(),
            agent: self.channel.settings().spec.agent.to_string(),
            conversation: format!("whatsapp:{}", self.sender.key()).parse().map_err(Error::internal)?,
            id: id.parse().map_err(Error::internal)?,
            text: text.into(),
            client: ClientContext { channel: Some(CHANNEL_INSTRUCTIONS.into()), ..ClientContext::default() },
            request_id: new_request_id(),
        };
        Ok(self.engine.conversations().send(message, None).await?.run_id)
    }

    async fn decide_approval(&self, caller: &Caller, id: &str, button: &str) -> Result<RunId, Error> {
        let foreign = || Error::new(FOREIGN_BUTTON, "It was not sent to this sender.");
        let [verb, approval, signature] = Vec::from_iter(button.split(' '))[..] else {
            return Err(foreign());
        };
        if !self.sender.ids().any(|to| self.engine.verify_state(button_state(verb, approval, to), signature))
        {
            return Err(foreign());
        }
        let decision = ApprovalDecision { approved: verb == "approve", comment: None };
        let key = Digest::of(&[id.as_bytes()]).to_string().parse().ok();
        Ok(self.engine.approvals().decide(caller, approval, &decision, key.as_ref()).await?.run)
    }

    pub(super) async fn poll_run(
        &self,
        run: &RunId,
        seen: usize,
        attempts: u32,
    ) -> Result<JobOutcome, Error> {
        let run = self.engine.runs().get(Viewer::Host, run).await?;
        if run.event_types.len() == seen || run.status == Status::Running {
            return Ok(JobOutcome::RetryAfter(Duration::from_secs((1 + attempts / 10).min(15).into())));
        }
        // The sender's number may have been given to another user since the run started.
        let owns_run = |caller: &Caller| {
            caller.tenant() == run.tenant.as_ref() && Some(caller.user()) == run.user.as_ref()
        };
        let Some(caller) = identify_sender(self.channel, self.sender).await?.filter(owns_run) else {
            return Ok(JobOutcome::Done);
        };
        let run = self.engine.runs().get(Viewer::Caller(&caller), &run.run_id).await?;
        self.report_run(&run, &caller).await
    }

    async fn report_run(&self, run: &RunView, caller: &Caller) -> Result<JobOutcome, Error> {
        let texts = &self.channel.settings().spec.texts;
        let RunView { run_id, status, output, .. } = run;
        for approval in &run.approvals {
            let messages =
                self.approval_prompt(approval, caller).unwrap_or_else(|| text_messages(&texts.waiting));
            self.queue_reply(&approval.id.to_string(), messages).await?;
        }
        let answer =
            output.as_ref().map(|output| output.as_str().map_or_else(|| output.to_string(), from_markdown));
        let messages = match (status, answer.filter(|answer| !answer.trim().is_empty())) {
            (_, Some(answer)) => text_messages(&answer),
            (Status::NeedsReconciliation, _) => text_messages(&texts.unsure),
            _ if status.has_ended() => text_messages(&texts.failed),
            _ => Vec::new(),
        };
        self.queue_reply(&format!("{run_id} {status}"), messages).await?;
        if !status.has_ended() {
            let seen = run.event_types.len();
            let name = format!("follow {run_id} {seen}");
            let content = Job::PollRun { run: run_id.clone(), seen, sender: self.sender.clone() };
            let job = QueuedMessage { partition_key: name.clone(), name, content };
            self.channel.enqueue(self.engine, vec![job]).await?;
        }
        Ok(JobOutcome::Done)
    }

    /// `None` if the sender may not decide the approval, or its preview is too long to show.
    fn approval_prompt(&self, approval: &ApprovalView, caller: &Caller) -> Option<Vec<Value>> {
        let id = approval.is_wanted_from(caller).then(|| approval.id.to_string())?;
        let buttons = ["approve", "reject"].map(|verb| {
            format!("{verb} {id} {}", self.engine.sign_state(button_state(verb, &id, self.sender.key())))
        });
        confirmation_messages(approval, buttons, &self.channel.settings().spec.texts)
    }

    /// The queue drops a reply whose `deduplication_key` it has seen before.
    async fn queue_reply(&self, deduplication_key: &str, messages: Vec<Value>) -> Result<JobOutcome, Error> {
        let jobs = messages.into_iter().enumerate().map(|(part, message)| QueuedMessage {
            name: format!("say {deduplication_key} {part}"),
            partition_key: format!("to {}", self.sender.key()),
            content: Job::SendMessage { to: self.sender.clone(), message },
        });
        self.channel.enqueue(self.engine, jobs.collect()).await?;
        Ok(JobOutcome::Done)
    }

    fn message_time_key(&self) -> String {
        format!("whatsapp window {}", self.sender.key())
    }

    pub(super) async fn last_message_time(&self) -> Result<Option<Timestamp>, Error> {
        Ok(self.engine.ledger().kv().get(&self.message_time_key()).await?)
    }

    async fn record_message_time(&self, at: Timestamp) -> Result<(), Error> {
        if self.last_message_time().await? < Some(at) {
            self.engine.ledger().kv().put(&self.message_time_key(), &at, RETENTION).await?;
        }
        Ok(())
    }
}
