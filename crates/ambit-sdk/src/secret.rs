//! A secret in a capability's settings.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

/// A setting that cannot be printed, logged or serialized by accident.
#[derive(Debug, Clone, Deserialize)]
pub struct Secret(SecretString);

impl Secret {
    /// The secret itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}
