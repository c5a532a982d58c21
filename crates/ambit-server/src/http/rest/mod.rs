//! The REST API and its OpenAPI document.

mod approvals;
mod capability_routes;
mod conversations;
mod openapi;
mod routes;
mod runs;
mod server_info;
mod tools;
mod usage;

pub(super) use routes::{api_router, chat_router, probe_router};
pub(super) use runs::parse_run_list_request;
