//! Tries the ways to a tenant in order: the table's own column, a required reference, a membership or a one-to-one
//! reference to it, and last an optional reference. Each table that is placed may place others.

use std::collections::{HashMap, HashSet};

use super::{
    model::{Doubt, Ownership, Ownerships, WithheldReason},
    parent::{Decision, ParentChoice},
};
use crate::{
    init::{
        choices::ResolvedChoices,
        survey::{Origin, Reference, Sampler, Survey, SurveyedTable, can_join, is_internal, only},
    },
    schema::{is_among, words},
};

/// `users.current_team_id` says where someone is looking, and not whose they are.
const POINTER_WORDS: &str =
    "active current default home last latest personal preferred previous primary selected";

/// `settled` has the tables that the operator's file already decides.
pub(in crate::init) async fn resolve<'a>(
    survey: &'a Survey<'a>,
    chosen: &ResolvedChoices<'a>,
    settled: HashMap<&'a str, Ownership<'a>>,
    sampler: Sampler<'_>,
) -> Ownerships<'a> {
    let ownerships = Ownerships { survey, decided: settled, doubts: HashMap::new() };
    let mut resolver = Resolver { ownerships, chosen, sampler, partly_filled: HashMap::new() };
    for table in Vec::from_iter(resolver.ownerships.open()) {
        resolver.place_by_own_column(table).await;
    }
    while resolver.follow(Ways::Required).await
        || resolver.place_partly_filled(Ways::Required)
        || resolver.place_referred().await
        || resolver.follow(Ways::All).await
        || resolver.place_partly_filled(Ways::All)
    {}
    resolver.ownerships.explain_withheld();
    resolver.ownerships
}

struct Resolver<'a, 'c> {
    ownerships: Ownerships<'a>,
    chosen: &'c ResolvedChoices<'a>,
    sampler: Sampler<'c>,
    /// Tables whose tenant column is null in some rows. A required reference would give those rows a tenant too.
    partly_filled: HashMap<&'a str, &'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ways {
    Required,
    All,
}

impl<'a> Resolver<'a, '_> {
    fn place(&mut self, table: &'a str, ownership: Ownership<'a>, doubt: Option<Doubt>) {
        self.ownerships.decided.insert(table, ownership);
        self.ownerships.doubts.extend(doubt.map(|doubt| (table, doubt)));
    }

    fn settled_without_a_key(&self, table: &SurveyedTable<'_>) -> Option<Ownership<'a>> {
        let survey = self.ownerships.survey;
        Some(match survey.tenant {
            _ if table.fields.is_empty() => Ownership::Withheld(WithheldReason::OnlySecrets),
            _ if table.info.is_per_tenant && is_internal(table.info) => {
                Ownership::Withheld(WithheldReason::Internal)
            }
            _ if table.info.is_per_tenant => Ownership::WholeTable,
            _ if self.chosen.shared.contains(table.name()) => Ownership::Shared,
            Some(_) => return None,
            None if survey.schema.has_tables_per_tenant() => Ownership::Withheld(WithheldReason::NoOwner),
            None => Ownership::Shared,
        })
    }

    async fn place_by_own_column(&mut self, table: &'a SurveyedTable<'a>) {
        let name = table.name();
        let survey = self.ownerships.survey;
        if let Some(ownership) = self.settled_without_a_key(table) {
            return self.place(name, ownership, None);
        }
        let Some(tenant) = &survey.tenant else { return };
        if let Some(&owner) = self.chosen.owners.get(name) {
            let refers_to_tenant = |it: &Reference| it.has_column(owner) && tenant.is_its_key(&it.key);
            let has_reference = table.references.iter().any(|it| it.has_column(owner));
            if table.tenant_columns.contains_key(owner)
                || (tenant.is_its_name(owner) && !has_reference)
                || table.references.iter().any(|it| refers_to_tenant(it) && !it.is_polymorphic())
                || self.may_hold_the_tenant(table, owner).await
            {
                self.place(name, Ownership::Column(owner), None);
            }
            return;
        }
        if let Some((_, key)) = tenant.key.filter(|_| tenant.is_its_table(name)) {
            return self.place(name, Ownership::Column(&key.name), None);
        }
        let columns =
            Vec::from_iter(table.tenant_columns.keys().copied().filter(|column| !is_pointer(column)));
        let usual = only(columns.iter().copied().filter(|column| {
            tenant.is_its_name(column) || is_among(&column.to_lowercase(), &tenant.nouns())
        }));
        let required = || only(columns.iter().copied().filter(|column| table.info.requires(column)));
        let Some(column) = usual.or_else(required).or_else(|| only(columns.iter().copied())) else {
            if !columns.is_empty() {
                self.place(name, Ownership::Withheld(WithheldReason::SeveralOwners(columns)), None);
            }
            return;
        };
        if table.info.requires(column) || self.sampler.filled(table.info, &[column.into()]).await.passes(100)
        {
            // Only the usual name makes an optional column the owner. `payee_id` is one more optional reference.
            // So is `target_team_id` one more required one, which must agree with the table's parent.
            let is_plain =
                table.references.iter().any(|it| it.has_column(column) && tenant.is_its_key(&it.key));
            if usual.is_some() || (table.info.requires(column) && !is_plain) {
                self.place(name, Ownership::Column(column), None);
            }
        } else if usual.is_some() {
            self.partly_filled.insert(name, column);
        }
    }

    /// For a column that the operator has named, and that has an unusual name.
    async fn may_hold_the_tenant(&self, table: &SurveyedTable<'_>, name: &str) -> bool {
        let key = self.ownerships.survey.tenant.as_ref().and_then(|tenant| tenant.key);
        let Some((column, (tenants, key))) = table.unresolved_ids().find(|it| it.name == name).zip(key)
        else {
            return false;
        };
        can_join(column, key)
            && self
                .sampler
                .found_in((table.info, &column.name), (tenants, &key.name), false)
                .await
                .passes(100)
    }

    /// `tried` are the ways that have been followed. A table that has others waits for them.
    fn place_partly_filled(&mut self, tried: Ways) -> bool {
        let has_other_ways = |table: &'a SurveyedTable<'a>, column| {
            self.ways(table, Ways::All)
                .any(|it| !it.has_column(column) && self.may_reach_a_tenant(it, table, Ways::All))
        };
        let open =
            self.ownerships.open().filter_map(|table| Some((table, *self.partly_filled.get(table.name())?)));
        let open = open.filter(|(table, column)| tried == Ways::All || !has_other_ways(table, column));
        let open = Vec::from_iter(open.map(|(table, column)| (table.name(), column)));
        for (table, column) in &open {
            self.place(table, Ownership::Column(column), Some(Doubt::HasNulls));
        }
        !open.is_empty()
    }

    async fn place_referred(&mut self) -> bool {
        let open =
            Vec::from_iter(self.ownerships.open().filter(|it| !self.chosen.owners.contains_key(it.name())));
        let before = self.ownerships.decided.len();
        for table in open {
            let found = match self.ownerships.by_membership(table, self.sampler).await {
                None => self.ownerships.by_one_to_one(table, self.sampler).await,
                found => found,
            };
            self.ownerships.decided.extend(found.map(|ownership| (table.name(), ownership)));
        }
        self.ownerships.decided.len() > before
    }

    /// Places the tables whose possible parents are all placed. It returns whether there were any.
    async fn follow(&mut self, ways: Ways) -> bool {
        let is_placed = |reference: &&Reference| self.ownerships.decided.contains_key(&*reference.key.target);
        let candidates = self.ownerships.open().map(|table| {
            let leading = self.ways(table, ways).filter(|it| self.may_reach_a_tenant(it, table, ways));
            (table, Vec::from_iter(leading))
        });
        let mut candidates = Vec::from_iter(candidates.filter(|(_, leading)| leading.iter().any(is_placed)));
        // If tables wait for each other, those go first that wait for no required parent.
        let awaited = |(table, leading): &(&SurveyedTable<'_>, Vec<&Reference>)| {
            leading.iter().filter(|it| !is_placed(it)).map(|it| table.requires(it)).max()
        };
        let least = candidates.iter().map(awaited).min();
        candidates.retain(|candidate| Some(awaited(candidate)) == least);
        candidates.iter_mut().for_each(|(_, leading)| leading.retain(is_placed));

        for (table, references) in &candidates {
            let (ownership, doubt) = self.decide(table, references, ways).await;
            self.place(table.name(), ownership, doubt);
        }
        !candidates.is_empty()
    }

    async fn decide(
        &self,
        table: &'a SurveyedTable<'a>,
        references: &[&'a Reference],
        ways: Ways,
    ) -> Decision<'a> {
        let choice = ParentChoice { ownerships: &self.ownerships, sampler: self.sampler, table };
        let own_column = self.partly_filled.get(table.name()).copied();
        let with_nulls = |column| (Ownership::Column(column), Some(Doubt::HasNulls));
        let decision = match (ways, own_column) {
            (Ways::All, Some(column)) => {
                choice.beside_own_column(column, references).await.unwrap_or(with_nulls(column))
            }
            (Ways::All, None) => choice.among_optional(references).await,
            // Only `--owner` makes such a reference a required one.
            _ if references[0].is_polymorphic() => (self.ownerships.by_first_parent(references), None),
            _ => choice.among_required(references).await,
        };
        let is_chosen = self.chosen.owners.contains_key(table.name());
        let (ownership, doubt) = if is_chosen { decision } else { choice.unless_only_its_author(decision) };
        if let Some(column) = own_column
            && !(ownership.is_scoped() && choice.agrees_with(column, &ownership).await)
        {
            return with_nulls(column);
        }
        // A reference to the tenant itself is a column that holds it.
        let is_it =
            |column: &&&str| matches!(ownership, Ownership::Via(reference) if reference.has_column(column));
        (
            table
                .tenant_columns
                .keys()
                .find(is_it)
                .map_or(ownership.clone(), |column| Ownership::Column(column)),
            doubt,
        )
    }

    /// The references that may give a table its tenant.
    fn ways(
        &self,
        table: &'a SurveyedTable<'a>,
        ways: Ways,
    ) -> impl Iterator<Item = &'a Reference> + use<'a> {
        let owner = self.chosen.owners.get(table.name()).copied();
        table.references.iter().filter(move |reference| match owner {
            Some(owner) => reference.has_column(owner),
            None if matches!(reference.origin, Origin::Possible(_)) => false,
            None if table.requires(reference) => !table.info.is_of_users() || !is_optional_pointer(reference),
            None => ways == Ways::All && !is_optional_pointer(reference),
        })
    }

    /// Whether the target has a tenant, or could get one by a way that does not lead back to `from`.
    fn may_reach_a_tenant(&self, reference: &'a Reference, from: &SurveyedTable<'a>, ways: Ways) -> bool {
        let mut seen = HashSet::from([from.name()]);
        let mut next = vec![reference];
        while let Some(reference) = next.pop() {
            let target = self.ownerships.survey.target(reference);
            match self.ownerships.decided.get(target.name()) {
                Some(ownership) if ownership.has_one_tenant() => return true,
                None if seen.insert(target.name()) => next.extend(self.ways(target, ways)),
                _ => {}
            }
        }
        false
    }
}

fn is_pointer(column: &str) -> bool {
    words(column).first().is_some_and(|first| is_among(first, POINTER_WORDS))
}

/// `last_project_id` and `updated_by` say nothing about whose a row is.
fn is_optional_pointer(reference: &Reference) -> bool {
    reference.key.columns.iter().any(|column| is_pointer(column) || words(column).contains(&"by".into()))
}
