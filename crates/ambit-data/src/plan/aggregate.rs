//! Plans totals, which the database computes over every matching row.

use ambit_core::{Error, spelling::find, text::quoted};

use super::{
    limit::{Limit, MAX_ROWS, at_most},
    query::MAX_SORTS,
    request::{AggregateRequest, Direction, Function, Group, Metric, Order},
    resolver::{Resolver, unknown_output},
    select::{Expr, ResultColumn, Select, Sort},
};
use crate::value::{Format, Kind};

const MAX_METRICS: usize = 64;
const MAX_GROUPS: usize = 16;

#[derive(Debug)]
pub(crate) struct AggregatePlan {
    pub(crate) select: Select,
    pub(crate) outputs: Vec<ResultColumn>,
    pub(crate) limit: Limit,
}

pub(crate) fn plan_aggregate(
    resolver: &mut Resolver<'_>,
    request: &mut AggregateRequest,
) -> Result<AggregatePlan, Error> {
    at_most(MAX_METRICS, request.metrics.len(), "metrics")?;
    at_most(MAX_GROUPS, request.group_by.len(), "groups")?;
    at_most(MAX_SORTS, request.order_by.len(), "fields to order by")?;
    let limit = Limit::new(request.limit, MAX_ROWS);
    request.entity = resolver.root.name.to_string();
    request.limit = Some(limit.rows as f64);

    let mut members = Vec::new();
    for group in &mut request.group_by {
        members.push(resolver.group(group)?);
    }
    for metric in &mut request.metrics {
        members.push(resolver.metric(metric)?);
    }
    let (outputs, columns): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    check_distinct(&outputs)?;
    let filter = resolver.filter(&mut request.conditions)?;

    let group_by = columns[..request.group_by.len()].to_vec();
    let mut order_by = Vec::new();
    for order in &mut request.order_by {
        let position = output_named(order, &outputs, &request.group_by)?;
        order_by.push(Sort { by: columns[position].clone(), direction: order.direction, is_tiebreak: false });
    }
    order_by.extend(group_by.iter().map(|by| Sort {
        by: by.clone(),
        direction: Direction::Asc,
        is_tiebreak: true,
    }));
    let select = Select { columns, filter, group_by, order_by, ..resolver.select(limit.rows) };
    Ok(AggregatePlan { select, outputs, limit })
}

impl Resolver<'_> {
    fn group(&mut self, group: &mut Group) -> Result<(ResultColumn, Expr), Error> {
        let operand = self.ordered(&mut group.field)?;
        let name = group.name.get_or_insert_with(|| group.field.clone()).clone();
        let (format, expr) = match (group.bucket, operand.column.kind) {
            (None, _) => (self.view.format(&operand), operand.comparable()),
            (Some(bucket), Kind::Date | Kind::Timestamp) => {
                (Format::AsStored, Expr::Bucket(operand, bucket, self.view.zone.clone()))
            }
            (Some(_), kind) => {
                return Err(wrong_type("A bucket needs a date or timestamp", &group.field, kind));
            }
        };
        Ok((ResultColumn { name, format }, expr))
    }

    fn metric(&mut self, metric: &mut Metric) -> Result<(ResultColumn, Expr), Error> {
        let function = metric.function;
        let name = metric.name.clone();
        metric.field.take_if(|field| field == "*");
        let Some(path) = &mut metric.field else {
            return match function {
                Function::Count => Ok((ResultColumn { name, format: Format::AsStored }, Expr::CountRows)),
                _ => Err(Error::invalid_arguments(format!("The metric {} needs a `field`.", quoted(&name)))),
            };
        };
        let operand = if function == Function::Count { self.field(path) } else { self.ordered(path) }?;
        let format = match (function, operand.column.kind) {
            (Function::Count | Function::CountDistinct, _) => Format::AsStored,
            (Function::Min | Function::Max, _) => self.view.format(&operand),
            (_, Kind::Decimal) => Format::DecimalTotal(operand.column.scale.unwrap_or(0)),
            (_, Kind::Integer | Kind::Float | Kind::Boolean | Kind::Any) => Format::NumberTotal,
            (_, kind) => return Err(wrong_type("`sum` and `avg` need a number", path, kind)),
        };
        Ok((ResultColumn { name, format }, Expr::Metric(function, operand)))
    }
}

fn wrong_type(need: &str, field: &str, kind: Kind) -> Error {
    Error::invalid_arguments(format!("{need}, and the type of {} is {kind}.", quoted(field)))
}

fn check_distinct(outputs: &[ResultColumn]) -> Result<(), Error> {
    let is_repeated = |(position, output): &(usize, &ResultColumn)| {
        outputs[..*position].iter().any(|earlier| earlier.name == output.name)
    };
    outputs.iter().enumerate().find(is_repeated).map_or(Ok(()), |(_, output)| {
        let name = quoted(&output.name);
        Err(Error::invalid_arguments(format!(
            "Two metrics or groups are named {name}. Give each its own `as`."
        )))
    })
}

/// The position of the output that `orderBy` names. A group with an `as` can also be named by its field.
fn output_named(order: &mut Order, outputs: &[ResultColumn], groups: &[Group]) -> Result<usize, Error> {
    let by_field = || find(&order.field, groups.iter(), |group| &group.field)?.name.as_ref();
    let name = find(&order.field, outputs.iter(), |output| &output.name)
        .map(|output| &output.name)
        .or_else(by_field);
    let Some(position) = outputs.iter().position(|output| Some(&output.name) == name) else {
        let names: Vec<_> = outputs.iter().map(|output| output.name.as_str()).collect();
        return Err(unknown_output(&order.field, &names));
    };
    order.field.clone_from(&outputs[position].name);
    Ok(position)
}
