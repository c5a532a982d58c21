//! `[auth.oauth]`, with which Ambit is the authorization server of its own MCP endpoint.

use std::{num::NonZeroU16, time::Duration};

use ambit_core::{KeyPath, Problem, is_loopback};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

const DEFAULT_CONNECTION_DAYS: u16 = 7;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct OAuthSpec {
    /// The app's page that signs a person in, and then sends them back with a link from `POST /console/links`.
    #[schemars(with = "String")]
    pub(crate) sign_in_url: Url,
    /// How long a client stays connected, before its user must sign in and consent again.
    connection_days: Option<NonZeroU16>,
    /// Lets a client's metadata document be on a private or loopback address.
    #[serde(default)]
    pub(crate) allow_private: bool,
}

impl OAuthSpec {
    pub(crate) fn connection_lifetime(&self) -> Duration {
        Duration::from_hours(
            24 * u64::from(self.connection_days.map_or(DEFAULT_CONNECTION_DAYS, NonZeroU16::get)),
        )
    }

    pub(super) fn mistake(&self, at: &KeyPath) -> Option<Problem> {
        let url = &self.sign_in_url;
        let is_safe = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
        (!is_safe).then(|| at.join("sign_in_url").error("write an https URL, or an http one on this machine"))
    }
}
