//! The table `usage`.

use async_trait::async_trait;
use rusqlite::{Connection, Row, params_from_iter, types::Value};

use super::SqliteJournal;
use crate::{
    error::StoreError,
    journal::RunHeader,
    usage::{Usage, UsageFilter, UsageStore, UsageTotal},
};

#[async_trait]
impl UsageStore for SqliteJournal {
    async fn totals(&self, filter: UsageFilter) -> Result<Vec<UsageTotal>, StoreError> {
        let owners = filter.stored_owners();
        let mut conditions = match owners.len() {
            0 => "owner <> x''".to_owned(),
            count => format!("owner IN ({})", vec!["?"; count].join(", ")),
        };
        let mut values = Vec::from_iter(owners.into_iter().map(|owner| Value::Blob(owner.into())));
        conditions += " AND day BETWEEN ? AND ?";
        values.extend([filter.first_day, filter.last_day].map(|day| Value::Text(day.to_string())));
        if let Some(tenant) = filter.stored_tenant() {
            conditions += " AND tenant = ?";
            values.push(Value::Text(tenant.into()));
        }
        let sql = filter.select("usage", &conditions);
        let total = |row: &Row<'_>| {
            let (tenant, owner, agent, day, turns, input, output, cost) = row.try_into()?;
            Ok(UsageTotal::from_stored([tenant, agent, day], owner, [turns, input, output, cost]))
        };
        let read = move |connection: &mut Connection| {
            let mut select = connection.prepare_cached(&sql)?;
            Ok(select.query_map(params_from_iter(values), total)?.collect::<Result<_, _>>()?)
        };
        // Waking a blocking thread would cost more than reading these few rows.
        if filter.is_of_one_spender()
            && let Some(mut connection) = self.connection.try_lock()
        {
            return read(&mut connection);
        }
        self.with_connection(read).await
    }
}

pub(super) fn count_usage(connection: &Connection, run: &RunHeader, usage: &Usage) -> rusqlite::Result<()> {
    let mut add = connection.prepare_cached(
        "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
         turns = turns + ?5, input_tokens = input_tokens + ?6, output_tokens = output_tokens + ?7, cost = cost + ?8",
    )?;
    let tenant = run.tenant.as_ref().map_or("", |tenant| tenant.as_str());
    let day = usage.day.to_string();
    let [turns, input, output, cost] = usage.stored_sums();
    for (owner, agent) in [(&run.owner[..], usage.agent.as_str()), (&[], "")] {
        add.execute((tenant, owner, &day, agent, turns, input, output, cost))?;
    }
    Ok(())
}
