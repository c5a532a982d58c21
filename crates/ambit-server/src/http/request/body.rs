//! A request's body, which the middleware has already read within its size limit.

use ambit_core::Error;
use axum::{body::Bytes, extract::FromRequestParts, http::request::Parts};
use serde::de::DeserializeOwned;

use super::info::from_middleware;
use crate::http::error::{HttpError, HttpResult, MALFORMED_REQUEST};

#[derive(Clone)]
pub(in crate::http) struct RequestBody(pub Bytes);

impl RequestBody {
    pub(in crate::http) fn text(&self) -> Result<&str, Error> {
        let text = str::from_utf8(&self.0)
            .map_err(|_| Error::new(MALFORMED_REQUEST, "The body must be JSON, in UTF-8."))?;
        Ok(text.trim_start_matches('\u{feff}'))
    }

    /// An empty body counts as `null`.
    pub(in crate::http) fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let text = Some(self.text()?).filter(|text| !text.trim().is_empty()).unwrap_or("null");
        serde_json::from_str(text).map_err(|why| Error::invalid_arguments(format!("In the body: {why}.")))
    }
}

impl<S: Sync> FromRequestParts<S> for RequestBody {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> HttpResult<Self> {
        from_middleware(parts)
    }
}
