//! What the writer needs from an engine.

use ambit_engine::RowOperation;

use crate::{
    execute::failure::Result,
    schema::{Column, TableInfo, TableName},
    sql::{Dialect, Fragment, sql},
    value::{Cell, Literal, RawValue},
};

/// The rows of a statement, with nothing cut.
pub(crate) type RawRows = Vec<Vec<RawValue>>;

/// An open transaction, which sees one state of the database. Its methods block.
pub(crate) trait Transaction {
    fn dialect(&self) -> &dyn Dialect;

    fn query(&self, statement: &Fragment) -> Result<RawRows>;

    /// Runs the statements in order, and adds the rows of each to `results` until one fails.
    fn query_each(&self, statements: &[Fragment], results: &mut Vec<RawRows>) -> Result<()> {
        statements.iter().try_for_each(|statement| self.query(statement).map(|rows| results.push(rows)))
    }

    /// Sets a savepoint, or goes back to one.
    fn control(&self, statement: &'static str) -> Result<()> {
        self.query(&sql!("{statement}", statement)).map(drop)
    }

    /// The [counter](crate::schema::AutomaticKey) of the row that the last statement inserted.
    fn last_counter(&self) -> Option<RawValue> {
        None
    }

    /// The form in which the column stores the value.
    fn encode(&self, literal: &Literal, column: WrittenColumn<'_>) -> Result<Cell>;

    /// The form in which the column stores a tenant's or a user's id.
    fn encode_id(&self, id: &str, column: WrittenColumn<'_>) -> Result<Cell>;

    /// How many digits of a second's fraction a timestamp column has, apart from a Unix time.
    fn time_places(&self, column: WrittenColumn<'_>) -> Result<u8>;

    /// Fails if the database would refuse to set these columns of the table, whatever their values.
    fn check_permitted(
        &self,
        _table: &TableName,
        _operation: RowOperation,
        _columns: &[&String],
    ) -> Result<()> {
        Ok(())
    }

    /// Runs the constraints and triggers that would otherwise wait for the commit.
    fn run_deferred(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct WrittenColumn<'a> {
    pub(crate) table: &'a TableInfo,
    pub(crate) column: &'a Column,
    /// What it holds now. `None` in a new row.
    pub(crate) old: Option<&'a RawValue>,
}
