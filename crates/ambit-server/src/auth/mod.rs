//! Turns a credential into a caller. Nothing here depends on a web framework.

mod authentication;
mod claims;
mod delegation;
mod jwks;
mod jwt;
mod keys;
mod oauth;
mod principal;
mod spec;

pub use authentication::Authentication;
pub(crate) use delegation::Delegation;
pub use keys::NewKey;
pub(crate) use oauth::OAuthSpec;
pub use principal::{Authenticator, Principal};
pub use spec::AuthSpec;
