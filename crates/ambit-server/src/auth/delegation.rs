//! Delegation: a backend signs its users in itself, and names the user for whom it calls.

use std::collections::BTreeSet;

use ambit_core::{
    Attributes, Caller, Error, ErrorCode, Issuer, Reason, Role, StoredCaller, TenantId, UserId,
    refusal::tenant_required, text::quoted,
};
use jiff::tz::TimeZone;

use super::principal::Principal;

const DELEGATION_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "delegation_denied");

/// The caller that a request names in its `Ambit-Tenant`, `Ambit-User` and related headers.
pub(crate) struct Delegation {
    pub(crate) tenant: Option<TenantId>,
    pub(crate) user: Option<UserId>,
    pub(crate) name: Option<String>,
    pub(crate) roles: Option<BTreeSet<Role>>,
    pub(crate) attributes: Option<Attributes>,
}

impl Principal {
    /// The tenants that its token lists.
    pub(crate) fn tenants(&self) -> impl Iterator<Item = &TenantId> {
        self.memberships.iter().filter_map(|membership| membership.tenant.as_ref())
    }

    /// The token's holder in the tenant that they chose. They must choose if it lists several.
    pub(crate) fn in_tenant(self, chosen: Option<&TenantId>) -> Result<Self, Error> {
        let identity = match chosen {
            None if self.memberships.len() > 1 => {
                let message = "This token lists several tenants. Choose one with the header Ambit-Tenant.";
                return Err(Error::new(tenant_required().reason().clone(), message));
            }
            None => return Ok(self),
            Some(chosen) => {
                self.memberships.iter().find(|membership| membership.tenant.as_ref() == Some(chosen))
            }
        };
        let identity =
            identity.ok_or_else(|| Error::new(DELEGATION_DENIED, "This token does not list that tenant."))?;
        Ok(Self { identity: identity.clone(), memberships: Vec::new(), ..self })
    }
    pub(crate) fn check_may_delegate(&self) -> Result<(), Error> {
        let message = "This credential may not name a caller. Leave out Ambit-Tenant, Ambit-User, Ambit-Name, Ambit-Roles and Ambit-Attributes.";
        self.may_delegate.then_some(()).ok_or_else(|| Error::new(DELEGATION_DENIED, message))
    }

    /// A named caller has only the roles that are named, so that a forgotten header grants nothing.
    pub(crate) fn into_caller(
        self,
        delegation: Option<Delegation>,
        zone: Option<TimeZone>,
    ) -> Result<Caller, Error> {
        let mut identity = self.identity.clone();
        identity.time_zone = zone.unwrap_or(identity.time_zone);
        let issue = |issuer: Issuer, identity| {
            issuer.issue_stored(StoredCaller {
                identity,
                key: self.fingerprint.clone(),
                is_read_only: self.is_read_only,
            })
        };
        let Some(Delegation { tenant, user, name, roles, attributes }) = delegation else {
            return Ok(issue(self.issuer, identity));
        };
        self.check_may_delegate()?;
        let roles = roles.unwrap_or_default();
        if let Some(role) = roles.difference(&identity.roles).next() {
            return Err(Error::new(
                DELEGATION_DENIED,
                format!("This credential may not give the role {}.", quoted(role.as_str())),
            ));
        }
        if identity.tenant.as_ref().zip(tenant.as_ref()).is_some_and(|(own, named)| own != named) {
            return Err(Error::new(DELEGATION_DENIED, "This credential belongs to another tenant."));
        }
        identity.attributes = attributes.unwrap_or_default().overridden_by(&identity.attributes);
        identity.tenant = identity.tenant.or(tenant);
        identity.user = user.unwrap_or(identity.user);
        Ok(issue(Issuer::Delegate, identity.with_name(name.as_deref()).with_roles(roles)))
    }
}
