//! Runs the queued jobs. Any process may lease one, and a job that fails goes back into the queue.

use std::time::Duration;

use ambit_core::Error;
use ambit_engine::{CancellationToken, Engine, LeasedMessage, QueueConsumer};
use async_trait::async_trait;
use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    channel::WhatsApp,
    chat::Chat,
    inbound::{Sender, Undelivered},
    job::{Job, JobOutcome},
    outbound::{self, SendError},
};

/// WhatsApp accepts a reply only for this long after the user's last message.
const REPLY_WINDOW: SignedDuration = SignedDuration::from_hours(24);
const LEASE: Duration = Duration::from_secs(15);
const MAX_CONCURRENT_JOBS: usize = 64;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// With delays that double from one second, the attempts span about half an hour.
const MAX_SEND_ATTEMPTS: u32 = 12;
const MAX_DELAY_AFTER_ERROR: Duration = Duration::from_mins(1);

/// The queue counts the attempts and does the waiting, so that retries survive a restart.
fn retry_delay(attempts: u32) -> Duration {
    Duration::from_secs(1 << attempts.min(MAX_SEND_ATTEMPTS))
}

pub(in crate::http) struct Consumer<'a> {
    pub channel: &'a WhatsApp,
    pub engine: &'a Engine,
}

#[async_trait]
impl QueueConsumer for Consumer<'_> {
    async fn consume_one(&self) -> Result<bool, Error> {
        let Some(job) = self.engine.ledger().queue().lease(LEASE, 1).await?.pop() else { return Ok(false) };
        Box::pin(self.process(job)).await;
        Ok(true)
    }

    async fn consume_until(&self, stop: &CancellationToken) {
        let queue = self.engine.ledger().queue();
        let mut running = FuturesUnordered::new();
        while !stop.is_cancelled() {
            // The error is ignored, because the readiness check reports a journal that is down.
            let leased = queue.lease(LEASE, MAX_CONCURRENT_JOBS - running.len()).await.unwrap_or_default();
            running.extend(leased.into_iter().map(|job| Box::pin(self.process(job))));
            tokio::select! {
                Some(()) = running.next() => {}
                _ = timeout(POLL_INTERVAL, self.channel.job_queued.notified()) => {}
            }
        }
        running.count().await;
    }
}

impl Consumer<'_> {
    async fn process(&self, job: LeasedMessage<Job>) {
        let outcome = self.run_job(&job).await.unwrap_or_else(|error| {
            let reason = error.reason().as_str();
            tracing::warn!(reason, cause = error.cause(), "a WhatsApp message is not handled yet");
            JobOutcome::RetryAfter(retry_delay(job.attempts).min(MAX_DELAY_AFTER_ERROR))
        });
        let queue = self.engine.ledger().queue();
        // If this fails, the job runs again when its lease ends.
        let _ = match outcome {
            JobOutcome::RetryAfter(delay) => queue.retry(job, delay).await,
            JobOutcome::Done => queue.ack(job).await,
        };
    }

    async fn run_job(&self, job: &LeasedMessage<Job>) -> Result<JobOutcome, Error> {
        match &job.content {
            Some(Job::HandleMessage(message)) => {
                match self.chat(&message.sender).handle_message(message).await {
                    Err(error) if Timestamp::now().duration_since(message.at) > REPLY_WINDOW => {
                        Ok(self.give_up("unhandled", &error.to_string()))
                    }
                    outcome => outcome,
                }
            }
            Some(Job::PollRun { run, seen, sender }) => {
                self.chat(sender).poll_run(run, *seen, job.attempts).await
            }
            Some(Job::SendMessage { to, message }) => self.send(to, message, job.attempts).await,
            Some(Job::LogUndelivered(Undelivered { code, .. })) => {
                let cause = format!("Meta reports a failure, with the code {}", Value::from(*code));
                Ok(self.give_up("undelivered", &cause))
            }
            None => Ok(self.give_up("unhandled", "it cannot be opened with this process's host keys")),
        }
    }

    fn chat<'a>(&'a self, sender: &'a Sender) -> Chat<'a> {
        Chat { channel: self.channel, engine: self.engine, sender }
    }

    async fn send(&self, to: &Sender, message: &Value, attempts: u32) -> Result<JobOutcome, Error> {
        // If the time of the last message is unknown, the API itself refuses a late reply.
        let last_message = self.chat(to).last_message_time().await?;
        if last_message.is_some_and(|at| Timestamp::now().duration_since(at) >= REPLY_WINDOW) {
            return Ok(self.give_up("window_closed", "its recipient last wrote more than 24 hours ago"));
        }
        Ok(match outbound::send(&self.channel.settings().spec, to, message.clone()).await {
            Ok(()) => {
                self.engine.metrics().count_message("whatsapp", "sent");
                JobOutcome::Done
            }
            Err(SendError { cause, is_retryable: true }) if attempts + 1 < MAX_SEND_ATTEMPTS => {
                tracing::warn!(cause, attempts = attempts + 1, "a WhatsApp reply is not sent yet");
                JobOutcome::RetryAfter(retry_delay(attempts))
            }
            Err(SendError { cause, .. }) => self.give_up("undelivered", &cause),
        })
    }

    fn give_up(&self, outcome: &'static str, cause: &str) -> JobOutcome {
        tracing::error!(outcome, cause, "a WhatsApp message was given up");
        self.engine.metrics().count_message("whatsapp", outcome);
        self.channel.record_failure();
        JobOutcome::Done
    }
}
