//! The tables of `[models.NAME]` that can replace `api_key`.

#![cfg_attr(not(feature = "providers"), expect(dead_code, reason = "only the providers sign in"))]

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

/// OAuth's client credentials, as Microsoft Entra ID and many gateways take them.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct OAuthSpec {
    #[schemars(with = "String")]
    pub(crate) token_url: Url,
    pub(crate) client_id: String,
    #[schemars(with = "String")]
    pub(crate) client_secret: SecretString,
    pub(crate) scope: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct GoogleSpec {
    /// The JSON of a service account's key, or of `gcloud`'s default credentials. Without it, the metadata server is asked.
    #[schemars(with = "Option<String>")]
    pub(crate) credentials: Option<SecretString>,
    /// In place of Google's own token endpoint, or of the metadata server.
    #[schemars(with = "Option<String>")]
    pub(crate) token_url: Option<Url>,
}

/// Requests are signed with Signature Version 4.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct AwsSpec {
    pub(crate) region: String,
    pub(crate) access_key_id: String,
    #[schemars(with = "String")]
    pub(crate) secret_access_key: SecretString,
    #[schemars(with = "Option<String>")]
    pub(crate) session_token: Option<SecretString>,
}
