//! Writes the proposal as the text of `ambit.toml`.

use std::collections::HashSet;

use ambit_core::text::printable;
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

use super::{Outcome, Ownership, Proposal, columns};
use crate::schema::{ForeignKey, TableInfo};

const MAX_LINE: usize = 100;

const HEADER: &str = "\
# Agents can reach only what is listed here. Run `ambit check` after each change.

[database]";

const RULES: &str = r#"
# A call that no rule permits is denied.
[[rules]]
name = "readers-read"
effect = "allow"
roles = ["reader"]
tools = ["data_describe", "data_query", "data_aggregate", "data_search", "data_sql"]"#;

const WRITE_RULES: &str = r#"
[[rules]]
name = "writers-read"
effect = "allow"
roles = ["writer"]
tools = ["data_describe", "data_query", "data_aggregate", "data_search", "data_sql", "approval_status"]

# Nobody approves their own write, unless `approvers` has "requester".
[[rules]]
name = "writes-wait-for-an-approver"
effect = "approve"
roles = ["writer"]
tools = ["data_create", "data_update", "data_delete"]
approvers = ["approver"]"#;

const RECEIPTS: &str = "\
# receipts = true # adds one small table, so that after a crash every write's outcome can be proven";

impl Proposal<'_> {
    pub fn to_toml(&self, url: &str) -> String {
        let mut lines = vec![HEADER.into(), format!("url = {}", string(url))];
        lines.push("time_zone = \"UTC\" # of timestamps that are stored without one".into());
        lines.push("sql = true # offers data_sql, in which a query sees only what its caller may".into());
        let writes = |text: &str| (!self.writable.is_empty()).then(|| text.to_owned());
        lines.extend([writes(RECEIPTS), Some(RULES.into()), writes(WRITE_RULES)].into_iter().flatten());
        let offered = self.tables().filter(|(_, ownership)| ownership.is_offered());
        let names = offered.map(|(table, _)| table.name.as_str()).collect();
        lines.extend(
            self.tables().filter_map(|(table, ownership)| entity(self, table, ownership, &names)).flatten(),
        );
        lines.push(String::new());
        for (name, outcome) in self.outcomes() {
            if let Outcome::Withheld(why) = outcome {
                lines.push(format!("# Withheld: {}: {}.", printable(name), printable(&why)));
            }
        }
        lines.join("\n").trim_end().to_owned() + "\n"
    }
}

fn entity<'a>(
    proposal: &Proposal<'a>,
    table: &'a TableInfo,
    ownership: &Ownership<'_>,
    offered: &HashSet<&str>,
) -> Option<Vec<String>> {
    let relations = relations(table, offered);
    let owner_line = match ownership {
        Ownership::Column(column) => format!("tenant = {}", string(column)),
        Ownership::Via(owner) => {
            format!("tenant = {{ via = {} }}", string(&relations.iter().find(|(_, key)| key == owner)?.0))
        }
        Ownership::Shared => "shared = true".into(),
        Ownership::Withheld(_) => return None,
    };
    let mut lines = vec![
        format!("\n[entities.{}]", key(&table.name)),
        format!("table = {}", string(&table.name)),
        owner_line,
    ];
    lines.push(list("fields", columns::fields(table, proposal.samples).map(|column| &column.name))?);
    for (column, why) in columns::withheld(table, proposal.samples) {
        lines.push(format!("# Withheld: {}: {why}.", printable(&column.name)));
    }
    let searched =
        columns::fields(table, proposal.samples).filter(|column| columns::is_worth_searching(column, table));
    let searched = searched.map(|column| &column.name).filter(|name| *ownership != Ownership::Column(name));
    lines.extend(list("search", searched));
    if proposal.is_writable(&table.name) {
        let fields = proposal.writable_fields(table, ownership);
        lines.extend(list(
            "writable",
            fields.iter().filter(|(_, why_not)| why_not.is_none()).map(|(name, _)| *name),
        ));
        lines.extend(fields.iter().filter_map(|(name, why_not)| {
            Some(format!("# Not writable: {}: {}.", printable(name), (*why_not)?))
        }));
    }
    for (name, relation) in relations {
        let on: Vec<_> =
            relation.pairs().map(|(here, there)| format!("{} = {}", key(here), string(there))).collect();
        let to = string(&relation.target);
        let on = on.join(", ");
        lines.push(format!("relations.{} = {{ to = {to}, on = {{ {on} }} }}", key(&name)));
    }
    Some(lines)
}

/// Names each relation after its target, or after its columns when several have the same target.
fn relations<'a>(table: &'a TableInfo, offered: &HashSet<&str>) -> Vec<(String, &'a ForeignKey)> {
    let mut named = Vec::<(String, _)>::new();
    for key in table.foreign_keys.iter().filter(|key| offered.contains(key.target.as_str())) {
        let is_alone = table.foreign_keys.iter().filter(|other| other.target == key.target).count() == 1;
        let mut name = if is_alone { key.target.clone() } else { key.columns.join("_") };
        while named.iter().any(|(taken, _)| *taken == name) {
            name = format!("{name}_{}", key.target);
        }
        named.push((name, key));
    }
    named
}

fn list<'a>(name: &str, items: impl Iterator<Item = &'a String>) -> Option<String> {
    let items: Vec<_> = items.map(|item| string(item)).collect();
    let flat = format!("{name} = [{}]", items.join(", "));
    let fits = flat.len() <= MAX_LINE;
    (!items.is_empty())
        .then(|| if fits { flat } else { format!("{name} = [\n  {},\n]", items.join(",\n  ")) })
}

/// Escapes `${`, which would otherwise read an environment variable.
fn string(text: &str) -> String {
    TomlStringBuilder::new(&text.replace("${", "$${")).as_basic().to_toml_value()
}

fn key(name: &str) -> String {
    TomlKeyBuilder::new(name).as_default().to_toml_key()
}
