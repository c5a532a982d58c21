//! Chooses the quotas that a write counts against, and plans the selects that count their rows.

use std::sync::Arc;

use jiff::ZonedDateTime;

use super::{
    change::{AssignedValue, Change},
    select::{Comparison, Expr, Operand, Predicate, Select},
};
use crate::{
    catalog::{Plans, Quota, Quotas, RowFilter},
    schema::Column,
    value::{Instant, Literal},
};

/// The quotas that one write counts against.
#[derive(Default)]
pub(crate) struct ApplicableQuotas {
    /// Each with the select that counts the rows that exist.
    pub(crate) counts: Vec<(Arc<Quota>, Select)>,
    pub(crate) plans: Option<Arc<Plans>>,
    /// The key of a quota that applies and cannot be enforced.
    pub(crate) unenforceable: Option<String>,
}

/// A quota with the cap that holds for one tenant.
pub(crate) struct QuotaCheck {
    pub(crate) quota: Arc<Quota>,
    pub(crate) cap: i64,
    pub(crate) count: Select,
}

impl ApplicableQuotas {
    pub(crate) fn add(&mut self, other: Self) {
        let is_new =
            |(quota, _): &(Arc<Quota>, _)| self.counts.iter().all(|(known, _)| known.key != quota.key);
        self.counts.extend(Vec::from_iter(other.counts.into_iter().filter(is_new)));
        self.plans = self.plans.take().or(other.plans);
        self.unenforceable = self.unenforceable.take().or(other.unenforceable);
    }
}

impl Quotas {
    /// The quotas with these keys, and those that would count the new row. A month begins in the zone of `now`.
    pub(crate) fn applying_to(
        &self,
        keys: &[String],
        new_row: Option<&Change>,
        now: &ZonedDateTime,
    ) -> ApplicableQuotas {
        let quotas = self.all.iter().filter(|quota| {
            keys.contains(&quota.key) || new_row.is_some_and(|change| quota.would_count(change))
        });
        let unenforceable = self.unenforceable.iter().find(|quota| {
            keys.contains(&quota.key)
                || new_row.is_some_and(|change| quota.tables.contains(&change.row.root.name))
        });
        ApplicableQuotas {
            counts: quotas.map(|quota| (quota.clone(), quota.count(now))).collect(),
            plans: self.plans.clone(),
            unenforceable: unenforceable.map(|quota| quota.key.clone()),
        }
    }
}

impl Quota {
    /// A column that the write leaves to its default may turn out to pass.
    fn would_count(&self, change: &Change) -> bool {
        let fails = |(column, filter): &(Arc<Column>, RowFilter)| {
            let passes = |value: &AssignedValue| match (filter, value) {
                (RowFilter::Equals(wanted), AssignedValue::Typed(value)) => wanted == value,
                _ => false,
            };
            change.values.iter().any(|(given, value)| given.name == column.name && !passes(value))
        };
        self.rows.name == change.row.root.name && !self.rows.filter.iter().any(fails)
    }

    fn count(&self, now: &ZonedDateTime) -> Select {
        let (start, _) = Instant::day(now.date().first_of_month(), now.time_zone());
        let this_month = |created| {
            Predicate::Compare(Operand::root(created), Comparison::GreaterOrEqual, Literal::Instant(start))
        };
        let filter = self.month.iter().map(this_month).collect();
        Select { columns: vec![Expr::CountRows], ..Select::first(self.rows.clone(), filter) }
    }
}
