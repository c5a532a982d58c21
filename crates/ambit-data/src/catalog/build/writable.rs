//! Checks which of an entity's fields callers may write.

use ambit_core::text::quoted;

use super::{draft::EntityDraft, findings::Findings};
use crate::{
    config::RelationSpec,
    schema::{Schema, looks_like_reference},
};

impl EntityDraft<'_> {
    pub(super) fn mark_writable(&mut self, schema: &Schema, findings: &mut Findings) {
        let declared = self.columns_with_known_target(findings);
        let at = self.at.join("writable");
        if let Some(why) = self.why_read_only().filter(|_| self.spec.is_written()) {
            // The file does not name this key, so a listed column that is gone was probably part of it.
            let has_lost_key = self.spec.key.is_none()
                && !self.info.is_view
                && self.spec.fields.iter().any(|name| self.is_missing_column(name));
            if has_lost_key {
                return self.withhold(&at, why, findings);
            }
            findings.mismatch(&at, &why);
            return self.leave_out("writable", why, findings);
        }
        for (index, name) in self.spec.writable.iter().enumerate() {
            let at = at.join(index);
            let Some(column) = self.field_named(name).map(|field| field.column.clone()) else {
                self.report_missing_field(name, &at, &self.not_among_fields(name), findings);
                continue;
            };
            let derived = format!("{} is worked out from other columns.", quoted(name));
            if column.is_computed() {
                findings.mistake(&at, derived);
            } else if self.info.generated.contains(&column.name) {
                findings.mismatch(&at, derived);
                self.leave_out(name, "it is not writable, because the database generates it", findings);
            } else if self.tenant_column.as_ref() == Some(&column) {
                findings.mistake(&at, format!("{} holds the tenant, which only Ambit sets.", quoted(name)));
            } else if (self.spec.tenant.is_some() || self.info.is_per_tenant)
                && !declared.contains(&column.name)
                && looks_like_reference(&column, self.info, schema)
            {
                findings.problems.push(at.warning(format!(
                    "{} is not writable, because it looks like a reference and could point at another tenant's \
                     row; declare its relation, or list it in `not_references` if it refers to no row",
                    quoted(name)
                )));
            } else if self.spec.is_written()
                && let Some(field) = self.field_named(name)
            {
                field.writable = true;
            }
        }
    }

    fn is_missing_column(&self, name: &str) -> bool {
        !self.spec.computed.contains_key(name) && self.info.column(name).is_none()
    }

    /// The columns for which the file declares a relation, or says that they refer to nothing.
    fn columns_with_known_target(&self, findings: &mut Findings) -> Vec<String> {
        for (index, name) in self.spec.not_references.iter().enumerate() {
            if let Err(why) = self.column(name) {
                findings.mismatch(&self.at.join("not_references").join(index), why);
            }
        }
        let join_columns = self.spec.relations.values().flat_map(RelationSpec::own_columns);
        self.spec
            .not_references
            .iter()
            .chain(join_columns)
            .map(|name| self.spelling_of(name).into())
            .collect()
    }

    pub(super) fn why_read_only(&self) -> Option<String> {
        let is_listed = |column| {
            self.tenant_column.as_ref() == Some(column)
                || self.fields.iter().any(|field| field.column == *column)
        };
        if self.info.is_view {
            Some("a view cannot be written; name its table".into())
        } else if self.key.is_empty() {
            Some("a write names its row by a key, and this table has none".into())
        } else {
            let unlisted = self.key.iter().find(|column| !is_listed(column))?;
            Some(format!("a write names its row by its key, so list {} in `fields`", quoted(&unlisted.name)))
        }
    }
}
