use std::task::{Context, Poll, Waker};

use ambit_engine::{FairSemaphore, Permit, ShareOwner};
use futures_util::{FutureExt, future::BoxFuture};

/// Work of some lanes on one set of slots, with no runtime.
struct Crowd {
    slots: FairSemaphore,
    running: Vec<(u8, Permit)>,
    waiting: Vec<(u8, BoxFuture<'static, Option<Permit>>)>,
}

impl Crowd {
    fn new(slots: usize, places: usize) -> Self {
        Self { slots: FairSemaphore::new(slots, places), running: Vec::new(), waiting: Vec::new() }
    }

    fn arrive(&mut self, lanes: impl IntoIterator<Item = u8>) {
        for lane in lanes {
            let (slots, tenant) = (self.slots.clone(), lane.to_string().parse().unwrap());
            self.waiting.push((lane, async move { slots.acquire(ShareOwner::Tenant(tenant)).await }.boxed()));
        }
        self.settle();
    }

    fn settle(&mut self) {
        self.waiting.retain_mut(|(lane, taking)| {
            let Poll::Ready(slot) = taking.poll_unpin(&mut Context::from_waker(Waker::noop())) else {
                return true;
            };
            self.running.extend(slot.map(|slot| (*lane, slot)));
            false
        });
    }

    fn lanes(&self) -> Vec<u8> {
        self.running.iter().map(|(lane, _)| *lane).collect()
    }
}

#[test]
fn one_lane_gets_half_and_a_newcomer_finds_room() {
    let mut crowd = Crowd::new(8, 6);
    crowd.arrive([1; 20]);
    assert_eq!(crowd.slots.load(), ambit_engine::Load { running: 4, queued: 3 });
    crowd.arrive([2; 20].into_iter().chain([3]));
    assert_eq!(crowd.lanes(), [1, 1, 1, 1, 2, 2, 3]);
}

#[test]
fn a_few_greedy_lanes_leave_room_for_newcomers() {
    let mut crowd = Crowd::new(16, 64);
    crowd.arrive((1..=4).flat_map(|lane| [lane; 10]).chain([8, 9]));
    assert!(crowd.lanes().ends_with(&[8, 9]), "{:?}", crowd.lanes());
}

#[test]
fn a_single_slot_goes_to_whoever_has_waited_longest() {
    let mut crowd = Crowd::new(1, 8);
    crowd.arrive([1, 2, 1, 3]);
    for next in [2, 1, 3] {
        crowd.running.clear();
        crowd.settle();
        assert_eq!(crowd.lanes(), [next]);
    }
}

#[test]
fn no_order_of_coming_and_going_passes_a_bound_or_loses_a_slot() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (slots, places) = (random.usize(1..6), random.usize(0..6));
        let mut crowd = Crowd::new(slots, places);
        for _ in 0..100 {
            // Several leave before any is polled, so some leave just as they are given a slot.
            crowd.running.retain(|_| random.u8(..6) > 0);
            crowd.waiting.retain(|_| random.u8(..6) > 0);
            crowd.arrive([random.u8(..3), random.u8(..3)]);
            let (running, waiting) = (crowd.running.len(), crowd.waiting.len());
            assert_eq!(crowd.slots.load(), ambit_engine::Load { running, queued: waiting }, "seed {seed}");
            assert!((1..=slots).contains(&running) && waiting <= places, "seed {seed}");
        }
        crowd.waiting.clear();
        crowd.running.clear();
        crowd.arrive(0..20);
        assert_eq!(crowd.slots.load(), ambit_engine::Load { running: slots, queued: places }, "seed {seed}");
    }
}
