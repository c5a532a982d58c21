//! A tool's id, and the name that models call it by.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};

use crate::text::quoted;

const MAX_NAME_BYTES: usize = 64;

/// A tool's identity, such as `catalog.lookup@1`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolId {
    id: Arc<str>,
    name: Arc<str>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0} is not a tool id: write dotted snake_case words of up to {MAX_NAME_BYTES} characters in all, \
     then `@` and a version from 1, as in `catalog.lookup@1`"
)]
pub struct InvalidToolId(String);

impl ToolId {
    pub fn as_str(&self) -> &str {
        &self.id
    }

    /// The form that every model provider accepts: `catalog_lookup`.
    pub fn name(&self) -> &str {
        &self.name
    }
    /// The id of a tool that a client has named. Such a name may also contain capitals and hyphens.
    pub fn external(name: &str) -> Option<Self> {
        Self::try_from(format!("{name}@1")).ok()
    }
}

impl FromStr for ToolId {
    type Err = InvalidToolId;

    fn from_str(id: &str) -> Result<Self, InvalidToolId> {
        match id.contains(|letter: char| letter.is_ascii_uppercase() || letter == '-') {
            true => Err(InvalidToolId(quoted(id))),
            false => id.to_owned().try_into(),
        }
    }
}

/// Parses a stored id, which may be one from [`ToolId::external`].
impl TryFrom<String> for ToolId {
    type Error = InvalidToolId;

    fn try_from(id: String) -> Result<Self, InvalidToolId> {
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphabetic())
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let is_version = |version: &str| !version.starts_with(['0', '+']) && version.parse::<u32>().is_ok();
        match id.split_once('@') {
            Some((path, version))
                if path.len() <= MAX_NAME_BYTES && path.split('.').all(is_word) && is_version(version) =>
            {
                Ok(Self { name: path.replace('.', "_").into(), id: id.into() })
            }
            _ => Err(InvalidToolId(quoted(&id))),
        }
    }
}

impl fmt::Display for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.id)
    }
}

impl Serialize for ToolId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.id)
    }
}
