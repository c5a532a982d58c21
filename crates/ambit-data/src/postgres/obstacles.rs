//! Finding out that a write would fail, before anyone is asked to approve it: on a standby, without a grant, or by a rule.

use ambit_core::{Error, KeyPath, Problem, text::quoted};
use serde_json::Value;

use super::{session::Session, wire};
use crate::{
    DatabaseError,
    plan::Operation,
    sql::Sql,
    transport::{Rows, Until, WritableTable},
    value::{Cell, Kind},
    write::{CONSTRAINT_FAILED, Fault, Result},
};

pub(super) const MAX_OBSTACLES: usize = 16;

#[derive(PartialEq)]
pub(super) enum Obstacle {
    ReadOnly,
    /// Each as `GRANT` would name what is missing.
    Table(String),
    Sequence(String),
    /// The name of an `INSTEAD` rule that returns no row.
    Rule(String),
}

impl From<Obstacle> for Fault {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::ReadOnly => Self::Database(DatabaseError::ReadOnly),
            Obstacle::Table(grant) | Obstacle::Sequence(grant) => {
                Self::Database(DatabaseError::Privilege(format!("it needs GRANT {grant}")))
            }
            Obstacle::Rule(name) => {
                let message = "The table has an INSTEAD rule that returns no row, so this write cannot be \
                    checked. Tell the operator.";
                let cause = format!("the rule {} has no RETURNING", quoted(&name));
                Self::Refused(Error::new(CONSTRAINT_FAILED, message).with_cause(cause))
            }
        }
    }
}

pub(super) fn read(found: Rows) -> impl Iterator<Item = Obstacle> {
    found.rows.into_iter().filter_map(|row| match <[_; 2]>::try_from(row).ok()? {
        [Cell::Text(kind), Cell::Text(grant)] if kind == "table" => Some(Obstacle::Table(grant)),
        [Cell::Text(kind), Cell::Text(grant)] if kind == "sequence" => Some(Obstacle::Sequence(grant)),
        [Cell::Text(kind), Cell::Text(name)] if kind == "rule" => Some(Obstacle::Rule(name)),
        _ => Some(Obstacle::ReadOnly),
    })
}

impl Session {
    /// Without a table, it asks only whether the database takes writes.
    pub(super) fn obstacles(&self, table: Option<&str>, operation: Operation, columns: &[&String]) -> Sql {
        let verb = match operation {
            Operation::Create => "INSERT",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
        };
        let columns =
            wire::array(&Vec::from_iter(columns.iter().map(|name| Value::from(name.as_str()))), Kind::Text);
        // A caller's transaction has taken its role already.
        let role = self
            .server
            .row_security
            .as_ref()
            .filter(|_| self.caller.is_none())
            .and_then(|security| security.role.as_ref()?.fixed());
        let mut sql = Sql::new(&self.server.dialect).with(include_str!("obstacles.sql").into());
        for value in [table, Some(verb), Some(&columns), role] {
            sql.bind(value.map_or(Cell::Null, |text| Cell::Text(text.into())));
        }
        sql
    }

    /// A role may be meant only to create rows, or only to change them, so lacking one of the two is no mistake.
    pub(super) async fn warn_of_obstacles(&self, tables: &[WritableTable<'_>]) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for WritableTable { entity, quoted: table, columns } in tables {
            let find = async |operation, columns| {
                let sql = self.obstacles(Some(table), operation, columns);
                self.read(&Until::for_the_host(), &sql, MAX_OBSTACLES)
                    .await
                    .map(|found| Vec::from_iter(read(found)))
            };
            let (creating, updating) =
                (find(Operation::Create, &[]).await?, find(Operation::Update, columns).await?);
            if creating.contains(&Obstacle::ReadOnly) {
                let why =
                    "it is read-only, as a standby is, so every write will be refused; name the primary";
                return Ok(vec![KeyPath::of("database").join("url").warning(why)]);
            }
            let may_not_create = creating.iter().any(|obstacle| matches!(obstacle, Obstacle::Table(_)));
            let missing = creating.into_iter().chain(if may_not_create { updating } else { Vec::new() });
            let grants = Vec::from_iter(missing.filter_map(|obstacle| match obstacle {
                Obstacle::Table(grant) => Some(grant),
                Obstacle::Sequence(grant) if !may_not_create => Some(grant),
                _ => None,
            }));
            if grants.len() > usize::from(may_not_create) {
                let needed = Vec::from_iter(grants.iter().map(|grant| quoted(&format!("GRANT {grant}"))))
                    .join(" and ");
                let at = KeyPath::of("entities").join(*entity).join("writable");
                problems.push(at.warning(format!("writes will be refused until Ambit's role has {needed}")));
            }
        }
        Ok(problems)
    }
}
