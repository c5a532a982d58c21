//! Which tenants a listing covers.

use ambit_core::TenantId;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum TenantFilter {
    #[default]
    Any,
    Is(TenantId),
    /// The runs of callers who have no tenant.
    None,
}

impl From<Option<&TenantId>> for TenantFilter {
    fn from(tenant: Option<&TenantId>) -> Self {
        tenant.cloned().map_or(Self::None, Self::Is)
    }
}

impl TenantFilter {
    pub(crate) fn admits(&self, tenant: Option<&TenantId>) -> bool {
        match self {
            Self::Any => true,
            Self::Is(wanted) => tenant == Some(wanted),
            Self::None => tenant.is_none(),
        }
    }
}
