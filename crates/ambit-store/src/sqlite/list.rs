//! Lists runs, from the tables `runs` and `calls` together.

use ambit_core::RunId;
use rusqlite::{Connection, params_from_iter, types::Value};

use super::calls::uuid_of;
use crate::{
    error::StoreError,
    journal::{RunFilter, Subset},
    tenant_filter::TenantFilter,
};

pub(super) fn list(snapshot: &Connection, filter: &RunFilter) -> Result<Vec<RunId>, StoreError> {
    let mut ids = in_runs(filter).newest(snapshot, "id", filter.limit)?;
    let erased_or_not: &[bool] = match filter.subset {
        Subset::All => &[false, true],
        Subset::Unerased => &[false],
        Subset::DueBy(_) | Subset::WaitingForApproval | Subset::NewestOfEachOwner => &[],
    };
    for is_erased in erased_or_not {
        if let Some(query) = in_calls(snapshot, filter, *is_erased)? {
            ids.extend(query.newest(snapshot, "uuid", filter.limit)?);
        }
    }
    ids.sort_unstable_by(|one, other| other.cmp(one));
    ids.into_iter().take(filter.limit).map(|id| id.parse().map_err(StoreError::unavailable)).collect()
}

fn in_runs(filter: &RunFilter) -> Query {
    let is_everyones = filter.owners.is_empty() && filter.tenant == TenantFilter::Any;
    let mut query = match filter.subset {
        Subset::All => Query::new("runs WHERE true"),
        Subset::DueBy(_) => Query::new("runs INDEXED BY runs_by_due WHERE true"),
        Subset::WaitingForApproval => {
            Query::new("runs INDEXED BY runs_to_approve WHERE status = 'waiting_for_approval'")
        }
        // Most old runs are erased and have no row in `payloads`, so scanning that table is faster.
        Subset::Unerased if is_everyones => {
            Query::new("(SELECT run AS id FROM payloads WHERE first = 0) WHERE true")
        }
        Subset::Unerased => Query::new("runs WHERE EXISTS (SELECT 1 FROM payloads WHERE run = id)"),
        Subset::NewestOfEachOwner => newest_of_each_owner(filter),
    };
    if let Subset::DueBy(now) = filter.subset {
        query.and("due_ms <= ?", [now]);
    }
    query.and_owners("owner IN (…)", filter);
    query.and_tenant(filter);
    for (comparison, id) in bounds(filter) {
        query.and(&format!("id {comparison} ?"), [id.to_string()]);
    }
    query.and_events("EXISTS (SELECT 1 FROM events WHERE run = id AND (…))", filter);
    query
}

/// SQLite would not move the conditions into the two parts by itself, and so would scan every tenant's rows.
fn newest_of_each_owner(filter: &RunFilter) -> Query {
    let mut runs = Query::new("runs WHERE true");
    runs.and_owners("owner IN (…)", filter);
    runs.and_tenant(filter);
    let calls = calls_of_owners(filter);
    let source = format!(
        "(SELECT max(id) AS id, tenant, owner, status FROM (
            SELECT id, tenant, owner, status FROM {}
            UNION ALL
            SELECT id, tenant, tag, NULL FROM (SELECT max(uuid), id, tenant, owner FROM {} GROUP BY tenant, owner)
            JOIN owners ON number = owner
        ) GROUP BY tenant, owner) WHERE true",
        runs.source, calls.source
    );
    Query { source, values: [runs.values, calls.values].concat() }
}

fn calls_of_owners(filter: &RunFilter) -> Query {
    let mut query = Query::new(match (&filter.owners[..], &filter.tenant) {
        ([], TenantFilter::Any) => "calls INDEXED BY calls_by_id WHERE true",
        ([], _) => "calls INDEXED BY calls_by_tenant WHERE true",
        _ => "calls INDEXED BY calls_by_owner WHERE true",
    });
    query.and_owners("owner IN (SELECT number FROM owners WHERE tag IN (…))", filter);
    query.and_tenant(filter);
    query
}

/// `None` if no call can match, which a scan would take long to find.
fn in_calls(snapshot: &Connection, filter: &RunFilter, is_erased: bool) -> rusqlite::Result<Option<Query>> {
    let mut query = calls_of_owners(filter);
    query.and("is_erased = ?", [is_erased]);
    for (comparison, id) in bounds(filter) {
        match uuid_of(id) {
            Some(uuid) => query.and(&format!("uuid {comparison} ?"), [uuid.to_vec()]),
            None => query.and(&format!("id {comparison} ?"), [id.to_string()]),
        }
    }
    let mut templates = Query::new("templates WHERE true");
    templates.and_events("(…)", filter);
    if !templates.values.is_empty() {
        let select = format!("SELECT number FROM {}", templates.source);
        if !snapshot.prepare_cached(&select)?.exists(params_from_iter(&templates.values))? {
            return Ok(None);
        }
        query.and(&format!("template IN ({select})"), templates.values);
    }
    Ok(Some(query))
}

fn bounds(filter: &RunFilter) -> impl Iterator<Item = (&str, &RunId)> {
    let bounds = [("<", &filter.before), (">=", &filter.since)];
    bounds.into_iter().filter_map(|(comparison, id)| Some((comparison, id.as_ref()?)))
}

/// What follows `FROM`, with its parameters. In a pattern that a method takes, `…` stands for what the method adds.
struct Query {
    source: String,
    values: Vec<Value>,
}

impl Query {
    fn new(source: &str) -> Self {
        Self { source: source.into(), values: Vec::new() }
    }

    fn and(&mut self, condition: &str, values: impl IntoIterator<Item: Into<Value>>) {
        self.source.extend([" AND ", condition]);
        self.values.extend(values.into_iter().map(Into::into));
    }

    fn and_owners(&mut self, pattern: &str, RunFilter { owners, .. }: &RunFilter) {
        if !owners.is_empty() {
            self.and(
                &pattern.replace('…', &vec!["?"; owners.len()].join(", ")),
                owners.iter().map(|tag| tag.to_vec()),
            );
        }
    }

    fn and_tenant(&mut self, filter: &RunFilter) {
        let tenant = match &filter.tenant {
            TenantFilter::Any => return,
            TenantFilter::None => None,
            TenantFilter::Is(tenant) => Some(tenant.to_string()),
        };
        // The unary plus makes SQLite use the owner's index, which is more selective than the tenant's.
        self.and(if filter.owners.is_empty() { "tenant IS ?" } else { "+tenant IS ?" }, [tenant]);
    }

    /// Tests the columns `status` and `lines`.
    fn and_events(&mut self, pattern: &str, filter: &RunFilter) {
        if let Some(status) = filter.status {
            self.and("status = ?", [status.to_string()]);
        }
        for search in filter.event_searches() {
            let tests = vec![r"lines LIKE ? ESCAPE '\'"; search.texts.len()].join(" OR ");
            let not = if search.is_negated { "NOT " } else { "" };
            self.and(&format!("{not}{}", pattern.replace('…', &tests)), search.like_patterns());
        }
    }

    fn newest(mut self, snapshot: &Connection, key: &str, limit: usize) -> rusqlite::Result<Vec<String>> {
        self.values.push(Value::Integer(limit.try_into().unwrap_or(i64::MAX)));
        let select = format!("SELECT id FROM {} ORDER BY {key} DESC LIMIT ?", self.source);
        snapshot
            .prepare_cached(&select)?
            .query_map(params_from_iter(self.values), |row| row.get(0))?
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_a_tenants_users_scans_no_table() {
        let journal = Connection::open_in_memory().unwrap();
        journal.execute_batch(concat!(include_str!("v1.sql"), include_str!("v2.sql"))).unwrap();
        let tenant = TenantFilter::Is("acme".parse().unwrap());
        let query = in_runs(&RunFilter { tenant, subset: Subset::NewestOfEachOwner, ..RunFilter::default() });
        let mut plan =
            journal.prepare(&format!("EXPLAIN QUERY PLAN SELECT id FROM {}", query.source)).unwrap();
        let steps =
            plan.query_map(params_from_iter(query.values), |step| step.get::<_, String>("detail")).unwrap();
        let steps = Vec::from_iter(steps.map(Result::unwrap));
        for table in ["runs", "calls", "owners"] {
            assert!(steps.iter().any(|step| step.starts_with(&format!("SEARCH {table} "))), "{steps:?}");
        }
    }
}
