//! An issuer's published keys: cached, followed through rotation, and fetched at a bounded rate.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use ambit_core::{Error, ErrorCode, Reason};
use ambit_engine::{BoxError, Health};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::{
    Algorithm, DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

const KEYS_UNAVAILABLE: Reason = Reason::new(ErrorCode::NotReady, "signing_keys_unavailable");
const FETCH_TIME: Duration = Duration::from_secs(5);
const CHECK_TIME: Duration = Duration::from_secs(1);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
/// How long keys outlive their refresh while the issuer is down.
const MAX_STALENESS: Duration = Duration::from_secs(24 * 60 * 60);
/// One every five seconds, and two at once, so that a rotation just after a fetch is followed too.
const FETCHES: Quota =
    Quota::per_minute(NonZeroU32::new(12).unwrap()).allow_burst(NonZeroU32::new(2).unwrap());

pub(super) struct Jwks {
    url: Url,
    refresh: Duration,
    cache: Mutex<Cache>,
    /// Held during a fetch.
    fetches: Arc<tokio::sync::Mutex<DefaultDirectRateLimiter>>,
}

#[derive(Default)]
struct Cache {
    keys: Vec<(Option<String>, Arc<DecodingKey>)>,
    fetched: Option<Instant>,
    attempts: u64,
    last_fetch_failed: bool,
}

impl Jwks {
    pub(super) fn new(url: Url, refresh: Duration) -> Self {
        Self { url, refresh, cache: Mutex::default(), fetches: Arc::new(RateLimiter::direct(FETCHES).into()) }
    }

    pub(super) fn has_settings_of(&self, other: &Self) -> bool {
        self.url == other.url && self.refresh == other.refresh
    }

    pub(super) async fn key(
        self: &Arc<Self>,
        id: Option<&str>,
        algorithm: Algorithm,
    ) -> Result<Option<Arc<DecodingKey>>, Error> {
        let cached = |max_age| self.cached(id, algorithm, max_age);
        // A key that is merely due does not wait for someone else's fetch.
        let may_be_stale = self.fetches.try_lock().is_err();
        if let Some(key) = cached(self.refresh + if may_be_stale { MAX_STALENESS } else { Duration::ZERO }) {
            return Ok(Some(key));
        }
        self.renew().await;
        match cached(self.refresh + MAX_STALENESS) {
            None if self.cache.lock().last_fetch_failed => {
                Err(Error::new(KEYS_UNAVAILABLE, "Tokens cannot be checked at present. Try again shortly."))
            }
            key => Ok(key),
        }
    }

    /// Fetches if the rate allows it, unless a fetch ends meanwhile. The fetch is a task of its own, so that a
    /// client who leaves does not waste it.
    pub(super) async fn renew(self: &Arc<Self>) {
        let seen = self.cache.lock().attempts;
        let fetches = self.fetches.clone().lock_owned().await;
        if self.cache.lock().attempts == seen && fetches.check().is_ok() {
            let keys = self.clone();
            // If it panics, the cache stays as it was.
            let _ = tokio::spawn(async move { (keys.update().await, fetches) }).await;
        }
    }

    /// Asking keeps the keys fresh, so a wrong URL shows before the first token comes.
    pub(super) async fn health(self: Arc<Self>) -> Health {
        let is_sound = || {
            let cache = self.cache.lock();
            !cache.last_fetch_failed && !cache.keys.is_empty()
        };
        if !is_sound() || self.cache.lock().fetched.is_none_or(|at| at.elapsed() >= self.refresh) {
            let _ = tokio::time::timeout(CHECK_TIME, self.renew()).await;
        }
        if is_sound() { Health::Ready } else { Health::Degraded }
    }

    /// A token that names no key can only mean the one key of its kind.
    fn cached(&self, id: Option<&str>, algorithm: Algorithm, max_age: Duration) -> Option<Arc<DecodingKey>> {
        let cache = self.cache.lock();
        cache.fetched.filter(|at| at.elapsed() < max_age)?;
        let fitting = cache.keys.iter().filter(|(_, key)| key.family() == algorithm.family());
        let mut named = fitting.filter(|(own, _)| id.is_none() || own.as_deref() == id);
        named.next().filter(|_| id.is_some() || named.next().is_none()).map(|(_, key)| key.clone())
    }

    async fn update(&self) {
        let fetched = self.fetch().await;
        let mut cache = self.cache.lock();
        (cache.attempts, cache.last_fetch_failed) = (cache.attempts + 1, fetched.is_err());
        match fetched {
            Ok(keys) => (cache.keys, cache.fetched) = (keys, Some(Instant::now())),
            Err(cause) => tracing::warn!(url = %self.url, ?cause, "the issuer's keys could not be fetched"),
        }
    }

    /// Keys of a kind that is unknown here are passed over, and do not spoil the rest.
    async fn fetch(&self) -> Result<Vec<(Option<String>, Arc<DecodingKey>)>, BoxError> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }

        let client = reqwest::Client::builder()
            .user_agent(ambit_core::USER_AGENT)
            .timeout(FETCH_TIME)
            .redirect(reqwest::redirect::Policy::none());
        let client = if self.url.scheme() == "http" { client.no_proxy() } else { client };
        let mut response = client.build()?.get(self.url.clone()).send().await?.error_for_status()?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() > MAX_DOCUMENT_BYTES {
                return Err(format!("it exceeds {MAX_DOCUMENT_BYTES} bytes").into());
            }
        }
        let keys = serde_json::from_slice::<Document>(&body)?
            .keys
            .into_iter()
            .filter_map(|key| Jwk::deserialize(key).ok());
        let signing =
            keys.filter(|key| matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature)));
        Ok(signing
            .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?.into())))
            .collect())
    }
}
