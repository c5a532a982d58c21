//! Finds out who sent a request, from its credential or its console session.

use std::{net::IpAddr, panic::AssertUnwindSafe, time::Duration};

use ambit_core::{Error, ErrorCode, Issuer, Reason, StoredCaller};
use axum::http::HeaderMap;
use futures_util::FutureExt;
use jiff::tz::TimeZone;
use tokio::time::timeout;

use super::{
    chat_token::{CHAT_TOKEN_PREFIX, chat_token_holder},
    route_kind::RouteKind,
    session::{Session, SessionCookie},
};
use crate::{
    auth::Principal,
    http::{
        connections::{Connections, TokenKind},
        error::{HttpResult, unauthorized},
        request::headers::{self, Credential},
        state::AppState,
    },
};

const SIGN_IN_UNAVAILABLE: Reason = Reason::new(ErrorCode::NotReady, "sign_in_unavailable");
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10);

/// `None` if the request may reach its handler without a caller.
pub(super) async fn authenticate_request(
    state: &AppState,
    headers: &HeaderMap,
    kind: RouteKind,
    address: IpAddr,
) -> HttpResult<Option<Principal>> {
    let anonymous = state.authentication.load().anonymous.clone();
    match (kind, headers::credential(headers)) {
        (RouteKind::Public | RouteKind::WhatsAppWebhook, _) => Ok(None),
        _ if anonymous.is_some() => Ok(anonymous),
        (RouteKind::ConsolePage, _) => Ok(authenticate_session(state, headers).await?),
        (RouteKind::ConsoleApi, credential) => {
            let cookie = SessionCookie::read_or_generate(headers);
            let is_own_page = matches!(credential, Credential::Present(token) if cookie.has_csrf_token(state.engine(), token));
            let principal = authenticate_session(state, headers).await?.filter(|_| is_own_page);
            Ok(Some(principal.ok_or_else(|| unauthorized().with_cause("the console's session has ended"))?))
        }
        // These expire by design, and cannot be guessed, so they do not count as failed sign-ins.
        (RouteKind::Chat, Credential::Present(token)) if token.starts_with(CHAT_TOKEN_PREFIX) => {
            require_vouched(state, chat_token_holder(state.engine(), token).await?)
        }
        (RouteKind::Mcp, Credential::Present(token)) if token.starts_with(TokenKind::Access.prefix()) => {
            require_vouched(state, access_token_holder(state, headers, token).await?)
        }
        (RouteKind::OptionalCredential, Credential::Absent) => Ok(None),
        (_, Credential::Absent) => Err(unauthorized().with_cause("no credential was sent").into()),
        (_, credential) => require_valid_credential(state, credential, address).await.map(Some),
    }
}

/// Only failures count against the address's rate limit. A valid credential always passes, so that nobody can lock
/// out other users behind the same address.
pub(in crate::http) async fn require_valid_credential(
    state: &AppState,
    credential: Credential<'_>,
    address: IpAddr,
) -> HttpResult<Principal> {
    let cause = match credential {
        Credential::Present(credential) => match run_authenticators(state, credential).await? {
            Some(principal) => return Ok(principal),
            None => "the credential is unknown or invalid",
        },
        _ => "the credential is of another scheme, empty, or sent twice",
    };
    state.rate_limits.count_failed_sign_in(address)?;
    Err(unauthorized().with_cause(cause).into())
}

async fn run_authenticators(state: &AppState, credential: &str) -> Result<Option<Principal>, Error> {
    let authentication = state.authentication.load_full();
    timeout(SIGN_IN_TIMEOUT, AssertUnwindSafe(authentication.authenticate(credential)).catch_unwind())
        .await
        .map_err(|_| Error::new(SIGN_IN_UNAVAILABLE, "Signing in took too long. Try again shortly."))?
        .map_err(|_| Error::internal("an authenticator panicked"))?
}

async fn access_token_holder(
    state: &AppState,
    headers: &HeaderMap,
    token: &str,
) -> Result<Option<StoredCaller>, Error> {
    let connection =
        Connections(state.engine()).open(TokenKind::Access, token).await?.map(|(_, connection)| connection);
    let is_in_force = state.authentication.load().is_authorization_server();
    Ok(connection.filter(|it| is_in_force && it.resource == state.mcp_url(headers)).map(|it| it.caller))
}

fn require_vouched(state: &AppState, holder: Option<StoredCaller>) -> HttpResult<Option<Principal>> {
    let principal = holder.and_then(|holder| vouched(state, holder));
    Ok(Some(principal.ok_or_else(|| unauthorized().with_cause("the token has expired, or was revoked"))?))
}

/// A user whom a backend named earlier, for as long as that backend's key is configured.
fn vouched(state: &AppState, user: StoredCaller) -> Option<Principal> {
    if user.key.is_none() {
        return Some(Principal::delegated(user));
    }
    let caller = Issuer::Delegate.issue_stored(user);
    let confirmed = state.engine().snapshot().api_keys.confirm(&caller).ok()?;
    Some(Principal::delegated(StoredCaller::of(&confirmed)))
}

async fn authenticate_session(state: &AppState, headers: &HeaderMap) -> Result<Option<Principal>, Error> {
    let key = SessionCookie::read_or_generate(headers).storage_key();
    Ok(match state.engine().ledger().kv().get(&key).await? {
        None => None,
        Some(Session::Linked(linked)) if linked.is_signed_out(state.engine()).await? => None,
        Some(Session::Linked(linked)) => vouched(state, linked.caller),
        Some(Session::Credential { credential, time_zone, tenant }) => {
            let time_zone = TimeZone::get(&time_zone).ok().filter(|zone| !zone.is_unknown());
            let principal = run_authenticators(state, &credential).await?;
            principal.and_then(|principal| principal.in_tenant(tenant.as_ref()).ok()).map(|mut principal| {
                principal.identity.time_zone = time_zone.unwrap_or(principal.identity.time_zone);
                principal
            })
        }
    })
}
