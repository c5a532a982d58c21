//! Maps a token's claims to an identity.

use std::str::FromStr;

use ambit_core::Identity;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// Where each part of an identity is. A dot leads into a nested claim.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub(super) struct ClaimsSpec {
    tenant: Option<String>,
    user: Option<String>,
    roles: Option<String>,
    scopes: Option<String>,
}

pub(super) struct ClaimMap {
    tenant: Option<String>,
    user: String,
    roles: String,
    scopes: String,
}

impl ClaimsSpec {
    pub(super) fn or_defaults(&self, user: &str, scopes: &str) -> ClaimMap {
        let or = |chosen: &Option<String>, default: &str| chosen.as_deref().unwrap_or(default).to_owned();
        ClaimMap {
            tenant: self.tenant.clone(),
            user: or(&self.user, user),
            roles: or(&self.roles, "roles"),
            scopes: or(&self.scopes, scopes),
        }
    }
}

impl ClaimMap {
    /// The error names the claim that is missing or malformed.
    pub(super) fn identity<'a>(&'a self, claims: &Value) -> Result<Identity, &'a str> {
        let user = find(claims, &self.user).and_then(name).ok_or(&*self.user)?;
        let tenant = self
            .tenant
            .as_deref()
            .and_then(|path| Some(name(find(claims, path)?).ok_or(path)))
            .transpose()?;
        let roles = find(claims, &self.roles).map_or(Some(Vec::new()), names).ok_or(&*self.roles)?;
        let scopes = find(claims, &self.scopes).map_or(Some(Vec::new()), names).ok_or(&*self.scopes)?;
        Ok(Identity::new(user).with_tenant(tenant).with_roles(roles).with_scopes(scopes))
    }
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
