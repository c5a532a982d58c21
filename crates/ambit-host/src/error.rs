//! Why a host cannot be set up.

use std::{fmt, io, path::PathBuf};

use ambit_core::{Severity, text::printable};
use ambit_store::{KeyError, StoreError};
use serde::Serialize;

/// Why Ambit cannot start. The text is for the operator.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("there is no {}; `ambit init` writes one, and `--config` names another", .0.display())]
    NoConfig(PathBuf),
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    /// At least one of them is an error.
    #[error("{}", lines(.0))]
    Mistakes(Vec<Finding>),
    #[error("{}", lines(.0))]
    Capabilities(Vec<String>),
    #[error("{0}")]
    Usage(String),
    #[cfg(feature = "database")]
    #[error("cannot read the database {place}: {cause}")]
    Database { place: String, cause: ambit_data::DatabaseError },
    #[error("cannot lock {at}: {cause}")]
    Upstream { at: ambit_core::KeyPath, cause: String },
    #[error("cannot use the journal {place}: {cause}")]
    Journal { place: String, cause: StoreError },
    #[error("cannot use the host key in {source_name}: {cause}")]
    Key { source_name: String, cause: KeyError },
    #[error("the journal's host key is missing; restore {}, or set AMBIT_KEY", .0.display())]
    KeyLost(PathBuf),
}

impl SetupError {
    /// Adds to a list of mistakes. Any other error stays as it is.
    pub(crate) fn with_findings(mut self, more: &[Finding]) -> Self {
        if let Self::Mistakes(findings) = &mut self {
            findings.extend_from_slice(more);
            Finding::sort(findings);
        }
        self
    }
    /// Whether the operator wrote something wrong, as opposed to something being unavailable.
    pub fn is_misconfiguration(&self) -> bool {
        match self {
            Self::NoConfig(_)
            | Self::Unreadable { .. }
            | Self::Mistakes(_)
            | Self::Capabilities(_)
            | Self::Usage(_) => true,
            #[cfg(feature = "database")]
            Self::Database { cause, .. } => !cause.is_transient(),
            Self::Key { cause, .. } => matches!(cause, KeyError::TooShort),
            Self::Upstream { .. } | Self::Journal { .. } | Self::KeyLost(_) => false,
        }
    }
}

fn lines(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

/// A problem in the configuration, with its file and line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub line: usize,
    /// Empty for a mistake of syntax.
    pub key: String,
    pub message: String,
}

impl Finding {
    pub(crate) fn sort(findings: &mut [Self]) {
        findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { severity, file, line, key, message } = self;
        let colon = if key.is_empty() { "" } else { ": " };
        write!(f, "{}:{line}: {severity}: {key}{colon}{}", printable(file), printable(message))
    }
}
