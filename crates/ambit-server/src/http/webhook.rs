//! Requests to the application, signed as Standard Webhooks specifies.

use ambit_core::text::weakness;
use ambit_engine::BoxError;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::{Response, header::CONTENT_TYPE};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;
use sha2::Sha256;
use url::Url;

use crate::http_client::CLIENT;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(super) struct Webhook {
    url: Endpoint,
    secret: SigningKey,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Endpoint(Url);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = text.parse().ok().filter(|url: &Url| ["http", "https"].contains(&url.scheme()));
        url.map(Self).ok_or("write a URL such as \"https://app.example.com/ambit\"")
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct SigningKey(SecretSlice<u8>);

impl TryFrom<String> for SigningKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if let Some(why) = weakness(text) {
            return Err(format!(
                "the secret {why}; use `whsec_` and the output of `openssl rand -base64 32`"
            ));
        }
        // The specification's libraries decode it with or without the prefix.
        let key = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text));
        key.map(|key| Self(key.into())).map_err(|_| "write `whsec_` and then base64".into())
    }
}

impl Webhook {
    pub(super) async fn post(&self, id: &str, body: &str) -> Result<Response, BoxError> {
        let now = Timestamp::now().as_second();
        let signature = Hmac::<Sha256>::new_from_slice(self.secret.0.expose_secret())?
            .chain_update(format!("{id}.{now}.{body}"))
            .finalize();
        let request = CLIENT
            .as_ref()?
            .post(self.url.0.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes())));
        // The URL is removed from the error, because it may hold a token.
        Ok(request.body(body.to_owned()).send().await.map_err(reqwest::Error::without_url)?)
    }
}
