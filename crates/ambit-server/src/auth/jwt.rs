//! Authenticates JSON Web Tokens.

use std::sync::Arc;

use ambit_core::{Error, Identity, Issuer, portable::items};
use async_trait::async_trait;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode, decode_header};
use serde_json::Value;

use super::{
    claims::ClaimMap,
    jwks::Jwks,
    principal::{Authenticator, Principal},
};

pub(super) struct Jwt {
    pub(super) issuers: Vec<String>,
    pub(super) audiences: Vec<String>,
    /// The claim that must hold one of the audiences.
    pub(super) audience_claim: String,
    pub(super) algorithms: Vec<Algorithm>,
    pub(super) tolerance_seconds: u32,
    pub(super) keys: VerificationKeys,
    pub(super) claims: ClaimMap,
    /// The clients that may call, by `azp` or `appid`. Empty admits any.
    pub(super) applications: Vec<String>,
}

pub(super) enum VerificationKeys {
    Shared(Arc<DecodingKey>),
    Published(Arc<Jwks>),
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
        if credential.split('.').count() != 3 {
            return Ok(None);
        }
        let mut verdict = self.check(credential).await?;
        // Without a `kid`, a failed check is the only sign that the issuer has rotated its key.
        if let (Verdict::Refused(_), VerificationKeys::Published(keys)) = (&verdict, &self.keys)
            && decode_header(credential).is_ok_and(|header| header.kid.is_none())
        {
            keys.renew().await;
            verdict = self.check(credential).await?;
        }
        Ok(match verdict {
            Verdict::Accepted(identities) => identities.first().cloned().map(|first| Principal {
                issuer: Issuer::Jwt,
                memberships: identities,
                ..Principal::new(first)
            }),
            Verdict::Refused(why) => {
                tracing::info!(why, "a token was refused");
                None
            }
        })
    }
}

enum Verdict {
    Accepted(Vec<Identity>),
    Refused(String),
}

impl Jwt {
    /// Fails only if the issuer's keys are unavailable.
    async fn check(&self, token: &str) -> Result<Verdict, Error> {
        let refuse = |why: &str| Ok(Verdict::Refused(why.into()));
        let Ok(header) = decode_header(token) else { return refuse("it is malformed or unsigned") };
        if !self.algorithms.contains(&header.alg) {
            return refuse("its algorithm is not listed");
        }
        let key = match &self.keys {
            VerificationKeys::Shared(key) => Some(key.clone()),
            VerificationKeys::Published(keys) => keys.key(header.kid.as_deref(), header.alg).await?,
        };
        let Some(key) = key else { return refuse("its key is unknown") };
        Ok(self.verify(token, &key, header.alg).map_or_else(Verdict::Refused, Verdict::Accepted))
    }

    fn verify(&self, token: &str, key: &DecodingKey, algorithm: Algorithm) -> Result<Vec<Identity>, String> {
        let mut validation = Validation::new(algorithm);
        validation.set_required_spec_claims(&["exp", "iss"]);
        validation.set_issuer(&self.issuers);
        validation.validate_aud = false;
        validation.leeway = self.tolerance_seconds.into();
        validation.validate_nbf = true;
        let claims = decode::<Value>(token, key, &validation).map_err(|error| error.to_string())?.claims;
        let claimed = &claims[&self.audience_claim];
        let mut audiences = items(claimed).iter().chain([claimed]);
        if !audiences.any(|audience| self.audiences.iter().any(|own| audience == own)) {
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
        self.claims.identities(&claims)
    }
}
