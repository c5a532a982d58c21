//! Turns a request into a plan. Everything here is pure: it does no I/O, reads no clock, and never sees a tenant.

mod aggregate;
mod change;
mod change_request;
mod change_set;
mod cursor;
mod display;
mod fill;
mod filter;
mod limit;
mod metric;
mod operation;
mod query;
mod quota;
mod read;
mod request;
mod resolver;
mod row_key;
mod select;
mod sql_query;
mod undo;
mod view;

pub(crate) use self::{
    aggregate::AggregatePlan,
    change::{
        AssignedValue, Change, ENTITY_NOT_WRITABLE, ExpectedValues, RowKey, WriteRequest, access_denied,
        in_change, plan_change,
    },
    change_request::{ChangePlanner, ChangeRequest, ChangeSetRequest, PlannedChange},
    change_set::{ChangeSet, KEYS_PER_STATEMENT},
    display::{EntityDisplay, TitledReference},
    fill::{Author, FilledColumn, FilledValue},
    limit::{Limit, MAX_ROWS},
    operation::{Invocation, MAX_OPERATION_ROWS, plan_arguments},
    query::QueryPlan,
    quota::{ApplicableQuotas, QuotaCheck},
    read::{ReadPlan, ReadQueries},
    request::{Direction, Function},
    select::{Comparison, Expr, Operand, Predicate, ResultColumn, Select, Sort, TextMatch},
    sql_query::{MeasurePlan, Position, SQL_FAILED, SqlPlan, skipping_rows, tree},
    undo::{BatchUndoRecord, SetUndoRecord, UndoGroup, UndoRecord},
    view::CatalogView,
};
