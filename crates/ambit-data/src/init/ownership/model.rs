//! What can be decided about a table.

use std::collections::HashMap;

use crate::{
    init::survey::{ROW, Reference, Survey, SurveyedTable, joined},
    sql::{CastType, Fragment, qualified, sql},
};

#[derive(Debug, Clone, PartialEq)]
pub(in crate::init) enum Ownership<'a> {
    Column(&'a str),
    Via(&'a Reference),
    /// `tenant = { where = … }`.
    Condition {
        sql: String,
        basis: Basis,
        tables: Vec<&'a str>,
    },
    /// Each tenant has the table in a schema, database or file of its own.
    WholeTable,
    Shared,
    Withheld(WithheldReason<'a>),
}

/// What the other tables of a condition are to this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::init) enum Basis {
    /// They list the tenant's users.
    Memberships,
    /// Each row refers to a row in one of them.
    Parents,
    /// Each row is referred to by one row in them.
    OneToOne,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::init) enum WithheldReason<'a> {
    NoOwner,
    /// This column would name the owner, and may be null.
    Nullable(&'a str),
    /// The columns that could each name the owner.
    SeveralOwners(Vec<&'a str>),
    /// This column is named like the tenant's key or a reference, and its type or its values do not bear that out.
    Unconfirmed(&'a str),
    /// This column is named like an id, and nothing says of what.
    Unresolved(&'a str),
    /// Only this column leads to a tenant, and it says who wrote the row.
    OnlyAuthor(&'a str),
    /// This column refers to rows of several tables, which do not all have a tenant.
    Polymorphic(&'a str),
    /// Its rows belong to those of this table, which has members of several tenants.
    OfAUser(&'a str),
    /// The table depends on this other one, whose own owner is not settled yet.
    WaitsFor(&'a str),
    TooFarFromTenant,
    OnlySecrets,
    /// It is one of each tenant's own, and no assistant should read it.
    Internal,
    /// The operator's file does not offer it.
    LeftOut,
}

/// Why the operator should look at a table that is offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::init) enum Doubt {
    HasNulls,
    MayBeNull,
    SeveralParents,
    ByAuthor,
}

pub(in crate::init) struct Ownerships<'a> {
    pub(super) survey: &'a Survey<'a>,
    pub(super) decided: HashMap<&'a str, Ownership<'a>>,
    pub(in crate::init) doubts: HashMap<&'a str, Doubt>,
}

impl Ownership<'_> {
    pub(in crate::init) fn is_scoped(&self) -> bool {
        matches!(self, Self::Column(_) | Self::Via(_) | Self::Condition { .. } | Self::WholeTable)
    }

    pub(in crate::init) fn is_offered(&self) -> bool {
        !matches!(self, Self::Withheld(_))
    }

    /// Whether the operator's answer would scope it.
    pub(super) fn is_a_question(&self) -> bool {
        matches!(
            self,
            Self::Withheld(
                WithheldReason::Nullable(_)
                    | WithheldReason::OnlyAuthor(_)
                    | WithheldReason::SeveralOwners(_)
            )
        )
    }

    /// Whether its rows can give others a tenant. Open questions count, so that the questions behind them are found.
    pub(super) fn has_one_tenant(&self) -> bool {
        (self.is_scoped() || self.is_a_question())
            && !matches!(self, Self::Condition { basis: Basis::Memberships, .. } | Self::WholeTable)
    }

    /// The tables that it finds its tenant through.
    pub(super) fn parents(&self) -> Vec<&str> {
        match self {
            Self::Via(reference) => vec![&reference.key.target],
            Self::Condition { tables, .. } => tables.clone(),
            _ => Vec::new(),
        }
    }
}

impl<'a> Ownerships<'a> {
    pub(in crate::init) fn of(&self, table: &str) -> &Ownership<'a> {
        self.decided.get(table).unwrap_or(&Ownership::Withheld(WithheldReason::NoOwner))
    }

    pub(super) fn open(&self) -> impl Iterator<Item = &'a SurveyedTable<'a>> {
        self.survey.tables.values().filter(|table| !self.decided.contains_key(table.name()))
    }

    pub(super) fn is_tenant_table(&self, name: &str) -> bool {
        self.survey.tenant.as_ref().is_some_and(|tenant| tenant.is_its_table(name))
    }

    pub(super) fn distance(&self, table: &str) -> usize {
        self.of(table).parents().iter().map(|parent| 1 + self.distance(parent)).max().unwrap_or(0)
    }

    /// Whether it, or a table that it depends on, waits for the operator's answer.
    pub(super) fn is_unsettled(&self, table: &str) -> bool {
        !self.of(table).is_scoped() || self.of(table).parents().iter().any(|parent| self.is_unsettled(parent))
    }

    /// Whether each row has a tenant that a write can set or check.
    pub(in crate::init) fn can_be_written(&self, table: &str) -> bool {
        match self.of(table) {
            Ownership::Via(reference) => self.can_be_written(&reference.key.target),
            Ownership::Condition { .. } => false,
            _ => true,
        }
    }

    /// The tenant of a sampled row as text, if it were owned in this way. `None` if no chain of `via` leads to it.
    pub(super) fn sampled_tenant(&self, ownership: &Ownership<'_>) -> Option<Fragment> {
        self.tenant_of(&sql!("{ROW}", ROW), ownership)
    }

    fn tenant_of(&self, row: &Fragment, ownership: &Ownership<'_>) -> Option<Fragment> {
        match ownership {
            Ownership::Column(column) => {
                Some(sql!("CAST({column} AS {text})", column = qualified(row, column), text = CastType::Text))
            }
            Ownership::Via(reference) => {
                let target = self.survey.target(reference);
                let alias = sql!("parent{distance}", distance = self.distance(target.name()));
                Some(sql!(
                    "(SELECT {tenant} FROM {table} AS {alias} WHERE {joined})",
                    tenant = self.tenant_of(&alias, self.of(target.name()))?,
                    table = target.info.sql_name,
                    joined = joined(&reference.key, row, &alias),
                    alias,
                ))
            }
            _ => None,
        }
    }
}
