//! Turns plans into SQL, for every engine. What differs between engines is a [`Dialect`].

mod dialect;
mod evaluation_order;
pub(crate) mod fragment;
mod operation;
mod relation;
mod select;
mod write;

pub(crate) use self::{
    dialect::{ColumnSql, Dialect, tenant_as_integer},
    fragment::{Fragment, Statement, Syntax, all, any, identifier, list, never, parameter, qualified, sql},
    operation::{InList, Placeholder, SlotValue},
    relation::{OwnerLookup, SqlContext},
    write::{Referrer, RowId, StoredRow, TableSql},
};
