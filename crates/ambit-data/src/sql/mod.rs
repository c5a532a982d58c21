//! Turns plans into SQL, for every engine. What differs between engines is a [`Dialect`].

mod condition;
mod dialect;
mod evaluation_order;
pub(crate) mod fragment;
mod operation;
mod query;
mod relation;
mod select;
mod stored_row;
mod write;

pub(crate) use self::{
    condition::ConditionSql,
    dialect::{ColumnSql, Dialect, QueryDialect, id_as_integer},
    fragment::{
        CastType, Fragment, Statement, Syntax, all, any, identifier, join, list, never, parameter, qualified,
        shared_parameter, sql,
    },
    operation::{InList, Placeholder, SlotValue},
    query::CTE_PREFIX,
    relation::{OwnerLookup, SqlContext},
    stored_row::StoredRow,
    write::{Referrer, RowId, TableSql},
};
