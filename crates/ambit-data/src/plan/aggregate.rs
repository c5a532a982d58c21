//! Plans totals, which the database computes over every matching row.

use ambit_core::{Error, spelling::find, text::quoted};
use indexmap::IndexMap;

use super::{
    limit::{Limit, MAX_ROWS, at_most},
    metric::wrong_type,
    query::MAX_SORTS,
    request::{AggregateRequest, Direction, Function, Group, Order},
    resolver::{Resolver, unknown_output},
    select::{Expr, Operand, Predicate, ResultColumn, Select, Sort},
};
use crate::value::{Bucket, Currency, Format, Kind};

const MAX_METRICS: usize = 64;
const MAX_GROUPS: usize = 16;

#[derive(Debug)]
pub(crate) struct AggregatePlan {
    pub(crate) select: Select,
    pub(crate) outputs: Vec<ResultColumn>,
    /// The unit of each metric that is an amount of money, by its name.
    pub(crate) units: IndexMap<String, String>,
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
    select.columns.iter().try_for_each(|metric| check_one_currency(metric, &select))?;
    let units = outputs.iter().zip(&select.columns).filter_map(|(output, metric)| {
        Some((output.name.clone(), amount_in(metric)?.column.money.as_ref()?.to_string()))
    });
    Ok(AggregatePlan { units: units.collect(), select, outputs, limit })
}

impl Resolver<'_> {
    fn group(&mut self, group: &mut Group) -> Result<(ResultColumn, Expr), Error> {
        let operand = self.ordered(&mut group.field)?;
        let name = group.name.get_or_insert_with(|| group.field.clone()).clone();
        let (format, expr) = match (group.bucket, operand.column.kind) {
            (None, _) => (self.view.format(&operand), operand.comparable()),
            (Some(bucket), Kind::Date) if bucket.needs_a_time() => {
                return Err(wrong_type("An hour needs a timestamp", &group.field, Kind::Date));
            }
            (Some(bucket), Kind::Date | Kind::Timestamp) => {
                let format =
                    if bucket == Bucket::Hour { self.view.format(&operand) } else { Format::AsStored };
                (format, Expr::Bucket(operand, bucket, self.view.zone.clone()))
            }
            (Some(_), kind) => {
                return Err(wrong_type("A bucket needs a date or timestamp", &group.field, kind));
            }
        };
        Ok((ResultColumn { name, format }, expr))
    }
}

/// Adding dollars to yen gives a number that looks like an answer.
fn check_one_currency(metric: &Expr, select: &Select) -> Result<(), Error> {
    let Some((operand, Currency::InField(currency))) =
        amount_in(metric).and_then(|operand| Some((operand, &operand.column.money.as_ref()?.currency)))
    else {
        return Ok(());
    };
    let is_currency =
        |other: &Operand| other.source == operand.source && other.column.field_name() == currency;
    let is_grouped = select.group_by.iter().filter_map(Expr::operand).any(is_currency);
    if is_grouped || select.filter.iter().filter_map(Predicate::fixed_operand).any(is_currency) {
        return Ok(());
    }
    Err(Error::invalid_arguments(format!(
        "{} is in each row's own currency. Group by {}, or ask for one with `eq`.",
        quoted(operand.column.field_name()),
        quoted(currency)
    )))
}

/// The field whose unit the metric has.
fn amount_in(metric: &Expr) -> Option<&Operand> {
    match metric {
        Expr::Metric(Function::Sum | Function::Avg | Function::Min | Function::Max, operand)
        | Expr::Percentile(operand, _) => Some(operand),
        _ => None,
    }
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
