//! The `[auth]` section of the configuration, and building its authenticators.

use std::{collections::BTreeSet, num::NonZeroU32, sync::Arc, time::Duration};

use ambit_core::{
    Attributes, Identity, Issuer, KeyPath, Problem, Role, Scope, TenantId, UserId, is_loopback,
};
use ambit_engine::{ApiKeys, HealthCheck};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::{
    authentication::Authentication,
    claims::ClaimsSpec,
    jwks::Jwks,
    jwt::{Jwt, VerificationKeys},
    keys::{ApiKeyAuthenticator, KeySpec, check_strength},
    oauth::OAuthSpec,
    principal::Principal,
};

const DEFAULT_TOLERANCE_SECONDS: u32 = 60;
const MAX_TOLERANCE_SECONDS: u32 = 600;
const DEFAULT_REFRESH_SECONDS: u32 = 600;
const AUDIENCE_CLAIM: &str = "aud";
const ENTRA: &str = "https://login.microsoftonline.com";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AuthSpec {
    keys: Vec<KeySpec>,
    jwt: Option<JwtSpec>,
    entra: Option<EntraSpec>,
    oauth: Option<OAuthSpec>,
    anonymous: Option<AnonymousSpec>,
    /// What OAuth clients are told to ask for, in place of the scopes that tools require.
    scopes_supported: Option<BTreeSet<Scope>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct JwtSpec {
    issuer: String,
    audience: Audience,
    /// The claim that holds the audience, if not `aud`: `client_id` for Cognito, and `azp` for Clerk.
    audience_claim: Option<String>,
    #[schemars(with = "Vec<String>")]
    algorithms: Vec<Algorithm>,
    #[schemars(with = "Option<String>")]
    jwks_url: Option<Url>,
    jwks_refresh_s: Option<NonZeroU32>,
    #[schemars(with = "Option<String>")]
    secret: Option<SecretString>,
    clock_tolerance_s: Option<u32>,
    #[serde(default)]
    claims: ClaimsSpec,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct EntraSpec {
    tenant_id: String,
    audience: Audience,
    applications: Option<Vec<String>>,
    #[schemars(with = "Option<String>")]
    jwks_url: Option<Url>,
    #[serde(default)]
    claims: ClaimsSpec,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write a string, or a list of them")]
enum Audience {
    One(String),
    Several(Vec<String>),
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct AnonymousSpec {
    user: Option<UserId>,
    tenant: Option<TenantId>,
    roles: Vec<Role>,
    scopes: Vec<Scope>,

    attributes: Attributes,
}

impl AuthSpec {
    pub fn api_keys(&self) -> ApiKeys {
        let entries = Vec::from_iter(self.keys.iter().filter_map(KeySpec::entry));
        ApiKeys { is_incomplete: entries.len() < self.keys.len(), entries, ..ApiKeys::default() }
    }

    /// The result must not be served if any problem is an error. On a reload, `previous` is the one in force.
    pub fn build(&self, previous: Option<&Authentication>, problems: &mut Vec<Problem>) -> Authentication {
        let at = KeyPath::of("auth");
        let mut built = Authentication::default();
        built.scopes_supported.clone_from(&self.scopes_supported);
        built.oauth.clone_from(&self.oauth);
        problems.extend(self.oauth.as_ref().and_then(|oauth| oauth.mistake(&at.join("oauth"))));
        built.qualifies_scopes = self.entra.is_some() && self.jwt.is_none() && self.oauth.is_none();
        if !self.keys.is_empty() {
            let keys = ApiKeyAuthenticator::new(&self.keys, &at.join("keys"), problems);
            built.authenticators.push(("api_key", Arc::new(keys)));
        }
        let jwt = self.jwt.as_ref().map(|spec| ("jwt", spec.build(&at.join("jwt"), problems)));
        let entra = self.entra.as_ref().map(|spec| ("entra", spec.build(&at.join("entra"), problems)));
        for (name, jwt) in jwt.into_iter().chain(entra) {
            let Some(mut jwt) = jwt else { continue };
            if let VerificationKeys::Published(keys) = &mut jwt.keys {
                let mut cached = previous.into_iter().flat_map(|previous| &previous.key_sets);
                if let Some(cached) = cached.find(|cached| cached.has_settings_of(keys)) {
                    keys.clone_from(cached);
                }
                built.key_sets.push(keys.clone());
                let keys = keys.clone();
                built.checks.push(HealthCheck::new(name, move || keys.clone().health()));
            }
            built
                .authorization_servers
                .extend(jwt.issuers.first().filter(|issuer| Url::parse(issuer).is_ok()).cloned());
            built.authenticators.push((name, Arc::new(jwt)));
        }
        built.anonymous =
            self.anonymous.as_ref().map(|AnonymousSpec { user, tenant, roles, scopes, attributes }| {
                let identity = Identity::new(user.clone().unwrap_or_else(UserId::local))
                    .with_tenant(tenant.clone())
                    .with_attributes(attributes.clone());
                Principal {
                    issuer: Issuer::Anonymous,
                    ..Principal::new(identity.with_roles(roles.clone()).with_scopes(scopes.clone()))
                }
            });
        built
    }
}

impl JwtSpec {
    fn build(&self, at: &KeyPath, problems: &mut Vec<Problem>) -> Option<Jwt> {
        let tolerance_seconds = self.clock_tolerance_s.unwrap_or(DEFAULT_TOLERANCE_SECONDS);
        let audience_claim = self.audience_claim.as_deref().map_or(AUDIENCE_CLAIM, str::trim);
        let is_shared = |algorithm: &Algorithm| algorithm.family() == AlgorithmFamily::Hmac;
        let fits_keys = self.secret.is_some() == self.jwks_url.is_some()
            || self.algorithms.iter().all(|algorithm| is_shared(algorithm) == self.secret.is_some());
        let checks = [
            (self.issuer.trim().is_empty(), "issuer", "it is blank"),
            (
                ["", "iss", "exp", "iat", "nbf"].contains(&audience_claim),
                "audience_claim",
                "name the claim that says which application a token is for, such as `client_id` or `azp`",
            ),
            (self.algorithms.is_empty(), "algorithms", "list at least one, such as \"RS256\""),
            (
                !fits_keys,
                "algorithms",
                "HS256, HS384 and HS512 go with `secret`, and the others with `jwks_url`",
            ),
            (tolerance_seconds > MAX_TOLERANCE_SECONDS, "clock_tolerance_s", "it is at most 600"),
        ];
        problems.extend(
            checks
                .into_iter()
                .filter(|(is_wrong, ..)| *is_wrong)
                .map(|(_, key, why)| at.join(key).error(why)),
        );
        problems.extend(self.claims.check(at));
        let audiences = self.audience.list(at, problems);
        let keys = match (&self.secret, &self.jwks_url) {
            (Some(secret), None) => {
                shared_secret(secret.expose_secret()).map_err(|why| at.join("secret").error(why))
            }
            (None, Some(url)) => published_keys(url, self.jwks_refresh_s, at),
            _ => Err(at.error("write either `jwks_url` or `secret`")),
        };
        Some(Jwt {
            keys: keys.map_err(|problem| problems.push(problem)).ok()?,
            issuers: vec![self.issuer.clone()],
            audiences,
            audience_claim: audience_claim.into(),
            algorithms: self.algorithms.clone(),
            tolerance_seconds,
            claims: self.claims.or_defaults("sub", "scope"),
            applications: Vec::new(),
        })
    }
}

impl EntraSpec {
    fn build(&self, at: &KeyPath, problems: &mut Vec<Problem>) -> Option<Jwt> {
        let directory = self.tenant_id.trim().to_ascii_lowercase();
        problems.extend(self.claims.check(at));
        let audiences = self.audience.list(at, problems);
        if let Some(ids) = &self.applications
            && (ids.is_empty() || ids.iter().any(|id| id.trim().is_empty()))
        {
            let advice = "list client ids, or leave the key out to admit any application";
            problems.push(at.join("applications").error(advice));
        }
        let group_lengths =
            directory.split('-').map(|group| hex::decode(group).map_or(0, |bytes| bytes.len()));
        if !group_lengths.eq([4, 2, 2, 2, 6]) {
            problems.push(at.join("tenant_id").error("write the directory's id, which is a GUID"));
            return None;
        }
        let url = self
            .jwks_url
            .clone()
            .or_else(|| format!("{ENTRA}/{directory}/discovery/v2.0/keys").parse().ok())?;
        Some(Jwt {
            keys: published_keys(&url, None, at).map_err(|problem| problems.push(problem)).ok()?,
            issuers: vec![
                format!("{ENTRA}/{directory}/v2.0"),
                format!("https://sts.windows.net/{directory}/"),
            ],
            audiences,
            audience_claim: AUDIENCE_CLAIM.into(),
            algorithms: vec![Algorithm::RS256],
            tolerance_seconds: DEFAULT_TOLERANCE_SECONDS,
            claims: self.claims.or_defaults("oid", "scp"),
            applications: self.applications.clone().unwrap_or_default(),
        })
    }
}

impl Audience {
    fn list(&self, at: &KeyPath, problems: &mut Vec<Problem>) -> Vec<String> {
        let list = match self.clone() {
            Self::One(only) => vec![only],
            Self::Several(list) => list,
        };
        if list.is_empty() || list.iter().any(|audience| audience.trim().is_empty()) {
            problems.push(at.join("audience").error("it is blank"));
        }
        list
    }
}

fn shared_secret(secret: &str) -> Result<VerificationKeys, String> {
    check_strength(secret)?;
    Ok(VerificationKeys::Shared(
        DecodingKey::from_secret(secret.as_bytes()).map_err(|error| error.to_string())?.into(),
    ))
}

fn published_keys(
    url: &Url,
    refresh_seconds: Option<NonZeroU32>,
    at: &KeyPath,
) -> Result<VerificationKeys, Problem> {
    if !(url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))) {
        return Err(at.join("jwks_url").error("keys are fetched over https, or over http from this machine"));
    }
    let refresh =
        Duration::from_secs(refresh_seconds.map_or(DEFAULT_REFRESH_SECONDS, NonZeroU32::get).into());
    Ok(VerificationKeys::Published(Arc::new(Jwks::new(url.clone(), refresh))))
}
