//! What a call would do, as approvers and dry runs are shown it.

use std::collections::{BTreeMap, BTreeSet};

use ambit_core::{Audience, Resource, Role, tool::Risk};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lazy_json::LazyJson;

type Fields = Map<String, Value>;

/// How many rows of a change set a model is shown.
const ROWS_FOR_MODELS: usize = 20;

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
    ChangeSet(ChangeSetPreview),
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
    #[serde(default, skip_serializing_if = "ShownValues::is_empty")]
    pub shown: ShownValues,
    /// If its change set has updated the same row before: the index of the first such entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<usize>,
}

/// Values in the form that people read, by field, where that differs: money, times, and the titles of references.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ShownValues {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub before: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<String, String>,
}

impl ShownValues {
    fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }
}

/// Several rows that are written in one transaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangeSetPreview {
    /// How many different rows it writes.
    pub rows: usize,
    /// One for each write of a row, in their order, unless it is cut for a model. None has a cascade of its own.
    pub changes: Vec<RowPreview>,
    pub cascade: Vec<CascadedRows>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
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
    /// Set in a change set, whose rows are of several entities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entity: Option<Resource>,
    /// The value is open to all. Only its [shown form](ShownValues) is restricted, as that names another row.
    #[serde(default, rename = "shownOnly", skip_serializing_if = "std::ops::Not::not")]
    pub is_shown_only: bool,
}

impl Default for Preview {
    fn default() -> Self {
        Self::Custom(Value::Null)
    }
}

impl Preview {
    /// The rows that it writes. Empty for any other kind of call.
    pub fn rows(&self) -> &[RowPreview] {
        match self {
            Self::Row(row) => std::slice::from_ref(row),
            Self::ChangeSet(set) => &set.changes,
            _ => &[],
        }
    }

    pub fn cascade(&self) -> &[CascadedRows] {
        match self {
            Self::Row(row) => row.cascade.as_deref().unwrap_or_default(),
            Self::ChangeSet(set) => &set.cascade,
            _ => &[],
        }
    }

    /// Keeps only the first rows of a change set, so that it does not fill a model's context.
    pub fn cut_for_models(&self) -> Self {
        let Self::ChangeSet(ChangeSetPreview { rows, changes, cascade }) = self else { return self.clone() };
        let changes = changes.iter().take(ROWS_FOR_MODELS).cloned().collect();
        Self::ChangeSet(ChangeSetPreview { rows: *rows, changes, cascade: cascade.clone() })
    }

    /// Whether it gives the field a value in any row.
    pub(crate) fn writes(&self, field: &RestrictedField) -> bool {
        let mut rows = self.rows().iter().filter(|row| field.is_of(row) && !row.restores);
        !field.is_shown_only
            && rows.any(|row| row.after.as_ref().is_some_and(|it| it.contains_key(&field.name)))
    }

    /// Removes these fields, and returns how many of them it had.
    pub(crate) fn hide<'a>(&mut self, hidden: impl Iterator<Item = &'a RestrictedField>) -> usize {
        let rows = match self {
            Self::Row(row) => std::slice::from_mut(row),
            Self::ChangeSet(set) => &mut set.changes[..],
            // Only rows have restricted fields. If another kind claims some, it is not known where they are.
            other => return hidden.inspect(|_| *other = Self::default()).count(),
        };
        hidden.filter(|field| rows.iter_mut().fold(false, |had, row| row.hide(field) | had)).count()
    }
}

impl RowPreview {
    /// Makes this the effect of both updates of its row.
    pub(crate) fn follow_with(&mut self, later: &Self) {
        let before = self.before.get_or_insert_default();
        for (name, value) in later.before.iter().flatten() {
            if !before.contains_key(name) {
                before.insert(name.clone(), value.clone());
                self.shown
                    .before
                    .extend(later.shown.before.get(name).map(|text| (name.clone(), text.clone())));
            }
        }
        for (name, value) in later.after.iter().flatten() {
            self.after.get_or_insert_default().insert(name.clone(), value.clone());
            self.shown.after.remove(name);
        }
        self.shown.after.extend(later.shown.after.clone());
    }

    /// Returns whether a value was removed.
    fn hide(&mut self, field @ RestrictedField { name, is_shown_only, .. }: &RestrictedField) -> bool {
        if !field.is_of(self) {
            return false;
        }
        self.shown.before.remove(name);
        self.shown.after.remove(name);
        let parts = [&mut self.key, &mut self.before, &mut self.after].into_iter().flatten();
        !is_shown_only && parts.filter_map(|part| part.shift_remove(name)).count() > 0
    }
}

impl RestrictedField {
    fn is_of(&self, row: &RowPreview) -> bool {
        self.entity.as_ref().is_none_or(|entity| *entity == row.entity)
    }

    pub(crate) fn is_hidden_from(&self, roles: &BTreeSet<Role>) -> bool {
        !self.roles.includes(roles)
    }
}

/// Removes the restricted fields from the result of an approved write: from its row, or from each key in its list.
pub(crate) fn hide_in_result(result: &mut LazyJson, restricted: &[RestrictedField], roles: &BTreeSet<Role>) {
    let hide = |result: &mut Value, field: &RestrictedField| {
        let members = result.as_object_mut().into_iter().flat_map(Map::values_mut);
        let rows = members.flat_map(|member| match member {
            Value::Array(items) => Vec::from_iter(items.iter_mut().filter_map(|item| item.get_mut("key"))),
            row => vec![row],
        });
        rows.filter_map(Value::as_object_mut).for_each(|row| _ = row.shift_remove(&field.name));
    };
    for field in restricted.iter().filter(|field| field.is_hidden_from(roles) && !field.is_shown_only) {
        result.edit(|result| hide(result, field));
    }
}
