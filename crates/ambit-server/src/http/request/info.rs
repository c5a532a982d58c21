//! What the middleware has found out about a request.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use ambit_core::{Caller, Error, ErrorCode, Issuer, Reason, RequestId};
use ambit_engine::{Refusal, Viewer};
use axum::{extract::FromRequestParts, http::request::Parts};
use tracing::Span;

use crate::http::error::{HttpError, HttpResult, unauthorized};

const DELEGATION_REQUIRED: Reason = Reason::new(ErrorCode::Forbidden, "delegation_required");

#[derive(Clone)]
pub(in crate::http) struct RequestInfo {
    pub id: RequestId,
    /// `None` if the route needs no credential, and none was checked.
    pub caller: Option<Caller>,
    /// Whether the credential may name another caller, and has not done so.
    pub may_delegate: bool,
    pub client_address: IpAddr,
    pub span: Span,
    /// For the access log: an error that the handler reported in its own format, as MCP and the console do.
    pub refusal: Arc<OnceLock<Refusal>>,
}

impl RequestInfo {
    pub(in crate::http) fn caller(&self) -> Result<&Caller, Error> {
        self.caller.as_ref().ok_or_else(unauthorized)
    }

    /// For what outlives a request, such as a sign-in link. Otherwise a user could renew their own token forever.
    pub(in crate::http) fn delegated_caller(&self) -> Result<&Caller, Error> {
        let message = "This is for a user whom a delegating credential names, with Ambit-User.";
        Some(self.caller()?)
            .filter(|caller| Issuer::of(caller) == Issuer::Delegate)
            .ok_or_else(|| Error::new(DELEGATION_REQUIRED, message))
    }

    pub(in crate::http) fn viewer(&self) -> Result<Viewer<'_>, Error> {
        self.caller().map(Viewer::Caller)
    }

    /// Any user may hold a token without a tenant, so only a key of the file gets every tenant's usage.
    pub(in crate::http) fn usage_viewer(&self) -> Result<Viewer<'_>, Error> {
        let caller = self.caller()?;
        let is_for_all_tenants =
            Issuer::of(caller) == Issuer::ApiKey && caller.tenant().is_none() && caller.has_role("operator");
        Ok(if is_for_all_tenants { Viewer::Host } else { Viewer::Caller(caller) })
    }
}

impl<S: Sync> FromRequestParts<S> for RequestInfo {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> HttpResult<Self> {
        from_middleware(parts)
    }
}

pub(super) fn from_middleware<T: Clone + Send + Sync + 'static>(parts: &Parts) -> HttpResult<T> {
    Ok(parts.extensions.get().cloned().ok_or_else(|| Error::internal("the route has no middleware"))?)
}
