//! What a call would do, as approvers and dry runs are shown it.

use std::collections::BTreeSet;

use ambit_core::{Audience, Resource, Role, tool::Risk};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

type Fields = Map<String, Value>;

/// What a tool reports about a call that it has not made.
#[derive(Debug, Clone)]
pub struct PreviewedCall {
    pub preview: Preview,
    /// Fields of a row that only some approvers may see.
    pub restricted: Vec<RestrictedField>,
    /// Identifies the state that was previewed. The tool gets it back with the approved call, and nobody else sees it.
    pub state: Value,
}

impl From<Preview> for PreviewedCall {
    fn from(preview: Preview) -> Self {
        Self { preview, restricted: Vec::new(), state: Value::Null }
    }
}

/// Its JSON has no tag, so a stored preview is recognized by its members.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Preview {
    Row(RowPreview),
    File {
        path: String,
        change: FileChange,
        diff: String,
    },
    HttpRequest(HttpRequestPreview),
    Command {
        argv: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stdin: Option<String>,
    },
    McpCall {
        server: String,
        tool: String,
        arguments: Value,
    },
    NamedOperation {
        does: String,
        arguments: Value,
        /// How many rows its statement would change, if reading alone can tell.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rows: Option<u64>,
    },
    /// For a tool that gives no preview of its own.
    Arguments {
        arguments: Value,
    },
    /// From a tool that a program has written in Rust.
    Custom(Value),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowPreview {
    pub operation: RowOperation,
    /// The delete only marks the row, and can be undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub soft: bool,
    /// The update undoes a soft delete.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restores: bool,
    pub entity: Resource,
    /// The row's name for people, if its entity has a `title`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Fields>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Fields>,
    /// Some value in `before` is cut short. A value in `after` never is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Fields>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cascade: Option<Vec<CascadedRows>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowOperation {
    Create,
    Update,
    Delete,
}

impl RowOperation {
    pub const ALL: [Self; 3] = [Self::Create, Self::Update, Self::Delete];
    /// A create or an update can be undone, and a delete cannot.
    pub fn risk(self) -> Risk {
        if self == Self::Delete { Risk::R4 } else { Risk::R3 }
    }
}

/// Other rows that a write would delete or change through a foreign key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CascadedRows {
    /// `None` for a table that callers are not offered.
    pub entity: Option<Resource>,
    pub operation: RowOperation,
    pub rows: usize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Create,
    Replace,
    Remove,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpRequestPreview {
    pub method: String,
    pub url: String,
    pub headers: Fields,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub body: Option<Value>,
}

/// A JSON body of `null` is a body too.
fn even_if_null<'de, D: serde::Deserializer<'de>>(body: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(body).map(Some)
}

/// It is stored with the preview, so that hiding it needs no tool.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RestrictedField {
    pub name: String,
    pub roles: Audience,
}

impl Default for Preview {
    fn default() -> Self {
        Self::Custom(Value::Null)
    }
}

impl Preview {
    /// Removes the fields that these roles may not see, and returns how many it removed.
    pub(crate) fn hide(&mut self, restricted: &[RestrictedField], roles: &BTreeSet<Role>) -> usize {
        let hidden = hidden_names(restricted, roles);
        match self {
            Self::Row(RowPreview { key, before, after, .. }) => {
                let mut parts = Vec::from_iter([key, before, after].into_iter().flatten());
                hidden
                    .filter(|name| parts.iter_mut().filter_map(|part| part.shift_remove(*name)).count() > 0)
                    .count()
            }
            // Only rows have restricted fields. If another kind claims some, it is not known where they are.
            other => hidden.inspect(|_| *other = Self::default()).count(),
        }
    }
}

/// Removes the same fields from the result of the approved write.
pub(crate) fn hide_in_result(result: &mut Value, restricted: &[RestrictedField], roles: &BTreeSet<Role>) {
    for name in hidden_names(restricted, roles) {
        let parts = result.as_object_mut().into_iter().flat_map(Map::values_mut);
        parts.filter_map(Value::as_object_mut).for_each(|part| _ = part.shift_remove(name));
    }
}

fn hidden_names<'a>(
    restricted: &'a [RestrictedField],
    roles: &BTreeSet<Role>,
) -> impl Iterator<Item = &'a str> {
    restricted.iter().filter(|field| !field.roles.includes(roles)).map(|field| field.name.as_str())
}
