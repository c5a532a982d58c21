//! The name of the journal's PostgreSQL schema.

use std::fmt;

use serde::Deserialize;

/// The name of the journal's schema. Jobs are in a second schema, with the suffix `_jobs`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct SchemaName(String);

impl Default for SchemaName {
    fn default() -> Self {
        Self("ambit".into())
    }
}

impl TryFrom<String> for SchemaName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        (is_plain && (1..=58).contains(&name.len()) && name != "public")
            .then_some(Self(name))
            .ok_or("name a schema of the journal's own, with up to 58 small letters, digits and `_`")
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl SchemaName {
    pub(super) fn jobs(&self) -> String {
        format!("{self}_jobs")
    }

    pub(super) fn fill(&self, sql: &str) -> String {
        sql.replace("@journal", &format!("\"{self}\""))
            .replace("@jobs", &format!("\"{self}_jobs\""))
            .replace("@channel", &self.0)
    }
}
