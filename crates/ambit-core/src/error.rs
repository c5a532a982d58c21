//! The error type that callers see, over every protocol.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{json_size::json_size, names::RequestId, text::abridged};

const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_DETAILS_BYTES: usize = 4096;

/// The kind of an error. It fixes the HTTP status, and whether trying again can help.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The request is malformed, or names something that cannot be used.
    BadRequest,
    /// The credential is missing or was not accepted.
    Unauthorized,
    /// The caller may not do this.
    Forbidden,
    /// There is no such thing, as far as this caller can see.
    NotFound,
    /// The request contradicts the present state.
    Conflict,
    /// A size, budget or quota was exceeded.
    LimitExceeded,
    /// The caller has sent too many requests.
    RateLimited,
    /// A fault in Ambit or in a tool.
    InternalError,
    /// A system behind a tool failed.
    UpstreamError,
    /// Ambit cannot take work at present.
    NotReady,
    /// Too much work is already waiting.
    Busy,
    /// The work did not finish in time.
    Timeout,
}

impl ErrorCode {
    #[doc(hidden)]
    pub const ALL: &[Self] = &[
        Self::BadRequest,
        Self::Unauthorized,
        Self::Forbidden,
        Self::NotFound,
        Self::Conflict,
        Self::LimitExceeded,
        Self::RateLimited,
        Self::InternalError,
        Self::UpstreamError,
        Self::NotReady,
        Self::Busy,
        Self::Timeout,
    ];

    /// The status of an HTTP reply with this code.
    pub fn http_status(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::LimitExceeded => 413,
            Self::RateLimited => 429,
            Self::InternalError => 500,
            Self::UpstreamError => 502,
            Self::NotReady | Self::Busy => 503,
            Self::Timeout => 504,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::RateLimited | Self::UpstreamError | Self::NotReady | Self::Busy | Self::Timeout)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A code, and a stable word for the cause that programs can match on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    code: ErrorCode,
    #[serde(rename = "reason")]
    name: Cow<'static, str>,
}

macro_rules! reasons {
    ($($constant:ident = $code:ident $name:literal;)*) => {$(
        #[doc = concat!("`", $name, "`, with the code [`ErrorCode::", stringify!($code), "`].")]
        pub const $constant: Self = Self::new(ErrorCode::$code, $name);
    )*};
}

impl Reason {
    reasons! {
        INVALID_ARGUMENTS = BadRequest "invalid_arguments";
        POLICY_DENIED = Forbidden "policy_denied";
        SCOPE_MISSING = Forbidden "scope_missing";
        TENANT_REQUIRED = Forbidden "tenant_required";
        UNKNOWN_TOOL = NotFound "unknown_tool";
        UNKNOWN_RUN = NotFound "unknown_run";
        OUTCOME_UNKNOWN = Conflict "outcome_unknown";
        STALE_PREVIEW = Conflict "stale_preview";
        REGISTRATION_CHANGED = Conflict "registration_changed";
        ARGUMENTS_TOO_LARGE = LimitExceeded "arguments_too_large";
        BUDGET_EXHAUSTED = LimitExceeded "budget_exhausted";
        INTERNAL = InternalError "internal_error";
        INVALID_OUTPUT = InternalError "invalid_output";
        JOURNAL_UNAVAILABLE = NotReady "journal_unavailable";
        TIMEOUT = Timeout "timeout";
        CANCELLED = Timeout "cancelled";
    }

    /// A reason of your own, in snake_case.
    pub const fn new(code: ErrorCode, name: &'static str) -> Self {
        Self { code, name: Cow::Borrowed(name) }
    }

    /// The kind of error.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The word that callers see as `reason`.
    pub fn as_str(&self) -> &str {
        &self.name
    }
}

/// A refusal or failure. Its message and details are bounded and go to the caller; its cause never does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    #[serde(flatten)]
    reason: Reason,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    details: Option<Box<Value>>,
    #[serde(skip)]
    cause: Option<Arc<str>>,
}

impl Error {
    /// An error whose message says what to do next. The message is cut at 1 KiB.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let message = abridged(message.as_ref(), MAX_MESSAGE_BYTES).into_owned();
        Self { reason, message, details: None, cause: None }
    }

    /// Arguments that the caller can correct.
    pub fn invalid_arguments(message: impl AsRef<str>) -> Self {
        Self::new(Reason::INVALID_ARGUMENTS, message)
    }

    /// A fault that the caller cannot correct. Only the log learns the cause.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Reason::INTERNAL, "Something went wrong. The operator's log has the cause.")
            .with_cause(cause)
    }

    /// Adds facts for programs to read. More than 4 KiB becomes `{"truncated": true}`.
    pub fn with_details(self, details: Value) -> Self {
        let fits = json_size(&details) <= MAX_DETAILS_BYTES;
        Self { details: Some(Box::new(if fits { details } else { json!({ "truncated": true }) })), ..self }
    }

    /// Adds what the operator needs and the caller must not see. It goes to the log alone.
    pub fn with_cause(self, cause: impl fmt::Display) -> Self {
        Self { cause: Some(abridged(&cause.to_string(), MAX_MESSAGE_BYTES).into()), ..self }
    }

    /// The kind of error.
    pub fn code(&self) -> ErrorCode {
        self.reason.code
    }

    /// Why it happened, for programs.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// Why it happened and what to do next, for people and models.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The message without the sentences that tell a model what to do next.
    #[doc(hidden)]
    pub fn message_for_people(&self) -> String {
        const ADVICE: [&str; 6] = [
            "Do not repeat",
            "Look it up",
            "Propose it",
            "Read it, and propose",
            "Ask for less",
            "Ask differently",
        ];
        let sentences = self.message.split_inclusive(". ");
        let kept = String::from_iter(
            sentences.filter(|sentence| !ADVICE.iter().any(|start| sentence.starts_with(start))),
        );
        kept.trim_end().into()
    }

    /// What [`Self::with_details`] added.
    pub fn details(&self) -> Option<&Value> {
        self.details.as_deref()
    }

    /// What [`Self::with_cause`] added.
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason.name, self.message)
    }
}

impl std::error::Error for Error {}

/// An error as it is sent: the inner object of the envelope, and a failed run's `error`.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorBody {
    #[serde(flatten)]
    pub error: Error,
    retryable: bool,
    pub request_id: RequestId,
}

impl ErrorBody {
    pub fn new(error: Error, request_id: RequestId) -> Self {
        Self { retryable: error.code().is_retryable(), error, request_id }
    }
}

/// The body of every error reply.
#[derive(Debug, Clone, Serialize)]
pub struct ErrorEnvelope {
    pub error: ErrorBody,
}

impl ErrorEnvelope {
    pub fn new(error: Error, request_id: RequestId) -> Self {
        Self { error: ErrorBody::new(error, request_id) }
    }
}
