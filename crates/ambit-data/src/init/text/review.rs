//! Lists the decisions that the operator should look at.

use super::draft::Draft;
use crate::init::{
    meaning::looks_like_a_code,
    ownership::{Basis, Doubt, Ownership},
    survey::{Origin, SurveyedTable},
};

impl<'a> Draft<'a> {
    /// One sentence or two for each kind of decision, with the tables that it is about. The riskiest come first.
    pub(in crate::init) fn review(&self, tables: &[&'a SurveyedTable<'a>]) -> Vec<String> {
        let note = |text: &str, item: &dyn Fn(&'a SurveyedTable<'a>) -> Option<String>| {
            let items = Vec::from_iter(tables.iter().copied().filter_map(item));
            (!items.is_empty()).then(|| format!("{text}: {}.", items.join(", ")))
        };
        let doubting = |doubt: Doubt| {
            move |table: &'a SurveyedTable<'a>| {
                (self.ownerships.doubts.get(table.name()) == Some(&doubt))
                    .then(|| self.owner_column(table))?
            }
        };
        let by = |wanted: Basis| {
            move |table: &'a SurveyedTable<'a>| match self.ownership(table) {
                Ownership::Condition { basis, tables, .. } if *basis == wanted => {
                    Some(format!("{} ({})", table.name(), tables.join(", ")))
                }
                _ => None,
            }
        };
        let notes = [
            note("Only a name says that these lead to the tenant, and no rows could confirm it", &|table| {
                let origin = match self.ownership(table) {
                    Ownership::Column(column) => table.tenant_columns.get(column)?,
                    Ownership::Via(reference) => &reference.origin,
                    _ => return None,
                };
                // The operator has named the tenant's column, and needs no list of every table that has it.
                let is_usual = matches!(self.ownership(table), Ownership::Column(column)
                    if self.survey.tenant.as_ref().is_some_and(|tenant| tenant.is_its_name(column)));
                (matches!(origin, Origin::Likely(sample) if sample.is_empty()) && !is_usual)
                    .then(|| self.owner_column(table))?
            }),
            note(
                "A view can hold other tenants' values, or secrets under other names. Read these",
                &|table| {
                    (table.info.is_view && self.ownership(table).is_scoped()).then(|| table.name().into())
                },
            ),
            note(
                "Each tenant sees all fields of its members, who may belong to other tenants too. Check that the \
                 condition leaves out invitations and former members",
                &by(Basis::Memberships),
            ),
            note("These belong to the tenant whose row refers to them", &by(Basis::OneToOne)),
            note(
                "These belong to the tenant of whichever parent they have, and without one to nobody",
                &by(Basis::Parents),
            ),
            note(
                "Several references lead to a tenant, and no rows showed that they agree. These were chosen",
                &doubting(Doubt::SeveralParents),
            ),
            note("Some rows have null here, and no tenant sees them", &doubting(Doubt::HasNulls)),
            note(
                "No sampled row has null here, but the schema allows it. No tenant would see such a row",
                &doubting(Doubt::MayBeNull),
            ),
            note(
                "These belong to their author's tenant, which may not be the one that they are about",
                &doubting(Doubt::ByAuthor),
            ),
            note(
                "These seem to mark deleted rows, but it is not clear how. Write their `filter`",
                &|table| table.unclear_soft_delete.map(|column| format!("{}.{}", table.name(), column.name)),
            ),
            note("A filter hides the rows that are marked as deleted in", &|table| {
                table.soft_delete.map(|_| table.name().into())
            }),
            note(
                "A model cannot know what these codes mean. Write their `labels`, or use `--project`",
                &|table| {
                    let codes = table
                        .fields
                        .iter()
                        .filter(|it| looks_like_a_code(it) && self.labels(table, it).is_none());
                    let codes =
                        Vec::from_iter(codes.map(|column| format!("{}.{}", table.name(), column.name)));
                    (!codes.is_empty()).then(|| codes.join(", "))
                },
            ),
        ];
        self.row_security_note(tables).into_iter().chain(notes.into_iter().flatten()).collect()
    }

    fn owner_column(&self, table: &SurveyedTable<'_>) -> Option<String> {
        let column = match self.ownership(table) {
            Ownership::Column(column) => column,
            Ownership::Via(reference) => reference.key.columns.last()?.as_str(),
            _ => return None,
        };
        Some(format!("{}.{column}", table.name()))
    }
}
