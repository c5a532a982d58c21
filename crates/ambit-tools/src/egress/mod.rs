//! Outgoing HTTP: clients that can connect only to a source's declared origin.

mod url_template;

use std::{error::Error as StdError, iter::successors};

use ambit_core::{CallerText, Error, ErrorCode, Identity, KeyPath, Problem, Reason};
use ambit_egress::BlockedAddress;
pub(crate) use ambit_egress::NetworkPolicy;
use indexmap::IndexMap;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
pub(crate) use url_template::{UrlTemplate, placeholders};

pub(crate) const EGRESS_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "egress_denied");
pub(crate) const UPSTREAM_UNAVAILABLE: Reason = Reason::new(ErrorCode::UpstreamError, "upstream_unavailable");

const FRAMING_HEADERS: [&str; 5] = ["connection", "content-length", "host", "transfer-encoding", "upgrade"];

pub(crate) fn failure(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let chain = || successors(Some(&error as &(dyn StdError + 'static)), |&error| error.source());
    let failure = match chain().find_map(|cause| cause.downcast_ref::<BlockedAddress>()) {
        Some(why) => {
            Error::new(EGRESS_DENIED, format!("The API may not be reached: {why}. Tell the operator."))
        }
        None if error.is_redirect() => {
            Error::new(EGRESS_DENIED, "The API redirected to another origin, or too often.")
        }
        None if error.is_connect() => Error::new(UPSTREAM_UNAVAILABLE, "The API could not be reached."),
        None => Error::new(UPSTREAM_UNAVAILABLE, "The API's reply was cut off, or is malformed."),
    };
    failure.with_cause(Vec::from_iter(chain().map(ToString::to_string)).join(": "))
}

pub(crate) fn header_problems(headers: &IndexMap<String, CallerText>, at: &KeyPath) -> Vec<Problem> {
    let mistake = |(name, value): (&String, &CallerText)| {
        let fault = match HeaderName::try_from(name) {
            Err(_) => "no header can have this name",
            Ok(name) if FRAMING_HEADERS.contains(&name.as_str()) => "Ambit sets this header itself",
            Ok(_) if HeaderValue::try_from(value.as_written().trim()).is_err() => {
                "a header holds no line break or control character"
            }
            Ok(_) => return None,
        };
        Some(at.join("headers").join(name.as_str()).error(fault))
    };
    headers.iter().filter_map(mistake).collect()
}

/// A header's value for this caller. Servers trim header values, so the tenant `"a "` would be read as `"a"` and is
/// refused.
pub(crate) fn header_value(value: &CallerText, caller: &Identity) -> Result<String, Error> {
    let mut names = caller.tenant.iter().map(|tenant| tenant.as_str()).chain([caller.user.as_str()]);
    if value.fixed().is_none() && names.any(|name| name != name.trim()) {
        return Err(Error::invalid_arguments(
            "A tenant or user with a space at either end cannot be named in a header.",
        ));
    }
    Ok(value.fill(caller).trim().into())
}

pub(crate) fn header_map(headers: &[(String, String)]) -> Result<HeaderMap, Error> {
    let typed = |(name, value): &(String, String)| {
        let mut value = HeaderValue::try_from(value).map_err(Error::internal)?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(name).map_err(Error::internal)?, value))
    };
    headers.iter().map(typed).collect()
}
