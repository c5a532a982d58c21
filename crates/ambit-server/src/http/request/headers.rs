//! Parses the request headers that Ambit understands.

use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use ambit_core::{Error, IdempotencyKey, RequestId, TenantId, text::quoted};
use axum::http::{HeaderMap, header};
use jiff::tz::TimeZone;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{auth::Delegation, http::error::MALFORMED_REQUEST};

pub(in crate::http) const REQUEST_ID: &str = "x-request-id";
pub(in crate::http) const API_KEY: &str = "x-api-key";
const IDEMPOTENCY_KEY: &str = "idempotency-key";
const TENANT: &str = "ambit-tenant";
/// The headers that only a delegating credential may send. A token may send [`TENANT`] too.
const DELEGATION: [&str; 4] = ["ambit-user", "ambit-name", "ambit-roles", "ambit-attributes"];
const MAX_REQUEST_ID_BYTES: usize = 128;

/// A repeated header is refused, because a proxy may have checked a different copy.
fn single_value<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Error> {
    let mut values = headers.get_all(name).into_iter().map(|value| str::from_utf8(value.as_bytes()));
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text.trim())),
        _ => Err(Error::new(MALFORMED_REQUEST, format!("Send the header `{name}` once, as UTF-8."))),
    }
}

fn parse_value<T: FromStr<Err: std::fmt::Display>>(name: &str, text: &str) -> Result<T, Error> {
    text.trim()
        .parse()
        .map_err(|why| Error::new(MALFORMED_REQUEST, format!("In the header `{name}`: {why}.")))
}

pub(in crate::http) fn request_id(headers: &HeaderMap) -> Option<RequestId> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=/+".contains(&byte);
    single_value(headers, REQUEST_ID)
        .ok()?
        .filter(|id| id.len() <= MAX_REQUEST_ID_BYTES && id.bytes().all(is_legal))?
        .parse()
        .ok()
}

/// The header's standard puts the key in quotes, and most clients do not.
pub(in crate::http) fn idempotency_key(headers: &HeaderMap) -> Result<Option<IdempotencyKey>, Error> {
    single_value(headers, IDEMPOTENCY_KEY)?
        .map(|key| parse_value(IDEMPOTENCY_KEY, key.trim_matches('"')))
        .transpose()
}

pub(in crate::http) enum Credential<'a> {
    Absent,
    Present(&'a str),
    /// Unreadable, of another scheme, or one of two that differ.
    Unusable,
}

pub(in crate::http) fn credential(headers: &HeaderMap) -> Credential<'_> {
    let (Ok(authorization), Ok(key)) =
        (single_value(headers, header::AUTHORIZATION.as_str()), single_value(headers, API_KEY))
    else {
        return Credential::Unusable;
    };
    let bearer = authorization
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match (bearer.map(|(_, token)| token.trim()), key) {
        (Some(token), Some(key)) if token != key => Credential::Unusable,
        (Some(credential), _) | (_, Some(credential)) if !credential.is_empty() => {
            Credential::Present(credential)
        }
        _ if authorization.is_none() && key.is_none() => Credential::Absent,
        _ => Credential::Unusable,
    }
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(headers: &HeaderMap, name: &str) -> Result<Option<T>, Error> {
    single_value(headers, name)?.map(|text| parse_value(name, text)).transpose()
}

pub(in crate::http) fn tenant(headers: &HeaderMap) -> Result<Option<TenantId>, Error> {
    parsed(headers, TENANT)
}

pub(in crate::http) fn names_a_tenant(headers: &HeaderMap) -> bool {
    headers.contains_key(TENANT)
}

pub(in crate::http) fn names_a_user(headers: &HeaderMap) -> bool {
    DELEGATION.into_iter().any(|name| headers.contains_key(name))
}

pub(in crate::http) fn delegation(headers: &HeaderMap) -> Result<Delegation, Error> {
    let [user, name, roles, attributes] = DELEGATION;
    let list = |text: &str| {
        text.split(',').filter(|role| !role.trim().is_empty()).map(|role| parse_value(roles, role)).collect()
    };
    Ok(Delegation {
        tenant: tenant(headers)?,
        user: parsed(headers, user)?,
        // Many HTTP clients send only ASCII in a header.
        name: single_value(headers, name)?
            .map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()),
        attributes: parsed(headers, attributes)?,
        roles: single_value(headers, roles)?.map(list).transpose()?,
    })
}

pub(in crate::http) fn time_zone(headers: &HeaderMap) -> Result<Option<TimeZone>, Error> {
    let unknown = |name| {
        Error::new(
            MALFORMED_REQUEST,
            format!("`Ambit-Time-Zone` is an IANA name such as Europe/Lisbon, and {} is none.", quoted(name)),
        )
    };
    let name = single_value(headers, "ambit-time-zone")?.filter(|name| !name.is_empty());
    name.map(|name| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| unknown(name)))
        .transpose()
}

/// Reads `Prefer: wait=SECONDS`. RFC 7240 says to ignore a preference that cannot be parsed.
pub(in crate::http) fn preferred_wait(headers: &HeaderMap) -> Option<Duration> {
    let preferences =
        headers.get_all("prefer").into_iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let mut valued = preferences.filter_map(|preference| preference.split(';').next()?.split_once('='));
    let (_, seconds) = valued.find(|(name, _)| name.trim().eq_ignore_ascii_case("wait"))?;
    seconds.trim().trim_matches('"').parse().ok().map(Duration::from_secs)
}

/// Each trusted proxy appends its peer to `X-Forwarded-For`. The client may have forged any entry left of those.
pub(in crate::http) fn client_address(headers: &HeaderMap, peer: IpAddr, trusted_proxies: u8) -> IpAddr {
    let forwarded = headers
        .get_all("x-forwarded-for")
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let hop = usize::from(trusted_proxies).checked_sub(1).and_then(|hops| forwarded.rev().nth(hops));
    let hop = hop.and_then(|hop| str::from_utf8(hop).ok()).unwrap_or_default().trim();
    hop.parse().or_else(|_| hop.parse().map(|address: SocketAddr| address.ip())).unwrap_or(peer)
}

/// The `Host` header, as a URL.
pub(in crate::http) fn host(headers: &HeaderMap) -> Option<Url> {
    let host = single_value(headers, header::HOST.as_str()).ok()??;
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte);
    host.bytes().all(is_legal).then(|| format!("http://{host}").parse().ok())?
}
