//! All the authenticators of a host, and what OAuth clients are told about them.

use std::{collections::BTreeSet, sync::Arc};

use ambit_core::{Error, Scope};
use ambit_engine::HealthCheck;

use super::{
    jwks::Jwks,
    oauth::OAuthSpec,
    principal::{Authenticator, Principal},
};

#[derive(Default)]
pub struct Authentication {
    /// Each with the name of its kind.
    pub authenticators: Vec<(&'static str, Arc<dyn Authenticator>)>,
    /// If authentication is off, every request acts as this principal.
    pub anonymous: Option<Principal>,
    pub(crate) oauth: Option<OAuthSpec>,
    /// Where else OAuth clients get a token.
    pub(crate) authorization_servers: Vec<String>,
    pub(crate) scopes_supported: Option<BTreeSet<Scope>>,
    /// Whether scopes get the resource's URL as a prefix. Entra refuses a request that names a resource and other
    /// scopes.
    pub(crate) qualifies_scopes: bool,
    pub checks: Vec<HealthCheck>,
    /// A reload keeps these, so that tokens are still accepted if their issuer is down just then.
    pub(super) key_sets: Vec<Arc<Jwks>>,
}

/// These scopes belong to no resource, and never get a prefix.
const OPENID_SCOPES: [&str; 4] = ["openid", "profile", "email", "offline_access"];

impl Authentication {
    pub fn is_authorization_server(&self) -> bool {
        self.oauth.is_some()
    }

    /// The scopes in the form in which an OAuth client must request them for this resource.
    pub(crate) fn scopes_to_request<'a>(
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

    /// An error counts only if no other authenticator accepts the credential.
    pub(crate) async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
        let mut last_error = None;
        for (_, authenticator) in &self.authenticators {
            match authenticator.authenticate(credential).await {
                Ok(Some(principal)) => return Ok(Some(principal)),
                Ok(None) => {}
                Err(error) => last_error = Some(error),
            }
        }
        last_error.map_or(Ok(None), Err)
    }
}
