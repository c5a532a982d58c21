//! Works out a model's endpoint: the provider's own server, a cloud such as Azure or Vertex AI, or a gateway.

use url::Url;

use crate::spec::{Api, ModelSpec, Provider};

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

    /// The path is checked too, because a gateway in front of Azure has another domain but keeps Azure's paths.
    pub(super) fn is_on_azure(&self) -> bool {
        self.domain().ends_with(".azure.com") || self.is_azure_deployment()
    }

    /// Azure's older form of address, which has an `api-version`.
    pub(super) fn is_azure_deployment(&self) -> bool {
        self.path().contains("/openai/deployments/")
    }

    /// False for Vertex AI's OpenAI-compatible endpoint, which is addressed like any other compatible server.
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

    /// `default_url` is the provider's own server, and `segments` is the path after the API's prefix.
    pub(super) fn endpoint(&self, default_url: &Url, segments: &[String]) -> Option<Url> {
        let mut url = self.base_url.clone().unwrap_or_else(|| default_url.clone());
        // Accept a `base_url` that is already the full endpoint.
        let path = url.path().trim_end_matches('/');
        let path = path.strip_suffix(&format!("/{}", segments.join("/"))).unwrap_or(path);
        let publisher = if self.provider == Provider::Anthropic { "anthropic" } else { "google" };
        let prefix = match self.provider {
            _ if self.is_on_vertex() && path.contains("/publishers/") => path.into(),
            _ if self.is_on_vertex() => {
                format!("{}/publishers/{publisher}", if path.is_empty() { "/v1" } else { path })
            }
            Provider::Openai if self.is_on_azure() && ["", "/openai"].contains(&path) => "/openai/v1".into(),
            // OpenAI-compatible servers use any prefix. The other providers' own clients take a URL without the
            // prefix, so it is added.
            Provider::Openai if !path.is_empty() => path.into(),
            _ if path.ends_with(default_url.path()) => path.into(),
            _ => format!("{path}{}", default_url.path()),
        };
        url.set_path(&prefix);
        url.path_segments_mut().ok()?.extend(segments);
        Some(url)
    }
}
