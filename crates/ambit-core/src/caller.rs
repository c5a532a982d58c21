//! Who is calling.

use std::{collections::BTreeSet, sync::Arc};

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{
    attributes::Attributes,
    names::{Role, Scope, TenantId, UserId},
    text::abridged,
};

const MAX_NAME_BYTES: usize = 128;

/// What is claimed about a caller. It carries no authority until the host makes a [`Caller`] of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Identity {
    /// The customer whose data may be reached.
    pub tenant: Option<TenantId>,
    /// The person or service.
    pub user: UserId,
    /// What approvers know the person by, such as `Ann Lee`. It is shown beside `user`, and decides nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What rules select by.
    pub roles: BTreeSet<Role>,
    /// What tools may require.
    pub scopes: BTreeSet<Scope>,
    /// The zone in which days begin and times are shown.
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub time_zone: TimeZone,
    /// What row access and rules may test, such as the caller's teams.
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
}

impl Identity {
    /// A user in UTC with no tenant, role or scope.
    pub fn new(user: UserId) -> Self {
        Self {
            tenant: None,
            user,
            name: None,
            roles: BTreeSet::new(),
            scopes: BTreeSet::new(),
            time_zone: TimeZone::UTC,
            attributes: Attributes::default(),
        }
    }

    /// Sets the tenant.
    pub fn with_tenant(self, tenant: impl Into<Option<TenantId>>) -> Self {
        Self { tenant: tenant.into(), ..self }
    }

    /// Sets the name. A long one is cut, and a blank one is none.
    pub fn with_name(self, name: Option<&str>) -> Self {
        let name = name.map(str::trim).filter(|name| !name.is_empty());
        Self { name: name.map(|name| abridged(name, MAX_NAME_BYTES).into_owned()), ..self }
    }

    /// Sets the roles.
    pub fn with_roles(self, roles: impl IntoIterator<Item = Role>) -> Self {
        Self { roles: roles.into_iter().collect(), ..self }
    }

    /// Sets the scopes.
    pub fn with_scopes(self, scopes: impl IntoIterator<Item = Scope>) -> Self {
        Self { scopes: scopes.into_iter().collect(), ..self }
    }

    /// Sets the attributes.
    pub fn with_attributes(self, attributes: Attributes) -> Self {
        Self { attributes, ..self }
    }

    /// Sets the time zone.
    pub fn with_time_zone(self, time_zone: TimeZone) -> Self {
        Self { time_zone, ..self }
    }
}

/// The party that vouches for a caller. It is stored with each run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Issuer {
    /// The operator of this process, through flags or code.
    Local,
    ApiKey,
    /// A credential that may name its callers.
    Delegate,
    Jwt,
    /// The embedding program's own authenticator.
    Custom,
    /// A messaging service, whose sender the operator or their app has named.
    Channel,
    /// Nobody: authentication is off.
    Anonymous,
}

impl Issuer {
    /// This is not a method of [`Caller`], because a tool could then reach [`Self::issue`] and make up callers.
    pub fn of(caller: &Caller) -> Self {
        caller.issuer
    }

    pub fn issue(self, identity: Identity) -> Caller {
        Caller { identity: Arc::new(identity), issuer: self, key: None, is_read_only: false }
    }

    pub fn issue_stored(self, StoredCaller { identity, key, is_read_only }: StoredCaller) -> Caller {
        Caller { key, is_read_only, ..self.issue(identity) }
    }
}

/// The start of an API key's hash. It tells keys apart, and is no secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyFingerprint(Arc<str>);

impl KeyFingerprint {
    pub fn of(hash: &[u8; 32]) -> Self {
        Self(hex::encode(&hash[..4]).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A caller in the form that runs and sessions store.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredCaller {
    #[serde(flatten)]
    pub identity: Identity,
    /// The API key that the caller signed in with, or the delegating key that named the caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyFingerprint>,
    /// The user let an OAuth client read, and not write.
    #[serde(rename = "readOnly", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_read_only: bool,
}

impl StoredCaller {
    pub fn new(identity: Identity, key: Option<KeyFingerprint>) -> Self {
        Self { identity, key, is_read_only: false }
    }

    pub fn of(caller: &Caller) -> Self {
        Self {
            identity: caller.identity().clone(),
            key: caller.key.clone(),
            is_read_only: caller.is_read_only,
        }
    }

    pub fn key_of(caller: &Caller) -> Option<&KeyFingerprint> {
        caller.key.as_ref()
    }
}

/// An identity that the host has vouched for.
///
/// No argument, tool result or model text can become one, because it cannot be parsed:
///
/// ```compile_fail,E0277
/// let caller: ambit_core::Caller = serde_json::from_str(r#"{"user": "root"}"#).unwrap();
/// ```
#[derive(Debug, Clone)]
pub struct Caller {
    identity: Arc<Identity>,
    issuer: Issuer,
    key: Option<KeyFingerprint>,
    pub(crate) is_read_only: bool,
}

impl Caller {
    /// The caller's tenant, user, roles, scopes, attributes and time zone together.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The customer whose data may be reached. Scope every read and write by it.
    pub fn tenant(&self) -> Option<&TenantId> {
        self.identity.tenant.as_ref()
    }

    /// The person or service, unique within the tenant.
    pub fn user(&self) -> &UserId {
        &self.identity.user
    }

    /// What rules select by.
    pub fn roles(&self) -> &BTreeSet<Role> {
        &self.identity.roles
    }

    /// Whether the caller holds this role.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles().iter().any(|held| held.as_str() == role)
    }

    /// What tools may require.
    pub fn scopes(&self) -> &BTreeSet<Scope> {
        &self.identity.scopes
    }

    /// What row access and rules may test.
    pub fn attributes(&self) -> &Attributes {
        &self.identity.attributes
    }

    /// The zone in which days begin and times are shown.
    pub fn time_zone(&self) -> &TimeZone {
        &self.identity.time_zone
    }
}
