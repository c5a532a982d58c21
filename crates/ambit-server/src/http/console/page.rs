//! One request for a page: who asks, what their form says, and the way to other pages.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use ambit_core::{Caller, Error, IdempotencyKey};
use ambit_engine::{Engine, Viewer, new_request_id};
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, Uri, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::session::Browser;
use crate::http::{
    Site, Visit,
    front::Payload,
    input::{parameters, segments},
    reply::Rejection,
};

const ROOT: &str = "/console";

pub(super) struct Page {
    pub(super) site: Arc<Site>,
    pub(super) visit: Visit,
    pub(super) browser: Browser,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    /// Those of the form, or without one, of the query.
    fields: BTreeMap<String, String>,
}

impl FromRequestParts<Arc<Site>> for Page {
    type Rejection = Rejection;

    async fn from_request_parts(head: &mut Parts, site: &Arc<Site>) -> Result<Self, Rejection> {
        let (Some(visit), Some(browser), Some(Payload(body))) =
            (head.extensions.get::<Visit>(), head.extensions.get::<Browser>(), head.extensions.get())
        else {
            return Err(Error::internal("the page has not passed its guard").into());
        };
        // A browser sends each line break as two characters.
        let form =
            url::form_urlencoded::parse(body).map(|(name, value)| (name.into(), value.replace("\r\n", "\n")));
        let fields = if head.method.is_safe() { parameters(&head.uri) } else { form.collect() };
        Ok(Self {
            site: site.clone(),
            visit: visit.clone(),
            browser: browser.clone(),
            uri: head.uri.clone(),
            headers: head.headers.clone(),
            fields,
        })
    }
}

impl Page {
    pub(super) fn engine(&self) -> &Engine {
        self.site.service.engine()
    }

    pub(super) fn caller(&self) -> Result<&Caller, Error> {
        self.visit.caller()
    }

    pub(super) fn viewer(&self) -> Result<Viewer<'_>, Error> {
        self.caller().map(Viewer::Caller)
    }

    /// Empty if it is missing.
    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub(super) fn parsed<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        self.field(name)
            .parse()
            .map_err(|_| Error::invalid_arguments(format!("The field `{name}` is missing, or not valid.")))
    }

    /// What the path names after its section, such as a run's id.
    pub(super) fn subject(&self) -> String {
        segments(&self.uri).into_iter().nth(2).unwrap_or_default()
    }

    /// This page's path and query, below the console's root.
    pub(super) fn here(&self) -> &str {
        self.uri.path_and_query().and_then(|target| target.as_str().strip_prefix(ROOT)).unwrap_or_default()
    }

    /// A proxy may serve Ambit under a path.
    pub(super) fn url(&self, path: &str) -> String {
        let base =
            self.site.settings.public_url.as_ref().map_or("", |url| url.0.path().trim_end_matches('/'));
        format!("{base}{ROOT}{path}")
    }

    /// The path may be a visitor's, and cannot lead to another site.
    pub(super) fn redirect(&self, path: &str) -> Response {
        let is_ours =
            path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        Redirect::to(&self.url(if is_ours { path } else { "/approvals" })).into_response()
    }

    fn form_state(&self) -> Value {
        json!(["console form", self.browser.secret])
    }

    pub(super) fn is_own_form(&self) -> bool {
        self.engine().verify_state(self.form_state(), self.field("csrf"))
    }

    /// What every form carries: proof that it is this browser's own, and a key by which sending it twice counts once.
    pub(super) fn form_fields(&self) -> Markup {
        html! {
            input type="hidden" name="csrf" value=(self.engine().sign_state(self.form_state()));
            input type="hidden" name="once" value=(new_request_id());
        }
    }

    pub(super) fn once(&self) -> Option<IdempotencyKey> {
        self.parsed("once").ok()
    }
}
