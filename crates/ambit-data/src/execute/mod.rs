//! Runs plans on any engine: the traits that an engine implements, and the work that all engines share.

mod attempt;
mod command;
pub(crate) mod constraint;
mod database;
mod deadline;
mod failure;
mod matching;
mod page;
mod pool;
mod quota;
mod read;
mod retry;
mod rows;
mod schema_cache;
mod sql;
mod write;

pub use self::database::Database;
pub(crate) use self::{
    attempt::{
        RECEIPTS, RECEIPTS_KEPT_MS, RECEIPTS_REASON, WriteAttempt, after_lost_commit, proof_without_receipt,
    },
    command::WriteCommand,
    constraint::CONSTRAINT_FAILED,
    database::{ONE_ROW_ONLY, Reader, ScopedDatabase, WritableTable},
    deadline::Deadline,
    failure::{Failure, Result, Violation, ViolationKind},
    matching::{check_row_count, matching_keys},
    pool::Connections,
    retry::{retry_transaction, retry_while_locked, retry_while_undecided},
    rows::{MAX_ROWS_BYTES, Rows},
    schema_cache::SchemaCache,
    sql::{SqlError, SqlLimits, SqlRows},
    write::{RawRows, Transaction, WritePreview, Writer, WrittenColumn},
};
