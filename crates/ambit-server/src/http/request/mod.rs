//! Reading a request: the axum extractors that handlers take, and header parsing.

mod body;
pub(super) mod headers;
mod info;
mod path;
mod query;

pub(super) use body::RequestBody;
pub(super) use info::RequestInfo;
pub(super) use path::{PathParameter, path_segments};
pub(super) use query::{NoQuery, Query};
