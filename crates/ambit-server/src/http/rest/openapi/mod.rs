//! The OpenAPI 3.1 document.

mod document;
mod routes;
mod schemas;

pub(super) use document::document;
