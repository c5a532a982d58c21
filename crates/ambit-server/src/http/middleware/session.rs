//! Console sessions and sign-in links. Both are stored encrypted in the journal, so that every replica knows them.

use std::time::Duration;

use ambit_core::{Digest, Error, Identity, StoredCaller, TenantId};
use ambit_engine::Engine;
use axum::http::{HeaderMap, header};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(in crate::http) const COOKIE_NAME: &str = "ambit_session";
/// How long after a link is used the same browser may use it again.
const REPEAT_TIME: Duration = Duration::from_mins(1);
const LONGER_THAN_ANY_LINK: Duration = Duration::from_hours(24);
const REDEMPTION_PAUSES_MS: [u64; 5] = [0, 50, 150, 300, 500];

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
    Linked(LinkedUser),
}

/// Whom a backend has vouched for with a sign-in link.
#[derive(Serialize, Deserialize)]
pub(in crate::http) struct LinkedUser {
    #[serde(flatten)]
    pub caller: StoredCaller,
    #[serde(default)]
    pub tenant_name: Option<String>,
    #[serde(default)]
    pub vouched_at: Timestamp,
}

impl LinkedUser {
    pub(in crate::http) async fn is_signed_out(&self, engine: &Engine) -> Result<bool, Error> {
        let at: Option<Timestamp> =
            engine.ledger().kv().get(&sign_out_storage_key(&self.caller.identity)).await?;
        Ok(at.is_some_and(|at| self.vouched_at <= at))
    }
}

/// Ends every session, and voids every link, that a backend has vouched for until now.
pub(in crate::http) async fn sign_out_everywhere(
    engine: &Engine,
    user: &Identity,
    session_lifetime: Duration,
) -> Result<(), Error> {
    let ledger = engine.ledger();
    Ok(ledger
        .kv()
        .put(&sign_out_storage_key(user), &ledger.now(), session_lifetime + LONGER_THAN_ANY_LINK)
        .await?)
}

fn sign_out_storage_key(user: &Identity) -> String {
    format!("console signed out {}", json!([user.tenant, user.user]))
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

    pub(in crate::http) fn csrf_token(&self, engine: &Engine) -> Digest {
        engine.sign_state(self.csrf_state())
    }

    pub(in crate::http) fn has_csrf_token(&self, engine: &Engine, token: &str) -> bool {
        engine.verify_state(self.csrf_state(), token)
    }

    fn csrf_state(&self) -> Value {
        json!(["console form", self.secret])
    }
}

/// Returns the link's path.
pub(in crate::http) async fn create_sign_in_link(
    engine: &Engine,
    caller: StoredCaller,
    tenant_name: Option<String>,
    lifetime: Duration,
) -> Result<String, Error> {
    let token = random_token();
    let user = LinkedUser { caller, tenant_name, vouched_at: engine.ledger().now() };
    engine.ledger().kv().put(&link_storage_key(&token), &user, lifetime).await?;
    Ok(format!("/console/sign-in?token={token}"))
}

/// Which browser has used a link, and the session that it got.
#[derive(Serialize, Deserialize)]
struct Redemption {
    browser: String,
    session: String,
}

/// Returns the cookie of the link's session. Only the browser that used the link first gets it again.
pub(in crate::http) async fn redeem_sign_in_link(
    engine: &Engine,
    token: &str,
    browser: &SessionCookie,
    session_lifetime: Duration,
) -> Result<Option<SessionCookie>, Error> {
    let ledger = engine.ledger().clone();
    let link = link_storage_key(token);
    let used = redemption_storage_key(token);
    let own = browser.clone();
    // A second tap makes the browser drop this request, which must not stop between its steps.
    let redeem = tokio::spawn(async move {
        let store = ledger.kv();
        let Some(caller) = store.take(&link).await? else { return Ok(None) };
        let cookie = SessionCookie::generate();
        store.take::<Session>(&own.storage_key()).await?;
        store.put(&cookie.storage_key(), &Session::Linked(caller), session_lifetime).await?;
        store
            .put(&used, &Redemption { browser: own.secret, session: cookie.secret.clone() }, REPEAT_TIME)
            .await?;
        Ok::<_, Error>(Some(cookie))
    });
    if let Some(cookie) = redeem.await.map_err(Error::internal)?? {
        return Ok(Some(cookie));
    }
    // The first tap may still be at work.
    for pause in REDEMPTION_PAUSES_MS {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        if let Some(first) = redemption(engine, token).await? {
            let cookie = SessionCookie { secret: first.session, is_new: true };
            let is_open = engine.ledger().kv().get::<Session>(&cookie.storage_key()).await?.is_some();
            return Ok((is_open && first.browser == browser.secret).then_some(cookie));
        }
    }
    Ok(None)
}

/// Whether this is the cookie that the link gave.
pub(in crate::http) async fn is_session_of_link(
    engine: &Engine,
    token: &str,
    cookie: &SessionCookie,
) -> Result<bool, Error> {
    Ok(redemption(engine, token).await?.is_some_and(|first| first.session == cookie.secret))
}

async fn redemption(engine: &Engine, token: &str) -> Result<Option<Redemption>, Error> {
    Ok(engine.ledger().kv().get(&redemption_storage_key(token)).await?)
}

fn redemption_storage_key(token: &str) -> String {
    format!("console link used {token}")
}

fn link_storage_key(token: &str) -> String {
    format!("console link {token}")
}

pub(super) fn random_token() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
