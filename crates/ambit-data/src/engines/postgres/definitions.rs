//! Reads a table's check constraints and row-level security policies.

use super::session::Session;
use crate::{
    execute::{Deadline, Result},
    schema::{Definitions, TableName},
    sql::{parameter, sql},
    value::Cell,
};

const MAX_DEFINITIONS: usize = 1000;

pub(super) async fn read(session: &Session, table: &TableName) -> Result<Definitions> {
    let lookup = sql!(include_str!("definitions.sql"), table = parameter(&*table.quoted()));
    let mut definitions = Definitions::default();
    for row in session.read(&Deadline::for_internal_query(), &lookup, MAX_DEFINITIONS).await?.rows {
        let [Cell::Text(kind), Cell::Text(text)] = &row[..] else { continue };
        let list = match kind.as_str() {
            "check" => &mut definitions.checks,
            "role" => &mut definitions.policy_roles,
            _ => definitions.policies.get_or_insert_default(),
        };
        list.push(text.clone());
    }
    Ok(definitions)
}
