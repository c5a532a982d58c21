//! Passing a model's text from the replica that drives a run to those on which someone follows it.
//!
//! A follower's replica keeps saying how much it has, so a signal that is lost only delays the text.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use ambit_core::{RunId, text::prefix};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{MissedTickBehavior, interval};

use crate::{Engine, drafts::Draft};

const TOPIC: &str = "drafts";
const TICK: Duration = Duration::from_millis(100);
const TICKS_BETWEEN_WISHES: u64 = 5;
const WISH_LIFE: Duration = Duration::from_secs(2);
/// It fits a signal also if every byte needs an escape.
const PART_BYTES: usize = 900;
const PARTS_A_TICK: usize = 8;

#[derive(Serialize, Deserialize)]
enum Signal {
    Wish(RunId, Known),
    Part { run: RunId, offset: usize, part: Draft },
}

/// How much there is of which text.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Known {
    attempt: u64,
    bytes: usize,
}

impl Engine {
    pub(crate) async fn relay_drafts(&self) {
        let (ledger, mut ticks) = (self.ledger(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut signals, mut wishes, mut count) = (ledger.signals(TOPIC), HashMap::new(), 0);
        loop {
            tokio::select! {
                Some(signal) = signals.next() => match signal {
                    Signal::Wish(run, known) if ledger.drives(&run) => {
                        let (sent, since) = wishes.entry(run).or_insert((known, Instant::now()));
                        if sent.attempt != known.attempt || sent.bytes > known.bytes {
                            *sent = known;
                        }
                        *since = Instant::now();
                    }
                    Signal::Part { run, offset, part } if !ledger.drives(&run) => self.drafts().receive(&run, offset, part),
                    _ => {}
                },
                _ = ticks.tick() => {
                    wishes.retain(|_, (_, since)| since.elapsed() < WISH_LIFE);
                    let mut news = Vec::from_iter(wishes.iter_mut().flat_map(|(run, (sent, _))| self.parts(run, sent)));
                    count += 1;
                    if count % TICKS_BETWEEN_WISHES == 0 {
                        news.extend(self.own_wishes());
                    }
                    ledger.signal(TOPIC, &news).await;
                }
            }
        }
    }

    fn own_wishes(&self) -> impl Iterator<Item = Signal> {
        self.drafts().runs().into_iter().filter(|run| !self.ledger().drives(run)).filter_map(|run| {
            let known = self
                .drafts()
                .read(&run, |draft| Known { attempt: draft.attempt, bytes: draft.text.len() })?;
            Some(Signal::Wish(run, known))
        })
    }

    fn parts(&self, run: &RunId, sent: &mut Known) -> Vec<Signal> {
        let mut next = |&Draft { after, attempt, ref text }: &Draft| {
            let offset = if sent.attempt == attempt { sent.bytes } else { 0 };
            let text = Some(prefix(text.get(offset..)?, PART_BYTES)).filter(|text| !text.is_empty())?;
            *sent = Known { attempt, bytes: offset + text.len() };
            Some(Signal::Part { run: run.clone(), offset, part: Draft { after, attempt, text: text.into() } })
        };
        std::iter::from_fn(|| self.drafts().read(run, &mut next)?).take(PARTS_A_TICK).collect()
    }
}
