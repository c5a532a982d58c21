//! Compiles a query around its selects: `WITH`, set operations, `VALUES`, `ORDER BY` and `LIMIT`.

use ambit_core::text::quoted;
use sqlparser::ast;

use super::{
    compiler::{Compiler, KnownCte, MAX_COLUMNS, Result},
    scope::Output,
    tree::{Body, Cte, Expr, Literal, Ordering, Query},
};

/// The `WITH` query that is being compiled, which a recursive step can refer to once its columns are known.
#[derive(Clone, Copy)]
struct Defining<'q> {
    position: usize,
    column_names: &'q [String],
}

impl Compiler<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<(Query, Vec<Output>)> {
        self.refuse_any(&[(self.is_in_measure, "a subquery in a measure")])?;
        self.nested(|this| this.query_defining(query, None))
    }

    fn query_defining(
        &mut self,
        query: &ast::Query,
        defining: Option<Defining<'_>>,
    ) -> Result<(Query, Vec<Output>)> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        self.refuse_any(&[
            (!locks.is_empty(), "locking rows with FOR"),
            (for_clause.is_some(), "FOR"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "|>"),
        ])?;
        let order_by = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(list), interpolate: None }) => list,
            Some(_) => return Err(self.not_allowed("this form of ORDER BY")),
        };
        let outer_ctes = self.ctes.len();
        let ctes = with.as_ref().map(|with| self.with(with)).transpose()?.unwrap_or_default();
        let (body, outputs, order_by) = match &**body {
            ast::SetExpr::Select(select) => {
                let (select, outputs, order_by) = self.select(select, order_by)?;
                (Body::Select(select.into()), outputs, order_by)
            }
            compound => {
                let (body, outputs) = self.body(compound, defining)?;
                let order_by = order_by.iter().map(|item| {
                    self.ordering(item, |this, by| this.compound_position(by, compound, &outputs))
                });
                let order_by = order_by.collect::<Result<_>>()?;
                (body, outputs, order_by)
            }
        };
        let (limit, offset) = self.limit_and_offset(limit_clause.as_ref(), fetch.as_ref())?;
        self.ctes.truncate(outer_ctes);
        let query = Query {
            is_recursive: with.as_ref().is_some_and(|with| with.recursive),
            with: ctes,
            body,
            order_by,
            limit,
            offset,
            with_ties: fetch.as_ref().is_some_and(|fetch| fetch.with_ties),
        };
        Ok((query, outputs))
    }

    fn with(&mut self, ast::With { with_token: _, recursive, cte_tables }: &ast::With) -> Result<Vec<Cte>> {
        // In SQLite, every WITH is recursive.
        let sees_itself = *recursive || self.has_loose_names();
        let first = self.ctes.len();
        let mut declared = Vec::<KnownCte>::new();
        for cte in cte_tables {
            let name = self.new_name(&cte.alias.name)?;
            if declared
                .iter()
                .any(|other| self.spellings().take(1).any(|spelling| spelling.matches(&other.name, &name)))
            {
                return Err(self.at.refuse(format_args!("two WITH queries are named {}.", quoted(&name))));
            }
            self.cte_count += 1;
            declared.push(KnownCte { name, number: self.cte_count, columns: None, size: None });
        }
        let mut undeclared = declared.into_iter();
        if sees_itself {
            self.ctes.extend(&mut undeclared);
        }
        let mut compiled = Vec::new();
        for (position, ast::Cte { alias, query, from, materialized, closing_paren_token: _ }) in
            (first..).zip(cte_tables)
        {
            self.refuse_any(&[(from.is_some(), "FROM after a WITH query")])?;
            let column_names = &self.column_names(alias)?;
            let size_before = self.size;
            let defining = sees_itself.then_some(Defining { position, column_names });
            let (query, outputs) = self.nested(|this| this.query_defining(query, defining))?;
            let columns = self.renamed(outputs, column_names)?;
            self.ctes.extend(undeclared.next());
            let known = &mut self.ctes[position];
            compiled.push(Cte {
                number: known.number,
                columns: columns.iter().map(|column| column.printed.clone()).collect(),
                is_materialized: materialized.map(|choice| choice == ast::CteAsMaterialized::Materialized),
                query,
            });
            known.columns = Some(columns);
            known.size = Some(self.size - size_before);
        }
        Ok(compiled)
    }

    /// The list of columns after an alias.
    pub(super) fn column_names(
        &mut self,
        ast::TableAlias { explicit: _, name: _, columns, at }: &ast::TableAlias,
    ) -> Result<Vec<String>> {
        self.refuse_any(&[
            (at.is_some(), "AT"),
            (columns.len() > MAX_COLUMNS, "such a long list of columns"),
        ])?;
        columns.iter().map(|ast::TableAliasColumnDef { name, data_type: _ }| self.new_name(name)).collect()
    }

    /// Gives the first columns these names.
    pub(super) fn renamed(&self, outputs: Vec<Output>, names: &[String]) -> Result<Vec<Output>> {
        if names.len() > outputs.len() {
            return Err(self.at.refuse(format_args!(
                "{} columns are named, and there are only {}.",
                names.len(),
                outputs.len()
            )));
        }
        if names.is_empty() {
            return Ok(outputs);
        }
        let mut renamed = Vec::new();
        for (position, output) in outputs.into_iter().enumerate() {
            let Output { name, printed, .. } =
                Output::after(&renamed, names.get(position).unwrap_or(&output.name).clone());
            renamed.push(Output { name, printed, ..output });
        }
        Ok(renamed)
    }

    fn body(&mut self, body: &ast::SetExpr, defining: Option<Defining<'_>>) -> Result<(Body, Vec<Output>)> {
        self.nested(|this| match body {
            ast::SetExpr::Select(select) => {
                this.select(select, &[]).map(|(select, outputs, _)| (Body::Select(select.into()), outputs))
            }
            ast::SetExpr::Query(query) => this
                .query_defining(query, defining)
                .map(|(query, outputs)| (Body::Nested(query.into()), outputs)),
            ast::SetExpr::Values(values) => this.values(values),
            ast::SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let operator = match set_quantifier {
                    ast::SetQuantifier::None | ast::SetQuantifier::Distinct => this.operator(op),
                    quantifier => this.operator(format_args!("{op} {quantifier}")),
                }?;
                let (left, mut outputs) = this.body(left, defining)?;
                if let Some(Defining { position, column_names }) = defining {
                    this.ctes[position].columns = Some(this.renamed(outputs.clone(), column_names)?);
                }
                let (right, others) = this.body(right, None)?;
                for (output, other) in outputs.iter_mut().zip(others) {
                    output.size += other.size;
                    output.origin.take_if(|origin| Some(&*origin) != other.origin.as_ref());
                    output.money.take_if(|money| Some(&*money) != other.money.as_ref());
                }
                Ok((Body::Compound(left.into(), operator, right.into()), outputs))
            }
            ast::SetExpr::Table(_) => Err(this.at.refuse("write SELECT * FROM in place of TABLE.")),
            ast::SetExpr::Insert(_)
            | ast::SetExpr::Update(_)
            | ast::SetExpr::Delete(_)
            | ast::SetExpr::Merge(_) => {
                Err(this.at.refuse("only a query can be run. It cannot change rows."))
            }
        })
    }

    fn values(
        &mut self,
        ast::Values { explicit_row, value_keyword, rows }: &ast::Values,
    ) -> Result<(Body, Vec<Output>)> {
        let width = rows.first().map_or(0, |row| row.content.len());
        self.refuse_any(&[
            (self.has_mysql_names(), "VALUES"),
            (*explicit_row || *value_keyword, "this form of VALUES"),
            (width > MAX_COLUMNS, "such a wide row"),
        ])?;
        let size_before = self.size;
        let rows = rows.iter().map(|row| self.values_of(&row.content)).collect::<Result<Vec<_>>>()?;
        let mut outputs = Output::named((1..=width).map(|number| format!("column{number}")));
        // The database merges only a single row into the query around it.
        outputs
            .iter_mut()
            .filter(|_| rows.len() == 1)
            .for_each(|output| output.size = self.size - size_before);
        Ok((Body::Values(rows), outputs))
    }

    pub(super) fn ordering(
        &mut self,
        ast::OrderByExpr { expr, options: ast::OrderByOptions { sort, nulls_first }, with_fill }: &ast::OrderByExpr,
        compile: impl FnOnce(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Ordering> {
        self.refuse_any(&[
            (with_fill.is_some(), "WITH FILL"),
            (matches!(sort, Some(ast::OrderBySort::Using(_))), "ORDER BY with USING"),
        ])?;
        nulls_first.map(|_| self.operator("NULLS FIRST")).transpose()?;
        Ok(Ordering {
            by: compile(self, expr)?,
            is_descending: *sort == Some(ast::OrderBySort::Desc),
            nulls_first: *nulls_first,
        })
    }

    /// The number of the result's column with this position, counted from zero.
    pub(super) fn ordinal(&self, position: usize) -> Expr {
        Expr::Literal(Literal::Number((position as u64 + 1).into()), self.at)
    }

    /// A set operation is sorted by its own columns. SQLite also finds one by its expression in any of the selects.
    fn compound_position(&mut self, by: &ast::Expr, body: &ast::SetExpr, outputs: &[Output]) -> Result<Expr> {
        let name = match by {
            ast::Expr::Value(_) => return self.expr(by),
            ast::Expr::Collate { expr, collation } => {
                return Ok(Expr::Collate(
                    self.nested(|this| this.compound_position(expr, body, outputs))?.into(),
                    self.collation(collation)?,
                ));
            }
            ast::Expr::Identifier(name) => Some(self.name(name)),
            ast::Expr::CompoundIdentifier(parts) => parts.last().map(|name| self.name(name)),
            _ => None,
        };
        let by_name = || {
            self.spellings().find_map(|spelling| {
                outputs
                    .iter()
                    .position(|output| name.as_ref().is_some_and(|name| spelling.matches(&output.name, name)))
            })
        };
        let by_text = || position_in_selects(&by.to_string(), body);
        let position = if matches!(by, ast::Expr::Identifier(_)) {
            by_name().or_else(by_text)
        } else {
            by_text().or_else(by_name)
        };
        position.map(|position| self.ordinal(position)).ok_or_else(|| {
            let names = Vec::from_iter(outputs.iter().map(|output| output.name.as_str()));
            self.at.unknown(
                "this ORDER BY can name only a column of the result.",
                name.as_deref().unwrap_or_default(),
                &names,
            )
        })
    }

    fn limit_and_offset(
        &mut self,
        clause: Option<&ast::LimitClause>,
        fetch: Option<&ast::Fetch>,
    ) -> Result<(Option<Expr>, Option<Expr>)> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) => {
                self.refuse_any(&[(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|ast::Offset { value, rows: _ }| value))
            }
        };
        let limit = match fetch {
            None => self.optional(limit)?,
            Some(ast::Fetch { with_ties: _, percent, quantity }) => {
                self.operator("FETCH")?;
                self.refuse_any(&[(*percent, "PERCENT"), (limit.is_some(), "FETCH with LIMIT")])?;
                self.optional(quantity.as_ref())?.or_else(|| Some(self.ordinal(0)))
            }
        };
        Ok((limit, self.optional(offset)?))
    }
}

fn position_in_selects(text: &str, body: &ast::SetExpr) -> Option<usize> {
    let is_same = |item: &ast::SelectItem| match item {
        ast::SelectItem::ExprWithAlias { alias, .. } if alias.to_string().eq_ignore_ascii_case(text) => true,
        ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } => {
            expr.to_string().eq_ignore_ascii_case(text)
        }
        _ => false,
    };
    let is_one_column = |item: &&ast::SelectItem| {
        matches!(item, ast::SelectItem::UnnamedExpr(_) | ast::SelectItem::ExprWithAlias { .. })
    };
    match body {
        ast::SetExpr::Select(select) => select.projection.iter().take_while(is_one_column).position(is_same),
        ast::SetExpr::SetOperation { left, right, .. } => {
            position_in_selects(text, left).or_else(|| position_in_selects(text, right))
        }
        ast::SetExpr::Query(query) => position_in_selects(text, &query.body),
        _ => None,
    }
}
