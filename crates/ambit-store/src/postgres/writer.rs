//! Group commit: every append that is waiting goes to the server in one statement.

use std::{collections::HashSet, mem, slice};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::error::SqlState;

use super::link::{Fault, Link};
use crate::{Append, DriverId, StoreError};

const QUEUE_LENGTH: usize = 1024;
const MAX_BATCH: usize = 256;
/// A batch ends with the append that takes it past this.
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;

type Outcome = Result<(), StoreError>;
type Waiting = (Append, oneshot::Sender<Outcome>);

pub(super) struct Writer(mpsc::Sender<Waiting>);

struct Committer {
    link: Link,
    own: DriverId,
}

impl Writer {
    pub(super) fn start(link: Link, own: DriverId) -> Self {
        let (queue, mut arriving) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(async move {
            let (committer, mut waiting) = (Committer { link, own }, Vec::new());
            while !waiting.is_empty() || arriving.recv_many(&mut waiting, MAX_BATCH).await > 0 {
                let (appends, replies): (Vec<_>, Vec<_>) = take_batch(&mut waiting).into_iter().unzip();
                for (reply, outcome) in replies.into_iter().zip(committer.commit(&appends).await) {
                    // An appender that has gone needs no answer.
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

/// A statement can append to each run once. Taking them in order keeps two replicas from deadlocking.
fn take_batch(waiting: &mut Vec<Waiting>) -> Vec<Waiting> {
    let (mut runs, mut bytes) = (HashSet::new(), 0);
    let fits = |(Append { head, segment, .. }, _): &Waiting| {
        let size = segment.events.len() + segment.payloads.as_ref().map_or(0, Vec::len);
        let before = bytes;
        bytes += size;
        before <= MAX_BATCH_BYTES && runs.insert(head.run.clone())
    };
    let mut batch: Vec<_>;
    (batch, *waiting) = mem::take(waiting).into_iter().partition(fits);
    batch.sort_by(|(one, _), (other, _)| one.head.run.cmp(&other.head.run));
    batch
}

impl Committer {
    async fn commit(&self, batch: &[Append]) -> Vec<Outcome> {
        match self.send(batch).await {
            Ok(stored) => stored
                .into_iter()
                .map(|is_stored| is_stored.then_some(()).ok_or(StoreError::Conflict))
                .collect(),
            Err(Fault::Refused { code, .. }) if is_rivalry(&code) && batch.len() == 1 => {
                vec![Err(StoreError::Conflict)]
            }
            // The others are spared, and one whose connection was cut may go through on the next.
            Err(fault @ (Fault::Refused { .. } | Fault::Cut(_)))
                if batch.len() > 1 || matches!(fault, Fault::Cut(_)) =>
            {
                let again = batch.iter().map(|append| self.try_again(append, matches!(fault, Fault::Cut(_))));
                futures_util::future::join_all(again).await
            }
            Err(Fault::Silent) => vec![Err(StoreError::Unconfirmed(Fault::Silent.to_string())); batch.len()],
            Err(fault) => vec![Err(fault.into()); batch.len()],
        }
    }

    async fn try_again(&self, append: &Append, may_be_stored: bool) -> Outcome {
        let unconfirmed = |fault: Fault| StoreError::Unconfirmed(fault.to_string());
        match self.send(slice::from_ref(append)).await {
            Ok(stored) if stored == [true] => return Ok(()),
            Ok(_) => {}
            Err(Fault::Refused { code, .. }) if is_rivalry(&code) => {}
            Err(fault @ (Fault::Refused { .. } | Fault::Unreachable(_))) if !may_be_stored => {
                return Err(fault.into());
            }
            Err(fault) => return Err(unconfirmed(fault)),
        }
        // It may have lost to itself. No other writer's events have the same times and salts.
        let Append { head, segment, .. } = append;
        let find = "SELECT FROM @journal.events WHERE run = $1 AND first = $2 AND lines = $3";
        let is_its_own = may_be_stored
            && !self
                .link
                .query(find, &[&head.run.as_str(), &segment.first.cast_signed(), &segment.events])
                .await
                .map_err(unconfirmed)?
                .is_empty();
        is_its_own.then_some(()).ok_or(StoreError::Conflict)
    }

    /// Whether each was stored.
    async fn send(&self, batch: &[Append]) -> Result<Vec<bool>, Fault> {
        fn column<'a, T>(batch: &'a [Append], cell: impl Fn(&'a Append) -> T) -> Vec<T> {
            batch.iter().map(cell).collect()
        }
        let answer = self
            .link
            .once(
                "SELECT @journal.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
                &[
                    &&self.own.0[..],
                    &column(batch, |it| it.head.run.as_str()),
                    &column(batch, |it| it.head.tenant.as_ref().map(|tenant| tenant.as_str())),
                    &column(batch, |it| &it.head.owner[..]),
                    &column(batch, |it| it.head.status.to_string()),
                    &column(batch, |it| it.head.length.cast_signed()),
                    &column(batch, |it| &it.head.chain.as_bytes()[..]),
                    &column(batch, |it| it.head.driver.as_ref().map(|driver| &driver.0[..])),
                    &column(batch, |it| it.head.due_ms),
                    &column(batch, |it| &it.head.key.0[..]),
                    &column(batch, |it| &it.head.tag[..]),
                    &column(batch, |it| it.segment.first.cast_signed()),
                    &column(batch, |it| it.segment.events.as_str()),
                    &column(batch, |it| it.segment.payloads.as_deref()),
                    &column(batch, extras),
                ],
            )
            .await?;
        let stored: Vec<&str> = answer.first().map(|row| row.try_get(0)).transpose()?.unwrap_or_default();
        let stored = HashSet::<_>::from_iter(stored);
        Ok(column(batch, |it| stored.contains(it.head.run.as_str())))
    }
}

/// Another writer has taken a key or seat, or was taking it.
fn is_rivalry(code: &SqlState) -> bool {
    [SqlState::UNIQUE_VIOLATION, SqlState::T_R_DEADLOCK_DETECTED, SqlState::T_R_SERIALIZATION_FAILURE]
        .contains(code)
}

/// What few appends have.
fn extras(Append { erases, requests, seat, notices, .. }: &Append) -> Option<Value> {
    (*erases || !requests.is_empty() || seat.is_some() || !notices.is_empty()).then(|| json!({
        "erases": erases,
        "requests": Vec::from_iter(requests.iter().map(|request| [request.key, request.fingerprint].map(hex::encode))),
        "seats": Vec::from_iter(seat.map(|seat| (hex::encode(seat.conversation), seat.position))),
        "notices": Vec::from_iter(notices.iter().map(|notice| (notice.approval.to_string(), notice.has_closed))),
    }))
}
