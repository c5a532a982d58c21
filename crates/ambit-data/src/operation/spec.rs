//! `[operations.NAME]`, as it was written.

use ambit_core::{KeyPath, Problem, text::quoted, tool::Risk};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Slot, Template};
use crate::{sql::identifier, value::Kind};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct OperationSpec {
    pub(super) description: String,
    pub(super) risk: Risk,
    sql: Option<String>,
    function: Option<String>,
    /// The function's arguments that the host fills in.
    #[serde(default)]
    bind: IndexMap<String, String>,
    #[serde(default)]
    pub(super) parameters: IndexMap<String, Parameter>,
    #[serde(default)]
    shared: bool,
    /// The kinds of result columns. SQLite knows none for an expression.
    #[serde(default)]
    pub(super) types: IndexMap<String, Kind>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(super) struct Parameter {
    #[serde(rename = "type")]
    pub(super) kind: Kind,
    pub(super) description: Option<String>,
    #[serde(default)]
    pub(super) optional: bool,
    /// It takes a list of such values, for `IN ({name})`.
    #[serde(default)]
    pub(super) list: bool,
}

impl OperationSpec {
    /// A read without parameters.
    pub(crate) fn lookup(sql: &str) -> Self {
        let (description, function, bind, parameters, shared, types) = Default::default();
        Self { description, risk: Risk::R1, sql: Some(sql.into()), function, bind, parameters, shared, types }
    }

    /// A function that takes the tenant, the user and one JSON value, under these names.
    pub(crate) fn of_function(
        function: &str,
        description: &str,
        risk: Risk,
        [tenant, user, payload]: [&str; 3],
    ) -> Self {
        let json = Parameter { kind: Kind::Json, description: None, optional: false, list: false };
        Self {
            description: description.into(),
            risk,
            sql: None,
            function: Some(function.into()),
            bind: [(tenant.into(), "{caller.tenant}".into()), (user.into(), "{caller.user}".into())].into(),
            parameters: [(payload.into(), json)].into(),
            ..Self::lookup("")
        }
    }

    pub(super) fn is_function(&self) -> bool {
        self.function.is_some()
    }

    pub(super) fn template(&self, at: &KeyPath) -> Result<Template, Vec<Problem>> {
        let sql = self.statement().map_err(|why| vec![at.error(why)])?;
        let template = Template::parse(&sql, |name| self.slot(name)).map_err(|why| vec![at.error(why)])?;
        let uses = |wanted: &Slot| template.slots().any(|slot| slot == wanted);
        let unused = self.parameters.keys().filter(|name| self.slot(name).is_none_or(|slot| !uses(&slot)));
        let mut problems: Vec<_> = unused
            .map(|name| {
                at.join("parameters")
                    .join(name.as_str())
                    .error(format!("the statement does not use {}", quoted(&format!("{{{name}}}"))))
            })
            .collect();
        let is_odd_list = |parameter: &Parameter| {
            parameter.list && [Kind::Json, Kind::Bytes, Kind::Any].contains(&parameter.kind)
        };
        problems.extend(self.parameters.iter().filter(|(_, parameter)| is_odd_list(parameter)).map(
            |(name, _)| {
                at.join("parameters")
                    .join(name.as_str())
                    .error("a list holds numbers, text, booleans, dates or timestamps")
            },
        ));
        problems.extend(match (uses(&Slot::Tenant), self.shared) {
            (false, false) => Some(
                at.error("use `{caller.tenant}`, or say `shared = true` if every tenant may run it as it is"),
            ),
            (true, true) => Some(at.join("shared").error("it uses `{caller.tenant}`, so it is not shared")),
            _ => None,
        });
        if [Risk::R2, Risk::R3].contains(&self.risk) {
            problems.push(
                at.join("risk")
                    .error("Ambit cannot undo your SQL, so a write is `R4` or `R5`, and waits for approval"),
            );
        }
        if problems.is_empty() { Ok(template) } else { Err(problems) }
    }

    fn slot(&self, name: &str) -> Option<Slot> {
        let Parameter { kind, list, .. } = self.parameters.get(name)?;
        Some(Slot::Parameter { name: name.into(), kind: self.sql.as_ref().map(|_| *kind), is_list: *list })
    }

    fn statement(&self) -> Result<String, &'static str> {
        match (&self.sql, &self.function) {
            (Some(_), None) if !self.bind.is_empty() => {
                Err("`bind` is for a function; a statement holds its placeholders itself")
            }
            (Some(sql), None) => {
                let code = sql
                    .lines()
                    .map(|line| line.trim_start_matches([' ', '\t', '(']))
                    .find(|line| !line.is_empty() && !line.starts_with("--"));
                let verb = code
                    .and_then(|code| code.split(|letter: char| !letter.is_ascii_alphabetic()).next())
                    .unwrap_or_default();
                // Any other statement could end the transaction, or change the session.
                match verb.to_lowercase().as_str() {
                    "insert" | "update" | "delete" | "merge" if !self.risk.changes_state() => {
                        Err("it writes, so its risk is `R4` or `R5`")
                    }
                    "select" | "with" | "values" | "insert" | "update" | "delete" | "merge" => {
                        Ok(sql.clone())
                    }
                    _ => Err("start it with SELECT, WITH, VALUES, INSERT, UPDATE, DELETE or MERGE"),
                }
            }
            (None, Some(_))
                if self
                    .bind
                    .values()
                    .any(|value| !["{caller.tenant}", "{caller.user}"].contains(&value.as_str())) =>
            {
                Err("`bind` gives an argument `{caller.tenant}` or `{caller.user}`")
            }
            (None, Some(function)) => {
                let given = self.parameters.keys().map(|name| (name, format!("{{{name}}}")));
                let arguments = self.bind.iter().map(|(name, value)| (name, value.clone())).chain(given);
                let arguments =
                    Vec::from_iter(arguments.map(|(name, value)| format!("{} => {value}", identifier(name))));
                Ok(format!(
                    "SELECT * FROM {}({})",
                    Vec::from_iter(function.split('.').map(identifier)).join("."),
                    arguments.join(", ")
                ))
            }
            _ => Err("give either `sql` or `function`"),
        }
    }
}
