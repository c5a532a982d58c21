//! Where a model is reached: on its maker's own server, on a cloud, or behind a gateway.

use url::Url;

use crate::{
    ModelSpec,
    spec::{Api, Provider},
};

impl ModelSpec {
    fn domain(&self) -> &str {
        self.base_url.as_ref().and_then(Url::domain).unwrap_or_default()
    }

    fn path(&self) -> &str {
        self.base_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    pub(super) fn is_on_openai(&self) -> bool {
        self.base_url.is_none()
            || self.domain() == "api.openai.com"
            || self.domain().ends_with(".api.openai.com")
    }

    /// A gateway in front of Azure keeps its paths.
    pub(super) fn is_on_azure(&self) -> bool {
        self.domain().ends_with(".azure.com") || self.is_azure_deployment()
    }

    /// Azure's older form of address, which has an `api-version`.
    pub(super) fn is_azure_deployment(&self) -> bool {
        self.path().contains("/openai/deployments/")
    }

    /// Its OpenAI-compatible endpoint is addressed like any other server's.
    pub(super) fn is_on_vertex(&self) -> bool {
        let is_its_host = self.domain().contains("aiplatform.") && self.domain().ends_with(".googleapis.com");
        self.provider != Provider::Openai
            && (is_its_host || (self.path().contains("/projects/") && self.path().contains("/locations/")))
    }

    pub(super) fn is_on_bedrock_mantle(&self) -> bool {
        self.domain().starts_with("bedrock-mantle.")
    }

    pub(super) fn uses_responses(&self) -> bool {
        self.api
            .map_or(self.is_on_openai() || self.path().ends_with("/responses"), |api| api == Api::Responses)
    }

    /// `home` is the maker's own server, and `segments` what follows the prefix of its API.
    pub(super) fn endpoint(&self, home: &Url, segments: &[String]) -> Option<Url> {
        let mut url = self.base_url.clone().unwrap_or_else(|| home.clone());
        // People paste the whole endpoint too.
        let path = url.path().trim_end_matches('/');
        let path = path.strip_suffix(&format!("/{}", segments.join("/"))).unwrap_or(path);
        let publisher = if self.provider == Provider::Anthropic { "anthropic" } else { "google" };
        let prefix = match self.provider {
            _ if self.is_on_vertex() && path.contains("/publishers/") => path.into(),
            _ if self.is_on_vertex() => {
                format!("{}/publishers/{publisher}", if path.is_empty() { "/v1" } else { path })
            }
            Provider::Openai if self.is_on_azure() && ["", "/openai"].contains(&path) => "/openai/v1".into(),
            // OpenAI's imitators put its API under any path. The others' own clients take a URL without the prefix.
            Provider::Openai if !path.is_empty() => path.into(),
            _ if path.ends_with(home.path()) => path.into(),
            _ => format!("{path}{}", home.path()),
        };
        url.set_path(&prefix);
        url.path_segments_mut().ok()?.extend(segments);
        Some(url)
    }
}
