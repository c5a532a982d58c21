//! Finds what would stop a write, before anyone is asked to approve it: a standby, a missing grant, or a rule.

use ambit_core::{Error, KeyPath, Problem, text::quoted};
use ambit_engine::RowOperation;
use indexmap::IndexSet;

use super::{
    array::array_parameter,
    dialect::SYNTAX,
    operation::statement_without_values,
    sequences::{Mention, MissingGrant, missing_grants},
    session::Session,
    wire::{self, Client},
};
use crate::{
    catalog::CheckedOperation,
    error::DatabaseError,
    execute::{CONSTRAINT_FAILED, Deadline, Failure, Result, Violation, ViolationKind, WritableTable},
    schema::TableName,
    sql::{parameter, sql},
    value::Cell,
};

const MAX_PLAN_LINES: usize = 1000;

#[derive(PartialEq)]
pub(super) enum Obstacle {
    ReadOnly,
    /// A missing grant on the table, as `GRANT` would name it.
    Table(String),
    Sequence(MissingGrant),
    /// The server's own words for a privilege that an operation lacks.
    Denied(String),
    /// The name of an `INSTEAD` rule that returns no row.
    Rule(String),
}

impl Obstacle {
    fn grant(&self) -> Option<&str> {
        match self {
            Self::Table(grant) | Self::Sequence(MissingGrant { grant, .. }) => Some(grant),
            Self::ReadOnly | Self::Denied(_) | Self::Rule(_) => None,
        }
    }
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::ReadOnly => Self::Database(DatabaseError::ReadOnly),
            Obstacle::Table(grant) | Obstacle::Sequence(MissingGrant { grant, .. }) => {
                Self::Database(DatabaseError::Privilege(format!("it needs GRANT {grant}")))
            }
            Obstacle::Denied(words) => Self::Database(DatabaseError::Privilege(words)),
            Obstacle::Rule(name) => {
                let message = "The table has an INSTEAD rule that returns no row, so this write cannot be \
                    checked. Nothing was changed. Tell the operator.";
                let cause = format!("the rule {} has no RETURNING", quoted(&name));
                Self::Refused(Error::new(CONSTRAINT_FAILED, message).with_cause(cause))
            }
        }
    }
}

/// Fails with the first obstacle that is sure to stop the write. A grant that only some calls need is left to
/// `ambit check`, because this call may not need it.
pub(super) fn refuse_if_certain(obstacles: Vec<Obstacle>) -> Result<()> {
    let is_certain =
        |obstacle: &Obstacle| !matches!(obstacle, Obstacle::Sequence(MissingGrant { is_certain: false, .. }));
    obstacles.into_iter().find(is_certain).map_or(Ok(()), |obstacle| Err(obstacle.into()))
}

/// The statement that writes one row, without its values.
#[derive(Clone, Copy)]
pub(super) struct RowWrite<'a> {
    pub(super) table: &'a TableName,
    pub(super) operation: RowOperation,
    pub(super) columns: &'a [&'a String],
}

impl Session {
    /// The role to check instead of the transaction's own. A caller's transaction has already taken its role.
    fn role_to_check(&self) -> Option<&str> {
        self.server.row_security.as_ref().filter(|_| self.caller.is_none())?.role.as_ref()?.fixed()
    }

    /// Without a write, it asks only whether the database is read-only.
    async fn table_obstacles(&self, client: &Client, write: Option<RowWrite<'_>>) -> Result<Vec<Obstacle>> {
        let verb = write.map(|write| match write.operation {
            RowOperation::Create => "INSERT",
            RowOperation::Update => "UPDATE",
            RowOperation::Delete => "DELETE",
        });
        let lookup = sql!(
            include_str!("obstacles.sql"),
            table = parameter(write.map(|write| write.table.quoted()).as_deref()),
            verb = parameter(verb),
            columns = array_parameter(write.iter().flat_map(|write| write.columns).map(|name| name.as_str())),
            role = parameter(self.role_to_check()),
        );
        let rows = wire::query(client, &lookup).await?;
        let obstacle = |row: Vec<Cell>| match &row[..] {
            [Cell::Text(kind), Cell::Text(grant)] if kind == "table" => Obstacle::Table(grant.clone()),
            [Cell::Text(kind), Cell::Text(name)] if kind == "rule" => Obstacle::Rule(name.clone()),
            _ => Obstacle::ReadOnly,
        };
        Ok(rows.into_iter().map(obstacle).collect())
    }

    async fn obstacles(
        &self,
        client: &Client,
        write: Option<RowWrite<'_>>,
        mentions: Vec<Mention>,
    ) -> Result<Vec<Obstacle>> {
        let mut obstacles = self.table_obstacles(client, write).await?;
        let missing = missing_grants(client, self.role_to_check(), mentions).await?;
        obstacles.extend(missing.into_iter().map(Obstacle::Sequence));
        Ok(obstacles)
    }

    pub(super) async fn row_obstacles(&self, client: &Client, write: RowWrite<'_>) -> Result<Vec<Obstacle>> {
        let mention = Mention::of_row_write(write.table, write.operation, write.columns);
        self.obstacles(client, Some(write), vec![mention]).await
    }

    /// `EXPLAIN` checks the statement's grants on tables, and runs none of it.
    pub(super) async fn operation_obstacles(
        &self,
        operation: &CheckedOperation,
        deadline: &Deadline,
    ) -> Result<Vec<Obstacle>> {
        let statement = statement_without_values(&operation.template);
        let explain = sql!("EXPLAIN (VERBOSE, COSTS OFF) {statement}", statement);
        let mut mentions = Mention::all_in(SYNTAX.render(&statement).text(), true);
        let mut denied = None;
        match self.read(deadline, &explain, MAX_PLAN_LINES).await {
            Ok(plan) => {
                let lines = plan.rows.iter().flatten().filter_map(Cell::as_text);
                mentions.extend(lines.flat_map(Mention::all_in_plan));
            }
            Err(Failure::Database(DatabaseError::Privilege(words))) if self.has_callers_role() => {
                denied = Some(Obstacle::Denied(words));
            }
            Err(failure @ Failure::Database(DatabaseError::Changed(_))) => return Err(failure),
            Err(failure @ Failure::Violated(Violation { kind: ViolationKind::Unsupported, .. })) => {
                return Err(failure);
            }
            // The null arguments may be all that is wrong, so the statement's text has to do.
            Err(_) => {}
        }
        let mut obstacles =
            self.read_with(deadline, async |client| self.obstacles(client, None, mentions).await).await?;
        obstacles.extend(denied);
        Ok(obstacles)
    }

    /// Whether this session's transactions run as the role that a caller's would.
    fn has_callers_role(&self) -> bool {
        self.caller.is_some()
            || self.server.row_security.as_ref().is_none_or(|security| security.role.is_none())
    }

    /// PostgreSQL refuses `RETURNING` on a table with an `INSTEAD` rule that has none, and does not name the rule.
    /// This replaces that error with the one that a preview gives.
    pub(super) async fn name_instead_rule(
        &self,
        failure: Failure,
        write: RowWrite<'_>,
        deadline: &Deadline,
    ) -> Failure {
        if !matches!(failure, Failure::Violated(Violation { kind: ViolationKind::Unsupported, .. })) {
            return failure;
        }
        let found =
            self.read_with(deadline, async |client| self.table_obstacles(client, Some(write)).await).await;
        let rule = found.into_iter().flatten().find(|obstacle| matches!(obstacle, Obstacle::Rule(_)));
        rule.map_or(failure, Into::into)
    }

    pub(super) async fn operation_warnings(&self, operation: &CheckedOperation) -> Result<Vec<String>> {
        let obstacles = self.operation_obstacles(operation, &Deadline::for_internal_query()).await?;
        let others = obstacles.iter().filter_map(|obstacle| match obstacle {
            Obstacle::ReadOnly => Some("it writes, and the database is read-only, as a standby is".into()),
            Obstacle::Denied(words) => Some(format!("writes will be refused: {words}")),
            _ => None,
        });
        Ok(others.chain(grants_warning(&obstacles)).collect())
    }

    pub(super) async fn write_warnings(&self, tables: &[WritableTable<'_>]) -> Result<Vec<Problem>> {
        let deadline = Deadline::for_internal_query();
        let mut problems = Vec::new();
        for WritableTable { entity, name: table, statements } in tables {
            let mut found = Vec::new();
            for (operation, columns) in statements {
                let write = RowWrite { table, operation: *operation, columns };
                found.push(
                    self.read_with(&deadline, async |client| self.row_obstacles(client, write).await).await?,
                );
            }
            if found.iter().flatten().any(|obstacle| *obstacle == Obstacle::ReadOnly) {
                let why =
                    "it is read-only, as a standby is, so every write will be refused; name the primary";
                return Ok(vec![KeyPath::of("database").join("url").warning(why)]);
            }
            // A role may be meant only to create rows, or only to change them, so one of the two is enough.
            let is_table = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Table(_));
            if found.iter().take(2).all(|obstacles| obstacles.iter().any(is_table)) {
                found.truncate(2);
                found.iter_mut().for_each(|obstacles| obstacles.retain(is_table));
            } else {
                found.retain(|obstacles| !obstacles.iter().any(is_table));
            }
            let at = KeyPath::of("entities").join(*entity).join("writable");
            let obstacles = Vec::from_iter(found.into_iter().flatten());
            problems.extend(grants_warning(&obstacles).map(|warning| at.warning(warning)));
        }
        Ok(problems)
    }
}

fn grants_warning(obstacles: &[Obstacle]) -> Option<String> {
    let grants: IndexSet<_> = obstacles.iter().filter_map(Obstacle::grant).collect();
    let needed = Vec::from_iter(grants.iter().map(|grant| quoted(&format!("GRANT {grant}")))).join(" and ");
    let is_certain = obstacles.iter().any(|obstacle| {
        matches!(obstacle, Obstacle::Table(_) | Obstacle::Sequence(MissingGrant { is_certain: true, .. }))
    });
    let outcome = if is_certain { "will" } else { "may" };
    (!grants.is_empty()).then(|| format!("writes {outcome} be refused until Ambit's role has {needed}"))
}
