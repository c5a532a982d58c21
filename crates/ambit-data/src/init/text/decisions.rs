//! All that has been found and decided, and what follows from it for relations and writes.

use std::collections::HashMap;

use ambit_core::text::quoted;
use indexmap::IndexSet;

use crate::{
    config::{Fill, PerTenantSpec},
    init::{
        choices::ResolvedChoices,
        error::InitError,
        meaning::{self, Project},
        ownership::{Advice, Ownership, Ownerships},
        survey::{Origin, Reference, SoftDelete, Survey, SurveyedTable},
    },
    schema::{Column, looks_like_reference},
};

pub(in crate::init) struct Decisions<'a> {
    pub(in crate::init) survey: &'a Survey<'a>,
    pub(in crate::init) ownerships: Ownerships<'a>,
    pub(in crate::init) writable: &'a IndexSet<&'a str>,
    pub(super) per_tenant: Option<&'a PerTenantSpec>,
    pub(super) project: Project,
    /// The entities that the operator has named, by table. Any other is named like its table.
    pub(in crate::init) entity_names: HashMap<&'a str, &'a str>,
}

impl<'a> Decisions<'a> {
    /// The error lists every choice that cannot be followed.
    pub(in crate::init) fn new(
        survey: &'a Survey<'a>,
        ownerships: Ownerships<'a>,
        chosen: &'a ResolvedChoices<'a>,
        project: Project,
    ) -> Result<Self, InitError> {
        InitError::if_any(ownerships.unmet_choices(chosen))?;
        let decisions = Self {
            survey,
            ownerships,
            writable: &chosen.writable,
            per_tenant: chosen.per_tenant.as_ref(),
            project,
            entity_names: HashMap::new(),
        };
        InitError::if_any(chosen.writable.iter().filter_map(|name| {
            Some(format!("--writable {}: {}", quoted(name), decisions.why_read_only(&survey.tables[name])?))
        }))?;
        Ok(decisions)
    }

    pub(in crate::init) fn ownership(&self, table: &SurveyedTable<'_>) -> &Ownership<'a> {
        self.ownerships.of(table.name())
    }

    pub(in crate::init) fn offered(&self) -> impl Iterator<Item = &'a SurveyedTable<'a>> {
        self.survey.tables.values().filter(|table| self.ownership(table).is_offered())
    }

    /// Each table that is not offered, with the reason.
    pub(in crate::init) fn withheld(&self) -> impl Iterator<Item = (&'a str, String)> {
        let usable = self.survey.tables.values().filter_map(|table| match self.ownership(table) {
            Ownership::Withheld(reason) => Some((table.name(), Advice(table.info, reason).to_string())),
            _ => None,
        });
        usable.chain(self.survey.schema.unusable.iter().map(|(name, why)| (name.as_str(), why.clone())))
    }

    pub(super) fn entity_name<'n>(&'n self, table: &'n str) -> &'n str {
        self.entity_names.get(table).unwrap_or(&table)
    }

    /// A reference that only a name hints at becomes a relation if rows bear it out.
    pub(super) fn relations(&self, table: &'a SurveyedTable<'a>) -> impl Iterator<Item = &'a Reference> {
        table.references.iter().filter(move |reference| {
            let is_doubtful = matches!(reference.origin, Origin::Possible(sample) if sample.is_empty());
            self.ownerships.of(&reference.key.target).is_offered()
                && (!is_doubtful || *self.ownership(table) == Ownership::Via(reference))
        })
    }

    /// What Ambit should write into a column of a writable table.
    pub(super) fn fill(&self, table: &SurveyedTable<'_>, column: &Column) -> Option<Fill> {
        let (info, name) = (table.info, &column.name);
        let is_free = !info.generated.contains(name)
            && !info.unique_keys.iter().take(1).flatten().any(|key| key == name)
            && *self.ownership(table) != Ownership::Column(name);
        let keeps_deleted_rows = table.soft_delete.is_some_and(SoftDelete::can_be_set);
        // A trigger on updates leaves a new row without the time.
        let has_trigger = self.survey.schema.is_bookkeeping(&info.name, name);
        match meaning::fill(column).filter(|_| is_free)? {
            Fill::UpdateTime if has_trigger => Some(Fill::CreateTime),
            Fill::Deleter if !keeps_deleted_rows => None,
            fill => (!has_trigger).then_some(fill),
        }
    }

    /// The fields of a writable table, each with the reason if callers should not write it.
    pub(super) fn writable_fields(
        &self,
        table: &'a SurveyedTable<'a>,
    ) -> Vec<(&'a Column, Option<&'static str>)> {
        let fields = table.fields.iter().copied().filter(|column| {
            self.fill(table, column).is_none()
                && *self.ownership(table) != Ownership::Column(&column.name)
                && !table.info.generated.contains(&column.name)
        });
        fields.map(|column| (column, self.why_not_writable(table, column))).collect()
    }

    fn why_not_writable(&self, table: &'a SurveyedTable<'a>, column: &Column) -> Option<&'static str> {
        let (info, name) = (table.info, &column.name);
        let is_foreign = info.foreign_keys.iter().any(|key| key.columns.contains(name));
        let has_relation = self
            .relations(table)
            .any(|it| it.has_column(name) && matches!(it.origin, Origin::Likely(_)) && !it.is_polymorphic());
        if info.primary_key.contains(name) && info.defaulted.contains(name) && !is_foreign {
            Some("the database chooses it")
        } else if table.soft_delete.is_some_and(|soft_delete| soft_delete.column == column) {
            Some("it marks the row as deleted")
        } else if self.ownership(table).is_scoped()
            && !has_relation
            && looks_like_reference(column, info, self.survey.schema)
        {
            Some(
                "it looks like a reference; declare its relation, or list it in `not_references`, and then in `writable`",
            )
        } else {
            None
        }
    }

    fn why_read_only(&self, table: &'a SurveyedTable<'a>) -> Option<String> {
        let ownership = self.ownership(table);
        let is_hidden = |name: &String| {
            *ownership != Ownership::Column(name)
                && table.withheld.iter().any(|(column, _)| column.name == *name)
        };
        Some(match (ownership, table.info.unique_keys.first()) {
            (Ownership::Withheld(reason), _) => {
                format!("the table is withheld: {}", Advice(table.info, reason))
            }
            _ if self.survey.schema.has_tables_per_tenant() && !table.info.is_per_tenant => {
                "only a tenant's own tables can be written".into()
            }
            (Ownership::Shared, _) if self.survey.tenant.is_some() => {
                "every tenant reads a shared table, so none may write it".into()
            }
            _ if !self.ownerships.can_be_written(table.name()) => {
                "its rows find their tenant by a condition, and such rows cannot be written".into()
            }
            _ if table.info.is_view => "a view cannot be written".into(),
            (_, None) => "a write names its row by a key, and this table has none".into(),
            (_, Some(key)) if key.iter().any(is_hidden) => {
                "its key looks like a secret, and a write must name it".into()
            }
            _ if self.writable_fields(table).iter().all(|(_, why_not)| why_not.is_some()) => {
                "it has no column that could be written".into()
            }
            _ => return None,
        })
    }
}
