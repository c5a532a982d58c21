//! Console sessions and sign-in links. Both are stored encrypted in the journal, so that every replica knows them.

use std::time::Duration;

use ambit_core::{Error, StoredCaller, TenantId};
use ambit_engine::Engine;
use axum::http::{HeaderMap, header};
use serde::{Deserialize, Serialize};

pub(in crate::http) const COOKIE_NAME: &str = "ambit_session";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::http) enum Session {
    /// The credential is checked again for each page, so the session ends when its key is removed or its token expires.
    Credential {
        credential: String,
        time_zone: String,
        /// The one that was chosen, if a token lists several.
        #[serde(default)]
        tenant: Option<TenantId>,
    },
    /// Started by a sign-in link. It ends when the key that created the link is removed.
    Linked(StoredCaller),
}

/// A browser's random cookie. Before sign-in it has no session, and only ties CSRF tokens to that browser.
#[derive(Clone)]
pub(in crate::http) struct SessionCookie {
    pub secret: String,
    pub is_new: bool,
}

impl SessionCookie {
    pub(in crate::http) fn generate() -> Self {
        Self { secret: random_token(), is_new: true }
    }

    pub(in crate::http) fn read_or_generate(headers: &HeaderMap) -> Self {
        headers
            .get_all(header::COOKIE)
            .into_iter()
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
            .filter_map(|cookie| {
                str::from_utf8(cookie).ok()?.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')
            })
            .find(|secret| !secret.is_empty())
            .map_or_else(Self::generate, |secret| Self { secret: secret.into(), is_new: false })
    }

    pub(in crate::http) fn storage_key(&self) -> String {
        format!("console session {}", self.secret)
    }
}

/// Returns the link's path.
pub(in crate::http) async fn create_sign_in_link(
    engine: &Engine,
    caller: &StoredCaller,
    lifetime: Duration,
) -> Result<String, Error> {
    let token = random_token();
    engine.ledger().kv().put(&link_storage_key(&token), caller, lifetime).await?;
    Ok(format!("/console/sign-in?token={token}"))
}

pub(in crate::http) async fn redeem_sign_in_link(
    engine: &Engine,
    token: &str,
) -> Result<Option<Session>, Error> {
    Ok(engine.ledger().kv().take(&link_storage_key(token)).await?.map(Session::Linked))
}

fn link_storage_key(token: &str) -> String {
    format!("console link {token}")
}

fn random_token() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
