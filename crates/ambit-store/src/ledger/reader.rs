//! Verifies a stored run, and opens its payloads.

use std::collections::HashMap;

use ambit_core::{
    Digest, RunId,
    run::{Chain, EVENT_VERSION, Event, IllegalEvent, PayloadDigest, RunState, statement},
};
use jiff::Timestamp;
use serde::Deserialize;

use super::{layout, packing::unpack};
use crate::{
    clock::Clock,
    error::Damage,
    journal::{DriverId, StoredRun},
    keys::{Keyring, Tag, UnsealError},
};

/// A run that has passed every check.
#[derive(Debug)]
pub struct Run {
    pub id: RunId,
    pub state: RunState,
    pub events: Vec<Event>,
    clock: Clock,
    pub(super) chain: Chain,
    pub(super) owner: Tag,
    pub(super) driver: Option<DriverId>,
    /// Each payload's salt, followed by its JSON.
    pub(super) payloads: HashMap<PayloadDigest, String>,
    /// The number of events and the chain's head when the run ended. A later erasure does not change them.
    end: Option<(usize, Digest)>,
}

impl Run {
    pub(super) fn new(
        id: RunId,
        owner: Tag,
        first: Event,
        line: &str,
        clock: Clock,
    ) -> Result<Self, IllegalEvent> {
        let state = RunState::accept(&first)?;
        let chain = Chain::start(&id).link(line);
        Ok(Self {
            id,
            state,
            events: vec![first],
            clock,
            chain,
            owner,
            driver: None,
            payloads: HashMap::new(),
            end: None,
        })
    }

    /// `line` is the event as it is stored.
    pub(super) fn push(&mut self, event: Event, line: &str) -> Result<(), IllegalEvent> {
        self.state.apply(&event)?;
        self.events.push(event);
        self.chain = self.chain.link(line);
        if self.end.is_none() && self.state.ended_at().is_some() {
            self.end = Some((self.events.len(), self.chain.head()));
        }
        Ok(())
    }

    /// `stored` holds the segments that come after `earlier`, or all of them.
    pub(super) fn verify(
        earlier: Option<Self>,
        stored: &StoredRun,
        keys: &Keyring,
        clock: Clock,
    ) -> Result<Self, Damage> {
        let header = &stored.header;
        let key = keys.get(header.key).ok_or(Damage::UnknownKey(header.key))?;
        if !key.is_authentic(&layout::header(header), &header.tag) {
            return Err(Damage::ForgedHeader);
        }
        let (chain, known) =
            earlier.as_ref().map_or((Chain::start(&header.run), 0), |run| (run.chain, run.events.len()));
        let mut run = earlier;
        for (line, seq) in chained_lines(stored, chain, known)?.into_iter().zip(known as u64..) {
            let event =
                serde_json::from_str::<Event>(line).ok().filter(|event| event.version <= EVENT_VERSION);
            let event = event.ok_or(Damage::UnreadableEvent(seq))?;
            match &mut run {
                Some(run) => run.push(event, line)?,
                None => run = Some(Self::new(header.run.clone(), header.owner, event, line, clock)?),
            }
        }
        let mut run = run.ok_or(Damage::BrokenChain)?;
        (run.driver, run.clock) = (header.driver, clock);
        run.open_payloads(stored, keys, known)?;
        Ok(run)
    }

    fn open_payloads(&mut self, stored: &StoredRun, keys: &Keyring, known: usize) -> Result<(), Damage> {
        if self.state.is_erased() {
            self.payloads.clear();
            let left = stored.segments.iter().find(|segment| segment.payloads.is_some());
            return left.map_or(Ok(()), |segment| Err(Damage::AlteredPayloads(segment.first)));
        }
        for segment in &stored.segments {
            let Some(sealed) = &segment.payloads else { continue };
            let opened = keys.open(&layout::associated_data(&self.id, segment.first), sealed).map_err(
                |why| match why {
                    UnsealError::UnknownKey(id) => Damage::UnknownKey(id),
                    UnsealError::Altered => Damage::AlteredPayloads(segment.first),
                },
            )?;
            let payloads = unpack(&opened).ok_or(Damage::AlteredPayloads(segment.first))?;
            self.payloads.extend(payloads.into_iter().map(|line| (layout::payload_digest(&line), line)));
        }
        let is_whole =
            |event: &&Event| event.kind.payloads().all(|digest| self.payloads.contains_key(&digest));
        let lacking = self.events.iter().skip(known).find(|event| !is_whole(event));
        lacking.map_or(Ok(()), |event| Err(Damage::MissingPayload(event.seq)))
    }

    /// The time by the journal's clock, which all replicas share.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Whether it has work to do now.
    pub fn is_due(&self) -> bool {
        self.state.due_at().is_some_and(|due| due <= self.now())
    }

    pub fn chain_head(&self) -> Digest {
        self.chain.head()
    }

    /// A payload's salt and JSON, which together hash to its digest. `None` once it is erased.
    pub fn salted(&self, digest: PayloadDigest) -> Option<(&str, &str)> {
        self.payloads.get(&digest)?.split_at_checked(layout::SALT_DIGITS)
    }

    /// The memory that its payloads take.
    pub fn payload_bytes(&self) -> usize {
        self.payloads.values().map(String::len).sum()
    }

    /// Frees a payload in this copy of the run, which can still be advanced and verified.
    pub fn unload(&mut self, digest: PayloadDigest) {
        self.payloads.entry(digest).and_modify(|payload| *payload = String::new());
    }

    pub fn unload_all(&mut self) {
        self.payloads.values_mut().for_each(|payload| *payload = String::new());
    }

    pub fn payload<'a, T: Deserialize<'a>>(&'a self, digest: PayloadDigest) -> Option<T> {
        serde_json::from_str(self.salted(digest)?.1).ok()
    }

    /// The run's evidence statement. `None` until the run has ended.
    pub fn statement(&self) -> Option<String> {
        let (length, chain_head) = self.end?;
        Some(statement(&self.id, &self.state, self.events.get(..length)?, chain_head))
    }
}

fn chained_lines(stored: &StoredRun, mut chain: Chain, known: usize) -> Result<Vec<&str>, Damage> {
    let mut lines = Vec::new();
    for segment in &stored.segments {
        if segment.first != (known + lines.len()) as u64 {
            return Err(Damage::BrokenChain);
        }
        for line in segment.events.split_terminator('\n') {
            chain = chain.link(line);
            lines.push(line);
        }
    }
    (chain.head() == stored.header.chain).then_some(lines).ok_or(Damage::BrokenChain)
}
