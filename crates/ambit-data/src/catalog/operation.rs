//! Named operations: the operator's own SQL, offered as tools. Ambit binds the caller's tenant and user as
//! parameters, and cannot confine the statement any further.

use std::sync::Arc;

use ambit_core::{KeyPath, Problem, text::quoted, tool::Risk};

use super::template::{Slot, Template, TemplateBody};
use crate::{
    config::{OperationSpec, Parameter},
    error::Rejection,
    schema::{Column, Schema, TableName, mentions},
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
    /// The tables that it names, of those that each tenant has of its own.
    pub(crate) tenants_tables: Vec<TableName>,
    /// A query that counts the rows which the write would change.
    pub(crate) counting: Option<Arc<CheckedOperation>>,
}

impl CheckedOperation {
    pub(crate) fn needs_tenant(&self) -> bool {
        self.template.slots.contains(&Slot::Tenant) || !self.tenants_tables.is_empty()
    }
}

impl OperationSpec {
    fn text(&self) -> String {
        self.sql.as_ref().map(|sql| sql.as_str().to_lowercase()).unwrap_or_default()
    }

    pub(crate) fn tenants_tables(&self, schema: &Schema) -> Vec<TableName> {
        let text = self.text();
        let own = schema.tables.iter().filter(|table| table.is_per_tenant).map(|table| &table.sql_name);
        own.filter(|name| mentions(&text, &name.table.to_lowercase())).cloned().collect()
    }

    /// Whether the statement names some of the tenant's own tables, and no others.
    fn keeps_to_tenants_tables(&self, schema: &Schema) -> bool {
        let text = self.text();
        let own = self.tenants_tables(schema);
        let is_meant = |name: &TableName| {
            let has_schema = name.schema.as_ref().is_some_and(|schema| text.contains(&schema.to_lowercase()));
            mentions(&text, &name.table.to_lowercase())
                && (has_schema || own.iter().all(|own| own.table != name.table))
        };
        !own.is_empty()
            && !schema.tables.iter().any(|table| !table.is_per_tenant && is_meant(&table.sql_name))
    }

    /// Something must keep the statement to one tenant, unless the file says that nothing has to.
    pub(crate) fn check_scope(&self, template: &Template, schema: &Schema) -> Result<(), Rejection> {
        let why = "use `{caller.tenant}`, or say `shared = true` if every tenant may run it as it is";
        if self.shared || template.slots.contains(&Slot::Tenant) || self.keeps_to_tenants_tables(schema) {
            Ok(())
        } else if schema.has_tables_per_tenant() {
            // A migration may have removed the tenant's own table that it names.
            Err(Rejection::Mismatch(format!("name only tables that each tenant has of its own, {why}")))
        } else {
            Err(Rejection::Mistake(why.into()))
        }
    }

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
        if uses(&Slot::Tenant) && self.shared {
            problems.push(at.join("shared").error("it uses `{caller.tenant}`, so it is not shared"));
        }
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
