//! Turns an API's response into a bounded result, or into an error that a model can act on.

use std::time::Duration;

use ambit_core::{Error, ErrorCode, Reason, long_numbers, quote_unsafe_integers, text::abridged};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderName, LINK, LOCATION, RETRY_AFTER},
};
use serde_json::{Value, json};
use url::Url;

use crate::{
    egress::{UPSTREAM_UNAVAILABLE, failure},
    secrets::Secrets,
    source::{MAX_RESULT_BYTES, UPSTREAM_REFUSED, text_of},
};

const MAX_EXPLANATION_BYTES: usize = 800;
const MAX_LINK_BYTES: usize = 8 * 1024;

pub(super) struct ApiResponse {
    pub(super) status: StatusCode,
    /// From the `Retry-After` header.
    pub(super) retry_after: Option<Duration>,
    media_type: Option<Mime>,
    /// The next page, from `Link`.
    next: Option<Url>,
    location: Option<Url>,
    /// Decompressed.
    bytes: Vec<u8>,
    is_complete: bool,
}

impl ApiResponse {
    /// Reads the status and headers. [`Self::receive`] reads the body.
    pub(super) fn new(response: &Response) -> Self {
        let header = |name: HeaderName| str::from_utf8(response.headers().get(name)?.as_bytes()).ok();
        let absolute = |target: &str| {
            response.url().join(target).ok().filter(|url| url.as_str().len() <= MAX_LINK_BYTES)
        };
        let mut links =
            response.headers().get_all(LINK).iter().filter_map(|links| str::from_utf8(links.as_bytes()).ok());
        Self {
            next: links.find_map(next_link).and_then(absolute),
            location: header(LOCATION).and_then(absolute),
            status: response.status(),
            retry_after: header(RETRY_AFTER)
                .and_then(|seconds| seconds.parse().ok())
                .map(Duration::from_secs),
            media_type: header(CONTENT_TYPE).and_then(|text| text.parse().ok()),
            bytes: Vec::new(),
            is_complete: false,
        }
    }

    /// Reads the body. Unlike `http_body_util::Limited`, it keeps what arrived before the limit, an error or a
    /// cancellation.
    pub(super) async fn receive(&mut self, mut response: Response) -> Result<(), Error> {
        while let Some(chunk) = response.chunk().await.map_err(failure)? {
            self.bytes.extend_from_slice(&chunk);
            if self.bytes.len() > MAX_RESULT_BYTES {
                self.bytes.truncate(MAX_RESULT_BYTES);
                return Ok(());
            }
        }
        self.is_complete = true;
        Ok(())
    }

    /// The body as JSON if it parses, and otherwise as text. `None` if it is binary.
    fn body(&self, secrets: &Secrets) -> Option<Value> {
        let charset = self
            .media_type
            .as_ref()
            .and_then(|media| Encoding::for_label(media.get_param(mime::CHARSET)?.as_str().as_bytes()));
        let (text, ..) = charset.unwrap_or(UTF_8).decode(&self.bytes);
        let is_text = self.media_type.as_ref().is_some_and(|media| media.type_() == mime::TEXT);
        match serde_json::from_slice(&long_numbers::quote(text.as_bytes())) {
            _ if text.contains('\0') => None,
            _ if text.is_empty() => Some(Value::Null),
            Ok(mut json) if self.is_complete && !is_text && crate::source::is_shallow(&json) => {
                secrets.mask_json(&mut json);
                quote_unsafe_integers(&mut json);
                Some(json)
            }
            _ => Some(secrets.mask_cut(&text, !self.is_complete).into()),
        }
    }

    pub(super) fn result(&self, secrets: &Secrets) -> Value {
        let status = self.status.as_u16();
        let media_type = self.media_type.as_ref().map(|media| secrets.mask(media.essence_str()));
        let mut result = match self.body(secrets) {
            Some(body) => json!({ "status": status, "body": body, "truncated": !self.is_complete }),
            None => {
                json!({ "status": status, "body": null, "truncated": true, "binary": true, "contentType": media_type })
            }
        };
        for (name, url) in [("next", &self.next), ("location", &self.location)] {
            url.iter().for_each(|url| result[name] = secrets.mask(url.as_str()).into());
        }
        result
    }

    pub(super) fn error(&self, secrets: &Secrets) -> Error {
        let reason = match self.status.as_u16() {
            401 | 403 => Reason::new(ErrorCode::Forbidden, "upstream_forbidden"),
            404 | 410 => Reason::new(ErrorCode::NotFound, "upstream_not_found"),
            409 | 412 => Reason::new(ErrorCode::Conflict, "upstream_conflict"),
            429 => Reason::new(ErrorCode::RateLimited, "upstream_rate_limited"),
            300..=399 => crate::egress::EGRESS_DENIED,
            408 | 500.. => UPSTREAM_UNAVAILABLE,
            _ => UPSTREAM_REFUSED,
        };
        let explanation = match self.body(secrets) {
            _ if self.status.is_redirection() => ", a redirect that is not followed.".into(),
            _ if self.media_type.as_ref().is_some_and(|media| media.subtype() == mime::HTML) => {
                ", with an HTML page.".into()
            }
            None | Some(Value::Null) => ".".into(),
            Some(body) => format!(": {}", abridged(text_of(&body).trim(), MAX_EXPLANATION_BYTES)),
        };
        Error::new(reason, format!("The API answered {}{explanation}", self.status))
            .with_details(json!({ "status": self.status.as_u16() }))
    }
}

/// The target of `rel="next"` in a `Link` header (RFC 8288). A target may hold commas and semicolons.
fn next_link(links: &str) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, relations)| {
            let mut relations = relations.split([' ', '"', ',']);
            name.trim().eq_ignore_ascii_case("rel")
                && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let leads_on = |parameters: &str| {
        let mut is_quoted = false;
        let ends_one = |letter| {
            is_quoted ^= letter == '"';
            letter == ';' && !is_quoted
        };
        parameters.split(ends_one).any(is_next)
    };
    links.find(|(_, parameters)| leads_on(parameters)).map(|(target, _)| target.trim())
}
