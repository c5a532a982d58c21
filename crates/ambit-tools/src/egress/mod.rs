//! Outgoing HTTP: clients that can connect only to a source's declared origin.

mod network_policy;
mod url_template;

use std::{error::Error as StdError, iter::successors, time::Duration};

use ambit_core::{CallerText, Error, ErrorCode, Identity, KeyPath, Problem, Reason};
use indexmap::IndexMap;
use network_policy::BlockedAddress;
pub use network_policy::NetworkPolicy;
use reqwest::{
    Client, ClientBuilder,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
pub(crate) use url_template::{UrlTemplate, placeholders};

pub(crate) const EGRESS_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "egress_denied");
pub(crate) const UPSTREAM_UNAVAILABLE: Reason = Reason::new(ErrorCode::UpstreamError, "upstream_unavailable");

const CONNECT_TIME: Duration = Duration::from_secs(5);
const FRAMING_HEADERS: [&str; 5] = ["connection", "content-length", "host", "transfer-encoding", "upgrade"];

/// The client connects to exactly the addresses that were checked, which defeats DNS rebinding.
impl Resolve for NetworkPolicy {
    fn resolve(&self, name: Name) -> Resolving {
        let network = *self;
        Box::pin(async move {
            let mut found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            let refusal = found.iter().find_map(|address| network.check(address.ip()).err());
            found.retain(|address| network.check(address.ip()).is_ok());
            match refusal {
                Some(refusal) if found.is_empty() => Err(refusal.into()),
                _ => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

impl NetworkPolicy {
    /// A client with no redirects, no retries and no proxy. A proxy would hide the real address from the check.
    pub(crate) fn client(self, call_time: Duration) -> ClientBuilder {
        Client::builder()
            .dns_resolver(self)
            .no_proxy()
            .redirect(Policy::none())
            .referer(false)
            .retry(reqwest::retry::never())
            // A connect error proves that nothing was sent, so it must come before the call's own timeout.
            .connect_timeout(CONNECT_TIME.min(call_time / 2))
            .user_agent(ambit_core::USER_AGENT)
    }
}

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
