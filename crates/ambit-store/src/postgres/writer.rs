//! Group commit: every append that is waiting goes to the server in one statement.

use std::{collections::HashSet, mem, slice};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::error::SqlState;

use super::client::{Client, QueryError};
use crate::{
    error::StoreError,
    journal::{Append, DriverId, Notice},
};

const QUEUE_LENGTH: usize = 1024;
const MAX_BATCH: usize = 256;
/// A batch ends with the append that takes it past this.
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;

type Outcome = Result<(), StoreError>;
type Waiting = (Append, oneshot::Sender<Outcome>);

pub(super) struct Writer(mpsc::Sender<Waiting>);

struct Committer {
    client: Client,
    own: DriverId,
}

impl Writer {
    pub(super) fn start(client: Client, own: DriverId) -> Self {
        let (queue, mut arriving) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(async move {
            let committer = Committer { client, own };
            let mut waiting = Vec::new();
            while !waiting.is_empty() || arriving.recv_many(&mut waiting, MAX_BATCH).await > 0 {
                let (appends, replies): (Vec<_>, Vec<_>) = take_batch(&mut waiting).into_iter().unzip();
                for (reply, outcome) in replies.into_iter().zip(committer.commit(&appends).await) {
                    // The caller may have stopped waiting.
                    let _ = reply.send(outcome);
                }
            }
        });
        Self(queue)
    }

    pub(super) async fn append(&self, append: Append) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        self.0.send((append, reply)).await.map_err(StoreError::unavailable)?;
        outcome.await.map_err(StoreError::unavailable)?
    }
}

/// A batch has at most one append for each run. Sorting by run keeps two replicas from deadlocking.
fn take_batch(waiting: &mut Vec<Waiting>) -> Vec<Waiting> {
    let mut runs = HashSet::new();
    let mut bytes = 0;
    let fits = |(Append { header, segment, .. }, _): &Waiting| {
        let size = segment.events.len() + segment.payloads.as_ref().map_or(0, Vec::len);
        let before = bytes;
        bytes += size;
        before <= MAX_BATCH_BYTES && runs.insert(header.run.clone())
    };
    let mut batch: Vec<_>;
    (batch, *waiting) = mem::take(waiting).into_iter().partition(fits);
    batch.sort_by(|(one, _), (other, _)| one.header.run.cmp(&other.header.run));
    batch
}

impl Committer {
    async fn commit(&self, batch: &[Append]) -> Vec<Outcome> {
        match self.send(batch).await {
            Ok(stored) => stored
                .into_iter()
                .map(|is_stored| is_stored.then_some(()).ok_or(StoreError::Conflict))
                .collect(),
            Err(QueryError::Refused { code, .. }) if is_conflict(&code) && batch.len() == 1 => {
                vec![Err(StoreError::Conflict)]
            }
            // Retry each append alone, so that one bad append does not fail the others. This also reconnects.
            Err(failure @ (QueryError::Refused { .. } | QueryError::Disconnected(_)))
                if batch.len() > 1 || matches!(failure, QueryError::Disconnected(_)) =>
            {
                let again = batch
                    .iter()
                    .map(|append| self.try_again(append, matches!(failure, QueryError::Disconnected(_))));
                futures_util::future::join_all(again).await
            }
            Err(QueryError::TimedOut) => {
                vec![Err(StoreError::Unconfirmed(QueryError::TimedOut.to_string())); batch.len()]
            }
            Err(failure) => vec![Err(failure.into()); batch.len()],
        }
    }

    async fn try_again(&self, append: &Append, may_be_stored: bool) -> Outcome {
        let unconfirmed = |failure: QueryError| StoreError::Unconfirmed(failure.to_string());
        match self.send(slice::from_ref(append)).await {
            Ok(stored) if stored == [true] => return Ok(()),
            Ok(_) => {}
            Err(QueryError::Refused { code, .. }) if is_conflict(&code) => {}
            Err(failure @ (QueryError::Refused { .. } | QueryError::Unreachable(_))) if !may_be_stored => {
                return Err(failure.into());
            }
            Err(failure) => return Err(unconfirmed(failure)),
        }
        // The conflict may be with this append's own first attempt. No other writer's events have the same times and
        // salts.
        let Append { header, segment, .. } = append;
        let find = "SELECT FROM @journal.events WHERE run = $1 AND first = $2 AND lines = $3";
        let was_stored = may_be_stored
            && !self
                .client
                .query(find, &[&header.run.as_str(), &segment.first.cast_signed(), &segment.events])
                .await
                .map_err(unconfirmed)?
                .is_empty();
        was_stored.then_some(()).ok_or(StoreError::Conflict)
    }

    /// Whether each was stored.
    async fn send(&self, batch: &[Append]) -> Result<Vec<bool>, QueryError> {
        fn column<'a, T>(batch: &'a [Append], cell: impl Fn(&'a Append) -> T) -> Vec<T> {
            batch.iter().map(cell).collect()
        }
        let response = self
            .client
            .query_prepared(
                "SELECT @journal.count_usage(@journal.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15), $16)",
                &[
                    &&self.own.0[..],
                    &column(batch, |it| it.header.run.as_str()),
                    &column(batch, |it| it.header.tenant.as_ref().map(|tenant| tenant.as_str())),
                    &column(batch, |it| &it.header.owner[..]),
                    &column(batch, |it| it.header.status.to_string()),
                    &column(batch, |it| it.header.length.cast_signed()),
                    &column(batch, |it| &it.header.chain.as_bytes()[..]),
                    &column(batch, |it| it.header.driver.as_ref().map(|driver| &driver.0[..])),
                    &column(batch, |it| it.header.due_ms),
                    &column(batch, |it| &it.header.key.0[..]),
                    &column(batch, |it| &it.header.tag[..]),
                    &column(batch, |it| it.segment.first.cast_signed()),
                    &column(batch, |it| it.segment.events.as_str()),
                    &column(batch, |it| it.segment.payloads.as_deref()),
                    &column(batch, extras),
                    &Value::from_iter(batch.iter().filter_map(usage)),
                ],
            )
            .await?;
        let stored: Vec<&str> = response.first().map(|row| row.try_get(0)).transpose()?.unwrap_or_default();
        let stored = HashSet::<_>::from_iter(stored);
        Ok(column(batch, |it| stored.contains(it.header.run.as_str())))
    }
}

/// Whether another writer has taken, or is taking, the same idempotency key or conversation position.
fn is_conflict(code: &SqlState) -> bool {
    [SqlState::UNIQUE_VIOLATION, SqlState::T_R_DEADLOCK_DETECTED, SqlState::T_R_SERIALIZATION_FAILURE]
        .contains(code)
}

/// The rarely used parts of an append, as one JSON parameter.
fn extras(Append { erases, requests, conversation_position, notices, .. }: &Append) -> Option<Value> {
    (*erases || !requests.is_empty() || conversation_position.is_some() || !notices.is_empty()).then(|| json!({
        "erases": erases,
        "requests": Vec::from_iter(requests.iter().map(|request| [request.key, request.fingerprint].map(hex::encode))),
        "seats": Vec::from_iter(conversation_position.map(|at| (hex::encode(at.conversation), at.position))),
        "notices": Vec::from_iter(notices.iter().map(Notice::to_stored)),
    }))
}

fn usage(Append { header, usage, .. }: &Append) -> Option<Value> {
    usage.as_ref().map(|usage| {
        json!({
            "run": header.run,
            "tenant": header.tenant.as_ref().map_or("", |tenant| tenant.as_str()),
            "owner": hex::encode(header.owner),
            "day": usage.day,
            "agent": usage.agent,
            "sums": usage.stored_sums(),
        })
    })
}
