//! Named operations: the operator's own SQL, offered as tools. Ambit binds the caller's tenant and user as
//! parameters, and cannot confine the statement any further.

use std::sync::Arc;

use ambit_core::{KeyPath, Problem, text::quoted, tool::Risk};

use super::template::{Slot, Template, TemplateBody};
use crate::{
    config::{OperationSpec, Parameter},
    schema::Column,
    value::Kind,
};

/// An operation whose statement the database has accepted.
#[derive(Debug)]
pub struct CheckedOperation {
    pub(crate) template: Template,
    pub(crate) writes: bool,
    /// The columns of its result.
    pub(crate) columns: Vec<Column>,
    /// The same columns as the database described them, before the operator's `types`.
    pub(crate) described: Vec<Column>,
    /// A query that counts the rows which the write would change.
    pub(crate) counting: Option<Arc<CheckedOperation>>,
}

impl OperationSpec {
    /// Makes every check that needs no database.
    pub(crate) fn template(&self, at: &KeyPath) -> Result<Template, Vec<Problem>> {
        let template = self.parse().map_err(|why| vec![at.error(why)])?;
        let uses = |wanted: &Slot| template.slots.contains(wanted);
        let mut problems = Vec::new();
        for (name, parameter) in &self.parameters {
            let at = at.join("parameters").join(name.as_str());
            if !uses(&self.parameter_slot(name, parameter)) {
                problems
                    .push(at.error(format!("the statement does not use {}", quoted(&format!("{{{name}}}")))));
            }
            if parameter.list && [Kind::Json, Kind::Bytes, Kind::Any].contains(&parameter.kind) {
                problems.push(at.error("a list holds numbers, text, booleans, dates or timestamps"));
            }
        }
        problems.extend(match (uses(&Slot::Tenant), self.shared) {
            (false, false) => Some(
                at.error("use `{caller.tenant}`, or say `shared = true` if every tenant may run it as it is"),
            ),
            (true, true) => Some(at.join("shared").error("it uses `{caller.tenant}`, so it is not shared")),
            _ => None,
        });
        if [Risk::R2, Risk::R3].contains(&self.risk) {
            let why = "Ambit cannot undo your SQL, so a write is `R4` or `R5`, and waits for approval";
            problems.push(at.join("risk").error(why));
        }
        if problems.is_empty() { Ok(template) } else { Err(problems) }
    }

    fn parse(&self) -> Result<Template, String> {
        match (&self.sql, &self.function) {
            (Some(_), None) if !self.bind.is_empty() => {
                Err("`bind` is for a function; a statement holds its placeholders itself".into())
            }
            (Some(sql), None) => {
                self.check_verb(sql.as_str())?;
                Template::parse(sql, |name| self.slot(name))
            }
            (None, Some(function)) => self.function_call(function),
            _ => Err("give either `sql` or `function`".into()),
        }
    }

    /// Any other kind of statement could end the transaction, or change the session.
    fn check_verb(&self, sql: &str) -> Result<(), &'static str> {
        let mut lines = sql.lines().map(|line| line.trim_start_matches([' ', '\t', '(']));
        let code = lines.find(|line| !line.is_empty() && !line.starts_with("--")).unwrap_or_default();
        let verb = code.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default();
        match verb.to_lowercase().as_str() {
            "insert" | "update" | "delete" | "merge" if !self.risk.changes_state() => {
                Err("it writes, so its risk is `R4` or `R5`")
            }
            "select" | "with" | "values" | "insert" | "update" | "delete" | "merge" => Ok(()),
            _ => Err("start it with SELECT, WITH, VALUES, INSERT, UPDATE, DELETE or MERGE"),
        }
    }

    fn function_call(&self, function: &str) -> Result<Template, String> {
        let bound =
            self.bind.values().map(|value| Slot::of_caller(value.strip_prefix('{')?.strip_suffix('}')?));
        let given = self.parameters.keys().map(|name| self.slot(name));
        let slots = bound.chain(given).collect::<Option<_>>();
        Ok(Template {
            compared_columns: Default::default(),
            slots: slots.ok_or("`bind` gives an argument `{caller.tenant}` or `{caller.user}`")?,
            body: TemplateBody::FunctionCall {
                name: function.split('.').map(Into::into).collect(),
                arguments: self.bind.keys().chain(self.parameters.keys()).cloned().collect(),
            },
        })
    }

    fn slot(&self, name: &str) -> Option<Slot> {
        Slot::of_caller(name).or_else(|| Some(self.parameter_slot(name, self.parameters.get(name)?)))
    }

    fn parameter_slot(&self, name: &str, parameter: &Parameter) -> Slot {
        let kind = self.sql.is_some().then_some(parameter.kind);
        Slot::Parameter { name: name.into(), kind, is_list: parameter.list }
    }
}
