//! Turns a `postgres://` URL into a connection, with TLS.

mod address;
mod causes;
mod connect;
mod prepared;
mod process_id;
mod tls;

pub use address::Address;
pub use causes::with_causes;
pub use connect::{ConnectError, Connection, Connector};
