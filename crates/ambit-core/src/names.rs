//! One type for each kind of name, so that a role cannot be passed as a tenant.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 256;

/// A name that is blank, too long or holds a control character.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{kind} must be 1 to {MAX_NAME_BYTES} bytes of text, without control characters")]
pub struct InvalidName {
    kind: &'static str,
}

fn check(name: &str, kind: &'static str) -> Result<(), InvalidName> {
    let legal = !name.trim().is_empty() && name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control);
    legal.then_some(()).ok_or(InvalidName { kind })
}

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident: $kind:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(name: &str) -> Result<Self, InvalidName> {
                check(name, $kind).map(|()| Self(name.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(name: String) -> Result<Self, InvalidName> {
                name.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

names! {
    /// The customer whose data a caller may reach.
    TenantId: "a tenant";
    /// A person or service, unique within its tenant.
    UserId: "a user";
    /// What rules select callers by.
    Role: "a role";
    /// A permission that a tool can require of its callers.
    Scope: "a scope";
    /// A kind of data that a tool handles, such as `pii`.
    DataClass: "a data class";
    /// The name under which a rule's decisions are recorded.
    RuleName: "a rule name";
    /// What callers start an agent by.
    AgentName: "an agent's name";
    /// The name under which a check of an output is recorded.
    VerifierName: "a verifier's name";
    /// Makes a request that is sent again happen once.
    IdempotencyKey: "an idempotency key";
    /// What a user calls one of their conversations.
    ConversationId: "a conversation's id";
    /// Identifies a run. Later runs have greater ids.
    RunId: "a run id";
    /// Ties a reply to its log lines and its run.
    RequestId: "a request id";
}

impl UserId {
    /// Whoever runs the process, where no user is named.
    pub fn local() -> Self {
        Self("local".into())
    }
}

impl RunId {
    /// The id of a new run, from a time-ordered UUID.
    pub fn from_uuid(uuid: u128) -> Self {
        Self(format!("run_{uuid:032x}").into())
    }

    /// The reverse of [`Self::from_uuid`]. `None` for an id of any other form.
    pub fn to_uuid(&self) -> Option<u128> {
        let is_as_written = |digits: &&str| !digits.contains(|digit: char| digit.is_ascii_uppercase());
        let digits = self.0.strip_prefix("run_").filter(is_as_written)?;
        hex::FromHex::from_hex(digits).map(u128::from_be_bytes).ok()
    }
}

impl RequestId {
    /// The id of a request that brought none.
    pub fn from_uuid(uuid: u128) -> Self {
        Self(format!("req_{uuid:032x}").into())
    }
}

impl VerifierName {
    /// The check of an output against its agent's schema.
    pub fn output_schema() -> Self {
        Self("output_schema".into())
    }
}

impl RuleName {
    /// The name of a rule that was given none, counting from one.
    pub fn positional(position: usize) -> Self {
        Self(format!("rule-{position}").into())
    }
}

/// Something that a call touches, in its tool's canonical spelling. The model never supplies one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resource(Arc<str>);

impl Resource {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Scope {
    /// The OAuth scope without which a connected client may only read.
    #[doc(hidden)]
    pub const WRITE: &str = "write";
}

impl RuleName {
    /// Stands for the approval that a run needs by default once it has seen untrusted text.
    pub fn after_untrusted() -> Self {
        Self("after-untrusted-text".into())
    }
}
