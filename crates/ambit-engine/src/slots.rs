//! Sharing a bounded resource between tenants.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use ambit_core::{Caller, TenantId, UserId};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Who shares one fair share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Lane {
    Tenant(TenantId),
    /// A user who has no tenant.
    User(UserId),
    Host,
}

impl From<&Caller> for Lane {
    fn from(caller: &Caller) -> Self {
        caller.tenant().cloned().map_or_else(|| Self::User(caller.user().clone()), Self::Tenant)
    }
}

/// Slots for work, and a queue for them.
///
/// A lane takes a slot, or a place in the queue, only while it holds fewer than are still free. So one
/// lane gets half at most, and two get a third each. The last quarter of the slots is kept for lanes that
/// hold none, so a newcomer finds room however long the others' work takes.
#[derive(Clone)]
pub struct Slots(Arc<Mutex<State>>);

struct State {
    reserved_slots: usize,
    free_slots: usize,
    free_places: usize,
    next_ticket: u64,
    lanes: HashMap<Lane, Holdings>,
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

/// A place in the queue, and then a slot. Dropping it gives either back.
pub struct Slot {
    slots: Slots,
    lane: Lane,
    ticket: u64,
    turn: Option<oneshot::Receiver<()>>,
}

impl Slot {
    pub(crate) fn is_waiting(&self) -> bool {
        self.turn.is_some()
    }

    /// Waits until it is a slot.
    pub(crate) async fn turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            // The other end goes only when this is woken or dropped.
            let _ = turn.await;
        }
    }
}

impl Slots {
    pub fn new(slots: usize, places: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            reserved_slots: slots.div_ceil(4),
            free_slots: slots,
            free_places: places,
            next_ticket: 0,
            lanes: HashMap::new(),
        })))
    }

    /// `None` if the lane has to wait, and has its share of the queue already.
    pub async fn take(&self, lane: Lane) -> Option<Slot> {
        let mut slot = self.enter(lane)?;
        slot.turn().await;
        Some(slot)
    }

    /// As [`Self::take`], without waiting for the turn.
    pub fn enter(&self, lane: Lane) -> Option<Slot> {
        let (ticket, turn) = self.0.lock().enter(&lane)?;
        Some(Slot { slots: self.clone(), lane, ticket, turn })
    }

    /// How many are running, and how many waiting.
    pub fn load(&self) -> (usize, usize) {
        let state = self.0.lock();
        state
            .lanes
            .values()
            .fold((0, 0), |(running, waiting), held| (running + held.running, waiting + held.waiting.len()))
    }
}

impl State {
    fn enter(&mut self, lane: &Lane) -> Option<(u64, Option<oneshot::Receiver<()>>)> {
        self.next_ticket += 1;
        let held = self.lanes.entry(lane.clone()).or_default();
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
        self.forget_if_idle(lane);
        None
    }

    fn leave(&mut self, lane: &Lane, ticket: u64) {
        let Some(held) = self.lanes.get_mut(lane) else { return };
        if held.waiting.remove(&ticket).is_some() {
            self.free_places += 1;
        } else {
            held.running -= 1;
            self.free_slots += 1;
        }
        self.forget_if_idle(lane);
        while self.wake_next().is_some() {}
    }

    /// The lane that runs least goes first, and among equals the one that has waited longest.
    fn wake_next(&mut self) -> Option<()> {
        let may_start = |held: &&mut Holdings| {
            !held.waiting.is_empty() && held.may_start(self.free_slots, self.reserved_slots)
        };
        let held = self
            .lanes
            .values_mut()
            .filter(may_start)
            .min_by_key(|held| (held.running, held.waiting.keys().next().copied()))?;
        let (_, wake) = held.waiting.pop_first()?;
        held.running += 1;
        (self.free_slots, self.free_places) = (self.free_slots - 1, self.free_places + 1);
        // A waiter that is just leaving gives the slot back as it does.
        let _ = wake.send(());
        Some(())
    }

    fn forget_if_idle(&mut self, lane: &Lane) {
        if self.lanes.get(lane).is_some_and(|held| held.running == 0 && held.waiting.is_empty()) {
            self.lanes.remove(lane);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.0.lock().leave(&self.lane, self.ticket);
    }
}
