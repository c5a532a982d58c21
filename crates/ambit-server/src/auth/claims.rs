//! Maps a token's claims to an identity.

use std::{collections::BTreeMap, str::FromStr};

use ambit_core::{Attributes, Identity, KeyPath, Problem, TenantId, is_attribute_name};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// In the path of a claim, this stands for the caller's tenant.
const TENANT: &str = "{tenant}";

/// Where each part of an identity is. A dot leads into a nested claim, and `{tenant}` is the caller's tenant.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub(super) struct ClaimsSpec {
    /// One tenant, a list of tenants, or an object whose keys are tenants.
    tenant: Option<String>,
    user: Option<String>,
    /// The person's name, for approvers.
    name: Option<String>,
    roles: Option<String>,
    scopes: Option<String>,
    /// Maps the name of each attribute to its claim.
    #[serde(default)]
    attributes: BTreeMap<String, String>,
}

pub(super) struct ClaimMap {
    tenant: Option<String>,
    user: String,
    name: String,
    roles: String,
    scopes: String,
    attributes: BTreeMap<String, String>,
}

impl ClaimsSpec {
    pub(super) fn check(&self, at: &KeyPath) -> impl Iterator<Item = Problem> {
        let misnamed = self.attributes.keys().filter(|name| !is_attribute_name(name));
        let at = at.join("claims").join("attributes");
        misnamed
            .map(move |name| at.join(name.as_str()).error("name an attribute with letters, digits and `_`"))
    }
    pub(super) fn or_defaults(&self, user: &str, scopes: &str) -> ClaimMap {
        let or = |chosen: &Option<String>, default: &str| chosen.as_deref().unwrap_or(default).to_owned();
        ClaimMap {
            tenant: self.tenant.clone(),
            user: or(&self.user, user),
            name: or(&self.name, "name"),
            roles: or(&self.roles, "roles"),
            scopes: or(&self.scopes, scopes),
            attributes: self.attributes.clone(),
        }
    }
}

impl ClaimMap {
    /// The user's identity in each tenant that the token lists, or their one identity without a tenant.
    pub(super) fn identities(&self, claims: &Value) -> Result<Vec<Identity>, String> {
        let listed = self.tenant.as_ref().and_then(|path| Some((path, find(claims, path)?)));
        let tenants = match listed {
            None => Vec::new(),
            Some((path, claim)) => self.tenants(claim).ok_or_else(|| malformed(path))?,
        };
        match &tenants[..] {
            [] => Ok(vec![self.identity(claims, None)?]),
            _ => tenants.iter().map(|tenant| self.identity(claims, Some(tenant))).collect(),
        }
    }

    fn tenants(&self, claim: &Value) -> Option<Vec<TenantId>> {
        // The keys of `{"id": 7, "name": "Acme"}` are no tenants.
        let is_about_a_tenant =
            |value: &Value| value.is_object() || value.is_array() || self.roles.contains(TENANT);
        match claim {
            Value::Array(items) => items.iter().map(name).collect(),
            Value::Object(members) if members.values().all(is_about_a_tenant) => {
                members.keys().map(|key| key.parse().ok()).collect()
            }
            _ => Some(vec![name(claim)?]),
        }
    }

    fn identity(&self, claims: &Value, tenant: Option<&TenantId>) -> Result<Identity, String> {
        let claim = |path: &str| match tenant {
            Some(tenant) => find(claims, &path.replace(TENANT, tenant.as_str())),
            None => find(claims, path),
        };
        let user = claim(&self.user).and_then(name).ok_or_else(|| malformed(&self.user))?;
        let roles =
            claim(&self.roles).map_or(Some(Vec::new()), names).ok_or_else(|| malformed(&self.roles))?;
        let scopes =
            claim(&self.scopes).map_or(Some(Vec::new()), names).ok_or_else(|| malformed(&self.scopes))?;
        let attributes =
            self.attributes.iter().filter_map(|(name, path)| Some((name.clone(), claim(path)?.clone())));
        let attributes = Attributes::try_from(Map::from_iter(attributes)).map_err(|why| why.to_string())?;
        let identity = Identity::new(user)
            .with_tenant(tenant.cloned())
            .with_name(claim(&self.name).and_then(Value::as_str));
        Ok(identity.with_roles(roles).with_scopes(scopes).with_attributes(attributes))
    }
}

fn malformed(claim: &str) -> String {
    format!("its claim `{claim}` is missing or malformed")
}

/// Claims are often named by URLs, which hold dots themselves, so each dot is tried.
fn find<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    let nested =
        || path.match_indices('.').find_map(|(dot, _)| find(claims.get(&path[..dot])?, &path[dot + 1..]));
    claims.get(path).or_else(nested).filter(|value| !value.is_null())
}

fn name<T: FromStr>(claim: &Value) -> Option<T> {
    match claim {
        Value::String(text) => text.parse().ok(),
        Value::Number(number) if !number.is_f64() => number.to_string().parse().ok(),
        _ => None,
    }
}

fn names<T: FromStr>(claim: &Value) -> Option<Vec<T>> {
    match claim {
        Value::Array(items) => items.iter().map(name).collect(),
        _ => claim.as_str()?.split_whitespace().map(|word| word.parse().ok()).collect(),
    }
}
