//! Values that a client carries and sends back, such as a cursor. They are encrypted, so it can neither read nor forge them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Serialize, de::DeserializeOwned};

use super::{Ledger, layout};
use crate::error::StoreError;

impl Ledger {
    /// The token is safe in a URL, and opens only for the same `purpose`.
    pub fn seal_token(&self, purpose: &str, value: &impl Serialize) -> Result<String, StoreError> {
        let json = serde_json::to_vec(value).map_err(StoreError::unavailable)?;
        let sealed =
            self.keys.seal(&layout::kv_key("token", purpose), &json).map_err(StoreError::unavailable)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(sealed))
    }

    pub fn open_token<T: DeserializeOwned>(&self, purpose: &str, token: &str) -> Option<T> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(token.trim()).ok()?;
        serde_json::from_slice(&self.keys.open(&layout::kv_key("token", purpose), &sealed).ok()?).ok()
    }
}
