//! The extractor that every console page takes: the caller, the submitted fields, and links to other pages.

use std::{collections::BTreeMap, str::FromStr};

use ambit_core::{Caller, Digest, Error, IdempotencyKey, RunId, refusal::unknown_run};
use ambit_engine::{Engine, Viewer, new_request_id};
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, HeaderValue, Uri, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use crate::http::{
    error::{HttpError, HttpResult},
    middleware::session::{COOKIE_NAME, SessionCookie},
    paths::CONSOLE,
    request::{PathParameter, Query, RequestBody, RequestInfo},
    state::AppState,
};

pub(super) struct Page {
    pub(super) state: AppState,
    pub(super) request: RequestInfo,
    pub(super) cookie: SessionCookie,
    /// The run, approval or tool that the path names.
    pub(super) path_parameter: String,
    uri: Uri,
    pub(super) headers: HeaderMap,
    /// From the form of a `POST`, and otherwise from the query.
    fields: BTreeMap<String, String>,
}

impl FromRequestParts<AppState> for Page {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> HttpResult<Self> {
        let cookie = parts.extensions.get().cloned();
        let Ok(PathParameter(path_parameter)) = PathParameter::from_request_parts(parts, state).await;
        let Ok(Query(query)) = Query::from_request_parts(parts, state).await;
        let RequestBody(body) = RequestBody::from_request_parts(parts, state).await?;
        let form = url::form_urlencoded::parse(&body)
            .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")));
        Ok(Self {
            fields: if parts.method.is_safe() { query } else { form.collect() },
            state: state.clone(),
            request: RequestInfo::from_request_parts(parts, state).await?,
            cookie: cookie.ok_or_else(|| Error::internal("the page has no middleware"))?,
            path_parameter,
            uri: parts.uri.clone(),
            headers: parts.headers.clone(),
        })
    }
}

impl Page {
    pub(super) fn engine(&self) -> &Engine {
        self.state.engine()
    }

    pub(super) fn caller(&self) -> Result<&Caller, Error> {
        self.request.caller()
    }

    pub(super) fn viewer(&self) -> Result<Viewer<'_>, Error> {
        self.request.viewer()
    }

    /// Empty if the field is missing.
    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// The fields whose names start with this, each with the rest of its name.
    pub(super) fn fields_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.fields.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    pub(super) fn parse_field<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        let invalid = |_| Error::invalid_arguments(format!("The field `{name}` is missing, or not valid."));
        self.field(name).parse().map_err(invalid)
    }

    pub(super) fn run_id(&self) -> Result<RunId, Error> {
        self.path_parameter.parse().map_err(|_| unknown_run())
    }

    /// This page's path and query, without `/console`.
    pub(super) fn current_path(&self) -> &str {
        self.uri.path_and_query().and_then(|target| target.as_str().strip_prefix(CONSOLE)).unwrap_or_default()
    }

    /// The link to a console path. It includes the prefix under which a proxy serves Ambit.
    pub(super) fn url(&self, path: &str) -> String {
        format!("{}{CONSOLE}{path}", self.proxy_prefix())
    }

    pub(super) fn proxy_prefix(&self) -> &str {
        self.state.settings.public_url.as_ref().map_or("", |url| url.0.path().trim_end_matches('/'))
    }

    /// `path` may come from the client. It cannot redirect to another site.
    pub(super) fn redirect(&self, path: &str) -> Response {
        let is_local =
            path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        Redirect::to(&self.url(if is_local { path } else { "/approvals" })).into_response()
    }

    pub(super) fn set_cookie_header(&self, cookie: &SessionCookie) -> Result<HeaderValue, Error> {
        let origin = self.headers.get(header::ORIGIN).map(HeaderValue::as_bytes).unwrap_or_default();
        let is_https =
            origin.starts_with(b"https:") || self.state.base_url(&self.headers).starts_with("https:");
        let secure = if is_https { "; Secure" } else { "" };
        let value =
            format!("{COOKIE_NAME}={}; Path={}; HttpOnly; SameSite=Lax{secure}", cookie.secret, self.url(""));
        value.parse().map_err(Error::internal)
    }

    pub(super) fn csrf_token(&self) -> Digest {
        self.cookie.csrf_token(self.engine())
    }

    pub(super) fn has_valid_csrf_token(&self) -> bool {
        self.cookie.has_csrf_token(self.engine(), self.field("csrf"))
    }

    /// The CSRF token and the idempotency key, which every form includes.
    pub(super) fn hidden_fields(&self) -> Markup {
        html! {
            input type="hidden" name="csrf" value=(self.csrf_token());
            input type="hidden" name="once" value=(new_request_id());
        }
    }

    pub(super) fn idempotency_key(&self) -> Option<IdempotencyKey> {
        self.parse_field("once").ok()
    }
}
