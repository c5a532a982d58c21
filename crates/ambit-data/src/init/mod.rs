//! Proposes a first configuration for a database. A table whose owner is uncertain is withheld, with a note of the flag
//! that would settle it.

mod choices;
mod columns;
mod ownership;
mod samples;
mod toml;

use std::fmt;

use ambit_core::text::{printable, quoted, quoted_list};
pub use choices::Choices;
use indexmap::IndexSet;
pub use samples::Samples;

use self::choices::ResolvedChoices;
use crate::{
    catalog::MAX_OWNERS,
    schema::{ForeignKey, Schema, TableInfo},
};

pub struct Proposal<'a> {
    schema: &'a Schema,
    samples: &'a Samples,
    /// One for each table, in the schema's order.
    ownerships: Vec<Ownership<'a>>,
    writable: IndexSet<&'a str>,
    /// Flags that were followed, and that look like mistakes.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
enum Ownership<'a> {
    Column(&'a str),
    Via(&'a ForeignKey),
    Shared,
    Withheld(WithheldReason<'a>),
}

#[derive(Debug, Clone, PartialEq)]
enum WithheldReason<'a> {
    NoOwner,
    /// This column would name the owner, and may be null.
    Nullable(&'a str),
    /// This column has no foreign key, but is named like those that hold the tenant's key.
    Undeclared(&'a str),
    /// The table refers to this other one, whose own owner is not settled yet.
    WaitsFor(&'a str),
    /// The columns that could each name the owner.
    SeveralOwners(Vec<&'a str>),
    TooFarFromTenant,
    OnlySecrets,
}

/// What the proposal does with a table, in words for the operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The text says how its rows get their tenant.
    Scoped(String),
    Shared,
    /// The text says why, and what would change that.
    Withheld(String),
}

/// A table that is withheld until one of these columns is chosen as its owner.
pub struct Question<'a> {
    pub table: &'a str,
    pub columns: &'a [&'a str],
}

impl<'a> Proposal<'a> {
    /// The error lists every choice that the schema contradicts.
    pub fn new(schema: &'a Schema, samples: &'a Samples, choices: &Choices) -> Result<Self, Vec<String>> {
        let chosen = ResolvedChoices::resolve(choices, schema)?;
        let (ownerships, warnings) = ownership::infer(schema, samples, &chosen)?;
        let proposal = Self { schema, samples, ownerships, writable: chosen.writable, warnings };
        let written = proposal.tables().filter(|(table, _)| proposal.is_writable(&table.name));
        let mistakes: Vec<_> = written
            .filter_map(|(table, ownership)| {
                let why = proposal.why_read_only(table, ownership, choices.tenant.is_some())?;
                Some(format!("--writable {}: {why}", quoted(&table.name)))
            })
            .collect();
        if mistakes.is_empty() { Ok(proposal) } else { Err(mistakes) }
    }

    pub fn is_writable(&self, table: &str) -> bool {
        self.writable.contains(table)
    }

    fn tables(&self) -> impl Iterator<Item = (&'a TableInfo, &Ownership<'a>)> {
        self.schema.tables.iter().zip(&self.ownerships)
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&'a str, Outcome)> {
        let usable = self.tables().map(|(table, ownership)| {
            let outcome = match ownership {
                Ownership::Column(column) => Outcome::Scoped(format!("by {column}")),
                Ownership::Via(key) => Outcome::Scoped(format!("through {}", key.target)),
                Ownership::Shared => Outcome::Shared,
                Ownership::Withheld(reason) => Outcome::Withheld(Advice(table, reason).to_string()),
            };
            (table.name.as_str(), outcome)
        });
        usable.chain(
            self.schema.unusable.iter().map(|(name, why)| (name.as_str(), Outcome::Withheld(why.clone()))),
        )
    }

    /// The columns of offered tables that are left out, each as `TABLE.COLUMN` with the reason.
    pub fn withheld_columns(&self) -> Vec<(String, &'static str)> {
        let offered = self.tables().filter(|(_, ownership)| ownership.is_offered());
        let of_table = |(table, _): (&'a TableInfo, _)| {
            columns::withheld(table, self.samples)
                .map(|(column, why)| (format!("{}.{}", table.name, column.name), why))
        };
        offered.flat_map(of_table).collect()
    }

    pub fn questions(&self) -> impl Iterator<Item = Question<'_>> {
        self.tables().filter_map(|(table, ownership)| match ownership {
            Ownership::Withheld(WithheldReason::SeveralOwners(columns)) => {
                Some(Question { table: &table.name, columns })
            }
            Ownership::Withheld(WithheldReason::Nullable(column)) => {
                Some(Question { table: &table.name, columns: std::slice::from_ref(column) })
            }
            _ => None,
        })
    }

    /// The fields of a writable table, each with the reason if callers should not write it.
    fn writable_fields(
        &self,
        table: &'a TableInfo,
        ownership: &Ownership<'_>,
    ) -> Vec<(&'a String, Option<&'static str>)> {
        let with_tenants = ownership.is_scoped().then_some(self.schema);
        let fields = columns::fields(table, self.samples).filter(|column| {
            *ownership != Ownership::Column(&column.name) && !table.generated.contains(&column.name)
        });
        fields.map(|column| (&column.name, columns::why_not_writable(column, table, with_tenants))).collect()
    }

    fn why_read_only(
        &self,
        table: &'a TableInfo,
        ownership: &Ownership<'_>,
        has_tenants: bool,
    ) -> Option<String> {
        let is_hidden = |name: &String| {
            *ownership != Ownership::Column(name)
                && columns::withheld(table, self.samples).any(|(column, _)| column.name == *name)
        };
        Some(match (ownership, table.unique_keys.first()) {
            (Ownership::Withheld(reason), _) => format!("the table is withheld: {}", Advice(table, reason)),
            (Ownership::Shared, _) if has_tenants => {
                "every tenant reads a shared table, so none may write it".into()
            }
            _ if table.is_view => "a view cannot be written".into(),
            (_, None) => "a write names its row by a key, and this table has none".into(),
            (_, Some(key)) if key.iter().any(is_hidden) => {
                "its key looks like a secret, and a write must name it".into()
            }
            _ if self.writable_fields(table, ownership).iter().all(|(_, why_not)| why_not.is_some()) => {
                "it has no column that could be written".into()
            }
            _ => return None,
        })
    }
}

impl Ownership<'_> {
    fn is_scoped(&self) -> bool {
        matches!(self, Self::Column(_) | Self::Via(_))
    }

    fn is_offered(&self) -> bool {
        !matches!(self, Self::Withheld(_))
    }
}

struct Advice<'a>(&'a TableInfo, &'a WithheldReason<'a>);

impl fmt::Display for Advice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = printable(&self.0.name);
        match self.1 {
            WithheldReason::NoOwner if columns::is_private(self.0) => f.write_str(
                "no foreign key leads to a tenant, and its rows seem to be about particular people or to hold secrets",
            ),
            WithheldReason::Nullable(column) => write!(
                f,
                "{} may be null, and such rows would belong to nobody; if that is right, use `--owner {table}.{}`",
                quoted(column),
                printable(column)
            ),
            WithheldReason::NoOwner => write!(
                f,
                "no foreign key leads to a tenant; if every tenant may read it all, use `--shared {table}`"
            ),
            WithheldReason::Undeclared(column) => write!(
                f,
                "no foreign key leads to a tenant; if {} holds the tenant's key, use `--owner {table}.{}`",
                quoted(column),
                printable(column)
            ),
            WithheldReason::WaitsFor(target) => {
                write!(f, "it refers to {}, whose owner must be settled first", quoted(target))
            }
            WithheldReason::SeveralOwners(columns) => write!(
                f,
                "its owner could be any of {}; choose with `--owner {table}.COLUMN`",
                quoted_list(columns)
            ),
            WithheldReason::TooFarFromTenant => {
                write!(f, "it is more than {MAX_OWNERS} foreign keys away from a tenant")
            }
            WithheldReason::OnlySecrets => f.write_str("every column looks like a secret, or may hold one"),
        }
    }
}
