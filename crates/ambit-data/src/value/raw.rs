//! A value exactly as it is stored, so that it can be compared and put back.

use ambit_core::Digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use sha2::{Digest as _, Sha256};

use super::cell::Cell;

/// Journals store these for undo, so only add variants.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RawValue {
    Null,
    Integer(i64),
    /// The float's bits, because JSON has no infinity.
    Real(u64),
    /// The text's bytes, which need not be UTF-8.
    Text(#[serde(serialize_with = "encode", deserialize_with = "decode")] Vec<u8>),
    Bytes(#[serde(serialize_with = "encode", deserialize_with = "decode")] Vec<u8>),
}

impl RawValue {
    pub(crate) fn size(&self) -> usize {
        if let Self::Text(bytes) | Self::Bytes(bytes) = self { bytes.len() } else { 0 }
    }

    pub(crate) fn digest(&self) -> Digest {
        match self {
            Self::Null => Digest::of(&[]),
            Self::Integer(integer) => Digest::of(&[b"i", &integer.to_be_bytes()]),
            Self::Real(bits) => Digest::of(&[b"r", &bits.to_be_bytes()]),
            Self::Text(text) => Digest::of(&[b"t", text]),
            Self::Bytes(bytes) => Digest::of(&[b"b", bytes]),
        }
    }

    /// One digest of several values. Journals store it for undo, so its input must not change.
    pub(crate) fn digest_of_all<'a>(values: impl IntoIterator<Item = &'a Self>) -> Digest {
        let mut hasher = Sha256::new();
        for value in values {
            let (tag, number, bytes): (_, _, &[u8]) = match value {
                Self::Null => (b'n', 0, &[]),
                Self::Integer(integer) => (b'i', integer.cast_unsigned(), &[]),
                Self::Real(bits) => (b'r', *bits, &[]),
                Self::Text(text) => (b't', text.len() as u64, text),
                Self::Bytes(bytes) => (b'b', bytes.len() as u64, bytes),
            };
            hasher.update([tag]);
            hasher.update(number.to_be_bytes());
            hasher.update(bytes);
        }
        Digest::from_bytes(hasher.finalize().into())
    }

    pub(crate) fn to_cell(&self) -> Cell {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(integer) => Cell::Integer(*integer),
            Self::Real(bits) => Cell::Real(f64::from_bits(*bits)),
            Self::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.clone()),
        }
    }
}

impl From<Cell> for RawValue {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Integer(integer) => Self::Integer(integer),
            Cell::Real(real) => Self::Real(real.to_bits()),
            Cell::Text(text) => Self::Text(text.into()),
            Cell::Bytes(bytes) => Self::Bytes(bytes),
        }
    }
}

impl From<&str> for RawValue {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for RawValue {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl<T: Into<Self>> From<Option<T>> for RawValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

fn encode<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
}
