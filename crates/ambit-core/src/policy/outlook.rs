//! What the rules would say to a caller, before the call's arguments and the rest of the caller are known.

use std::collections::BTreeSet;

use super::{
    decision::Approver,
    rule::{Effect, Facet, Rule},
};
use crate::{
    names::RuleName,
    tool::{Risk, ToolSpec},
};

/// The best that a caller can expect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outlook {
    pub effect: Effect,
    pub approvers: Vec<Approver>,
    /// The rules whose `when` could make the outcome worse.
    pub conditions: BTreeSet<RuleName>,
}

impl Outlook {
    pub const DENIED: Self =
        Self { effect: Effect::Deny, approvers: Vec::new(), conditions: BTreeSet::new() };

    /// `rules` are those that select the caller and the tool.
    pub(super) fn of(rules: &[&Rule], tool: &ToolSpec, facets: &[Facet<'_>]) -> Self {
        let covering = |effect: Effect| {
            let of_effect = rules.iter().copied().filter(move |rule| rule.effect == effect);
            of_effect.filter(|rule| facets.iter().any(|facet| rule.may_cover(*facet)))
        };
        let is_certain =
            |rule: &&Rule| !rule.has_condition() && facets.iter().any(|facet| rule.covers(*facet));
        let cover_all =
            |rules: &[&Rule]| facets.iter().all(|facet| rules.iter().any(|rule| rule.may_cover(*facet)));
        let allowing = Vec::from_iter(covering(Effect::Allow));
        let holding = Vec::from_iter(covering(Effect::Approve));
        let permitting = [&allowing[..], &holding].concat();
        let must_wait = tool.security.always_waits || tool.security.risk >= Risk::R4;
        if covering(Effect::Deny).any(|rule| is_certain(&rule))
            || !cover_all(&permitting)
            || (must_wait && holding.is_empty() && !tool.security.always_waits)
        {
            return Self::DENIED;
        }

        let waits = must_wait || holding.iter().any(is_certain) || !cover_all(&allowing);
        let mut approvers =
            Vec::from_iter(holding.iter().filter_map(|it| it.requirement()).flat_map(|it| it.approvers));
        approvers.extend(approvers.is_empty().then_some(Approver::Requester));
        approvers
            .retain(|approver| waits && (tool.security.risk != Risk::R5 || *approver != Approver::Requester));
        approvers.dedup();
        if waits && approvers.is_empty() {
            return Self::DENIED;
        }
        let is_surely_permitted = cover_all(&Vec::from_iter(permitting.iter().copied().filter(is_certain)));
        let needed = allowing.into_iter().filter(|_| !is_surely_permitted);
        let conditional =
            covering(Effect::Deny).chain(holding).chain(needed).filter(|rule| !is_certain(rule));
        Self {
            effect: if waits { Effect::Approve } else { Effect::Allow },
            approvers,
            conditions: conditional.map(|rule| rule.name.clone()).collect(),
        }
    }
}
