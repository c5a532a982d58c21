//! The columns that the file marks as `untrusted` or `sensitive`.

use std::collections::HashMap;

use ambit_core::Mark;

use crate::{
    config::{EntitySpec, EntitySpecs},
    schema::Schema,
};

pub(super) fn marks_of(spec: &EntitySpec) -> [(&'static str, Mark, &[String]); 2] {
    [("untrusted", Mark::Untrusted, &spec.untrusted), ("sensitive", Mark::Sensitive, &spec.sensitive)]
}

/// By table, because a column holds the same text, through whichever entity it is read.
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

    pub(super) fn in_table(&self, table: &str) -> &[(&'a str, Mark)] {
        self.0.get(table).map(Vec::as_slice).unwrap_or_default()
    }
}
