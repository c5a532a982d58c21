//! The server's side of `<ambit-chat>`, whose source is in the folder `chat` at the repository's root.

mod routes;
mod view;

pub(super) use routes::{api_router, entry_router};
