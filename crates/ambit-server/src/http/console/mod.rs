//! The console. Its pages call the engine as the API's routes do, as the same caller, and hold no rule.

mod approvals;
mod chart;
mod chat;
mod layout;
mod page;
mod preview;
mod run;
mod runs;
mod session;
mod timeline;
mod tools;

use std::sync::Arc;

use ambit_core::{Error, ErrorCode, Reason};
use ambit_engine::Refusal;
use axum::{
    Extension, Router,
    extract::{FromRequestParts, Request, State},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};

use self::{page::Page, session::Browser};
use super::{
    Site,
    reply::Rejection,
    routes::{At, Who},
};

const LINKS: &str = "/console/links";
const FORGED: Reason = Reason::new(ErrorCode::Forbidden, "stale_form");
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Whether a browser's session opens this route, and not a credential.
pub(super) fn is_page(route: &str) -> bool {
    route.starts_with("/console") && route != LINKS
}

pub(super) fn router(site: &Arc<Site>) -> Router<Arc<Site>> {
    if !site.settings.console {
        return Router::new();
    }
    let asset = |kind: &'static str, content: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], content) })
    };
    let home = || get(async |page: Page| page.redirect("/approvals"));
    Router::new()
        .route("/console", home())
        .route("/console/", home())
        .route("/console/sign-in", get(session::offer).post(session::sign_in))
        .route("/console/sign-out", post(session::sign_out))
        .route("/console/approvals", get(approvals::inbox))
        .route("/console/approvals/{id}", post(approvals::decide))
        .route("/console/runs", get(runs::list))
        .route("/console/runs/{id}", get(run::show).post(run::steer))
        .route("/console/runs/{id}/evidence", get(run::evidence))
        .route("/console/runs/{id}/draft", get(chat::draft))
        .route("/console/tools", get(tools::list))
        .route("/console/tools/{name}", get(tools::show).post(tools::call))
        .route("/console/chat", get(chat::show).post(chat::send))
        .route_layer(middleware::from_fn_with_state(site.clone(), guard))
        .route("/console/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route(
            "/console/console.js",
            asset("text/javascript; charset=utf-8", include_str!("assets/console.js")),
        )
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route(LINKS, post(session::link))
}

/// What every page passes: the form's token, the session, an error's page, and the browser's orders.
async fn guard(
    State(site): At,
    Extension(visit): Who,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let (mut head, body) = request.into_parts();
    let browser = Browser::of(&head.headers);
    head.extensions.insert(browser.clone());
    let page = Page::from_request_parts(&mut head, &site).await?;

    let mut response = if head.method == Method::POST && !page.is_own_form() {
        Rejection::from(Error::new(
            FORGED,
            "This form is out of date. Go back, reload the page, and try again.",
        ))
        .into_response()
    } else if visit.caller.is_none() && head.uri.path() != "/console/sign-in" {
        page.redirect(&format!(
            "/sign-in?next={}",
            ambit_core::percent_encoded(if head.method == Method::GET { page.here() } else { "" })
        ))
    } else {
        next.run(Request::from_parts(head, body)).await
    };
    if let Some(rejection) = response.extensions_mut().remove::<Rejection>() {
        response = (rejection.status(), page.error(&rejection.error)).into_response();
        visit.refusal.get_or_init(|| Refusal {
            error: rejection.error,
            request_id: visit.request_id.clone(),
            run_id: None,
        });
    }
    let headers = response.headers_mut();
    if browser.is_new && !headers.contains_key(header::SET_COOKIE) {
        headers.insert(header::SET_COOKIE, page.cookie(&browser)?);
    }
    // With no referrer at all, a form's `Origin` would be `null`.
    let orders = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    headers.extend(orders.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
