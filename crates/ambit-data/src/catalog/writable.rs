//! Checking what an entity lets callers write.

use ambit_core::{Problem, spelling::hint, text::quoted};

use super::entity::Draft;
use crate::{Schema, names::looks_like_reference, schema::Column};

impl Draft<'_> {
    pub(super) fn mark_writable(&mut self, schema: &Schema, problems: &mut Vec<Problem>) {
        let declared = self.declared_columns(problems);
        // Nothing could check whose row it would come to point at.
        let is_unchecked = |column: &Column| {
            self.spec.tenant.is_some()
                && !declared.contains(&column.name)
                && looks_like_reference(column, self.info, schema)
        };
        let at = self.at.join("writable");
        if let Some(why) = self.why_read_only().filter(|_| !self.spec.writable.is_empty()) {
            return problems.push(at.error(why));
        }
        for (index, name) in self.spec.writable.iter().enumerate() {
            let spelt = self.info.column(name).map_or(name, |column| &column.name);
            let why = match self.fields.iter_mut().find(|field| field.column.name == *spelt) {
                Some(field) if field.column.is_computed() || self.info.generated.contains(spelt) => {
                    "is worked out from other columns.".into()
                }
                Some(field) if self.tenant_column.as_ref() == Some(&field.column) => {
                    "holds the tenant, which only Ambit sets.".into()
                }
                Some(field) if is_unchecked(&field.column) => {
                    problems.push(at.join(index).warning(format!(
                        "{} is not writable, because it looks like a reference and could point at another tenant's \
                         row; declare its relation, or list it in `not_references` if it refers to no row",
                        quoted(name)
                    )));
                    continue;
                }
                Some(field) => {
                    field.writable = true;
                    continue;
                }
                None => format!(
                    "is not among the fields.{}",
                    hint(name, self.fields.iter().map(|field| field.column.name.as_str()))
                ),
            };
            problems.push(at.join(index).error(format!("{} {why}", quoted(name))));
        }
    }

    /// Those of which the file says what they refer to, or that they refer to nothing.
    fn declared_columns(&self, problems: &mut Vec<Problem>) -> Vec<String> {
        let at = self.at.join("not_references");
        let plain = self.spec.not_references.iter().enumerate();
        let plain = plain
            .filter_map(|(index, name)| Some(self.column(name, &at.join(index), problems)?.name.clone()));
        let linking = self.spec.relations.values().flat_map(|relation| relation.on.keys());
        plain.chain(linking.filter_map(|name| Some(self.info.column(name)?.name.clone()))).collect()
    }

    fn why_read_only(&self) -> Option<String> {
        let is_named = |column| {
            self.tenant_column.as_ref() == Some(column)
                || self.fields.iter().any(|field| field.column == *column)
        };
        if self.info.is_view {
            Some("a view cannot be written; name its table".into())
        } else if self.key.is_empty() {
            Some("a write names its row by a key, and this table has none".into())
        } else {
            let unlisted = self.key.iter().find(|column| !is_named(column))?;
            Some(format!("a write names its row by its key, so list {} in `fields`", quoted(&unlisted.name)))
        }
    }
}
