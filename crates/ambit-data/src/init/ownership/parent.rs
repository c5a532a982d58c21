//! Chooses among a table's references the one that gives its rows their tenant.

use super::model::{Doubt, Ownership, Ownerships, WithheldReason};
use crate::{
    catalog::MAX_OWNERS,
    init::survey::{Origin, ROW, Reference, Sample, Sampler, SurveyedTable, type_column},
    schema::{ReferentialAction, is_among, words},
    sql::{CastType, all, any, parameter, qualified, sql},
    value::Code,
};

/// A few rows that cross tenants are an app's bugs, and not its design.
const MIN_AGREEING_PERCENT: i64 = 95;

/// Nobody would review a longer one.
const MAX_CONDITION_BYTES: usize = 4096;

pub(super) struct ParentChoice<'a, 'c> {
    pub(super) ownerships: &'c Ownerships<'a>,
    pub(super) sampler: Sampler<'c>,
    pub(super) table: &'a SurveyedTable<'a>,
}

pub(super) type Decision<'a> = (Ownership<'a>, Option<Doubt>);

impl<'a> ParentChoice<'a, '_> {
    /// Among references that every row has.
    pub(super) async fn among_required(&self, references: &[&'a Reference]) -> Decision<'a> {
        let ranked = self.ranked(references);
        let Some((&best, others)) = ranked.split_first() else { return withheld(WithheldReason::NoOwner) };
        if self.ownerships.distance(&best.key.target) >= MAX_OWNERS {
            return withheld(WithheldReason::TooFarFromTenant);
        }
        let mut doubt = None;
        for other in others {
            let agreement = self.agreement(&Ownership::Via(best), &Ownership::Via(other)).await;
            if self.is_parent(best) && !self.is_parent(other) {
                continue;
            }
            let is_alike = other.key.target == best.key.target && self.rank(best) == self.rank(other);
            if !agreement.passes(MIN_AGREEING_PERCENT) || (agreement.is_empty() && is_alike) {
                return several_owners(references);
            }
            doubt = doubt.or(agreement.is_empty().then_some(Doubt::SeveralParents));
        }
        (Ownership::Via(best), doubt)
    }

    /// Whose a row is need not follow from who wrote it: staff write about any tenant, and for all.
    pub(super) fn unless_only_its_author(&self, decision: Decision<'a>) -> Decision<'a> {
        let Ownership::Via(reference) = decision.0 else { return decision };
        let column = &reference.key.columns[0];
        let has = |word: &str| words(column).iter().any(|own| is_among(own, word));
        let is_about_others =
            self.table.info.columns.iter().any(|it| type_column(self.table.info, it).is_some());
        match (self.ownerships.survey.target(reference).info.is_of_users(), has("author creator")) {
            (true, is_author) if has("by") || (is_author && is_about_others) => {
                withheld(WithheldReason::OnlyAuthor(column))
            }
            (true, true) => (decision.0, Some(Doubt::ByAuthor)),
            _ => decision,
        }
    }

    /// For a tenant column with nulls, if optional references give some of those rows a tenant.
    pub(super) async fn beside_own_column(
        &self,
        column: &'a str,
        references: &[&'a Reference],
    ) -> Option<Decision<'a>> {
        let own = references.iter().find(|it| it.key.columns == [column])?;
        let covered = self.coverage(references).await;
        let mut ranked = self.ranked(references);
        ranked.sort_by_key(|reference| reference != own);
        (covered.passing > self.coverage(&[own]).await.passing)
            .then(|| (self.ownerships.by_first_parent(&ranked), None))
    }

    /// Among references that may be null, or that lead to different tables from row to row.
    pub(super) async fn among_optional(&self, references: &[&'a Reference]) -> Decision<'a> {
        let mut always_filled = Vec::new();
        for reference in references.iter().filter(|it| !it.is_polymorphic() && !is_cleared(it)) {
            let filled = self.sampler.filled(self.table.info, &reference.key.columns).await;
            always_filled.extend((!filled.is_empty() && filled.passes(100)).then_some(*reference));
        }
        let ranked = self.ranked(references);
        let Some(&best) = ranked.first() else { return withheld(WithheldReason::NoOwner) };
        let covered = self.coverage(references).await;
        match ranked[..] {
            _ if !covered.passes(100) && best.is_polymorphic() => {
                withheld(WithheldReason::Polymorphic(&best.key.columns[0]))
            }
            _ if !covered.passes(100) && ranked.len() > 1 => several_owners(references),
            _ if self.has_a_tie(&ranked).await => several_owners(references),
            // One reference that is always there gives a `via`, whose rows can be written.
            _ if !always_filled.is_empty() => {
                (self.among_required(&always_filled).await.0, Some(Doubt::MayBeNull))
            }
            [only] if !only.is_polymorphic() => {
                match covered.is_empty() && self.is_parent(only) && !is_cleared(only) {
                    true => (self.among_required(references).await.0, Some(Doubt::MayBeNull)),
                    false => withheld(WithheldReason::Nullable(distinguishing_column(only, references))),
                }
            }
            _ => match self.ownerships.by_first_parent(&ranked) {
                Ownership::Condition { sql, .. } if sql.len() > MAX_CONDITION_BYTES => {
                    several_owners(references)
                }
                ownership => (ownership, None),
            },
        }
    }

    /// How many rows have at least one of these references.
    async fn coverage(&self, references: &[&Reference]) -> Sample {
        let has = |reference: &&Reference| {
            let key = &reference.key;
            let are_filled =
                key.columns.iter().map(|it| sql!("{column} IS NOT NULL", column = qualified(ROW, it)));
            let has_type = key.only_if.iter().filter_map(|(column, code)| {
                let Code::Text(class) = code else { return None };
                Some(sql!(
                    "CAST({column} AS {text}) = {class}",
                    text = CastType::Text,
                    column = qualified(ROW, column),
                    class = parameter(&**class)
                ))
            });
            all(are_filled.chain(has_type))
        };
        let columns = references
            .iter()
            .flat_map(|it| it.key.columns.iter().chain(it.key.only_if.iter().map(|(it, _)| it)));
        self.sampler.scan(self.table.info, columns, any(references.iter().map(has))).await
    }

    async fn has_a_tie(&self, ranked: &[&'a Reference]) -> bool {
        let plain = Vec::from_iter(ranked.iter().copied().filter(|it| !it.is_polymorphic()));
        plain.len() > 1 && self.among_required(&plain).await.0.is_a_question()
    }

    /// Whether a column that holds the tenant in some rows says the same as this way does.
    pub(super) async fn agrees_with(&self, column: &'a str, other: &Ownership<'a>) -> bool {
        self.agreement(&Ownership::Column(column), other).await.passes(MIN_AGREEING_PERCENT)
    }

    /// Among rows that have a tenant in both ways, how many have the same one.
    async fn agreement(&self, one: &Ownership<'a>, other: &Ownership<'a>) -> Sample {
        let tenants = self.ownerships.sampled_tenant(one).zip(self.ownerships.sampled_tenant(other));
        let Some((first, second)) = tenants else { return Sample::default() };
        let columns = [one, other].into_iter().flat_map(|way| match way {
            Ownership::Via(reference) => Vec::from_iter(&reference.key.columns),
            Ownership::Column(name) => {
                Vec::from_iter(self.table.info.column(name).map(|column| &column.name))
            }
            _ => Vec::new(),
        });
        let test = sql!("coalesce({first} = {second}, 1 = 1)", first, second);
        self.sampler.among_filled(self.table.info, columns, test).await
    }

    fn ranked(&self, references: &[&'a Reference]) -> Vec<&'a Reference> {
        let mut ranked = references.to_vec();
        ranked.sort_by_key(|reference| {
            let is_in_key =
                self.table.info.unique_keys.iter().flatten().any(|name| reference.has_column(name));
            let hides_rows = self.ownerships.survey.target(reference).soft_delete.is_some();
            (self.rank(reference), !is_in_key, hides_rows, reference.origin != Origin::Declared)
        });
        ranked
    }

    /// The least is the best. A user comes last, because people move between tenants and their comments do not.
    fn rank(&self, reference: &Reference) -> impl Ord + use<> {
        let target = self.ownerships.survey.target(reference);
        let is_named_plainly = reference.key.columns.iter().any(|column| {
            let own = words(column);
            own.len() <= target.info.words().len() + 1
                && target
                    .info
                    .words()
                    .last()
                    .is_some_and(|last| own.iter().any(|word| last.starts_with(word.as_str())))
        });
        (
            !self.ownerships.is_tenant_table(target.name()),
            self.ownerships.is_unsettled(target.name()),
            !self.ownerships.can_be_written(target.name()),
            target.info.is_of_users() && !self.table.info.is_named_after(target.info),
            self.ownerships.distance(target.name()),
            !self.is_parent(reference),
            !is_named_plainly,
        )
    }

    /// Whether the schema itself says that these rows are parts of the target's.
    fn is_parent(&self, reference: &Reference) -> bool {
        let target = self.ownerships.survey.target(reference).info;
        let is_named_after =
            |it: &Reference| self.table.info.is_named_after(self.ownerships.survey.target(it).info);
        let is_named_after_any =
            self.table.references.iter().any(|it| it.key.target != self.table.name() && is_named_after(it));
        match is_named_after_any {
            true => self.table.info.is_named_after(target),
            false => reference.key.on_delete == ReferentialAction::Cascade,
        }
    }
}

/// Such a reference will be null in some rows, whatever it is now.
fn is_cleared(reference: &Reference) -> bool {
    reference.key.on_delete == ReferentialAction::SetNull
}

fn withheld(reason: WithheldReason<'_>) -> Decision<'_> {
    (Ownership::Withheld(reason), None)
}

fn several_owners<'a>(references: &[&'a Reference]) -> Decision<'a> {
    let mut columns = Vec::from_iter(references.iter().map(|it| distinguishing_column(it, references)));
    columns.dedup();
    withheld(WithheldReason::SeveralOwners(columns))
}

/// The column of this reference that the fewest others have, so that `--owner` can choose the reference by it.
fn distinguishing_column<'a>(reference: &'a Reference, all: &[&Reference]) -> &'a str {
    let sharing = |column: &&String| all.iter().filter(|other| other.has_column(column)).count();
    reference.key.columns.iter().min_by_key(sharing).map_or("", String::as_str)
}
