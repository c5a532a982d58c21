//! JSON Web Tokens.

use std::sync::Arc;

use ambit_core::{Error, Identity, Issuer, portable::items};
use async_trait::async_trait;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode, decode_header};
use serde_json::Value;

use super::{Authenticator, Principal, claims::ClaimMap, jwks::Jwks};

pub(super) struct Jwt {
    pub(super) issuers: Vec<String>,
    pub(super) audiences: Vec<String>,
    /// The claim that must hold one of them.
    pub(super) audience_claim: String,
    pub(super) algorithms: Vec<Algorithm>,
    pub(super) tolerance_seconds: u32,
    pub(super) keys: Verifying,
    pub(super) claims: ClaimMap,
    /// The clients that may call, by `azp` or `appid`. Empty admits any.
    pub(super) applications: Vec<String>,
}

pub(super) enum Verifying {
    Shared(Arc<DecodingKey>),
    Published(Arc<Jwks>),
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
        if credential.split('.').count() != 3 {
            return Ok(None);
        }
        let mut identity = self.judge(credential).await?;
        // A token that names no key shows a rotation only by failing.
        if let (Err(_), Verifying::Published(keys)) = (&identity, &self.keys)
            && decode_header(credential).is_ok_and(|header| header.kid.is_none())
        {
            keys.renew().await;
            identity = self.judge(credential).await?;
        }
        let identity = identity.inspect_err(|why| tracing::info!(why, "a token was refused")).ok();
        Ok(identity.map(|identity| Principal { issuer: Issuer::Jwt, ..Principal::new(identity) }))
    }
}

impl Jwt {
    /// The inner error says why the token is refused.
    async fn judge(&self, token: &str) -> Result<Result<Identity, String>, Error> {
        let Ok(header) = decode_header(token) else { return Ok(Err("it is malformed or unsigned".into())) };
        let key = match &self.keys {
            _ if !self.algorithms.contains(&header.alg) => Err("its algorithm is not listed"),
            Verifying::Shared(key) => Ok(key.clone()),
            Verifying::Published(keys) => {
                keys.key(header.kid.as_deref(), header.alg).await?.ok_or("its key is unknown")
            }
        };
        Ok(key.map_err(String::from).and_then(|key| self.verify(token, &key, header.alg)))
    }

    fn verify(&self, token: &str, key: &DecodingKey, algorithm: Algorithm) -> Result<Identity, String> {
        let mut validation = Validation::new(algorithm);
        validation.set_required_spec_claims(&["exp", "iss"]);
        validation.set_issuer(&self.issuers);
        validation.validate_aud = false;
        (validation.leeway, validation.validate_nbf) = (self.tolerance_seconds.into(), true);
        let claims = decode::<Value>(token, key, &validation).map_err(|error| error.to_string())?.claims;
        let claimed = &claims[&self.audience_claim];
        if !items(claimed)
            .iter()
            .chain([claimed])
            .any(|audience| self.audiences.iter().any(|own| audience == own))
        {
            return Err(format!("its claim `{}` does not name this audience", self.audience_claim));
        }
        // Clerk gives a token before the person has finished signing in.
        if claims["sts"] == "pending" {
            return Err("its session is pending".into());
        }
        let application = claims["azp"].as_str().or(claims["appid"].as_str()).unwrap_or_default();
        if !(self.applications.is_empty()
            || self.applications.iter().any(|listed| listed.eq_ignore_ascii_case(application)))
        {
            return Err("its application is not listed".into());
        }
        self.claims.identity(&claims).map_err(|claim| format!("its claim `{claim}` is missing or malformed"))
    }
}
