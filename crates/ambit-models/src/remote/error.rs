//! Classifies a failed model request, and decides whether to retry it.

use std::{error::Error as _, iter, time::Duration};

use ambit_core::{Error, ErrorCode, Reason, portable::items};
use jiff::{Timestamp, fmt::rfc2822};
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

/// Phrases that mean the context is full. No provider has a status code for that.
const OVERFLOW_WORDS: [&str; 7] = [
    "context_length_exceeded",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input token count",
];

/// Error codes within a stream that a retry would get again.
const PERMANENT_CODES: [&str; 6] = [
    "insufficient_quota",
    "invalid_prompt",
    "invalid_request",
    "data_residency_mismatch",
    "bio_policy",
    "policy_violation",
];
const SHORTEST_SECRET: usize = 4;

/// The strings go to the log only, never to the caller.
#[derive(Clone)]
pub(super) enum RequestError {
    Unavailable { cause: String, retry_after: Option<Duration> },
    RateLimited { cause: String, retry_after: Option<Duration> },
    Rejected(String),
    Overflow(String),
    Timeout,
    Interrupted,
    Malformed(String),
    TooLarge,
}

impl RequestError {
    pub(super) fn of_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let parsed = body.parse().unwrap_or_else(|_| Value::from(body));
        let error = parsed.get("error").unwrap_or(&parsed);
        let cause = format!("{status}: {}", message(error));
        let retry_after = retry_after(headers).or_else(|| gemini_retry_delay(error));
        match status.as_u16() {
            429 if !body.contains("insufficient_quota") => Self::RateLimited { cause, retry_after },
            status if status == 413 || (status != 429 && is_overflow(body)) => Self::Overflow(cause),
            408 | 409 | 500.. => Self::Unavailable { cause, retry_after },
            _ => Self::Rejected(cause),
        }
    }

    /// An error that comes in the middle of a reply.
    pub(super) fn in_stream(error: &Value) -> Self {
        let cause = message(error);
        let code = error["code"].as_str().unwrap_or_default();
        if is_overflow(&error.to_string()) {
            Self::Overflow(cause)
        } else if PERMANENT_CODES.iter().any(|lasting| code.contains(lasting)) {
            Self::Rejected(cause)
        } else {
            Self::Unavailable { cause, retry_after: None }
        }
    }

    /// Marks the error as coming from the token server, not the model's.
    pub(super) fn at_token_server(mut self) -> Self {
        self.cause().into_iter().for_each(|cause| cause.insert_str(0, "signing in: "));
        self
    }

    /// Masks secrets, because a provider's error message may repeat one.
    pub(super) fn masking<'a>(mut self, secrets: impl Iterator<Item = &'a str>) -> Self {
        if let Some(cause) = self.cause() {
            secrets
                .filter(|secret| secret.len() >= SHORTEST_SECRET)
                .for_each(|secret| *cause = cause.replace(secret, "[redacted]"));
        }
        self
    }

    fn cause(&mut self) -> Option<&mut String> {
        match self {
            Self::Unavailable { cause, .. }
            | Self::RateLimited { cause, .. }
            | Self::Rejected(cause)
            | Self::Overflow(cause)
            | Self::Malformed(cause) => Some(cause),
            Self::Timeout | Self::Interrupted | Self::TooLarge => None,
        }
    }

    /// How long to wait before another attempt. `None` if it would fail the same way.
    pub(super) fn retry_delay(&self, backoff: Duration) -> Option<Duration> {
        match self {
            Self::Unavailable { retry_after, .. } | Self::RateLimited { retry_after, .. } => {
                Some(retry_after.unwrap_or(backoff))
            }
            Self::Timeout | Self::Interrupted | Self::Malformed(_) => Some(backoff),
            Self::Rejected(_) | Self::Overflow(_) | Self::TooLarge => None,
        }
    }

    pub(super) fn into_error(self) -> Error {
        use ErrorCode::{InternalError, LimitExceeded, RateLimited, Timeout, UpstreamError};
        let (code, reason, message, cause) = match self {
            Self::Unavailable { cause, .. } => (
                UpstreamError,
                "model_unavailable",
                "The model cannot be reached. Try again later.",
                Some(cause),
            ),
            Self::RateLimited { cause, .. } => (
                RateLimited,
                "model_rate_limited",
                "The model's provider is limiting requests. Try again later.",
                Some(cause),
            ),
            Self::Rejected(cause) if cause.contains("temperature") => (
                InternalError,
                "model_rejected",
                "The model does not accept this `temperature`. The operator must remove it from the model's settings.",
                Some(cause),
            ),
            Self::Rejected(cause) => (
                InternalError,
                "model_rejected",
                "The model's provider rejected the request. The operator's log says why.",
                Some(cause),
            ),
            Self::Overflow(cause) => (
                LimitExceeded,
                "context_overflow",
                "The run no longer fits the model's context. Ask for less.",
                Some(cause),
            ),
            Self::Timeout => {
                (Timeout, "model_timeout", "The model was silent for too long. Try again later.", None)
            }
            Self::Interrupted => {
                (UpstreamError, "model_stream_cut", "The model's reply broke off. Try again.", None)
            }
            Self::Malformed(cause) => (
                UpstreamError,
                "model_reply_malformed",
                "The model's reply cannot be read. Try again, or tell the operator.",
                Some(cause),
            ),
            Self::TooLarge => {
                (LimitExceeded, "model_reply_too_large", "The model's reply did not end. Ask for less.", None)
            }
        };
        cause.into_iter().fold(Error::new(Reason::new(code, reason), message), Error::with_cause)
    }
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Timeout;
        }
        if error.is_body() || error.is_decode() {
            return Self::Interrupted;
        }
        let causes = iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string);
        let server = error.url().map(|url| url.origin().ascii_serialization());
        Self::Unavailable {
            cause: Vec::from_iter(server.into_iter().chain(causes)).join(": "),
            retry_after: None,
        }
    }
}

fn is_overflow(error_text: &str) -> bool {
    let error_text = error_text.to_lowercase();
    OVERFLOW_WORDS.iter().any(|words| error_text.contains(words))
}

fn message(error: &Value) -> String {
    error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into)
}

/// `Retry-After` is either seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    let seconds = text.parse().ok().or_else(|| {
        let date = rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some((date.as_millisecond() - Timestamp::now().as_millisecond()).max(0) as f64 / 1000.0)
    });
    Duration::try_from_secs_f64(seconds?).ok()
}

/// Gemini sends no `Retry-After`. It puts a delay such as `1.5s` in the error's details.
fn gemini_retry_delay(error: &Value) -> Option<Duration> {
    let delay = items(&error["details"]).iter().find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}
