//! Enforces quotas: looks up the tenant's caps, and compares them with the rows that exist.

use std::collections::HashMap;

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use serde_json::json;

use super::{database::ScopedDatabase, deadline::Deadline, rows::Rows};
use crate::{
    catalog::{Cap, Plans},
    error::DatabaseError,
    plan::{ApplicableQuotas, Invocation, QuotaCheck},
    value::Cell,
};

const QUOTA_REACHED: Reason = Reason::new(ErrorCode::LimitExceeded, "quota_reached");

impl ApplicableQuotas {
    /// Fails if there is no room for one more row, so that nobody is asked to approve it.
    pub(crate) async fn check_room(
        &self,
        database: &dyn ScopedDatabase,
        deadline: &Deadline,
    ) -> Result<(), Error> {
        for check in self.checks(database, deadline).await? {
            check.verify(&database.fetch(&check.count, deadline).await?, 1)?;
        }
        Ok(())
    }

    /// The checks that the write must pass inside its transaction.
    pub(crate) async fn checks(
        &self,
        database: &dyn ScopedDatabase,
        deadline: &Deadline,
    ) -> Result<Vec<QuotaCheck>, Error> {
        if let Some(key) = &self.unenforceable {
            return Err(
                DatabaseError::Changed(format!("the limit {} cannot be enforced", quoted(key))).into()
            );
        }
        let plan_caps = match &self.plans {
            Some(plans) if !self.counts.is_empty() => plans.caps_of_tenant(database, deadline).await?,
            _ => None,
        };
        let mut checks = Vec::new();
        for (quota, count) in &self.counts {
            match plan_caps.and_then(|caps| caps.get(&quota.key).copied()).or(quota.cap) {
                Some(Cap::AtMost(cap)) => {
                    checks.push(QuotaCheck { quota: quota.clone(), cap, count: count.clone() })
                }
                None if self.plans.is_some() && plan_caps.is_none() => {
                    let message =
                        "This tenant has no known plan, so nothing may be added. Tell the operator.";
                    return Err(Error::new(QUOTA_REACHED, message));
                }
                None | Some(Cap::Unlimited) => {}
            }
        }
        Ok(checks)
    }
}

impl Plans {
    /// `None` if the tenant has no plan that the manifest knows.
    async fn caps_of_tenant(
        &self,
        database: &dyn ScopedDatabase,
        deadline: &Deadline,
    ) -> Result<Option<&HashMap<String, Cap>>, Error> {
        let found = database
            .invoke(Invocation::without_arguments(self.lookup.clone()).into(), deadline.clone())
            .await?;
        Ok(match found.rows.concat().as_slice() {
            [Cell::Text(plan)] => self.caps.get(plan),
            [Cell::Integer(plan)] => self.caps.get(&plan.to_string()),
            _ => None,
        })
    }
}

impl QuotaCheck {
    /// `counted` is what [`Self::count`] gave, and `more` the rows that are yet to be written.
    pub(crate) fn verify(&self, counted: &Rows, more: i64) -> Result<(), Error> {
        if matches!(counted.rows.concat()[..], [Cell::Integer(count)] if count + more <= self.cap) {
            return Ok(());
        }
        let Self { quota, cap, .. } = self;
        let key = quoted(&quota.key);
        let (period, span) = if quota.month.is_some() { ("month", " a month") } else { ("total", "") };
        let message = format!(
            "The limit {key} allows {cap}{span}, and is reached. Nothing was changed. Do not repeat it; tell the person."
        );
        Err(Error::new(QUOTA_REACHED, message)
            .with_details(json!({ "limit": quota.key, "cap": cap, "period": period })))
    }
}
