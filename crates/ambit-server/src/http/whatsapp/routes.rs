//! The webhook that Meta calls: its subscription handshake, and the signed messages that it delivers.

use ambit_core::{Error, ErrorCode, Reason};
use ambit_engine::QueuedMessage;
use axum::{Extension, Router, extract::State, http::HeaderMap, routing::get};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{channel::WhatsApp, inbound, job::Job, spec::WhatsAppSpec};
use crate::http::{
    error::HttpResult,
    paths::WHATSAPP,
    request::{Query, RequestBody, RequestInfo},
    state::AppState,
};

const BAD_SIGNATURE: Reason = Reason::new(ErrorCode::Forbidden, "bad_signature");

pub(in crate::http) fn router(channel: WhatsApp) -> Router<AppState> {
    Router::new().route(WHATSAPP, get(handshake).post(receive)).layer(Extension(channel))
}

async fn handshake(
    State(state): State<AppState>,
    Extension(channel): Extension<WhatsApp>,
    request: RequestInfo,
    Query(mut query): Query,
) -> HttpResult<String> {
    let settings = channel.settings();
    let expected = settings.spec.verify_token.expose_secret().trim();
    let [mode, token, challenge] =
        ["hub.mode", "hub.verify_token", "hub.challenge"].map(|name| query.remove(name).unwrap_or_default());
    if mode == "subscribe" && token.as_bytes().ct_eq(expected.as_bytes()).into() {
        return Ok(challenge);
    }
    state.rate_limits.count_failed_sign_in(request.client_address)?;
    Err(Error::new(BAD_SIGNATURE, "This is no subscription with the configured verify token.").into())
}

async fn receive(
    State(state): State<AppState>,
    Extension(channel): Extension<WhatsApp>,
    request: RequestInfo,
    headers: HeaderMap,
    body: RequestBody,
) -> HttpResult<()> {
    let settings = channel.settings();
    if !has_valid_signature(&settings.spec, &body.0, &headers) {
        state.rate_limits.count_failed_sign_in(request.client_address)?;
        return Err(Error::new(BAD_SIGNATURE, "The body is not signed with the app's secret.").into());
    }
    let (messages, undelivered) = inbound::parse_webhook(&body.json()?, &settings.spec.phone_number_id);
    let messages = messages.into_iter().map(|message| QueuedMessage {
        name: format!("hear {}", message.id),
        partition_key: format!("from {}", message.sender.key()),
        content: Job::HandleMessage(message),
    });
    let undelivered = undelivered.into_iter().map(|status| QueuedMessage {
        name: format!("status {}", status.id),
        partition_key: "statuses".into(),
        content: Job::LogUndelivered(status),
    });
    Ok(channel.enqueue(state.engine(), messages.chain(undelivered).collect()).await?)
}

fn has_valid_signature(spec: &WhatsAppSpec, body: &[u8], headers: &HeaderMap) -> bool {
    let header = headers.get("x-hub-signature-256");
    let signature = header.and_then(|value| hex::decode(value.as_bytes().strip_prefix(b"sha256=")?).ok());
    let mac = Hmac::<Sha256>::new_from_slice(spec.app_secret.expose_secret().trim().as_bytes()).ok();
    mac.zip(signature).is_some_and(|(mac, signature)| mac.chain_update(body).verify_slice(&signature).is_ok())
}
