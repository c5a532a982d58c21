//! Follows dropped, renamed and new tables.

use ambit_core::text::{quoted, quoted_list};

use super::{
    columns::EntityUpdate,
    edit::EditedFile,
    existing::{ConfigFile, Existing, Matched, table_name},
};
use crate::{
    execute::Database,
    init::{
        choices::{Choices, ResolvedChoices},
        error::InitError,
        meaning::Project,
        ownership::{self, Ownership},
        proposal::record,
        record::InitRecord,
        survey::{SampleFailures, Sampler, Survey, SurveyedTable},
        text::{Decisions, file_name},
    },
    schema::mentions,
};

pub struct Update {
    /// The new text of each file that changes, or that is new.
    pub files: Vec<ConfigFile>,
    /// What the operator should look at, or must edit by hand.
    pub notes: Vec<String>,
    pub record: InitRecord,
}

impl Update {
    /// The choices apply to tables that have no entity yet.
    pub async fn new(
        database: &dyn Database,
        existing: &Existing<'_>,
        choices: &Choices,
    ) -> Result<Self, InitError> {
        let schema = database.schema().await?;
        let choices =
            Choices { tenant: choices.tenant.clone().or_else(|| existing.tenant_flag()), ..choices.clone() };
        if choices.tenant.is_none() && !existing.may_lack_tenants && !schema.has_tables_per_tenant() {
            return Err(InitError::choice(
                "no entity has a tenant column; add `--tenant` or `--no-tenant`".into(),
            ));
        }
        let chosen = ResolvedChoices::resolve(&choices, &schema)?;
        let project = Project::read(choices.project.as_deref())?;
        let matched = Matched::new(existing, &schema);
        let entity_names = matched.entity_names();
        let named = chosen.owners.keys().chain(&chosen.shared).chain(&chosen.writable);
        InitError::if_any(named.filter(|table| entity_names.contains_key(*table)).map(|table| {
            format!("{} has an entity already, which `--update` leaves to you; edit the file", quoted(table))
        }))?;

        let sampler = Sampler { database, failures: &SampleFailures::default() };
        let mut survey = Survey::take(&schema, chosen.tenant.as_ref(), sampler).await;
        matched.add_declared_owners(&mut survey);
        matched.withhold_hidden_names(&mut survey);
        let settled = matched.settled(&survey, &chosen);
        let ownerships = ownership::resolve(&survey, &chosen, settled, sampler).await;
        let notes = ownerships.risky_sharing(&chosen).into_iter().chain(sampler.failures.warning()).collect();
        let mut decisions = Decisions::new(&survey, ownerships, &chosen, project)?;
        decisions.entity_names = entity_names;

        let files = existing
            .files
            .iter()
            .map(EditedFile::parse)
            .collect::<Result<_, _>>()
            .map_err(InitError::choice)?;
        let is_new = |table: &&SurveyedTable<'_>| !decisions.entity_names.contains_key(table.name());
        let (clashing, added): (Vec<_>, Vec<_>) = decisions
            .offered()
            .filter(is_new)
            .partition(|table| existing.entities.contains_key(table.name()));
        InitError::if_any(clashing.iter().map(|table| {
            format!(
                "the new table {} has the name of an entity for another table; rename that entity",
                quoted(table.name())
            )
        }))?;
        let mut editor = Editor { matched: &matched, decisions: &decisions, added, files, notes };
        editor.update_entities();
        editor.add_entities().map_err(InitError::choice)?;
        editor.note_what_is_not_offered();

        let files =
            editor.files.into_iter().map(EditedFile::finish).filter(|file| !existing.files.contains(file));
        Ok(Self { files: files.collect(), notes: editor.notes, record: record(&decisions, &choices) })
    }
}

struct Editor<'a> {
    matched: &'a Matched<'a>,
    decisions: &'a Decisions<'a>,
    /// The tables that get an entity.
    added: Vec<&'a SurveyedTable<'a>>,
    files: Vec<EditedFile>,
    notes: Vec<String>,
}

impl Editor<'_> {
    fn update_entities(&mut self) {
        let Self { matched, decisions, added, files, notes } = self;
        for (name, spec) in matched.existing.entities {
            let Some(table) = matched.table_of(name) else {
                // An entity that finds its tenant through this one would make the whole file invalid.
                let is_an_owner = matched.existing.entities.iter().any(|(other, spec)| {
                    matched.table_of(other).is_some()
                        && spec.owner_relation().is_some_and(|it| it.to == *name)
                });
                files.iter_mut().filter(|_| !is_an_owner).for_each(|file| file.remove_entity(name));
                continue;
            };
            let Some(mut edited) = files.iter_mut().find_map(|file| file.entity(name)) else { continue };
            if !table.name.eq_ignore_ascii_case(table_name(name, spec)) {
                edited.set("table", &table.name);
            }
            let table = &decisions.survey.tables[table.name.as_str()];
            let mut update = EntityUpdate { name, spec, table, matched, decisions, edited, notes };
            update.remove_what_is_gone();
            update.add_what_is_new(|entity| added.iter().any(|table| table.name() == entity));
        }
    }

    fn add_entities(&mut self) -> Result<(), String> {
        let existing = self.matched.existing;
        for table in &self.added {
            let path = existing.folder.as_ref().map(|folder| folder.join(file_name(table.name())));
            let position = match path.map(|path| (self.files.iter().position(|file| file.path == path), path))
            {
                None => 0,
                Some((Some(position), _)) => position,
                Some((None, path)) => {
                    self.files.push(EditedFile::parse(&ConfigFile { path, text: String::new() })?);
                    self.files.len() - 1
                }
            };
            self.files[position].appended +=
                &format!("\n{}", self.decisions.entity_text(table).unwrap_or_default());

            let is_restricted = |entity: &&&str| !existing.entities[**entity].access.is_empty();
            let others =
                table.references.iter().filter(|it| *self.decisions.ownership(table) != Ownership::Via(it));
            if let Some(entity) =
                others.filter_map(|it| self.decisions.entity_names.get(&*it.key.target)).find(is_restricted)
            {
                let (name, entity) = (table.name(), quoted(entity));
                self.notes.push(format!(
                    "{name}: it refers to {entity}, whose `access` does not cover it. It may need its own."
                ));
            }
        }
        self.notes.extend(self.decisions.review(&self.added));
        Ok(())
    }

    fn note_what_is_not_offered(&mut self) {
        let Existing { files, record, .. } = self.matched.existing;
        let tables = self.decisions.survey.tables.values();
        let Some(record) = record else {
            let is_mentioned = |name: &str| files.iter().any(|file| mentions(&file.text, name));
            let unmentioned = tables.flat_map(|table| match self.decisions.ownership(table).is_offered() {
                true => Vec::from_iter(
                    table
                        .info
                        .column_names()
                        .filter(|it| !is_mentioned(it))
                        .map(|it| format!("{}.{it}", table.name())),
                ),
                false => Vec::from_iter((!is_mentioned(table.name())).then(|| table.name().into())),
            });
            let unmentioned = quoted_list(unmentioned);
            self.notes.extend((!unmentioned.is_empty()).then(|| {
                format!("Nothing says whether these are new or were left out on purpose, so they stay out: {unmentioned}.")
            }));
            return;
        };
        let is_new = |name: &str| {
            let table = self.decisions.survey.tables.get(name);
            table.is_some_and(|it| self.matched.known_columns(it.info).is_none())
                && !record.withheld.iter().any(|it| it == name)
        };
        let withheld = self.decisions.withheld().filter(|(name, _)| is_new(name));
        self.notes.extend(withheld.map(|(name, why)| {
            let held_back = self.matched.why_held_back(self.decisions.survey.tables[name].info);
            let why = held_back.map_or(why, |why| format!("{why}; to add it, use `--owner {name}.COLUMN`"));
            format!("Withheld: {name}: {why}.")
        }));
    }
}
