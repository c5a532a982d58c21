//! AG-UI. A request applies what is new in the client's input, and then streams events until the run ends or waits.

mod handler;
mod input;
mod stream;
mod thread;

pub(super) use handler::router;
