//! Streams a model's text from the replica that drives a run to the replicas on which clients follow it.
//!
//! A follower's replica repeats its subscription with how much text it has, so a lost signal only delays the text.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use ambit_core::{RunId, text::prefix};
use ambit_store::Ledger;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    drafts::{Draft, Drafts},
    runtime::Runtime,
};

const TOPIC: &str = "drafts";
const TICK: Duration = Duration::from_millis(100);
const TICKS_BETWEEN_SUBSCRIPTIONS: u64 = 5;
const SUBSCRIPTION_LIFE: Duration = Duration::from_secs(2);
/// This fits PostgreSQL's limit on a notification even if every byte needs an escape.
const PART_BYTES: usize = 900;
const PARTS_PER_TICK: usize = 8;

#[derive(Serialize, Deserialize)]
enum Signal {
    /// Replicas of release 0.1 send this name.
    #[serde(rename = "Wish")]
    Subscribe(RunId, Position),
    Part {
        run: RunId,
        offset: usize,
        part: Draft,
    },
}

/// How much of which attempt's text a follower has.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Position {
    attempt: u64,
    bytes: usize,
}

pub(super) async fn relay_drafts(Runtime { ledger, drafts, .. }: &Runtime) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut signals = ledger.signals(TOPIC);
    let mut subscribers = HashMap::new();
    let mut tick_count = 0;
    loop {
        tokio::select! {
            Some(signal) = signals.next() => match signal {
                Signal::Subscribe(run, received) if ledger.drives(&run) => {
                    let (sent, renewed) = subscribers.entry(run).or_insert((received, Instant::now()));
                    if sent.attempt != received.attempt || sent.bytes > received.bytes {
                        *sent = received;
                    }
                    *renewed = Instant::now();
                }
                Signal::Part { run, offset, part } if !ledger.drives(&run) => drafts.receive(&run, offset, part),
                _ => {}
            },
            _ = ticks.tick() => {
                subscribers.retain(|_, (_, renewed)| renewed.elapsed() < SUBSCRIPTION_LIFE);
                let mut outgoing = Vec::from_iter(subscribers.iter_mut().flat_map(|(run, (sent, _))| new_parts(drafts, run, sent)));
                tick_count += 1;
                if tick_count % TICKS_BETWEEN_SUBSCRIPTIONS == 0 {
                    outgoing.extend(subscriptions(ledger, drafts));
                }
                ledger.signal(TOPIC, &outgoing).await;
            }
        }
    }
}

/// One for each run that is followed here and driven elsewhere.
fn subscriptions(ledger: &Ledger, drafts: &Drafts) -> impl Iterator<Item = Signal> {
    drafts.runs().into_iter().filter(|run| !ledger.drives(run)).filter_map(|run| {
        let received =
            drafts.read(&run, |draft| Position { attempt: draft.attempt, bytes: draft.text.len() })?;
        Some(Signal::Subscribe(run, received))
    })
}

fn new_parts(drafts: &Drafts, run: &RunId, sent: &mut Position) -> Vec<Signal> {
    let mut next = |&Draft { after, attempt, ref text }: &Draft| {
        let offset = if sent.attempt == attempt { sent.bytes } else { 0 };
        let text = Some(prefix(text.get(offset..)?, PART_BYTES)).filter(|text| !text.is_empty())?;
        *sent = Position { attempt, bytes: offset + text.len() };
        Some(Signal::Part { run: run.clone(), offset, part: Draft { after, attempt, text: text.into() } })
    };
    std::iter::from_fn(|| drafts.read(run, &mut next)?).take(PARTS_PER_TICK).collect()
}
