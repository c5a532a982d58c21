//! A configuration file that has been read, and the judgement of its problems.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use ambit_core::{Digest, Key, KeyPath, Problem, Severity};
use serde_json::Value;

use super::{document::Document, reader::Reading, settings::Settings};
use crate::{
    error::{Finding, SetupError},
    purpose::Purpose,
};

/// Parsed TOML can take a hundred times the size of its text.
const MAX_TOML_BYTES: u64 = 4 * 1024 * 1024;
#[cfg(any(feature = "database", feature = "sources"))]
pub(crate) const MAX_JSON_BYTES: u64 = 16 * 1024 * 1024;

/// A file that is valid TOML. A value that could not be read is left out of the settings, and is reported later
/// along with the file's other mistakes.
pub struct Config {
    pub(crate) file: PathBuf,
    pub(super) document: Document,
    reading: Reading,
    pub(crate) settings: Box<Settings>,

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
        Ok(Self { file: file.into(), document, reading, settings, has_read_only_flag: false })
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

    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder().join(path)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// Adds `later` to the file's own problems. Returns the warnings, or fails with all of them if any is an error.
    pub(crate) fn judge(&self, purpose: Purpose, later: Vec<Problem>) -> Result<Vec<Finding>, SetupError> {
        let own = self.reading.problems().cloned().map(|problem| self.locate(problem, purpose));
        let mut findings: Vec<_> = own.flatten().chain(self.findings(purpose, later)).collect();
        findings.sort_by_key(|finding| finding.line);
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
        let file = self.file.display().to_string();
        let line = self.document.line_of(&at);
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

pub(super) fn read_toml_text(file: &Path) -> Result<String, SetupError> {
    let bytes = read_bounded(file, MAX_TOML_BYTES)
        .map_err(|cause| SetupError::Unreadable { file: file.into(), cause })?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line =
            text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER).filter(|&c| c == '\n').count();
        return Err(syntax_errors(
            file,
            vec![(line + 1, "this is not UTF-8; save the file as UTF-8".into())],
        ));
    }
    Ok(text.into())
}

pub(crate) fn read_bounded(file: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if fs::File::open(file)?.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!("such a file holds at most {max_bytes} bytes")));
    }
    Ok(bytes)
}

pub(super) fn syntax_errors(file: &Path, errors: Vec<(usize, String)>) -> SetupError {
    let file = file.display().to_string();
    let finding = |(line, message)| Finding {
        severity: Severity::Error,
        file: file.clone(),
        line,
        key: String::new(),
        message,
    };
    SetupError::Mistakes(errors.into_iter().map(finding).collect())
}
