//! The `[server]` section of the configuration.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use ambit_engine::Limits;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::webhook::Webhook;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerSpec {
    pub(super) public_url: Option<PublicUrl>,
    pub(super) allowed_origins: Vec<Origin>,
    pub trusted_proxies: u8,
    /// Requests a minute, for each user. Zero is no limit.
    pub(super) rate_limit: u32,
    /// Failures a minute, for each address. Zero is no limit.
    pub(super) failed_sign_in_limit: u32,
    pub(super) max_body_bytes: NonZeroUsize,
    pub(super) max_connections: NonZeroU32,
    max_concurrent_calls: NonZeroUsize,
    max_queued_calls: usize,
    max_concurrent_runs: NonZeroUsize,
    max_queued_runs: usize,
    read_timeout_ms: NonZeroU32,
    drain_timeout_ms: u32,
    pub(super) webhook: Option<Webhook>,
    pub console: bool,
    console_session_s: NonZeroU32,
}

impl Default for ServerSpec {
    fn default() -> Self {
        let Limits { concurrent_calls, queued_calls, concurrent_runs, queued_runs, drain, .. } =
            Limits::default();
        Self {
            public_url: None,
            allowed_origins: Vec::new(),
            trusted_proxies: 0,
            rate_limit: 600,
            failed_sign_in_limit: 60,
            max_body_bytes: const { NonZeroUsize::new(1024 * 1024).unwrap() },
            max_connections: const { NonZeroU32::new(2048).unwrap() },
            max_concurrent_calls: concurrent_calls,
            max_queued_calls: queued_calls,
            max_concurrent_runs: concurrent_runs,
            max_queued_runs: queued_runs,
            read_timeout_ms: const { NonZeroU32::new(10_000).unwrap() },
            drain_timeout_ms: drain.as_millis() as u32,
            webhook: None,
            console: true,
            console_session_s: const { NonZeroU32::new(4 * 60 * 60).unwrap() },
        }
    }
}

impl ServerSpec {
    pub fn limits(&self) -> Limits {
        Limits {
            concurrent_calls: self.max_concurrent_calls,
            queued_calls: self.max_queued_calls,
            concurrent_runs: self.max_concurrent_runs,
            queued_runs: self.max_queued_runs,
            drain: Duration::from_millis(self.drain_timeout_ms.into()),
            ..Limits::default()
        }
    }

    pub fn has_public_url(&self) -> bool {
        self.public_url.is_some()
    }

    pub(super) fn session_lifetime(&self) -> Duration {
        Duration::from_secs(self.console_session_s.get().into())
    }

    /// The time allowed for a request's headers, and again for its body.
    pub(super) fn read_timeout(&self) -> Duration {
        Duration::from_millis(self.read_timeout_ms.get().into())
    }
}

/// Where callers reach this server, perhaps under a path.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct PublicUrl(pub(super) Url);

impl TryFrom<String> for PublicUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && !url.as_str().contains(['@', '?', '#', '*'])
        };
        text.parse()
            .ok()
            .filter(is_valid)
            .map(Self)
            .ok_or("write a URL such as \"https://ambit.example.com\"")
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct Origin(pub(super) url::Origin);

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = PublicUrl::try_from(text).ok().filter(|PublicUrl(url)| url.path() == "/");
        url.map(|PublicUrl(url)| Self(url.origin()))
            .ok_or("write an origin such as \"https://app.example.com\"")
    }
}
