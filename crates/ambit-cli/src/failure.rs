//! The ways in which a command can fail.

use std::{fmt::Display, io, path::Path};

use ambit_core::{Error, RequestId};
use ambit_data::{DatabaseUrl, init::InitError};
use ambit_engine::{LifecycleError, Refusal, new_request_id};
use ambit_host::{ServeError, SetupError};

pub(crate) enum Failure {
    /// A call or lookup was refused, or failed.
    Refused(Error, RequestId),
    Setup(SetupError),
    Usage(String),
    Failed(String),
    /// The command has already printed what is wrong.
    Reported,
    /// The call or run waits for a person, and the command has already printed that.
    Waiting,
}

impl Failure {
    pub(crate) fn cannot_write(file: &Path, cause: &io::Error) -> Self {
        Self::Failed(format!("cannot write {}: {cause}", file.display()))
    }
    pub(crate) fn of_init(error: InitError, url: &DatabaseUrl) -> Self {
        let place =
            if let DatabaseUrl::Sqlite(file) = url { file.display().to_string() } else { url.to_string() };
        match error {
            InitError::Database(cause) => SetupError::Database { place, cause }.into(),
            InitError::Choices(_) => Self::usage(error),
        }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.error, refusal.request_id)
    }
}

/// Logs the error's cause, because the error did not come through the engine, which would have logged it.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if let Some(cause) = error.cause() {
            tracing::error!(cause);
        }
        Self::Refused(error, new_request_id())
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        Self::Setup(error)
    }
}

impl From<ServeError> for Failure {
    fn from(error: ServeError) -> Self {
        if error.is_misconfiguration() { Self::usage(error) } else { Self::Failed(error.to_string()) }
    }
}

impl From<LifecycleError> for Failure {
    fn from(error: LifecycleError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
