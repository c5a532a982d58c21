//! The encrypted message queue behind a channel's inbox and outbox.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::{Ledger, layout};
use crate::{
    error::StoreError,
    keys::Tag,
    queue::{Lease, SealedMessage},
};

/// Names are stored as HMACs under the current host key, so duplicates are not detected across a rotation of that key.
#[derive(Clone, Copy)]
pub struct SealedQueue<'a>(&'a Ledger);

pub struct QueuedMessage<T> {
    /// A second message with the same name is skipped.
    pub name: String,
    /// Messages with the same partition key are handled one at a time, in order.
    pub partition_key: String,
    pub content: T,
}

pub struct LeasedMessage<T> {
    id: Tag,
    /// `None` if the message was altered, or sealed with a key that this process lacks.
    pub content: Option<T>,
    /// How often the message was leased before.
    pub attempts: u32,
}

impl Ledger {
    pub fn queue(&self) -> SealedQueue<'_> {
        SealedQueue(self)
    }
}

impl SealedQueue<'_> {
    /// Returns once the messages are durable. Their names are remembered for `ttl`.
    pub async fn enqueue<T: Serialize>(
        self,
        messages: Vec<QueuedMessage<T>>,
        ttl: Duration,
    ) -> Result<(), StoreError> {
        let Self(ledger) = self;
        let seal = |QueuedMessage { name, partition_key, content }: QueuedMessage<T>| {
            let id = ledger.hashed_key(layout::QUEUED_MESSAGE, &name);
            let partition_key = ledger.hashed_key(layout::PARTITION, &partition_key);
            Ok(SealedMessage {
                id,
                partition_key,
                sealed: ledger.seal_value(id, &content)?,
                expires_ms: ledger.ms_after(ttl),
            })
        };
        let sealed = messages.into_iter().map(seal).collect::<Result<Vec<_>, StoreError>>()?;
        if sealed.is_empty() { Ok(()) } else { ledger.journal.queue().enqueue(sealed).await }
    }

    /// A message that is neither acknowledged nor retried within `time` is delivered again.
    pub async fn lease<T: DeserializeOwned>(
        self,
        time: Duration,
        limit: usize,
    ) -> Result<Vec<LeasedMessage<T>>, StoreError> {
        let Self(ledger) = self;
        let leases = ledger.journal.queue().lease(ledger.now_ms(), ledger.ms_after(time), limit).await?;
        let open = |Lease { id, sealed, attempts }| LeasedMessage {
            id,
            content: ledger.open_value(id, &sealed),
            attempts,
        };
        Ok(leases.into_iter().map(open).collect())
    }

    pub async fn ack<T>(self, message: LeasedMessage<T>) -> Result<(), StoreError> {
        self.0.journal.queue().ack(message.id).await
    }

    pub async fn retry<T>(self, message: LeasedMessage<T>, delay: Duration) -> Result<(), StoreError> {
        self.0.journal.queue().retry(message.id, self.0.ms_after(delay)).await
    }
}
