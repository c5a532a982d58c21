//! What `init` has seen of a schema. With it, `--update` tells what is new from what the operator has removed.

use indexmap::IndexMap;
use serde::Deserialize;

use super::text::{comment, key, list, string};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct InitRecord {
    /// As `--tenant` takes it.
    pub(super) tenant: Option<String>,
    /// As `--project` takes it, from the configuration's folder.
    pub project: Option<String>,
    /// The tables that `init` itself withheld. It tries them again.
    pub(super) withheld: Vec<String>,
    /// The columns of each table that has had an entity, or that the operator chose to leave out.
    pub(super) tables: IndexMap<String, Vec<String>>,
}

impl InitRecord {
    pub fn to_toml(&self) -> String {
        let setting =
            |name: &str, value: &Option<String>| value.as_ref().map(|it| format!("{name} = {}", string(it)));
        let head = [
            Some(comment(
                "What `ambit init` has seen, so that `--update` proposes only what is new. Commit it.",
            )),
            setting("tenant", &self.tenant),
            setting("project", &self.project),
            list("withheld", self.withheld.iter().map(String::as_str)),
            Some("\n[tables]".into()),
        ];
        let tables =
            self.tables.iter().map(|(name, columns)| list(&key(name), columns.iter().map(String::as_str)));
        head.into_iter().chain(tables).flatten().map(|line| line + "\n").collect()
    }
}
