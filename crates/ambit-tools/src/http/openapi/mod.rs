//! Reads OpenAPI 3 and Swagger 2 documents into operations, and serializes values as those declare.

pub(super) mod body;
pub(super) mod document;
pub(super) mod encode;
pub(super) mod operation;
mod subtypes;
mod swagger;
mod yaml;

pub(super) const METHODS: [&str; 7] = ["get", "head", "options", "post", "put", "patch", "delete"];
