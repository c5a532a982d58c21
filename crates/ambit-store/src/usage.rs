//! What models have been used for, counted by tenant, user, agent and day.
//!
//! The table `usage` also has a row for each tenant and day with no owner or agent. It holds the tenant's total, so that
//! checking a limit reads at most 31 rows.

use ambit_core::{
    AgentName, TenantId,
    run::{Cost, Spent},
};
use async_trait::async_trait;
use jiff::civil::Date;

use crate::{error::StoreError, keys::Tag, tenant_filter::TenantFilter};

#[async_trait]
pub trait UsageStore: Send + Sync {
    /// The totals of each group, by day and then the largest first.
    async fn totals(&self, filter: UsageFilter) -> Result<Vec<UsageTotal>, StoreError>;
}

/// What one append adds to the usage of its run's tenant and owner.
#[derive(Debug, Clone, PartialEq)]
pub struct Usage {
    pub agent: AgentName,
    /// In UTC.
    pub day: Date,
    pub spent: Spent,
}

#[derive(Debug, Clone)]
pub struct UsageFilter {
    pub tenant: TenantFilter,
    /// One user's tag under each host key. Empty means every user.
    pub owners: Vec<Tag>,
    pub first_day: Date,
    pub last_day: Date,
    pub by: Vec<Dimension>,
    pub limit: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Dimension {
    Tenant,
    User,
    Agent,
    Day,
}

impl Dimension {
    pub const ALL: [Self; 4] = [Self::Day, Self::Tenant, Self::User, Self::Agent];
}

/// A member is `None` if the totals are not grouped by it. `tenant` also is for callers who have none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UsageTotal {
    pub tenant: Option<TenantId>,
    pub owner: Option<Tag>,
    pub agent: Option<AgentName>,
    pub day: Option<Date>,
    pub spent: Spent,
}

impl UsageFilter {
    /// The value of the column `tenant`, if only one is wanted.
    pub(crate) fn stored_tenant(&self) -> Option<&str> {
        match &self.tenant {
            TenantFilter::Any => None,
            TenantFilter::Is(tenant) => Some(tenant.as_str()),
            TenantFilter::None => Some(""),
        }
    }

    /// The values of the column `owner`. Empty means that of every user.
    pub(crate) fn stored_owners(&self) -> Vec<&[u8]> {
        let is_of_tenants = self.owners.is_empty()
            && !self.by.iter().any(|by| matches!(by, Dimension::User | Dimension::Agent));
        if is_of_tenants { vec![&[]] } else { self.owners.iter().map(|owner| &owner[..]).collect() }
    }

    /// Whether it reads a few rows by their key, as the check before each model turn does.
    pub(crate) fn is_of_one_spender(&self) -> bool {
        self.stored_tenant().is_some()
            && !self.stored_owners().is_empty()
            && self.first_day >= self.last_day.first_of_month()
    }

    /// A statement for SQLite and PostgreSQL. `conditions` test the tenant, the owner and the days.
    pub(crate) fn select(&self, table: &str, conditions: &str) -> String {
        let column = |by, name: &str| format!("CASE WHEN {} THEN {name} END", self.by.contains(&by));
        let groups = [
            column(Dimension::Tenant, "tenant"),
            column(Dimension::User, "owner"),
            column(Dimension::Agent, "agent"),
            column(Dimension::Day, "day"),
        ];
        let amounts = ["turns", "input_tokens", "output_tokens", "cost"];
        // A tenant's total is already one row a day, and it is read before each turn.
        let (sums, grouping) =
            if self.stored_tenant().is_some() && self.owners.is_empty() && self.by == [Dimension::Day] {
                (amounts.map(String::from), "ORDER BY day")
            } else {
                let grouping =
                    "GROUP BY 1, 2, 3, 4 ORDER BY 4, sum(input_tokens + output_tokens) DESC, 1, 2, 3";
                (amounts.map(|name| format!("CAST(sum({name}) AS int8)")), grouping)
            };
        let columns = [groups, sums].concat().join(", ");
        format!("SELECT {columns} FROM {table} WHERE {conditions} {grouping} LIMIT {}", self.limit)
    }
}

impl UsageTotal {
    /// From the columns of [`UsageFilter::select`].
    pub(crate) fn from_stored(
        [tenant, agent, day]: [Option<String>; 3],
        owner: Option<Vec<u8>>,
        sums: [i64; 4],
    ) -> Self {
        let [turns, input_tokens, output_tokens, cost] = sums.map(i64::cast_unsigned);
        Self {
            tenant: tenant.and_then(|tenant| tenant.parse().ok()),
            owner: owner.and_then(|owner| owner.try_into().ok()),
            agent: agent.and_then(|agent| agent.parse().ok()),
            day: day.and_then(|day| day.parse().ok()),
            spent: Spent { turns, input_tokens, output_tokens, cost: Cost(cost) },
        }
    }
}

impl Usage {
    /// In the order of the table's last four columns.
    pub(crate) fn stored_sums(&self) -> [i64; 4] {
        let Spent { turns, input_tokens, output_tokens, cost } = self.spent;
        [turns, input_tokens, output_tokens, cost.0].map(u64::cast_signed)
    }
}
