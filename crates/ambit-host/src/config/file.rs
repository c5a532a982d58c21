//! A configuration file that has been read, and the judgement of its problems.

use std::{
    io,
    path::{Path, PathBuf},
};

use ambit_core::{Digest, Key, KeyPath, Problem, Severity};
use serde_json::Value;

use super::{
    document::Document,
    include::{self, IncludedFile},
    reader::Reading,
    settings::Settings,
    text::{read_toml_text, syntax_errors},
};
use crate::{
    error::{Finding, SetupError},
    purpose::Purpose,
};

/// A file that is valid TOML. A value that could not be read is left out of the settings, and is reported later
/// along with the file's other mistakes.
pub struct Config {
    pub(crate) file: PathBuf,
    pub(super) document: Document,
    reading: Reading,
    pub(crate) settings: Box<Settings>,
    /// Their entities are in `document` too.
    included: Vec<IncludedFile>,

    has_read_only_flag: bool,
}

impl Config {
    pub fn read(file: &Path) -> Result<Self, SetupError> {
        let text = read_toml_text(file).map_err(|error| match error {
            SetupError::Unreadable { file, cause } if cause.kind() == io::ErrorKind::NotFound => {
                SetupError::NoConfig(file)
            }
            other => other,
        })?;
        Self::parse(&text, file)
    }

    /// `file` names the text in messages, and its folder is where relative paths start.
    pub fn parse(text: &str, file: &Path) -> Result<Self, SetupError> {
        let document = Document::parse(text).map_err(|errors| syntax_errors(file, errors))?;
        let (settings, reading) = Reading::of(&document.tree);
        let included = Vec::new();
        let mut config =
            Self { file: file.into(), document, reading, settings, included, has_read_only_flag: false };
        if config.settings.include.is_empty() {
            return Ok(config);
        }
        let paths = Vec::from_iter(config.included_paths());
        let (included, problems) = include::read_into(&mut config.document, paths.into_iter())?;
        if !problems.is_empty() {
            return Err(SetupError::Mistakes(config.findings(Purpose::Local, problems)));
        }
        let (settings, reading) = Reading::of(&config.document.tree);
        Ok(Self { settings, reading, included, ..config })
    }

    fn included_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.settings.include.iter().map(|path| self.resolve(path))
    }

    /// The first folder that the file includes.
    pub fn included_folder(&self) -> Option<PathBuf> {
        self.included_paths().find(|path| path.is_dir())
    }

    /// The main file, and then each file that it includes.
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.file].into_iter().chain(self.included.iter().map(|file| &file.path))
    }

    /// Every path at which a write could change the configuration.
    #[cfg(feature = "sources")]
    pub(crate) fn own_paths(&self) -> impl Iterator<Item = PathBuf> {
        let links = self.files().skip(1).filter(|file| file.is_symlink()).cloned();
        [self.file.clone()].into_iter().chain(self.included_paths()).chain(links)
    }

    /// Each file with its text as it is now, for a command that edits them.
    pub fn texts(&self) -> Result<Vec<(PathBuf, String)>, SetupError> {
        self.files().map(|file| Ok((file.clone(), read_toml_text(file)?))).collect()
    }

    /// As they were written, without asking the database.
    #[cfg(feature = "database")]
    pub fn database_and_entities(
        &self,
    ) -> Result<(&ambit_data::DatabaseSpec, &indexmap::IndexMap<String, ambit_data::EntitySpec>), SetupError>
    {
        self.judge(Purpose::Local, Vec::new())?;
        let missing = || SetupError::Usage(format!("{} has no `[database]`", self.file.display()));
        Ok((self.settings.database.as_ref().ok_or_else(missing)?, &self.settings.entities))
    }

    /// The file as it is now, with the same flags.
    pub(crate) fn read_again(&self) -> Result<Self, SetupError> {
        Ok(Self::read(&self.file)?.or_read_only(self.has_read_only_flag))
    }

    /// The flag can turn writes off, and never on.
    pub fn or_read_only(self, has_read_only_flag: bool) -> Self {
        Self { has_read_only_flag, ..self }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.settings.read_only || self.has_read_only_flag
    }

    /// Of the values as they were written. Comments and layout do not count.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of_json(self.document.tree.clone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.document.tree.as_object().is_none_or(|tables| tables.is_empty())
    }

    /// The value of a key as it was written, before any variable is read.
    pub(crate) fn written(&self, key: &KeyPath) -> Option<&Value> {
        self.document.get(key)
    }

    /// Takes the values of these keys from `other`.
    pub(crate) fn copy_from(&mut self, other: &Self, keys: &[KeyPath]) {
        keys.iter().for_each(|key| self.document.copy_from(&other.document, key));
        (self.settings, self.reading) = Reading::of(&self.document.tree);
    }

    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder().join(path)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// Adds `later` to the file's own problems. Returns the warnings, or fails with all of them if any is an error.
    pub(crate) fn judge(&self, purpose: Purpose, later: Vec<Problem>) -> Result<Vec<Finding>, SetupError> {
        let own = self.reading.problems().cloned().map(|problem| self.locate(problem, purpose));
        let mut findings: Vec<_> = own.flatten().chain(self.findings(purpose, later)).collect();
        Finding::sort(&mut findings);
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            return Err(SetupError::Mistakes(findings));
        }
        Ok(findings)
    }

    /// Finds the lines of problems that were found in the settings.
    pub(crate) fn findings(&self, purpose: Purpose, problems: Vec<Problem>) -> Vec<Finding> {
        problems
            .into_iter()
            .filter_map(|problem| self.locate(self.reading.in_original(problem)?, purpose))
            .collect()
    }

    /// Whether the file has this key, even if its value could not be read.
    pub(crate) fn mentions(&self, key: &KeyPath) -> bool {
        self.document.has(key)
    }

    /// The keys whose values could not be read.
    #[cfg(any(feature = "sources", feature = "http"))]
    pub(crate) fn unreadable(&self) -> impl Iterator<Item = &KeyPath> {
        self.reading.problems().map(|problem| &problem.at)
    }

    fn locate(&self, Problem { severity, at, message }: Problem, purpose: Purpose) -> Option<Finding> {
        let included = self.included.iter().find(|file| file.defines(&at));
        let (file, document) = included.map_or((&self.file, &self.document), |it| (&it.path, &it.document));
        let (file, line) = (file.display().to_string(), document.line_of(&at));
        (!is_unused(&at, purpose)).then(|| Finding { severity, file, line, key: at.to_string(), message })
    }
}

/// A mistake, such as an unset variable, does not stop a command that has no use for its table.
fn is_unused(at: &KeyPath, purpose: Purpose) -> bool {
    let unused: &[&str] = match purpose {
        Purpose::Local => &["auth", "server", "whatsapp", "models", "agents"],
        Purpose::Running => &["auth", "server", "whatsapp"],
        Purpose::Serving(_) => &[],
    };
    matches!(at.keys().first(), Some(Key::Name(table)) if unused.contains(&table.as_str()))
}
