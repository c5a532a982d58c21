//! What a process loads the configuration for, which decides the parts of it that matter.

use ambit_core::text::quoted;
use ambit_server::observe::variable;

use crate::error::SetupError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// One trusted caller, and no agent. The profile, `[server]` and `[auth]` are ignored.
    Local,
    /// The same, with agents.
    Running,
    Serving(Profile),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Development,
    Production,
}

impl Profile {
    /// The one that is named, or else the one in `AMBIT_PROFILE`.
    pub fn choose(named: Option<&str>) -> Result<Self, SetupError> {
        match named.map(Into::into).or_else(|| variable("AMBIT_PROFILE")).as_deref().map(str::trim) {
            None | Some("development") => Ok(Self::Development),
            Some("production") => Ok(Self::Production),
            Some(other) => Err(SetupError::Usage(format!(
                "the profile is `development` or `production`, not {}",
                quoted(other)
            ))),
        }
    }
}
