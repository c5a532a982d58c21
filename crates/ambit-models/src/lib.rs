//! The models that come with Ambit.

#[cfg(feature = "providers")]
mod remote;
mod script;
mod sign_in;
mod spec;

pub use script::Script;
pub use spec::ModelSpec;
