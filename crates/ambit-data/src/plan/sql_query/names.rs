//! Resolves the names of columns. Each is printed with its relation's unique alias, so the database cannot read it as
//! anything else, such as a function, a hidden column or a string.

use std::sync::Arc;

use ambit_core::{
    Error,
    spelling::folded,
    text::{quoted, quoted_list},
};
use sqlparser::ast::Ident;

use super::{
    compiler::{Compiler, Result},
    measure::MeasurePlan,
    scope::{Clause, Output, Scope, ScopeRelation, Slot, Spelling},
    tree::{Call, ColumnRef, Expr},
};
use crate::{catalog::Entity, schema::FunctionKind, value::Money};

/// What a name without a table refers to, in one scope.
enum Found {
    Column(Vec<Slot>),
    Output(usize),
}

impl Compiler<'_> {
    /// `None` if nothing has this name.
    pub(super) fn find_column(&mut self, name: &Ident) -> Result<Option<Expr>> {
        let typed = self.name(name);
        for spelling in self.spellings() {
            for depth in 0..=self.outer_scopes.len() {
                match self.find_in_scope(depth, &typed, spelling)? {
                    Some(Found::Column(slots)) => return self.refer_to(depth, &slots).map(Some),
                    Some(Found::Output(position)) => {
                        let output = self.scope_at(depth).outputs[position].clone();
                        self.grow(output.size)?;
                        return Ok(Some(Expr::Output(output.printed, output.origin)));
                    }
                    None => {}
                }
            }
        }
        match self.find_relation(&typed).filter(|_| self.has_standard_names()) {
            Some((depth, relation)) => self.whole_row(depth, relation).map(Some),
            None => Ok(None),
        }
    }

    fn find_in_scope(&self, depth: usize, typed: &str, spelling: Spelling) -> Result<Option<Found>> {
        let Some(scope) = self.scopes().nth(depth) else { return Ok(None) };
        let matching = Vec::from_iter(
            scope.visible.columns.iter().filter(|column| spelling.matches(&column.name, typed)),
        );
        let alias = scope.outputs.iter().position(|output| spelling.matches(&output.name, typed));
        let is_on_groups = scope.clause == Clause::Having && scope.is_after_grouping;
        match matching[..] {
            _ if self.has_mysql_names() && is_on_groups && alias.is_some() => Ok(alias.map(Found::Output)),
            [only] => Ok(Some(Found::Column(only.slots.clone()))),
            [] if self.has_loose_names() || (self.has_mysql_names() && scope.clause != Clause::Where) => {
                Ok(alias.map(Found::Output))
            }
            [] => Ok(None),
            // SQLite renames the later columns of a subquery that repeats a name.
            [first, ..]
                if self.has_loose_names()
                    && matching.iter().all(|other| other.slots[0].relation == first.slots[0].relation) =>
            {
                Ok(Some(Found::Column(first.slots.clone())))
            }
            _ => Err(self.ambiguous(typed, scope, matching.iter().map(|column| column.slots[0]))),
        }
    }

    /// A column such as `o.total`. A schema before the table is not needed to find it.
    pub(super) fn qualified_column(&mut self, parts: &[Ident]) -> Result<Expr> {
        let [.., table, column] = parts else { return Err(self.not_allowed("an empty name")) };
        let typed = self.name(column);
        let table = self.name(table);
        let Some((depth, relation)) = self.find_relation(&table) else {
            return Err(self.unknown_relation(&table));
        };
        // SQLite lets tables share an alias, and looks through all of them.
        let mut candidates = self
            .scopes()
            .enumerate()
            .flat_map(|(at_depth, scope)| {
                scope.visible_relations().map(move |(position, found)| (at_depth, position, found))
            })
            .filter(|(at_depth, position, found)| {
                (*at_depth, *position) == (depth, relation)
                    || (self.has_loose_names() && found.name.eq_ignore_ascii_case(&table))
            });
        let found = candidates.find_map(|(depth, relation, found)| {
            let named = |spelling: Spelling| {
                let columns = found
                    .columns
                    .iter()
                    .enumerate()
                    .filter(|(_, column)| spelling.matches(&column.name, &typed));
                Some(Vec::from_iter(columns.map(|(column, _)| Slot { relation, column })))
                    .filter(|slots| !slots.is_empty())
            };
            Some((depth, self.spellings().find_map(named)?))
        });
        drop(candidates);
        match found {
            Some((depth, slots)) if slots.len() == 1 || self.has_loose_names() => {
                self.refer_to(depth, &slots[..1])
            }
            Some(_) => Err(self.at.refuse(format_args!(
                "{} has several columns named {}. Give each its own alias.",
                quoted(&table),
                quoted(&typed)
            ))),
            None => Err(self.unknown_column(Some(&table), &typed)),
        }
    }

    /// The depth of its scope, and its position there.
    pub(super) fn find_relation(&self, typed: &str) -> Option<(usize, usize)> {
        self.spellings().find_map(|spelling| {
            self.scopes().enumerate().find_map(|(depth, scope)| {
                let (position, _) =
                    scope.visible_relations().find(|(_, found)| spelling.matches(&found.name, typed))?;
                Some((depth, position))
            })
        })
    }

    pub(super) fn whole_row(&mut self, depth: usize, relation: usize) -> Result<Expr> {
        self.refuse_any(&[(self.is_in_measure, "a whole row in a measure")])?;
        for column in 0..self.scope_at(depth).relations[relation].columns.len() {
            self.refer_to(depth, &[Slot { relation, column }])?;
        }
        let relation = &self.scope_at(depth).relations[relation];
        let row = Expr::Row(relation.alias.clone());
        // A row in a row doubles its quotes when it becomes text.
        Ok(if relation.entity.is_some() { row } else { Expr::Member(row.into(), 1) })
    }

    /// The first of these columns that is not null.
    pub(super) fn refer_to(&mut self, depth: usize, slots: &[Slot]) -> Result<Expr> {
        let at = self.at;
        let scope = self.scope_at(depth);
        let size = slots.iter().map(|slot| 1 + scope.output(*slot).size).sum();
        let columns = Vec::from_iter(slots.iter().map(|slot| Expr::Column(scope.refer_to(*slot, at))));
        self.grow(size)?;
        Ok(match <[_; 1]>::try_from(columns) {
            Ok([only]) => only,
            Err(columns) => Expr::Call(Call::new("coalesce", FunctionKind::Scalar, columns, at).into()),
        })
    }

    pub(super) fn output_behind(&self, column: &ColumnRef) -> Option<&Output> {
        let relation = self
            .scopes()
            .flat_map(|scope| &scope.relations)
            .find(|relation| relation.alias == column.relation)?;
        relation.columns.iter().find(|output| output.printed == column.name)
    }

    /// The unit of a field that holds money, or of a total of one.
    pub(super) fn money_of(&self, expr: &Expr) -> Option<Arc<Money>> {
        const KEEPS_THE_UNIT: [&str; 9] =
            ["sum", "total", "avg", "min", "max", "median", "round", "abs", "coalesce"];
        match expr.without_parentheses() {
            Expr::Column(column) => self.output_behind(column)?.money.clone(),
            Expr::Call(call) if KEEPS_THE_UNIT.contains(&call.name) => self.money_of(call.arguments.first()?),
            other => other.origin()?.money.clone(),
        }
    }

    fn ambiguous(&self, typed: &str, scope: &Scope<'_>, slots: impl Iterator<Item = Slot>) -> Error {
        let choices =
            slots.map(|slot| format!("{}.{}", scope.relations[slot.relation].name, scope.output(slot).name));
        self.at.refuse(format_args!(
            "the column {} is ambiguous. Write one of {}.",
            quoted(typed),
            quoted_list(choices.take(10))
        ))
    }

    fn relations_in_sight(&self) -> impl Iterator<Item = &ScopeRelation<'_>> {
        self.scopes().flat_map(|scope| scope.visible_relations().map(|(_, relation)| relation))
    }

    pub(super) fn unknown_relation(&self, typed: &str) -> Error {
        let known = Vec::from_iter(self.relations_in_sight().map(|relation| relation.name.as_str()));
        let message = format_args!("no table in FROM that can be seen from here is named {}.", quoted(typed));
        self.at.unknown(message, typed, &known)
    }

    pub(super) fn unknown_column(&self, table: Option<&str>, typed: &str) -> Error {
        let is_meant = |relation: &&ScopeRelation<'_>| {
            table.is_none_or(|table| relation.name.eq_ignore_ascii_case(table))
        };
        let has_it = |relation: &&ScopeRelation<'_>| {
            relation.columns.iter().any(|column| folded(&column.name) == folded(typed))
        };
        let mut entities = self.relations_in_sight().filter(is_meant).filter_map(|relation| relation.entity);
        let usable_measure = |entity| {
            Entity::measure(entity, typed).filter(|measure| {
                !self.is_in_measure && MeasurePlan::compile(self.view, entity, measure).is_ok()
            })
        };
        if let Some(measure) = entities.find_map(usable_measure) {
            return self.at.refuse(format_args!(
                "{} is a measure, not a column. Write its SQL: {}",
                quoted(typed),
                measure.sql
            ));
        }
        let missing = match table {
            Some(table) => format!("{} has no column {}.", quoted(table), quoted(typed)),
            None => format!("there is no column {}.", quoted(typed)),
        };
        if let Some(other) = self.relations_in_sight().filter(|relation| !is_meant(relation)).find(has_it) {
            return self.at.refuse(format_args!("{missing} {} has one.", quoted(&other.name)));
        }
        if table.is_none() && self.scope.outputs.iter().any(|output| output.name == typed) {
            return self.at.refuse(format_args!(
                "{missing} An alias of the select list cannot be used here. Repeat its expression."
            ));
        }
        let columns = self.relations_in_sight().filter(is_meant).flat_map(|relation| &relation.columns);
        self.at.unknown(missing, typed, &Vec::from_iter(columns.map(|column| column.name.as_str())))
    }
}
