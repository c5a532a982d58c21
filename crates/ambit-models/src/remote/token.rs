//! Fetches and caches access tokens from an OAuth server or from Google.

use std::time::{Duration, Instant};

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use reqwest::{Client, RequestBuilder};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use super::{RequestError, http_client, receive};
use crate::{
    credentials::{GoogleSpec, OAuthSpec},
    spec::ModelSpec,
};

const GOOGLE_TOKENS: &str = "https://oauth2.googleapis.com/token";
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const GOOGLE_METADATA: &str =
    "http://metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token";
const ASSERTION_SECONDS: i64 = 3600;
/// Used when the server sends no `expires_in`.
const DEFAULT_TTL: Duration = Duration::from_mins(5);
const MAX_TTL: Duration = Duration::from_hours(12);
const FETCH_TIME: Duration = Duration::from_secs(20);

pub(super) struct TokenSource {
    url: Url,
    grant: Grant,
    /// The cached token, and when to renew it.
    current: Mutex<Option<(SecretString, Instant)>>,
}

enum Grant {
    Client(Box<OAuthSpec>),
    ServiceAccount { email: String, key: RsaKeyPair },
    User { client_id: String, client_secret: SecretString, refresh_token: SecretString },
    Metadata,
}

/// The two kinds of Google credentials file.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum GoogleFile {
    ServiceAccount { client_email: String, private_key: SecretString, token_uri: Option<Url> },
    AuthorizedUser { client_id: String, client_secret: SecretString, refresh_token: SecretString },
}

impl TokenSource {
    /// `None` if the model takes no tokens. The error never repeats the credentials.
    pub(super) fn of(spec: &ModelSpec) -> Option<Result<Self, &'static str>> {
        let source = match (&spec.oauth, &spec.google) {
            (Some(oauth), _) => Ok((oauth.token_url.clone(), Grant::Client(oauth.clone().into()))),
            (None, google) => google_grant(google.as_ref()?),
        };
        Some(source.map(|(url, grant)| Self { url, grant, current: Mutex::default() }))
    }

    /// Concurrent callers share one fetch.
    pub(super) async fn get(&self) -> Result<SecretString, RequestError> {
        let mut current = self.current.lock().await;
        if let Some((token, _)) = current.as_ref().filter(|(_, renewal)| Instant::now() < *renewal) {
            return Ok(token.clone());
        }
        let mut reply = Value::Null;
        let keep = |chunk: &Value| {
            reply = chunk.clone();
            Ok(())
        };
        receive::chunks(self.request()?.send().await?, keep).await.map_err(RequestError::at_token_server)?;
        let token = reply["access_token"]
            .as_str()
            .ok_or(RequestError::Rejected("signing in gave no `access_token`".into()))?;
        let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        let ttl = seconds.map_or(DEFAULT_TTL, Duration::from_secs).min(MAX_TTL);
        Ok(current.insert((token.into(), Instant::now() + ttl * 3 / 4)).0.clone())
    }

    pub(super) async fn invalidate(&self) {
        *self.current.lock().await = None;
    }

    fn request(&self) -> Result<RequestBuilder, RequestError> {
        let is_metadata = matches!(self.grant, Grant::Metadata);
        let client = http_client(&self.url, FETCH_TIME);
        let client: Client = if is_metadata { client.no_proxy() } else { client }.build()?;
        let mut form = form_urlencoded::Serializer::new(String::new());
        match &self.grant {
            Grant::Metadata => return Ok(client.get(self.url.clone()).header("metadata-flavor", "Google")),
            Grant::Client(oauth) => form
                .append_pair("grant_type", "client_credentials")
                .append_pair("client_id", &oauth.client_id)
                .append_pair("client_secret", oauth.client_secret.expose_secret().trim())
                .extend_pairs(oauth.scope.iter().map(|scope| ("scope", scope))),
            Grant::ServiceAccount { email, key } => form
                .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
                .append_pair("assertion", &assertion(email, key)?),
            Grant::User { client_id, client_secret, refresh_token } => form
                .append_pair("grant_type", "refresh_token")
                .append_pair("client_id", client_id)
                .append_pair("client_secret", client_secret.expose_secret())
                .append_pair("refresh_token", refresh_token.expose_secret()),
        };
        Ok(client
            .post(self.url.clone())
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form.finish()))
    }
}

fn google_grant(spec: &GoogleSpec) -> Result<(Url, Grant), &'static str> {
    let unreadable = "its `credentials` are not the JSON of a service account's key or of an authorized user";
    let file = spec.credentials.as_ref().map(|text| serde_json::from_str(text.expose_secret()));
    let (url, grant) = match file.transpose().map_err(|_| unreadable)? {
        None => (GOOGLE_METADATA.parse().ok(), Grant::Metadata),
        Some(GoogleFile::AuthorizedUser { client_id, client_secret, refresh_token }) => {
            (None, Grant::User { client_id, client_secret, refresh_token })
        }
        Some(GoogleFile::ServiceAccount { client_email, private_key, token_uri }) => {
            let der = PrivatePkcs8KeyDer::from_pem_slice(private_key.expose_secret().as_bytes()).ok();
            let key = der.and_then(|der| RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok());
            let key = key.ok_or("the `private_key` of its `credentials` is no RSA key")?;
            (token_uri, Grant::ServiceAccount { email: client_email, key })
        }
    };
    Ok((spec.token_url.clone().or(url).or(GOOGLE_TOKENS.parse().ok()).ok_or(unreadable)?, grant))
}

/// The signed JWT that a service account exchanges for an access token.
fn assertion(email: &str, key: &RsaKeyPair) -> Result<String, RequestError> {
    let now = Timestamp::now().as_second();
    let claims = json!({ "iss": email, "aud": GOOGLE_TOKENS, "scope": GOOGLE_SCOPE, "iat": now, "exp": now + ASSERTION_SECONDS });
    let signed = [json!({ "alg": "RS256", "typ": "JWT" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| RequestError::Rejected("the service account's key cannot sign".into()))?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
