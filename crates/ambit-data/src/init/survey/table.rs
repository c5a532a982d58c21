//! Gathers what is known about each table.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use indexmap::IndexMap;

use super::{
    columns,
    guess::is_named_like_an_id,
    names::TableIndex,
    references::{Inferred, Inferrer, Origin, Reference},
    samples::Sampler,
    soft_delete::SoftDelete,
    tenant::TenantKey,
};
use crate::schema::Language;
use crate::{
    init::choices::TenantFlag,
    schema::{Column, Definitions, Schema, TableInfo},
    value::{Cell, Kind, TimeUnit},
};

const TABLES_AT_ONCE: usize = 4;

pub(in crate::init) struct Survey<'a> {
    pub(in crate::init) schema: &'a Schema,
    pub(in crate::init) language: &'static Language,
    /// `None` if there are no tenants.
    pub(in crate::init) tenant: Option<TenantKey<'a>>,
    pub(in crate::init) tables: IndexMap<&'a str, SurveyedTable<'a>>,
}

pub(in crate::init) struct SurveyedTable<'a> {
    pub(in crate::init) info: &'a TableInfo,
    /// To the tables that Ambit can read.
    pub(in crate::init) references: Vec<Reference>,
    /// The columns that hold the tenant's key.
    pub(in crate::init) tenant_columns: IndexMap<&'a str, Origin>,
    /// The columns that are safe to offer.
    pub(in crate::init) fields: Vec<&'a Column>,
    /// The others, each with the reason.
    pub(in crate::init) withheld: Vec<(&'a Column, &'static str)>,
    pub(in crate::init) soft_delete: Option<SoftDelete<'a>>,
    /// A column that seems to mark deleted rows, in a way that is not clear.
    pub(in crate::init) unclear_soft_delete: Option<&'a Column>,
    /// Timestamp columns that hold a count since 1970, as Prisma's do on SQLite. `None` for one that has no value yet.
    pub(in crate::init) unix_times: IndexMap<&'a str, Option<TimeUnit>>,
    pub(in crate::init) definitions: Definitions,
}

impl<'a> Survey<'a> {
    pub(in crate::init) async fn take(
        schema: &'a Schema,
        flag: Option<&TenantFlag<'a>>,
        sampler: Sampler<'_>,
    ) -> Self {
        let index = TableIndex::of(schema);
        let tenant = flag.map(|flag| TenantKey::find(flag, schema, &index));
        let inferrer = Inferrer::new(schema, &index, tenant.as_ref(), sampler);
        let surveys =
            Vec::from_iter(schema.tables.iter().map(|table| SurveyedTable::of(table, &inferrer, sampler)));
        let tables: Vec<_> = stream::iter(surveys).buffered(TABLES_AT_ONCE).collect().await;
        let tables = tables.into_iter().map(|table| (table.name(), table)).collect();
        let mut survey = Self { schema, language: sampler.database.language(), tenant, tables };
        let names = HashSet::<&str>::from_iter(survey.tables.keys().copied());
        for table in survey.tables.values_mut() {
            table.references.retain(|reference| names.contains(reference.key.target.as_str()));
        }
        survey.spread_tenant_key();
        survey.spread_time_unit();
        survey
    }

    /// An empty column will hold what the app's other times hold, if those are all numbers.
    fn spread_time_unit(&mut self) {
        let is_text = |table: &SurveyedTable<'_>| {
            let mut times =
                table.info.columns.iter().filter(|it| it.kind == Kind::Timestamp && !table.info.is_view);
            times.any(|column| !table.unix_times.contains_key(column.name.as_str()))
        };
        let unit_of = |table: &SurveyedTable<'_>| table.unix_times.values().find_map(|unit| *unit);
        let of_all = self.tables.values().find_map(unit_of).filter(|_| !self.tables.values().any(is_text));
        for table in self.tables.values_mut().filter(|table| !is_text(table)) {
            let unit = unit_of(table).or(of_all);
            table.unix_times.values_mut().for_each(|own| *own = own.or(unit));
        }
    }

    /// A column holds the tenant's key if it refers to one that does.
    fn spread_tenant_key(&mut self) {
        if let Some((table, key)) = self.tenant.as_ref().and_then(|tenant| tenant.key) {
            self.tables[table.name.as_str()].tenant_columns.insert(&key.name, Origin::Declared);
        }
        loop {
            let found = Vec::from_iter(self.tables.values().flat_map(|table| self.new_tenant_columns(table)));
            if found.is_empty() {
                return;
            }
            for (table, column, origin) in found {
                self.tables[table].tenant_columns.insert(column, origin);
            }
        }
    }

    fn new_tenant_columns(&self, table: &SurveyedTable<'a>) -> Vec<(&'a str, &'a str, Origin)> {
        let is_certain = |it: &&Reference| !it.is_polymorphic() && !matches!(it.origin, Origin::Possible(_));
        let of_reference = |reference: &Reference| {
            let held = &self.target(reference).tenant_columns;
            let (here, _) = reference.key.pairs().find(|(here, there)| {
                let known = table.tenant_columns.get(here);
                held.contains_key(there)
                    && known.is_none_or(|known| {
                        *known != Origin::Declared && reference.origin == Origin::Declared
                    })
            })?;
            Some((table.name(), table.info.column(here)?.name.as_str(), reference.origin))
        };
        table.references.iter().filter(is_certain).filter_map(of_reference).collect()
    }

    pub(in crate::init) fn target(&self, reference: &Reference) -> &SurveyedTable<'a> {
        &self.tables[reference.key.target.as_str()]
    }

    pub(in crate::init) fn referring_to(
        &self,
        name: &str,
    ) -> impl Iterator<Item = (&SurveyedTable<'a>, &Reference)> {
        let all = self.tables.values().flat_map(|table| table.references.iter().map(move |it| (table, it)));
        all.filter(move |(_, reference)| reference.key.target == name)
    }
}

impl<'a> SurveyedTable<'a> {
    async fn of(info: &'a TableInfo, inferrer: &Inferrer<'_>, sampler: Sampler<'_>) -> Self {
        let declared =
            info.foreign_keys.iter().map(|key| Reference { key: key.clone(), origin: Origin::Declared });
        let soft_delete = SoftDelete::of(info, sampler).await;
        let mut table = Self {
            info,
            references: declared.collect(),
            tenant_columns: IndexMap::new(),
            fields: Vec::new(),
            withheld: Vec::new(),
            unix_times: IndexMap::new(),
            soft_delete: soft_delete.unwrap_or_default(),
            unclear_soft_delete: soft_delete.err(),
            definitions: sampler.database.definitions(&info.sql_name).await.unwrap_or_default(),
        };
        for column in &info.columns {
            let Inferred { references, tenant } = inferrer.infer(info, column).await;
            let is_new = |it: &Reference| !info.foreign_keys.iter().any(|key| key.has_same_columns(&it.key));
            table.references.extend(references.into_iter().filter(is_new));
            table.tenant_columns.extend(tenant.map(|origin| (column.name.as_str(), origin)));
            if column.kind == Kind::Timestamp && column.native.is_none() && !info.is_view {
                match sampler.example(info, &column.name).await {
                    Some(Cell::Integer(count)) => {
                        table.unix_times.insert(&column.name, Some(TimeUnit::likely_of(count)))
                    }
                    None => table.unix_times.insert(&column.name, None),
                    Some(_) => None,
                };
            }
            match columns::why_withheld(column, info, sampler).await {
                Some(why) => table.withheld.push((column, why)),
                None => table.fields.push(column),
            }
        }
        table
    }

    pub(in crate::init) fn name(&self) -> &'a str {
        &self.info.name
    }

    /// The columns that are named like ids, and for which no target was found.
    pub(in crate::init) fn unresolved_ids(&self) -> impl Iterator<Item = &'a Column> {
        self.info.columns.iter().filter(|column| {
            is_named_like_an_id(self.info, column)
                && !self.info.foreign_keys.iter().any(|key| key.columns.contains(&column.name))
                && !self.references.iter().any(|it| it.has_column(&column.name))
        })
    }

    pub(in crate::init) fn requires(&self, reference: &Reference) -> bool {
        !reference.is_polymorphic() && reference.key.columns.iter().all(|column| self.info.requires(column))
    }
}
