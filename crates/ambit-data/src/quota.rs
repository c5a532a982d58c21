//! Caps on how many rows a tenant may have, or may create in a month.

use std::{collections::HashMap, sync::Arc};

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{
    DatabaseError,
    catalog::{Fixed, Table},
    operation::{Invocation, Routine},
    plan::{Assigned, Change, Comparison, Expr, Operand, Operation, Predicate, Select},
    schema::Column,
    transport::{Rows, Transport, Until},
    value::{Cell, Literal, time::Instant},
};

const QUOTA_REACHED: Reason = Reason::new(ErrorCode::LimitExceeded, "quota_reached");

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(with = "i64")]
pub(crate) enum Cap {
    Unlimited,
    AtMost(i64),
}

impl TryFrom<i64> for Cap {
    type Error = &'static str;

    fn try_from(cap: i64) -> Result<Self, Self::Error> {
        match cap {
            -1 => Ok(Self::Unlimited),
            0.. => Ok(Self::AtMost(cap)),
            _ => Err("a cap is zero or more, or -1 for none"),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Quotas {
    pub(crate) all: Vec<Arc<Quota>>,
    pub(crate) plans: Option<Arc<Plans>>,
    pub(crate) unenforceable: Vec<UnenforceableQuota>,
}

/// A limit that no longer matches the schema. Whatever would count against it is refused.
#[derive(Debug)]
pub(crate) struct UnenforceableQuota {
    pub(crate) key: String,
    /// The tables whose rows it may have counted.
    pub(crate) tables: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Quota {
    pub(crate) key: String,
    /// Those that count.
    pub(crate) rows: Arc<Table>,
    /// For a monthly cap, the column that says when a row was created.
    pub(crate) month: Option<Arc<Column>>,
    /// For a tenant whose plan has none.
    pub(crate) cap: Option<Cap>,
}

#[derive(Debug)]
pub(crate) struct Plans {
    /// It gives the name of the caller's plan.
    pub(crate) lookup: Arc<Routine>,
    /// By plan, and then by the key of a limit.
    pub(crate) caps: HashMap<String, HashMap<String, Cap>>,
}

/// The limits that one write counts against.
pub(crate) struct Allowance {
    quotas: Vec<Arc<Quota>>,
    plans: Option<Arc<Plans>>,
    /// The key of a limit that applies and cannot be enforced.
    unenforceable: Option<String>,
    zone: TimeZone,
}

/// A limit, as it stands for one tenant now.
pub(crate) struct Ceiling {
    quota: Arc<Quota>,
    cap: i64,
    pub(crate) count: Select,
}

impl Quotas {
    pub(crate) fn named(&self, keys: &[String], zone: &TimeZone) -> Allowance {
        self.applying_to(keys, None, zone)
    }

    /// For a new row: the limits with these keys, and those that would count it.
    pub(crate) fn of_change(&self, change: &Change, keys: &[String], zone: &TimeZone) -> Allowance {
        match change.operation {
            Operation::Create => self.applying_to(keys, Some(change), zone),
            Operation::Update | Operation::Delete => Allowance::NONE,
        }
    }

    fn applying_to(&self, keys: &[String], new_row: Option<&Change>, zone: &TimeZone) -> Allowance {
        let quotas = self.all.iter().filter(|quota| {
            keys.contains(&quota.key) || new_row.is_some_and(|change| quota.would_count(change))
        });
        let unenforceable = self.unenforceable.iter().find(|quota| {
            keys.contains(&quota.key)
                || new_row.is_some_and(|change| quota.tables.contains(&change.row.root.name))
        });
        Allowance {
            quotas: quotas.cloned().collect(),
            plans: self.plans.clone(),
            unenforceable: unenforceable.map(|quota| quota.key.clone()),
            zone: zone.clone(),
        }
    }
}

impl Quota {
    /// A column that the write leaves to its default may turn out to pass.
    fn would_count(&self, change: &Change) -> bool {
        let fails = |(column, fixed): &(Arc<Column>, Fixed)| {
            change.values.iter().any(|(given, value)| {
                given.name == column.name
                    && !matches!((fixed, value), (Fixed::Equals(wanted), Assigned::Typed(value)) if wanted == value)
            })
        };
        self.rows.name == change.row.root.name && !self.rows.filter.iter().any(fails)
    }

    fn count(&self, zone: &TimeZone) -> Select {
        let start =
            Instant::day(Instant::to_the_second(Timestamp::now()).date_in(zone).first_of_month(), zone).0;
        let since = |created| {
            Predicate::Compare(Operand::root(created), Comparison::GreaterOrEqual, Literal::Instant(start))
        };
        Select {
            columns: vec![Expr::CountRows],
            ..Select::first(self.rows.clone(), self.month.iter().map(since).collect())
        }
    }
}

impl Allowance {
    pub(crate) const NONE: Self =
        Self { quotas: Vec::new(), plans: None, unenforceable: None, zone: TimeZone::UTC };

    /// So that nobody is asked to approve a row for which there is no room.
    pub(crate) async fn check(&self, transport: &dyn Transport, until: &Until) -> Result<(), Error> {
        for ceiling in self.ceilings(transport, until).await? {
            ceiling.judge(&transport.fetch(&ceiling.count, until).await?, 1)?;
        }
        Ok(())
    }

    pub(crate) async fn ceilings(
        &self,
        transport: &dyn Transport,
        until: &Until,
    ) -> Result<Vec<Ceiling>, Error> {
        if let Some(key) = &self.unenforceable {
            return Err(
                DatabaseError::Changed(format!("the limit {} cannot be enforced", quoted(key))).into()
            );
        }
        let of_plan = match self.plans.as_ref().filter(|_| !self.quotas.is_empty()) {
            Some(plans) => Some(plans.of_the_caller(transport, until).await?),
            None => None,
        };
        let mut ceilings = Vec::new();
        for quota in &self.quotas {
            let cap = of_plan.flatten().and_then(|caps| caps.get(&quota.key).copied()).or(quota.cap);
            match (cap, of_plan) {
                (Some(Cap::AtMost(cap)), _) => {
                    ceilings.push(Ceiling { quota: quota.clone(), cap, count: quota.count(&self.zone) })
                }
                (None, Some(None)) => {
                    let message =
                        "This tenant has no known plan, so nothing may be added. Tell the operator.";
                    return Err(Error::new(QUOTA_REACHED, message));
                }
                _ => {}
            }
        }
        Ok(ceilings)
    }
}

impl Plans {
    async fn of_the_caller(
        &self,
        transport: &dyn Transport,
        until: &Until,
    ) -> Result<Option<&HashMap<String, Cap>>, Error> {
        let found = transport.invoke(Invocation::bare(self.lookup.clone()).into(), until.clone()).await?;
        Ok(match found.rows.concat().as_slice() {
            [Cell::Text(plan)] => self.caps.get(plan),
            [Cell::Integer(plan)] => self.caps.get(&plan.to_string()),
            _ => None,
        })
    }
}

impl Ceiling {
    /// `counted` is what [`Self::count`] gave, and `more` the rows that are yet to be written.
    pub(crate) fn judge(&self, counted: &Rows, more: i64) -> Result<(), Error> {
        if matches!(counted.rows.concat()[..], [Cell::Integer(count)] if count + more <= self.cap) {
            return Ok(());
        }
        let (Self { quota, cap, .. }, key) = (self, quoted(&self.quota.key));
        let (period, span) = if quota.month.is_some() { ("month", " a month") } else { ("total", "") };
        let message = format!(
            "The limit {key} allows {cap}{span}, and is reached. Nothing was changed. Do not repeat it; tell the person."
        );
        Err(Error::new(QUOTA_REACHED, message)
            .with_details(json!({ "limit": quota.key, "cap": cap, "period": period })))
    }
}
