//! The models that come with Ambit.

mod build;
mod credentials;
#[cfg(feature = "providers")]
mod remote;
mod script;
mod spec;

pub use script::Script;
pub use spec::ModelSpec;
