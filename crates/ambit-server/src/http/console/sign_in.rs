//! Signing in to the console with a credential or a link, and signing out.

use std::time::Duration;

use ambit_core::{Digest, Error, ErrorCode, StoredCaller, TenantId, percent_encoded, text::abridged};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use jiff::Timestamp;
use maud::html;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::page::Page;
use crate::http::{
    error::{HttpResult, MALFORMED_REQUEST},
    middleware::{
        authenticate::require_valid_credential,
        session::{Session, SessionCookie, create_sign_in_link, is_session_of_link, redeem_sign_in_link},
    },
    oauth,
    request::{
        NoQuery, RequestBody, RequestInfo,
        headers::{Credential, idempotency_key},
    },
    state::AppState,
};

const LINK_LIFETIME: Duration = Duration::from_mins(5);
const MAX_TENANT_NAME_BYTES: usize = 128;
const APP_SIGN_IN: &str = "app sign-in";

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "nothing, or an object with `state` and `tenantName`"
)]
struct LinkRequest {
    state: Option<String>,
    tenant_name: Option<String>,
}

/// The `state` that a browser carries to the app's sign-in page, and back.
#[derive(Serialize, Deserialize)]
struct AppSignIn {
    /// Only the browser that set out may arrive.
    browser: Digest,
    next: String,
}

pub(super) async fn create_link(
    State(state): State<AppState>,
    request: RequestInfo,
    _: NoQuery,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult {
    let caller = StoredCaller::of(request.delegated_caller()?);
    let LinkRequest { state: returning, tenant_name } = body.json::<Option<_>>()?.unwrap_or_default();
    if idempotency_key(&headers)?.is_some() {
        let message = "Each request makes a new link, so leave out `Idempotency-Key`.";
        return Err(Error::new(MALFORMED_REQUEST, message).into());
    }
    let tenant_name = tenant_name.map(|name| abridged(name.trim(), MAX_TENANT_NAME_BYTES).into_owned());
    let mut path = create_sign_in_link(state.engine(), caller, tenant_name, LINK_LIFETIME).await?;
    path.extend(
        returning
            .filter(|it| !it.is_empty())
            .map(|returning| format!("&state={}", percent_encoded(&returning))),
    );
    let link =
        json!({ "url": state.base_url(&headers) + &path, "expiresAt": Timestamp::now() + LINK_LIFETIME });
    Ok((StatusCode::CREATED, Json(link)).into_response())
}

/// Opening a link does not redeem it, because mail scanners and chat apps open links too. The exception is the browser
/// that Ambit has sent to the app for it.
pub(super) async fn show_form(page: Page) -> HttpResult {
    if page.field("state").is_empty() {
        return Ok(form(&page, page.field("token"), None));
    }
    match page.engine().ledger().open_token(APP_SIGN_IN, page.field("state")) {
        Some(AppSignIn { browser, next }) if browser == page.csrf_token() => redeem(&page, &next).await,
        _ => Ok(refusal(&page, "This sign-in began in another browser, or has been used. Start it again.")),
    }
}

pub(super) async fn through_app(page: Page) -> HttpResult {
    page.send_to_app(page.field("next"))
}

async fn redeem(page: &Page, next: &str) -> HttpResult {
    let lifetime = page.state.settings.session_lifetime();
    Ok(match redeem_sign_in_link(page.engine(), page.field("token"), &page.cookie, lifetime).await? {
        Some(cookie) => with_cookie(page, &cookie, next)?,
        None => {
            refusal(page, "That link has been used, or has expired. Open the console from your app again.")
        }
    })
}

fn refusal(page: &Page, message: &str) -> Response {
    (StatusCode::FORBIDDEN, form(page, "", Some(message))).into_response()
}

fn form(page: &Page, token: &str, error: Option<&str>) -> Response {
    page.render_signed_out("Sign in", html! {
        h1 { "Sign in" }
        @if let Some(error) = error { p.notice.bad role="alert" { (error) } }
        @let has_app = token.is_empty() && page.state.authentication.load().is_authorization_server();
        @if has_app {
            a.button.primary href=(page.url(&format!("/sign-in/app?next={}", percent_encoded(page.field("next"))))) { "Sign in with your account" }
        }
        form.stack method="post" action=(page.url("/sign-in")) {
            (page.hidden_fields())
            input type="hidden" name="next" value=(page.field("next"));
            input type="hidden" name="zone" data-zone;
            @if token.is_empty() {
                label { "API key or token" input type="password" name="credential" required autofocus[!has_app] autocomplete="off"; }
                button.primary[!has_app] { "Sign in" }
                @if !has_app { p.quiet { "No key? Open the console from your own app, which signs you in." } }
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
    if !page.field("token").is_empty() {
        return redeem(&page, page.field("next")).await;
    }
    let credential = page.field("credential").trim();
    let address = page.request.client_address;
    let principal =
        match require_valid_credential(&page.state, Credential::Present(credential), address).await {
            Ok(principal) => principal,
            Err(failure) if failure.error.code() != ErrorCode::Unauthorized => return Err(failure),
            Err(_) => return Ok(refusal(&page, "That key or token was not accepted.")),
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
    /// Has the app vouch for this person, who then arrives at `next`.
    pub(super) fn send_to_app(&self, next: &str) -> HttpResult {
        let mut url = oauth::settings(&self.state)?.sign_in_url;
        let sign_in = AppSignIn { browser: self.csrf_token(), next: next.into() };
        let state = self.engine().ledger().seal_token(APP_SIGN_IN, &sign_in).map_err(Error::from)?;
        url.query_pairs_mut().append_pair("state", &state);
        Ok(Redirect::to(url.as_str()).into_response())
    }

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
