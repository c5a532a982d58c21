//! `untrusted` and `sensitive`: the columns whose text rules should know that a run has read.

use std::collections::HashMap;

use ambit_core::{Mark, Seen};

use super::{draft::EntityDraft, findings::Findings};
use crate::{
    config::{EntitySpec, EntitySpecs},
    schema::Schema,
};

fn marks_of(spec: &EntitySpec) -> [(&'static str, Mark, &[String]); 2] {
    [("untrusted", Mark::Untrusted, &spec.untrusted), ("sensitive", Mark::Sensitive, &spec.sensitive)]
}

/// The columns that any entity marks, by their table. A column holds the same text, through whichever entity it is read.
pub(super) struct MarkedColumns<'a>(HashMap<&'a str, Vec<(&'a str, Mark)>>);

impl<'a> MarkedColumns<'a> {
    pub(super) fn of(specs: &EntitySpecs, schema: &'a Schema) -> Self {
        let mut tables = HashMap::<&str, Vec<(&str, Mark)>>::new();
        for (name, spec) in specs {
            let Some(table) = schema.table(spec.table.as_ref().unwrap_or(name)) else { continue };
            for (_, mark, names) in marks_of(spec) {
                let columns = names.iter().filter_map(|name| table.column(name));
                tables.entry(&table.name).or_default().extend(columns.map(|column| (&*column.name, mark)));
            }
        }
        Self(tables)
    }
}

impl EntityDraft<'_> {
    pub(super) fn read_marks(&mut self, marked: &MarkedColumns<'_>, findings: &mut Findings) {
        for &(column, mark) in marked.0.get(&*self.info.name).into_iter().flatten() {
            self.marks.entry(column.into()).or_default().add(&Seen::of([mark], self.name));
        }
        for (key, mark, names) in marks_of(self.spec) {
            let seen = Seen::of([mark], self.name);
            for (index, name) in names.iter().enumerate() {
                if !(self.spec.computed.contains_key(name) || self.info.column(name).is_some()) {
                    let message = self.info.why_no_column(name);
                    self.report_missing_field(name, &self.at.join(key).join(index), &message, findings);
                }
                let column = self.spelling_of(name).to_owned();
                self.marks.entry(column).or_default().add(&seen);
            }
        }
        // The database does not say what a generated column is made from.
        let of_row = Seen::union(self.marks.values());
        for name in self
            .info
            .generated
            .iter()
            .filter(|name| !(of_row.is_empty() || self.info.primary_key.contains(name)))
        {
            self.marks.entry(name.clone()).or_default().add(&of_row);
        }
    }

    /// A computed field has the marks of the columns that it reads.
    pub(super) fn mark_computed_field(&mut self, name: &str, inputs: &[String]) {
        let inherited = Seen::union(inputs.iter().filter_map(|input| self.marks.get(input)));
        if !inherited.is_empty() {
            self.marks.entry(name.into()).or_default().add(&inherited);
        }
    }
}
