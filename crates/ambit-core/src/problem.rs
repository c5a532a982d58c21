//! Mistakes in a configuration, each tied to the key that holds it.

use std::fmt;

use serde::Serialize;

use crate::text::printable;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Name(String),
    Index(usize),
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl From<usize> for Key {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// A location in the configuration, such as `rules[2].when`. The code that read the file turns it into a line
/// number.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyPath(Vec<Key>);

impl KeyPath {
    pub fn of(key: &str) -> Self {
        Self::default().join(key)
    }

    pub fn join(&self, key: impl Into<Key>) -> Self {
        Self(self.0.iter().cloned().chain([key.into()]).collect())
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, keys)| Self(keys.to_vec()))
    }

    pub fn keys(&self) -> &[Key] {
        &self.0
    }

    pub fn error(&self, message: impl fmt::Display) -> Problem {
        Problem { severity: Severity::Error, at: self.clone(), message: message.to_string() }
    }

    pub fn warning(&self, message: impl fmt::Display) -> Problem {
        Problem { severity: Severity::Warning, ..self.error(message) }
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, key)| match key {
            Key::Name(name) if position == 0 => write!(f, "{}", printable(name)),
            Key::Name(name) => write!(f, ".{}", printable(name)),
            Key::Index(index) => write!(f, "[{index}]"),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Ambit refuses to start.
    Error,
    /// Ambit starts, and `ambit check` says so.
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub at: KeyPath,
    pub message: String,
}

impl Problem {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
