//! A draft is the text of a model's reply while it streams. It is kept in memory only.

use std::{collections::HashMap, sync::Arc};

use ambit_core::RunId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

const MAX_DRAFT_BYTES: usize = 1024 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Draft {
    /// How many events the run had when the reply began.
    pub(crate) after: u64,
    /// A random number that changes whenever the reply restarts, in any process.
    pub(crate) attempt: u64,
    pub(crate) text: String,
}

#[derive(Clone, Default)]
pub(crate) struct Drafts(Arc<Mutex<HashMap<RunId, watch::Sender<Draft>>>>);

/// Held by a run's driver and by each follower. The draft is dropped with the last handle.
pub(crate) struct DraftHandle {
    drafts: Drafts,
    run: RunId,
    draft: watch::Sender<Draft>,
}

impl Drafts {
    pub(crate) fn runs(&self) -> Vec<RunId> {
        self.0.lock().keys().cloned().collect()
    }

    /// `None` if nothing in this process writes or follows the draft.
    pub(crate) fn read<T>(&self, run: &RunId, look: impl FnOnce(&Draft) -> T) -> Option<T> {
        self.0.lock().get(run).map(|draft| look(&draft.borrow()))
    }

    /// Adds text that another replica has streamed, starting at `offset`. A part that would leave a gap is ignored.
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

    pub(crate) fn of(&self, run: &RunId) -> DraftHandle {
        let mut drafts = self.0.lock();
        let draft = drafts.entry(run.clone()).or_default().clone();
        DraftHandle { drafts: self.clone(), run: run.clone(), draft }
    }
}

impl DraftHandle {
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

    pub(crate) fn text(&self) -> String {
        self.draft.borrow().text.clone()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Draft> {
        self.draft.subscribe()
    }
}

impl Drop for DraftHandle {
    fn drop(&mut self) {
        let mut drafts = self.drafts.0.lock();
        // Dropped under the lock. Otherwise two handles that drop together could each leave the removal to the other.
        drop(std::mem::take(&mut self.draft));
        if drafts.get(&self.run).is_some_and(|draft| draft.sender_count() == 1) {
            drafts.remove(&self.run);
        }
    }
}
