//! Connecting to one declared origin, and to nothing else.

mod address;
mod reach;

use std::{error::Error as StdError, iter::successors, time::Duration};

pub(crate) use address::{Address, placeholders};
use ambit_core::{CallerText, Error, ErrorCode, Identity, KeyPath, Problem, Reason};
use indexmap::IndexMap;
pub use reach::Reach;
use reach::Unreachable;
use reqwest::{
    Client, ClientBuilder,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};

pub(crate) const EGRESS_DENIED: Reason = Reason::new(ErrorCode::Forbidden, "egress_denied");
pub(crate) const UPSTREAM_UNAVAILABLE: Reason = Reason::new(ErrorCode::UpstreamError, "upstream_unavailable");

const CONNECT_TIME: Duration = Duration::from_secs(5);
const FRAMING_HEADERS: [&str; 5] = ["connection", "content-length", "host", "transfer-encoding", "upgrade"];

/// The connection goes to the very addresses that were checked, so a name that changes its answer gains nothing.
impl Resolve for Reach {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = *self;
        Box::pin(async move {
            let mut found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            let refusal = found.iter().find_map(|address| reach.check(address.ip()).err());
            found.retain(|address| reach.check(address.ip()).is_ok());
            match refusal {
                Some(refusal) if found.is_empty() => Err(refusal.into()),
                _ => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

impl Reach {
    /// It follows no redirect, repeats no request, and uses no proxy, which would hide the real address.
    pub(crate) fn client(self, call_time: Duration) -> ClientBuilder {
        Client::builder()
            .dns_resolver(self)
            .no_proxy()
            .redirect(Policy::none())
            .referer(false)
            .retry(reqwest::retry::never())
            // Failing to connect proves that nothing was sent, so it should show before the call's time is up.
            .connect_timeout(CONNECT_TIME.min(call_time / 2))
            .user_agent(ambit_core::USER_AGENT)
    }
}

pub(crate) fn failure(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let chain = || successors(Some(&error as &(dyn StdError + 'static)), |&error| error.source());
    let failure = match chain().find_map(|cause| cause.downcast_ref::<Unreachable>()) {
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

pub(crate) fn header_mistakes(headers: &IndexMap<String, CallerText>, at: &KeyPath) -> Vec<Problem> {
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

/// A header's value for this caller. Servers trim it, so a name with outer spaces would pass for another.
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
