//! A semaphore with a bounded queue, of which each tenant gets a fair share.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use ambit_core::{Caller, TenantId, UserId};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Whose share of a limit a request counts against.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ShareOwner {
    Tenant(TenantId),
    /// A user who has no tenant.
    User(UserId),
    Host,
}

impl From<&Caller> for ShareOwner {
    fn from(caller: &Caller) -> Self {
        caller.tenant().cloned().map_or_else(|| Self::User(caller.user().clone()), Self::Tenant)
    }
}

/// An owner gets a slot only while it holds fewer than are free, and the same goes for places in the queue. So one
/// busy tenant uses at most half, and two use a third each. The last quarter of the slots is reserved for owners that
/// hold none, so a newcomer finds room however long the others' work takes.
#[derive(Clone)]
pub struct FairSemaphore(Arc<Mutex<State>>);

struct State {
    reserved_slots: usize,
    free_slots: usize,
    free_places: usize,
    next_ticket: u64,
    owners: HashMap<ShareOwner, Holdings>,
}

#[derive(Default)]
struct Holdings {
    running: usize,
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

impl Holdings {
    fn may_start(&self, free: usize, reserved: usize) -> bool {
        self.running < free && (self.running == 0 || free > reserved)
    }
}

/// A slot, or a place in the queue until [`Self::ready`] returns. Dropping it gives either back.
pub struct Permit {
    slots: FairSemaphore,
    owner: ShareOwner,
    ticket: u64,
    turn: Option<oneshot::Receiver<()>>,
}

impl Permit {
    pub(crate) fn is_waiting(&self) -> bool {
        self.turn.is_some()
    }

    pub(crate) async fn ready(&mut self) {
        if let Some(turn) = self.turn.take() {
            // The sender is dropped only after it has sent, or along with this permit.
            let _ = turn.await;
        }
    }
}

impl FairSemaphore {
    pub fn new(slots: usize, places: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            reserved_slots: slots.div_ceil(4),
            free_slots: slots,
            free_places: places,
            next_ticket: 0,
            owners: HashMap::new(),
        })))
    }

    /// `None` if the owner has to wait, and has its share of the queue already.
    pub async fn acquire(&self, owner: ShareOwner) -> Option<Permit> {
        let mut permit = self.try_enqueue(owner)?;
        permit.ready().await;
        Some(permit)
    }

    /// Like [`Self::acquire`], but returns at once with a permit that may still be queued.
    pub fn try_enqueue(&self, owner: ShareOwner) -> Option<Permit> {
        let (ticket, turn) = self.0.lock().enter(&owner)?;
        Some(Permit { slots: self.clone(), owner, ticket, turn })
    }

    pub fn load(&self) -> Load {
        let state = self.0.lock();
        Load {
            running: state.owners.values().map(|held| held.running).sum(),
            queued: state.owners.values().map(|held| held.waiting.len()).sum(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    pub running: usize,
    pub queued: usize,
}

impl State {
    fn enter(&mut self, owner: &ShareOwner) -> Option<(u64, Option<oneshot::Receiver<()>>)> {
        self.next_ticket += 1;
        let held = self.owners.entry(owner.clone()).or_default();
        if held.may_start(self.free_slots, self.reserved_slots) {
            held.running += 1;
            self.free_slots -= 1;
            return Some((self.next_ticket, None));
        }
        if held.waiting.len() < self.free_places {
            let (wake, turn) = oneshot::channel();
            held.waiting.insert(self.next_ticket, wake);
            self.free_places -= 1;
            return Some((self.next_ticket, Some(turn)));
        }
        self.forget_if_idle(owner);
        None
    }

    fn leave(&mut self, owner: &ShareOwner, ticket: u64) {
        let Some(held) = self.owners.get_mut(owner) else { return };
        if held.waiting.remove(&ticket).is_some() {
            self.free_places += 1;
        } else {
            held.running -= 1;
            self.free_slots += 1;
        }
        self.forget_if_idle(owner);
        while self.wake_next().is_some() {}
    }

    /// The owner that runs least goes first, and among equals the one that has waited longest.
    fn wake_next(&mut self) -> Option<()> {
        let may_start = |held: &&mut Holdings| {
            !held.waiting.is_empty() && held.may_start(self.free_slots, self.reserved_slots)
        };
        let held = self
            .owners
            .values_mut()
            .filter(may_start)
            .min_by_key(|held| (held.running, held.waiting.keys().next().copied()))?;
        let (_, wake) = held.waiting.pop_first()?;
        held.running += 1;
        self.free_slots -= 1;
        self.free_places += 1;
        // A waiter that is just leaving gives the slot back as it does.
        let _ = wake.send(());
        Some(())
    }

    fn forget_if_idle(&mut self, owner: &ShareOwner) {
        if self.owners.get(owner).is_some_and(|held| held.running == 0 && held.waiting.is_empty()) {
            self.owners.remove(owner);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.slots.0.lock().leave(&self.owner, self.ticket);
    }
}
