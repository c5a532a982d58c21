//! `untrusted` and `sensitive`: the columns whose text rules should know that a run has read.

use ambit_core::Seen;

use super::{
    draft::EntityDraft,
    findings::Findings,
    marked_columns::{MarkedColumns, marks_of},
};

impl EntityDraft<'_> {
    pub(super) fn read_marks(&mut self, marked: &MarkedColumns<'_>, findings: &mut Findings) {
        for &(column, mark) in marked.in_table(&self.info.name) {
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
