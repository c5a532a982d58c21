//! Follows a table's dropped and new columns in its entity.

use ambit_core::text::{quoted, quoted_list};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::{
    edit::{EditedEntity, push, remove_items},
    existing::Matched,
};
use crate::{
    config::{EntitySpec, RelationSpec, TenantSpec},
    init::{
        survey::SurveyedTable,
        text::{Decisions, comment},
    },
    schema::{TableInfo, mentions},
};

const LISTS_OF_COLUMNS: [&str; 6] =
    ["fields", "search", "writable", "not_references", "untrusted", "sensitive"];
const MAPS_OF_COLUMNS: [&str; 8] =
    ["fill", "types", "rename", "descriptions", "unix_time", "roles", "labels", "money"];

pub(super) struct EntityUpdate<'a, 'd> {
    pub(super) name: &'a str,
    pub(super) spec: &'a EntitySpec,
    pub(super) table: &'a SurveyedTable<'a>,
    pub(super) matched: &'a Matched<'a>,
    pub(super) decisions: &'a Decisions<'a>,
    pub(super) edited: EditedEntity<'d>,
    pub(super) notes: &'d mut Vec<String>,
}

impl EntityUpdate<'_, '_> {
    fn is_gone(&self, column: &str) -> bool {
        self.table.info.column(column).is_none() && !self.spec.computed.contains_key(column)
    }

    fn note(&mut self, text: String) {
        self.notes.push(format!("{}: {text}.", self.name));
    }

    /// What narrows the entity's rows stays, even if it no longer fits. Removing it would show more of them.
    pub(super) fn remove_what_is_gone(&mut self) {
        self.remove_columns();
        self.remove_relations();
        self.note_what_needs_editing();
    }

    fn remove_columns(&mut self) {
        let spec = self.spec;
        let named =
            spec.fields.iter().chain(&spec.not_references).chain(spec.roles.keys()).chain(spec.fill.keys());
        let gone = Vec::from_iter(named.filter(|column| self.is_gone(column)));
        for key in LISTS_OF_COLUMNS {
            if let Some(list) = self.edited.list(key) {
                remove_items(list, |item| gone.iter().any(|column| *column == item));
            }
        }
        for column in gone {
            MAPS_OF_COLUMNS.into_iter().for_each(|map| self.edited.remove_member(map, column));
            if spec.title.as_ref().is_some_and(|title| title.contains(&format!("{{{column}}}"))) {
                self.edited.remove("title");
            }
        }
    }

    fn remove_relations(&mut self) {
        for (name, relation) in &self.spec.relations {
            let has_its_key =
                |target: &TableInfo| relation.on.values().all(|key| target.column(key).is_some());
            let has_target = self.matched.table_of(&relation.to).is_some_and(has_its_key);
            if has_target && !relation.own_columns().any(|column| self.is_gone(column)) {
                continue;
            }
            if matches!(&self.spec.tenant, Some(TenantSpec::Via { via }) if via == name) {
                let name = quoted(name);
                self.note(format!("its rows found their tenant through {name}. Give it a new `tenant`"));
            } else {
                self.edited.remove_member("relations", name);
            }
        }
    }

    fn note_what_needs_editing(&mut self) {
        let spec = self.spec;
        let expressions = spec.conditions().chain(spec.computed.values().map(|computed| &computed.sql));
        let measures = spec.measures.values().map(|measure| measure.sql.as_str());
        let sql = Vec::from_iter(expressions.map(|sql| sql.as_str()).chain(measures)).join(" ");

        let record = self.matched.existing.record.iter();
        let tables = record.flat_map(|record| record.tables.keys().chain(&record.withheld));
        let schema = self.decisions.survey.schema;
        let gone_tables = tables.filter(|name| schema.table(name).is_none() && mentions(&sql, name));

        let tenant = if let Some(TenantSpec::Column(column)) = &spec.tenant { Some(column) } else { None };
        let currencies = spec.money.values().flat_map(|money| &money.currency_field);
        let in_settings =
            tenant.into_iter().chain(spec.filter.keys()).chain(&spec.soft_delete).chain(currencies);
        let known = self.matched.known_columns(self.table.info).unwrap_or_default();
        let in_sql = known.iter().filter(|column| mentions(&sql, column));
        let gone_columns = in_settings.chain(in_sql).filter(|column| self.is_gone(column));

        for name in Vec::from_iter(gone_tables.chain(gone_columns).map(|name| quoted(name))) {
            self.note(format!("{name} is gone, and a setting still needs it. Edit that by hand"));
        }
    }

    /// `is_new_entity` tells which entities this update adds.
    pub(super) fn add_what_is_new(&mut self, is_new_entity: impl Fn(&str) -> bool) {
        let Some(known) = self.matched.known_columns(self.table.info) else { return };
        let text = self.decisions.entity_text(self.table).and_then(|text| text.parse::<DocumentMut>().ok());
        let Some(proposed) = text.as_ref().and_then(|text| text.get("entities")?.get(self.name)) else {
            return;
        };
        let is_new = |name: &&str| !known.iter().chain(&self.spec.fields).any(|old| old == name);
        let new = Vec::from_iter(self.table.info.column_names().filter(is_new));

        let mut offered = Vec::new();
        for column in &new {
            match self.why_withheld(column, known) {
                Some(why) => self.edited.comment(&comment(&format!("Withheld: {column}: {why}."))),
                None => offered.push(*column),
            }
        }
        self.add_fields(proposed, &offered);
        self.add_relations(proposed, &offered, is_new_entity);
        for (name, test) in members(proposed, "filter").filter(|(name, _)| new.contains(name)) {
            self.edited.add_member("filter", name, test);
            if self.spec.is_written() && self.spec.soft_delete.is_none() {
                let name = quoted(name);
                self.note(format!(
                    "a delete still removes its row. To set {name} instead, add `soft_delete`"
                ));
            }
        }
    }

    /// `known` are the columns that the table had before.
    fn why_withheld(&self, column: &str, known: &[String]) -> Option<String> {
        if let Some((_, why)) = self.table.withheld.iter().find(|(withheld, _)| withheld.name == column) {
            return Some((*why).into());
        }
        let mut others = self.matched.existing.entities.keys().filter(|other| *other != self.name);
        if others
            .any(|other| self.matched.table_of(other).is_some_and(|table| table.name == self.table.name()))
        {
            return Some("several entities have this table; list it in `fields` where it belongs".into());
        }
        // A rename looks like one column dropped and another added.
        let EntitySpec { fields, roles, untrusted, sensitive, .. } = self.spec;
        let was_restricted = |old: &&String| {
            !fields.contains(old)
                || roles.contains_key(*old)
                || untrusted.contains(old)
                || sensitive.contains(old)
        };
        let lost = quoted_list(known.iter().filter(|old| self.is_gone(old)).filter(was_restricted));
        (!lost.is_empty())
            .then(|| format!("it may be a renamed column that was restricted or marked: {lost}"))
    }

    fn add_fields(&mut self, proposed: &Item, offered: &[&str]) {
        for key in ["fields", "search", "untrusted"] {
            let listed =
                proposed.get(key).and_then(Item::as_array).into_iter().flatten().filter_map(Value::as_str);
            if let Some(list) = self.edited.list(key) {
                listed.filter(|name| offered.contains(name)).for_each(|name| push(list, name));
            }
        }
        for key in ["labels", "money", "unix_time"] {
            for (name, value) in members(proposed, key).filter(|(name, _)| offered.contains(name)) {
                let currency = value.get("currency_field").and_then(Item::as_str);
                if currency.is_none_or(|currency| self.is_field(currency, offered)) {
                    self.edited.add_member(key, name, value);
                }
            }
        }
    }

    fn add_relations(&mut self, proposed: &Item, offered: &[&str], is_new_entity: impl Fn(&str) -> bool) {
        for (name, relation) in members(proposed, "relations") {
            let columns = Vec::from_iter(members(relation, "on").map(|(column, _)| column));
            let leads_to_new = relation.get("to").and_then(Item::as_str).is_some_and(&is_new_entity);
            let is_new = leads_to_new || columns.iter().any(|column| offered.contains(column));
            if is_new && columns.iter().all(|column| self.is_field(column, offered)) {
                let is_kept = |old: &RelationSpec| !old.own_columns().any(|column| self.is_gone(column));
                let is_taken = self.spec.relations.get(name).is_some_and(is_kept);
                let name = if is_taken { columns.join("_") } else { name.into() };
                self.edited.add_member("relations", &name, relation);
            }
        }
    }

    fn is_field(&self, name: &str, offered: &[&str]) -> bool {
        offered.contains(&name) || self.spec.fields.iter().any(|field| field == name)
    }
}

fn members<'i>(item: &'i Item, key: &str) -> impl Iterator<Item = (&'i str, &'i Item)> + use<'i> {
    item.get(key).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter)
}
