//! What a message leads to, and what its sender is told. Every step may be repeated, and changes nothing the second time.

use std::time::Duration;

use ambit_core::{Caller, Digest, Error, ErrorCode, RunId, run::Status};
use ambit_engine::{
    ApprovalDecision, ApprovalView, ClientContext, Engine, QueuedMessage, RunView, UserMessage, Viewer,
    new_request_id,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    WhatsApp,
    formatting::from_markdown,
    inbound::{Content, Message, Sender},
    outbound::{confirmation, texts},
    work::{Job, MEMORY, Progress},
};

/// How long one attempt waits for a run, well within its lease.
const WAIT: Duration = Duration::from_secs(5);
const CHANNEL: &str = "The person writes to you on WhatsApp, and reads on a phone. Keep replies short. \
    Use simple Markdown, with no tables or headings.";
const VERBS: [&str; 2] = ["approve", "reject"];

pub(super) struct Chat<'a> {
    pub(super) channel: &'a WhatsApp,
    pub(super) engine: &'a Engine,
    pub(super) sender: &'a Sender,
}

fn button_state(verb: &str, approval: &str, to: &str) -> Value {
    json!(["whatsapp button", verb, approval, to])
}

impl Chat<'_> {
    /// It is done once its run has ended or waits, so the sender's next message is handled after that.
    pub(super) async fn hear(&self, Message { id, at, content, .. }: &Message) -> Result<Progress, Error> {
        let said = &self.channel.settings().spec.texts;
        self.open_window(*at).await?;
        let Some(caller) = self.channel.identify(self.sender).await? else {
            // Once a day, so that two machines cannot keep answering each other.
            let name = format!("unknown {} {}", self.sender.key(), at.strftime("%F"));
            self.engine.metrics().count_message("whatsapp", "unknown_sender");
            return self.say(&name, texts(&said.unknown_sender)).await;
        };
        let (started, excuse) = match content {
            Content::Text(text) => (self.send(&caller, id, text).await, &said.failed),
            Content::Edit(Some(text)) => {
                let correction = format!("[I have edited an earlier message. It now says:]\n{text}");
                (self.send(&caller, id, &correction).await, &said.failed)
            }
            Content::Edit(None) => return self.say(id, texts(&said.edited)).await,
            Content::Button(button) => (self.press(&caller, id, button).await, &said.closed),
            Content::Unsupported => {
                // An album comes as one message for each picture.
                let name = format!("unsupported {} {}", self.sender.key(), at.strftime("%F %R"));
                return self.say(&name, texts(&said.unsupported)).await;
            }
        };
        let run = match started {
            Err(error) if !error.code().is_retryable() => {
                tracing::warn!(
                    reason = error.reason().as_str(),
                    cause = error.cause(),
                    "a WhatsApp message was refused"
                );
                return self.say(id, texts(excuse)).await;
            }
            started => started?,
        };
        match timeout(WAIT, self.engine.runs().wait(Viewer::Caller(&caller), &run)).await {
            Ok(run) => self.report(&run?, &caller).await,
            Err(_) => Ok(Progress::Waiting(Duration::ZERO)),
        }
    }

    async fn send(&self, caller: &Caller, id: &str, text: &str) -> Result<RunId, Error> {
        let said = UserMessage {
            caller: caller.clone(),
            agent: self.channel.settings().spec.agent.to_string(),
            conversation: format!("whatsapp:{}", self.sender.key()).parse().map_err(Error::internal)?,
            id: id.parse().map_err(Error::internal)?,
            text: text.into(),
            client: ClientContext { channel: Some(CHANNEL.into()), ..ClientContext::default() },
            request_id: new_request_id(),
        };
        Ok(self.engine.conversations().send(said, None).await?.run_id)
    }

    async fn press(&self, caller: &Caller, id: &str, button: &str) -> Result<RunId, Error> {
        let (verb, approval) = match Vec::from_iter(button.split(' '))[..] {
            [verb, approval, tag]
                if self
                    .sender
                    .ids()
                    .any(|to| self.engine.verify_state(button_state(verb, approval, to), tag)) =>
            {
                (verb, approval)
            }
            _ => {
                return Err(Error::new(
                    const { ambit_core::Reason::new(ErrorCode::Forbidden, "foreign_button") },
                    "It was not sent to this sender.",
                ));
            }
        };
        let (decision, once) = (
            ApprovalDecision { approved: verb == VERBS[0], comment: None },
            Digest::of(&[id.as_bytes()]).to_string().parse().ok(),
        );
        Ok(self.engine.approvals().decide(caller, approval, &decision, once.as_ref()).await?.run)
    }

    /// For a run that waited after `seen` events, and that others may carry on.
    pub(super) async fn follow(&self, run: &RunId, seen: usize, attempts: u32) -> Result<Progress, Error> {
        let run = self.engine.runs().get(Viewer::Host, run).await?;
        if run.event_types.len() == seen || run.status == Status::Running {
            return Ok(Progress::Waiting(Duration::from_secs((1 + attempts / 10).min(15).into())));
        }
        let is_its_user = |caller: &Caller| {
            (caller.tenant(), Some(caller.user())) == (run.tenant.as_ref(), run.user.as_ref())
        };
        match self.channel.identify(self.sender).await?.filter(is_its_user) {
            Some(caller) => {
                self.report(&self.engine.runs().get(Viewer::Caller(&caller), &run.run_id).await?, &caller)
                    .await
            }
            None => Ok(Progress::Done),
        }
    }

    async fn report(&self, run: &RunView, caller: &Caller) -> Result<Progress, Error> {
        let (said, RunView { run_id, status, output, .. }) = (&self.channel.settings().spec.texts, run);
        for approval in &run.approvals {
            self.say(
                &approval.id.to_string(),
                self.ask(approval, caller).unwrap_or_else(|| texts(&said.waiting)),
            )
            .await?;
        }
        let answer =
            output.as_ref().map(|output| output.as_str().map_or_else(|| output.to_string(), from_markdown));
        let news = match (status, answer.filter(|answer| !answer.trim().is_empty())) {
            (_, Some(answer)) => texts(&answer),
            (Status::NeedsReconciliation, _) => texts(&said.unsure),
            _ if status.has_ended() => texts(&said.failed),
            _ => Vec::new(),
        };
        self.say(&format!("{run_id} {status}"), news).await?;
        if !status.has_ended() {
            let seen = run.event_types.len();
            let (name, content) = (
                format!("follow {run_id} {seen}"),
                Job::Follow { run: run_id.clone(), seen, sender: self.sender.clone() },
            );
            self.channel
                .post(self.engine, vec![QueuedMessage { partition_key: name.clone(), name, content }])
                .await?;
        }
        Ok(Progress::Done)
    }

    /// `None` unless the sender can decide it, and see all of it.
    fn ask(&self, approval: &ApprovalView, caller: &Caller) -> Option<Vec<Value>> {
        let id = approval.is_wanted_from(caller).then(|| approval.id.to_string())?;
        let buttons = VERBS.map(|verb| {
            format!("{verb} {id} {}", self.engine.sign_state(button_state(verb, &id, self.sender.key())))
        });
        confirmation(&approval.tool, &approval.preview, buttons, &self.channel.settings().spec.texts)
    }

    /// What has been said about a subject is not said again.
    async fn say(&self, subject: &str, messages: Vec<Value>) -> Result<Progress, Error> {
        let letter = |(part, message)| QueuedMessage {
            name: format!("say {subject} {part}"),
            partition_key: format!("to {}", self.sender.key()),
            content: Job::Send { to: self.sender.clone(), message },
        };
        self.channel
            .post(self.engine, messages.into_iter().enumerate().map(letter).collect())
            .await
            .map(|()| Progress::Done)
    }

    fn window(&self) -> String {
        format!("whatsapp window {}", self.sender.key())
    }

    pub(super) async fn last_heard(&self) -> Result<Option<Timestamp>, Error> {
        Ok(self.engine.ledger().kv().get(&self.window()).await?)
    }

    async fn open_window(&self, at: Timestamp) -> Result<(), Error> {
        if self.last_heard().await? < Some(at) {
            self.engine.ledger().kv().put(&self.window(), &at, MEMORY).await?;
        }
        Ok(())
    }
}
