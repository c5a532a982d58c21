//! `ambit permissions`: a table of who can do what.

use std::collections::BTreeSet;

use ambit_core::{
    Caller, Resource, Role, RuleName, Scope,
    policy::{Approver, Effect, Outlook},
    spelling::hint,
    text::quoted,
};
use ambit_data::{EntityPermissions, Reach, RowAction, Rows, is_data_tool};
use ambit_engine::Snapshot;
use ambit_host::{Assembly, Extras, Purpose};
use clap::Args;
use serde::Serialize;

use super::context::Context;
use crate::{caller::CallerFlags, failure::Failure, output::columns};

const READ_TOOLS: [&str; 4] = ["data_query", "data_aggregate", "data_search", "data_sql"];

#[derive(Args)]
pub(crate) struct Permissions {
    /// Show only this entity, with all of its fields
    entity: Option<String>,
    /// Show a column for a caller with these roles, separated by commas. May be repeated [default: each role alone]
    #[arg(long = "role", value_name = "ROLES")]
    roles: Vec<String>,
}

#[derive(Serialize)]
struct Table {
    /// The roles of each column's caller.
    roles: Vec<Vec<Role>>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    subject: Subject,
    /// One for each column.
    cells: Vec<Cell>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject {
    Operation { entity: Resource, operation: RowAction },
    Field { entity: Resource, field: String },
    Tool { tool: String },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Call(Permission),
    Field { read: bool, write: bool },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Permission {
    decision: Effect,
    rows: Rows,
    approvers: Vec<Approver>,
    scopes: BTreeSet<Scope>,
    /// The rules whose `when` could make the decision stricter.
    depends_on: BTreeSet<RuleName>,
    /// The tools that can read it, if not all can.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    only_with: Vec<&'static str>,
}

impl Permissions {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let assembly = context.read_config()?.assemble(Purpose::Local, &Extras::default()).await?;
        if let Some(name) = self.entity.as_ref().filter(|name| !assembly.entities.contains(name)) {
            let hint = hint(name, assembly.entities.iter().map(String::as_str));
            return Err(Failure::usage(format!("there is no entity {}.{hint}", quoted(name))));
        }
        let mut table = Table { roles: Vec::new(), rows: Vec::new() };
        for roles in self.columns(&assembly)? {
            let caller = CallerFlags { roles: roles.clone(), ..CallerFlags::default() }.issue();
            let column = self.column(&assembly, &caller);
            // Callers without a role get a column only if they can do something.
            if roles.is_empty()
                && !table.roles.is_empty()
                && !column.iter().any(|(_, cell)| cell.permits_anything())
            {
                continue;
            }
            table.roles.push(roles);
            for (position, (subject, cell)) in column.into_iter().enumerate() {
                match table.rows.get_mut(position) {
                    Some(row) => row.cells.push(cell),
                    None => table.rows.push(Row { subject, cells: vec![cell] }),
                }
            }
        }
        context.output.show(&table, describe)
    }

    fn columns(&self, assembly: &Assembly) -> Result<Vec<Vec<Role>>, Failure> {
        if !self.roles.is_empty() {
            let parse = |typed: &String| {
                typed.split(',').map(|role| role.trim().parse().map_err(Failure::usage)).collect()
            };
            return self.roles.iter().map(parse).collect();
        }
        let of_entities = assembly.catalog().into_iter().flat_map(|catalog| catalog.roles());
        let roles = BTreeSet::from_iter(assembly.snapshot.policy.roles().chain(of_entities));
        Ok(roles.into_iter().map(|role| vec![role.clone()]).chain([Vec::new()]).collect())
    }

    /// Every caller gets the same subjects, in the same order.
    fn column(&self, assembly: &Assembly, caller: &Caller) -> Vec<(Subject, Cell)> {
        let judge = Judge { snapshot: &assembly.snapshot, caller };
        let entities = assembly.catalog().into_iter().flat_map(|catalog| catalog.permissions(caller.roles()));
        let entities = entities.filter(|it| self.entity.as_ref().is_none_or(|name| it.name.as_str() == name));
        let mut column =
            Vec::from_iter(entities.flat_map(|entity| judge.entity(&entity, self.entity.is_some())));
        let tools = assembly.snapshot.registry.served().map(|tool| tool.spec.name());
        for tool in tools.filter(|name| self.entity.is_none() && !is_data_tool(name)) {
            let permission = judge.call(tool, None, &Reach { rows: Rows::All, scopes: BTreeSet::new() });
            column.push((Subject::Tool { tool: tool.into() }, Cell::Call(permission)));
        }
        column
    }
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    caller: &'a Caller,
}

impl Judge<'_> {
    fn entity(&self, entity: &EntityPermissions<'_>, has_all_fields: bool) -> Vec<(Subject, Cell)> {
        let read = (RowAction::Read, self.read(entity));
        let writes = Vec::from_iter(entity.writes.iter().map(|(operation, reach)| {
            (*operation, self.call(&format!("data_{operation}"), Some(entity.name), reach))
        }));
        let may_read = read.1.decision != Effect::Deny;
        let may_write = writes
            .iter()
            .any(|(operation, it)| *operation != RowAction::Delete && it.decision != Effect::Deny);
        let operations = [read].into_iter().chain(writes).map(|(operation, permission)| {
            (Subject::Operation { entity: entity.name.clone(), operation }, Cell::Call(permission))
        });
        let fields =
            entity.fields.iter().filter(|field| has_all_fields || field.is_restricted).map(|field| {
                let cell =
                    Cell::Field { read: may_read && field.is_visible, write: may_write && field.is_writable };
                (Subject::Field { entity: entity.name.clone(), field: field.name.into() }, cell)
            });
        operations.chain(fields).collect()
    }

    /// By the tool that permits most.
    fn read(&self, entity: &EntityPermissions<'_>) -> Permission {
        let served = READ_TOOLS.into_iter().filter(|tool| self.snapshot.registry.get(tool).is_some());
        let by_tool =
            Vec::from_iter(served.map(|tool| (tool, self.call(tool, Some(entity.name), &entity.read))));
        let able = Vec::from_iter(
            by_tool.iter().filter(|(_, it)| it.decision != Effect::Deny).map(|(tool, _)| *tool),
        );
        let only_with = if able.len() < by_tool.len() { able } else { Vec::new() };
        let best = by_tool.into_iter().map(|(_, it)| it).min_by_key(|it| (it.decision, it.depends_on.len()));
        Permission { only_with, ..best.unwrap_or_else(|| self.call("", None, &entity.read)) }
    }

    fn call(&self, tool: &str, resource: Option<&Resource>, reach: &Reach<'_>) -> Permission {
        let Snapshot { registry, policy, writes, .. } = self.snapshot;
        let spec = registry.get(tool).map(|tool| &tool.spec);
        let spec = spec
            .filter(|it| reach.rows != Rows::None && !(writes.read_only && it.security.risk.changes_state()));
        let Outlook { effect, approvers, conditions } =
            spec.map_or(Outlook::DENIED, |spec| policy.outlook(self.caller, spec, resource));
        let scopes = spec
            .into_iter()
            .flat_map(|spec| &spec.security.required_scopes)
            .chain(reach.scopes.iter().copied());
        Permission {
            decision: effect,
            rows: if effect == Effect::Deny { Rows::None } else { reach.rows },
            approvers,
            scopes: scopes.cloned().collect(),
            depends_on: conditions,
            only_with: Vec::new(),
        }
    }
}

impl Cell {
    fn permits_anything(&self) -> bool {
        matches!(self, Self::Call(permission) if permission.decision != Effect::Deny)
    }
}

fn describe(Table { roles, rows }: &Table) -> String {
    let mut footnotes = Vec::new();
    let heading = |roles: &Vec<Role>| if roles.is_empty() { "(no role)".into() } else { joined(roles, ",") };
    let mut lines =
        vec![Vec::from_iter([String::new(), String::new()].into_iter().chain(roles.iter().map(heading)))];
    for Row { subject, cells } in rows {
        let names = match subject {
            Subject::Operation { entity, operation } => [entity.to_string(), operation.to_string()],
            Subject::Field { entity, field } => [entity.to_string(), format!(".{field}")],
            Subject::Tool { tool } => [tool.clone(), "call".into()],
        };
        lines.push(
            names.into_iter().chain(cells.iter().map(|cell| cell_text(cell, &mut footnotes))).collect(),
        );
    }
    let footnotes = footnotes.iter().zip(1..).map(|(note, number): (_, u32)| format!("\n[{number}] {note}"));
    columns(lines) + &String::from_iter(footnotes)
}

fn cell_text(cell: &Cell, footnotes: &mut Vec<String>) -> String {
    let Permission { decision, rows, approvers, scopes, depends_on, only_with } = match cell {
        Cell::Field { read: true, write: true } => return "read, write".into(),
        Cell::Field { read: true, .. } => return "read".into(),
        Cell::Field { write: true, .. } => return "write".into(),
        Cell::Call(permission) if cell.permits_anything() => permission,
        _ => return "-".into(),
    };
    let mut text = match (decision, rows) {
        (Effect::Approve, Rows::Some) => "some rows, approval",
        (Effect::Approve, _) => "approval",
        (_, Rows::Some) => "some rows",
        _ => "yes",
    }
    .to_owned();
    let notes = [
        (!approvers.is_empty()).then(|| format!("Approved by {}.", joined(approvers, ", "))),
        (!depends_on.is_empty())
            .then(|| format!("It depends on the rule {}.", joined(depends_on, " and the rule "))),
        (!scopes.is_empty()).then(|| format!("It needs the scope {}.", joined(scopes, " and the scope "))),
        (!only_with.is_empty()).then(|| format!("Only with {}.", joined(only_with, ", "))),
    ];
    for note in notes.into_iter().flatten() {
        let known = footnotes.iter().position(|other| *other == note);
        text += &format!(" [{}]", known.unwrap_or(footnotes.len()) + 1);
        footnotes.extend(known.is_none().then_some(note));
    }
    text
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}
