//! Where row-level security would be no second wall.

use ambit_core::{
    KeyPath, Problem,
    text::{quoted, quoted_list},
};
use serde_json::Value;

use super::{session::Session, wire};
use crate::{
    sql::Sql,
    transport::Until,
    value::{Cell, Kind},
    write::Result,
};

const MAX_TABLES: usize = 1000;

pub(super) async fn about(session: &Session, tables: &[String]) -> Result<Vec<Problem>> {
    let at = KeyPath::of("database").join("row_security");
    let Some(security) = &session.server.row_security else { return Ok(Vec::new()) };
    let mut sql = Sql::new(&session.server.dialect);
    let role = sql.bind(
        security
            .role
            .as_ref()
            .and_then(|role| role.fixed())
            .map_or(Cell::Null, |role| Cell::Text(role.into())),
    );
    let tables = sql.bind(Cell::Text(wire::array(
        &Vec::from_iter(tables.iter().map(|table| Value::from(table.as_str()))),
        Kind::Text,
    )));
    let text = format!(
"SELECT r.rolname::text, c.oid::regclass::text, CASE
             WHEN NOT pg_has_role(r.oid, 'MEMBER') THEN 'foreign'
             WHEN r.rolsuper OR r.rolbypassrls THEN 'bypass'
             WHEN c.relkind IN ('r', 'p') AND NOT c.relrowsecurity THEN 'off'
             WHEN c.relkind IN ('r', 'p') AND pg_has_role(r.oid, c.relowner, 'USAGE') AND NOT c.relforcerowsecurity THEN 'owner'
             WHEN c.relkind NOT IN ('r', 'p') AND NOT coalesce(c.reloptions && '{{security_invoker=true,security_invoker=on}}', false) THEN 'view'
             ELSE '' END
         FROM pg_roles r, pg_class c
         WHERE r.rolname = coalesce({role}::text, current_user) AND c.oid = ANY ({tables}::text[]::regclass[]) ORDER BY 2"
);
    let rows = session.read(&Until::for_the_host(), &sql.with(text), MAX_TABLES).await?.rows;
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
    // A role that is given by caller cannot be checked, and the connecting one was judged instead.
    let is_certain = security.role.as_ref().is_none_or(|role| role.fixed().is_some());
    let bypassed = |why: String| if is_certain { at.error(why) } else { at.warning(why) };
    let doubt = |kind: &str| {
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
    Ok(["foreign", "bypass", "off", "owner", "view"].into_iter().filter_map(doubt).collect())
}
