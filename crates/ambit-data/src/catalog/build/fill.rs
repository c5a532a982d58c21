//! Reads an entity's `operations`, `fill` and `soft_delete`.

use std::sync::Arc;

use ambit_core::{KeyPath, text::quoted};
use ambit_engine::RowOperation;

use super::{draft::EntityDraft, findings::Findings};
use crate::{catalog::writes::WriteRules, config::Fill, error::Rejection, schema::Column, value::Kind};

impl EntityDraft<'_> {
    /// It must come after the last change to which fields are writable.
    pub(super) fn write_rules(&self, findings: &mut Findings) -> WriteRules {
        let spec = self.spec;
        let filled = spec.fill.iter().filter_map(|(name, fill)| {
            let kinds: &[_] = match fill {
                Fill::CreateTime | Fill::UpdateTime => &[Kind::Timestamp],
                Fill::Creator | Fill::Updater | Fill::Deleter => {
                    &[Kind::Integer, Kind::Text, Kind::Bytes, Kind::Any]
                }
                Fill::Version => &[Kind::Integer],
            };
            let at = self.at.join("fill").join(name.as_str());
            if *fill == Fill::Deleter && spec.soft_delete.is_none() {
                findings.mistake(&at, "only an entity with `soft_delete` keeps a deleted row");
            }
            Some((self.column_to_set(name, kinds, &at, findings)?, *fill))
        });
        let filled = filled.collect();
        let soft_delete = spec.soft_delete.as_ref().map(|name| {
            let at = self.at.join("soft_delete");
            if spec.fill.keys().any(|other| self.spelling_of(other) == self.spelling_of(name)) {
                findings.mistake(&at, format!("{} is in `fill` too", quoted(name)));
            }
            if spec.access.is_empty()
                && !spec.filter.keys().any(|other| self.spelling_of(other) == self.spelling_of(name))
            {
                findings.problems.push(
                    at.warning(format!("no `filter` tests {}, so deleted rows stay visible", quoted(name))),
                );
            }
            self.column_to_set(name, &[Kind::Timestamp, Kind::Boolean, Kind::Integer], &at, findings)
        });

        let mut operations = spec.operations.clone().unwrap_or(RowOperation::ALL.into());
        let sets_fields =
            spec.operations.iter().flatten().any(|operation| *operation != RowOperation::Delete);
        if sets_fields && spec.writable.is_empty() {
            findings.mistake(&self.at.join("operations"), "a create or an update needs fields in `writable`");
        }
        let has_lost_its_fields =
            !spec.writable.is_empty() && !self.fields.iter().any(|field| field.writable);
        if !spec.is_written() || has_lost_its_fields || self.why_read_only().is_some() {
            operations.clear();
        }
        // Without its column, a delete would remove the row for good.
        operations
            .retain(|operation| *operation != RowOperation::Delete || !matches!(soft_delete, Some(None)));
        WriteRules { operations, filled, soft_delete: soft_delete.flatten() }
    }

    fn column_to_set(
        &self,
        name: &str,
        kinds: &[Kind],
        at: &KeyPath,
        findings: &mut Findings,
    ) -> Option<Arc<Column>> {
        let checked = self.column(name).map_err(Rejection::Mismatch).and_then(|column| {
            let name = quoted(name);
            let is_writable = self.spec.writable.iter().any(|other| self.spelling_of(other) == column.name);
            if is_writable {
                Err(Rejection::Mistake(format!("Ambit sets {name}, so take it out of `writable`")))
            } else if self.key.contains(&column) || self.tenant_column.as_ref() == Some(&column) {
                Err(Rejection::Mistake(format!("{name} is the key or the tenant column")))
            } else if self.info.generated.contains(&column.name) {
                Err(Rejection::Mismatch(format!("the database generates {name}")))
            } else if !kinds.contains(&column.kind) {
                let hint = if kinds.contains(&Kind::Timestamp) {
                    "; `types` or `unix_time` can make it a timestamp"
                } else {
                    ""
                };
                Err(Rejection::Mismatch(format!("{name} is {}, which cannot hold this{hint}", column.kind)))
            } else {
                Ok(column)
            }
        });
        findings.accept(at, checked)
    }
}
