//! Signing in to the console with a credential or a link, and signing out.

use std::time::Duration;

use ambit_core::{Error, ErrorCode, Issuer, Reason, StoredCaller, TenantId};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use maud::html;
use serde_json::json;

use super::page::Page;
use crate::http::{
    error::{HttpResult, MALFORMED_REQUEST},
    middleware::{
        authenticate::require_valid_credential,
        session::{Session, SessionCookie, create_sign_in_link, is_session_of_link, redeem_sign_in_link},
    },
    request::{
        NoQuery, RequestInfo,
        headers::{Credential, idempotency_key},
    },
    state::AppState,
};

const LINK_LIFETIME: Duration = Duration::from_mins(5);
const DELEGATION_REQUIRED: Reason = Reason::new(ErrorCode::Forbidden, "delegation_required");

/// Only a delegating backend may create a link. Otherwise a user could turn a token into a session that outlives it.
pub(super) async fn create_link(
    State(state): State<AppState>,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
) -> HttpResult {
    let caller = request.caller()?;
    if Issuer::of(caller) != Issuer::Delegate {
        let message = "A link is for a user whom a delegating credential names, with Ambit-User.";
        return Err(Error::new(DELEGATION_REQUIRED, message).into());
    }
    if idempotency_key(&headers)?.is_some() {
        let message = "Each request makes a new link, so leave out `Idempotency-Key`.";
        return Err(Error::new(MALFORMED_REQUEST, message).into());
    }
    let path = create_sign_in_link(state.engine(), &StoredCaller::of(caller), LINK_LIFETIME).await?;
    let link =
        json!({ "url": state.base_url(&headers) + &path, "expiresAt": Timestamp::now() + LINK_LIFETIME });
    Ok((StatusCode::CREATED, Json(link)).into_response())
}

/// Opening a link does not redeem it, because mail scanners and chat apps open links too.
pub(super) async fn show_form(page: Page) -> Response {
    form(&page, page.field("token"), None)
}

fn form(page: &Page, token: &str, error: Option<&str>) -> Response {
    page.render_signed_out("Sign in", html! {
        h1 { "Sign in" }
        @if let Some(error) = error { p.notice.bad role="alert" { (error) } }
        form.stack method="post" action=(page.url("/sign-in")) {
            (page.hidden_fields())
            input type="hidden" name="next" value=(page.field("next"));
            input type="hidden" name="zone" data-zone;
            @if token.is_empty() {
                label { "API key or token" input type="password" name="credential" required autofocus autocomplete="off"; }
                button.primary { "Sign in" }
                p.quiet { "No key? Open the console from your own app, which signs you in." }
            } @else {
                p.quiet { "Your app has signed you in. This link works once." }
                input type="hidden" name="token" value=(token);
                button.primary autofocus { "Continue" }
            }
        }
    })
}

fn tenant_form(page: &Page, tenants: &[&TenantId]) -> Response {
    page.render_signed_out("Sign in", html! {
        h1 { "Choose a tenant" }
        form.stack method="post" action=(page.url("/sign-in")) {
            (page.hidden_fields())
            @for name in ["next", "zone", "credential"] { input type="hidden" name=(name) value=(page.field(name)); }
            @for tenant in tenants { button name="tenant" value=(tenant) { (tenant) } }
        }
    })
}

pub(super) async fn sign_in(page: Page) -> HttpResult {
    let refuse = |message| Ok((StatusCode::FORBIDDEN, form(&page, "", Some(message))).into_response());
    let token = page.field("token");
    if !token.is_empty() {
        let lifetime = page.state.settings.session_lifetime();
        return match redeem_sign_in_link(page.engine(), token, &page.cookie, lifetime).await? {
            Some(cookie) => Ok(with_cookie(&page, &cookie, page.field("next"))?),
            None => refuse("That link has been used, or has expired. Open the console from your app again."),
        };
    }
    let credential = page.field("credential").trim();
    let address = page.request.client_address;
    let principal =
        match require_valid_credential(&page.state, Credential::Present(credential), address).await {
            Ok(principal) => principal,
            Err(failure) if failure.error.code() != ErrorCode::Unauthorized => return Err(failure),
            Err(_) => return refuse("That key or token was not accepted."),
        };
    let tenants = Vec::from_iter(principal.tenants());
    let chosen = tenants.iter().find(|tenant| tenant.as_str() == page.field("tenant"));
    if chosen.is_none() && tenants.len() > 1 {
        return Ok(tenant_form(&page, &tenants));
    }
    let session = Session::Credential {
        credential: credential.into(),
        time_zone: page.field("zone").chars().take(64).collect(),
        tenant: chosen.copied().cloned(),
    };
    Ok(replace_session(&page, Some(session), page.field("next")).await?)
}

impl Page {
    /// Whether the request names a link, and this browser's session came from that link.
    pub(super) async fn is_signed_in_by_its_link(&self) -> Result<bool, Error> {
        let token = self.field("token");
        Ok(!token.is_empty()
            && self.caller().is_ok()
            && is_session_of_link(self.engine(), token, &self.cookie).await?)
    }
}

pub(super) async fn sign_out(page: Page) -> HttpResult {
    Ok(replace_session(&page, None, "/sign-in").await?)
}

/// The browser always gets a new cookie, which prevents session fixation.
async fn replace_session(page: &Page, session: Option<Session>, next: &str) -> Result<Response, Error> {
    let store = page.engine().ledger().kv();
    store.take::<Session>(&page.cookie.storage_key()).await?;
    let cookie = SessionCookie::generate();
    if let Some(session) = session {
        store.put(&cookie.storage_key(), &session, page.state.settings.session_lifetime()).await?;
    }
    with_cookie(page, &cookie, next)
}

fn with_cookie(page: &Page, cookie: &SessionCookie, next: &str) -> Result<Response, Error> {
    Ok(([(header::SET_COOKIE, page.set_cookie_header(cookie)?)], page.redirect(next)).into_response())
}
