//! The arguments of the read tools. Planning rewrites them in place into their canonical form.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::value::Bucket;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct QueryRequest {
    pub(crate) entity: String,
    pub(crate) fields: Vec<String>,
    #[serde(flatten)]
    pub(crate) conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) search: Option<String>,
    pub(crate) order_by: Vec<Order>,
    #[serde(serialize_with = "as_integer")]
    pub(crate) limit: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cursor: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct AggregateRequest {
    pub(crate) entity: String,
    pub(crate) metrics: Vec<Metric>,
    pub(crate) group_by: Vec<Group>,
    #[serde(flatten)]
    pub(crate) conditions: Conditions,
    pub(crate) order_by: Vec<Order>,
    #[serde(serialize_with = "as_integer")]
    pub(crate) limit: Option<f64>,
}

impl QueryRequest {
    /// What rules see of a read that a write makes on the caller's behalf.
    pub(super) fn for_rules<'a>(
        entity: &str,
        fields: impl IntoIterator<Item = &'a str>,
        conditions: &Conditions,
    ) -> Value {
        let fields = fields.into_iter().map(Into::into).collect();
        let mut arguments =
            json!(Self { entity: entity.into(), fields, limit: Some(1.0), ..Self::default() });
        arguments["where"] = json!(conditions.all);
        arguments["whereAny"] = json!(conditions.any);
        arguments
    }
}

/// A limit is read as a float, because any size is accepted and then lowered. It is written as an integer.
fn as_integer<S: serde::Serializer>(limit: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    limit.map(|limit| limit as u64).serialize(serializer)
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conditions {
    #[serde(rename = "where")]
    pub(crate) all: Vec<Condition>,
    #[serde(rename = "whereAny")]
    pub(crate) any: Vec<Condition>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub(crate) field: String,
    pub(crate) op: Operator,
    #[serde(default)]
    pub(crate) value: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operator {
    Eq,
    Ne,
    Lt,
    Lte,
    Gt,
    Gte,
    In,
    NotIn,
    Contains,
    StartsWith,
    IsNull,
    NotNull,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) field: String,
    #[serde(default)]
    pub(crate) direction: Direction,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    #[default]
    Asc,
    Desc,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Metric {
    #[serde(rename = "fn", skip_serializing_if = "Option::is_none")]
    pub(crate) function: Option<MetricFunction>,
    pub(crate) field: Option<String>,
    /// For a percentile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fraction: Option<f64>,
    /// The name of one of the entity's measures, in place of a function and a field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) measure: Option<String>,
    #[serde(rename = "as")]
    pub(crate) name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MetricFunction {
    Median,
    Percentile,
    #[serde(untagged)]
    Plain(Function),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Function {
    Count,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Group {
    pub(crate) field: String,
    pub(crate) bucket: Option<Bucket>,
    #[serde(rename = "as")]
    pub(crate) name: Option<String>,
}
