//! What a request's headers say.

use std::time::Duration;
use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use ambit_core::{Error, IdempotencyKey, RequestId, text::quoted};
use axum::http::{HeaderMap, header};
use jiff::tz::TimeZone;
use url::Url;

use super::MALFORMED_REQUEST;
use crate::auth::Named;

pub(super) const REQUEST_ID: &str = "x-request-id";
pub(super) const API_KEY: &str = "x-api-key";
const IDEMPOTENCY_KEY: &str = "idempotency-key";
const DELEGATION: [&str; 3] = ["ambit-tenant", "ambit-user", "ambit-roles"];
const MAX_REQUEST_ID_BYTES: usize = 128;

/// A header that is repeated is refused, because a proxy may have judged the other one.
fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Error> {
    let mut values = headers.get_all(name).into_iter().map(|value| str::from_utf8(value.as_bytes()));
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text.trim())),
        _ => Err(Error::new(MALFORMED_REQUEST, format!("Send the header `{name}` once, as UTF-8."))),
    }
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(name: &str, text: &str) -> Result<T, Error> {
    text.trim()
        .parse()
        .map_err(|why| Error::new(MALFORMED_REQUEST, format!("In the header `{name}`: {why}.")))
}

pub(super) fn request_id(headers: &HeaderMap) -> Option<RequestId> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=/+".contains(&byte);
    single(headers, REQUEST_ID)
        .ok()?
        .filter(|id| id.len() <= MAX_REQUEST_ID_BYTES && id.bytes().all(is_legal))?
        .parse()
        .ok()
}

/// The header's standard puts the key in quotes, and most clients do not.
pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<IdempotencyKey>, Error> {
    single(headers, IDEMPOTENCY_KEY)?.map(|key| parsed(IDEMPOTENCY_KEY, key.trim_matches('"'))).transpose()
}

pub(super) enum Credential<'a> {
    Absent,
    One(&'a str),
    /// Unreadable, of another scheme, or one of two that differ.
    Unusable,
}

pub(super) fn credential(headers: &HeaderMap) -> Credential<'_> {
    let (Ok(authorization), Ok(key)) =
        (single(headers, header::AUTHORIZATION.as_str()), single(headers, API_KEY))
    else {
        return Credential::Unusable;
    };
    let bearer = authorization
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match (bearer.map(|(_, token)| token.trim()), key) {
        (Some(token), Some(key)) if token != key => Credential::Unusable,
        (Some(credential), _) | (_, Some(credential)) if !credential.is_empty() => {
            Credential::One(credential)
        }
        _ if authorization.is_none() && key.is_none() => Credential::Absent,
        _ => Credential::Unusable,
    }
}

pub(super) fn delegates(headers: &HeaderMap) -> bool {
    DELEGATION.into_iter().any(|name| headers.contains_key(name))
}

pub(super) fn named(headers: &HeaderMap) -> Result<Named, Error> {
    let [tenant, user, roles] = DELEGATION;
    let list = |text: &str| {
        text.split(',').filter(|role| !role.trim().is_empty()).map(|role| parsed(roles, role)).collect()
    };
    Ok(Named {
        tenant: single(headers, tenant)?.map(|text| parsed(tenant, text)).transpose()?,
        user: single(headers, user)?.map(|text| parsed(user, text)).transpose()?,
        roles: single(headers, roles)?.map(list).transpose()?,
    })
}

pub(super) fn time_zone(headers: &HeaderMap) -> Result<Option<TimeZone>, Error> {
    let unknown = |name| {
        Error::new(
            MALFORMED_REQUEST,
            format!("`Ambit-Time-Zone` is an IANA name such as Europe/Lisbon, and {} is none.", quoted(name)),
        )
    };
    let name = single(headers, "ambit-time-zone")?.filter(|name| !name.is_empty());
    name.map(|name| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| unknown(name)))
        .transpose()
}

/// RFC 7240's `Prefer: wait=SECONDS`. A preference that cannot be read is passed over, as it says.
pub(super) fn patience(headers: &HeaderMap) -> Option<Duration> {
    let preferences =
        headers.get_all("prefer").into_iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let mut valued = preferences.filter_map(|preference| preference.split(';').next()?.split_once('='));
    let (_, seconds) = valued.find(|(name, _)| name.trim().eq_ignore_ascii_case("wait"))?;
    seconds.trim().trim_matches('"').parse().ok().map(Duration::from_secs)
}

/// Each trusted proxy has appended its peer. Anything further left is the client's own claim.
pub(super) fn client_address(headers: &HeaderMap, peer: IpAddr, trusted_proxies: u8) -> IpAddr {
    let forwarded = headers
        .get_all("x-forwarded-for")
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let hop = usize::from(trusted_proxies).checked_sub(1).and_then(|hops| forwarded.rev().nth(hops));
    let hop = hop.and_then(|hop| str::from_utf8(hop).ok()).unwrap_or_default().trim();
    hop.parse().or_else(|_| hop.parse().map(|address: SocketAddr| address.ip())).unwrap_or(peer)
}

/// This server, as the request addressed it.
pub(super) fn host(headers: &HeaderMap) -> Option<Url> {
    let host = single(headers, header::HOST.as_str()).ok()??;
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte);
    host.bytes().all(is_legal).then(|| format!("http://{host}").parse().ok())?
}
