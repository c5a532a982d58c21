//! Reads another file, such as `ambit.tests.toml`, as strictly as `ambit.toml` and with the same kind of messages.

use std::path::{Path, PathBuf};

use ambit_core::Problem;
use serde::de::DeserializeOwned;

use super::{
    document::Document,
    reader::Reading,
    text::{read_toml_text, syntax_errors},
};
use crate::error::{Finding, SetupError};

pub struct TomlFile<T> {
    pub content: T,
    path: PathBuf,
    document: Document,
}

impl<T: DeserializeOwned + Default> TomlFile<T> {
    pub fn read(path: &Path) -> Result<Self, SetupError> {
        let document =
            Document::parse(&read_toml_text(path)?).map_err(|errors| syntax_errors(path, errors))?;
        let (content, reading) = Reading::of(&document.tree);
        let file = Self { content, path: path.into(), document };
        file.refuse(reading.problems().cloned())?;
        Ok(file)
    }

    /// Fails if there are any problems, and gives each its line.
    pub fn refuse(&self, problems: impl IntoIterator<Item = Problem>) -> Result<(), SetupError> {
        let mut findings =
            Vec::from_iter(problems.into_iter().map(|Problem { severity, at, message }| Finding {
                severity,
                file: self.path.display().to_string(),
                line: self.document.line_of(&at),
                key: at.to_string(),
                message,
            }));
        Finding::sort(&mut findings);
        if findings.is_empty() { Ok(()) } else { Err(SetupError::Mistakes(findings)) }
    }
}
