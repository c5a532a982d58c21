//! Request → plan. Everything here is pure, and none of it is ever given a tenant.

mod aggregate;
mod change;
mod cursor;
mod filter;
mod query;
mod request;
mod resolver;
mod select;

pub(crate) use aggregate::{AggregatePlan, plan_aggregate};
use ambit_core::{Error, Reason};
pub(crate) use change::{
    Assigned, Change, ENTITY_NOT_WRITABLE, Operation, Reversal, WriteRequest, plan_change,
};
pub(crate) use query::{QueryPlan, plan_query};
pub(crate) use request::{AggregateRequest, Direction, Function, QueryRequest};
use resolver::Resolver;
pub(crate) use resolver::View;

pub(crate) use select::{Comparison, Expr, Operand, Predicate, Select, Sort, TextMatch};

use crate::value::Format;

const MAX_ROWS: usize = 200;

/// A member of each row of a result. The nth is read from the nth column of the select.
#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) format: Format,
}

/// A number of rows, and whether the caller asked for more than that.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) rows: usize,
    pub(crate) clamped: bool,
}

impl Limit {
    fn new(asked: Option<f64>, default: usize) -> Self {
        let asked = asked.map_or(default, |asked| asked as usize);
        Self { rows: asked.min(MAX_ROWS), clamped: asked > MAX_ROWS }
    }
}

fn at_most(limit: usize, count: usize, what: &str) -> Result<(), Error> {
    if count <= limit {
        return Ok(());
    }
    let message = format!("A call may have at most {limit} {what}. Split it into smaller calls.");
    Err(Error::new(Reason::ARGUMENTS_TOO_LARGE, message))
}
