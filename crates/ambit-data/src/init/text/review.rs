//! Lists the decisions that the operator should look at.

use std::collections::BTreeMap;

use super::decisions::Decisions;
use crate::{
    init::{
        meaning::looks_like_a_code,
        ownership::{Basis, Doubt, Ownership},
        survey::{Origin, SurveyedTable},
    },
    schema::Column,
};

/// A kind of decision that needs a look. The riskiest come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Unconfirmed,
    View,
    Condition(Basis),
    Doubt(Doubt),
    UnclearSoftDelete,
    SoftDelete,
    Codes,
}

impl Topic {
    fn text(self) -> &'static str {
        match self {
            Self::Unconfirmed => {
                "Only a name says that these lead to the tenant, and no rows could confirm it"
            }
            Self::View => "A view can hold other tenants' values, or secrets under other names. Read these",
            Self::Condition(Basis::Memberships) => {
                "Each tenant sees all fields of its members, who may belong to other tenants too. Check that the \
                 condition leaves out invitations and former members"
            }
            Self::Condition(Basis::OneToOne) => "These belong to the tenant whose row refers to them",
            Self::Condition(Basis::Parents) => {
                "These belong to the tenant of whichever parent they have, and without one to nobody"
            }
            Self::Doubt(Doubt::SeveralParents) => {
                "Several references lead to a tenant, and no rows showed that they agree. These were chosen"
            }
            Self::Doubt(Doubt::HasNulls) => "Some rows have null here, and no tenant sees them",
            Self::Doubt(Doubt::MayBeNull) => {
                "No sampled row has null here, but the schema allows it. No tenant would see such a row"
            }
            Self::Doubt(Doubt::ByAuthor) => {
                "These belong to their author's tenant, which may not be the one that they are about"
            }
            Self::UnclearSoftDelete => {
                "These seem to mark deleted rows, but it is not clear how. Write their `filter`"
            }
            Self::SoftDelete => "A filter hides the rows that are marked as deleted in",
            Self::Codes => {
                "A model cannot know what these codes mean. Write their `labels`, or use `--project`"
            }
        }
    }
}

impl Decisions<'_> {
    /// One note for each topic, with the tables or columns that it is about.
    pub(in crate::init) fn review(&self, tables: &[&SurveyedTable<'_>]) -> Vec<String> {
        let mut topics = BTreeMap::<Topic, Vec<String>>::new();
        for (topic, item) in tables.iter().flat_map(|table| self.topics_of(table)) {
            topics.entry(topic).or_default().push(item);
        }
        let notes =
            topics.into_iter().map(|(topic, items)| format!("{}: {}.", topic.text(), items.join(", ")));
        self.row_security_note(tables).into_iter().chain(notes).collect()
    }

    fn topics_of(&self, table: &SurveyedTable<'_>) -> Vec<(Topic, String)> {
        let name = table.name();
        let qualified = |column: &Column| format!("{name}.{}", column.name);
        let ownership = self.ownership(table);
        let mut topics = Vec::new();
        if let Some(owner) = self.owner_column(table) {
            topics
                .extend(self.ownerships.doubts.get(name).map(|doubt| (Topic::Doubt(*doubt), owner.clone())));
            topics.extend(self.is_unconfirmed(table).then_some((Topic::Unconfirmed, owner)));
        }
        if let Ownership::Condition { basis, tables, .. } = ownership {
            topics.push((Topic::Condition(*basis), format!("{name} ({})", tables.join(", "))));
        }
        topics.extend((table.info.is_view && ownership.is_scoped()).then(|| (Topic::View, name.into())));
        topics.extend(table.unclear_soft_delete.map(|column| (Topic::UnclearSoftDelete, qualified(column))));
        topics.extend(table.soft_delete.map(|_| (Topic::SoftDelete, name.into())));
        let codes = table
            .fields
            .iter()
            .filter(|column| looks_like_a_code(column) && self.labels(table, column).is_none());
        topics.extend(codes.map(|column| (Topic::Codes, qualified(column))));
        topics
    }

    fn is_unconfirmed(&self, table: &SurveyedTable<'_>) -> bool {
        let origin = match self.ownership(table) {
            // The operator has named the tenant's column, and needs no list of every table that has it.
            Ownership::Column(column)
                if self.survey.tenant.as_ref().is_some_and(|it| it.is_its_name(column)) =>
            {
                None
            }
            Ownership::Column(column) => table.tenant_columns.get(column),
            Ownership::Via(reference) => Some(&reference.origin),
            _ => None,
        };
        matches!(origin, Some(Origin::Likely(sample)) if sample.is_empty())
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
