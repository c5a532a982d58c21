//! Turns what a person looks for into conditions that the journal can test.

use std::{collections::HashSet, fmt, str::FromStr};

use ambit_core::{
    Error, Identity, TenantId, UserId,
    run::{EventKind, FailureKind, Rating, RunKind, Status},
    spelling::folded,
};
use ambit_store::{Owner, Run, RunFilter, Subset};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use strum::VariantNames;

use super::read::Runs;
use crate::records::{ids::first_run_id_at, run_view::Feedback};

/// Users' ids are stored only as keyed hashes, so a loose search reads one run of each. These are the most recent.
const MAX_USERS_READ: usize = 20_000;
const MAX_USERS_FOUND: usize = 1000;
const CONCURRENT_LOADS: usize = 4;

/// A run must match every field that is set.
#[derive(Debug, Default)]
pub struct RunQuery {
    pub status: Option<StatusFilter>,
    pub agent: Option<String>,
    pub tool: Option<String>,
    pub user: Option<UserId>,
    /// The day on which it started, in the viewer's time zone.
    pub day: Option<Date>,
    pub rating: Option<Rating>,
    pub matching: Matching,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StatusFilter {
    Is(Status),
    FailedAs(FailureKind),
}

impl FromStr for StatusFilter {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = |why| format!("{why}, or a kind of failure: {}", FailureKind::VARIANTS.join(", "));
        name.parse().map(Self::FailedAs).or_else(|_| name.parse().map(Self::Is)).map_err(unknown)
    }
}

impl fmt::Display for StatusFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Is(status) => status.fmt(f),
            Self::FailedAs(kind) => kind.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Matching {
    /// `tool` matches direct calls only.
    #[default]
    Exact,
    /// A text that is no name exactly matches the names that contain it, in any case. `user` also searches people's
    /// names, and `tool` also matches an agent's calls.
    Loose,
}

impl Matching {
    fn names<'a>(self, typed: &str, known: impl Iterator<Item = &'a str>) -> Vec<String> {
        let known = Vec::from_iter(known);
        let is_loose = self == Self::Loose && !known.contains(&typed);
        let found = known.into_iter().filter(|name| is_loose && contains_loosely(name, typed));
        // The name may be one that the configuration no longer has.
        found.chain([typed]).map(Into::into).collect()
    }
}

fn contains_loosely(text: &str, typed: &str) -> bool {
    folded(text).contains(&folded(typed))
}

/// The journal may return more runs than match its filter, so [`Self::admits`] has the last word.
pub(super) struct RunSearch {
    pub(super) filter: RunFilter,
    is_direct_only: bool,
}

impl RunSearch {
    pub(super) fn admits(&self, run: &Run) -> bool {
        let RunFilter { status, failure, agents, tools, rating, .. } = &self.filter;
        let is_listed = |names: &[String], name: &str| names.iter().any(|listed| listed == name);
        let mut called = run.events.iter().filter_map(|event| match &event.kind {
            EventKind::ToolCallRequested { tool, .. } => Some(tool.as_ref()?.id.name()),
            _ => None,
        });
        let may_have_tool = !self.is_direct_only || run.state.acceptance().kind == RunKind::Direct;
        status.is_none_or(|status| status == run.state.status())
            && failure
                .is_none_or(|kind| run.state.failure().is_some_and(|it| FailureKind::of(&it.reason) == kind))
            && rating.is_none_or(|rating| Feedback::of(run).is_some_and(|given| given.rating == rating))
            && (agents.is_empty()
                || run.state.pins().is_some_and(|pins| is_listed(agents, pins.agent.as_str())))
            && (tools.is_empty() || (may_have_tool && called.any(|tool| is_listed(tools, tool))))
    }
}

impl Runs<'_> {
    /// `None` if no run can match.
    pub(super) async fn search(
        self,
        scope: Owner<'_>,
        zone: &TimeZone,
        query: RunQuery,
    ) -> Result<Option<RunSearch>, Error> {
        let RunQuery { status, agent, tool, user, day, rating, matching } = query;
        let snapshot = self.0.snapshot();
        let agents = || snapshot.agents.keys().map(|agent| agent.as_str());
        let tools = || snapshot.registry.registered().map(|tool| tool.spec.name());
        let (status, failure) = match status {
            None => (None, None),
            Some(StatusFilter::Is(status)) => (Some(status), None),
            Some(StatusFilter::FailedAs(kind)) => (Some(Status::Failed), Some(kind)),
        };
        let mut filter = RunFilter {
            status,
            failure,
            rating,
            agents: agent.map(|typed| matching.names(typed.trim(), agents())).unwrap_or_default(),
            tools: tool.map(|typed| matching.names(typed.trim(), tools())).unwrap_or_default(),
            ..self.0.ledger.filter_for(scope)
        };
        if let Some(day) = day {
            let start = |day: Date| {
                day.to_zoned_datetime(zone.clone()).map_or(Timestamp::MAX, |start| start.timestamp())
            };
            filter.since = Some(first_run_id_at(start(day)));
            filter.before = Some(first_run_id_at(start(day.saturating_add(1.day()))));
        }
        if let Some(typed) = user {
            let users = self.users(scope, &typed, matching).await?;
            let owners = users.iter().map(|(tenant, user)| Owner::User(tenant.as_ref(), user));
            filter.owners = owners.flat_map(|owner| self.0.ledger.filter_for(owner).owners).collect();
            if filter.owners.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(RunSearch { filter, is_direct_only: matching == Matching::Exact }))
    }

    /// The users within `scope` that the text names.
    async fn users(
        self,
        scope: Owner<'_>,
        typed: &UserId,
        matching: Matching,
    ) -> Result<HashSet<(Option<TenantId>, UserId)>, Error> {
        let ledger = &self.0.ledger;
        let exact = match scope {
            Owner::Tenant(tenant) => Some(Some(tenant)),
            Owner::User(tenant, own) if own == typed => Some(tenant),
            _ => None,
        };
        if let Some(tenant) = exact
            && (matching == Matching::Exact
                || !ledger.list(Owner::User(tenant, typed), Subset::All, None, 1).await?.is_empty())
        {
            return Ok([(tenant.cloned(), typed.clone())].into());
        }
        let is_named = |Identity { user, name, .. }: &Identity| match matching {
            Matching::Exact => user == typed,
            // It may have been copied from a list, which shows both.
            Matching::Loose => contains_loosely(
                &format!("{} ({user})", name.as_deref().unwrap_or_default()),
                typed.as_str().trim(),
            ),
        };
        let named_user = async |id| {
            let run = self.0.reader.load_unless_damaged(&id).await?;
            let identity = run.and_then(|run| run.payload(run.state.acceptance().caller)).filter(is_named);
            Ok::<_, Error>(identity.map(|identity| (identity.tenant, identity.user)))
        };
        let newest = ledger.list(scope, Subset::NewestOfEachOwner, None, MAX_USERS_READ).await?;
        let users: Vec<_> =
            stream::iter(newest).map(named_user).buffered(CONCURRENT_LOADS).try_collect().await?;
        Ok(users.into_iter().flatten().take(MAX_USERS_FOUND).collect())
    }
}
