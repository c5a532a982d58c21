use std::{io, path::PathBuf};

use ambit_store::{KeyError, StoreError};

use crate::Finding;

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
