//! Compiles calls of functions, with their windows. A function must be on the language's allowlist.

use std::mem;

use ambit_core::{
    Error,
    spelling::nearest,
    text::{quoted, quoted_list},
};
use sqlparser::ast;

use super::{
    compiler::{Compiler, Result},
    early_tests::is_constant,
    labels::{as_number, pick_by_code, unify},
    tree::{Bound, Call, Expr, Frame, Name, Ordering, Over, Window},
};
use crate::schema::{FunctionKind, MEMBER, listed};

const FEW_MEMBERS: usize = 8;
/// Their first argument is a word such as `day`.
const TAKES_A_UNIT: &str = "timestampdiff timestampadd";
const TAKES_NUMBERS: &str = "sum total avg abs round median percentile_cont percentile_disc";

/// The compiler's counts before some operands were compiled.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    size: usize,
    volatile_calls: usize,
}

impl Compiler<'_> {
    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        let parts = self.name_parts(name)?;
        let typed = self.function_name(&parts);
        self.refuse_any(&[
            (*uses_odbc_syntax || *parameters != ast::FunctionArguments::None, "this form of call"),
            (null_treatment.is_some(), "IGNORE NULLS"),
        ])?;
        let list = match args {
            ast::FunctionArguments::List(list) => list,
            ast::FunctionArguments::Subquery(query)
                if typed == "array" && self.language.operator("ARRAY").is_some() =>
            {
                return Ok(Expr::ArrayOfRows(self.query(query)?.0.into()));
            }
            ast::FunctionArguments::Subquery(_) => return Err(self.unknown_function(&typed)),
            ast::FunctionArguments::None => {
                return match (listed(self.language.keywords, &typed), &name.0[..]) {
                    (Some(keyword), _) => Ok(Expr::Keyword(keyword)),
                    // Such as a column named `user`, which PostgreSQL would take for the name of Ambit's role.
                    (None, [ast::ObjectNamePart::Identifier(name)]) => {
                        self.expr(&ast::Expr::Identifier(name.clone()))
                    }
                    _ => Err(self.unknown_function(&typed)),
                };
            }
        };
        let mut call = self.call_of(&typed)?;
        let is_aggregate =
            matches!(call.kind, FunctionKind::Aggregate | FunctionKind::Collecting) && over.is_none();
        self.scope.has_aggregate |= is_aggregate;
        let is_after_grouping = self.scope.is_after_grouping && !is_aggregate;
        let was_after_grouping = mem::replace(&mut self.scope.is_after_grouping, is_after_grouping);
        let mark = self.mark();
        self.add_arguments(&mut call, list)?;
        call.is_costly = self.is_costly(call.name, &call.arguments, mark)?;
        self.refuse_any(&[(
            call.is_costly && !call.named_arguments.is_empty(),
            "naming this function's arguments",
        )])?;
        if !within_group.is_empty() {
            self.operator("WITHIN GROUP")?;
        }
        call.within_group = self.orderings(within_group)?;
        filter.as_ref().map(|_| self.operator("FILTER")).transpose()?;
        call.filter = self.optional(filter.as_deref())?;
        self.scope.is_after_grouping = was_after_grouping;
        call.over = match over {
            None => None,
            Some(ast::WindowType::NamedWindow(name)) => Some(Over::Named(self.new_name(name)?.into())),
            Some(ast::WindowType::WindowSpec(window)) => Some(Over::Window(self.window(window)?.into())),
        };
        // A label is printed with its code twice.
        let picked = pick_by_code(call);
        self.grow(if matches!(picked, Expr::LabelOf(..)) { 3 * (self.size - mark.size) } else { 0 })?;
        Ok(picked)
    }

    /// The name without PostgreSQL's own schema. With any other schema, it is on no allowlist.
    pub(super) fn function_name(&self, parts: &[String]) -> String {
        match parts {
            [schema, name] if schema == "pg_catalog" => name.to_ascii_lowercase(),
            _ => parts.join(".").to_ascii_lowercase(),
        }
    }

    /// A call with no arguments yet.
    fn call_of(&mut self, typed: &str) -> Result<Call> {
        let (name, kind) = self.language.function(typed).ok_or_else(|| self.unknown_function(typed))?;
        self.volatile_calls += usize::from(kind == FunctionKind::Volatile);
        Ok(Call::new(name, kind, Vec::new(), self.at))
    }

    fn unknown_function(&self, typed: &str) -> Error {
        let similar = nearest(typed, self.language.function_names());
        let is_misspelt = self.language.advice_for(typed).is_none() && !similar.is_empty();
        let advice = match (self.language.advice_for(typed), similar) {
            (Some(advice), _) => advice.into(),
            _ if self.language.table_functions.iter().any(|known| listed(known.names, typed).is_some()) => {
                return self.at.refuse(format_args!("{} returns a table. Call it in FROM.", quoted(typed)));
            }
            _ if listed(self.language.keywords, typed).is_some() => {
                return self.at.refuse(format_args!("write {} without parentheses.", quoted(typed)));
            }
            (None, similar) if similar.is_empty() => {
                "Only built-in functions that read nothing else can be called.".into()
            }
            (None, similar) => format!("Did you mean {}?", quoted_list(similar)),
        };
        let message = format!(
            "the function {} is not available in this {} database. {advice}",
            quoted(typed),
            self.language.name
        );

        if is_misspelt { self.at.misspelt(message) } else { self.at.refuse(message) }
    }

    fn add_arguments(
        &mut self,
        call: &mut Call,
        ast::FunctionArgumentList { duplicate_treatment, args, clauses }: &ast::FunctionArgumentList,
    ) -> Result<()> {
        use ast::{FunctionArg as Arg, FunctionArgExpr as Given};
        let mark = self.mark();
        call.is_distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        for argument in args {
            match argument {
                Arg::Unnamed(Given::Wildcard) if args.len() == 1 => call.has_star = true,
                Arg::Unnamed(Given::QualifiedWildcard(table)) if self.has_standard_names() => {
                    let (depth, relation) = self.starred_relation(table)?;
                    call.arguments.push(self.whole_row(depth, relation)?);
                }
                Arg::Unnamed(Given::Expr(unit))
                    if call.arguments.is_empty() && listed(TAKES_A_UNIT, call.name).is_some() =>
                {
                    call.arguments.push(Expr::Keyword(self.time_unit(unit)?))
                }
                // An aggregate of a string is never meant.
                Arg::Unnamed(Given::Expr(value))
                    if call.arguments.is_empty() && call.kind != FunctionKind::Scalar =>
                {
                    call.arguments.push(self.expr(value)?)
                }
                Arg::Unnamed(Given::Expr(value)) if call.named_arguments.is_empty() => {
                    call.arguments.push(self.value(value)?)
                }
                Arg::Named { name, arg: Given::Expr(value), operator: _ }
                | Arg::ExprNamed {
                    name: ast::Expr::Identifier(name),
                    arg: Given::Expr(value),
                    operator: _,
                } => {
                    self.operator("=>")?;
                    call.named_arguments.push((self.new_name(name)?.into(), self.expr(value)?));
                }
                _ => return Err(self.not_allowed("this form of argument")),
            }
        }
        if listed(TAKES_NUMBERS, call.name).is_some() {
            call.arguments = mem::take(&mut call.arguments).into_iter().map(as_number).collect();
        }
        if call.name == "row" {
            call.arguments = self.members(mem::take(&mut call.arguments), mark)?;
        }
        let first_choice = call.arguments.len() - call.choices().len();
        unify(&mut call.arguments[first_choice..]);
        for clause in clauses {
            match clause {
                ast::FunctionArgumentClause::OrderBy(list) => call.order_by = self.orderings(list)?,
                ast::FunctionArgumentClause::Separator(text)
                    if let Some(text) = text.value.clone().into_string() =>
                {
                    call.separator = self.operator("SEPARATOR").map(|_| Some(text.into_bytes()))?;
                }
                _ => return Err(self.not_allowed("this clause of a call")),
            }
        }
        Ok(())
    }

    pub(super) fn plain_arguments(&mut self, arguments: &[ast::FunctionArg]) -> Result<Vec<Expr>> {
        let plain = |argument: &ast::FunctionArg| match argument {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => self.value(value),
            _ => Err(self.not_allowed("this form of argument")),
        };
        arguments.iter().map(plain).collect()
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { size: self.size, volatile_calls: self.volatile_calls }
    }

    /// Whether the operation needs a check of its operands, which were compiled since `mark`.
    pub(super) fn is_costly(&mut self, operation: &str, operands: &[Expr], mark: Mark) -> Result<bool> {
        if !(self.language.is_costly)(operation, &Vec::from_iter(operands.iter().map(Expr::literal_text))) {
            return Ok(false);
        }
        // The check evaluates the operands once more, and must get the same values.
        self.refuse_any(&[(
            self.volatile_calls > mark.volatile_calls,
            &format!("random() inside {operation}"),
        )])?;
        self.grow(self.size - mark.size).map(|()| true)
    }

    /// The members of a row or array, which were compiled since `mark`, with a check on each that could be large.
    pub(super) fn members(&mut self, values: Vec<Expr>, mark: Mark) -> Result<Vec<Expr>> {
        let count = values.len();
        let is_small = |value: &Expr| {
            is_constant(value)
                || matches!(value, Expr::Column(column) if column.is_stored && count <= FEW_MEMBERS)
        };
        if values.iter().all(is_small) || !self.is_costly(MEMBER, &values, mark)? {
            return Ok(values);
        }
        let checked = |value| if is_small(&value) { value } else { Expr::Member(Box::new(value), count) };
        Ok(values.into_iter().map(checked).collect())
    }

    /// A function that SQL writes with keywords between its arguments. `None` if the expression is none.
    pub(super) fn keyword_function(&mut self, expr: &ast::Expr) -> Result<Option<Expr>> {
        let one = ast::Expr::value(ast::Value::Number("1".into(), false));
        let (name, arguments): (_, Vec<&ast::Expr>) = match expr {
            ast::Expr::Extract { field, syntax: _, expr } => {
                let value = self.boxed(expr)?;
                self.operator("EXTRACT")?;
                let part = field.to_string();
                let part = listed(self.language.date_parts, part.trim_matches(['\'', '"']))
                    .ok_or_else(|| self.not_allowed(format_args!("EXTRACT of {}", quoted(&part))))?;
                return Ok(Some(Expr::Extract(part, value)));
            }
            ast::Expr::Ceil {
                expr,
                field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime),
            } => ("ceil", vec![expr]),
            ast::Expr::Floor {
                expr,
                field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime),
            } => ("floor", vec![expr]),
            ast::Expr::Position { expr, r#in } if self.has_mysql_names() => ("instr", vec![r#in, expr]),
            ast::Expr::Position { expr, r#in } => ("position", vec![r#in, expr]),
            ast::Expr::Substring { expr, substring_from, substring_for, special: _, shorthand } => {
                let from = substring_from.as_deref().or(substring_for.as_ref().map(|_| &one));
                (
                    if *shorthand { "substr" } else { "substring" },
                    [Some(&**expr), from, substring_for.as_deref()].into_iter().flatten().collect(),
                )
            }
            ast::Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ if self.language.function("btrim").is_some() => "btrim",
                    _ => "trim",
                };
                (
                    name,
                    [&**expr]
                        .into_iter()
                        .chain(trim_what.as_deref())
                        .chain(trim_characters.iter().flatten())
                        .collect(),
                )
            }
            ast::Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => (
                "overlay",
                [expr, overlay_what, overlay_from]
                    .into_iter()
                    .chain(overlay_for)
                    .map(AsRef::as_ref)
                    .collect(),
            ),
            _ => return Ok(None),
        };
        let mark = self.mark();
        let arguments = arguments
            .into_iter()
            .enumerate()
            .map(|(position, value)| if position == 0 { self.expr(value) } else { self.value(value) });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let call = self.call_of(name)?;
        Ok(Some(Expr::Call(
            Call { is_costly: self.is_costly(name, &arguments, mark)?, arguments, ..call }.into(),
        )))
    }

    fn orderings(&mut self, list: &[ast::OrderByExpr]) -> Result<Vec<Ordering>> {
        list.iter().map(|item| self.ordering(item, Self::expr)).collect()
    }

    pub(super) fn named_window(
        &mut self,
        ast::NamedWindowDefinition(name, window): &ast::NamedWindowDefinition,
    ) -> Result<(Name, Window)> {
        let ast::NamedWindowExpr::WindowSpec(window) = window else {
            return Err(self.not_allowed("this form of WINDOW"));
        };
        Ok((self.new_name(name)?.into(), self.window(window)?))
    }

    fn window(
        &mut self,
        ast::WindowSpec { window_name, partition_by, order_by, window_frame }: &ast::WindowSpec,
    ) -> Result<Window> {
        self.refuse_any(&[(self.is_in_measure, "a window in a measure")])?;
        Ok(Window {
            base: window_name.as_ref().map(|name| self.new_name(name)).transpose()?.map(Into::into),
            partition_by: partition_by.iter().map(|by| self.expr(by)).collect::<Result<_>>()?,
            order_by: self.orderings(order_by)?,
            frame: window_frame.as_ref().map(|frame| self.frame(frame)).transpose()?,
        })
    }

    fn frame(
        &mut self,
        ast::WindowFrame { units, start_bound, end_bound }: &ast::WindowFrame,
    ) -> Result<Frame> {
        let mut bound = |bound: &ast::WindowFrameBound| match bound {
            ast::WindowFrameBound::CurrentRow => Ok(Bound::CurrentRow),
            ast::WindowFrameBound::Preceding(distance) => {
                self.optional(distance.as_deref()).map(Bound::Preceding)
            }
            ast::WindowFrameBound::Following(distance) => {
                self.optional(distance.as_deref()).map(Bound::Following)
            }
        };
        let unit = match units {
            ast::WindowFrameUnits::Rows => "ROWS",
            ast::WindowFrameUnits::Range => "RANGE",
            ast::WindowFrameUnits::Groups => "GROUPS",
        };
        Ok(Frame {
            unit,
            start: bound(start_bound)?,
            end: end_bound.as_ref().map_or(Ok(Bound::CurrentRow), bound)?,
        })
    }
}
