//! `ambit init --update`: shows what migrations have changed, and applies it once the operator agrees.

use std::{fs, path::Path};

use ambit_data::init::{Choices, ConfigFile, Existing, InitRecord, Update};
use ambit_host::{Extras, Purpose, TomlFile};
use serde::Serialize;
use similar::TextDiff;

use super::{ask, files};
use crate::{
    commands::context::Context,
    failure::Failure,
    output::{self, Output},
};

pub(super) struct UpdateCommand {
    pub(super) choices: Choices,
    pub(super) no_tenant: bool,
    pub(super) force: bool,
}

#[derive(Serialize)]
struct Report {
    /// A unified diff. It is empty if nothing changes.
    diff: String,
    notes: Vec<String>,
    applied: bool,
}

impl UpdateCommand {
    pub(super) async fn run(mut self, context: &Context) -> Result<(), Failure> {
        let config = context.read_config()?;
        let (database, entities) = config.database_and_entities()?;
        let texts = Vec::from_iter(config.texts()?.into_iter().map(|(path, text)| ConfigFile { path, text }));
        let record_file = files::record(&context.config);
        let record = record_file.exists().then(|| TomlFile::<InitRecord>::read(&record_file)).transpose()?;
        let record = record.map(|file| file.content);

        let typed_project =
            self.choices.project.as_ref().map(|it| files::as_seen_from(&context.config, it)).transpose()?;
        let project = typed_project
            .map(|it| it.display().to_string())
            .or(record.as_ref().and_then(|it| it.project.clone()));
        self.choices.project = project.as_ref().map(|project| config.resolve(project));
        let existing = Existing {
            files: &texts,
            folder: config.included_folder(),
            entities,
            may_lack_tenants: self.no_tenant || record.is_some(),
            record,
        };
        let update =
            async { Update::new(&*database.open(&config.resolve(""))?, &existing, &self.choices).await };
        let mut update = update.await.map_err(|error| Failure::of_init(error, &database.url))?;
        update.record.project = project;

        let before = |path: &Path| texts.iter().find(|old| old.path == path).map_or("", |old| &old.text);
        let diff = update
            .files
            .iter()
            .map(|file| unified_diff(&file.path, before(&file.path), &file.text))
            .collect();
        let mut report = Report { diff, notes: update.notes, applied: false };
        let say = |text: &str| context.output.show(&text, |text| (*text).into());
        if context.output == Output::Text && !(report.diff.is_empty() && report.notes.is_empty()) {
            say(&describe(&report))?;
        }
        let is_unchanged = update.files.is_empty();
        let may_ask = !is_unchanged && context.output == Output::Text && ask::is_possible();
        report.applied = self.force || (may_ask && ask::whether("Apply this?")?);
        if report.applied {
            update.files.iter().try_for_each(|file| match file.text.trim() {
                "" if file.path.parent() == existing.folder.as_deref() => {
                    fs::remove_file(&file.path).map_err(|cause| Failure::cannot_write(&file.path, &cause))
                }
                _ => files::write(&file.path, &file.text),
            })?;
        }
        if (report.applied || is_unchanged) && existing.record.as_ref() != Some(&update.record) {
            files::write(&record_file, &update.record.to_toml())?;
        }
        if report.applied || is_unchanged {
            // A rule or an example may name what is gone.
            context.read_config()?.assemble(Purpose::Local, &Extras::default()).await?.deny_mismatches()?;
        }
        match context.output {
            Output::Json => Ok(output::print_json(&report)?),
            Output::Text if is_unchanged => say("The configuration is up to date."),
            Output::Text if report.applied => say("Applied. Run `ambit check`."),
            Output::Text => say("Nothing was changed. `ambit init --update --yes` applies this."),
        }
    }
}

fn unified_diff(path: &Path, before: &str, after: &str) -> String {
    let [before, after] = [before, after].map(|text| text.replace("\r\n", "\n"));
    let name = path.display().to_string();
    TextDiff::from_lines(&before, &after).unified_diff().context_radius(2).header(&name, &name).to_string()
}

fn describe(Report { diff, notes, .. }: &Report) -> String {
    notes.iter().fold(diff.clone(), |text, note| format!("{text}note: {note}\n"))
}
