//! Infers the references that no foreign key declares, from names and types, and checks them against rows.

use std::collections::HashMap;

use ambit_core::spelling::folded;

use super::{
    names::{TableIndex, can_join},
    samples::{Sample, Sampler},
    tenant::TenantKey,
};
use crate::{
    schema::{Column, ForeignKey, ReferentialAction, Schema, TableInfo, is_among, is_any_tables_key, words},
    value::{Code, Kind},
};

/// Apps without foreign keys have orphans, so a reference need not lead somewhere in every row.
const MIN_FOUND_PERCENT: i64 = 80;
/// The operator has vouched for the tenant's name, so it takes more to rule that out.
const MIN_TENANT_PERCENT: i64 = 50;

const USER_ROLES: &str =
    "approver assignee assignedto author createdby creator editor owner reviewer updatedby";
/// With one of these words, the id is another system's.
const EXTERNAL_WORDS: &str = "apple aws discord ext external facebook github gitlab google hubspot legacy old paddle \
    paypal provider remote salesforce shopify slack stripe twilio upstream";

#[derive(Debug, Clone, PartialEq)]
pub(in crate::init) struct Reference {
    pub(in crate::init) key: ForeignKey,
    pub(in crate::init) origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::init) enum Origin {
    Declared,
    /// The column is named after its target.
    Likely(Sample),
    /// The name only hints at the target, so this gives no row a tenant unless the operator says so.
    Possible(Sample),
}

impl Reference {
    pub(in crate::init) fn is_polymorphic(&self) -> bool {
        !self.key.only_if.is_empty()
    }

    pub(in crate::init) fn has_column(&self, name: &str) -> bool {
        self.key.columns.iter().any(|column| column == name)
    }
}

pub(super) struct Inferrer<'a> {
    schema: &'a Schema,
    index: &'a TableIndex<'a>,
    tenant: Option<&'a TenantKey<'a>>,
    sampler: Sampler<'a>,
    /// For each name that has a foreign key somewhere, what it refers to. `None` if that differs between tables.
    declared: HashMap<String, Option<(&'a str, &'a str)>>,
}

/// What a column was found to be.
#[derive(Default)]
pub(super) struct Inferred {
    pub(super) references: Vec<Reference>,
    /// Set if the column holds the tenant's key.
    pub(super) tenant: Option<Origin>,
}

struct Guess<'a> {
    target: &'a TableInfo,
    key: &'a Column,
    origin: fn(Sample) -> Origin,
}

impl<'a> Inferrer<'a> {
    pub(super) fn new(
        schema: &'a Schema,
        index: &'a TableIndex<'a>,
        tenant: Option<&'a TenantKey<'a>>,
        sampler: Sampler<'a>,
    ) -> Self {
        let mut declared = HashMap::new();
        for key in schema.tables.iter().flat_map(|table| &table.foreign_keys) {
            if let ([here], [there]) = (&key.columns[..], &key.target_columns[..]) {
                let target = Some((key.target.as_str(), there.as_str()));
                let known = declared.entry(folded(here)).or_insert(target);
                *known = target.filter(|_| *known == target);
            }
        }
        Self { schema, index, tenant, sampler, declared }
    }

    pub(super) async fn infer(&self, table: &TableInfo, column: &Column) -> Inferred {
        let declared = table.foreign_keys.iter().find(|key| key.columns.contains(&column.name));
        let tenant = self.tenant.filter(|tenant| tenant.is_its_name(&column.name));
        let guess = match (declared, tenant) {
            // The tenant's column is often part of a longer key, whose target holds the tenant too.
            (Some(key), Some(tenant)) if key.columns.len() > 1 || tenant.key.is_none() => {
                return self.tenant_column(table, column, tenant).await;
            }
            (Some(key), _) if self.schema.table(&key.target).is_some() => None,
            (Some(_), _) => self.hidden_users(table, column),
            (None, Some(tenant)) => return self.tenant_column(table, column, tenant).await,
            (None, None) if table.is_view => None,
            (None, None) => match self.polymorphic(table, column).await {
                Some(references) => return Inferred { references, tenant: None },
                None => self.guess(table, column),
            },
        };
        let Some(Guess { target, key, origin }) = guess else { return Inferred::default() };
        let sample = self.sampler.found_in((table, &column.name), (target, &key.name), false).await;
        let reference =
            sample.passes(MIN_FOUND_PERCENT).then(|| reference(column, target, key, origin(sample)));
        Inferred { references: Vec::from_iter(reference), tenant: None }
    }

    async fn tenant_column(&self, table: &TableInfo, column: &Column, tenant: &TenantKey<'_>) -> Inferred {
        let Some((target, key)) = tenant.key.filter(|_| !tenant.is_its_table(&table.name)) else {
            let tenant = tenant.key.is_none().then_some(Origin::Declared);
            return Inferred { references: Vec::new(), tenant };
        };
        let is_joinable = can_join(column, key);
        let sample = self.sampler.found_in((table, &column.name), (target, &key.name), !is_joinable).await;
        if !sample.passes(MIN_TENANT_PERCENT) || (sample.is_empty() && !is_joinable) {
            return Inferred::default();
        }
        let origin = Origin::Likely(sample);
        let is_relation = is_joinable && target.is_unique(&[&key.name]);
        let references = Vec::from_iter(is_relation.then(|| reference(column, target, key, origin)));
        Inferred { references, tenant: Some(origin) }
    }

    /// A foreign key to Supabase's `auth.users`, which Ambit's role may not read, is one to `profiles` too.
    fn hidden_users(&self, table: &TableInfo, column: &Column) -> Option<Guess<'a>> {
        let hidden = table.foreign_keys.iter().find(|key| key.columns.contains(&column.name))?;
        let target = self.index.users(table).filter(|users| users.name != table.name)?;
        let key = target.single_key().filter(|key| can_join(column, key))?;
        let is_mirror = |own: &ForeignKey| own.target == hidden.target && own.columns == [key.name.clone()];
        target.foreign_keys.iter().any(is_mirror).then_some(Guess { target, key, origin: Origin::Likely })
    }

    /// One reference for each table that the column's type column names. `None` if it has none that names tables.
    async fn polymorphic(&self, table: &TableInfo, column: &Column) -> Option<Vec<Reference>> {
        let type_column = type_column(table, column)?;
        let types = self.sampler.distinct_starts(table, &type_column.name).await;
        let references = Vec::from_iter(types.iter().filter_map(|class| {
            // Rails writes `Channel::Email`, and Laravel `App\Models\User`.
            let class_words = words(class.rsplit('\\').next()?);
            let last = words(class.rsplit([':', '\\']).next()?);
            let target =
                [class_words, last].iter().find_map(|noun| self.index.exactly(&noun.concat(), table))?;
            let key = target.single_key().filter(|key| can_join(column, key))?;
            let mut found = reference(column, target, key, Origin::Likely(Sample::default()));
            found.key.only_if.push((type_column.name.clone(), Code::Text(class.clone())));
            Some(found)
        }));
        // With no rows, `sender_id` beside `sender_type` is still no plain reference.
        (types.is_empty() || !references.is_empty()).then_some(references)
    }

    fn guess(&self, table: &TableInfo, column: &Column) -> Option<Guess<'a>> {
        let index = self.index;
        let words = words(&column.name);
        if is_any_tables_key(&column.name) || words.iter().any(|word| is_among(word, EXTERNAL_WORDS)) {
            return None;
        }
        let whole = words.concat();
        let (stem, suffix) = match &words[..] {
            [only] => (only.strip_suffix("id").unwrap_or_default().to_owned(), "id"),
            [stem @ .., last] => (stem.concat(), last.as_str()),
            [] => return None,
        };
        let to = |target: Option<&'a TableInfo>, origin: fn(Sample) -> Origin| {
            let target = target.filter(|target| target.name != table.name)?;
            let named = [&column.name, suffix].into_iter().filter_map(|name| target.column(name));
            let key = named.chain(target.single_key().filter(|_| is_any_tables_key(suffix)));
            let key = key.filter(|key| target.is_unique(&[&key.name])).find(|key| can_join(column, key))?;
            Some(Guess { target, key, origin })
        };
        let to_key = |target: Option<&'a TableInfo>| {
            let key = target?.single_key().filter(|key| can_join(column, key))?;
            Some(Guess { target: target?, key, origin: Origin::Possible })
        };
        // `sku`, `email` and `name` are keys in one table, and plain values in the next.
        let by_name = if is_any_tables_key(suffix) { Origin::Likely } else { Origin::Possible };
        let role = if is_any_tables_key(suffix) { &stem } else { &whole };
        let as_elsewhere = || {
            let (target, key) = (*self.declared.get(&whole)?)?;
            let target = self.schema.table(target).filter(|target| target.name != table.name)?;
            let key = target.column(key).filter(|key| can_join(column, key))?;
            let is_vague = is_among(role, USER_ROLES) || is_among(role, "parent source target item object");
            Some(Guess { target, key, origin: if is_vague { Origin::Possible } else { by_name } })
        };
        let after_a_role = || {
            let nouns =
                (1..words.len().saturating_sub(1)).map(|start| words[start..words.len() - 1].concat());
            nouns.filter_map(|noun| index.exactly(&noun, table)).next()
        };
        let own = self.schema.table(&table.name);
        let is_own_key = table.primary_key == [column.name.clone()];
        let exactly = index.exactly(&stem, table);
        // In `ai_answers`, `document_id` could mean `documents` or `ai_documents`. A table such as `team_users` only
        // joins others, and has a column of this name itself.
        let beside = index
            .beside(&stem, table)
            .filter(|other| exactly.is_none() || other.column(&column.name).is_none());
        let prefixed = index.with_any_prefix(&stem).filter(|_| !is_own_key && !index.has_exactly(&stem));
        let keyed = index.keyed_by(&column.name, table);
        // A table such as `user_settings` has `user_id` as its key, and is not what that name refers to.
        let keyed = keyed
            .filter(|it| !is_own_key && words.len() > 1 && exactly.is_none_or(|named| named.name == it.name));

        to(keyed, Origin::Likely)
            .or_else(|| to(exactly.filter(|_| beside.is_none()), by_name))
            .or_else(|| as_elsewhere().filter(|_| !is_own_key))
            .or_else(|| to(exactly, Origin::Possible))
            .or_else(|| to(beside, by_name))
            .or_else(|| to(index.users(table).filter(|_| stem == "user"), by_name))
            .or_else(|| to(prefixed, if index.are_all_prefixed() { by_name } else { Origin::Possible }))
            .or_else(|| to_key(after_a_role().filter(|_| is_any_tables_key(suffix))))
            .or_else(|| to_key(own.filter(|_| role == "parent")))
            .or_else(|| to_key(index.users(table).filter(|_| is_among(role, USER_ROLES))))
            .or_else(|| to_key(index.exactly(&whole, table).filter(|target| target.name != table.name)))
    }
}

/// The `sender_type` that goes with `sender_id`.
pub(in crate::init) fn type_column<'t>(table: &'t TableInfo, column: &Column) -> Option<&'t Column> {
    let name = format!("{}type", folded(&column.name).strip_suffix("id")?);
    table
        .columns
        .iter()
        .find(|other| other.kind == Kind::Text && name != "type" && folded(&other.name) == name)
}

fn reference(column: &Column, target: &TableInfo, key: &Column, origin: Origin) -> Reference {
    let key = ForeignKey {
        columns: vec![column.name.clone()],
        target: target.name.clone(),
        target_columns: vec![key.name.clone()],
        on_delete: ReferentialAction::Restrict,
        on_update: ReferentialAction::Restrict,
        only_if: Vec::new(),
    };
    Reference { key, origin }
}
