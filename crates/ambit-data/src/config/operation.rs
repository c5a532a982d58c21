//! `[operations.NAME]`, as it was written.

use ambit_core::tool::Risk;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{schema::OperatorSql, value::Kind};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct OperationSpec {
    pub(crate) description: String,
    pub(crate) risk: Risk,
    #[schemars(with = "Option<String>")]
    pub(crate) sql: Option<OperatorSql>,
    pub(crate) function: Option<String>,
    /// The function's arguments that Ambit fills in with the caller's tenant or user.
    #[serde(default)]
    pub(crate) bind: IndexMap<String, String>,
    #[serde(default)]
    pub(crate) parameters: IndexMap<String, Parameter>,
    #[serde(default)]
    pub(crate) shared: bool,
    /// The types of result columns. SQLite reports no type for an expression.
    #[serde(default)]
    pub(crate) types: IndexMap<String, Kind>,
    /// Whether its rows hold text that outsiders wrote. By default, they do if it names a table with such a field.
    pub(crate) untrusted: Option<bool>,
    /// The same for sensitive fields.
    pub(crate) sensitive: Option<bool>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Parameter {
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    pub(crate) description: Option<String>,
    #[serde(default)]
    pub(crate) optional: bool,
    /// Whether it takes a list of values, for `IN ({name})`.
    #[serde(default)]
    pub(crate) list: bool,
}

impl OperationSpec {
    /// A read without parameters.
    pub(crate) fn lookup(sql: &OperatorSql) -> Self {
        Self { sql: Some(sql.clone()), ..Self::blank("", Risk::R1) }
    }

    /// A call of a function that takes the tenant, the user and one JSON value, under these names.
    pub(crate) fn of_function(
        function: &str,
        description: &str,
        risk: Risk,
        [tenant, user, payload]: [&str; 3],
    ) -> Self {
        let json = Parameter { kind: Kind::Json, description: None, optional: false, list: false };
        Self {
            function: Some(function.into()),
            bind: [(tenant.into(), "{caller.tenant}".into()), (user.into(), "{caller.user}".into())].into(),
            parameters: [(payload.into(), json)].into(),
            ..Self::blank(description, risk)
        }
    }

    fn blank(description: &str, risk: Risk) -> Self {
        Self {
            description: description.into(),
            risk,
            sql: None,
            function: None,
            bind: IndexMap::new(),
            parameters: IndexMap::new(),
            shared: false,
            types: IndexMap::new(),
            untrusted: None,
            sensitive: None,
        }
    }
}
