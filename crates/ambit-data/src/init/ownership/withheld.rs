//! Says why a table is withheld, and what would change that.

use std::fmt;

use ambit_core::text::{printable, quoted, quoted_list};

use super::model::{Basis, Ownership, Ownerships, WithheldReason};
use crate::{
    catalog::MAX_OWNERS,
    init::{
        choices::ResolvedChoices,
        survey::{SurveyedTable, is_private, type_column},
    },
    schema::TableInfo,
};

impl<'a> Ownerships<'a> {
    /// Withholds what depends on an open question, and finds a reason for the rest. The operator must not be advised
    /// to share a table that belongs to tenants.
    pub(super) fn explain_withheld(&mut self) {
        let tables = self.survey.tables.values();
        let waiting = tables.filter_map(|table| {
            let parents = self.of(table.name()).parents();
            let parent = parents.into_iter().find(|parent| self.is_unsettled(parent))?;
            Some((
                table.name(),
                Ownership::Withheld(WithheldReason::WaitsFor(self.survey.tables[parent].name())),
            ))
        });
        self.decided.extend(Vec::from_iter(waiting));
        loop {
            let explained = self.open().filter_map(|table| Some((table.name(), self.reason(table)?)));
            let explained =
                Vec::from_iter(explained.map(|(name, reason)| (name, Ownership::Withheld(reason))));
            if explained.is_empty() {
                return;
            }
            self.decided.extend(explained);
        }
    }

    fn reason(&self, table: &'a SurveyedTable<'a>) -> Option<WithheldReason<'a>> {
        let tenant = self.survey.tenant.as_ref()?;
        let through_reference = table.references.iter().filter_map(|reference| {
            let target = reference.key.target.as_str();
            Some(match self.of(target) {
                _ if reference.is_polymorphic() => WithheldReason::Polymorphic(&reference.key.columns[0]),
                Ownership::Condition { basis: Basis::Memberships, .. } => WithheldReason::OfAUser(target),
                Ownership::Withheld(WithheldReason::OfAUser(users)) => WithheldReason::OfAUser(users),
                Ownership::Shared | Ownership::Withheld(WithheldReason::NoOwner) => return None,
                Ownership::Withheld(_) => WithheldReason::WaitsFor(target),
                _ if !table.requires(reference) && table.unresolved_ids().any(|it| !it.nullable) => {
                    return None;
                }
                _ => WithheldReason::Unconfirmed(&reference.key.columns[0]),
            })
        });
        let columns = || table.info.columns.iter();
        let unresolved = table.unresolved_ids().min_by_key(|column| column.nullable);
        let unresolved = unresolved.map(|column| WithheldReason::Unresolved(&column.name));
        let polymorphic = columns().find(|column| type_column(table.info, column).is_some());
        (columns()
            .find(|column| tenant.is_its_name(&column.name))
            .map(|it| WithheldReason::Unconfirmed(&it.name)))
        .or_else(|| through_reference.min_by_key(|reason| !matches!(reason, WithheldReason::OfAUser(_))))
        .or_else(|| polymorphic.map(|column| WithheldReason::Polymorphic(&column.name)))
        .or(unresolved)
    }

    /// Each `--owner` that could not be followed.
    pub(in crate::init) fn unmet_choices(&self, chosen: &ResolvedChoices<'_>) -> Vec<String> {
        let unmet = |table: &SurveyedTable<'_>| {
            let owner = chosen.owners.get(table.name())?;
            let why = match self.of(table.name()) {
                Ownership::Withheld(WithheldReason::WaitsFor(_) | WithheldReason::TooFarFromTenant) => {
                    return None;
                }
                ownership if ownership.is_scoped() || ownership.is_a_question() => return None,
                _ if table.references.iter().any(|it| it.has_column(owner)) => {
                    "it leads to no other table that is scoped"
                }
                _ => {
                    "it has no foreign key, is not named after a table, and does not hold the tenant's key; \
                     write this entity by hand, with a relation and `tenant = { via = … }`"
                }
            };
            Some(format!("--owner {}: {why}", quoted(&format!("{}.{owner}", table.name()))))
        };
        self.survey.tables.values().filter_map(unmet).collect()
    }

    /// A warning for each `--shared` that looks like a mistake.
    pub(in crate::init) fn risky_sharing(&self, chosen: &ResolvedChoices<'_>) -> Vec<String> {
        let is_risky = |table: &&SurveyedTable<'_>| {
            let has_owner = table.references.iter().any(|it| self.of(&it.key.target).is_scoped());
            chosen.shared.contains(table.name())
                && (has_owner || !table.tenant_columns.is_empty() || is_private(table.info))
        };
        let warning = |table: &SurveyedTable<'_>| {
            let name = quoted(table.name());
            format!(
                "the rows of {name} seem to belong to tenants or people, and every tenant will read them all"
            )
        };
        self.survey.tables.values().filter(is_risky).map(warning).collect()
    }
}

pub(in crate::init) struct Advice<'a>(
    pub(in crate::init) &'a TableInfo,
    pub(in crate::init) &'a WithheldReason<'a>,
);

impl fmt::Display for Advice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = printable(&self.0.name);
        let flag = |column: &str| format!("`--owner {table}.{}`", printable(column));
        match self.1 {
            WithheldReason::NoOwner if is_private(self.0) => {
                f.write_str("no reference leads to a tenant, and its rows seem to be about particular people or to hold secrets")
            }
            WithheldReason::NoOwner => {
                write!(f, "no reference leads to a tenant; if every tenant may read it all, use `--shared {table}`")
            }
            WithheldReason::Nullable(column) => write!(
                f,
                "{} may be null, and such rows would belong to nobody; if that is right, use {}",
                quoted(column),
                flag(column)
            ),
            WithheldReason::SeveralOwners(columns) => {
                write!(f, "its owner could be any of {}; choose with {}", quoted_list(columns), flag("COLUMN"))
            }
            WithheldReason::Unconfirmed(column) => write!(
                f,
                "{} may lead to a tenant, but its name, type or values leave doubt; if it does, use {}",
                quoted(column),
                flag(column)
            ),
            WithheldReason::Unresolved(column) => write!(
                f,
                "nothing says what {} refers to; if it holds the tenant's key, use {}, and otherwise write the entity by hand",
                quoted(column),
                flag(column)
            ),
            WithheldReason::OnlyAuthor(column) => write!(
                f,
                "only {} leads to a tenant; if a row belongs to its author's tenant, use {}",
                quoted(column),
                flag(column)
            ),
            WithheldReason::Polymorphic(column) => write!(
                f,
                "{} refers to rows of several tables, and no sample showed that they all have a tenant",
                quoted(column)
            ),
            WithheldReason::OfAUser(users) => {
                write!(f, "its rows belong to one of {}, who may be in several tenants", quoted(users))
            }
            WithheldReason::WaitsFor(target) => {
                write!(f, "it depends on {}, whose owner must be settled first", quoted(target))
            }
            WithheldReason::TooFarFromTenant => write!(f, "it is more than {MAX_OWNERS} references away from a tenant"),
            WithheldReason::OnlySecrets => f.write_str("every column looks like a secret, or may hold one"),
            WithheldReason::Internal => f.write_str("it seems to hold sessions, tokens or the framework's own records"),
            WithheldReason::LeftOut => f.write_str("the configuration leaves it out"),
        }
    }
}
