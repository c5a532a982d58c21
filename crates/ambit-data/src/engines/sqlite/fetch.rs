//! Runs a select, with its checks, through the cheaper of two equivalent statements.

use std::sync::Arc;

use ambit_core::Error;
use rusqlite::{Connection, ErrorCode};

use super::{
    file::{SqliteFile, SqliteSession},
    pool::STEPS_BETWEEN_CHECKS,
    unreadable, wire,
};
use crate::{
    catalog::{Table, Tenancy},
    execute::{Deadline, Result, Rows},
    plan::{Expr, Operand, Select},
    sql::{OwnerLookup, Statement},
};

/// The first allowance of work, counted in calls of the progress handler, and the factor by which it grows.
const ALLOWANCE: u64 = 4;

/// A select with its statements.
///
/// A page of rows that get their tenant through an owner can be read in two ways. Starting from the owners costs as
/// much as the tenant has rows. Walking the table in order costs as much as it skips. SQLite cannot know which is
/// cheaper for this tenant, so both are tried in turn, with a growing allowance of work.
pub(super) struct PreparedSelect {
    file: Arc<SqliteFile>,
    tables: Vec<Arc<Table>>,
    /// A select that looks for an unreadable value, which would make the answer wrong.
    search: Option<(Select, Statement)>,
    from_owners: Statement,
    in_order: Option<Statement>,
    limit: usize,
    deadline: Deadline,
}

impl PreparedSelect {
    pub(super) fn new(session: &SqliteSession, select: &Select, deadline: &Deadline) -> Result<Self, Error> {
        let with_statement =
            |search: Select| session.render(&search, OwnerLookup::Join).map(|statement| (search, statement));
        Ok(Self {
            file: session.file.clone(),
            tables: select.joins.iter().map(|join| &join.table).chain([&select.root]).cloned().collect(),
            search: unreadable::search(select).map(with_statement).transpose()?,
            from_owners: session.render(select, OwnerLookup::Join)?,
            in_order: can_walk_in_order(select)
                .then(|| session.render(select, OwnerLookup::EachRow))
                .transpose()?,
            limit: select.limit,
            deadline: deadline.clone(),
        })
    }

    /// For a lookup by an indexed value, which is always cheap from its owners.
    pub(super) fn run_lookup(&self, connection: &mut Connection) -> Result<Rows> {
        self.checked(connection, |snapshot| wire::fetch(snapshot, &self.from_owners, self.limit))
    }

    pub(super) fn run(&self, connection: &mut Connection) -> Result<Rows> {
        self.checked(connection, |snapshot| self.cheaper(snapshot))
    }

    /// Runs the checks and the read in one transaction, so that they see one state of the file.
    fn checked(
        &self,
        connection: &mut Connection,
        read: impl FnOnce(&mut Connection) -> rusqlite::Result<Rows>,
    ) -> Result<Rows> {
        connection.prepare_cached("BEGIN")?.execute([])?;
        let rows = self.check(connection).and_then(|()| Ok(read(connection)?));
        connection.progress_handler(0, None::<fn() -> bool>)?;
        if !connection.is_autocommit() {
            connection.prepare_cached("COMMIT")?.execute([])?;
        }
        rows
    }

    fn check(&self, snapshot: &Connection) -> Result<()> {
        let schema = self.file.schema(snapshot)?;
        self.tables.iter().try_for_each(|table| table.check_types(&schema))?;
        let Some((search, statement)) = &self.search else { return Ok(()) };
        let found = wire::fetch(snapshot, statement, 1)?;
        found.rows.first().map_or(Ok(()), |row| Err(unreadable::refusal(search, row).into()))
    }

    fn cheaper(&self, connection: &mut Connection) -> rusqlite::Result<Rows> {
        let Some(in_order) = &self.in_order else {
            return wire::fetch(connection, &self.from_owners, self.limit);
        };
        let mut allowance = ALLOWANCE;
        loop {
            for sql in [&self.from_owners, in_order] {
                let deadline = self.deadline.clone();
                let mut checks = 0..allowance;
                connection.progress_handler(
                    STEPS_BETWEEN_CHECKS,
                    Some(move || checks.next().is_none() || deadline.has_passed()),
                )?;
                match wire::fetch(connection, sql, self.limit) {
                    Err(error)
                        if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted)
                            && !self.deadline.has_passed() => {}
                    outcome => return outcome,
                }
            }
            allowance = allowance.saturating_mul(ALLOWANCE);
        }
    }
}

fn can_walk_in_order(select: &Select) -> bool {
    let first = select.order_by.first().filter(|_| select.group_by.is_empty()).map(|sort| &sort.by);
    matches!(select.root.tenancy, Tenancy::Via { .. })
        && matches!(first, Some(Expr::Stored(Operand { source: 0, column })) if select.root.indexed.contains(&column.name))
}
