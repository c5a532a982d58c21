//! Infers the references that no foreign key declares, from names and types, and checks them against rows.

use ambit_core::spelling::folded;

use super::{
    guess::{Guess, Guesser, is_named_like_an_id},
    names::{TableIndex, can_join, only},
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

const TENANT_WORDS: &str = "org organisation organization workspace";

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
    guesser: Guesser<'a>,
}

/// What a column was found to be.
#[derive(Default)]
pub(super) struct Inferred {
    pub(super) references: Vec<Reference>,
    /// Set if the column holds the tenant's key.
    pub(super) tenant: Option<Origin>,
}

impl<'a> Inferrer<'a> {
    pub(super) fn new(
        schema: &'a Schema,
        index: &'a TableIndex<'a>,
        tenant: Option<&'a TenantKey<'a>>,
        sampler: Sampler<'a>,
    ) -> Self {
        Self { schema, index, tenant, sampler, guesser: Guesser::new(schema, index) }
    }

    pub(super) async fn infer(&self, table: &TableInfo, column: &Column) -> Inferred {
        let declared = table.foreign_keys.iter().find(|key| key.columns.contains(&column.name));
        let tenant = self.tenant.filter(|tenant| tenant.is_its_name(&column.name));
        let found = match (declared, tenant) {
            // The tenant's column is often part of a longer key, whose target holds the tenant too.
            (Some(key), Some(tenant)) if key.columns.len() > 1 => {
                return self.tenant_column(table, column, tenant).await;
            }
            (Some(key), _) if self.schema.table(&key.target).is_some() => None,
            (Some(key), _) => self.first_fit(table, column, self.guesser.mirror_of(key, table, column)).await,
            (None, Some(tenant)) => {
                let inferred = self.tenant_column(table, column, tenant).await;
                let is_certain = match inferred.tenant {
                    Some(Origin::Likely(sample)) => sample.passes(100),
                    origin => origin.is_some(),
                };
                let other = self.guesser.beside(table, column).filter(|_| !is_certain);
                match self.first_fit(table, column, other).await {
                    None if inferred.tenant.is_some() => return inferred,
                    None => self.by_value(table, column).await,
                    found => found,
                }
            }
            (None, None) if table.is_view => None,
            (None, None) => {
                if let Some(references) = self.polymorphic(table, column).await {
                    return Inferred { references, tenant: None };
                }
                match self.first_fit(table, column, self.guesser.guesses(table, column)).await {
                    Some(found @ Reference { origin: Origin::Likely(_), .. }) => Some(found),
                    None if let Some(found) = self.as_other_word_for_tenant(table, column).await => {
                        Some(found)
                    }
                    hinted => self.by_value(table, column).await.or(hinted),
                }
            }
        };
        Inferred { references: Vec::from_iter(found), tenant: None }
    }

    /// The first guess that the rows do not contradict.
    async fn first_fit(
        &self,
        table: &TableInfo,
        column: &Column,
        guesses: impl IntoIterator<Item = Guess<'a>>,
    ) -> Option<Reference> {
        for Guess { target, key, is_likely } in guesses {
            let sample = self.sampler.found_in((table, &column.name), (target, &key.name), false).await;
            if sample.passes(MIN_FOUND_PERCENT) {
                let origin = if is_likely { Origin::Likely(sample) } else { Origin::Possible(sample) };
                return Some(reference(column, target, key, origin));
            }
        }
        None
    }

    /// An app that has renamed its tenants keeps both words, as in `teamId` and `organizationId`.
    async fn as_other_word_for_tenant(&self, table: &TableInfo, column: &Column) -> Option<Reference> {
        let (target, key) =
            self.tenant?.key.filter(|(target, key)| target.name != table.name && can_join(column, key))?;
        let noun = folded(&column.name).strip_suffix("id")?.to_owned();
        (is_among(&noun, TENANT_WORDS) && !self.index.has_exactly(&noun)).then_some(())?;
        let sample = self.sampler.found_in((table, &column.name), (target, &key.name), false).await;
        (!sample.is_empty() && sample.passes(100))
            .then(|| reference(column, target, key, Origin::Likely(sample)))
    }

    /// A long random id is in one table only, so it finds that table whatever the column is called.
    async fn by_value(&self, table: &TableInfo, column: &Column) -> Option<Reference> {
        if table.is_view || column.kind != Kind::Text || !is_named_like_an_id(table, column) {
            return None;
        }
        let others = self.schema.tables.iter().filter(|other| !other.is_view && other.name != table.name);
        let keys = others.filter_map(|other| {
            let key = other.single_key().filter(|key| key.kind == Kind::Text && can_join(column, key))?;
            is_any_tables_key(&key.name).then_some((other, key))
        });
        let holders = self.sampler.holders_of_a_value((table, &column.name), &Vec::from_iter(keys)).await;
        let guess = only(holders).map(|(target, key)| Guess { target, key, is_likely: true });
        self.first_fit(table, column, guess).await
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
