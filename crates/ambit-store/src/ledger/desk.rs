//! The shelf as heads use it: by names of their own, with values that are sealed on the way in.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::{Ledger, layout};
use crate::{error::StoreError, keys::Tag, shelf::SealedLetter};

/// Names are stored as hashes under the current host key, so a rotation forgets slips, and which letters were known.
#[derive(Clone, Copy)]
pub struct Desk<'a>(&'a Ledger);

pub struct Letter<T> {
    /// A second letter of this name is passed over.
    pub name: String,
    /// Letters of one lane are dealt with one at a time, in order.
    pub lane: String,
    pub content: T,
}

pub struct Leased<T> {
    id: Tag,
    /// `None` if it was altered, or sealed with a key that this process lacks.
    pub content: Option<T>,
    /// How often it was leased before.
    pub attempts: u32,
}

impl Ledger {
    pub fn desk(&self) -> Desk<'_> {
        Desk(self)
    }
}

impl Desk<'_> {
    pub async fn keep(self, name: &str, value: &impl Serialize, life: Duration) -> Result<(), StoreError> {
        let id = self.id("slip", name);
        self.0.journal.shelf().put_slip(id, self.seal(id, value)?, self.after(life)).await
    }

    pub async fn look<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>, StoreError> {
        let id = self.id("slip", name);
        Ok(self.0.journal.shelf().slip(id, self.now()).await?.and_then(|sealed| self.open(id, &sealed)))
    }

    pub async fn take<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>, StoreError> {
        let id = self.id("slip", name);
        Ok(self.0.journal.shelf().take_slip(id, self.now()).await?.and_then(|sealed| self.open(id, &sealed)))
    }

    /// Returns once they are durable. They are remembered for `life`.
    pub async fn post<T: Serialize>(self, letters: Vec<Letter<T>>, life: Duration) -> Result<(), StoreError> {
        let seal = |Letter { name, lane, content }: Letter<T>| {
            let id = self.id("letter", &name);
            let lane = self.id("lane", &lane);
            Ok(SealedLetter { id, lane, sealed: self.seal(id, &content)?, expires_ms: self.after(life) })
        };
        let sealed = letters.into_iter().map(seal).collect::<Result<Vec<_>, StoreError>>()?;
        if sealed.is_empty() { Ok(()) } else { self.0.journal.shelf().post(sealed).await }
    }

    pub async fn lease<T: DeserializeOwned>(
        self,
        time: Duration,
        limit: usize,
    ) -> Result<Vec<Leased<T>>, StoreError> {
        let leases =
            self.0.journal.shelf().lease_letters(self.now(), self.after(time), limit).await?.into_iter();
        Ok(leases
            .map(|lease| Leased {
                id: lease.id,
                content: self.open(lease.id, &lease.sealed),
                attempts: lease.attempts,
            })
            .collect())
    }

    /// Without `again`, it has been dealt with.
    pub async fn settle<T>(self, letter: Leased<T>, again: Option<Duration>) -> Result<(), StoreError> {
        self.0.journal.shelf().settle_letter(letter.id, again.map(|pause| self.after(pause))).await
    }

    pub async fn sweep(self) -> Result<(), StoreError> {
        self.0.journal.shelf().sweep(self.now()).await
    }

    fn now(self) -> i64 {
        self.0.now().as_millisecond()
    }

    fn after(self, time: Duration) -> i64 {
        self.now().saturating_add(time.as_millis().try_into().unwrap_or(i64::MAX))
    }

    fn id(self, kind: &str, name: &str) -> Tag {
        self.0.keys.current().index(&layout::kv_key(kind, name))
    }

    fn seal(self, id: Tag, value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
        let json = serde_json::to_vec(value).map_err(StoreError::unavailable)?;
        self.0.keys.seal(&id, &json).map_err(StoreError::unavailable)
    }

    fn open<T: DeserializeOwned>(self, id: Tag, sealed: &[u8]) -> Option<T> {
        serde_json::from_slice(&self.0.keys.open(&id, sealed).ok()?).ok()
    }
}
