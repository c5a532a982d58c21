//! Which pages may use this server. With no origin listed, a browser lets none but its own.

use ambit_core::{Error, ErrorCode, Reason, is_loopback};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use url::{Position, Url};

use super::{Site, headers, routes::Entry};

const ORIGIN_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "origin_denied");

fn parse(origin: &HeaderValue) -> Option<Url> {
    Url::parse(origin.to_str().ok()?).ok()
}

pub(super) fn is_preflight(method: &Method, headers: &HeaderMap) -> bool {
    method == Method::OPTIONS && headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

impl Site {
    /// A page on another site must not use a visitor's browser, or a name that it points at this machine.
    pub(super) fn check_origin(&self, headers: &HeaderMap, entry: Entry) -> Result<(), Error> {
        if self.authentication.load().anonymous.is_none() && !headers.contains_key(header::ORIGIN) {
            return Ok(());
        }
        let host = headers::host(headers);
        if self.authentication.load().anonymous.is_some() && !host.as_ref().is_some_and(is_loopback) {
            return Err(Error::new(
                ORIGIN_DENIED,
                "Authentication is off, so this server answers only to localhost.",
            ));
        }
        let authority = |url: &Url| url[Position::BeforeHost..Position::AfterPort].to_owned();
        let is_allowed = |origin: Url| {
            let is_own = |own: &Url| match entry {
                // Such a name gets none of the console's cookies. A proxy in front may have ended TLS.
                Entry::Console => authority(own) == authority(&origin),
                _ => is_loopback(own) && own.origin() == origin.origin(),
            };
            (entry != Entry::Console && self.is_listed(&origin))
                || self.settings.public_url.as_ref().is_some_and(|own| own.0.origin() == origin.origin())
                || host.as_ref().is_some_and(is_own)
        };
        let message = "This origin is not allowed. The operator lists origins in `server.allowed_origins`.";
        let are_allowed =
            headers.get_all(header::ORIGIN).iter().all(|value| parse(value).is_some_and(is_allowed));
        are_allowed.then_some(()).ok_or_else(|| Error::new(ORIGIN_DENIED, message))
    }

    fn is_listed(&self, origin: &Url) -> bool {
        self.settings.allowed_origins.iter().any(|allowed| allowed.0 == origin.origin())
    }

    /// The headers that let a listed origin read the reply. Cookies are never allowed.
    pub(super) fn cors(&self, request: &HeaderMap, entry: Entry) -> HeaderMap {
        let is_listed = |origin: &&HeaderValue| {
            entry != Entry::Console && parse(origin).is_some_and(|origin| self.is_listed(&origin))
        };
        let Some(origin) = request.get(header::ORIGIN).filter(is_listed) else { return HeaderMap::new() };
        let fixed = [
            (header::VARY, "origin"),
            (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, "x-request-id, retry-after, www-authenticate"),
            (header::ACCESS_CONTROL_MAX_AGE, "600"),
        ];
        let mut added =
            HeaderMap::from_iter(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
        added.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        added.extend(
            request
                .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
                .map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())),
        );
        added
    }
}
