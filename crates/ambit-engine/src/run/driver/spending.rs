//! Refuses a model's turn once its tenant or user has reached a limit of `[spending]`.

use ambit_core::{
    Caller, Error, ErrorCode, Reason,
    run::{Cost, Spent},
};
use ambit_store::{Dimension, Ledger, Owner, StoreError, UsageFilter};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::Serialize;
use serde_json::json;

use super::state::StepError;
use crate::definitions::spending::{Limit, PeriodLimits, SpendingSpec};

const SPENDING_LIMIT: Reason = Reason::new(ErrorCode::LimitExceeded, "spending_limit");

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Spender {
    Tenant,
    User,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Period {
    Day,
    Month,
}

pub(super) async fn check_spending(
    ledger: &Ledger,
    spec: &SpendingSpec,
    caller: &Caller,
) -> Result<(), StepError> {
    let today = TimeZone::UTC.to_datetime(ledger.now()).date();
    let mut reached = Vec::new();
    for (spender, limits) in [(Spender::Tenant, spec.of_tenant(caller.tenant())), (Spender::User, spec.user)]
    {
        reached.extend(
            longest_reached(ledger, caller, spender, limits, today).await?.map(|period| (spender, period)),
        );
    }
    // The person can go on only when the last of them resets.
    match reached.into_iter().max_by_key(|(_, period)| *period) {
        Some((spender, period)) => Err(limit_reached(spender, period, today, caller.time_zone()).into()),
        None => Ok(()),
    }
}

async fn longest_reached(
    ledger: &Ledger,
    caller: &Caller,
    spender: Spender,
    limits: PeriodLimits,
    today: Date,
) -> Result<Option<Period>, StoreError> {
    if limits == PeriodLimits::default() {
        return Ok(None);
    }
    let filter = UsageFilter {
        tenant: caller.tenant().into(),
        owners: match spender {
            Spender::Tenant => Vec::new(),
            Spender::User => ledger.filter_for(Owner::User(caller.tenant(), caller.user())).owners,
        },
        first_day: if limits.month == Limit::default() { today } else { today.first_of_month() },
        last_day: today,
        by: vec![Dimension::Day],
        limit: 31,
    };
    let days = ledger.journal().usage().totals(filter).await?;
    let of_month = days.iter().map(|day| day.spent).sum();
    let of_today = days.iter().filter(|day| day.day == Some(today)).map(|day| day.spent).sum();
    let periods = [(Period::Month, limits.month, of_month), (Period::Day, limits.day, of_today)];
    Ok(periods.into_iter().find(|(_, limit, spent)| is_reached(*limit, *spent)).map(|(period, ..)| period))
}

fn is_reached(limit: Limit, spent: Spent) -> bool {
    limit.tokens.is_some_and(|max| spent.tokens() >= max)
        || limit.cost.and_then(Cost::from_units).is_some_and(|max| spent.cost >= max)
}

/// It names no amount, because what a tenant costs is the operator's business.
fn limit_reached(spender: Spender, period: Period, today: Date, zone: &TimeZone) -> Error {
    let last_day = if period == Period::Day { today } else { today.last_of_month() };
    let start = last_day.tomorrow().and_then(|day| day.to_zoned_datetime(TimeZone::UTC));
    let resets_at = start.map_or(Timestamp::MAX, |start| start.timestamp());
    let who = match spender {
        Spender::Tenant => "Your account has reached its",
        Spender::User => "You have reached your",
    };
    let when = resets_at.to_zoned_datetime(zone.clone()).strftime("%-d %b %Y at %H:%M %Z").to_string();
    Error::new(SPENDING_LIMIT, format!("{who} limit for the {period}. It resets on {when}."))
        .with_details(json!({ "of": spender, "period": period, "resetsAt": resets_at }))
}
