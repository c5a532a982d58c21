//! The settings of `[models.NAME]`, and their validation.

use std::num::NonZeroU32;

use ambit_core::{DataClass, KeyPath, Problem, is_loopback};
use ambit_engine::ModelCard;
use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::{
    credentials::{AwsSpec, GoogleSpec, OAuthSpec},
    script::Turn,
};

const MAX_RETRIES: u8 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Provider {
    Openai,
    Anthropic,
    Gemini,
    Ollama,
    Script,
}

/// Which of OpenAI's two formats a server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Api {
    Responses,
    ChatCompletions,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ModelSpec {
    pub(crate) provider: Provider,
    pub(crate) model: Option<String>,
    #[schemars(with = "Option<String>")]
    pub(crate) base_url: Option<Url>,
    #[schemars(with = "Option<String>")]
    pub(crate) api_key: Option<SecretString>,
    pub(crate) oauth: Option<OAuthSpec>,
    pub(crate) google: Option<GoogleSpec>,
    pub(crate) aws: Option<AwsSpec>,
    /// Added to every request. Each replaces Ambit's own of that name.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, String>")]
    pub(crate) headers: IndexMap<String, SecretString>,
    pub(crate) api: Option<Api>,
    pub(crate) stream: Option<bool>,
    pub(crate) timeout_ms: Option<NonZeroU32>,
    pub(crate) max_retries: Option<u8>,
    pub(crate) max_output_tokens: Option<NonZeroU32>,
    pub(crate) temperature: Option<f64>,
    /// How much the model thinks, in the provider's own words.
    pub(crate) reasoning_effort: Option<String>,
    /// For `ollama`: the size of the context, in tokens.
    pub(crate) num_ctx: Option<NonZeroU32>,
    data_classes: Option<Vec<DataClass>>,
    price: Option<PriceSpec>,
    pub(crate) script: Option<Vec<Turn>>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
struct PriceSpec {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
}

impl ModelSpec {
    /// The model's identity leaves out its address, timeouts and retries, so changing those does not affect running
    /// agents.
    pub(crate) fn card(&self) -> ModelCard {
        let identity = json!({
            "provider": self.provider,
            "model": self.model,
            "maxOutputTokens": self.max_output_tokens,
            "temperature": self.temperature,
            "reasoningEffort": self.reasoning_effort,
            "script": self.script,
        });
        let card = ModelCard::new(identity)
            .named(json!([self.provider, self.model, self.script]))
            .streams(self.streams())
            .scripted(self.provider == Provider::Script);
        let card = self.data_classes.iter().cloned().fold(card, ModelCard::data_classes);
        let Some(PriceSpec { input, output, cached_input, cache_write }) = self.price else { return card };
        // Anthropic's highest published rates. Other providers' differ too much by model to be guessed.
        let (read, write) = if self.provider == Provider::Anthropic { (0.1, 1.25) } else { (1.0, 1.0) };
        card.price(input, output)
            .cache_price(cached_input.unwrap_or(input * read), cache_write.unwrap_or(input * write))
    }

    pub(crate) fn streams(&self) -> bool {
        self.stream.unwrap_or(self.provider != Provider::Script)
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.api_key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty())
    }

    pub(crate) fn problems(&self, at: &KeyPath) -> Vec<Problem> {
        let is_script = self.provider == Provider::Script;
        let for_providers = [
            ("model", self.model.is_some()),
            ("base_url", self.base_url.is_some()),
            ("api_key", self.api_key.is_some()),
            ("oauth", self.oauth.is_some()),
            ("google", self.google.is_some()),
            ("aws", self.aws.is_some()),
            ("headers", !self.headers.is_empty()),
            ("reasoning_effort", self.reasoning_effort.is_some()),
            ("stream", self.stream.is_some()),
            ("timeout_ms", self.timeout_ms.is_some()),
            ("max_retries", self.max_retries.is_some()),
            ("max_output_tokens", self.max_output_tokens.is_some()),
            ("temperature", self.temperature.is_some()),
        ];
        let unused =
            for_providers.map(|(key, is_set)| (is_script && is_set, key, "a script has no use for it"));
        let is_hosted =
            self.base_url.is_none() && ![Provider::Ollama, Provider::Script].contains(&self.provider);
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
        };
        let credential_kinds =
            [self.key().is_some(), self.oauth.is_some(), self.google.is_some(), self.aws.is_some()];
        let credential_kinds = credential_kinds.into_iter().filter(|is_set| *is_set).count();
        let problems = [
            (credential_kinds > 1, "api_key", "give only one of `api_key`, `oauth`, `google` and `aws`"),
            (
                self.oauth.as_ref().is_some_and(|oauth| {
                    oauth.token_url.scheme() != "https" && !is_loopback(&oauth.token_url)
                }),
                "oauth",
                "its `token_url` must be https, or on this machine",
            ),
            (
                !is_script && cfg!(not(feature = "providers")),
                "provider",
                "this program was built without the feature `providers`",
            ),
            (is_script && self.script.as_ref().is_none_or(Vec::is_empty), "script", "list its turns"),
            (!is_script && self.script.is_some(), "script", "it goes with `provider = \"script\"`"),
            (
                !is_script && self.model.as_ref().is_none_or(|model| model.trim().is_empty()),
                "model",
                "name the provider's model",
            ),
            (
                is_hosted && credential_kinds == 0 && self.headers.is_empty(),
                "api_key",
                "this provider needs one",
            ),
            (
                self.key().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())),
                "api_key",
                "a key is ASCII without spaces",
            ),
            (
                self.base_url.as_ref().is_some_and(|url| !is_plain(url)),
                "base_url",
                "write an http or https URL with no password",
            ),
            (
                self.provider != Provider::Openai && self.api.is_some(),
                "api",
                "it goes with `provider = \"openai\"`",
            ),
            (
                self.provider != Provider::Ollama && self.num_ctx.is_some(),
                "num_ctx",
                "it goes with `provider = \"ollama\"`",
            ),
            (self.max_retries > Some(MAX_RETRIES), "max_retries", "it is at most 10"),
            (
                self.temperature.is_some_and(|value| !(0.0..=2.0).contains(&value)),
                "temperature",
                "it is from 0 to 2",
            ),
            (
                self.price.is_some_and(|price| {
                    let mut prices = [price.input, price.output]
                        .into_iter()
                        .chain(price.cached_input)
                        .chain(price.cache_write);
                    !prices.all(|price| price >= 0.0)
                }),
                "price",
                "a price is zero or more",
            ),
        ];
        let found = unused.into_iter().chain(problems).filter(|(holds, ..)| *holds);
        let mut problems = Vec::from_iter(found.map(|(_, key, why)| at.join(key).error(why)));
        if self.temperature.is_some() && self.model.as_deref().is_some_and(refuses_temperature) {
            problems.push(
                at.join("temperature").warning("this model refuses a request that sets it, so leave it out"),
            );
        }
        problems
    }
}

/// Claude refuses `temperature` from version 4.7 on. The name may have a prefix and a date, as on Bedrock.
fn refuses_temperature(model: &str) -> bool {
    let after_name = model.split_once("claude-").map_or("", |(_, rest)| rest);
    let numbers = after_name.split(['-', '.', '@']).filter_map(|part| part.parse::<u8>().ok());
    Vec::from_iter(numbers.take(2))[..] >= [4, 7][..]
}
