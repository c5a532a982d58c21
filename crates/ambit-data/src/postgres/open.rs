//! What a write's checks ask of PostgreSQL, from a thread that may block.

use std::sync::Arc;

use ambit_core::{Error, TenantId, text::quoted};
use serde_json::Value;
use tokio::runtime::Handle;

use super::{
    dialect::{fetched, json_text, tenant_cell},
    introspect::{Survey, VERSION},
    obstacles::{RowWrite, refuse_if_certain},
    pool::Lease,
    session::Session,
    wire,
    write::CHECK_DEFERRED,
};
use crate::{
    DatabaseError,
    plan::{Change, Operation},
    schema::{Column, Native, Source},
    sql::{Dialect, Sql, Term},
    transport::{Rows, Until},
    value::{Cell, Kind, Literal, Raw, time::Written},
    write::{Fault, Result, Transaction, Work},
};

struct Open<'a> {
    session: &'a Session,
    lease: &'a Lease,
    until: &'a Until,
}

impl Session {
    /// Does the work within the lease's open transaction. After a fault the lease is gone, and so is that.
    pub(super) async fn work<T: Send + 'static>(
        &self,
        lease: Lease,
        change: &Arc<Change>,
        until: &Until,
        act: impl FnOnce(Work<'_>) -> Result<T> + Send + 'static,
    ) -> Result<(Lease, T)> {
        let write = RowWrite { table: &change.row.root.quoted, operation: change.operation, columns: &[] };
        let deadline = until;
        let (session, change, until) = (self.clone(), change.clone(), until.clone());
        let working = tokio::task::spawn_blocking(move || {
            let open = Open { session: &session, lease: &lease, until: &until };
            let version = open.wait(wire::text(lease.client(), VERSION, &[]))?.unwrap_or_default();
            let schema = session
                .server
                .schema
                .get(&version, || open.wait(Survey::take(lease.client())).map(Survey::into_schema))?;
            let table = schema.table(&change.row.root.name);
            let done =
                act(Work { transaction: &open, tenant: session.tenant(), schema: &schema, change: &change });
            let done = done.map_err(|mut fault| {
                if let Fault::Violated(violation) = &mut fault
                    && let Some(columns) = table.and_then(|table| table.constraints.get(&violation.subject))
                {
                    violation.subject = columns.join(", ");
                }
                fault
            });
            match done {
                Err(
                    fault @ (Fault::Refused(_) | Fault::Violated(_) | Fault::Database(DatabaseError::Locked)),
                ) if open.wait(wire::query(lease.client(), "ROLLBACK", &[])).is_ok() => {
                    lease.give_back();
                    Err(fault)
                }
                done => Ok((lease, done?)),
            }
        });
        match working.await.map_err(Error::internal)? {
            Err(fault) => Err(Box::pin(self.name_instead_rule(fault, write, deadline)).await),
            done => done,
        }
    }
}

impl Open<'_> {
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        Handle::current().block_on(self.lease.run(self.until, work))
    }
}

impl Transaction for Open<'_> {
    fn dialect(&self) -> &dyn Dialect {
        &self.session.server.dialect
    }

    fn fetch(&self, sql: &Sql, limit: usize) -> Result<Rows> {
        self.wait(wire::fetch(self.lease.client(), sql, limit))
    }

    fn exact(&self, sql: &Sql) -> Result<Vec<Vec<Raw>>> {
        let rows = self.wait(wire::query(self.lease.client(), &sql.text, &sql.parameters))?;
        Ok(rows.into_iter().map(|cells| cells.into_iter().map(Raw::from).collect()).collect())
    }

    fn exactly(&self, value @ (stored, column): Term<'_>) -> String {
        if column.kind == Kind::Json { json_text(value) } else { fetched(stored, column.kind) }
    }

    fn assign(&self, sql: &mut Sql, column: &Column, value: &Raw) -> String {
        match (&column.native, value) {
            (Some(Native::Array(of)), Raw::Text(json))
                if let Ok(Value::Array(items)) = serde_json::from_slice(json) =>
            {
                sql.bind(Cell::Text(wire::array(&items, *of)))
            }
            _ => sql.bind(value.clone()),
        }
    }

    fn encode(&self, literal: &Literal, column: &Column, _: Option<&Raw>) -> Result<Cell> {
        let dialect = &self.session.server.dialect;
        let cell = dialect.cell(literal, column);
        match (literal, &column.source, &cell) {
(Literal::Instant(instant), Source::UnixTime(unit), _) => Ok(instant.count_in(*unit).map_or(Cell::Null, Cell::Integer)),
(Literal::Instant(instant), _, Cell::Text(text)) if Written::parse(text).is_none_or(|written| written.instant(&dialect.zone) != *instant) => {
Err(Error::invalid_arguments(format!("{} has no time zone, and this time would read back as the first pass through a repeated hour.", quoted(column.label()))).into())
}
_ => Ok(cell),
}
    }

    fn encode_tenant(&self, tenant: &TenantId, column: &Column) -> Result<Cell> {
        Ok(tenant_cell(tenant, column))
    }

    fn may_refer_to(&self, reference: Term<'_>, key: Term<'_>) -> String {
        self.dialect().refers_to(reference, key)
    }

    fn check_permitted(&self, table: &str, operation: Operation, columns: &[&String]) -> Result<()> {
        let write = RowWrite { table, operation, columns };
        refuse_if_certain(self.wait(self.session.row_obstacles(self.lease.client(), write))?)
    }

    fn run_deferred(&self) -> Result<()> {
        self.wait(wire::query(self.lease.client(), CHECK_DEFERRED, &[])).map(drop)
    }

    fn aborting(&self) -> &'static str {
        ""
    }
}
