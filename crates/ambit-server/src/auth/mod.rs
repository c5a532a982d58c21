//! From a credential to a caller. Nothing here knows a web framework.

mod claims;
mod delegation;
mod jwks;
mod jwt;
mod keys;
mod spec;

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Error, Identity, Issuer, KeyFingerprint, Scope, StoredCaller};
use ambit_engine::HealthCheck;
use async_trait::async_trait;
pub(crate) use delegation::Named;
pub use keys::NewKey;
pub use spec::AuthSpec;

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
    issuer: Issuer,
    may_delegate: bool,
    pub(crate) fingerprint: Option<KeyFingerprint>,
}

impl Principal {
    /// One who acts as this identity.
    pub fn new(identity: Identity) -> Self {
        Self { identity, issuer: Issuer::Custom, may_delegate: false, fingerprint: None }
    }

    /// One whom a backend has vouched for earlier.
    pub(crate) fn delegated(StoredCaller { identity, key }: StoredCaller) -> Self {
        Self { issuer: Issuer::Delegate, fingerprint: key, ..Self::new(identity) }
    }

    /// One who may also name a caller in `Ambit-Tenant`, `Ambit-User` and `Ambit-Roles`: within the
    /// identity's roles, and within its tenant if it has one.
    pub fn delegating(identity: Identity) -> Self {
        Self { may_delegate: true, ..Self::new(identity) }
    }
}

/// The ways in that a host has.
#[derive(Default)]
pub struct Authentication {
    /// Each with the name of its kind.
    pub authenticators: Vec<(&'static str, Arc<dyn Authenticator>)>,
    /// Who everyone is, if authentication is off.
    pub anonymous: Option<Principal>,
    /// Where OAuth clients get a token.
    pub(crate) authorization_servers: Vec<String>,
    pub(crate) scopes_supported: Option<BTreeSet<Scope>>,
    /// Entra refuses a client that asks for a resource, and for scopes that are not that resource's.
    pub(crate) qualifies_scopes: bool,
    pub checks: Vec<HealthCheck>,
    /// A reload keeps these, so that tokens are still accepted if their issuer is down just then.
    key_sets: Vec<Arc<jwks::Jwks>>,
}

/// These belong to no resource.
const OPENID_SCOPES: [&str; 4] = ["openid", "profile", "email", "offline_access"];

impl Authentication {
    /// These scopes, as an OAuth client must ask for them along with this resource.
    pub(crate) fn scopes_to_ask<'a>(
        &self,
        scopes: impl IntoIterator<Item = &'a str>,
        resource: &str,
    ) -> BTreeSet<String> {
        if !self.qualifies_scopes {
            return scopes.into_iter().map(Into::into).collect();
        }
        let (openid, own): (Vec<_>, Vec<_>) =
            scopes.into_iter().partition(|scope| OPENID_SCOPES.contains(scope));
        let own = if own.is_empty() { vec![".default"] } else { own };
        let qualified = own.into_iter().map(|scope| {
            let bare =
                scope.rsplit_once('/').filter(|_| scope.contains("://")).map_or(scope, |(_, bare)| bare);
            format!("{resource}/{bare}")
        });
        qualified.chain(openid.into_iter().map(Into::into)).collect()
    }
    pub(crate) async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
        let mut undecided = None;
        for (_, authenticator) in &self.authenticators {
            match authenticator.authenticate(credential).await {
                Ok(Some(principal)) => return Ok(Some(principal)),
                Ok(None) => {}
                Err(error) => undecided = Some(error),
            }
        }
        undecided.map_or(Ok(None), Err)
    }
}
