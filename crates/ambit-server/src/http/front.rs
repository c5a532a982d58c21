//! What every request passes: its id, origin, credential, rate and body, and then the reply's envelope and log.

use std::{
    net::IpAddr,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use ambit_core::{Caller, Error, ErrorCode, Reason, RequestId};
use ambit_engine::{Refusal, new_request_id};
use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::time::timeout;
use tracing::{Instrument, Span, field::Empty};
use url::Url;

use super::{
    MALFORMED_REQUEST, Site,
    access::AccessLine,
    cors,
    headers::{self, Credential},
    reply::{Rejection, stalled},
    routes::Entry,
    share::Share,
    whatsapp,
};
use crate::{auth::Principal, observe::follow_trace};

const UNAUTHORIZED: Reason = Reason::new(ErrorCode::Unauthorized, "unauthorized");
const BODY_TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "body_too_large");
const SIGN_IN_UNAVAILABLE: Reason = Reason::new(ErrorCode::NotReady, "sign_in_unavailable");
const SIGN_IN_TIME: Duration = Duration::from_secs(10);

/// The other end of a request's connection.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub(super) IpAddr);

/// A request that has passed the front.
#[derive(Clone)]
pub(crate) struct Visit {
    /// `None` on an open route.
    pub(crate) caller: Option<Caller>,
    pub(crate) may_delegate: bool,
    pub(crate) address: IpAddr,
    pub(crate) request_id: RequestId,
    pub(crate) span: Span,
    /// Of a call over MCP, whose status does not show it.
    pub(crate) refusal: Arc<OnceLock<Refusal>>,
}

/// A whole body, within the limit.
#[derive(Clone)]
pub(super) struct Payload(pub(super) Bytes);

pub(super) async fn pass(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let request_id = headers::request_id(&head.headers).unwrap_or_else(new_request_id);
    let route = head.extensions.get::<MatchedPath>().cloned();
    let route = route.as_ref().map(MatchedPath::as_str);
    let span = tracing::info_span!(
        "request",
        otel.name = route.unwrap_or("unknown"),
        otel.kind = "server",
        http.route = route,
        http.response.status_code = Empty,
        %request_id,
    );
    follow_trace(&span, head.headers.get("traceparent").and_then(|value| value.to_str().ok()));
    let visit = Visit {
        address: [0; 4].into(),
        caller: None,
        may_delegate: false,
        request_id,
        span: span.clone(),
        refusal: Arc::default(),
    };
    site.answer(head, body, route, visit, next).instrument(span).await
}

impl Site {
    async fn answer(
        &self,
        mut head: Parts,
        body: Body,
        route: Option<&str>,
        visit: Visit,
        next: Next,
    ) -> Response {
        let peer = head.extensions.get::<Peer>().map_or([0; 4].into(), |peer| peer.0);
        let address = headers::client_address(&head.headers, peer, self.settings.trusted_proxies);
        let mut line =
            AccessLine::new(self.service.engine().metrics(), &visit.span, &head.method, route, address);
        let (host, entry) = (head.headers.get(header::HOST).cloned(), Entry::of(route));
        let cors = self.cors(&head.headers, entry);
        // A browser asks first, and sends no credential with that.
        let is_preflight = !cors.is_empty() && cors::is_preflight(&head.method, &head.headers);
        let admitted =
            if is_preflight { Ok(None) } else { self.admit(&head.headers, entry, &mut line).await };
        let limit = if entry == Entry::WhatsApp {
            whatsapp::MAX_PAYLOAD_BYTES
        } else {
            self.settings.max_body_bytes.get()
        };
        let mut admitted = admitted
            .and_then(|signed_in| Ok((self.share(signed_in.as_ref().map(|(caller, _)| caller))?, signed_in)));
        let body = self.read(body, limit, admitted.as_mut().ok().map(|(share, _)| share)).await;
        // Whoever has more than their share must not keep the connection either.
        let must_close =
            body.is_err() || admitted.as_ref().is_err_and(|refused| refused.error.code() == ErrorCode::Busy);
        let caller = admitted.as_ref().ok().and_then(|(_, signed_in)| Some(signed_in.as_ref()?.0.clone()));
        let response = match admitted.and_then(|admitted| Ok((admitted, body?))) {
            Ok(_) if is_preflight => StatusCode::NO_CONTENT.into_response(),
            Ok(((share, signed_in), body)) => {
                let may_delegate = signed_in.is_some_and(|(_, may_delegate)| may_delegate);
                head.extensions.insert(Visit {
                    caller: caller.clone(),
                    may_delegate,
                    address,
                    ..visit.clone()
                });
                head.extensions.insert(Payload(body));
                let method = head.method.clone();
                share.hold_reply(&method, next.run(Request::from_parts(head, Body::empty())).await)
            }
            Err(rejection) => rejection.into_response(),
        };
        let base = || self.base_url(&host.iter().map(|host| (header::HOST, host.clone())).collect());
        let (mut response, error) = finish(response, &visit.request_id, must_close);
        let challenge = self.challenge(response.status(), caller.as_ref().zip(error.as_ref()), base);
        response.headers_mut().extend(challenge.map(|challenge| (header::WWW_AUTHENTICATE, challenge)));
        response.headers_mut().extend(cors);
        line.replied(response.status(), error.or_else(|| Some(visit.refusal.get()?.error.clone())));
        response
    }

    /// Gives the caller, and whether they could still name another.
    /// The line learns who it is as soon as that is known, so that it says so for a refusal too.
    async fn admit(
        &self,
        headers: &HeaderMap,
        entry: Entry,
        line: &mut AccessLine<'_>,
    ) -> Result<Option<(Caller, bool)>, Rejection> {
        self.check_origin(headers, entry)?;
        let anonymous = self.authentication.load().anonymous.clone();
        let principal = match (anonymous, headers::credential(headers), entry) {
            (_, _, Entry::Open | Entry::WhatsApp) | (None, Credential::Absent, Entry::Optional) => {
                return Ok(None);
            }
            (Some(anonymous), ..) => anonymous,
            (None, _, Entry::Console) => match self.session(headers).await? {
                Some(principal) => principal,
                None => return Ok(None),
            },
            (None, Credential::Absent, _) => {
                return Err(unauthorized().with_cause("no credential was sent").into());
            }
            (None, credential, _) => self.sign_in(credential, line.address).await?,
        };
        (line.fingerprint, line.tenant) = (principal.fingerprint.clone(), principal.identity.tenant.clone());
        // The right is checked first, so that whoever lacks it is forbidden whatever the headers hold.
        let named = headers::delegates(headers)
            .then(|| principal.check_may_delegate().and_then(|()| headers::named(headers)));
        let may_delegate = named.is_none() && principal.check_may_delegate().is_ok();
        let caller = principal.into_caller(named.transpose()?, headers::time_zone(headers)?)?;
        line.tenant = caller.tenant().cloned();
        self.rates.charge_user(&caller).map(|()| Some((caller, may_delegate)))
    }

    /// A valid credential passes whatever its address has failed at, so nobody can lock their neighbours out.
    pub(super) async fn sign_in(
        &self,
        credential: Credential<'_>,
        address: IpAddr,
    ) -> Result<Principal, Rejection> {
        let cause = if let Credential::One(credential) = credential {
            match self.judge(credential).await? {
                Some(principal) => return Ok(principal),
                None => "the credential is unknown or invalid",
            }
        } else {
            "the credential is of another scheme, empty, or sent twice"
        };
        self.rates.charge_failure(address)?;
        Err(unauthorized().with_cause(cause).into())
    }

    pub(super) async fn judge(&self, credential: &str) -> Result<Option<Principal>, Error> {
        let judged = timeout(
            SIGN_IN_TIME,
            AssertUnwindSafe(self.authentication.load_full().authenticate(credential)).catch_unwind(),
        )
        .await;
        let judged = judged
            .map_err(|_| Error::new(SIGN_IN_UNAVAILABLE, "Signing in took too long. Try again shortly."))?;
        judged.unwrap_or_else(|_| Err(Error::internal("an authenticator panicked")))
    }

    /// The body of a refused request is read too, to keep its connection usable, but takes no memory.
    async fn read(
        &self,
        mut body: Body,
        limit: usize,
        mut share: Option<&mut Share>,
    ) -> Result<Bytes, Error> {
        let keep = share.is_some();
        let announced = body.size_hint().upper().map_or(Ok(limit), usize::try_from).unwrap_or(usize::MAX);
        if let Some(share) = share.as_mut().filter(|_| announced <= limit) {
            share.expect_body(announced).await?;
        }
        let too_large =
            || Error::new(BODY_TOO_LARGE, format!("A body holds at most {limit} bytes. Send less."));
        let (mut kept, mut size) = (Vec::new(), 0);
        let reading = async {
            while size as u64 + body.size_hint().lower() <= limit as u64 {
                let Some(frame) = body.frame().await else { return Ok(kept.into()) };
                let frame = frame
                    .map_err(|_| Error::new(MALFORMED_REQUEST, "The body is cut short or malformed."))?;
                let data = frame.into_data().unwrap_or_default();
                size += data.len();
                kept.extend_from_slice(if keep { &data } else { &[] });
            }
            Err(too_large())
        };
        let whole: Bytes = timeout(self.settings.read_time(), reading).await.map_err(|_| stalled())??;
        share.map_or(Ok(()), |share| share.hold_body(&whole)).map(|()| whole)
    }

    /// Without a slash at its end.
    pub(super) fn base_url(&self, headers: &HeaderMap) -> String {
        let url =
            self.settings.public_url.as_ref().map(|url| url.0.clone()).or_else(|| headers::host(headers));
        url.as_ref().map_or("http://localhost", Url::as_str).trim_end_matches('/').to_owned()
    }
}

/// The same for every fault of a credential, so that it tells nothing about which.
pub(super) fn unauthorized() -> Error {
    Error::new(UNAUTHORIZED, "Send a valid credential, as `Authorization: Bearer` or `x-api-key`.")
}

fn finish(mut response: Response, request_id: &RequestId, must_close: bool) -> (Response, Option<Error>) {
    let rejection = response.extensions_mut().remove::<Rejection>();
    let error = rejection.as_ref().map(|rejection| rejection.error.clone());
    if let Some(rejection) = rejection {
        let allow = response.headers().get(header::ALLOW).cloned();
        response = rejection.enveloped(request_id.clone());
        response.headers_mut().extend(allow.map(|allow| (header::ALLOW, allow)));
    }

    let added = [
        (const { HeaderName::from_static(headers::REQUEST_ID) }, request_id.as_str().try_into().ok()),
        (header::CACHE_CONTROL, Some(HeaderValue::from_static("no-store"))),
        (header::X_CONTENT_TYPE_OPTIONS, Some(HeaderValue::from_static("nosniff"))),
        (header::CONNECTION, must_close.then(|| HeaderValue::from_static("close"))),
    ];
    for (name, value) in added {
        if let Some(value) = value {
            response.headers_mut().insert(name, value);
        }
    }
    (response, error)
}
