//! Compiles one `SELECT`: its list of columns, and its clauses.

use std::mem;

use ambit_core::text::abridged;
use sqlparser::ast;

use super::{
    compiler::{Compiler, MAX_COLUMNS, Result},
    early_tests::{Correlation, add_early_tests},
    from::FromClause,
    scope::{BareColumn, Clause, Output, Slot},
    tree::{Expr, Literal, Name, Ordering, Select, Source},
};
use crate::schema::CopiedCorrelation;

const UNNAMED: &str = "?column?";
const MAX_IMPLICIT_NAME_BYTES: usize = 200;

/// Which wins if a name in `GROUP BY` or `ORDER BY` is both a column of a table and an alias.
#[derive(Clone, Copy, PartialEq)]
enum Prefer {
    Column,
    Alias,
}

impl Compiler<'_> {
    /// `ORDER BY` is compiled here too, because it sees the select's tables.
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::OrderByExpr],
    ) -> Result<(Select, Vec<Output>, Vec<Ordering>)> {
        let correlation = match (self.language.correlation, mem::take(&mut self.is_under_exists)) {
            (CopiedCorrelation::All, _) | (CopiedCorrelation::OutsideExists, false) => Correlation::Copy,
            _ => Correlation::Leave,
        };
        self.in_new_scope(|this| {
            let (mut select, order_by) = this.clauses(select, order_by)?;
            let scope = mem::take(&mut this.scope);
            for (relation, known) in select.relations.iter_mut().zip(&scope.relations) {
                if let (Source::Entity(rows), Some(entity)) = (&mut relation.source, known.entity) {
                    rows.fields = known.used_fields();
                    this.reads.push((entity, rows.fields.iter().map(|(_, column)| column.clone()).collect()));
                }
            }
            add_early_tests(&mut select, correlation);
            Ok((select, scope.outputs, order_by))
        })
    }

    fn clauses(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::OrderByExpr],
    ) -> Result<(Select, Vec<Ordering>)> {
        let ast::Select {
            select_token,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        self.move_to(select_token.0.span);
        self.refuse_any(&[
            (top.is_some(), "TOP"),
            (into.is_some(), "INTO"),
            (exclude.is_some(), "EXCLUDE"),
            (qualify.is_some(), "QUALIFY"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (
                !(cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty()),
                "CLUSTER, DISTRIBUTE or SORT BY",
            ),
            (
                select_modifiers.is_some()
                    || value_table_mode.is_some()
                    || *flavor != ast::SelectFlavor::Standard,
                "this form of SELECT",
            ),
            (projection.is_empty(), "a SELECT of no columns"),
        ])?;
        let FromClause { items, relations, conditions } = self.from(from)?;

        self.scope.is_after_grouping = true;
        let outputs = self.outputs(projection)?;
        let distinct = match distinct {
            None | Some(ast::Distinct::All) => None,
            Some(ast::Distinct::Distinct) => Some(Vec::new()),
            Some(ast::Distinct::On(list)) => {
                self.operator("DISTINCT ON")?;
                Some(list.iter().map(|key| self.key(key, Prefer::Alias)).collect::<Result<_>>()?)
            }
        };
        self.scope.clause = Clause::Having;
        let having = self.optional(having.as_ref())?;
        self.scope.clause = Clause::Other;
        let windows = named_window.iter().map(|window| self.named_window(window)).collect::<Result<_>>()?;
        let order_by = order_by
            .iter()
            .map(|item| self.ordering(item, |this, by| this.key(by, Prefer::Alias)))
            .collect::<Result<_>>()?;

        self.scope.is_after_grouping = false;
        self.scope.clause = Clause::Where;
        let join_conditions =
            conditions.into_iter().map(|condition| self.join_condition(condition)).collect::<Result<_>>()?;
        let filter = self.optional(selection.as_ref())?;
        self.scope.clause = Clause::Other;
        let (keys, with_rollup) = match group_by {
            ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => (keys, false),
            ast::GroupByExpr::Expressions(keys, modifiers)
                if modifiers[..] == [ast::GroupByWithModifier::Rollup] =>
            {
                (keys, self.operator("WITH ROLLUP").map(|_| true)?)
            }
            _ => return Err(self.not_allowed("this form of GROUP BY")),
        };
        let mut group_by = keys.iter().map(|key| self.group_key(key)).collect::<Result<Vec<_>>>()?;
        if !self.has_loose_names() && !with_rollup {
            group_by.extend(self.dependent_columns(&group_by, &outputs));
        }
        Ok((
            Select {
                distinct,
                outputs,
                from: items,
                relations,
                join_conditions,
                filter,
                group_by,
                with_rollup,
                having,
                windows,
            },
            order_by,
        ))
    }

    /// Compiles the select list, with each `*` written out.
    fn outputs(&mut self, projection: &[ast::SelectItem]) -> Result<Vec<(Expr, Name)>> {
        let mut list = SelectList::default();
        for item in projection {
            let (expr, alias) = match item {
                ast::SelectItem::UnnamedExpr(expr) => (expr, None),
                ast::SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                ast::SelectItem::Wildcard(options) => {
                    self.add_star(None, options, &mut list)?;
                    continue;
                }
                ast::SelectItem::QualifiedWildcard(
                    ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    self.add_star(Some(table), options, &mut list)?;
                    continue;
                }
                ast::SelectItem::QualifiedWildcard(..) | ast::SelectItem::ExprWithAliases { .. } => {
                    return Err(self.not_allowed("this form of column"));
                }
            };
            let size_before = self.size;
            let compiled = self.expr(expr)?;
            let name = match alias {
                Some(alias) => self.new_name(alias)?,
                None => self.implicit_name(expr, &compiled),
            };
            self.add_output(name, compiled, size_before, &mut list)?;
        }
        self.scope.outputs = list.outputs;
        Ok(list.expressions)
    }

    fn add_star(
        &mut self,
        table: Option<&ast::ObjectName>,
        options: &ast::WildcardAdditionalOptions,
        list: &mut SelectList,
    ) -> Result<()> {
        let ast::WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        self.move_to(wildcard_token.0.span);
        let has_options = opt_ilike.is_some()
            || opt_exclude.is_some()
            || opt_except.is_some()
            || opt_replace.is_some()
            || opt_rename.is_some()
            || opt_alias.is_some();
        self.refuse_any(&[
            (has_options, "anything after *"),
            (self.scope.relations.is_empty() && table.is_none(), "* without FROM"),
        ])?;
        let (depth, columns) = match table {
            None => (0, self.scope.visible.columns.clone()),
            Some(table) => {
                let (depth, relation) = self.starred_relation(table)?;
                let columns = self.scope_at(depth).relations[relation].columns.iter().enumerate();
                (
                    depth,
                    columns
                        .map(|(column, output)| BareColumn {
                            name: output.name.clone(),
                            slots: vec![Slot { relation, column }],
                        })
                        .collect(),
                )
            }
        };
        for BareColumn { name, slots } in columns {
            let size_before = self.size;
            let column = self.refer_to(depth, &slots)?;
            self.add_output(name, column, size_before, list)?;
        }
        Ok(())
    }

    /// The relation that `table.*` names.
    pub(super) fn starred_relation(&mut self, table: &ast::ObjectName) -> Result<(usize, usize)> {
        let name = self.name_parts(table)?.pop().unwrap_or_default();
        self.find_relation(&name).ok_or_else(|| self.unknown_relation(&name))
    }

    fn add_output(&self, name: String, expr: Expr, size_before: usize, list: &mut SelectList) -> Result<()> {
        if list.outputs.len() == MAX_COLUMNS {
            return Err(self.at.refuse(format_args!(
                "a SELECT has at most {MAX_COLUMNS} columns. Name those that you need."
            )));
        }
        let output = Output {
            origin: expr.origin().cloned(),
            money: self.money_of(&expr),
            size: self.size - size_before,
            ..Output::after(&list.outputs, name)
        };
        list.expressions.push((expr, output.printed.clone()));
        list.outputs.push(output);
        Ok(())
    }

    /// The name that the database gives a column without an alias.
    fn implicit_name(&self, written: &ast::Expr, compiled: &Expr) -> String {
        match compiled.without_parentheses() {
            Expr::Column(column) if let Some(output) = self.output_behind(column) => output.name.clone(),
            // A column that `USING` has merged.
            _ if let ast::Expr::Identifier(name) = written => name.value.clone(),
            _ if !self.has_standard_names() => abridged(&written.to_string(), MAX_IMPLICIT_NAME_BYTES).into(),
            Expr::Cast(operand, to) => match self.implicit_name(written, operand) {
                name if name == UNNAMED || name == "case" => {
                    to.name.rsplit('.').next().unwrap_or_default().into()
                }
                name => name,
            },
            Expr::Collate(operand, _)
            | Expr::CodeOf(operand, _)
            | Expr::LabelOf(operand, _)
            | Expr::Member(operand, _)
            | Expr::Subscript(operand, _)
            | Expr::Slice { value: operand, .. } => self.implicit_name(written, operand),
            Expr::Case { otherwise, .. } => otherwise
                .iter()
                .map(|value| self.implicit_name(written, value))
                .find(|name| name != UNNAMED)
                .unwrap_or("case".into()),
            Expr::Subquery(query, _) => query.body.first_name().map_or(UNNAMED.into(), ToString::to_string),
            Expr::Call(call) => call.name.into(),
            Expr::Keyword(keyword) => (*keyword).into(),
            Expr::Prefix(operator, _) if operator.0 == "EXISTS" => "exists".into(),
            Expr::Extract(..) => "extract".into(),
            Expr::AtTimeZone(..) => "timezone".into(),
            Expr::Array(_) | Expr::ArrayOfRows(_) => "array".into(),
            Expr::Tuple(_) => "row".into(),
            _ => UNNAMED.into(),
        }
    }

    fn group_key(&mut self, key: &ast::Expr) -> Result<Expr> {
        let (keyword, sets) = match key {
            ast::Expr::Rollup(sets) => ("ROLLUP", sets),
            ast::Expr::Cube(sets) => ("CUBE", sets),
            ast::Expr::GroupingSets(sets) => ("GROUPING SETS", sets),
            ast::Expr::Tuple(keys) => {
                return keys
                    .iter()
                    .map(|key| self.key(key, Prefer::Column))
                    .collect::<Result<_>>()
                    .map(Expr::Tuple);
            }
            _ => return self.key(key, Prefer::Column),
        };
        let sets = sets
            .iter()
            .map(|set| set.iter().map(|key| self.key(key, Prefer::Column)).collect())
            .collect::<Result<_>>()?;
        Ok(Expr::Grouping(self.operator(keyword)?, sets))
    }

    /// An item of `GROUP BY`, `ORDER BY` or `DISTINCT ON`. An alias becomes its column's number.
    fn key(&mut self, key: &ast::Expr, prefer: Prefer) -> Result<Expr> {
        let name = match key {
            ast::Expr::Identifier(name) => self.name(name),
            ast::Expr::Nested(inner) if matches!(**inner, ast::Expr::Identifier(_)) => {
                return self.key(inner, prefer);
            }
            ast::Expr::Collate { expr, collation } if self.has_loose_names() => {
                return Ok(Expr::Collate(
                    self.nested(|this| this.key(expr, prefer))?.into(),
                    self.collation(collation)?,
                ));
            }
            _ => return self.expr(key),
        };
        for spelling in self.spellings() {
            let is_column =
                self.scope.visible.columns.iter().any(|column| spelling.matches(&column.name, &name));
            match self.scope.outputs.iter().position(|output| spelling.matches(&output.name, &name)) {
                Some(position) if prefer == Prefer::Alias || !is_column => return Ok(self.ordinal(position)),
                _ if is_column => break,
                _ => {}
            }
        }
        self.expr(key)
    }

    /// PostgreSQL lets a query that groups by a table's primary key use that table's other columns. It cannot see the
    /// key of a confined relation, so those columns are added to `GROUP BY`, which changes no group.
    fn dependent_columns(&mut self, group_by: &[Expr], outputs: &[(Expr, Name)]) -> Vec<Expr> {
        let grouped = group_by
            .iter()
            .flat_map(|key| if let Expr::Tuple(keys) = key { &keys[..] } else { std::slice::from_ref(key) });
        let grouped = Vec::from_iter(grouped.filter_map(|key| {
            let key = match key.as_literal() {
                Some(Literal::Number(number)) => {
                    &outputs.get(number.as_str().parse::<usize>().ok()?.checked_sub(1)?)?.0
                }
                _ => key,
            };
            if let Expr::Column(column) = key.without_parentheses() { Some(column) } else { None }
        }));
        let mut slots = Vec::new();
        for (position, relation) in self.scope.relations.iter().enumerate() {
            let Some(entity) = relation.entity else { continue };
            let own = || grouped.iter().filter(|column| column.relation == relation.alias);
            let mut key = entity.key.iter().filter(|column| Some(*column) != entity.table.tenant_column());
            let is_grouped_by_key = !entity.key.is_empty()
                && own().count() > 0
                && key.all(|part| !part.nullable && own().any(|column| column.origin.as_ref() == Some(part)));
            let is_missing =
                |column: &&usize| own().all(|grouped| grouped.name != relation.columns[**column].printed);
            let missing =
                relation.used_after_grouping.iter().filter(|_| is_grouped_by_key).filter(is_missing);
            slots.extend(missing.map(|column| Slot { relation: position, column: *column }));
        }
        slots.into_iter().map(|slot| Expr::Column(self.scope.refer_to(slot, self.at))).collect()
    }
}

#[derive(Default)]
struct SelectList {
    expressions: Vec<(Expr, Name)>,
    outputs: Vec<Output>,
}
