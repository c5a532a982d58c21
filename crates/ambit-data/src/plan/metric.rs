//! Plans one metric of an aggregate: a function of a field, or one of the entity's measures.

use std::sync::Arc;

use ambit_core::{
    Error,
    spelling::{find, hint},
    text::quoted,
};

use super::{
    request::{Function, Metric, MetricFunction},
    resolver::Resolver,
    select::{Expr, Operand, ResultColumn},
};
use crate::value::{Format, Kind, Rounding};

const MEDIAN: f64 = 0.5;

impl Resolver<'_> {
    pub(super) fn metric(&mut self, metric: &mut Metric) -> Result<(ResultColumn, Expr), Error> {
        metric.field.take_if(|field| field == "*");
        let (format, expr) = match (metric.function, &mut metric.field, &mut metric.measure) {
            (None, None, Some(measure)) => (Format::NumberTotal, self.measure(measure)?),
            (Some(MetricFunction::Plain(Function::Count)), None, None) => (Format::AsStored, Expr::CountRows),
            (Some(function), Some(path), None) => self.function_of(function, path, metric.fraction)?,
            (Some(_), None, None) => {
                let name = quoted(metric.name.as_deref().unwrap_or_default());
                return Err(Error::invalid_arguments(format!("The metric {name} needs a `field`.")));
            }
            _ => {
                return Err(Error::invalid_arguments(
                    "A metric has `fn` and `field`, or else only `measure`.",
                ));
            }
        };
        if metric.fraction.is_some() && metric.function != Some(MetricFunction::Percentile) {
            return Err(Error::invalid_arguments("Only `percentile` takes a `fraction`."));
        }
        let name = metric.name.clone().or_else(|| metric.measure.clone());
        let name = name.ok_or_else(|| Error::invalid_arguments("Give each metric a name with `as`."))?;
        metric.name = Some(name.clone());
        Ok((ResultColumn { name, format }, expr))
    }

    fn function_of(
        &mut self,
        function: MetricFunction,
        path: &mut String,
        fraction: Option<f64>,
    ) -> Result<(Format, Expr), Error> {
        let is_count = function == MetricFunction::Plain(Function::Count);
        let operand = if is_count { self.field(path) } else { self.ordered(path) }?;
        let fraction = match function {
            MetricFunction::Plain(function) => {
                let format = match function {
                    Function::Count | Function::CountDistinct => Format::AsStored,
                    Function::Min | Function::Max => self.view.format(&operand),
                    Function::Sum | Function::Avg => {
                        match number_kind(&operand, path, "`sum` and `avg` need a number")? {
                            Kind::Decimal => Format::DecimalTotal(operand.column.scale.unwrap_or(0)),
                            _ => Format::NumberTotal,
                        }
                    }
                };
                return Ok((format, Expr::Metric(function, operand)));
            }
            MetricFunction::Median => MEDIAN,
            MetricFunction::Percentile => fraction
                .ok_or_else(|| Error::invalid_arguments("`percentile` needs a `fraction`, such as 0.9."))?,
        };
        let need = "A median or percentile needs a number";
        let format = match number_kind(&operand, path, need)? {
            Kind::Boolean => return Err(wrong_type(need, path, Kind::Boolean)),
            Kind::Decimal => Format::Decimal(Rounding::SignificantDigits),
            _ => Format::NumberTotal,
        };
        Ok((format, Expr::Percentile(operand, fraction)))
    }

    /// Rewrites the name to its canonical spelling. A measure of a field that the caller may not see does not exist.
    fn measure(&self, typed: &mut String) -> Result<Expr, Error> {
        let usable =
            Vec::from_iter(self.view.measures(self.root).map(|(name, _, plan)| (name, Arc::new(plan))));
        let Some((name, plan)) = find(typed, usable.iter(), |(name, _)| name) else {
            let hint = hint(typed, usable.iter().map(|(name, _)| *name));
            return Err(Error::invalid_arguments(format!(
                "{} has no measure {}.{hint}",
                quoted(self.root.name.as_str()),
                quoted(typed)
            )));
        };
        *typed = (*name).into();
        Ok(Expr::Measure(plan.clone()))
    }
}

fn number_kind(Operand { column, .. }: &Operand, path: &str, need: &str) -> Result<Kind, Error> {
    match column.kind {
        _ if column.labels.is_some() => Err(Error::invalid_arguments(format!(
            "{need}, and {} holds labels. Group by it instead.",
            quoted(path)
        ))),
        Kind::Integer | Kind::Float | Kind::Decimal | Kind::Boolean | Kind::Any => Ok(column.kind),
        kind => Err(wrong_type(need, path, kind)),
    }
}

pub(super) fn wrong_type(need: &str, field: &str, kind: Kind) -> Error {
    Error::invalid_arguments(format!("{need}, and the type of {} is {kind}.", quoted(field)))
}
