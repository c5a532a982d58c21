use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    error::StoreError,
    keys::Tag,
    shelf::{Lease, SealedLetter, Shelf},
};

#[derive(Default)]
pub(super) struct MemoryShelf {
    /// Each with when it expires.
    slips: Mutex<HashMap<Tag, (Vec<u8>, i64)>>,
    post: Mutex<Post>,
}

#[derive(Default)]
struct Post {
    /// When each id expires.
    known: HashMap<Tag, i64>,
    waiting: Vec<Waiting>,
}

struct Waiting {
    letter: SealedLetter,
    due_ms: i64,
    attempts: u32,
}

fn unexpired(slip: Option<(Vec<u8>, i64)>, now_ms: i64) -> Option<Vec<u8>> {
    slip.filter(|(_, expires_ms)| *expires_ms > now_ms).map(|(sealed, _)| sealed)
}

#[async_trait]
impl Shelf for MemoryShelf {
    async fn put_slip(&self, id: Tag, sealed: Vec<u8>, expires_ms: i64) -> Result<(), StoreError> {
        self.slips.lock().insert(id, (sealed, expires_ms));
        Ok(())
    }

    async fn slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(unexpired(self.slips.lock().get(&id).cloned(), now_ms))
    }

    async fn take_slip(&self, id: Tag, now_ms: i64) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(unexpired(self.slips.lock().remove(&id), now_ms))
    }

    async fn post(&self, letters: Vec<SealedLetter>) -> Result<(), StoreError> {
        let Post { known, waiting } = &mut *self.post.lock();
        for letter in letters {
            known.entry(letter.id).or_insert_with(|| {
                let expires_ms = letter.expires_ms;
                waiting.push(Waiting { letter, due_ms: 0, attempts: 0 });
                expires_ms
            });
        }
        Ok(())
    }

    async fn lease_letters(
        &self,
        now_ms: i64,
        until_ms: i64,
        limit: usize,
    ) -> Result<Vec<Lease>, StoreError> {
        let mut post = self.post.lock();
        let mut lanes = HashSet::new();
        let due = post
            .waiting
            .iter_mut()
            .filter(|waiting| lanes.insert(waiting.letter.lane) && waiting.due_ms <= now_ms);
        let lease = |Waiting { letter, due_ms, attempts }: &mut Waiting| {
            (*due_ms, *attempts) = (until_ms, *attempts + 1);
            Lease { id: letter.id, sealed: letter.sealed.clone(), attempts: *attempts - 1 }
        };
        Ok(due.take(limit).map(lease).collect())
    }

    async fn settle_letter(&self, id: Tag, next_ms: Option<i64>) -> Result<(), StoreError> {
        let stays = |waiting: &mut Waiting| {
            waiting.letter.id != id || next_ms.inspect(|next| waiting.due_ms = *next).is_some()
        };
        self.post.lock().waiting.retain_mut(stays);
        Ok(())
    }

    async fn sweep(&self, now_ms: i64) -> Result<(), StoreError> {
        self.slips.lock().retain(|_, (_, expires_ms)| *expires_ms > now_ms);
        let mut post = self.post.lock();
        post.known.retain(|_, expires_ms| *expires_ms > now_ms);
        post.waiting.retain(|waiting| waiting.letter.expires_ms > now_ms);
        Ok(())
    }
}
