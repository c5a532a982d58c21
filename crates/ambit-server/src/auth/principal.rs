//! The holder of a valid credential, and the trait that finds out who that is.

use ambit_core::{Error, Identity, Issuer, KeyFingerprint, StoredCaller};
use async_trait::async_trait;

/// Says whom a credential stands for.
///
/// The configured keys and tokens are tried first, and then each further authenticator in its order.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// `credential` is what came in `Authorization: Bearer` or `x-api-key`.
    ///
    /// Return `None` for one that is unknown or invalid; the caller is never told which. Return an error
    /// only if it cannot be judged at present. This must end within 10 seconds.
    async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error>;
}

/// The holder of a valid credential.
#[derive(Debug, Clone)]
pub struct Principal {
    pub(crate) identity: Identity,
    /// For a token: its holder's identity in each tenant that it lists. [`Self::in_tenant`] chooses one.
    pub(super) memberships: Vec<Identity>,
    pub(super) issuer: Issuer,
    pub(super) may_delegate: bool,
    pub(super) is_read_only: bool,
    pub(crate) fingerprint: Option<KeyFingerprint>,
}

impl Principal {
    /// A principal that acts as this identity.
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            memberships: Vec::new(),
            issuer: Issuer::Custom,
            may_delegate: false,
            is_read_only: false,
            fingerprint: None,
        }
    }

    /// A user whom a delegating credential named earlier.
    pub(crate) fn delegated(StoredCaller { identity, key, is_read_only }: StoredCaller) -> Self {
        Self { issuer: Issuer::Delegate, fingerprint: key, is_read_only, ..Self::new(identity) }
    }

    /// A principal that may also name a caller in `Ambit-Tenant`, `Ambit-User`, `Ambit-Roles` and
    /// `Ambit-Attributes`: within the identity's roles, and within its tenant if it has one.
    pub fn delegating(identity: Identity) -> Self {
        Self { may_delegate: true, ..Self::new(identity) }
    }
}
