//! Finds out who sent a request, from its credential or its console session.

use std::{net::IpAddr, panic::AssertUnwindSafe, time::Duration};

use ambit_core::{Error, ErrorCode, Issuer, Reason, StoredCaller};
use axum::http::HeaderMap;
use futures_util::FutureExt;
use jiff::tz::TimeZone;
use tokio::time::timeout;

use super::{
    route_kind::RouteKind,
    session::{Session, SessionCookie},
};
use crate::{
    auth::Principal,
    http::{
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

async fn authenticate_session(state: &AppState, headers: &HeaderMap) -> Result<Option<Principal>, Error> {
    let key = SessionCookie::read_or_generate(headers).storage_key();
    Ok(match state.engine().ledger().kv().get(&key).await? {
        None => None,
        Some(Session::Linked(linked)) if linked.key.is_none() => Some(Principal::delegated(linked)),
        Some(Session::Linked(linked)) => {
            let caller = Issuer::Delegate.issue_stored(linked);
            let confirmed = state.engine().snapshot().api_keys.confirm(&caller);
            confirmed.ok().map(|caller| Principal::delegated(StoredCaller::of(&caller)))
        }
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
