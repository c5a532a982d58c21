//! Compiles `FROM`. A table is a `WITH` query, or an entity that the caller may read. There is no other kind.

use std::{mem, ops::Range};

use ambit_core::{Error, text::quoted};
use sqlparser::ast;

use super::{
    compiler::{Compiler, Result},
    scope::{BareColumn, Output, ScopeRelation, Slot, Visible, unique_name},
    tree::{Call, EntityRows, Expr, FromItem, Join, JoinCondition, JoinKind, Name, Relation, Source},
};
use crate::{
    catalog::Entity,
    schema::{FunctionKind, Operator},
};

/// SQLite's own limit.
const MAX_RELATIONS: usize = 64;
/// What a confined relation adds to the size of a query, for each of its tables.
const TABLE_SIZE: usize = 50;

#[derive(Default)]
pub(super) struct FromClause<'q> {
    pub(super) items: Vec<FromItem>,
    pub(super) relations: Vec<Relation>,
    /// They are compiled later, because in SQLite they can refer to later tables and to aliases.
    pub(super) conditions: Vec<PendingCondition<'q>>,
}

pub(super) struct PendingCondition<'q> {
    test: PendingTest<'q>,
    filtered: Range<usize>,
}

enum PendingTest<'q> {
    On(&'q ast::Expr, Visible),
    /// The left and right side of each column of `USING`.
    Using(Vec<[Vec<Slot>; 2]>),
}

/// Where one side of a join starts, among the scope's relations and bare columns.
#[derive(Clone, Copy, Default)]
struct Start {
    relation: usize,
    column: usize,
}

/// A table before it has its alias.
struct Unaliased<'a> {
    name: String,
    source: Source,
    columns: Vec<Output>,
    entity: Option<&'a Entity>,
}

impl<'a> Compiler<'a> {
    pub(super) fn from<'q>(&mut self, tables: &'q [ast::TableWithJoins]) -> Result<FromClause<'q>> {
        let mut from = FromClause::default();
        for table in tables {
            // To SQLite a comma is a join like any other, so what stands before it is part of the left side.
            let start = if self.has_loose_names() { Start::default() } else { self.next_start() };
            let item = self.joins(table, start, &mut from)?;
            from.items.push(item);
        }
        Ok(from)
    }

    fn next_start(&self) -> Start {
        Start { relation: self.scope.relations.len(), column: self.scope.visible.columns.len() }
    }

    fn joins<'q>(
        &mut self,
        ast::TableWithJoins { relation, joins }: &'q ast::TableWithJoins,
        start: Start,
        from: &mut FromClause<'q>,
    ) -> Result<FromItem> {
        let mut left = self.table(relation, from)?;
        for ast::Join { relation, global, join_operator } in joins {
            let (kind, constraint) = match join_operator {
                _ if *global => return Err(self.not_allowed("GLOBAL")),
                ast::JoinOperator::Join(on) | ast::JoinOperator::Inner(on) => (JoinKind::Inner, on),
                ast::JoinOperator::Left(on) | ast::JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
                ast::JoinOperator::Right(on) | ast::JoinOperator::RightOuter(on) => (JoinKind::Right, on),
                ast::JoinOperator::FullOuter(on) => (self.operator("FULL JOIN").map(|_| JoinKind::Full)?, on),
                ast::JoinOperator::CrossJoin(on) => (JoinKind::Cross, on),
                _ => return Err(self.not_allowed("this kind of join")),
            };
            let middle = self.next_start();
            let right = self.table(relation, from)?;
            let end = self.scope.relations.len();
            let filtered = match kind {
                JoinKind::Inner | JoinKind::Cross => start.relation..end,
                JoinKind::Left => middle.relation..end,
                JoinKind::Right => start.relation..middle.relation,
                JoinKind::Full => 0..0,
            };
            let condition = self.constraint(constraint, kind, start, middle)?.map(|test| {
                from.conditions.push(PendingCondition { test, filtered });
                from.conditions.len() - 1
            });
            left = FromItem::Join(Join { left, kind, right, condition }.into());
        }
        Ok(left)
    }

    fn constraint<'q>(
        &mut self,
        constraint: &'q ast::JoinConstraint,
        kind: JoinKind,
        left: Start,
        right: Start,
    ) -> Result<Option<PendingTest<'q>>> {
        let names = match constraint {
            ast::JoinConstraint::None => return Ok(None),
            ast::JoinConstraint::UsingAlias(..) => return Err(self.not_allowed("an alias after USING")),
            ast::JoinConstraint::On(test) => {
                let columns = self.scope.visible.columns[left.column..].to_vec();
                return Ok(Some(PendingTest::On(
                    test,
                    Visible { relations: left.relation..self.scope.relations.len(), columns },
                )));
            }
            ast::JoinConstraint::Using(names) => {
                names.iter().map(|name| Ok(self.name_parts(name)?.join("."))).collect::<Result<Vec<_>>>()?
            }
            ast::JoinConstraint::Natural => {
                let (on_left, on_right) =
                    self.scope.visible.columns[left.column..].split_at(right.column - left.column);
                let is_same = |one: &BareColumn, other: &BareColumn| {
                    self.spellings().take(1).any(|spelling| spelling.matches(&one.name, &other.name))
                };
                let first_of_name = on_left.iter().enumerate().filter(|(position, column)| {
                    !on_left[..*position].iter().any(|other| is_same(column, other))
                });
                first_of_name
                    .filter(|(_, column)| on_right.iter().any(|other| is_same(column, other)))
                    .map(|(_, column)| column.name.clone())
                    .collect()
            }
        };
        self.merge_columns(&names, kind, left, right).map(|pairs| Some(PendingTest::Using(pairs)))
    }

    /// Makes one column of each pair that `USING` names.
    fn merge_columns(
        &mut self,
        names: &[String],
        kind: JoinKind,
        left: Start,
        right: Start,
    ) -> Result<Vec<[Vec<Slot>; 2]>> {
        let mut on_right = self.scope.visible.columns.split_off(right.column);
        let mut on_left = self.scope.visible.columns.split_off(left.column);
        let mut pairs = Vec::new();
        for name in names {
            let position = self.joined_column(name, &on_left, "left")?;
            let other = on_right.remove(self.joined_column(name, &on_right, "right")?).slots;
            let own = on_left[position].slots.clone();
            on_left[position].slots = match kind {
                JoinKind::Inner | JoinKind::Left | JoinKind::Cross => own.clone(),
                JoinKind::Right => other.clone(),
                JoinKind::Full => [&own[..], &other].concat(),
            };
            pairs.push([own, other]);
            // The standard lists the merged columns first, and SQLite leaves them in place.
            if !self.has_loose_names() {
                self.scope.visible.columns.push(on_left.remove(position));
            }
        }
        self.scope.visible.columns.extend(on_left.into_iter().chain(on_right));
        Ok(pairs)
    }

    fn joined_column(&self, name: &str, columns: &[BareColumn], side: &str) -> Result<usize> {
        for spelling in self.spellings() {
            let mut matching =
                (0..columns.len()).filter(|position| spelling.matches(&columns[*position].name, name));
            match (matching.next(), matching.next()) {
                (Some(_), Some(_)) if !self.has_loose_names() => {
                    return Err(self.at.refuse(format_args!(
                        "the join's {side} side has several columns named {}. Use ON.",
                        quoted(name)
                    )));
                }
                (Some(position), _) => return Ok(position),
                (None, _) => {}
            }
        }
        let known = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
        Err(self.at.unknown(
            format_args!("the join's {side} side has no column {}.", quoted(name)),
            name,
            &known,
        ))
    }

    pub(super) fn join_condition(
        &mut self,
        PendingCondition { test, filtered }: PendingCondition<'_>,
    ) -> Result<JoinCondition> {
        let test = match test {
            PendingTest::On(test, _) if self.has_loose_names() => self.expr(test)?,
            PendingTest::On(test, visible) => self.seeing(visible, |this| this.expr(test))?,
            PendingTest::Using(pairs) => {
                let mut tests = Vec::new();
                for [left, right] in pairs {
                    tests.push(Expr::Binary(
                        self.refer_to(0, &left)?.into(),
                        Operator("="),
                        self.refer_to(0, &right)?.into(),
                    ));
                }
                let always = || Expr::Binary(self.ordinal(0).into(), Operator("="), self.ordinal(0).into());
                tests
                    .into_iter()
                    .reduce(|all, test| Expr::Binary(all.into(), Operator("AND"), test.into()))
                    .unwrap_or_else(always)
            }
        };
        Ok(JoinCondition { test, filtered })
    }

    /// Compiles something that can see only this part of the select's `FROM`.
    fn seeing<T>(&mut self, visible: Visible, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let all = mem::replace(&mut self.scope.visible, visible);
        let compiled = compile(self);
        self.scope.visible = all;
        compiled
    }

    fn table<'q>(&mut self, table: &'q ast::TableFactor, from: &mut FromClause<'q>) -> Result<FromItem> {
        self.refuse_any(&[(from.relations.len() == MAX_RELATIONS, "a join of so many tables")])?;
        let (found, alias) = match table {
            ast::TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                let name = self.name_parts(name)?;
                self.refuse_any(&[
                    (sample.is_some(), "TABLESAMPLE"),
                    (!with_hints.is_empty() || !index_directives.is_empty(), "a hint for a table"),
                    (
                        version.is_some()
                            || !partitions.is_empty()
                            || json_path.is_some()
                            || inheritance.is_some(),
                        "this form of table",
                    ),
                ])?;
                match args {
                    None => (self.named_table(name)?, alias),
                    Some(ast::TableFunctionArgs { args, settings }) => {
                        self.refuse_any(&[(settings.is_some(), "SETTINGS")])?;
                        let arguments = self.plain_arguments(args)?;
                        (self.table_function(&name, arguments, *with_ordinality, alias.as_ref())?, alias)
                    }
                }
            }
            ast::TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                let name = self.name_parts(name)?;
                let arguments = self.plain_arguments(args)?;
                (self.table_function(&name, arguments, *with_ordinality, alias.as_ref())?, alias)
            }
            ast::TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset,
                with_offset_alias: _,
                with_ordinality,
            } => {
                self.refuse_any(&[(*with_offset, "WITH OFFSET")])?;
                let arguments = self.values_of(array_exprs)?;
                (self.table_function(&["unnest".into()], arguments, *with_ordinality, alias.as_ref())?, alias)
            }
            ast::TableFactor::Derived { lateral, subquery, alias, sample } => {
                self.refuse_any(&[(sample.is_some(), "TABLESAMPLE")])?;
                let (query, columns) = match lateral {
                    true => self.operator("LATERAL").and_then(|_| self.query(subquery))?,
                    false => self.seeing(Visible::default(), |this| this.query(subquery))?,
                };
                let source = Source::Subquery { is_lateral: *lateral, query: query.into() };
                (Unaliased { name: String::new(), source, columns, entity: None }, alias)
            }
            ast::TableFactor::NestedJoin { table_with_joins, alias } => {
                self.refuse_any(&[(alias.is_some(), "an alias for a join")])?;
                let joined = self.nested(|this| this.joins(table_with_joins, this.next_start(), from))?;
                return Ok(FromItem::Nested(joined.into()));
            }
            _ => return Err(self.not_allowed("this form of table")),
        };
        from.relations.push(self.add_relation(found, alias.as_ref())?);
        Ok(FromItem::Relation(from.relations.len() - 1))
    }

    pub(super) fn name_parts(&mut self, ast::ObjectName(parts): &ast::ObjectName) -> Result<Vec<String>> {
        let names = parts.iter().rev().map(|part| match part {
            ast::ObjectNamePart::Identifier(name) => Ok(self.name(name)),
            ast::ObjectNamePart::Function(_) => Err(self.not_allowed("a function in a name")),
        });
        // Read from the end, so that an error points at the start.
        let mut names = names.collect::<Result<Vec<_>>>()?;
        names.reverse();
        Ok(names)
    }

    fn named_table(&mut self, mut parts: Vec<String>) -> Result<Unaliased<'a>> {
        let typed = parts.join(".");
        let name = parts.pop().unwrap_or_default();
        for spelling in self.spellings() {
            if let Some(cte) =
                self.ctes.iter().rev().find(|cte| parts.is_empty() && spelling.matches(&cte.name, &name))
            {
                let columns = cte.columns.clone().ok_or_else(|| self.at.refuse(format_args!(
                    "the WITH query {} is used before it is defined. Give it a name that no table has, or move it up.", quoted(&name)
                )))?;
                let source = if cte.size.is_some() {
                    Source::Cte(cte.number)
                } else {
                    Source::PreviousStep(cte.number)
                };
                self.grow(cte.size.unwrap_or_default())?;
                return Ok(Unaliased { name, source, columns, entity: None });
            }
            let is_named = |entity: &&Entity| {
                let schema = entity.table.sql_name.schema.as_deref().unwrap_or("main");
                let with_schema = matches!(&parts[..], [only] if spelling.matches(schema, only))
                    && spelling.matches(entity.name.as_str(), &name);
                spelling.matches(entity.name.as_str(), &typed) || with_schema
            };
            let matching = Vec::from_iter(
                self.view
                    .catalog
                    .entities
                    .values()
                    .filter(is_named)
                    .filter(|entity| self.view.may_name(entity)),
            );
            let only = matching.first().filter(|_| matching.len() == 1);
            if let Some(entity) = matching.iter().find(|entity| entity.name.as_str() == typed).or(only) {
                self.grow(TABLE_SIZE * entity.table.dependencies().count())?;
                let rows =
                    EntityRows { table: entity.table.clone(), fields: Vec::new(), early_tests: Vec::new() };
                return Ok(Unaliased {
                    name,
                    source: Source::Entity(rows),
                    columns: Vec::new(),
                    entity: Some(entity),
                });
            }
        }
        Err(self.unknown_table(&typed))
    }

    /// An entity that the caller may not read gets this error too, so it looks like one that does not exist.
    fn unknown_table(&self, typed: &str) -> Error {
        let entities = self.view.catalog.entities.values().filter(|entity| self.view.may_name(entity));
        let known =
            self.ctes.iter().map(|cte| cte.name.as_str()).chain(entities.map(|entity| entity.name.as_str()));
        self.at.unknown(format_args!("there is no table {}.", quoted(typed)), typed, &Vec::from_iter(known))
    }

    fn table_function(
        &mut self,
        name: &[String],
        arguments: Vec<Expr>,
        with_ordinality: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Unaliased<'a>> {
        let typed = self.function_name(name);
        let Some((name, function)) = self.language.table_function(&typed) else {
            return Err(self.not_allowed(format_args!("{}() in FROM", quoted(&typed))));
        };
        if with_ordinality {
            self.operator("WITH ORDINALITY")?;
        }
        let declared =
            alias.iter().flat_map(|alias| &alias.columns).filter(|column| column.data_type.is_some()).count();
        let names = match (function.columns, alias) {
            _ if declared > 0 => vec![String::new(); declared],
            ("", _) if name == "unnest" && arguments.len() > 1 => vec![name.into(); arguments.len()],
            ("", Some(alias)) => vec![self.new_name(&alias.name)?],
            ("", None) => vec![name.into()],
            (columns, _) => columns.split_whitespace().map(Into::into).collect(),
        };
        let columns = Output::named(names.into_iter().chain(with_ordinality.then(|| "ordinality".into())));
        let call = Call::new(name, FunctionKind::SetReturning, arguments, self.at).into();
        Ok(Unaliased {
            name: name.into(),
            source: Source::Function { call, with_ordinality },
            columns,
            entity: None,
        })
    }

    fn add_relation(
        &mut self,
        Unaliased { name, source, columns, entity }: Unaliased<'a>,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Relation> {
        let name = alias.map_or(Ok(name), |alias| self.new_name(&alias.name))?;
        let is_taken = !name.is_empty() && self.scope.relations.iter().any(|other| other.name == name);
        if is_taken && !self.has_loose_names() {
            return Err(self
                .at
                .refuse(format_args!("two tables are named {}. Give each its own alias.", quoted(&name))));
        }
        let printed: Name =
            unique_name(&name, self.scopes().flat_map(|scope| &scope.relations).map(|other| &other.alias));
        let mut relation = match entity {
            Some(entity) => ScopeRelation::of_entity(self.view, entity, name, printed.clone()),
            None => ScopeRelation::new(name, printed.clone(), columns),
        };
        self.grow(relation.columns.len() / 10)?;
        let names = alias.map(|alias| self.column_names(alias)).transpose()?.unwrap_or_default();
        relation.columns = self.renamed(relation.columns, &names)?;

        // PostgreSQL is told the names of a function's columns, so that none can be read as a call of another function.
        let is_function = matches!(source, Source::Function { .. });
        let mut listed = Vec::new();
        if self.has_loose_names() {
            self.refuse_any(&[(!names.is_empty(), "a list of columns after an alias")])?;
        } else if is_function || (entity.is_none() && !names.is_empty()) {
            for (position, column) in relation.columns.iter().enumerate() {
                let declared = alias.and_then(|alias| alias.columns.get(position)?.data_type.as_ref());
                listed.push((
                    column.printed.clone(),
                    declared.map(|declared| self.type_name(declared)).transpose()?,
                ));
            }
        }
        self.scope.add(relation);
        Ok(Relation { alias: printed, columns: listed, source })
    }
}
