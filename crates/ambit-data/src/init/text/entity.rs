//! Writes one `[entities.NAME]`.

use super::{
    decisions::Decisions,
    syntax::{comment, inline_table, key, list, string},
};
use crate::{
    init::{
        meaning::{self, Money},
        ownership::Ownership,
        survey::{Mark, Origin, Reference, SoftDelete, SurveyedTable, is_worth_searching},
    },
    schema::Column,
    value::Code,
};

/// Tables with these names usually hold what people outside of the tenant wrote.
const WRITTEN_BY_OUTSIDERS: &str =
    "comment conversation email feedback inquiry message reply review submission ticket";

impl<'a> Decisions<'a> {
    /// `None` for a table that is withheld.
    pub(in crate::init) fn entity_text(&self, table: &'a SurveyedTable<'a>) -> Option<String> {
        let relations = self.named_relations(table);
        let owner = match self.ownership(table) {
            Ownership::Column(column) => {
                format!(
                    "tenant = {}{}",
                    string(column),
                    table.tenant_columns.get(column).map_or("".into(), mark)
                )
            }
            Ownership::Via(owner) => {
                let (name, _) = relations.iter().find(|(_, reference)| reference == owner)?;
                format!("tenant = {{ via = {} }}{}", string(name), mark(&owner.origin))
            }
            Ownership::Condition { sql, .. } => format!("tenant = {{ where = {} }} # inferred", string(sql)),
            Ownership::WholeTable => comment("Each tenant has its own."),
            Ownership::Shared => "shared = true".into(),
            Ownership::Withheld(_) => return None,
        };
        let mut lines = vec![
            format!("[entities.{}]", key(self.entity_name(table.name()))),
            format!("table = {}", string(table.name())),
            owner,
        ];
        lines.extend(table.soft_delete.map(|soft_delete| {
            let test = match soft_delete.mark {
                Mark::NotNull => "{ is_null = true }",
                Mark::True => "{ not_in = [true] }",
                Mark::One => "{ not_in = [1] }",
                Mark::NotZero => "0",
            };
            format!("filter.{} = {test}", key(&soft_delete.column.name))
        }));
        lines.extend(list("fields", table.fields.iter().map(|column| column.name.as_str())));
        lines.extend(
            table.withheld.iter().map(|(column, why)| comment(&format!("Withheld: {}: {why}.", column.name))),
        );
        lines.extend(list("search", self.searched(table)));
        if table.info.ends_in(WRITTEN_BY_OUTSIDERS) {
            lines.extend(list("untrusted", self.searched(table)));
        }
        if self.writable.contains(table.name()) {
            lines.extend(self.write_lines(table));
        }
        let unix_times =
            table.unix_times.iter().filter_map(|(name, unit)| Some((name, unit.as_ref()?.symbol())));
        lines.extend(unix_times.map(|(name, unit)| format!("unix_time.{} = \"{unit}\"", key(name))));
        lines.extend(meaning::title(table).map(|title| format!("title = {}", string(&title))));
        lines.extend(table.fields.iter().filter_map(|column| self.meaning_line(table, column)));
        lines.extend(relations.iter().map(|(name, reference)| self.relation_line(name, reference)));
        Some(lines.join("\n") + "\n")
    }

    fn write_lines(&self, table: &'a SurveyedTable<'a>) -> Vec<String> {
        let fields = self.writable_fields(table);
        let writable = fields.iter().filter(|(_, why_not)| why_not.is_none());
        let mut lines = Vec::from_iter(list("writable", writable.map(|(column, _)| column.name.as_str())));
        lines.extend(fields.iter().filter_map(|(column, why_not)| {
            Some(comment(&format!("Not writable: {}: {}.", column.name, (*why_not)?)))
        }));
        // An app that marks its deleted rows does not expect one to go.
        let may_delete = table.soft_delete.is_none_or(SoftDelete::can_be_set);
        lines.extend(list(
            "operations",
            ["create", "update"].into_iter().chain(may_delete.then_some("delete")),
        ));
        lines.extend(
            table
                .soft_delete
                .filter(|_| may_delete)
                .map(|it| format!("soft_delete = {}", string(&it.column.name))),
        );
        lines.extend(table.info.columns.iter().filter_map(|column| {
            Some(format!("fill.{} = \"{}\"", key(&column.name), self.fill(table, column)?))
        }));
        lines
    }

    fn searched(&self, table: &'a SurveyedTable<'a>) -> impl Iterator<Item = &'a str> {
        let is_an_id = |name: &str| {
            table.tenant_columns.contains_key(name) || table.references.iter().any(|it| it.has_column(name))
        };
        let texts = table.fields.iter().filter(|column| is_worth_searching(column, table.info));
        texts
            .map(|column| column.name.as_str())
            .filter(move |name| !is_an_id(name) && *self.ownership(table) != Ownership::Column(name))
    }

    pub(super) fn labels(&self, table: &SurveyedTable<'_>, column: &Column) -> Option<Vec<(String, String)>> {
        // These are tested by their stored values.
        let is_tested = table.tenant_columns.contains_key(column.name.as_str())
            || table.soft_delete.is_some_and(|soft_delete| soft_delete.column == column)
            || table.references.iter().any(|it| {
                it.has_column(&column.name) || it.key.only_if.iter().any(|(name, _)| *name == column.name)
            });
        meaning::labels(table, column, &self.project).filter(|_| !is_tested)
    }

    fn meaning_line(&self, table: &SurveyedTable<'_>, column: &Column) -> Option<String> {
        let name = key(&column.name);
        if let Some(pairs) = self.labels(table, column) {
            let labels = inline_table(pairs.iter().map(|(code, label)| (code, string(label))));
            return Some(format!("labels.{name} = {labels}"));
        }
        let Money { scale, currency } = meaning::money(table, column)?;
        let currency = currency.map(|currency| ("currency_field", string(&currency.name)));
        Some(format!(
            "money.{name} = {}",
            inline_table([("scale", scale.to_string())].into_iter().chain(currency))
        ))
    }

    fn relation_line(&self, name: &str, Reference { key: reference, origin }: &Reference) -> String {
        let on = inline_table(reference.pairs().map(|(here, there)| (here, string(there))));
        let mut members = vec![("to", string(self.entity_name(&reference.target))), ("on", on)];
        if reference.only_if.is_empty() {
            return format!("relations.{} = {}{}", key(name), inline_table(members), mark(origin));
        }
        let value = |code: &Code| match code {
            Code::Integer(number) => number.to_string(),
            Code::Text(text) => string(text),
        };
        members.push((
            "filter",
            inline_table(reference.only_if.iter().map(|(column, code)| (column, value(code)))),
        ));
        format!("relations.{} = {} # inferred", key(name), inline_table(members))
    }

    /// Names each relation after its target, or after its columns when several have the same target.
    fn named_relations(&self, table: &'a SurveyedTable<'a>) -> Vec<(String, &'a Reference)> {
        let mut named = Vec::<(String, _)>::new();
        for reference in self.relations(table) {
            let target = self.entity_name(&reference.key.target);
            let is_alone =
                self.relations(table).filter(|other| other.key.target == reference.key.target).count() == 1;
            let columns = reference.key.columns.join("_");
            let mut name = match (reference.is_polymorphic(), is_alone) {
                (true, _) => {
                    format!("{}_{target}", columns[..columns.len() - "id".len()].trim_end_matches('_'))
                }
                (false, true) => target.into(),
                (false, false) => columns,
            };
            while named.iter().any(|(taken, _)| *taken == name) {
                name = format!("{name}_{target}");
            }
            named.push((name, reference));
        }
        named
    }
}

fn mark(origin: &Origin) -> String {
    match origin {
        Origin::Declared => String::new(),
        Origin::Likely(sample) | Origin::Possible(sample) if sample.is_empty() => {
            " # inferred, with no rows to check".into()
        }
        Origin::Likely(sample) | Origin::Possible(sample) => {
            format!(" # inferred, and true of {}% of sampled rows", 100 * sample.passing / sample.rows)
        }
    }
}
