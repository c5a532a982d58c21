//! The inbox and outbox: letters in the journal, dealt with by whichever process leases them.

use std::time::Duration;

use ambit_core::{Error, RunId};
use ambit_engine::{CancellationToken, Engine, LeasedMessage, QueueConsumer, QueuedMessage};
use async_trait::async_trait;
use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    WhatsApp,
    converse::Chat,
    inbound::{Message, Sender, Undelivered},
    outbound::{self, NotSent},
};

/// Meta sends a message again for up to seven days.
pub(super) const MEMORY: Duration = Duration::from_hours(8 * 24);
const WINDOW: SignedDuration = SignedDuration::from_hours(24);
const LEASE: Duration = Duration::from_secs(15);
const AT_ONCE: usize = 64;
const IDLE: Duration = Duration::from_millis(250);
/// With pauses that double from a second, this is about half an hour.
const MAX_SENDS: u32 = 12;
const MAX_PAUSE: Duration = Duration::from_mins(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Job {
    Hear(Message),
    Follow { run: RunId, seen: usize, sender: Sender },
    Send { to: Sender, message: Value },
    Report(Undelivered),
}

pub(super) enum Progress {
    Done,
    Waiting(Duration),
}

fn backoff(attempts: u32) -> Duration {
    Duration::from_secs(1 << attempts.min(MAX_SENDS))
}

pub(in crate::http) struct Consumer<'a> {
    channel: &'a WhatsApp,
    engine: &'a Engine,
}

#[async_trait]
impl QueueConsumer for Consumer<'_> {
    async fn consume_one(&self) -> Result<bool, Error> {
        let Some(letter) = self.engine.ledger().queue().lease(LEASE, 1).await?.pop() else {
            return Ok(false);
        };
        Box::pin(self.channel.deal_with(self.engine, letter)).await;
        Ok(true)
    }

    async fn consume_until(&self, stop: &CancellationToken) {
        let Self { channel, engine } = self;
        let mut at_work = FuturesUnordered::new();
        while !stop.is_cancelled() {
            // Readiness reports a journal that is down.
            let leased =
                engine.ledger().queue().lease(LEASE, AT_ONCE - at_work.len()).await.unwrap_or_default();
            at_work.extend(leased.into_iter().map(|letter| Box::pin(channel.deal_with(engine, letter))));
            tokio::select! {
                Some(()) = at_work.next() => {}
                _ = timeout(IDLE, channel.posted.notified()) => {}
            }
        }
        at_work.count().await;
    }
}

impl WhatsApp {
    pub(in crate::http) fn consumer<'a>(&'a self, engine: &'a Engine) -> Consumer<'a> {
        Consumer { channel: self, engine }
    }

    pub(super) async fn post(&self, engine: &Engine, letters: Vec<QueuedMessage<Job>>) -> Result<(), Error> {
        engine.ledger().queue().enqueue(letters, MEMORY).await?;
        self.posted.notify_one();
        Ok(())
    }

    async fn deal_with(&self, engine: &Engine, letter: LeasedMessage<Job>) {
        let chat = |sender| Chat { channel: self, engine, sender };
        let progress = match &letter.content {
            Some(Job::Hear(message)) => match chat(&message.sender).hear(message).await {
                Err(error) if Timestamp::now().duration_since(message.at) > WINDOW => {
                    Ok(self.give_up(engine, "unhandled", &error.to_string()))
                }
                progress => progress,
            },
            Some(Job::Follow { run, seen, sender }) => chat(sender).follow(run, *seen, letter.attempts).await,
            Some(Job::Send { to, message }) => self.send(chat(to), message, letter.attempts).await,
            Some(Job::Report(Undelivered { code, .. })) => Ok(self.give_up(
                engine,
                "undelivered",
                &format!("Meta reports a failure, with the code {}", Value::from(*code)),
            )),
            None => {
                Ok(self.give_up(engine, "unhandled", "it cannot be opened with this process's host keys"))
            }
        };
        let again = match progress {
            Ok(Progress::Done) => None,
            Ok(Progress::Waiting(pause)) => Some(pause),
            Err(error) => {
                tracing::warn!(
                    reason = error.reason().as_str(),
                    cause = error.cause(),
                    "a WhatsApp message is not handled yet"
                );
                Some(backoff(letter.attempts).min(MAX_PAUSE))
            }
        };
        // One that cannot be settled is due again when its lease ends.
        let queue = engine.ledger().queue();
        let _ = match again {
            Some(pause) => queue.retry(letter, pause).await,
            None => queue.ack(letter).await,
        };
    }

    async fn send(&self, chat: Chat<'_>, message: &Value, attempts: u32) -> Result<Progress, Error> {
        // If that is not known, the API refuses a late message itself.
        if chat.last_heard().await?.is_some_and(|heard| Timestamp::now().duration_since(heard) >= WINDOW) {
            return Ok(self.give_up(
                chat.engine,
                "window_closed",
                "its recipient last wrote more than 24 hours ago",
            ));
        }
        Ok(match outbound::send(&self.settings().spec, chat.sender, message.clone()).await {
            Ok(()) => {
                chat.engine.metrics().count_message("whatsapp", "sent");
                Progress::Done
            }
            Err(NotSent { cause, may_pass: true }) if attempts + 1 < MAX_SENDS => {
                tracing::warn!(cause, attempts = attempts + 1, "a WhatsApp reply is not sent yet");
                Progress::Waiting(backoff(attempts))
            }
            Err(NotSent { cause, .. }) => self.give_up(chat.engine, "undelivered", &cause),
        })
    }

    fn give_up(&self, engine: &Engine, outcome: &'static str, cause: &str) -> Progress {
        tracing::error!(outcome, cause, "a WhatsApp message was given up");
        engine.metrics().count_message("whatsapp", outcome);
        self.note_failure();
        Progress::Done
    }
}
