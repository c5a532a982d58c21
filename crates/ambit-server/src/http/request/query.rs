//! A request's query string. Unlike axum's `Query`, its errors name the parameter and say what the route takes.

use std::{collections::BTreeMap, convert::Infallible, fmt::Display, str::FromStr};

use ambit_core::{
    Error,
    text::{quoted, quoted_list},
};
use axum::{extract::FromRequestParts, http::request::Parts};

use crate::http::error::{HttpError, HttpResult, MALFORMED_REQUEST};

pub(in crate::http) struct Query(pub BTreeMap<String, String>);

impl Query {
    /// Refuses every other parameter, because ignoring a misspelt option would do what the client did not ask for.
    pub(in crate::http) fn allow_only(&self, known: &[&str]) -> Result<(), Error> {
        let Some(unknown) = self.0.keys().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
        let taken = if known.is_empty() { "no query".into() } else { format!("only {}", quoted_list(known)) };
        Err(Error::new(MALFORMED_REQUEST, format!("This route takes {taken}, and not {}.", quoted(unknown))))
    }

    /// The value must be `true` or `false`, because a bare `?dryRun` that counted as false would write.
    pub(in crate::http) fn flag(&self, name: &str) -> Result<bool, Error> {
        let flag = self.0.get(name).map_or(Ok(false), |value| value.parse());
        flag.map_err(|_| Error::new(MALFORMED_REQUEST, format!("Write `{name}=true` or `{name}=false`.")))
    }

    /// An empty value counts as missing.
    pub(in crate::http) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Error> {
        let value =
            self.0.get(name).filter(|value| !value.trim().is_empty()).map(|value| value.parse()).transpose();
        value.map_err(|why| Error::new(MALFORMED_REQUEST, format!("In the query's `{name}`: {why}.")))
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}

/// Refuses a request that has any query parameter.
pub(in crate::http) struct NoQuery;

impl<S: Sync> FromRequestParts<S> for NoQuery {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> HttpResult<Self> {
        let Ok(query) = Query::from_request_parts(parts, state).await;
        query.allow_only(&[])?;
        Ok(Self)
    }
}
