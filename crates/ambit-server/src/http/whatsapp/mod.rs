//! WhatsApp, on Meta's Cloud API. `routes` only queues what arrives. `consumer` takes jobs from the queue, `chat`
//! turns a message into a run and queues the replies, and `outbound` sends them.

mod channel;
mod chat;
mod consumer;
mod formatting;
mod identify;
mod inbound;
mod job;
mod limits;
mod outbound;
mod routes;
mod spec;

pub use channel::WhatsApp;
pub(super) use consumer::Consumer;
pub(super) use routes::router;
pub use spec::WhatsAppSpec;
