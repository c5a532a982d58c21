//! A model's text while it is still coming. It is never stored.

use std::{collections::HashMap, sync::Arc};

use ambit_core::RunId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

const MAX_DRAFT_BYTES: usize = 1024 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Draft {
    /// The number of events before it.
    pub(crate) after: u64,
    /// Changes whenever the text starts anew, in whichever process.
    pub(crate) attempt: u64,
    pub(crate) text: String,
}

#[derive(Clone, Default)]
pub(crate) struct Drafts(Arc<Mutex<HashMap<RunId, watch::Sender<Draft>>>>);

/// One run's draft, for its driver or a follower. It lasts while any of them does.
pub(crate) struct Drafting {
    drafts: Drafts,
    run: RunId,
    draft: watch::Sender<Draft>,
}

impl Drafts {
    pub(crate) fn runs(&self) -> Vec<RunId> {
        self.0.lock().keys().cloned().collect()
    }

    /// `None` if nobody here writes or follows it.
    pub(crate) fn read<T>(&self, run: &RunId, look: impl FnOnce(&Draft) -> T) -> Option<T> {
        self.0.lock().get(run).map(|draft| look(&draft.borrow()))
    }

    /// Takes in what another process has written, from `offset` on. A part that leaves a gap is passed over.
    pub(crate) fn receive(&self, run: &RunId, offset: usize, part: Draft) {
        self.0.lock().get(run).inspect(|draft| {
            draft.send_if_modified(|draft| {
                if draft.attempt != part.attempt && offset == 0 && part.after >= draft.after {
                    *draft = part;
                    return true;
                }
                let new = draft.text.len().checked_sub(offset).and_then(|known| part.text.get(known..));
                new.filter(|_| draft.attempt == part.attempt)
                    .inspect(|new| draft.text.push_str(new))
                    .is_some()
            });
        });
    }

    pub(crate) fn of(&self, run: &RunId) -> Drafting {
        let mut drafts = self.0.lock();
        let draft = drafts.entry(run.clone()).or_default().clone();
        Drafting { drafts: self.clone(), run: run.clone(), draft }
    }
}

impl Drafting {
    pub(crate) fn begin(&self, after: u64) {
        self.draft.send_modify(|draft| {
            *draft = Draft { after, attempt: Uuid::now_v7().as_u64_pair().1, text: String::new() }
        });
    }

    pub(crate) fn restart(&self) {
        let after = self.draft.borrow().after;
        self.begin(after);
    }

    pub(crate) fn extend(&self, text: &str) {
        if !text.is_empty() && self.draft.borrow().text.len() < MAX_DRAFT_BYTES {
            self.draft.send_modify(|draft| draft.text.push_str(text));
        }
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Draft> {
        self.draft.subscribe()
    }
}

impl Drop for Drafting {
    fn drop(&mut self) {
        let mut drafts = self.drafts.0.lock();
        // Given up under the lock, so that two who leave together do not each count on the other.
        drop(std::mem::take(&mut self.draft));
        if drafts.get(&self.run).is_some_and(|draft| draft.sender_count() == 1) {
            drafts.remove(&self.run);
        }
    }
}
