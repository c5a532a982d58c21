//! OAuth clients. One either registers, or names the URL of its metadata document. None has a secret.
//!
//! A registered client's id is its own metadata, encrypted. So registering stores nothing, and anyone may do it.

use std::time::Duration;

use ambit_core::{
    Error, ErrorCode, Reason, is_loopback,
    text::{abridged, quoted},
};
use ambit_egress::NetworkPolicy;
use ambit_engine::{BoxError, Engine};
use reqwest::{StatusCode, header::ACCEPT};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{auth::OAuthSpec, http_client::read_json};

const UNKNOWN_CLIENT: Reason = Reason::new(ErrorCode::BadRequest, "unknown_client");
const REGISTERED: &str = "ambit_client_";
const MAX_NAME_BYTES: usize = 100;
/// They are part of the client's id, which travels in URLs.
const MAX_REDIRECT_BYTES: usize = 1000;
const MAX_DOCUMENT_BYTES: usize = 16 * 1024;
const FETCH_TIME: Duration = Duration::from_secs(5);
/// A browser would run or read these, and no app is behind them.
const BROWSER_SCHEMES: [&str; 10] =
    ["about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "ws", "wss"];

/// The members of a client's metadata that Ambit uses.
#[derive(Serialize, Deserialize)]
pub(super) struct ClientMetadata {
    #[serde(default)]
    pub(super) client_name: Option<String>,
    pub(super) redirect_uris: Vec<String>,
}

pub(super) enum ClientId {
    Registered(ClientMetadata),
    Document(Url),
}

impl ClientMetadata {
    pub(super) fn name(&self) -> String {
        let name = self.client_name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        abridged(name.unwrap_or("An unnamed client"), MAX_NAME_BYTES).into_owned()
    }

    pub(super) fn check_redirects(&self) -> Result<(), String> {
        if !(1..=MAX_REDIRECT_BYTES).contains(&self.redirect_uris.iter().map(String::len).sum()) {
            return Err(format!(
                "List at least one redirect URI, in at most {MAX_REDIRECT_BYTES} bytes together."
            ));
        }
        self.redirect_uris.iter().try_for_each(|uri| parse_redirect(uri).map(drop))
    }

    /// Returns the client's id.
    pub(super) fn register(&self, engine: &Engine) -> Result<String, Error> {
        let kept = Self { client_name: Some(self.name()), redirect_uris: self.redirect_uris.clone() };
        Ok(format!("{REGISTERED}{}", engine.ledger().seal_token(REGISTERED, &kept)?))
    }

    /// The URI must be listed exactly, except that an app on the user's machine may listen on any port.
    pub(super) fn lists(&self, redirect_uri: &str) -> bool {
        let without_port = |uri: &str| {
            let mut url = Url::parse(uri).ok().filter(|url| url.scheme() == "http" && is_loopback(url))?;
            url.set_port(None).ok().map(|()| url)
        };
        let local = without_port(redirect_uri);
        self.redirect_uris
            .iter()
            .any(|listed| listed == redirect_uri || (local.is_some() && without_port(listed) == local))
    }
}

pub(super) fn parse_redirect(uri: &str) -> Result<Url, String> {
    let is_safe = |url: &Url| match url.scheme() {
        "http" => is_loopback(url),
        scheme => !BROWSER_SCHEMES.contains(&scheme),
    };
    Url::parse(uri).ok().filter(|url| is_safe(url) && is_plain(url)).ok_or_else(|| {
        format!(
            "{} is no redirect URI. Use https, http on a loopback address, or an app's own scheme.",
            quoted(uri)
        )
    })
}

fn is_plain(url: &Url) -> bool {
    url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
}

impl ClientId {
    pub(super) fn parse(engine: &Engine, id: &str) -> Result<Self, Error> {
        let registered =
            id.strip_prefix(REGISTERED).and_then(|sealed| engine.ledger().open_token(REGISTERED, sealed));
        // Parsing removes dot segments, which an id must not have.
        let is_document =
            |url: &Url| url.scheme() == "https" && url.path() != "/" && is_plain(url) && url.as_str() == id;
        let document = || Url::parse(id).ok().filter(is_document).map(Self::Document);
        let message = "This client is not known. Remove this server from it, and add it again.";
        registered.map(Self::Registered).or_else(document).ok_or_else(|| Error::new(UNKNOWN_CLIENT, message))
    }

    /// Whatever went wrong with a document, the message is the same, so that nobody can probe a network with it.
    pub(super) async fn metadata(self, settings: &OAuthSpec) -> Result<ClientMetadata, Error> {
        match self {
            Self::Registered(metadata) => Ok(metadata),
            Self::Document(url) => fetch_document(url, settings).await.map_err(|cause| {
                Error::new(UNKNOWN_CLIENT, "This client's metadata document cannot be read, or is not valid.")
                    .with_cause(format!("{cause:?}"))
            }),
        }
    }
}

async fn fetch_document(url: Url, settings: &OAuthSpec) -> Result<ClientMetadata, BoxError> {
    #[derive(Deserialize)]
    struct Document {
        client_id: String,
        #[serde(flatten)]
        metadata: ClientMetadata,
    }

    let network = NetworkPolicy { private: settings.allow_private, link_local: false };
    network.check_url(&url)?;
    let client = network.client(FETCH_TIME).timeout(FETCH_TIME).build()?;
    let response = client.get(url.clone()).header(ACCEPT, "application/json").send().await?;
    if response.status() != StatusCode::OK {
        return Err(format!("it answered {}", response.status()).into());
    }
    let Document { client_id, metadata } =
        read_json(response, MAX_DOCUMENT_BYTES, "it exceeds 16 KiB").await?;
    if client_id == url.as_str() { Ok(metadata) } else { Err("its `client_id` is not its URL".into()) }
}
