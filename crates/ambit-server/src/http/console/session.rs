//! Signing in. The cookie is a random name, and what it stands for is sealed in the journal, so any replica knows it.

use std::time::Duration;

use ambit_core::{Error, ErrorCode, Issuer, Reason, StoredCaller};
use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use jiff::{Timestamp, tz::TimeZone};
use maud::html;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Page;
use crate::{
    auth::Principal,
    http::{
        MALFORMED_REQUEST, Site,
        headers::{Credential, idempotency_key},
        input::Query,
        routes::{At, Reply, Who},
    },
};

const COOKIE: &str = "ambit_session";
const LINK_LIFE: Duration = Duration::from_mins(5);
const NOT_A_BACKEND: Reason = Reason::new(ErrorCode::Forbidden, "delegation_required");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Session {
    /// It is judged anew for each page, so the session ends when the key is removed or the token expires.
    Credential { credential: String, time_zone: String },
    /// It ends when the key that made its link is removed.
    Linked(StoredCaller),
}

/// One visitor's cookie. Before they sign in, it only ties the form to them.
#[derive(Clone)]
pub(super) struct Browser {
    pub(super) secret: String,
    pub(super) is_new: bool,
}

fn random_name() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

impl Browser {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let cookies = headers
            .get_all(header::COOKIE)
            .into_iter()
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut ours = cookies
            .filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(COOKIE)?.strip_prefix('='));
        ours.find(|secret| !secret.is_empty())
            .map_or_else(Self::new, |secret| Self { secret: secret.into(), is_new: false })
    }

    fn new() -> Self {
        Self { secret: random_name(), is_new: true }
    }

    fn slip(&self) -> String {
        format!("console session {}", self.secret)
    }
}

impl Site {
    pub(in crate::http) async fn session(&self, headers: &HeaderMap) -> Result<Option<Principal>, Error> {
        Ok(match self.service.engine().ledger().kv().get(&Browser::of(headers).slip()).await? {
            None => None,
            Some(Session::Linked(linked)) if linked.key.is_none() => Some(Principal::delegated(linked)),
            Some(Session::Linked(linked)) => {
                let caller = Issuer::Delegate.issue_stored(linked);
                let confirmed = self.service.engine().snapshot().api_keys.confirm(&caller).ok();
                confirmed.map(|caller| Principal::delegated(StoredCaller::of(&caller)))
            }
            Some(Session::Credential { credential, time_zone }) => {
                self.judge(&credential).await?.map(|mut principal| {
                    principal.identity.time_zone = TimeZone::get(&time_zone)
                        .ok()
                        .filter(|zone| !zone.is_unknown())
                        .unwrap_or(principal.identity.time_zone);
                    principal
                })
            }
        })
    }

    pub(in crate::http) async fn link(&self, caller: &StoredCaller, life: Duration) -> Result<String, Error> {
        let token = random_name();
        self.service.engine().ledger().kv().put(&format!("console link {token}"), caller, life).await?;
        Ok(format!("/console/sign-in?token={token}"))
    }
}

/// A user's own token must not be able to turn itself into a session that outlives it.
pub(super) async fn link(State(site): At, Extension(visit): Who, head: Parts) -> Reply {
    Query::of(&head.uri, &[])?;
    let caller = visit.caller()?;
    if Issuer::of(caller) != Issuer::Delegate {
        return Err(Error::new(
            NOT_A_BACKEND,
            "A link is for a user whom a delegating credential names, with Ambit-User.",
        )
        .into());
    }
    if idempotency_key(&head.headers)?.is_some() {
        return Err(Error::new(
            MALFORMED_REQUEST,
            "Each request makes a new link, so leave out `Idempotency-Key`.",
        )
        .into());
    }
    let url = site.base_url(&head.headers) + &site.link(&StoredCaller::of(caller), LINK_LIFE).await?;
    Ok((StatusCode::CREATED, Json(json!({ "url": url, "expiresAt": Timestamp::now() + LINK_LIFE })))
        .into_response())
}

impl Page {
    pub(super) fn cookie(&self, browser: &Browser) -> Result<HeaderValue, Error> {
        let origin = self.headers.get(header::ORIGIN).map(HeaderValue::as_bytes).unwrap_or_default();
        let is_secure =
            origin.starts_with(b"https:") || self.site.base_url(&self.headers).starts_with("https:");
        let cookie = format!(
            "{COOKIE}={}; Path={}; HttpOnly; SameSite=Lax{}",
            browser.secret,
            self.url(""),
            if is_secure { "; Secure" } else { "" }
        );
        cookie.parse().map_err(Error::internal)
    }

    /// Opening a link uses nothing up, because mail scanners and chat apps open links too.
    fn sign_in_form(&self, token: &str, complaint: Option<&str>) -> Response {
        self.bare("Sign in", html! {
            h1 { "Sign in" }
            @if let Some(complaint) = complaint { p.notice.bad role="alert" { (complaint) } }
            form.stack method="post" action=(self.url("/sign-in")) {
                (self.form_fields())
                input type="hidden" name="next" value=(self.field("next"));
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

    async fn change_session(&self, session: Option<Session>, next: &str) -> Reply {
        let (desk, browser) = (self.engine().ledger().kv(), Browser::new());
        desk.take::<Session>(&self.browser.slip()).await.map_err(Error::from)?;
        if let Some(session) = session {
            desk.put(&browser.slip(), &session, self.site.settings.session_time())
                .await
                .map_err(Error::from)?;
        }
        Ok(([(header::SET_COOKIE, self.cookie(&browser)?)], self.redirect(next)).into_response())
    }
}

pub(super) async fn offer(page: Page) -> Response {
    page.sign_in_form(page.field("token"), None)
}

pub(super) async fn sign_in(page: Page) -> Reply {
    let (token, credential) = (page.field("token"), page.field("credential").trim());
    let (session, complaint) = if token.is_empty() {
        let session = |_| Session::Credential {
            credential: credential.into(),
            time_zone: page.field("zone").chars().take(64).collect(),
        };
        match page.site.sign_in(Credential::One(credential), page.visit.address).await {
            Err(rejection) if rejection.error.code() != ErrorCode::Unauthorized => return Err(rejection),
            judged => (judged.ok().map(session), "That key or token was not accepted."),
        }
    } else {
        let linked =
            page.engine().ledger().kv().take(&format!("console link {token}")).await.map_err(Error::from)?;
        (
            linked.map(Session::Linked),
            "That link has been used, or has expired. Open the console from your app again.",
        )
    };
    match session {
        Some(session) => page.change_session(Some(session), page.field("next")).await,
        None => Ok((StatusCode::FORBIDDEN, page.sign_in_form("", Some(complaint))).into_response()),
    }
}

pub(super) async fn sign_out(page: Page) -> Reply {
    page.change_session(None, "/sign-in").await
}
