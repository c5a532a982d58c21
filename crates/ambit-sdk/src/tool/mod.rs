//! Tools that are written as typed Rust functions.

mod definition;
mod schema;
mod typed;
mod write;

pub use definition::Tool;
pub use write::{Done, Write};
