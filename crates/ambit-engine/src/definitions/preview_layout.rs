//! Arranges a preview for display. The terminal, chat channels and the console all render this one layout.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use ambit_core::text::{abridged, counted, visible};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    field_value::{FieldValue, MAX_NAMED, SummarizedValue, summary_of},
    preview::{CascadedRows, Preview, RowOperation, RowPreview},
};

/// A set with more rows than this is summarized.
const MAX_ROWS_IN_FULL: usize = 6;
const MAX_NAME_BYTES: usize = 120;

/// Subjects and notes are escaped. Names and values are not.
#[derive(Default)]
pub struct PreviewLayout {
    /// Such as the path of a file. A preview that is not an object is one fact without a name.
    pub facts: Vec<(Option<String>, Value)>,
    /// The lines of a unified diff.
    pub diff: Vec<String>,
    pub sections: Vec<Section>,
    /// Such as what else a delete reaches.
    pub notes: Vec<String>,
    /// Whether it leaves out some rows, or their fields.
    pub is_summary: bool,
    /// Whether it shows only how some rows end, which are changed more than once.
    pub is_net_effect: bool,
}

/// One row, or a summary of many.
#[derive(Serialize)]
pub struct Section {
    pub subject: Option<Subject>,
    pub fields: Vec<FieldChange>,
}

/// The rows that a section is about. Its texts are escaped.
#[derive(Serialize)]
pub struct Subject {
    verb: Verb,
    entity: String,
    rows: usize,
    /// Of the one row, or of the first few.
    names: Vec<RowName>,
}

#[derive(Serialize)]
struct RowName {
    title: Option<String>,
    key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
enum Verb {
    Add,
    Change,
    Restore,
    Delete,
    #[strum(to_string = "Permanently delete")]
    DeletePermanently,
}

impl Subject {
    fn of(first: &RowPreview, rows: &[&RowPreview]) -> Self {
        let names = rows.iter().take(MAX_NAMED).map(|row| RowName { title: title(row), key: key(row) });
        Self {
            verb: verb(first),
            entity: escaped(first.entity.as_str()),
            rows: rows.len(),
            names: names.collect(),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, entity, rows, names } = self;
        match &names[..] {
            [RowName { title: Some(title), key: Some(key) }] => write!(f, "{verb} {title} ({entity}, {key})"),
            [RowName { title: None, key: Some(key) }] => write!(f, "{verb} the row of {entity} with {key}"),
            [RowName { title: Some(title), key: None }] => write!(f, "{verb} {title} ({entity})"),
            [_] => write!(f, "{verb} a row of {entity}"),
            _ => {
                write!(f, "{verb} {rows} rows of {entity}")?;
                let names = Vec::from_iter(
                    names.iter().filter_map(|name| name.title.as_deref().or(name.key.as_deref())),
                );
                if names.is_empty() {
                    Ok(())
                } else {
                    write!(f, ": {} and {} more", names.join(", "), rows - names.len())
                }
            }
        }
    }
}

#[derive(Serialize)]
pub struct FieldChange {
    pub name: String,
    pub before: Option<FieldValue>,
    pub after: Option<FieldValue>,
}

impl From<&Preview> for PreviewLayout {
    fn from(preview: &Preview) -> Self {
        let rows = match preview {
            Preview::Row(_) | Preview::ChangeSet(_) => preview.rows(),
            Preview::NamedOperation { does, arguments, rows } => {
                return Self::of_operation(does, arguments, *rows);
            }
            other => return Self::of_json(json!(other)),
        };
        let mut notes = Vec::from_iter(preview.cascade().iter().map(cascade_note));
        notes.extend(rows.iter().any(|row| row.truncated).then(|| "Long old values are cut short.".into()));
        // Among several rows, the title says enough of one that is deleted.
        let is_only_named = |row: &RowPreview| {
            rows.len() > 1 && row.operation == RowOperation::Delete && title(row).is_some()
        };
        let section = |row: &RowPreview| match is_only_named(row) {
            true => Section::summary(&[row]),
            false => Section::of_row(row),
        };
        let is_summary = rows.iter().any(is_only_named);
        if rows.len() <= MAX_ROWS_IN_FULL {
            return Self {
                sections: rows.iter().map(section).collect(),
                notes,
                is_summary,
                ..Self::default()
            };
        }
        let effects = net_effects(rows);
        let is_net_effect = effects.len() < rows.len();
        notes.extend(
            is_net_effect.then(|| "Some rows are changed more than once. This shows how they end.".into()),
        );
        let mut groups = IndexMap::<_, Vec<&RowPreview>>::new();
        for row in &effects {
            groups.entry((&row.entity, verb(row))).or_default().push(row);
        }
        let is_summary = is_summary || is_net_effect || groups.values().any(|rows| rows.len() > MAX_NAMED);
        let sections = groups.into_values().flat_map(|rows| match rows.len() {
            ..=MAX_NAMED => rows.into_iter().map(section).collect(),
            _ => vec![Section::summary(&rows)],
        });
        Self { sections: sections.collect(), notes, is_summary, is_net_effect, ..Self::default() }
    }
}

/// One entry for all the updates of a row, so that a summary counts it once.
fn net_effects(rows: &[RowPreview]) -> Vec<Cow<'_, RowPreview>> {
    let mut effects = IndexMap::<_, Cow<'_, _>>::new();
    for (index, row) in rows.iter().enumerate() {
        let same = effects.entry((row.repeats.unwrap_or(index), &row.entity, verb(row)));
        same.and_modify(|first: &mut Cow<'_, RowPreview>| first.to_mut().follow_with(row))
            .or_insert(Cow::Borrowed(row));
    }
    effects.into_values().collect()
}

impl PreviewLayout {
    fn of_operation(does: &str, arguments: &Value, rows: Option<u64>) -> Self {
        let arguments =
            arguments.as_object().into_iter().flatten().map(|(name, value)| (&**name, value.clone()));
        let count = rows.map(|rows| ("Rows that it would change", rows.into()));
        let facts = [("What it does", does.into())].into_iter().chain(arguments).chain(count);
        Self { facts: facts.map(|(name, value)| (Some(name.into()), value)).collect(), ..Self::default() }
    }

    /// It goes by the members `before`, `after` and `diff`, so that a custom preview can use them too.
    fn of_json(preview: Value) -> Self {
        let Value::Object(members) = preview else {
            return Self { facts: vec![(None, preview)], ..Self::default() };
        };
        let mut layout = Self::default();
        let mut before = None;
        let mut after = None;
        for (name, value) in members {
            match (name.as_str(), value) {
                ("before", Value::Object(fields)) => before = Some(fields),
                ("after", Value::Object(fields)) => after = Some(fields),
                ("before" | "after", Value::Null) => {}
                ("diff", Value::String(diff)) => {
                    layout.diff = diff.split_terminator('\n').map(Into::into).collect()
                }
                (_, value) => layout.facts.push((Some(name), value)),
            }
        }
        let as_they_are = BTreeMap::new();
        let fields = field_changes([(&before, &as_they_are), (&after, &as_they_are)]);
        layout.sections.extend((!fields.is_empty()).then_some(Section { subject: None, fields }));
        layout
    }

    pub fn lines(&self) -> Vec<String> {
        let facts = self.facts.iter().map(|(name, value)| match name {
            Some(name) => format!("{}: {}", escaped(name), visible(value)),
            None => visible(value),
        });
        let diff = self.diff.iter().map(|line| format!("| {}", escaped(line)));
        facts
            .chain(diff)
            .chain(self.sections.iter().flat_map(Section::lines))
            .chain(self.notes.clone())
            .collect()
    }
}

impl Section {
    pub fn of_row(row: &RowPreview) -> Self {
        Self { subject: Some(Subject::of(row, &[row])), fields: fields_of(row) }
    }

    /// For rows of one entity that get the same kind of change.
    fn summary(rows: &[&RowPreview]) -> Self {
        let mut values = IndexMap::<_, (Vec<_>, Vec<_>)>::new();
        let changed = rows.iter().filter(|row| row.operation != RowOperation::Delete && !row.restores);
        for row in changed {
            for FieldChange { name, before, after } in fields_of(row) {
                let with_number = |shown: Option<_>, fields: &Option<Map<_, _>>| {
                    Some(SummarizedValue::new(shown?, fields.as_ref()?.get(&name)?))
                };
                let (before, after) = (with_number(before, &row.before), with_number(after, &row.after));
                let (all_before, all_after) = values.entry(name).or_default();
                all_before.extend(before);
                all_after.extend(after);
            }
        }
        let fields = values.into_iter().map(|(name, (before, after))| FieldChange {
            name,
            before: summary_of(before, rows.len()),
            after: summary_of(after, rows.len()),
        });
        Self { subject: rows.first().map(|first| Subject::of(first, rows)), fields: fields.collect() }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let line = |FieldChange { name, before, after }: &FieldChange| match (escaped(name), before, after) {
            (name, Some(old), Some(new)) if old == new => format!("  {name}: {old}"),
            (name, Some(old), Some(new)) => format!("* {name}: {old} → {new}"),
            (name, Some(old), None) => format!("- {name}: {old}"),
            (name, None, new) => {
                format!("+ {name}: {}", new.as_ref().map(ToString::to_string).unwrap_or_default())
            }
        };
        self.subject.iter().map(Subject::to_string).chain(self.fields.iter().map(line))
    }
}

fn verb(row: &RowPreview) -> Verb {
    match row.operation {
        RowOperation::Create => Verb::Add,
        RowOperation::Update if row.restores => Verb::Restore,
        RowOperation::Update => Verb::Change,
        RowOperation::Delete if row.soft => Verb::Delete,
        RowOperation::Delete => Verb::DeletePermanently,
    }
}

/// It is quoted, because it is a tenant's text among Ambit's own words.
fn title(row: &RowPreview) -> Option<String> {
    Some(visible(&abridged(row.title.as_deref().filter(|title| !title.is_empty())?, MAX_NAME_BYTES).into()))
}

/// Such as `id 7`.
fn key(row: &RowPreview) -> Option<String> {
    let fields =
        row.key.iter().flatten().map(|(name, value)| format!("{} {}", escaped(name), visible(value)));
    Some(Vec::from_iter(fields).join(" and ")).filter(|key| !key.is_empty())
}

fn fields_of(row: &RowPreview) -> Vec<FieldChange> {
    // A row that is restored comes back as it was.
    let before = if row.restores { &None } else { &row.before };
    field_changes([(before, &row.shown.before), (&row.after, &row.shown.after)])
}

/// The values before or after, and the forms in which some of them are shown.
type Side<'a> = (&'a Option<Map<String, Value>>, &'a BTreeMap<String, String>);

fn field_changes(sides: [Side<'_>; 2]) -> Vec<FieldChange> {
    let names =
        IndexSet::<_>::from_iter(sides.iter().flat_map(|(fields, _)| fields.iter().flat_map(Map::keys)));
    let change = |name: &String| {
        let [before, after] =
            sides.map(|(fields, shown)| {
                let value = fields.as_ref()?.get(name)?;
                Some(shown.get(name).map_or_else(
                    || FieldValue::Exact(value.clone()),
                    |text| FieldValue::Worded(escaped(text)),
                ))
            });
        FieldChange { name: name.clone(), before, after }
    };
    names.into_iter().map(change).collect()
}

fn cascade_note(CascadedRows { entity, operation, rows }: &CascadedRows) -> String {
    let verb = if *operation == RowOperation::Delete { "deletes" } else { "changes" };
    let entity = entity.as_ref().map_or("another table".into(), |entity| escaped(entity.as_str()));
    format!("This also {verb} {} of {entity}.", counted(*rows, "row", "rows"))
}

/// The text with an escape for each character that would be invisible, and without quotes.
pub fn escaped(text: &str) -> String {
    let quoted = visible(&text.into());
    quoted[1..quoted.len() - 1].replace("\\\"", "\"")
}
