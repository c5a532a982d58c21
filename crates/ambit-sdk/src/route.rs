//! The method and the request of a capability's HTTP route.

use ambit_core::{Error, text::quoted};
use ambit_engine::RouteInput;
use serde::de::DeserializeOwned;

/// The method of a capability's route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// `GET`.
    Get,
    /// `POST`.
    Post,
    /// `PUT`.
    Put,
    /// `PATCH`.
    Patch,
    /// `DELETE`.
    Delete,
}

impl Method {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

/// What was sent to a capability's route.
pub struct Request(pub(crate) RouteInput);

impl Request {
    /// A parameter of the path, or else of the query, decoded. One that is missing is `invalid_arguments`.
    pub fn parameter(&self, name: &str) -> Result<&str, Error> {
        let missing = || Error::invalid_arguments(format!("The parameter {} is required.", quoted(name)));
        self.0.parameters.get(name).map(String::as_str).ok_or_else(missing)
    }

    /// The JSON body. An empty one is null.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.0.body).map_err(|why| Error::invalid_arguments(format!("In the body: {why}.")))
    }
}
