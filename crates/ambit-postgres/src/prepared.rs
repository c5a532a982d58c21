//! The statements that one connection has prepared, so that the server parses and plans each only once.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_postgres::{Client, Error, Statement, types::Type};

use crate::process_id::process_id;

/// Each takes memory in the server.
const MAX_STATEMENTS: usize = 64;
/// The class of errors that the same statement would get again, such as a missing grant.
const SYNTAX_OR_ACCESS: &str = "42";

#[derive(Default)]
pub(crate) struct PreparedStatements {
    is_direct: OnceCell<bool>,
    by_text: Mutex<HashMap<String, Option<Statement>>>,
}

impl PreparedStatements {
    /// A pooler makes up a process id for its client, because it may use any of the server's processes.
    pub(crate) async fn is_direct(&self, client: &Client) -> Result<bool, Error> {
        let compare = || {
            Box::pin(async {
                let answering = client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get(0).ok();
                Ok(answering.is_some() && answering == process_id(client).await)
            })
        };
        self.is_direct.get_or_try_init(compare).await.copied()
    }

    pub(crate) async fn get(
        &self,
        client: &Client,
        sql: &str,
        types: impl Iterator<Item = Type>,
        is_usable: impl Future<Output = Result<bool, Error>>,
    ) -> Result<Option<Statement>, Error> {
        if !self.is_direct(client).await? {
            return Ok(None);
        }
        if let Some(known) = self.by_text.lock().get(sql) {
            return Ok(known.clone());
        }
        let statement = match Box::pin(client.prepare_typed(sql, &Vec::from_iter(types))).await {
            Ok(statement) => is_usable.await?.then_some(statement),
            Err(error) if error.code().is_some_and(|code| code.code().starts_with(SYNTAX_OR_ACCESS)) => None,
            Err(error) => return Err(error),
        };
        let mut by_text = self.by_text.lock();
        if by_text.len() == MAX_STATEMENTS {
            by_text.clear();
        }
        by_text.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    pub(crate) fn remove(&self, sql: &str) {
        self.by_text.lock().remove(sql);
    }
}
