//! Reports of what models were used for.

use std::collections::HashMap;

use ambit_core::{AgentName, Error, Identity, TenantId, UserId, run::Spent};
use ambit_store::{Dimension, RunFilter, Tag, TenantFilter, UsageFilter, UsageTotal};
use indexmap::IndexMap;
use jiff::{civil::Date, tz::TimeZone};
use serde::Serialize;

use super::engine::Engine;
use crate::records::viewer::{Permission, Viewer};

/// A report by user reads a run of each, to learn their id.
const MAX_ROWS_FOR_A_CALLER: usize = 2000;
const MAX_ROWS_FOR_THE_HOST: usize = 1_000_000;

#[derive(Debug, Clone, Default)]
pub struct UsageRequest {
    /// By default, the first day of the month of `to`.
    pub from: Option<Date>,
    /// By default, today. Days are in UTC.
    pub to: Option<Date>,
    pub by: Vec<Dimension>,
    /// Only this tenant. It narrows the host's report, and no caller's.
    pub tenant: Option<TenantId>,
}

#[derive(Debug, Serialize)]
pub struct UsageReport {
    pub from: Date,
    pub to: Date,
    /// By day, and then the largest first.
    pub rows: Vec<UsageRow>,
    pub truncated: bool,
}

#[derive(Debug, Serialize)]
pub struct UsageRow {
    #[serde(flatten)]
    pub group: UsageGroup,
    #[serde(flatten)]
    pub spent: Spent,
}

/// A member is `None` if the report is not grouped by it. `user` also is for those whose last run was erased.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct UsageGroup {
    pub tenant: Option<TenantId>,
    pub user: Option<UserId>,
    pub agent: Option<AgentName>,
    pub day: Option<Date>,
}

impl Engine {
    /// It covers the runs that the viewer may read.
    pub async fn usage(&self, viewer: Viewer<'_>, request: UsageRequest) -> Result<UsageReport, Error> {
        let ledger = &self.0.ledger;
        let to = request.to.unwrap_or_else(|| TimeZone::UTC.to_datetime(ledger.now()).date());
        let from = request.from.unwrap_or_else(|| to.first_of_month());
        if from > to {
            return Err(Error::invalid_arguments(format!("The first day, {from}, is after the last, {to}.")));
        }
        let (tenant, limit) = match viewer {
            Viewer::Host => (request.tenant.map(TenantFilter::Is).unwrap_or_default(), MAX_ROWS_FOR_THE_HOST),
            Viewer::Caller(caller) => (caller.tenant().into(), MAX_ROWS_FOR_A_CALLER),
        };
        let owners = ledger.filter_for(viewer.scope(Permission::Read)?).owners;
        let filter =
            UsageFilter { tenant, owners, first_day: from, last_day: to, by: request.by, limit: limit + 1 };
        let _permit = self.0.reader.permit(viewer).await;
        let totals = ledger.journal().usage().totals(filter).await?;
        let truncated = totals.len() > limit;

        let mut users = HashMap::new();
        // One user has several owners after the host key is rotated.
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for UsageTotal { tenant, owner, agent, day, spent } in totals.into_iter().take(limit) {
            if let Some(owner) = owner.filter(|owner| !users.contains_key(owner)) {
                users.insert(owner, self.user_of(owner).await?);
            }
            let user = owner.and_then(|owner| users.get(&owner)?.clone());
            groups.entry(UsageGroup { tenant, user, agent, day }).or_default().push(spent);
        }
        let rows =
            groups.into_iter().map(|(group, parts)| UsageRow { group, spent: parts.into_iter().sum() });
        Ok(UsageReport { from, to, rows: rows.collect(), truncated })
    }

    /// Usage holds only a keyed hash of each user, so that erasing their runs erases their id.
    async fn user_of(&self, owner: Tag) -> Result<Option<UserId>, Error> {
        let newest = RunFilter { owners: vec![owner], limit: 1, ..RunFilter::default() };
        let Some(id) = self.0.ledger.journal().list(newest).await?.pop() else { return Ok(None) };
        let run = self.0.reader.load_unless_damaged(&id).await?;
        Ok(run
            .and_then(|run| run.payload::<Identity>(run.state.acceptance().caller))
            .map(|identity| identity.user))
    }
}
