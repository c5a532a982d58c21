//! `untrusted` and `sensitive`: the columns whose text rules should know that a run has read.

use ambit_core::{Mark, Seen};

use super::{draft::EntityDraft, findings::Findings};
use crate::{
    config::{EntitySpec, EntitySpecs},
    schema::Schema,
};

fn marks_of(spec: &EntitySpec) -> [(&'static str, Mark, &[String]); 2] {
    [("untrusted", Mark::Untrusted, &spec.untrusted), ("sensitive", Mark::Sensitive, &spec.sensitive)]
}

impl EntityDraft<'_> {
    pub(super) fn read_marks(&mut self, specs: &EntitySpecs, schema: &Schema, findings: &mut Findings) {
        // A column holds the same text, through whichever entity it is read.
        let is_on_this_table = |(name, spec): &(&String, &EntitySpec)| {
            schema
                .table(spec.table.as_ref().unwrap_or(name))
                .is_some_and(|table| table.name == self.info.name)
        };
        for (_, mark, names) in specs.iter().filter(is_on_this_table).flat_map(|(_, spec)| marks_of(spec)) {
            for column in names.iter().filter_map(|name| self.info.column(name)) {
                self.marks.entry(column.name.clone()).or_default().add(&Seen::of([mark], self.name));
            }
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
