//! The rules and records of Ambit. Nothing here does I/O, reads a clock or needs a runtime.

mod address;
mod attributes;
mod audience;
mod caller;
mod digest;
mod error;
mod json_size;
mod names;
mod problem;
mod schema;
mod seen;
mod template;

pub mod long_numbers;
pub mod policy;
pub mod refusal;
pub mod run;
pub mod spelling;
pub mod text;
pub mod tool;

pub use address::is_loopback;
pub use attributes::{Attributes, InvalidAttributes, is_attribute_name};
pub use audience::Audience;
pub use caller::{Caller, Identity, Issuer, KeyFingerprint, StoredCaller};
pub use digest::{Digest, MAX_SAFE_INTEGER, canonical_json, quote_unsafe_integers};
pub use error::{Error, ErrorBody, ErrorCode, ErrorEnvelope, Reason};
pub use json_size::json_size;
pub use names::{
    AgentName, ConversationId, DataClass, IdempotencyKey, InvalidName, RequestId, Resource, Role, RuleName,
    RunId, Scope, TenantId, UserId, VerifierName,
};
pub use problem::{Key, KeyPath, Problem, Severity};
pub use schema::{
    InvalidSchema, MAX_ARGUMENT_BYTES, MAX_ARGUMENT_DEPTH, Schema, check_argument_size, portable,
};
pub use seen::{Mark, Seen};
pub use template::{CallerText, percent_encoded};

/// For every outgoing request. Common firewall rules refuse one that has none.
pub const USER_AGENT: &str = concat!("ambit/", env!("CARGO_PKG_VERSION"));
