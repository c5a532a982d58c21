//! The table `usage`.

use async_trait::async_trait;
use tokio_postgres::Row;

use super::{PostgresJournal, client::Parameter};
use crate::{
    error::StoreError,
    usage::{UsageFilter, UsageStore, UsageTotal},
};

#[async_trait]
impl UsageStore for PostgresJournal {
    async fn totals(&self, filter: UsageFilter) -> Result<Vec<UsageTotal>, StoreError> {
        let owners = filter.stored_owners();
        let whose = if owners.is_empty() { "owner <> ''" } else { "owner = ANY ($1)" };
        let tenant = filter.stored_tenant();
        let whose_tenant = if tenant.is_some() { "tenant = $4" } else { "true" };
        let sql =
            filter.select("@journal.usage", &format!("{whose} AND day BETWEEN $2 AND $3 AND {whose_tenant}"));
        let [first, last] = [filter.first_day, filter.last_day].map(|day| day.to_string());
        let parameters: [&dyn Parameter; 4] = [&owners, &first, &last, &tenant];
        let rows = if filter.is_of_one_spender()
            && let Ok(rows) = self.client().query_prepared(&sql, &parameters).await
        {
            rows
        } else {
            self.client().query(&sql, &parameters).await?
        };
        let total = |row: &Row| {
            let sums = [row.try_get(4)?, row.try_get(5)?, row.try_get(6)?, row.try_get(7)?];
            Ok(UsageTotal::from_stored(
                [row.try_get(0)?, row.try_get(2)?, row.try_get(3)?],
                row.try_get(1)?,
                sums,
            ))
        };
        rows.iter().map(total).collect()
    }
}
