//! SHA-256 digests, and the RFC 8785 form of the JSON that they are taken over.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// The greatest integer that every JSON reader keeps exactly.
pub const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// A SHA-256 digest, written `sha256:` and 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of the parts' concatenation.
    pub fn of(parts: &[&[u8]]) -> Self {
        Self(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    /// The digest of a value's canonical form.
    pub fn of_json(value: Value) -> Self {
        Self::of(&[canonical_json(value).as_bytes()])
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

/// The RFC 8785 form of a value. That form rounds integers to doubles, which would give two row ids
/// one digest, so integers that a double cannot hold become strings first.
pub fn canonical_json(mut value: Value) -> String {
    quote_unsafe_integers(&mut value);
    let text = if is_canonical_once_sorted(&value) {
        value.sort_all_objects();
        serde_json::to_string(&value)
    } else {
        serde_json_canonicalizer::to_string(&value)
    };
    #[expect(clippy::expect_used, reason = "a `Value` has only string keys and finite numbers")]
    text.expect("every JSON value has a canonical form")
}

/// Whether the much faster `serde_json` gives the same output. It differs from RFC 8785 only for floats and for the
/// order of non-ASCII keys.
fn is_canonical_once_sorted(value: &Value) -> bool {
    match value {
        Value::Number(number) => !number.is_f64(),
        Value::Array(items) => items.iter().all(is_canonical_once_sorted),
        Value::Object(members) => {
            members.iter().all(|(name, member)| name.is_ascii() && is_canonical_once_sorted(member))
        }
        Value::Null | Value::Bool(_) | Value::String(_) => true,
    }
}

/// Turns the integers that a double cannot hold into strings.
pub fn quote_unsafe_integers(value: &mut Value) {
    match value {
        Value::Number(number) => {
            if number.as_i128().is_some_and(|integer| integer.unsigned_abs() > MAX_SAFE_INTEGER.into()) {
                *value = Value::String(number.to_string());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(quote_unsafe_integers),
        Value::Object(members) => members.values_mut().for_each(quote_unsafe_integers),
        Value::Null | Value::Bool(_) | Value::String(_) => {}
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str("sha256:")?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a digest is `sha256:` and 64 hex digits")]
pub struct InvalidDigest;

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        let digits = text.strip_prefix("sha256:").ok_or(InvalidDigest)?;
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| InvalidDigest)
    }
}

impl TryFrom<String> for Digest {
    type Error = InvalidDigest;

    fn try_from(text: String) -> Result<Self, InvalidDigest> {
        text.parse()
    }
}
