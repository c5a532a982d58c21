//! The types that fields can have.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A field's type, as callers and the configuration name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Integer,
    Float,
    Decimal,
    Text,
    Boolean,
    Date,
    Timestamp,
    Json,
    Bytes,
    /// The database declares no type.
    Any,
}

impl Kind {
    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Float | Self::Decimal)
    }

    pub(crate) fn may_hold_text(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Any)
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
