//! A first contract for a database. Whatever is in doubt is withheld, with the flag that would settle it.

mod choices;
mod columns;
mod ownership;
mod samples;
mod write;

use std::fmt;

use ambit_core::text::{printable, quoted, quoted_list};
pub use choices::Choices;
use indexmap::IndexSet;
pub use samples::Samples;

use self::choices::Chosen;
use crate::{
    Schema,
    catalog::MAX_OWNERS,
    schema::{ForeignKey, TableInfo},
};

pub struct Proposal<'a> {
    schema: &'a Schema,
    samples: &'a Samples,
    /// One for each table, in the schema's order.
    placements: Vec<Placement<'a>>,
    writable: IndexSet<&'a str>,
    /// Choices that were followed, and that look like slips.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
enum Placement<'a> {
    Column(&'a str),
    Via(&'a ForeignKey),
    Shared,
    Withheld(Doubt<'a>),
}

#[derive(Debug, Clone, PartialEq)]
enum Doubt<'a> {
    NoOwner,
    /// This column would name the owner, and may be null.
    Nullable(&'a str),
    /// This column has no foreign key, but is named like those that hold the tenant's key.
    Undeclared(&'a str),
    /// It refers to this table, which has several possible owners or waits for one that has.
    WaitsFor(&'a str),
    /// The columns that could each name the owner.
    SeveralOwners(Vec<&'a str>),
    TooFarFromTenant,
    OnlySecrets,
}

/// What became of a table, for people.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// How its rows find their tenant.
    Scoped(String),
    Shared,
    /// Why, and what would change that.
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
        let chosen = Chosen::resolve(choices, schema)?;
        let (placements, warnings) = ownership::place(schema, samples, &chosen)?;
        let proposal = Self { schema, samples, placements, writable: chosen.writable, warnings };
        let written = proposal.tables().filter(|(table, _)| proposal.is_writable(&table.name));
        let mistakes: Vec<_> = written
            .filter_map(|(table, placement)| {
                let why = proposal.why_read_only(table, placement, choices.tenant.is_some())?;
                Some(format!("--writable {}: {why}", quoted(&table.name)))
            })
            .collect();
        if mistakes.is_empty() { Ok(proposal) } else { Err(mistakes) }
    }

    pub fn is_writable(&self, table: &str) -> bool {
        self.writable.contains(table)
    }

    fn tables(&self) -> impl Iterator<Item = (&'a TableInfo, &Placement<'a>)> {
        self.schema.tables.iter().zip(&self.placements)
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&'a str, Outcome)> {
        let usable = self.tables().map(|(table, placement)| {
            let outcome = match placement {
                Placement::Column(column) => Outcome::Scoped(format!("by {column}")),
                Placement::Via(key) => Outcome::Scoped(format!("through {}", key.target)),
                Placement::Shared => Outcome::Shared,
                Placement::Withheld(doubt) => Outcome::Withheld(Advice(table, doubt).to_string()),
            };
            (table.name.as_str(), outcome)
        });
        usable.chain(
            self.schema.unusable.iter().map(|(name, why)| (name.as_str(), Outcome::Withheld(why.clone()))),
        )
    }

    /// The columns of offered tables that are left out, each as `TABLE.COLUMN` with the reason.
    pub fn withheld_columns(&self) -> Vec<(String, &'static str)> {
        let offered = self.tables().filter(|(_, placement)| placement.is_offered());
        let of_table = |(table, _): (&'a TableInfo, _)| {
            columns::withheld(table, self.samples)
                .map(|(column, why)| (format!("{}.{}", table.name, column.name), why))
        };
        offered.flat_map(of_table).collect()
    }

    pub fn questions(&self) -> impl Iterator<Item = Question<'_>> {
        self.tables().filter_map(|(table, placement)| match placement {
            Placement::Withheld(Doubt::SeveralOwners(columns)) => {
                Some(Question { table: &table.name, columns })
            }
            Placement::Withheld(Doubt::Nullable(column)) => {
                Some(Question { table: &table.name, columns: std::slice::from_ref(column) })
            }
            _ => None,
        })
    }

    /// The fields that a writable table could let callers write, each with the reason if it should not.
    fn writable_fields(
        &self,
        table: &'a TableInfo,
        placement: &Placement<'_>,
    ) -> Vec<(&'a String, Option<&'static str>)> {
        let with_tenants = placement.is_scoped().then_some(self.schema);
        let fields = columns::fields(table, self.samples).filter(|column| {
            *placement != Placement::Column(&column.name) && !table.generated.contains(&column.name)
        });
        fields.map(|column| (&column.name, columns::why_not_writable(column, table, with_tenants))).collect()
    }

    fn why_read_only(
        &self,
        table: &'a TableInfo,
        placement: &Placement<'_>,
        has_tenants: bool,
    ) -> Option<String> {
        let is_hidden = |name: &String| {
            *placement != Placement::Column(name)
                && columns::withheld(table, self.samples).any(|(column, _)| column.name == *name)
        };
        Some(match (placement, table.unique_keys.first()) {
            (Placement::Withheld(doubt), _) => format!("the table is withheld: {}", Advice(table, doubt)),
            (Placement::Shared, _) if has_tenants => {
                "every tenant reads a shared table, so none may write it".into()
            }
            _ if table.is_view => "a view cannot be written".into(),
            (_, None) => "a write names its row by a key, and this table has none".into(),
            (_, Some(key)) if key.iter().any(is_hidden) => {
                "its key looks like a secret, and a write must name it".into()
            }
            _ if self.writable_fields(table, placement).iter().all(|(_, why_not)| why_not.is_some()) => {
                "it has no column that could be written".into()
            }
            _ => return None,
        })
    }
}

impl Placement<'_> {
    fn is_scoped(&self) -> bool {
        matches!(self, Self::Column(_) | Self::Via(_))
    }

    fn is_offered(&self) -> bool {
        !matches!(self, Self::Withheld(_))
    }
}

struct Advice<'a>(&'a TableInfo, &'a Doubt<'a>);

impl fmt::Display for Advice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = printable(&self.0.name);
        match self.1 {
            Doubt::NoOwner if columns::is_private(self.0) => f.write_str(
                "no foreign key leads to a tenant, and its rows seem to be about particular people or to hold secrets",
            ),
            Doubt::Nullable(column) => write!(
                f,
                "{} may be null, and such rows would belong to nobody; if that is right, use `--owner {table}.{}`",
                quoted(column),
                printable(column)
            ),
            Doubt::NoOwner => write!(
                f,
                "no foreign key leads to a tenant; if every tenant may read it all, use `--shared {table}`"
            ),
            Doubt::Undeclared(column) => write!(
                f,
                "no foreign key leads to a tenant; if {} holds the tenant's key, use `--owner {table}.{}`",
                quoted(column),
                printable(column)
            ),
            Doubt::WaitsFor(target) => {
                write!(f, "it refers to {}, whose owner must be settled first", quoted(target))
            }
            Doubt::SeveralOwners(columns) => write!(
                f,
                "its owner could be any of {}; choose with `--owner {table}.COLUMN`",
                quoted_list(columns)
            ),
            Doubt::TooFarFromTenant => {
                write!(f, "it is more than {MAX_OWNERS} foreign keys away from a tenant")
            }
            Doubt::OnlySecrets => f.write_str("every column looks like a secret, or may hold one"),
        }
    }
}
