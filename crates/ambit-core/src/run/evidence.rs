//! A finished run's evidence: an in-toto Statement that is made from its events and contains no payload.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{CallId, Event, EventKind, Pins, RunState};
use crate::{
    digest::{Digest, canonical_json},
    names::{RuleName, RunId, VerifierName},
    tool::ToolId,
};

pub const PREDICATE_TYPE: &str = "urn:ambit:run-evidence:v1";
const MAX_ITEMS: usize = 50;
const MAX_RULES: usize = 8;

const SUPPORTS: [&str; 5] = [
    "The holder of the signing key states that this run ended with this status, and that its events lead to this chain head.",
    "Each tool call that was executed had first been permitted by the rules named here, under a policy named here.",
    "A call that needed approval was executed only after each of its rules had had an approver who was signed in.",
    "The agent, model settings and tools were the ones with these digests.",
    "An artifact whose salt and content hash to a subject here is this run's output.",
];
const DOES_NOT_PROVE: [&str; 5] = [
    "That the output is true, or that the rules are wise.",
    "That the model's provider ran the model that was asked for, or counted tokens correctly.",
    "What a tool or another system did, beyond what it reported.",
    "That no other runs exist, or that the host's clock was right.",
    "Anything, if the holder of the signing key is dishonest or has lost it.",
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Verification {
    pub verifier: VerifierName,
    pub passed: bool,
}

pub fn verifications(events: &[Event]) -> impl Iterator<Item = Verification> {
    events.iter().filter_map(|event| match &event.kind {
        EventKind::VerificationRecorded { verifier, objection } => {
            Some(Verification { verifier: verifier.clone(), passed: objection.is_none() })
        }
        _ => None,
    })
}

/// The Statement in its RFC 8785 form. `events` and `chain_head` go up to the run's end, and no further.
pub fn statement(run: &RunId, state: &RunState, events: &[Event], chain_head: Digest) -> String {
    let (accepted, pins) = (state.acceptance(), state.pins());
    let subject = |name: &str, digest: Digest| json!({ "name": name, "digest": { "sha256": hex::encode(digest.as_bytes()) } });
    let subjects =
        [Some(subject(run.as_str(), chain_head)), state.artifact().map(|output| subject("output", output.0))];
    let artifact = state.artifact().map(|output| {
        json!({ "name": "output", "saltedDigest": output, "verifications": bounded(verifications(events), MAX_ITEMS) })
    });
    let policies = events.iter().filter_map(|event| match event.kind {
        EventKind::RunAccepted { policy, .. } => Some(policy),
        EventKind::RunResumed { policy } => policy,
        _ => None,
    });
    let called = state.calls().iter().filter_map(|call| call.tool.as_ref());
    let requested =
        called.chain(pins.iter().flat_map(|pins| &pins.tools)).map(|tool| (&tool.id, tool.digest));
    let executed = events.iter().filter_map(|event| match event.kind {
        EventKind::ToolCallAllowed { call: CallId(call), registration, .. } => {
            Some((&state.calls().get(call)?.tool.as_ref()?.id, registration?))
        }
        _ => None,
    });
    let tools = BTreeSet::from_iter(requested.chain(executed));
    let tools = tools.into_iter().map(|(id, digest)| json!({ "id": id, "digest": digest }));
    canonical_json(json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": Vec::from_iter(subjects.into_iter().flatten()),
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "runId": run,
            "kind": accepted.kind,
            "requestId": accepted.request_id,
            "tenant": accepted.tenant,
            "issuer": accepted.issuer,
            "startedAt": accepted.at,
            "endedAt": state.ended_at(),
            "status": state.status(),
            "reason": state.failure().map(|failure| failure.reason.as_str()),
            "events": events.len(),
            "chainHead": chain_head,
            "agent": pins.map(|pins| agent(pins, events)),
            "model": pins.map(|pins| json!({ "digest": pins.model })),
            "policies": bounded(BTreeSet::from_iter(policies), MAX_ITEMS),
            "tools": bounded(tools, MAX_ITEMS),
            "decisions": bounded(decisions(state, events), MAX_ITEMS),
            "approvals": bounded(approvals(state), MAX_ITEMS),
            "undoes": state.reversal().map(|reversal| &reversal.of),
            "budget": { "limits": pins.map(|pins| pins.budget), "used": state.used() },
            "artifacts": Vec::from_iter(artifact),
            "supports": SUPPORTS,
            "doesNotProve": DOES_NOT_PROVE,
        },
    }))
}

/// `revisions` is there only if the agent or its model was edited under the run.
fn agent(pins: &Pins, events: &[Event]) -> Value {
    let revisions = BTreeSet::from_iter(events.iter().filter_map(|event| match event.kind {
        EventKind::ModelReplied { revision, .. } => revision,
        _ => None,
    }));
    let mut agent = json!({ "name": pins.agent, "digest": pins.digest });
    if !revisions.is_empty() {
        agent["revisions"] = bounded(revisions, MAX_RULES);
    }
    agent
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Decision<'a> {
    effect: &'static str,
    tool: Option<&'a ToolId>,
    rules: &'a [RuleName],
    reason: Option<&'a str>,
}

/// Equal decisions are counted together, so that a long run's evidence is no larger than a short one's.
fn decisions<'a>(state: &'a RunState, events: &'a [Event]) -> impl Iterator<Item = Value> + 'a {
    let tool = |CallId(call): &CallId| Some(&state.calls().get(*call)?.tool.as_ref()?.id);
    let mut counts = BTreeMap::<_, u64>::new();
    for event in events {
        let decision = match &event.kind {
            EventKind::ToolCallAllowed { call, rules, .. } => {
                Decision { effect: "allow", tool: tool(call), rules, reason: None }
            }
            EventKind::ToolCallDenied { call, rule, reason, .. } => Decision {
                effect: "deny",
                tool: tool(call),
                rules: rule.as_slice(),
                reason: Some(reason.as_str()),
            },
            EventKind::WriteReconciled { call, happened, by } => {
                let effect = if *happened { "happened" } else { "did_not_happen" };
                Decision {
                    effect,
                    tool: tool(call),
                    rules: &[],
                    reason: Some(by.map_or("proof", |_| "operator")),
                }
            }
            _ => continue,
        };
        *counts.entry(decision).or_default() += 1;
    }
    counts.into_iter().map(|(Decision { effect, tool, rules, reason }, count)| {
        json!({ "effect": effect, "tool": tool, "rules": bounded(rules, MAX_RULES), "reason": reason, "count": count })
    })
}

/// People appear only as salted digests.
fn approvals(state: &RunState) -> impl Iterator<Item = Value> {
    state.calls().iter().enumerate().filter_map(|(position, call)| {
        let hold = call.hold.as_ref()?;
        let rules = hold.requirements.iter().map(|requirement| &requirement.rule);
        Some(json!({
            "call": position,
            "tool": call.tool.as_ref().map(|tool| &tool.id),
            "rules": bounded(rules, MAX_RULES),
            "status": hold.status(),
            "preview": hold.preview,
            "deciders": bounded(&hold.deciders, MAX_RULES),
        }))
    })
}

fn bounded(items: impl IntoIterator<Item = impl Serialize>, max: usize) -> Value {
    let mut items = items.into_iter().fuse();
    json!({ "items": Vec::from_iter(items.by_ref().take(max)), "omitted": items.count() })
}
