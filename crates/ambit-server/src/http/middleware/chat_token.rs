//! The short-lived tokens with which a browser's chat acts for one user. Only the chat's routes accept them.

use std::time::Duration;

use ambit_core::{Error, StoredCaller};
use ambit_engine::Engine;

use super::session::random_token;

pub(in crate::http) const CHAT_TOKEN_LIFETIME: Duration = Duration::from_mins(15);
pub(super) const CHAT_TOKEN_PREFIX: &str = "ambit_chat_";

pub(in crate::http) async fn create_chat_token(
    engine: &Engine,
    caller: &StoredCaller,
) -> Result<String, Error> {
    let token = format!("{CHAT_TOKEN_PREFIX}{}", random_token());
    engine.ledger().kv().put(&token, caller, CHAT_TOKEN_LIFETIME).await?;
    Ok(token)
}

/// `token` must start with the prefix, which keeps it apart from the store's other entries.
pub(super) async fn chat_token_holder(engine: &Engine, token: &str) -> Result<Option<StoredCaller>, Error> {
    Ok(engine.ledger().kv().get(token).await?)
}
