//! Places tables that a tenant's rows refer to: users, through their memberships, and one-to-one details.

use super::{
    conditions::Referrer,
    model::{Basis, Ownership, Ownerships},
};
use crate::schema::Language;
use crate::{
    init::survey::{Origin, Reference, Sampler, SurveyedTable},
    schema::{Column, TableInfo, is_among, singulars, words},
    value::Kind,
};

const MEMBER_WORDS: &str = "collaborator member membership seat staff teammate";
/// Besides `users` and the like, these hold people if a membership table says so.
const OTHER_PEOPLE_WORDS: &str = "account agent identity login principal";
const ROLE_WORDS: &str = "admin owner permission permissions role roles";
const CURRENT_STATUSES: &str = "accepted active approved confirmed enabled joined member";
const OTHER_STATUSES: &str =
    "declined deleted inactive invited left pending rejected removed requested revoked";
const DETAIL_WORDS: &str = "config configuration data detail meta metadata option preference setting";
const MIN_REFERRED_PERCENT: i64 = 80;

/// How clearly a table lists a tenant's members. Later variants are clearer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clarity {
    /// It lists the members of something within the tenant, such as an inbox.
    OfAPart,
    Likely,
    Named,
}

impl<'a> Ownerships<'a> {
    pub(super) async fn by_membership(
        &self,
        users: &'a SurveyedTable<'a>,
        sampler: Sampler<'_>,
    ) -> Option<Ownership<'a>> {
        if !users.info.is_of_users() && !users.info.ends_in(OTHER_PEOPLE_WORDS) {
            return None;
        }
        // `profiles` has the key of `auth.users`, so the members of one are those of the other.
        let mirrored = users.references.iter().filter(|it| it.key.columns == users.info.primary_key);
        let keys =
            mirrored.map(|it| (it.key.target.as_str(), Some(&it.key.columns))).chain([(users.name(), None)]);
        let referrers = Vec::from_iter(keys.flat_map(|(target, own_key)| {
            let referring =
                self.survey.referring_to(target).filter(|(table, _)| self.of(table.name()).has_one_tenant());
            referring.map(move |(table, reference)| {
                (table, reference, own_key.unwrap_or(&reference.key.target_columns))
            })
        }));
        let clarity = |table, reference| self.clarity(table, reference, users.info);
        let clearest =
            referrers.iter().filter_map(|(table, reference, _)| clarity(table, reference)).max()?;
        let lists_members = |table: &'a SurveyedTable<'a>, reference: &'a Reference| {
            // Many apps give the owner of a tenant no membership.
            let is_owner = self.is_tenant_table(table.name()) && names_a(reference, "owner user");
            is_owner || clarity(table, reference) == Some(clearest)
        };
        let mut memberships = Vec::new();
        for &(table, reference, key) in
            referrers.iter().filter(|(table, reference, _)| lists_members(table, reference))
        {
            let mut tests = Vec::new();
            for column in table.info.columns.iter().filter(|_| !self.is_tenant_table(table.name())) {
                tests.extend(
                    is_current(column, self.survey.language)
                        .or(has_a_current_status(table.info, column, sampler).await),
                );
            }
            memberships.push(Referrer { table, columns: &reference.key.columns, key, tests });
        }
        Some(self.by_referrers(&memberships, Basis::Memberships))
    }

    fn clarity(
        &self,
        table: &SurveyedTable<'_>,
        reference: &Reference,
        users: &TableInfo,
    ) -> Option<Clarity> {
        let user_nouns = last_nouns(users) + " member user";
        // Prisma's implicit join tables have the columns `A` and `B`.
        let is_the_member = names_a(reference, &user_nouns) || table.info.columns.len() == 2;
        if !is_the_member || reference.is_polymorphic() || matches!(reference.origin, Origin::Possible(_)) {
            return None;
        }
        let tenant_nouns = self.survey.tenant.as_ref()?.nouns();
        let own_words = table.info.words();
        let joined = own_words.concat();
        let mentions = |nouns: &str| {
            table.info.ends_in(nouns) || nouns.split_whitespace().any(|noun| joined.contains(noun))
        };
        let is_of_members = table.info.ends_in(MEMBER_WORDS);
        let joins_both = mentions(&tenant_nouns)
            && mentions(&user_nouns)
            && (table.info.ends_in(&tenant_nouns) || table.info.ends_in(&user_nouns));
        let Ownership::Column(tenant) = self.of(table.name()) else {
            return is_of_members.then_some(Clarity::OfAPart);
        };
        let has_role = table.info.ends_in(ROLE_WORDS)
            || table.info.column_names().flat_map(words).any(|word| is_among(&word, ROLE_WORDS));
        let is_one_for_each = table.info.is_unique(&[tenant, &reference.key.columns[0]]);
        if joins_both || (is_of_members && (own_words.len() == 1 || mentions(&tenant_nouns))) {
            Some(Clarity::Named)
        } else {
            (is_of_members || (has_role && (is_one_for_each || mentions(&user_nouns))))
                .then_some(Clarity::Likely)
        }
    }

    /// A table such as `team_settings`, each of whose rows one row of a tenant refers to.
    pub(super) async fn by_one_to_one(
        &self,
        table: &'a SurveyedTable<'a>,
        sampler: Sampler<'_>,
    ) -> Option<Ownership<'a>> {
        let referring = Vec::from_iter(self.survey.referring_to(table.name()));
        let is_its_holder = |(holder, reference): &(&SurveyedTable<'_>, &Reference)| {
            let [column] = &reference.key.columns[..] else { return false };
            // If the table has references of its own, it may be the parent, as `invoices` is of `refunds`.
            let is_a_detail = table.references.is_empty()
                || table.info.is_named_after(holder.info)
                || table.info.ends_in(DETAIL_WORDS);
            is_a_detail
                && reference.origin == Origin::Declared
                && holder.info.is_unique(&[column])
                && holder.info.primary_key != reference.key.columns
                && self.of(holder.name()).has_one_tenant()
        };
        if table.info.is_of_users() || referring.is_empty() || !referring.iter().all(is_its_holder) {
            return None;
        }
        if let [(holder, Reference { key, .. })] = &referring[..] {
            let referred =
                sampler.found_in((table.info, &key.target_columns[0]), (holder.info, &key.columns[0]), false);
            referred.await.passes(MIN_REFERRED_PERCENT).then_some(())?;
        }
        let holders = Vec::from_iter(referring.into_iter().map(|(table, Reference { key, .. })| Referrer {
            table,
            columns: &key.columns,
            key: &key.target_columns,
            tests: Vec::new(),
        }));
        Some(self.by_referrers(&holders, Basis::OneToOne))
    }
}

fn last_nouns(table: &TableInfo) -> String {
    table.words().last().map(|last| singulars(last).join(" ")).unwrap_or_default()
}

/// Whether the reference is named for one of these nouns alone, as `user_id` is and `invited_by_user_id` is not.
fn names_a(reference: &Reference, nouns: &str) -> bool {
    let [column] = &reference.key.columns[..] else { return false };
    let mut words = words(column);
    words.retain(|word| !is_among(word, "auth fk id uuid"));
    words.iter().all(|word| is_among(word.trim_end_matches("id"), nouns)) && !words.is_empty()
}

/// The test that keeps out invitations and former members, if this column marks them. Anyone can invite a stranger.
fn is_current(column: &Column, language: &Language) -> Option<String> {
    let test = match (column.kind, words(&column.name).concat().trim_start_matches("is")) {
        (Kind::Boolean, "accepted" | "active" | "approved" | "confirmed") => "IS TRUE",
        (Kind::Boolean, "pending" | "revoked") => "IS NOT TRUE",
        (Kind::Timestamp, "revokedat" | "leftat") if column.nullable => "IS NULL",
        _ => return None,
    };
    Some(format!("{} {test}", language.written_name(&column.name)))
}

/// The same for a column such as `status`. Unless rows show the word for a member, it can only rule out the usual others.
async fn has_a_current_status(table: &TableInfo, column: &Column, sampler: Sampler<'_>) -> Option<String> {
    if column.kind != Kind::Text
        || !words(&column.name).last().is_some_and(|last| is_among(last, "state status"))
    {
        return None;
    }
    let mut current = sampler.distinct_starts(table, &column.name).await;
    current.retain(|status| is_among(&status.to_lowercase(), CURRENT_STATUSES));
    let listed = |statuses: Vec<&str>| format!("('{}')", statuses.join("', '"));
    let language = sampler.database.language();
    let name = language.written_name(&column.name);
    Some(match current.is_empty() {
        true => {
            let text = (language.cast_type)("text")?.to_lowercase();
            format!("lower(CAST({name} AS {text})) NOT IN {}", listed(OTHER_STATUSES.split(' ').collect()))
        }
        false => format!("{name} IN {}", listed(current.iter().map(String::as_str).collect())),
    })
}
