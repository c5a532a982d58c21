//! A request's path parameters.

use std::{convert::Infallible, fmt::Display, str::FromStr};

use ambit_core::Error;
use axum::{
    extract::{FromRequestParts, Path},
    http::{Uri, request::Parts},
};
use percent_encoding::percent_decode_str;

/// The one parameter of a route such as `/runs/{id}`. Empty if the route has none.
pub(in crate::http) struct PathParameter(pub String);

impl PathParameter {
    pub(in crate::http) fn parse<T: FromStr<Err: Display>>(&self) -> Result<T, Error> {
        self.0.parse().map_err(|why| Error::invalid_arguments(format!("In the path: {why}.")))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for PathParameter {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Infallible> {
        let parameter = match Path::from_request_parts(parts, state).await {
            Ok(Path(parameter)) => Some(parameter),
            // Axum rejects invalid UTF-8. Handlers report such a name as they do any other unknown one.
            Err(_) => path_segments(&parts.uri).find(|segment| segment.contains(char::REPLACEMENT_CHARACTER)),
        };
        Ok(Self(parameter.unwrap_or_default()))
    }
}

/// Each segment is decoded by itself, so `%2F` does not split one.
pub(in crate::http) fn path_segments(uri: &Uri) -> impl Iterator<Item = String> {
    uri.path().split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned())
}
