//! Compiles expressions: literals, operators, `CASE` and subqueries.

use ambit_core::text::{abridged, quoted};
use sqlparser::ast;

use super::{
    compiler::{Compiler, Result},
    labels::{Comparing, as_number, unify},
    refusal::with_advice,
    tree::{Expr, Like, Literal},
};
use crate::{
    schema::{Operator, listed},
    value::Numeral,
};

/// A longer pattern of `LIKE` can take long to match.
const MAX_HARMLESS_PATTERN_BYTES: usize = 64;

impl Compiler<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.nested(|this| this.any_expr(expr))
    }

    pub(super) fn optional(&mut self, expr: Option<&ast::Expr>) -> Result<Option<Expr>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }

    pub(super) fn boxed(&mut self, expr: &ast::Expr) -> Result<Box<Expr>> {
        self.expr(expr).map(Box::new)
    }

    /// An expression in a place where people write values. Only there is SQLite's `"text"` read as a string, so that
    /// a misspelt column is an error everywhere else.
    pub(super) fn value(&mut self, expr: &ast::Expr) -> Result<Expr> {
        match expr {
            ast::Expr::Identifier(name) if name.quote_style == Some('"') && self.has_loose_names() => {
                Ok(self
                    .find_column(name)?
                    .unwrap_or_else(|| Expr::Literal(Literal::Text(name.value.clone()), self.at)))
            }
            ast::Expr::Identifier(name) if name.quote_style == Some('"') => {
                self.expr(expr).map_err(|error| with_advice(&error, "If it is a string, use single quotes."))
            }
            _ => self.expr(expr),
        }
    }

    fn row_or_array(&mut self, members: &[ast::Expr]) -> Result<Vec<Expr>> {
        let mark = self.mark();
        let values = self.values_of(members)?;
        self.members(values, mark)
    }

    pub(super) fn values_of(&mut self, list: &[ast::Expr]) -> Result<Vec<Expr>> {
        list.iter().map(|item| self.value(item)).collect()
    }

    fn any_expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        match expr {
            E::Identifier(name) => {
                self.find_column(name)?.ok_or_else(|| self.unknown_column(None, &name.value))
            }
            E::CompoundIdentifier(parts) => self.qualified_column(parts),
            E::CompoundFieldAccess { root, access_chain } => self.subscripts(root, access_chain),
            E::Value(value) => self.literal(value),
            E::Nested(inner) => self.boxed(inner).map(Expr::Nested),
            E::UnaryOp { op, expr } => {
                Ok(Expr::Prefix(self.operator(op)?, as_number(self.expr(expr)?).into()))
            }
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            E::IsNull(value) => self.postfix(value, "IS NULL"),
            E::IsNotNull(value) => self.postfix(value, "IS NOT NULL"),
            E::IsTrue(value) => self.postfix(value, "IS TRUE"),
            E::IsNotTrue(value) => self.postfix(value, "IS NOT TRUE"),
            E::IsFalse(value) => self.postfix(value, "IS FALSE"),
            E::IsNotFalse(value) => self.postfix(value, "IS NOT FALSE"),
            E::IsUnknown(value) => self.postfix(value, "IS UNKNOWN"),
            E::IsNotUnknown(value) => self.postfix(value, "IS NOT UNKNOWN"),
            E::IsDistinctFrom(left, right) => {
                self.comparison(left, "IS DISTINCT FROM", right, Comparing::Equality)
            }
            E::IsNotDistinctFrom(left, right) => {
                self.comparison(left, "IS NOT DISTINCT FROM", right, Comparing::Equality)
            }
            E::In { expr, target, negated, global: false } => self.membership(expr, target, *negated),
            E::Between { expr, negated, low, high } => {
                let mut value = self.boxed(expr)?;
                let mut low = Box::new(self.value(low)?);
                let mut high = Box::new(self.value(high)?);
                self.align(&mut value, [&mut *low, &mut *high], Comparing::Order)?;
                Ok(Expr::Between { value, is_negated: *negated, low, high })
            }
            E::Like { negated, any, expr, pattern, escape_char } => self.like(
                expr,
                if *negated { "NOT LIKE" } else { "LIKE" },
                *any,
                pattern,
                escape_char.as_deref(),
            ),
            E::ILike { negated, any, expr, pattern, escape_char } => self.like(
                expr,
                if *negated { "NOT ILIKE" } else { "ILIKE" },
                *any,
                pattern,
                escape_char.as_deref(),
            ),
            E::SimilarTo { negated, expr, pattern, escape_char } => self.like(
                expr,
                if *negated { "NOT SIMILAR TO" } else { "SIMILAR TO" },
                false,
                pattern,
                escape_char.as_deref(),
            ),
            E::RLike { negated, expr, pattern, regexp: _ } => {
                self.like(expr, if *negated { "NOT REGEXP" } else { "REGEXP" }, false, pattern, None)
            }
            E::Convert {
                is_try: false,
                expr,
                data_type: Some(to),
                charset: None,
                target_before_value: false,
                styles,
            } if styles.is_empty() && self.has_mysql_names() => self.cast(&ast::CastKind::Cast, expr, to),
            // All text is in that character set already.
            E::Convert { is_try: false, expr, data_type: None, charset: Some(charset), .. }
                if self.has_mysql_names() && charset.to_string().eq_ignore_ascii_case("utf8mb4") =>
            {
                self.cast(&ast::CastKind::Cast, expr, &ast::DataType::Char(None))
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, "ANY", right)
            }
            E::AllOp { left, compare_op, right } => self.quantified(left, compare_op, "ALL", right),
            E::Exists { subquery, negated } => {
                self.is_under_exists = true;
                let exists = Expr::Prefix(Operator("EXISTS"), self.subquery(subquery)?.into());
                Ok(if *negated { Expr::Prefix(Operator("NOT"), exists.into()) } else { exists })
            }
            E::Subquery(query) => self.subquery(query),
            E::Case { case_token, end_token: _, operand, conditions, else_result } => {
                self.move_to(case_token.0.span);
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            E::Tuple(items) => self.row_or_array(items).map(Expr::Tuple),
            E::Array(ast::Array { elem, named: _ }) => {
                self.operator("ARRAY").and_then(|_| self.row_or_array(elem)).map(Expr::Array)
            }
            E::Collate { expr, collation } => {
                Ok(Expr::Collate(self.boxed(expr)?, self.collation(collation)?))
            }
            E::AtTimeZone { timestamp, time_zone } => {
                let timestamp = self.boxed(timestamp)?;
                self.operator("AT TIME ZONE")?;
                Ok(Expr::AtTimeZone(timestamp, self.boxed(time_zone)?))
            }
            E::Cast { kind, expr, data_type, format: None } => self.cast(kind, expr, data_type),
            E::TypedString(typed) => self.typed_string(typed),
            E::Interval(interval) => self.interval(interval),
            E::Function(function) => self.function(function),
            other => self
                .keyword_function(other)?
                .ok_or_else(|| self.not_allowed(quoted(&abridged(&other.to_string(), 60)))),
        }
    }

    fn literal(&mut self, ast::ValueWithSpan { value, span }: &ast::ValueWithSpan) -> Result<Expr> {
        self.move_to(*span);
        let literal = match value {
            ast::Value::Null => Some(Literal::Null),
            ast::Value::Boolean(flag) => Some(Literal::Boolean(*flag)),
            ast::Value::Number(digits, false) => Numeral::parse(digits).map(Literal::Number),
            ast::Value::SingleQuotedString(text)
            | ast::Value::DoubleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text)
            | ast::Value::NationalStringLiteral(text)
            | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, tag: _ }) => {
                self.grow(text.len() / 100)?;
                (!text.contains('\0')).then(|| Literal::Text(text.clone()))
            }
            // The parser gives `0x1F` and `X'1F'` the same variant. Only their lengths tell them apart.
            ast::Value::HexStringLiteral(digits)
                if !self.has_mysql_names()
                    && span.end.column.checked_sub(span.start.column) == Some(digits.len() as u64 + 2) =>
            {
                i64::from_str_radix(digits, 16)
                    .ok()
                    .map(|number| Literal::Number(number.unsigned_abs().into()))
            }
            ast::Value::HexStringLiteral(digits) => {
                self.language.operator("X''").and(hex::decode(digits).ok()).map(Literal::Bytes)
            }
            ast::Value::Placeholder(_) => {
                return Err(self.at.refuse("a query has no parameters. Write the value itself."));
            }
            _ => None,
        };
        let literal = literal
            .ok_or_else(|| self.not_allowed(format_args!("the value {}", quoted(&value.to_string()))))?;
        Ok(Expr::Literal(literal, self.at))
    }

    fn postfix(&mut self, value: &ast::Expr, operator: &str) -> Result<Expr> {
        Ok(Expr::Postfix(self.boxed(value)?, self.operator(operator)?))
    }

    fn binary(&mut self, left: &ast::Expr, op: &ast::BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        use ast::BinaryOperator as B;
        let spelling = op.to_string();
        match op {
            B::Eq | B::NotEq | B::Is | B::IsNot | B::Spaceship => {
                self.comparison(left, &spelling, right, Comparing::Equality)
            }
            B::Lt | B::LtEq | B::Gt | B::GtEq => self.comparison(left, &spelling, right, Comparing::Order),
            B::Glob | B::PGLikeMatch | B::PGILikeMatch | B::PGNotLikeMatch | B::PGNotILikeMatch => {
                self.like(left, &spelling, false, right, None)
            }
            B::StringConcat => self.concat(left, right),
            B::Plus
            | B::Minus
            | B::Multiply
            | B::Divide
            | B::MyIntegerDivide
            | B::Modulo
            | B::BitwiseAnd
            | B::BitwiseOr => Ok(Expr::Binary(
                as_number(self.expr(left)?).into(),
                self.operator(op)?,
                as_number(self.expr(right)?).into(),
            )),
            B::And | B::Or => Ok(Expr::Binary(self.boxed(left)?, self.operator(op)?, self.boxed(right)?)),
            _ => Ok(Expr::Binary(self.boxed(left)?, self.operator(op)?, self.value(right)?.into())),
        }
    }

    fn comparison(
        &mut self,
        left: &ast::Expr,
        operator: &str,
        right: &ast::Expr,
        comparing: Comparing,
    ) -> Result<Expr> {
        let is_against_a_column = matches!(
            right,
            ast::Expr::CompoundIdentifier(_) | ast::Expr::Identifier(ast::Ident { quote_style: None, .. })
        );
        let mut left = if is_against_a_column { self.value(left) } else { self.expr(left) }?;
        let operator = self.operator(operator)?;
        let mut right = self.value(right)?;
        self.align(&mut left, [&mut right], comparing)?;
        self.align(&mut right, [&mut left], comparing)?;
        Ok(Expr::Binary(left.into(), operator, right.into()))
    }

    fn concat(&mut self, mut left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        self.operator("||")?;
        let mut written = vec![right];
        while let ast::Expr::BinaryOp { left: rest, op: ast::BinaryOperator::StringConcat, right } = left {
            written.push(right);
            left = rest;
        }
        let mark = self.mark();
        let operands = written
            .into_iter()
            .chain([left])
            .rev()
            .map(|operand| self.value(operand))
            .collect::<Result<Vec<_>>>()?;
        Ok(Expr::Concat { is_costly: self.is_costly("||", &operands, mark)?, operands })
    }

    fn like(
        &mut self,
        value: &ast::Expr,
        operator: &str,
        is_any: bool,
        pattern: &ast::Expr,
        escape: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let size_before = self.size;
        let value = self.expr(value)?;
        let operator = self.operator(operator)?;
        let pattern = match pattern {
            ast::Expr::Nested(list) if is_any => Expr::Quantified(self.operator("ANY")?, self.boxed(list)?),
            _ if is_any => Expr::Quantified(self.operator("ANY")?, self.boxed(pattern)?),
            // The parser takes `ALL (…)` here for a call.
            ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
                if name.to_string().eq_ignore_ascii_case("all") && list.args.len() == 1 =>
            {
                Expr::Quantified(self.operator("ALL")?, self.plain_arguments(&list.args)?.remove(0).into())
            }
            _ => self.value(pattern)?,
        };
        let escape = escape.map(|escape| self.value(escape)).transpose()?;
        self.pattern_match(Like { value, operator, pattern, escape, is_harmless: false }, size_before)
    }

    /// PostgreSQL fails on a pattern that ends in its escape character, but only if a value matches up to there.
    fn pattern_match(&mut self, like: Like, size_before: usize) -> Result<Expr> {
        let is_harmless = |pattern: &Expr| {
            pattern
                .literal_text()
                .is_some_and(|text| text.len() <= MAX_HARMLESS_PATTERN_BYTES && !text.ends_with('\\'))
        };
        let is_harmless = match &like.pattern {
            Expr::Quantified(_, list) => {
                matches!(&**list, Expr::Array(patterns) if patterns.iter().all(is_harmless))
            }
            pattern => is_harmless(pattern) && like.escape.is_none(),
        };
        if !is_harmless {
            self.grow(self.size - size_before)?;
        }
        Ok(Expr::Like(Like { is_harmless, ..like }.into()))
    }

    fn quantified(
        &mut self,
        left: &ast::Expr,
        op: &ast::BinaryOperator,
        quantifier: &str,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let size_before = self.size;
        let mut value = self.expr(left)?;
        let operator = self.operator(op)?;
        let quantifier = self.operator(quantifier)?;
        let mut list = self.expr(right)?;
        let comparing = if matches!(op, ast::BinaryOperator::Eq | ast::BinaryOperator::NotEq) {
            Comparing::Equality
        } else {
            Comparing::Order
        };
        if let (Expr::Array(items), false) = (&mut list, operator.0.contains('~')) {
            self.align(&mut value, items, comparing)?;
        }
        let pattern = Expr::Quantified(quantifier, list.into());
        if operator.0.contains("~~") {
            return self.pattern_match(
                Like { value, operator, pattern, escape: None, is_harmless: false },
                size_before,
            );
        }
        Ok(Expr::Binary(value.into(), operator, pattern.into()))
    }

    fn membership(&mut self, value: &ast::Expr, target: &ast::InTarget, is_negated: bool) -> Result<Expr> {
        let mut value = self.boxed(value)?;
        match target {
            ast::InTarget::List(list) => {
                let mut list = self.values_of(list)?;
                self.align(&mut value, &mut list, Comparing::Equality)?;
                Ok(Expr::InList { value, is_negated, list })
            }
            ast::InTarget::Subquery(query) => {
                let mut rows = self.subquery(query)?;
                self.align(&mut value, [&mut rows], Comparing::Equality)?;
                Ok(Expr::Binary(value, Operator(if is_negated { "NOT IN" } else { "IN" }), rows.into()))
            }
            ast::InTarget::Unnest(_) | ast::InTarget::Table { name: _, args: _ } => {
                Err(self.at.refuse("write a list or a SELECT after IN, in parentheses."))
            }
        }
    }

    fn subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let (query, outputs) = self.query(query)?;
        let origin = if let [only] = &outputs[..] { only.origin.clone() } else { None };
        Ok(Expr::Subquery(query.into(), origin))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        written: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let mut operand = self.optional(operand)?;
        let mut branches = Vec::new();
        for ast::CaseWhen { condition, result } in written {
            branches.push((
                if operand.is_some() { self.value(condition) } else { self.expr(condition) }?,
                self.value(result)?,
            ));
        }
        if let Some(operand) = &mut operand {
            self.align(operand, branches.iter_mut().map(|(value, _)| value), Comparing::Equality)?;
        }
        let mut otherwise = otherwise.map(|value| self.value(value)).transpose()?;
        unify(branches.iter_mut().map(|(_, result)| result).chain(&mut otherwise));
        Ok(Expr::Case { operand: operand.map(Box::new), branches, otherwise: otherwise.map(Box::new) })
    }

    /// `o.tags[1]` is parsed as `o`, followed by `.tags` and `[1]`. A dot after anything else would call a function.
    fn subscripts(&mut self, root: &ast::Expr, chain: &[ast::AccessExpr]) -> Result<Expr> {
        let names = chain.iter().map_while(|access| {
            if let ast::AccessExpr::Dot(ast::Expr::Identifier(name)) = access {
                Some(name.clone())
            } else {
                None
            }
        });
        let (mut value, rest) = match (root, Vec::from_iter(names)) {
            (ast::Expr::Identifier(first), names) if !names.is_empty() => (
                self.qualified_column(&[std::slice::from_ref(first), &names].concat())?,
                &chain[names.len()..],
            ),
            _ => (self.expr(root)?, chain),
        };
        self.refuse_any(&[(rest.len() > 16, "such a long chain of subscripts")])?;
        for access in rest {
            self.operator("[]")?;
            value = match access {
                ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                    Expr::Subscript(value.into(), self.boxed(index)?)
                }
                ast::AccessExpr::Subscript(ast::Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }) => Expr::Slice {
                    value: value.into(),
                    from: self.optional(lower_bound.as_ref())?.map(Box::new),
                    to: self.optional(upper_bound.as_ref())?.map(Box::new),
                },
                _ => return Err(self.not_allowed("selecting a field of an expression")),
            };
        }
        Ok(value)
    }

    pub(super) fn collation(&mut self, name: &ast::ObjectName) -> Result<&'static str> {
        let typed = self.name_parts(name)?.join(".");
        listed(self.language.collations, &typed).ok_or_else(|| {
            let known = Vec::from_iter(self.language.collations.split_whitespace());
            self.at.unknown(
                format_args!("the collation {} is not available.", quoted(&typed)),
                &typed,
                &known,
            )
        })
    }
}
