//! Reloading the file on SIGHUP, and following the database's schema.

mod file;
mod mcp;
mod schema;

use reqwest::blocking::RequestBuilder;
use serde_json::Value;

/// The status and the body.
fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap().parse().unwrap())
}
