//! A model behind HTTP. Each provider has a wire format, and all else is shared.

mod anthropic;
mod fault;
mod gemini;
mod heard;
mod ollama;
mod openai;
mod receive;
mod schema;

use std::{num::NonZeroU32, sync::OnceLock, time::Duration};

use ambit_core::{Error, is_loopback, portable::items};
use ambit_engine::{Model, ModelCard, Prompt, Reply, ToolCall};
use async_trait::async_trait;
use reqwest::{Client, header::HeaderValue, redirect::Policy};
use serde_json::{Value, json};
use url::Url;

use self::{fault::Fault, heard::Heard};
use crate::{ModelSpec, spec::Provider};

const DEFAULT_TIMEOUT_MS: u32 = 120_000;
const DEFAULT_RETRIES: u8 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// A provider that asks for a longer one is not tried again.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_TOOL_NAME_CHARACTERS: usize = 64;

/// One provider's format.
trait Wire: Send + Sync {
    /// Its own server. The path is the prefix of its API on any other too.
    fn home(&self) -> &'static str;

    /// The segments that follow that prefix, and the query.
    fn route(&self, spec: &ModelSpec) -> (Vec<String>, Option<&'static str>);

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    /// Members that are null are left out.
    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value;

    /// Takes in one event of a stream, or a whole reply.
    fn hear(&self, chunk: &Value, heard: &mut Heard<'_>) -> Result<(), Fault>;

    /// Changes the history as a rejection demands, and says whether that is worth sending.
    fn amend(&self, _messages: &mut [Value], _complaint: &str) -> bool {
        false
    }
}

pub(crate) struct Remote {
    spec: ModelSpec,
    wire: &'static dyn Wire,
    url: Url,
    /// Made on first use, because loading root certificates would slow every start.
    client: OnceLock<Client>,
}

impl Remote {
    pub(crate) fn new(provider: Provider, spec: &ModelSpec) -> Option<Self> {
        let wire: &dyn Wire = match provider {
            Provider::Openai => &openai::OpenAi,
            Provider::Anthropic => &anthropic::Anthropic,
            Provider::Gemini => &gemini::Gemini,
            Provider::Ollama => &ollama::Ollama,
            Provider::Script => return None,
        };
        let home = Url::parse(wire.home()).ok()?;
        let mut url = spec.base_url.clone().unwrap_or_else(|| home.clone());
        // OpenAI's imitators put its API under any path. The others' own clients take a URL without the prefix.
        let path = url.path().trim_end_matches('/').to_owned();
        let is_whole = path.ends_with(home.path()) || (provider == Provider::Openai && !path.is_empty());
        url.set_path(&if is_whole { path } else { path + home.path() });
        let (segments, query) = wire.route(spec);
        url.path_segments_mut().ok()?.extend(segments);
        query.inspect(|query| url.set_query(Some(query)));
        Some(Self { spec: spec.clone(), wire, url, client: OnceLock::new() })
    }

    /// A redirect is not followed, because it would take the key along.
    fn client(&self) -> Result<&Client, Fault> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let silence =
            Duration::from_millis(self.spec.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU32::get).into());
        let builder =
            Client::builder().redirect(Policy::none()).connect_timeout(silence).read_timeout(silence);
        let client = if is_loopback(&self.url) { builder.no_proxy() } else { builder }.build()?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn attempt(&self, body: &Value, prompt: Prompt<'_>) -> Result<Reply, Fault> {
        let mut request = self.client()?.post(self.url.clone()).header("content-type", "application/json");
        for (name, value) in self.wire.headers(self.spec.key()) {
            let mut value =
                HeaderValue::from_str(&value).map_err(|_| Fault::Rejected("the key is not ASCII".into()))?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let mut heard = Heard::new(prompt);
        receive::chunks(request.body(body.to_string()).send().await?, |chunk| {
            self.wire.hear(chunk, &mut heard)
        })
        .await?;
        heard.into_reply()
    }
}

#[async_trait]
impl Model for Remote {
    fn card(&self) -> ModelCard {
        self.spec.card()
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let mut body = without_nulls(self.wire.body(&self.spec, prompt));
        let (mut retries, mut backoff) = (self.spec.max_retries.unwrap_or(DEFAULT_RETRIES), FIRST_PAUSE);
        loop {
            let fault = match self.attempt(&body, prompt).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if let (Fault::Rejected(complaint), Some(Value::Array(messages))) =
                (&fault, body.get_mut("messages"))
                && self.wire.amend(messages, complaint)
            {
                continue;
            }
            let pause = fault.pause(backoff.mul_f64(rand::random_range(0.75..1.25)));
            let error = fault.into_error(self.spec.key());
            let Some(pause) = pause.filter(|pause| retries > 0 && *pause <= MAX_PAUSE) else {
                return Err(error);
            };
            tracing::info!(
                reason = error.reason().as_str(),
                cause = error.cause(),
                "the model is tried again"
            );
            prompt.restart_stream();
            tokio::time::sleep(pause).await;
            (retries, backoff) = (retries - 1, MAX_BACKOFF.min(backoff * 2));
        }
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// `None` for no items, because providers refuse an empty list of tools.
fn some(items: impl Iterator<Item = Value>) -> Option<Vec<Value>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// Providers check the history too, so a name that a model made up must be legal when it goes back.
fn legal_name(name: &str) -> String {
    let legal = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    let start = (!name.starts_with(|first: char| first.is_ascii_alphabetic())).then_some('_');
    start.into_iter().chain(legal).take(MAX_TOOL_NAME_CHARACTERS).collect()
}

/// And so must its arguments be an object. The call's result tells the model what was wrong with them.
fn legal_arguments(call: &ToolCall) -> Value {
    if call.arguments.is_object() { call.arguments.clone() } else { json!({}) }
}
