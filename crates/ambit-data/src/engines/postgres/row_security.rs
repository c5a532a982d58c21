//! Reports where PostgreSQL's row-level security is configured and would not apply.

use ambit_core::{
    KeyPath, Problem,
    text::{quoted, quoted_list},
};

use super::{array::array_parameter, session::Session};
use crate::{
    execute::{Deadline, Result},
    schema::TableName,
    sql::{parameter, sql},
    value::Cell,
};

const MAX_TABLES: usize = 1000;

pub(super) async fn problems(session: &Session, tables: &[&TableName]) -> Result<Vec<Problem>> {
    let at = KeyPath::of("database").join("row_security");
    let Some(security) = &session.server.row_security else { return Ok(Vec::new()) };
    let lookup = sql!(
        include_str!("row_security.sql"),
        role = parameter(security.role.as_ref().and_then(|role| role.fixed())),
        tables = array_parameter(tables.iter().map(|table| table.quoted())),
    );
    let rows = session.read(&Deadline::for_internal_query(), &lookup, MAX_TABLES).await?.rows;
    let found: Vec<_> = rows
        .iter()
        .filter_map(|row| match &row[..] {
            [Cell::Text(role), Cell::Text(table), Cell::Text(flaw)] => Some((role, table, flaw)),
            _ => None,
        })
        .collect();
    let Some((role, ..)) = found.first() else {
        return Ok(vec![at.warning("it names a role that does not exist, or no entity has tenants")]);
    };
    let role = quoted(role);
    // A role that depends on the caller cannot be checked, so the connecting role was checked instead.
    let is_certain = security.role.as_ref().is_none_or(|role| role.fixed().is_some());
    let bypassed = |why: String| if is_certain { at.error(why) } else { at.warning(why) };
    let problem = |kind: &str| {
        let flawed = found.iter().filter(|(.., flaw)| *flaw == kind).map(|(_, table, _)| table);
        let tables = Some(quoted_list(flawed.take(10))).filter(|tables| !tables.is_empty())?;
        Some(match kind {
            "foreign" => {
                at.warning(format!("the connecting role is no member of {role}, so every call will fail"))
            }
            "bypass" => bypassed(format!(
                "the role {role} would bypass row-level security, as a superuser or with BYPASSRLS"
            )),
            "off" => at.warning(format!("row-level security is not enabled on {tables}")),
            "owner" => bypassed(format!(
                "the role {role} would bypass row-level security on {tables}, which it owns; \
                 FORCE it, or use another role"
            )),
            _ => at.warning(format!(
                "{tables} would bypass row-level security, with the rights of their owner; \
                 a view needs `security_invoker`"
            )),
        })
    };
    Ok(["foreign", "bypass", "off", "owner", "view"].into_iter().filter_map(problem).collect())
}
