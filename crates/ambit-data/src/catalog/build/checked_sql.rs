//! What the database has said about the SQL in the entities.

use std::{collections::HashMap, sync::Arc};

use crate::{catalog::condition::Condition, error::Rejection, schema::OperatorSql};

/// The first part of each key is the entity's name.
#[derive(Default)]
pub(crate) struct CheckedSql<'a> {
    /// For each computed field, the columns that its expression reads.
    pub(crate) computed: HashMap<(&'a str, &'a str), Result<Vec<String>, Rejection>>,
    pub(crate) conditions: HashMap<(&'a str, &'a OperatorSql), Result<Arc<Condition>, Rejection>>,
}
