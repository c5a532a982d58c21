//! The ways in which work on a database fails, and the error that a caller gets for each.

use ambit_core::{Error, Reason};

use super::{
    command::WriteCommand,
    constraint::{CONSTRAINT_FAILED, field_error},
    sql::{SqlError, SqlLimits},
};
use crate::{
    error::{CheckError, DatabaseError},
    plan::{Change, SqlPlan},
    schema::mentions,
};

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

pub(crate) enum Failure {
    /// One of Ambit's own checks refuses the call.
    Refused(Error),
    Violated(Violation),
    /// The fault is in a caller's own SQL.
    InQuery(SqlError),
    Database(DatabaseError),
}

/// The database's refusal of a statement because of a constraint, a type or a trigger.
pub(crate) struct Violation {
    pub(crate) kind: ViolationKind,
    /// Text that names the columns involved, if the database names them.
    pub(crate) subject: String,
    /// This goes only to the log, because a trigger may put any data into its message.
    pub(crate) cause: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ViolationKind {
    Unique,
    NotNull,
    ForeignKey,
    Type,
    Rule,
    /// The database does not support the statement on this table, whatever its values.
    Unsupported,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<DatabaseError> for Failure {
    fn from(error: DatabaseError) -> Self {
        Self::Database(error)
    }
}

impl Failure {
    pub(crate) fn for_read(self) -> Error {
        match self {
            Self::Violated(Violation { kind: ViolationKind::Type, cause, .. }) => {
                let message = "A value in the conditions or the cursor does not fit its field's type, \
                    or a computed field failed.";
                Error::invalid_arguments(message).with_cause(cause)
            }
            Self::Refused(error) => error,
            other => other.for_operator().into(),
        }
    }

    pub(crate) fn for_sql(self, plan: &SqlPlan, limits: SqlLimits) -> Error {
        if let Self::InQuery(error) = self { error.for_caller(plan, limits) } else { self.for_read() }
    }

    pub(crate) fn for_command(self, command: &WriteCommand) -> Error {
        match (self, command) {
            (Self::Refused(error), _) => error,
            (Self::Violated(violation), WriteCommand::Rows(set)) if let [change] = &set.changes[..] => {
                violation.for_row(change)
            }
            (Self::Violated(violation), _) => violation.for_any_rows(),
            (other, _) => other.for_operator().into(),
        }
    }

    /// Turns a violation by a value into the refusal that names this row's fields. Other failures may still be retried.
    pub(crate) fn naming_fields_of(self, change: &Change) -> Self {
        match self {
            Self::Violated(violation) if violation.kind != ViolationKind::Unsupported => {
                violation.for_row(change).into()
            }
            other => other,
        }
    }

    /// Tells a statement that the server rejects from a server that could not be asked.
    pub(crate) fn for_check(self) -> CheckError {
        match self.for_operator() {
            error if error.is_transient() || matches!(error, DatabaseError::Refused(_)) => error.into(),
            error => CheckError::mismatch(error.to_string()),
        }
    }

    /// For a query that Ambit makes for itself, such as reading the schema.
    pub(crate) fn for_operator(self) -> DatabaseError {
        match self {
            Self::Database(error) => error,
            Self::Violated(violation) => DatabaseError::Other(violation.cause),
            Self::Refused(error) => DatabaseError::Other(error.to_string()),
            Self::InQuery(_) => DatabaseError::Other("a caller's query failed".into()),
        }
    }
}

impl Violation {
    fn for_any_rows(self) -> Error {
        let (reason, what) = match self.kind {
            ViolationKind::Type => (Reason::INVALID_ARGUMENTS, "A value does not fit its type"),
            ViolationKind::Unique => (CONSTRAINT_FAILED, "A value that must be unique is taken"),
            ViolationKind::NotNull
            | ViolationKind::ForeignKey
            | ViolationKind::Rule
            | ViolationKind::Unsupported => (CONSTRAINT_FAILED, "It would break a rule of the database"),
        };
        Error::new(reason, format!("{what}. Nothing was changed.")).with_cause(self.cause)
    }

    fn for_row(self, change: &Change) -> Error {
        let tenant = change.row.root.tenant_column().map(|column| &column.name);
        let mentioned = change.columns().map(|column| &column.name);
        let mentioned =
            change.visible(mentioned.filter(|name| Some(*name) != tenant && mentions(&self.subject, name)));
        let what = match self.kind {
            // If no field is named, the statement that failed may be a trigger's own.
            ViolationKind::Unique if !mentioned.is_empty() => "must be unique, and that value is taken",
            ViolationKind::NotNull if !mentioned.is_empty() => "must have a value",
            ViolationKind::ForeignKey => "would break a foreign key",
            ViolationKind::Type => "cannot hold that value",
            ViolationKind::Unique
            | ViolationKind::NotNull
            | ViolationKind::Rule
            | ViolationKind::Unsupported => "would break a rule of the database",
        };
        let written = change.visible(change.values.iter().map(|(column, _)| &column.name));
        let key = change.visible(change.key.iter().map(|column| &column.name));
        let fields = [mentioned, written, key].into_iter().find(|fields| !fields.is_empty());
        let reason =
            if self.kind == ViolationKind::Type { Reason::INVALID_ARGUMENTS } else { CONSTRAINT_FAILED };
        field_error(reason, &fields.unwrap_or_default(), what).with_cause(self.cause)
    }
}
