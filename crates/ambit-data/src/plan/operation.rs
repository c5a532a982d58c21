//! The plan for one call of a named operation.

use std::sync::Arc;

use ambit_core::{Error, text::quoted};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::select::ResultColumn;
use crate::{
    catalog::CheckedOperation,
    config::Parameter,
    schema::Column,
    value::{Kind, Literal},
};

/// The most rows that an operation returns.
pub(crate) const MAX_OPERATION_ROWS: usize = 200;

/// An operation with its arguments. The tenant and the user are filled in when its SQL is built.
#[derive(Debug)]
pub struct Invocation {
    pub(crate) operation: Arc<CheckedOperation>,
    /// The values of each parameter that was given. Only a list has any number but one.
    pub(crate) arguments: IndexMap<String, Vec<Literal>>,
    pub(crate) outputs: Vec<ResultColumn>,
}

impl Invocation {
    /// The query that counts the rows which this call would change.
    pub(crate) fn counting(&self) -> Option<Self> {
        Some(Self {
            arguments: self.arguments.clone(),
            ..Self::without_arguments(self.operation.counting.clone()?)
        })
    }

    /// For an operation whose rows Ambit reads itself.
    pub(crate) fn without_arguments(operation: Arc<CheckedOperation>) -> Self {
        Self { operation, arguments: IndexMap::new(), outputs: Vec::new() }
    }
}

/// Reads an operation's arguments as their declared types, and rewrites them into their canonical form.
pub(crate) fn plan_arguments(
    parameters: &IndexMap<String, Parameter>,
    arguments: &mut Value,
    zone: &TimeZone,
) -> Result<IndexMap<String, Vec<Literal>>, Error> {
    let mut literals = IndexMap::new();
    for (name, &Parameter { kind, list, .. }) in parameters {
        let Some(value) = arguments.get_mut(name) else { continue };
        let column = Column::untyped(name, kind);
        let wrong = |wanted| {
            Error::invalid_arguments(format!("{} must be {wanted}.", quoted(name)))
                .with_details(json!({ "field": name }))
        };
        let values = match value {
            Value::Array(items) if list => items.as_mut_slice(),
            single => std::slice::from_mut(single),
        };
        let read = |value: &mut Value| {
            let literal = Literal::to_store(value, &column, zone).map_err(wrong)?;
            if kind != Kind::Json {
                *value = literal.canonical();
            }
            Ok(literal)
        };
        literals.insert(name.clone(), values.iter_mut().map(read).collect::<Result<_, Error>>()?);
    }
    Ok(literals)
}
