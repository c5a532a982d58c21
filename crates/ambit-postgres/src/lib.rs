//! From a `postgres://` URL to a connection.

mod address;
mod connect;
mod tls;

use std::{error::Error, iter};

pub use address::Address;
pub use connect::{ConnectError, Connection, Connector};

/// The driver's own message says only what kind of error it is.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    Vec::from_iter(iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string))
        .join(": ")
}
