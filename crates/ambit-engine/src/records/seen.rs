//! What a run has read that the configuration marks as untrusted or sensitive.

use ambit_core::{
    Mark, Seen,
    run::{CallId, CallKind},
};
use ambit_store::Run;

use super::payloads::Repetition;
use crate::definitions::snapshot::Snapshot;

const CLIENT: &str = "the client's tools";

/// What its events record, and what the tools that it called are marked as now.
pub(crate) fn seen_in(run: &Run, snapshot: &Snapshot) -> Seen {
    let agent = run.state.pins().and_then(|pins| snapshot.agents.get(&pins.agent));
    let trusts_client = agent.is_some_and(|agent| agent.spec.trust_client_tools);
    let mut seen = run.state.seen().clone();
    for call in run.state.calls() {
        if call.kind == CallKind::Client && !trusts_client && matches!(call.outcome(), Some(Ok(_))) {
            seen.add(&Seen::of([Mark::Untrusted], CLIENT));
        }
        let sent = call.tool.as_ref().filter(|_| call.sent_at.is_some());
        if let Some(tool) = sent.and_then(|tool| snapshot.registry.get(tool.id.name())) {
            seen.add(&tool.spec.seen());
        }
    }
    seen
}

/// What the model had read when it proposed this call, or the call that this one repeats.
pub(crate) fn seen_before(run: &Run, call: CallId, repeats: Option<&Repetition>) -> Seen {
    match run.state.turn_of(call) {
        Some(turn) => turn.seen.clone(),
        None => repeats.map(|repetition| repetition.origin.seen.clone()).unwrap_or_default(),
    }
}
