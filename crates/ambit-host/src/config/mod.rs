//! Reading `ambit.toml`, so that every mistake is reported at once, each with its line.

mod document;
mod interpolate;
mod reader;
mod schema;
#[cfg(feature = "sources")]
mod secrets;

use std::{
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use ambit_core::{AgentName, Key, KeyPath, Problem, Severity, policy::RuleSpec, text::printable};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::schema::json_schema;
use self::{document::Document, reader::Reading};
use crate::{Purpose, SetupError, journal::StoreSpec, writes::ApprovalSpec};

/// Parsed, TOML can take a hundred times its size.
const MAX_TOML_BYTES: u64 = 4 * 1024 * 1024;
#[cfg(any(feature = "database", feature = "sources"))]
pub(crate) const MAX_JSON_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) read_only: bool,
    pub(crate) approvals: ApprovalSpec,
    pub(crate) store: StoreSpec,
    #[cfg(feature = "database")]
    pub(crate) database: Option<ambit_data::DatabaseSpec>,
    #[cfg(feature = "database")]
    pub(crate) entities: IndexMap<String, ambit_data::EntitySpec>,
    #[cfg(feature = "database")]
    pub(crate) operations: IndexMap<String, ambit_data::OperationSpec>,
    #[cfg(feature = "database")]
    pub(crate) contract: Option<ambit_data::contract::ContractSpec>,
    #[cfg(feature = "sources")]
    pub(crate) files: IndexMap<String, ambit_tools::FilesSpec>,
    #[cfg(feature = "sources")]
    pub(crate) commands: IndexMap<String, ambit_tools::CommandSpec>,
    #[cfg(feature = "sources")]
    pub(crate) http: IndexMap<String, ambit_tools::ApiSpec>,
    #[cfg(feature = "sources")]
    pub(crate) mcp: IndexMap<String, ambit_tools::UpstreamSpec>,
    /// Further texts that no source may give back.
    #[cfg(feature = "sources")]
    pub(crate) secrets: Vec<String>,
    #[cfg(feature = "http")]
    pub(crate) server: ambit_server::http::ServerSpec,
    #[cfg(feature = "http")]
    pub(crate) auth: ambit_server::auth::AuthSpec,
    #[cfg(feature = "http")]
    pub(crate) whatsapp: Option<ambit_server::http::WhatsAppSpec>,
    pub(crate) rules: Vec<RuleSpec>,
    pub(crate) models: IndexMap<String, ambit_models::ModelSpec>,
    pub(crate) agents: IndexMap<AgentName, ambit_engine::AgentSpec>,
}

/// A file that is TOML. Whatever in it could not be read is left out, and is reported with the rest.
pub struct Config {
    pub(crate) file: PathBuf,
    document: Document,
    reading: Reading,
    pub(crate) settings: Settings,
}

/// A problem, and where the operator finds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub line: usize,
    /// Empty for a mistake of syntax.
    pub key: String,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { severity, file, line, key, message } = self;
        let colon = if key.is_empty() { "" } else { ": " };
        write!(f, "{}:{line}: {severity}: {key}{colon}{}", printable(file), printable(message))
    }
}

impl Config {
    pub fn read(file: &Path) -> Result<Self, SetupError> {
        let bytes = read_bounded(file, MAX_TOML_BYTES).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => SetupError::NoConfig(file.into()),
            _ => SetupError::Unreadable { file: file.into(), cause },
        })?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let line =
                text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER).filter(|&c| c == '\n').count();
            return Err(syntax_errors(
                file,
                vec![(line + 1, "this is not UTF-8; save the file as UTF-8".into())],
            ));
        }
        Self::parse(&text, file)
    }

    /// `file` names the text in messages, and its folder is where relative paths start.
    pub fn parse(text: &str, file: &Path) -> Result<Self, SetupError> {
        let document =
            Document::parse(&text.replace("\r\n", "\n")).map_err(|errors| syntax_errors(file, errors))?;
        let (settings, reading) = Reading::of(&document.tree);
        Ok(Self { file: file.into(), document, reading, settings })
    }

    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder().join(path)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// The warnings among the file's own problems and these, or else all of them.
    pub(crate) fn judge(&self, purpose: Purpose, later: Vec<Problem>) -> Result<Vec<Finding>, SetupError> {
        let later = later.into_iter().filter_map(|problem| self.reading.in_original(problem));
        let problems = self.reading.problems().cloned().chain(later);
        let relevant = problems.filter(|problem| !is_unused(&problem.at, purpose));
        let mut findings: Vec<_> = relevant.map(|problem| self.locate(problem)).collect();
        findings.sort_by_key(|finding| finding.line);
        match findings.iter().any(|finding| finding.severity == Severity::Error) {
            true => Err(SetupError::Mistakes(findings)),
            false => Ok(findings),
        }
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

    fn locate(&self, Problem { severity, at, message }: Problem) -> Finding {
        let (file, line) = (self.file.display().to_string(), self.document.line_of(&at));
        Finding { severity, file, line, key: at.to_string(), message }
    }
}

/// A command is not held up by a secret that is not set, or any other mistake, in tables that it does not use.
fn is_unused(at: &KeyPath, purpose: Purpose) -> bool {
    let unused: &[&str] = match purpose {
        Purpose::Local => &["auth", "server", "whatsapp", "models", "agents"],
        Purpose::Running => &["auth", "server", "whatsapp"],
        Purpose::Serving(_) => &[],
    };
    matches!(at.keys().first(), Some(Key::Name(table)) if unused.contains(&table.as_str()))
}

pub(crate) fn read_bounded(file: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if fs::File::open(file)?.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!("such a file holds at most {max_bytes} bytes")));
    }
    Ok(bytes)
}

fn syntax_errors(file: &Path, errors: Vec<(usize, String)>) -> SetupError {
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
