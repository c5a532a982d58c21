//! Compiles casts, and literals that have a type before them.

use ambit_core::text::quoted;
use sqlparser::ast;

use super::{
    compiler::{Compiler, Result},
    labels::as_number,
    tree::{Expr, Literal},
};
use crate::schema::{TypeName, listed};

const INTERVAL_UNITS: &str =
    "year years month months week weeks day days hour hours minute minutes second seconds";

impl Compiler<'_> {
    pub(super) fn cast(
        &mut self,
        kind: &ast::CastKind,
        value: &ast::Expr,
        to: &ast::DataType,
    ) -> Result<Expr> {
        let value = self.expr(value)?;
        match kind {
            ast::CastKind::Cast => {}
            ast::CastKind::DoubleColon => _ = self.operator("::")?,
            ast::CastKind::TryCast | ast::CastKind::SafeCast => return Err(self.not_allowed("TRY_CAST")),
        }
        let to = self.type_name(to)?;
        let is_to_text = ["text", "char"].iter().any(|word| to.name.to_lowercase().contains(word));
        Ok(Expr::Cast(if is_to_text { value } else { as_number(value) }.into(), to))
    }

    /// Such as `DATE '2026-01-31'`.
    pub(super) fn typed_string(
        &mut self,
        ast::TypedString { data_type, value, uses_odbc_syntax: _ }: &ast::TypedString,
    ) -> Result<Expr> {
        let value = self.boxed(&ast::Expr::Value(value.clone()))?;
        self.operator("DATE '…'")?;
        Ok(Expr::Cast(value, self.type_name(data_type)?))
    }

    /// `INTERVAL '3' DAY` becomes `'3 day'`, because a parameter is read before its unit is known.
    pub(super) fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        if let (Some(unit), Some(_)) = (leading_field, self.language.operator("INTERVAL n DAY")) {
            let is_plain =
                leading_precision.is_none() && last_field.is_none() && fractional_seconds_precision.is_none();
            self.refuse_any(&[(!is_plain, "this form of INTERVAL")])?;
            return Ok(Expr::Interval(self.boxed(value)?, self.time_unit(unit)?));
        }
        self.operator("INTERVAL")?;
        let value = self.expr(value)?;
        let unit = leading_field.as_ref().map(|unit| listed(INTERVAL_UNITS, &unit.to_string()));
        let is_plain =
            leading_precision.is_none() && last_field.is_none() && fractional_seconds_precision.is_none();
        let text = match (value.as_literal(), unit) {
            (Some(Literal::Text(text)), None) if is_plain => text.clone(),
            (Some(Literal::Text(count)), Some(Some(unit)))
                if is_plain && count.trim().parse::<i64>().is_ok() =>
            {
                format!("{count} {unit}")
            }
            _ => {
                return Err(self.at.refuse(
                    "write an interval as INTERVAL '3 days', or multiply one: n * INTERVAL '1 day'.",
                ));
            }
        };
        let to = self.type_name(&ast::DataType::Interval { fields: None, precision: None })?;
        Ok(Expr::Cast(Expr::Literal(Literal::Text(text), self.at).into(), to))
    }

    pub(super) fn time_unit(&self, typed: &impl ToString) -> Result<&'static str> {
        let typed = typed.to_string();
        listed(self.language.date_parts, &typed).ok_or_else(|| {
            let known = Vec::from_iter(self.language.date_parts.split_whitespace());
            self.at.unknown(format_args!("{} is no unit of time.", quoted(&typed)), &typed, &known)
        })
    }

    /// The parser has a variant for each spelling of each database's types, so this goes by the type's text.
    pub(super) fn type_name(&self, written: &ast::DataType) -> Result<TypeName> {
        let text = written.to_string().to_lowercase();
        let element = text.trim_end_matches("[]");
        let (before, rest) = element.split_once('(').unwrap_or((element, ")"));
        let known = rest.split_once(')').and_then(|(modifiers, after)| {
            let words = [before, after].concat();
            let name = (self.language.cast_type)(words.trim().trim_start_matches("pg_catalog."))?;
            let modifiers = modifiers
                .split(',')
                .filter(|number| !number.is_empty())
                .map(|number| number.trim().parse().ok());
            Some(TypeName { name, modifiers: modifiers.collect::<Option<_>>()?, is_array: element != text })
        });
        let is_allowed = |to: &TypeName| !to.is_array || self.language.operator("ARRAY").is_some();
        known.filter(is_allowed).ok_or_else(|| {
            self.at.refuse(format_args!(
                "a cast to {} is not available. Use a built-in type such as text or numeric, or no cast.",
                quoted(&text)
            ))
        })
    }
}
