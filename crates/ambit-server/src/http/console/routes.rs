//! The console's routes, and the middleware that all of its pages share.

use ambit_core::{Error, ErrorCode, Reason, percent_encoded};
use ambit_engine::Refusal;
use axum::{
    Router,
    extract::{FromRequestParts, Request, State},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
    response::IntoResponse,
    routing::{get, post},
};

use super::{
    approvals, chat,
    consent::{self, FormLeavesSite},
    page::Page,
    run, runs, sign_in, tools, undo, usage,
};
use crate::http::{
    error::{HttpError, HttpResult},
    middleware::session::SessionCookie,
    paths::{CONSOLE_API, CONSOLE_LINKS},
    state::AppState,
};

const STALE_FORM: Reason = Reason::new(ErrorCode::Forbidden, "stale_form");
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; frame-ancestors 'none'";
/// Browsers apply this to the redirect after a form too.
const OWN_FORMS: &str = "; form-action 'self'";
const OPEN_TO_ALL: [&str; 3] = ["/console/sign-in", "/console/sign-in/app", "/console/authorize"];

/// `chat_api` has the routes that the chat calls.
pub(in crate::http) fn router(state: &AppState, chat_api: Router<AppState>) -> Router<AppState> {
    if !state.settings.console {
        return Router::new();
    }
    let asset = |kind: &'static str, content: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], content) })
    };
    let home = || get(async |page: Page| page.redirect("/approvals"));
    Router::new()
        .route("/console", home())
        .route("/console/", home())
        .route("/console/sign-in", get(sign_in::show_form).post(sign_in::sign_in))
        .route("/console/sign-in/app", get(sign_in::through_app))
        .route("/console/authorize", get(consent::authorize))
        .route("/console/consent", get(consent::ask).post(consent::decide))
        .route("/console/connections", get(consent::list).post(consent::revoke))
        .route("/console/usage", get(usage::show))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/approvals", get(approvals::inbox))
        .route("/console/approvals/{id}", get(approvals::show).post(approvals::decide))
        .route("/console/approvals/{id}/rows", get(approvals::rows))
        .route("/console/approvals/{id}/repeat", post(approvals::repeat))
        .route("/console/runs", get(runs::list))
        .route("/console/runs/{id}", get(run::show).post(run::perform_action))
        .route("/console/runs/{id}/undo", get(undo::confirm))
        .route("/console/runs/{id}/evidence", get(run::evidence))
        .route("/console/tools", get(tools::list))
        .route("/console/tools/{name}", get(tools::show).post(tools::call))
        .route("/console/chat", get(chat::show))
        .route_layer(middleware::from_fn_with_state(state.clone(), page_middleware))
        .route("/console/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/console/console.js", asset(JAVASCRIPT, include_str!("assets/console.js")))
        .route("/console/drafts.js", asset(JAVASCRIPT, include_str!("assets/drafts.js")))
        .route("/console/forms.js", asset(JAVASCRIPT, include_str!("assets/forms.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route(CONSOLE_LINKS, post(sign_in::create_link))
        .nest(CONSOLE_API, chat_api)
}

/// Checks the CSRF token and the session, renders errors as HTML, and adds the security headers.
async fn page_middleware(State(state): State<AppState>, request: Request, next: Next) -> HttpResult {
    let (mut parts, body) = request.into_parts();
    parts.extensions.insert(SessionCookie::read_or_generate(&parts.headers));
    let page = Page::from_request_parts(&mut parts, &state).await?;

    // After a double tap, the second request may carry the first one's new cookie with the old form.
    let is_repeated_sign_in = parts.uri.path() == "/console/sign-in"
        && page.field("state").is_empty()
        && page.is_signed_in_by_its_link().await?;
    let mut response = if is_repeated_sign_in {
        page.redirect(page.field("next"))
    } else if parts.method == Method::POST && !page.has_valid_csrf_token() {
        let message = "This form is out of date. Go back, reload the page, and try again.";
        HttpError::from(Error::new(STALE_FORM, message)).into_response()
    } else if page.request.caller.is_none() && !OPEN_TO_ALL.contains(&parts.uri.path()) {
        let after_sign_in = if parts.method == Method::GET { page.current_path() } else { "" };
        page.redirect(&format!("/sign-in?next={}", percent_encoded(after_sign_in)))
    } else {
        next.run(Request::from_parts(parts, body)).await
    };
    if let Some(failure) = response.extensions_mut().remove::<HttpError>() {
        response = (failure.status(), page.render_error(&failure.error)).into_response();
        let refusal = Refusal { error: failure.error, request_id: page.request.id.clone(), run_id: None };
        page.request.refusal.get_or_init(|| refusal);
    }
    let forms = if response.extensions().get::<FormLeavesSite>().is_some() { "" } else { OWN_FORMS };
    let policy = HeaderValue::try_from([CONTENT_SECURITY_POLICY, forms].concat()).map_err(Error::internal)?;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, policy);
    if page.cookie.is_new && !headers.contains_key(header::SET_COOKIE) {
        headers.insert(header::SET_COOKIE, page.set_cookie_header(&page.cookie)?);
    }
    let security_headers = [
        (header::X_FRAME_OPTIONS, "DENY"),
        // With `no-referrer`, a form's `Origin` would be `null`.
        (header::REFERRER_POLICY, "same-origin"),
    ];
    headers.extend(security_headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
