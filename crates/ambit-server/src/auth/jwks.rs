//! Fetches and caches an issuer's public keys (JWKS), and follows their rotation at a limited rate.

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

use crate::http_client::read_json;

const KEYS_UNAVAILABLE: Reason = Reason::new(ErrorCode::NotReady, "signing_keys_unavailable");
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
/// How long cached keys stay usable past their refresh time, while the issuer is down.
const MAX_STALENESS: Duration = Duration::from_secs(24 * 60 * 60);
/// One every five seconds, and two at once, so that a rotation just after a fetch is followed too.
const FETCH_QUOTA: Quota =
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
        Self {
            url,
            refresh,
            cache: Mutex::default(),
            fetches: Arc::new(RateLimiter::direct(FETCH_QUOTA).into()),
        }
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
        // While another request is fetching, a stale key is used without waiting.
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

    /// Fetches the keys, unless the rate limit forbids it or another fetch has just ended. The fetch runs in its own
    /// task, so that a client's disconnect does not cancel it.
    pub(super) async fn renew(self: &Arc<Self>) {
        let seen = self.cache.lock().attempts;
        let fetches = self.fetches.clone().lock_owned().await;
        if self.cache.lock().attempts == seen && fetches.check().is_ok() {
            let keys = self.clone();
            // If it panics, the cache stays as it was.
            let _ = tokio::spawn(async move { (keys.update().await, fetches) }).await;
        }
    }

    /// The health check also refreshes the keys, so that a wrong URL shows before the first token arrives.
    pub(super) async fn health(self: Arc<Self>) -> Health {
        let is_healthy = || {
            let cache = self.cache.lock();
            !cache.last_fetch_failed && !cache.keys.is_empty()
        };
        if !is_healthy() || self.cache.lock().fetched.is_none_or(|at| at.elapsed() >= self.refresh) {
            let _ = tokio::time::timeout(HEALTH_CHECK_TIMEOUT, self.renew()).await;
        }
        if is_healthy() { Health::Ready } else { Health::Degraded }
    }

    /// A token without a `kid` matches only if there is exactly one key for its algorithm.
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
        cache.attempts += 1;
        cache.last_fetch_failed = fetched.is_err();
        match fetched {
            Ok(keys) => {
                cache.keys = keys;
                cache.fetched = Some(Instant::now());
            }
            Err(cause) => tracing::warn!(url = %self.url, ?cause, "the issuer's keys could not be fetched"),
        }
    }

    /// Keys of an unsupported type are skipped.
    async fn fetch(&self) -> Result<Vec<(Option<String>, Arc<DecodingKey>)>, BoxError> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }

        let client = reqwest::Client::builder()
            .user_agent(ambit_core::USER_AGENT)
            .timeout(FETCH_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let client = if self.url.scheme() == "http" { client.no_proxy() } else { client };
        let response = client.build()?.get(self.url.clone()).send().await?.error_for_status()?;
        let too_large = format!("it exceeds {MAX_DOCUMENT_BYTES} bytes");
        let document: Document = read_json(response, MAX_DOCUMENT_BYTES, &too_large).await?;
        let keys = document.keys.into_iter().filter_map(|key| Jwk::deserialize(key).ok());
        let signing =
            keys.filter(|key| matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature)));
        Ok(signing
            .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?.into())))
            .collect())
    }
}
