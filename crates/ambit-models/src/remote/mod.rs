//! Models that are reached over HTTP. Each provider has its own wire format, and shares everything else.

mod address;
mod anthropic;
mod error;
mod gemini;
mod ollama;
mod openai;
mod partial_reply;
mod receive;
mod responses;
mod schema;
mod sigv4;
mod tables;
mod token;

use std::{num::NonZeroU32, sync::OnceLock, time::Duration};

use ambit_core::{Error, KeyPath, Problem, USER_AGENT, is_loopback, portable::items, run::Finish};
use ambit_engine::{Message, Model, ModelCard, Prompt, Reply, ToolCall};
use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use reqwest::{
    Client, ClientBuilder,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use self::{error::RequestError, partial_reply::PartialReply, token::TokenSource};
use crate::spec::{ModelSpec, Provider};

const DEFAULT_TIMEOUT_MS: u32 = 120_000;
const DEFAULT_RETRIES: u8 = 3;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// A request is not retried if the provider asks for a longer wait than this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_TOOL_NAME_CHARACTERS: usize = 64;
/// How many further requests may fetch the rest of one reply.
const MAX_CONTINUATIONS: usize = 16;

/// How one provider's requests are written and its responses are read.
trait WireFormat: Send + Sync {
    /// The provider's own server. The path is also the API's prefix on other servers.
    fn default_url(&self) -> &'static str;

    /// The path segments after that prefix, and the query.
    fn route(&self, spec: &ModelSpec) -> (Vec<String>, Option<&'static str>);

    /// The headers that carry an API key. An access token is always sent as a bearer token instead.
    fn headers(&self, spec: &ModelSpec, key: Option<&str>) -> Vec<(&'static str, String)> {
        // An Azure deployment accepts only Entra tokens as bearer tokens. Those contain dots, and API keys do not.
        let is_azure_key = |key: &str| spec.is_azure_deployment() && !key.contains('.');
        Vec::from_iter(key.map(|key| if is_azure_key(key) { ("api-key", key.into()) } else { bearer(key) }))
    }

    /// The request body. Top-level nulls are removed before it is sent.
    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value;

    /// Reads one event of a stream, or a whole response.
    fn read_chunk(&self, chunk: &Value, partial: &mut PartialReply<'_>) -> Result<(), RequestError>;

    /// Repairs a request that the provider has rejected. Returns whether to send it again.
    fn amend(&self, _body: &mut Value, _complaint: &str) -> bool {
        false
    }
}

pub(crate) struct RemoteModel {
    spec: ModelSpec,
    format: &'static dyn WireFormat,
    url: Url,
    tokens: Option<TokenSource>,
    /// Built on first use, because loading root certificates would slow every start.
    client: OnceLock<Client>,
}

impl RemoteModel {
    pub(crate) fn new(provider: Provider, spec: &ModelSpec) -> Option<Self> {
        let format: &dyn WireFormat = match provider {
            Provider::Openai if spec.uses_responses() => &responses::Responses,
            Provider::Openai => &openai::OpenAi,
            Provider::Anthropic => &anthropic::Anthropic,
            Provider::Gemini => &gemini::Gemini,
            Provider::Ollama => &ollama::Ollama,
            Provider::Script => return None,
        };
        let (segments, query) = format.route(spec);
        let mut url = spec.endpoint(&Url::parse(format.default_url()).ok()?, &segments)?;
        let query = Vec::from_iter(url.query().into_iter().chain(query)).join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        let tokens = TokenSource::of(spec).and_then(Result::ok);
        Some(Self { spec: spec.clone(), format, url, tokens, client: OnceLock::new() })
    }

    fn client(&self) -> Result<&Client, RequestError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let idle_timeout =
            Duration::from_millis(self.spec.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU32::get).into());
        let client = http_client(&self.url, idle_timeout).build()?;
        Ok(self.client.get_or_init(|| client))
    }

    fn headers(&self, token: Option<&SecretString>, body: &str) -> Result<HeaderMap, RequestError> {
        let mut own = self.format.headers(&self.spec, self.spec.key());
        own.push(("content-type", "application/json".into()));
        own.extend(token.map(|token| bearer(token.expose_secret())));
        let service = if self.spec.is_on_bedrock_mantle() { "bedrock-mantle" } else { "bedrock" };
        own.extend(self.spec.aws.iter().flat_map(|aws| sigv4::headers(aws, service, &self.url, body)));
        let operators = self.spec.headers.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
        let mut headers = HeaderMap::new();
        for (name, value) in own.iter().map(|(name, value)| (*name, value.as_str())).chain(operators) {
            let (name, value) = header(name, value)
                .ok_or_else(|| RequestError::Rejected(format!("the header {name} is not ASCII")))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    async fn attempt(&self, body: &Value, prompt: Prompt<'_>) -> Result<Reply, RequestError> {
        let mut partial = PartialReply::new(prompt);
        let mut text = body.to_string();
        for _ in 0..=MAX_CONTINUATIONS {
            self.exchange(text, &mut partial).await?;
            let Some((member, token)) = partial.take_continuation() else { return partial.into_reply() };
            let mut continued = body.clone();
            continued[member] = token;
            text = continued.to_string();
        }
        partial.end(Finish::Length);
        partial.into_reply()
    }

    async fn exchange(&self, body: String, partial: &mut PartialReply<'_>) -> Result<(), RequestError> {
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.get().await?),
            None => None,
        };
        let request = self.client()?.post(self.url.clone()).headers(self.headers(token.as_ref(), &body)?);
        let response = request.body(body).send().await?;
        if let Some(tokens) = self.tokens.as_ref().filter(|_| response.status() == 401) {
            tokens.invalidate().await;
        }
        let received = receive::chunks(response, |chunk| self.format.read_chunk(chunk, partial)).await;
        received.map_err(|failure| failure.masking(token.iter().map(ExposeSecret::expose_secret)))
    }

    /// The secrets to mask in a provider's error messages.
    fn secrets(&self) -> impl Iterator<Item = &str> {
        let ModelSpec { headers, oauth, aws, .. } = &self.spec;
        let client_secret = oauth.iter().map(|oauth| &oauth.client_secret);
        let secrets =
            headers.values().chain(client_secret).chain(aws.iter().flat_map(|aws| &aws.session_token));
        // A header's secret may follow a word such as `Bearer`.
        secrets
            .filter_map(|secret| secret.expose_secret().split_whitespace().next_back())
            .chain(self.spec.key())
    }
}

/// Checks the headers and Google credentials. This needs libraries that only the `providers` feature has.
pub(crate) fn problems(spec: &ModelSpec, at: &KeyPath) -> Vec<Problem> {
    let odd = spec.headers.iter().filter(|(name, value)| header(name, value.expose_secret()).is_none());
    let odd = odd.map(|(name, _)| {
        at.join("headers").join(name.as_str()).error("a header's name and value are plain ASCII, on one line")
    });
    odd.chain(TokenSource::of(spec).and_then(Result::err).map(|why| at.join("google").error(why))).collect()
}

/// Redirects are not followed, because they would carry the credentials to another server.
fn http_client(url: &Url, idle_timeout: Duration) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .redirect(Policy::none())
        .connect_timeout(idle_timeout)
        .read_timeout(idle_timeout);
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_str(value.trim()).ok()?;
    value.set_sensitive(true);
    Some((name.parse().ok()?, value))
}

fn bearer(token: &str) -> (&'static str, String) {
    ("authorization", format!("Bearer {token}"))
}

/// Appends the time to the user's last message. In the system prompt, it would defeat prompt caching.
fn with_time(prompt: Prompt<'_>) -> Vec<Message> {
    let mut messages = prompt.messages.to_vec();
    if let Some(Message::User(text)) =
        messages.iter_mut().rfind(|message| matches!(message, Message::User(_)))
    {
        *text = format!("{text}\n\n[Sent at {}.]", prompt.time);
    }
    messages
}

#[async_trait]
impl Model for RemoteModel {
    fn card(&self) -> ModelCard {
        self.spec.card()
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let mut messages = with_time(prompt);
        tables::shorten_results(&mut messages);
        let mut timed = prompt;
        timed.messages = &messages;
        let body = Mutex::new(without_nulls(self.format.body(&self.spec, timed)));
        let attempt = || async {
            let mut body = body.lock().await;
            loop {
                match self.attempt(&body, prompt).await {
                    // An amended request is sent at once, and does not count as a retry.
                    Err(RequestError::Rejected(error_text)) if self.format.amend(&mut body, &error_text) => {}
                    outcome => return outcome.map_err(|failure| failure.masking(self.secrets())),
                }
            }
        };
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_RETRY_DELAY)
            .with_max_delay(MAX_BACKOFF)
            .with_max_times(self.spec.max_retries.unwrap_or(DEFAULT_RETRIES).into());
        attempt
            .retry(backoff)
            .adjust(|failure, delay| {
                let jittered = delay?.mul_f64(rand::random_range(0.75..1.25));
                failure.retry_delay(jittered).filter(|delay| *delay <= MAX_RETRY_AFTER)
            })
            .notify(|failure, _| {
                let error = failure.clone().into_error();
                tracing::info!(
                    reason = error.reason().as_str(),
                    cause = error.cause(),
                    "the model is tried again"
                );
                prompt.restart_stream();
            })
            .await
            .map_err(RequestError::into_error)
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// `None` for no items, because providers refuse an empty list of tools.
fn non_empty(items: impl Iterator<Item = Value>) -> Option<Vec<Value>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// Providers validate the history too, so a tool name that the model invented must be made valid before it is sent
/// back.
fn sanitized_name(name: &str) -> String {
    let legal = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    let start = (!name.starts_with(|first: char| first.is_ascii_alphabetic())).then_some('_');
    start.into_iter().chain(legal).take(MAX_TOOL_NAME_CHARACTERS).collect()
}

/// Providers require arguments in the history to be an object. The call's result tells the model what was wrong with
/// them.
fn sanitized_arguments(call: &ToolCall) -> Value {
    if call.arguments.is_object() { call.arguments.clone() } else { json!({}) }
}
