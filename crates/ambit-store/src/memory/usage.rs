//! Usage in memory.

use std::{cmp::Reverse, collections::BTreeMap};

use ambit_core::{AgentName, TenantId, run::Spent};
use async_trait::async_trait;
use jiff::civil::Date;
use parking_lot::Mutex;

use crate::{
    error::StoreError,
    journal::RunHeader,
    keys::Tag,
    usage::{Dimension, Usage, UsageFilter, UsageStore, UsageTotal},
};

type Key = (Option<TenantId>, Tag, AgentName, Date);

#[derive(Default)]
pub(super) struct MemoryUsage(Mutex<BTreeMap<Key, Spent>>);

impl MemoryUsage {
    pub(super) fn add(&self, run: &RunHeader, Usage { agent, day, spent }: Usage) {
        add_to(self.0.lock().entry((run.tenant.clone(), run.owner, agent, day)).or_default(), spent);
    }
}

fn add_to(sum: &mut Spent, more: Spent) {
    *sum = [*sum, more].into_iter().sum();
}

#[async_trait]
impl UsageStore for MemoryUsage {
    async fn totals(&self, filter: UsageFilter) -> Result<Vec<UsageTotal>, StoreError> {
        let mut groups = BTreeMap::new();
        for ((tenant, owner, agent, day), spent) in &*self.0.lock() {
            if filter.tenant.admits(tenant.as_ref())
                && (filter.owners.is_empty() || filter.owners.contains(owner))
                && (filter.first_day..=filter.last_day).contains(day)
            {
                let by = |dimension| filter.by.contains(&dimension);
                let group = (
                    tenant.clone().filter(|_| by(Dimension::Tenant)),
                    by(Dimension::User).then_some(*owner),
                    by(Dimension::Agent).then(|| agent.clone()),
                    by(Dimension::Day).then_some(*day),
                );
                add_to(groups.entry(group).or_default(), *spent);
            }
        }
        let total = |((tenant, owner, agent, day), spent)| UsageTotal { tenant, owner, agent, day, spent };
        let mut totals = Vec::from_iter(groups.into_iter().map(total));
        totals.sort_by_key(|total| (total.day, Reverse(total.spent.tokens())));
        totals.truncate(filter.limit);
        Ok(totals)
    }
}
