//! Addresses and credentials of Azure, Vertex AI and gateways.

use aws_lc_rs::{
    encoding::AsDer,
    rsa::KeySize,
    signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use super::{API_KEY, Canned, Provider};
use crate::support::{assert_says, mistakes};

const VERTEX: &str = "/v1/projects/p/locations/global";

fn rejection() -> Vec<Canned> {
    vec![Canned::json(400, json!({ "error": "That is all." }))]
}

impl Provider {
    fn at(mut self, path: &str) -> Self {
        self.toml = self.toml.replace(&self.url, &format!("{}{path}", self.url));
        self
    }

    fn without_key(mut self) -> Self {
        self.toml = self.toml.replace(&format!("api_key = '{API_KEY}'"), "");
        self
    }

    fn header(&self, request: usize, name: &str) -> Option<String> {
        Some(self.received.lock()[request].headers.get(name)?.to_str().unwrap().into())
    }
}

#[tokio::test]
async fn each_form_of_address_leads_to_its_endpoint_with_its_header() {
    let deployment = "/openai/deployments/d/chat/completions?api-version=2024-10-21";
    let cases = [
        ("openai", "/openai/v1/", "/openai/v1/chat/completions".into(), "authorization"),
        ("openai", "/openai/v1/responses", "/openai/v1/responses".into(), "authorization"),
        ("openai", "/openai/deployments/d?api-version=2024-10-21", deployment.into(), "api-key"),
        ("openai", deployment, deployment.into(), "api-key"),
        ("anthropic", "/anthropic", "/anthropic/v1/messages".into(), "x-api-key"),
        (
            "anthropic",
            VERTEX,
            format!("{VERTEX}/publishers/anthropic/models/small:streamRawPredict"),
            "authorization",
        ),
        (
            "gemini",
            VERTEX,
            format!("{VERTEX}/publishers/google/models/small:streamGenerateContent?alt=sse"),
            "x-goog-api-key",
        ),
        (
            "gemini",
            "/google?team=a",
            "/google/v1beta/models/small:streamGenerateContent?team=a&alt=sse".into(),
            "x-goog-api-key",
        ),
    ];
    for (provider, path, endpoint, header) in cases {
        let provider = Provider::new(provider, "", rejection()).await.at(path);
        provider.run().await;
        assert_eq!(provider.received.lock()[0].uri, endpoint);
        assert!(provider.header(0, header).unwrap().ends_with(API_KEY), "{endpoint}");
        let is_vertex_claude = endpoint.ends_with("RawPredict");
        assert_eq!(provider.body(0)["anthropic_version"].is_string(), is_vertex_claude);
        assert!(!is_vertex_claude || provider.body(0).get("model").is_none());
    }
}

#[tokio::test]
async fn a_gateways_headers_are_added_and_replace_ambits_own() {
    let headers =
        "headers = { cf-aig-authorization = 'Bearer gateway-key', Anthropic-Version = '2026-10-21' }";
    let provider = Provider::new("anthropic", headers, rejection()).await.without_key();
    provider.run().await;
    let sent =
        ["cf-aig-authorization", "anthropic-version", "x-api-key"].map(|name| provider.header(0, name));
    assert_eq!(json!(sent), json!(["Bearer gateway-key", "2026-10-21", null]));
}

/// The form that asked for the token, and the model's two requests used that one.
async fn signing_in(setting: impl FnOnce(&str) -> String) -> Provider {
    let token = Canned::json(200, json!({ "access_token": "fresh-token", "expires_in": 3599 }));
    let issuer = Provider::new("openai", "", vec![token]).await;
    let replies = vec![Canned::json(503, json!({})), rejection().remove(0)];
    let provider = Provider::new("gemini", &setting(&issuer.url), replies).await.without_key().at(VERTEX);
    provider.run().await;
    assert_eq!(
        json!([0, 1].map(|request| provider.header(request, "authorization"))),
        json!(["Bearer fresh-token", "Bearer fresh-token"])
    );
    assert_eq!(issuer.requests(), 1);
    issuer
}

#[tokio::test]
async fn a_token_is_fetched_once_by_each_kind_of_credential() {
    let oauth = |url: &str| {
        format!(
            "oauth = {{ token_url = '{url}', client_id = 'app', client_secret = 'a&b=c', scope = 'https://x/.default' }}"
        )
    };
    assert_eq!(
        signing_in(oauth).await.body(0),
        "grant_type=client_credentials&client_id=app&client_secret=a%26b%3Dc&scope=https%3A%2F%2Fx%2F.default"
    );

    let user =
        json!({ "type": "authorized_user", "client_id": "app", "client_secret": "s", "refresh_token": "r" });
    let issuer =
        signing_in(|url| format!("google = {{ credentials = '{user}', token_url = '{url}' }}")).await;
    assert_eq!(issuer.body(0), "grant_type=refresh_token&client_id=app&client_secret=s&refresh_token=r");

    let metadata = signing_in(|url| format!("google.token_url = '{url}'")).await;
    assert_eq!(metadata.header(0, "metadata-flavor").unwrap(), "Google");
}

#[tokio::test]
async fn a_service_account_signs_its_request_for_a_token() {
    let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let pem = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        BASE64_STANDARD.encode(key.as_der().unwrap().as_ref())
    );
    let account = |url: &str| json!({ "type": "service_account", "client_email": "bot@p.example", "private_key": pem, "token_uri": url });
    let form = signing_in(|url| format!("google.credentials = '{}'", account(url))).await.body(0);
    let (signed, signature) =
        form.as_str().unwrap().split_once("&assertion=").unwrap().1.rsplit_once('.').unwrap();
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key())
        .verify(signed.as_bytes(), &decode(signature))
        .unwrap();
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
    assert_eq!(
        json!([claims["iss"], claims["aud"]]),
        json!(["bot@p.example", "https://oauth2.googleapis.com/token"])
    );
}

#[tokio::test]
async fn mistakes_in_credentials_are_named_without_repeating_them() {
    let settings = "google.credentials = 'hunter2'\nheaders.'a b' = 'x'\nnum_ctx = 9\napi = 'responses'";
    let found = mistakes(Provider::new("gemini", settings, rejection()).await.ambit()).await;
    assert_says(&found, &["only one of", "service account's key", "plain ASCII", "\"ollama\"", "\"openai\""]);
    assert!(!found.contains("hunter2"));
}
