//! Authenticates API keys. Only their hashes are kept.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::OnceLock,
};

use ambit_core::{
    Attributes, Digest, Error, Identity, Issuer, KeyFingerprint, KeyPath, Problem, Role, Scope, TenantId,
    UserId, text::weakness,
};
use ambit_engine::ApiKey;
use async_trait::async_trait;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::principal::{Authenticator, Principal};

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct KeySpec {
    #[schemars(with = "Option<String>")]
    key: Option<SecretString>,
    sha256: Option<String>,
    user: UserId,
    /// The person's name, for approvers.
    name: Option<String>,
    tenant: Option<TenantId>,
    #[serde(default)]
    roles: Vec<Role>,
    #[serde(default)]
    scopes: Vec<Scope>,
    #[serde(default)]
    attributes: Attributes,
    #[serde(default)]
    delegate: bool,
}

/// A key that has just been made, to be shown once.
pub struct NewKey {
    pub key: String,
    pub sha256: String,
}

impl NewKey {
    pub fn generate() -> Self {
        let key = format!("ambit_sk_{}", hex::encode(rand::random::<[u8; 32]>()));
        Self { sha256: hex::encode(KeyHash::of(&key).0), key }
    }
}

#[derive(Eq)]
struct KeyHash([u8; 32]);

impl KeyHash {
    fn of(key: &str) -> Self {
        Self(*Digest::of(&[key.as_bytes()]).as_bytes())
    }
}

impl PartialEq for KeyHash {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Hash for KeyHash {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

pub(super) struct ApiKeyAuthenticator(HashMap<KeyHash, KnownKey>);

struct KnownKey {
    principal: Principal,
    /// Checked on first use, because the configuration may hold only the key's hash.
    strength: OnceLock<Result<(), String>>,
}

impl ApiKeyAuthenticator {
    pub(super) fn new(specs: &[KeySpec], at: &KeyPath, problems: &mut Vec<Problem>) -> Self {
        let mut keys = HashMap::new();
        for (index, spec) in specs.iter().enumerate() {
            let at = at.join(index);
            let Ok(hash) = spec.hash(&at).map_err(|problem| problems.push(problem)) else { continue };
            let ApiKey { fingerprint, identity, may_delegate } = spec.with_hash(&hash);
            let principal = Principal {
                issuer: Issuer::ApiKey,
                may_delegate,
                fingerprint: Some(fingerprint),
                ..Principal::new(identity)
            };
            if keys.insert(hash, KnownKey { principal, strength: OnceLock::new() }).is_some() {
                problems.push(at.error("an earlier entry has the same key"));
            }
        }
        Self(keys)
    }
}

impl KeySpec {
    /// `None` if the entry has a mistake.
    pub(super) fn entry(&self) -> Option<ApiKey> {
        Some(self.with_hash(&self.hash(&KeyPath::default()).ok()?))
    }

    fn with_hash(&self, hash: &KeyHash) -> ApiKey {
        let identity = Identity::new(self.user.clone())
            .with_name(self.name.as_deref())
            .with_tenant(self.tenant.clone())
            .with_attributes(self.attributes.clone());
        ApiKey {
            fingerprint: KeyFingerprint::of(&hash.0),
            identity: identity.with_roles(self.roles.clone()).with_scopes(self.scopes.clone()),
            may_delegate: self.delegate,
        }
    }

    fn hash(&self, at: &KeyPath) -> Result<KeyHash, Problem> {
        match (&self.key, &self.sha256) {
            (Some(key), None) => {
                let key = key.expose_secret().trim();
                check_strength(key).map_err(|why| {
                    at.join("key").error(format!("{why}; `ambit keys new` makes a good key"))
                })?;
                if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                    return Err(at
                        .join("key")
                        .error("a key travels in a header, so it is ASCII without spaces"));
                }
                Ok(KeyHash::of(key))
            }
            (None, Some(digits)) => hex::FromHex::from_hex(digits.trim())
                .map(KeyHash)
                .map_err(|_| at.join("sha256").error("write the key's SHA-256, as 64 hex digits")),
            _ => Err(at.error("write either `key` or `sha256`")),
        }
    }
}

pub(super) fn check_strength(secret: &str) -> Result<(), String> {
    weakness(secret).map_or(Ok(()), |why| Err(format!("it {why}")))
}

#[async_trait]
impl Authenticator for ApiKeyAuthenticator {
    async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
        let Some(KnownKey { principal, strength }) = self.0.get(&KeyHash::of(credential)) else {
            return Ok(None);
        };
        if let Err(why) = strength.get_or_init(|| check_strength(credential)) {
            let fingerprint = principal.fingerprint.as_ref().map(KeyFingerprint::as_str);
            tracing::warn!(why, fingerprint, "a known key was refused");
            return Ok(None);
        }
        Ok(Some(principal.clone()))
    }
}
