//! Writes `ambit.toml`: a summary, what to look at, the settings, and then the entities.

use indexmap::IndexMap;

use super::{
    decisions::Decisions,
    syntax::{comment, paragraph, string},
};
use crate::config::PerTenantSpec;
use crate::init::ownership::Ownership;

/// With more entities than this, each gets a file of its own.
const MAX_ENTITIES_IN_ONE_FILE: usize = 25;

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
tools = ["data_create", "data_update", "data_delete", "data_change"]
approvers = ["approver"]"#;

const RECEIPTS: &str = "\
# receipts = true # adds one small table, so that after a crash every write's outcome can be proven";

pub(in crate::init) struct ConfigText {
    summary: String,
    /// What follows the database's URL.
    settings: String,
    /// Each entity's name and text.
    entities: Vec<(String, String)>,
}

impl ConfigText {
    pub(in crate::init) fn of(decisions: &Decisions<'_>, review: &[String]) -> Self {
        let writes = |text: &str| (!decisions.writable.is_empty()).then(|| text.to_owned());
        let settings = [
            Some("time_zone = \"UTC\" # of timestamps that are stored without one".into()),
            Some("sql = true # offers data_sql, in which a query sees only what its caller may".into()),
            writes("change_sets = true # offers data_change, which writes several rows under one approval"),
            writes(RECEIPTS),
            decisions.row_security_line(),
            decisions.per_tenant.and_then(per_tenant_table),
            Some(RULES.into()),
            writes(WRITE_RULES),
        ];
        let entities = decisions
            .offered()
            .filter_map(|table| Some((table.name().into(), decisions.entity_text(table)?)));
        Self {
            summary: summary(decisions, review),
            settings: Vec::from_iter(settings.into_iter().flatten()).join("\n"),
            entities: entities.collect(),
        }
    }

    pub(in crate::init) fn has_many_entities(&self) -> bool {
        self.entities.len() > MAX_ENTITIES_IN_ONE_FILE
    }

    /// With a folder to include, it leaves the entities to [`Self::entity_files`].
    pub(in crate::init) fn main_file(&self, url: &str, folder: Option<&str>) -> String {
        let Self { summary, settings, entities } = self;
        let include = folder.map(|folder| format!("include = [{}] # the entities\n\n", string(folder)));
        let entities = entities.iter().filter(|_| folder.is_none()).map(|(_, text)| format!("\n{text}"));
        let (include, entities) = (include.unwrap_or_default(), String::from_iter(entities));
        format!("{summary}\n\n{include}[database]\nurl = {}\n{settings}\n{entities}", string(url))
    }

    /// The name and text of each file.
    pub(in crate::init) fn entity_files(&self) -> IndexMap<String, String> {
        let mut files = IndexMap::<_, String>::new();
        for (name, text) in &self.entities {
            files.entry(file_name(name)).or_default().push_str(text);
        }
        files
    }
}

fn per_tenant_table(spec: &PerTenantSpec) -> Option<String> {
    let (separation, pattern) = spec.pattern().ok()?;
    let lookup = spec.lookup.as_ref().map(|sql| format!("lookup = {}\n", string(sql.as_str())));
    Some(format!(
        "\n[database.per_tenant]\n{separation} = {}\n{}sample_tenant = {} # the file is checked against this tenant's tables",
        string(pattern.as_written()),
        lookup.unwrap_or_default(),
        string(spec.sample_tenant.as_str()),
    ))
}

/// It is safe on any file system. Entities whose names give the same one share the file.
pub(in crate::init) fn file_name(entity: &str) -> String {
    let safe = entity
        .chars()
        .take(100)
        .map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '_' });
    String::from_iter(safe) + ".toml"
}

fn summary(decisions: &Decisions<'_>, review: &[String]) -> String {
    let count = |test: fn(&Ownership<'_>) -> bool| {
        decisions.offered().filter(|it| test(decisions.ownership(it))).count()
    };
    let kinds = [
        (count(|it| matches!(it, Ownership::WholeTable)), "of each tenant's own"),
        (count(|it| matches!(it, Ownership::Column(_))), "by a tenant column"),
        (count(|it| matches!(it, Ownership::Via(_))), "through another table"),
        (count(|it| matches!(it, Ownership::Condition { .. })), "by a condition"),
        (count(|it| matches!(it, Ownership::Shared)), "shared by all"),
    ];
    let kinds = kinds.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!(", {count} {how}"));
    let (offered, all) = (decisions.offered().count(), decisions.survey.tables.len());
    let mut lines = vec![
        comment("Agents can reach only what is listed here. Run `ambit check` after each change."),
        paragraph(&format!(
            "{offered} of {all} tables are offered{}.",
            String::from_iter(kinds).replacen(',', ":", 1)
        )),
    ];
    if !review.is_empty() {
        lines.extend(["#".into(), comment("Look at these first:")]);
        lines.extend(review.iter().map(|note| paragraph(&format!("- {note}"))));
    }
    let mut withheld = Vec::from_iter(decisions.withheld());
    withheld.sort_by_key(|(_, why)| !why.contains("`--owner"));
    lines.extend(withheld.first().map(|_| "#".into()));
    lines.extend(withheld.iter().map(|(name, why)| comment(&format!("Withheld: {name}: {why}."))));
    lines.join("\n")
}
