//! Follows a table's dropped and new columns in its entity.

use ambit_core::text::{quoted, quoted_list};
use toml_edit::{DocumentMut, Item, TableLike};

use super::{
    edit::{EditedEntity, push, remove_items},
    existing::Matched,
};
use crate::{
    config::{EntitySpec, TenantSpec},
    init::{
        survey::SurveyedTable,
        text::{Draft, comment},
    },
    schema::mentions,
};

const LISTS_OF_COLUMNS: [&str; 4] = ["fields", "search", "writable", "not_references"];
const MAPS_OF_COLUMNS: [&str; 8] =
    ["fill", "types", "rename", "descriptions", "unix_time", "roles", "labels", "money"];

pub(super) struct EntityUpdate<'a, 'd> {
    pub(super) name: &'a str,
    pub(super) spec: &'a EntitySpec,
    pub(super) table: &'a SurveyedTable<'a>,
    pub(super) matched: &'a Matched<'a>,
    pub(super) draft: &'a Draft<'a>,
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
        let spec = self.spec;
        let mentioned =
            spec.fields.iter().chain(&spec.not_references).chain(spec.roles.keys()).chain(spec.fill.keys());
        let gone = Vec::from_iter(mentioned.filter(|column| self.is_gone(column)));
        for key in LISTS_OF_COLUMNS {
            if let Some(list) = self.edited.list(key) {
                remove_items(list, |item| gone.iter().any(|column| *column == item));
            }
        }
        for column in &gone {
            MAPS_OF_COLUMNS.into_iter().for_each(|map| self.edited.remove_member(map, column));
        }
        if spec
            .title
            .as_ref()
            .is_some_and(|title| gone.iter().any(|column| title.contains(&format!("{{{column}}}"))))
        {
            self.edited.remove("title");
        }
        let via = if let Some(TenantSpec::Via { via }) = &spec.tenant { Some(via) } else { None };
        for (name, relation) in &spec.relations {
            let target = self.matched.table_of(&relation.to);
            let fits = target
                .is_some_and(|target| relation.on.values().all(|it| target.column(it).is_some()))
                && !relation.own_columns().any(|column| self.is_gone(column));
            match (fits, via == Some(name)) {
                (true, _) => {}
                (false, false) => self.edited.remove_member("relations", name),
                (false, true) => self.note(format!(
                    "its rows found their tenant through {}. Give it a new `tenant`",
                    quoted(name)
                )),
            }
        }
        let tenant = if let Some(TenantSpec::Column(column)) = &spec.tenant { Some(column) } else { None };
        let known = self.matched.known_columns(self.table.info).unwrap_or_default();
        let sql = spec.conditions().chain(spec.computed.values().map(|it| &it.sql)).map(|sql| sql.as_str());
        let sql = Vec::from_iter(sql.chain(spec.measures.values().map(|it| it.sql.as_str()))).join(" ");
        let tables = self
            .matched
            .existing
            .record
            .iter()
            .flat_map(|record| record.tables.keys().chain(&record.withheld));
        for table in
            tables.filter(|name| self.draft.survey.schema.table(name).is_none() && mentions(&sql, name))
        {
            self.note(format!("its SQL names the table {}, which is gone. Edit that by hand", quoted(table)));
        }
        let currencies = spec.money.values().flat_map(|money| &money.currency_field);
        let needed = tenant.into_iter().chain(spec.filter.keys()).chain(&spec.soft_delete).chain(currencies);
        for column in needed.chain(known.iter().filter(|column| mentions(&sql, column))) {
            if self.is_gone(column) {
                self.note(format!(
                    "{} is gone, and a setting still needs it. Edit that by hand",
                    quoted(column)
                ));
            }
        }
    }

    /// `is_new_entity` tells which entities this update adds.
    pub(super) fn add_what_is_new(&mut self, is_new_entity: impl Fn(&str) -> bool) {
        let (spec, info) = (self.spec, self.table.info);
        let Some(known) = self.matched.known_columns(info) else { return };
        let is_new = |name: &str| !known.iter().chain(&spec.fields).any(|it| it == name);
        // A rename looks like one column dropped and another added.
        let was_restricted =
            |column: &&String| !spec.fields.contains(column) || spec.roles.contains_key(*column);
        let lost = quoted_list(known.iter().filter(|column| self.is_gone(column)).filter(was_restricted));
        let has_twin = self.matched.existing.entities.keys().any(|other| {
            other != self.name && self.matched.table_of(other).is_some_and(|it| it.name == info.name)
        });
        let why_withheld =
            |name: &str| match self.table.withheld.iter().find(|(column, _)| column.name == name) {
                Some((_, why)) => Some((*why).to_owned()),
                None if has_twin => {
                    Some("several entities have this table; list it in `fields` where it belongs".into())
                }
                None => (!lost.is_empty())
                    .then(|| format!("it may be a renamed column that not every caller saw: {lost}")),
            };
        let proposed = self.draft.entity_text(self.table).and_then(|text| text.parse::<DocumentMut>().ok());
        let proposed = proposed.as_ref().and_then(|it| it.get("entities")?.get(self.name));
        let section = |key: &str| proposed.and_then(|entity| entity.get(key));

        let mut offered = Vec::new();
        for column in info.column_names().filter(|name| is_new(name)) {
            if let Some(why) = why_withheld(column) {
                self.edited.comment(&comment(&format!("Withheld: {column}: {why}.")));
                continue;
            }
            offered.push(column);
            let is_searched = section("search")
                .and_then(Item::as_array)
                .into_iter()
                .flatten()
                .any(|it| it.as_str() == Some(column));
            for key in ["fields"].into_iter().chain(is_searched.then_some("search")) {
                self.edited.list(key).into_iter().for_each(|list| push(list, column));
            }
        }
        let members = |key| section(key).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
        let is_field = |name: &str| offered.contains(&name) || spec.fields.iter().any(|it| it == name);
        for key in ["labels", "money", "unix_time"] {
            let has_its_currency =
                |value: &Item| value.get("currency_field").and_then(Item::as_str).is_none_or(is_field);
            for (name, value) in
                members(key).filter(|(name, value)| offered.contains(name) && has_its_currency(value))
            {
                self.edited.add_member(key, name, value);
            }
        }
        for (name, test) in members("filter").filter(|(name, _)| is_new(name)) {
            self.edited.add_member("filter", name, test);
            if spec.is_written() && spec.soft_delete.is_none() {
                self.note(format!(
                    "a delete still removes its row. To set {} instead, add `soft_delete`",
                    quoted(name)
                ));
            }
        }
        for (name, relation) in members("relations") {
            let on = Vec::from_iter(
                relation.get("on").and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter),
            );
            let leads_to_new = relation.get("to").and_then(Item::as_str).is_some_and(&is_new_entity);
            let has_new_column = on.iter().any(|(column, _)| offered.contains(column));
            if has_new_column || (leads_to_new && on.iter().all(|(column, _)| is_field(column))) {
                let is_taken = spec
                    .relations
                    .get(name)
                    .is_some_and(|it| !it.own_columns().any(|it| info.column(it).is_none()));
                self.edited.add_member("relations", if is_taken { on[0].0 } else { name }, relation);
            }
        }
    }
}
