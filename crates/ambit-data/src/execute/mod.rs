//! Runs plans on any engine: the traits that an engine implements, and the work that all engines share.

mod attempt;
pub(crate) mod constraint;
mod database;
mod deadline;
mod failure;
mod matching;
mod page;
mod quota;
mod read;
mod rows;
mod schema_cache;
mod sql;
mod write;

pub use self::database::Database;
pub(crate) use self::{
    attempt::{
        RECEIPTS, RECEIPTS_KEPT_MS, RECEIPTS_REASON, WriteAttempt, WriteCommand, proof_without_receipt,
    },
    constraint::CONSTRAINT_FAILED,
    database::{ONE_ROW_ONLY, Reader, ScopedDatabase, WritableTable},
    deadline::Deadline,
    failure::{Failure, Result, Violation, ViolationKind},
    matching::{check_row_count, matching_keys},
    rows::{MAX_ROWS_BYTES, Rows},
    schema_cache::SchemaCache,
    sql::{SqlError, SqlLimits, SqlRows},
    write::{RawRows, Transaction, WritePreview, Writer, WrittenColumn},
};
