//! A model behind HTTP. Each provider has a wire format, and all else is shared.

mod address;
mod anthropic;
mod fault;
mod gemini;
mod heard;
mod ollama;
mod openai;
mod receive;
mod responses;
mod schema;
mod sigv4;
mod token;

use std::{num::NonZeroU32, sync::OnceLock, time::Duration};

use ambit_core::{Error, KeyPath, Problem, USER_AGENT, is_loopback, portable::items, run::Finish};
use ambit_engine::{Message, Model, ModelCard, Prompt, Reply, ToolCall};
use async_trait::async_trait;
use reqwest::{
    Client, ClientBuilder,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use self::{fault::Fault, heard::Heard, token::Tokens};
use crate::{ModelSpec, spec::Provider};

const DEFAULT_TIMEOUT_MS: u32 = 120_000;
const DEFAULT_RETRIES: u8 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// A provider that asks for a longer one is not tried again.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_TOOL_NAME_CHARACTERS: usize = 64;
/// Of one reply that a provider gives in parts.
const MAX_CONTINUATIONS: usize = 16;

/// One provider's format.
trait Wire: Send + Sync {
    /// Its own server. The path is the prefix of its API on any other too.
    fn home(&self) -> &'static str;

    /// The segments that follow that prefix, and the query.
    fn route(&self, spec: &ModelSpec) -> (Vec<String>, Option<&'static str>);

    /// `key` is an API key. A token is always sent as a bearer's.
    fn headers(&self, spec: &ModelSpec, key: Option<&str>) -> Vec<(&'static str, String)> {
        // There, a bearer's token must be one of Entra's, which has dots.
        let is_azures = |key: &str| spec.is_azure_deployment() && !key.contains('.');
        Vec::from_iter(key.map(|key| if is_azures(key) { ("api-key", key.into()) } else { bearer(key) }))
    }

    /// Members that are null are left out.
    fn body(&self, spec: &ModelSpec, prompt: Prompt<'_>) -> Value;

    /// Takes in one event of a stream, or a whole reply.
    fn hear(&self, chunk: &Value, heard: &mut Heard<'_>) -> Result<(), Fault>;

    /// Changes the request as a rejection demands, and says whether that is worth sending.
    fn amend(&self, _body: &mut Value, _complaint: &str) -> bool {
        false
    }
}

pub(crate) struct Remote {
    spec: ModelSpec,
    wire: &'static dyn Wire,
    url: Url,
    tokens: Option<Tokens>,
    /// Made on first use, because loading root certificates would slow every start.
    client: OnceLock<Client>,
}

impl Remote {
    pub(crate) fn new(provider: Provider, spec: &ModelSpec) -> Option<Self> {
        let wire: &dyn Wire = match provider {
            Provider::Openai if spec.uses_responses() => &responses::Responses,
            Provider::Openai => &openai::OpenAi,
            Provider::Anthropic => &anthropic::Anthropic,
            Provider::Gemini => &gemini::Gemini,
            Provider::Ollama => &ollama::Ollama,
            Provider::Script => return None,
        };
        let (segments, query) = wire.route(spec);
        let mut url = spec.endpoint(&Url::parse(wire.home()).ok()?, &segments)?;
        let query = Vec::from_iter(url.query().into_iter().chain(query)).join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        let tokens = Tokens::of(spec).and_then(Result::ok);
        Some(Self { spec: spec.clone(), wire, url, tokens, client: OnceLock::new() })
    }

    fn client(&self) -> Result<&Client, Fault> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let silence =
            Duration::from_millis(self.spec.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU32::get).into());
        let client = http_client(&self.url, silence).build()?;
        Ok(self.client.get_or_init(|| client))
    }

    fn headers(&self, token: Option<&SecretString>, body: &str) -> Result<HeaderMap, Fault> {
        let mut own = self.wire.headers(&self.spec, self.spec.key());
        own.push(("content-type", "application/json".into()));
        own.extend(token.map(|token| bearer(token.expose_secret())));
        let service = if self.spec.is_on_bedrock_mantle() { "bedrock-mantle" } else { "bedrock" };
        own.extend(self.spec.aws.iter().flat_map(|aws| sigv4::headers(aws, service, &self.url, body)));
        let operators = self.spec.headers.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
        let mut headers = HeaderMap::new();
        for (name, value) in own.iter().map(|(name, value)| (*name, value.as_str())).chain(operators) {
            let (name, value) = header(name, value)
                .ok_or_else(|| Fault::Rejected(format!("the header {name} is not ASCII")))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    async fn attempt(&self, body: &Value, prompt: Prompt<'_>) -> Result<Reply, Fault> {
        let (mut heard, mut text) = (Heard::new(prompt), body.to_string());
        for _ in 0..=MAX_CONTINUATIONS {
            self.exchange(text, &mut heard).await?;
            let Some((member, token)) = heard.take_continuation() else { return heard.into_reply() };
            let mut continued = body.clone();
            continued[member] = token;
            text = continued.to_string();
        }
        heard.end(Finish::Length);
        heard.into_reply()
    }

    async fn exchange(&self, body: String, heard: &mut Heard<'_>) -> Result<(), Fault> {
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.get().await?),
            None => None,
        };
        let request = self.client()?.post(self.url.clone()).headers(self.headers(token.as_ref(), &body)?);
        let response = request.body(body).send().await?;
        if let Some(tokens) = self.tokens.as_ref().filter(|_| response.status() == 401) {
            tokens.forget().await;
        }
        let received = receive::chunks(response, |chunk| self.wire.hear(chunk, heard)).await;
        received.map_err(|fault| fault.without(token.iter().map(ExposeSecret::expose_secret)))
    }

    /// A complaint may repeat any of these.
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

/// What only the code that sends a request can tell about the settings.
pub(crate) fn mistakes(spec: &ModelSpec, at: &KeyPath) -> Vec<Problem> {
    let odd = spec.headers.iter().filter(|(name, value)| header(name, value.expose_secret()).is_none());
    let odd = odd.map(|(name, _)| {
        at.join("headers").join(name.as_str()).error("a header's name and value are plain ASCII, on one line")
    });
    odd.chain(Tokens::of(spec).and_then(Result::err).map(|why| at.join("google").error(why))).collect()
}

/// A redirect is not followed, because it would take the credentials along.
fn http_client(url: &Url, silence: Duration) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(USER_AGENT)
        .redirect(Policy::none())
        .connect_timeout(silence)
        .read_timeout(silence);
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

/// The time goes with the person's last message, behind all that a provider may have cached.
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
impl Model for Remote {
    fn card(&self) -> ModelCard {
        self.spec.card()
    }

    async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let (messages, mut timed) = (with_time(prompt), prompt);
        timed.messages = &messages;
        let mut body = without_nulls(self.wire.body(&self.spec, timed));
        let (mut retries, mut backoff) = (self.spec.max_retries.unwrap_or(DEFAULT_RETRIES), FIRST_PAUSE);
        loop {
            let fault = match self.attempt(&body, prompt).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if let Fault::Rejected(complaint) = &fault
                && self.wire.amend(&mut body, complaint)
            {
                continue;
            }
            let pause = fault.pause(backoff.mul_f64(rand::random_range(0.75..1.25)));
            let error = fault.without(self.secrets()).into_error();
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
