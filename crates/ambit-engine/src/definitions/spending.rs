//! `[spending]`: how much of the models each tenant and user may use in a day and in a month.

use ambit_core::{KeyPath, Problem, TenantId, run::Cost, text::quoted};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::Agent;

/// Some thousands of ordinary questions.
const DEFAULT_TENANT_DAY: Limit = Limit { tokens: Some(50_000_000), cost: None };

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SpendingSpec {
    tenant: PeriodLimits,
    pub(crate) user: PeriodLimits,
    /// For these tenants, each number takes the place of the one in `tenant`.
    tenants: IndexMap<TenantId, PeriodLimits>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PeriodLimits {
    pub(crate) day: Limit,
    pub(crate) month: Limit,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct Limit {
    pub(crate) tokens: Option<u64>,
    /// In the currency of the models' prices.
    pub(crate) cost: Option<f64>,
}

impl Limit {
    fn or(self, other: Self) -> Self {
        Self { tokens: self.tokens.or(other.tokens), cost: self.cost.or(other.cost) }
    }
}

impl SpendingSpec {
    /// Callers without a tenant share one tenant's limits.
    pub(crate) fn of_tenant(&self, tenant: Option<&TenantId>) -> PeriodLimits {
        let own = tenant.and_then(|tenant| self.tenants.get(tenant)).copied().unwrap_or_default();
        PeriodLimits {
            day: own.day.or(self.tenant.day).or(DEFAULT_TENANT_DAY),
            month: own.month.or(self.tenant.month),
        }
    }

    pub fn mistakes<'a>(&self, agents: impl IntoIterator<Item = &'a Agent>) -> Vec<Problem> {
        let at = KeyPath::of("spending");
        let unpriced = agents.into_iter().find(|agent| agent.card.price.is_none());
        let named =
            self.tenants.iter().map(|(tenant, limits)| (at.join("tenants").join(tenant.as_str()), *limits));
        let all = [(at.join("tenant"), self.tenant), (at.join("user"), self.user)].into_iter().chain(named);
        let limits =
            all.flat_map(|(at, limits)| [(at.join("day"), limits.day), (at.join("month"), limits.month)]);
        let mistake = |(at, limit): (KeyPath, Limit)| {
            let why = match Cost::from_units(limit.cost?) {
                None => "write a number, zero or more".into(),
                Some(_) => format!(
                    "it cannot be enforced, because the model {} has no `price`",
                    quoted(&unpriced?.spec.model)
                ),
            };
            Some(at.join("cost").error(why))
        };
        limits.filter_map(mistake).collect()
    }
}
