//! Outgoing HTTP requests: the client for webhooks and WhatsApp, and reading a response of bounded size.

use std::sync::LazyLock;

use ambit_engine::BoxError;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::{Body, Client, Response, redirect::Policy};
use serde::de::DeserializeOwned;

pub(crate) static CLIENT: LazyLock<reqwest::Result<Client>> =
    LazyLock::new(|| Client::builder().user_agent(ambit_core::USER_AGENT).redirect(Policy::none()).build());

pub(crate) async fn read_json<T: DeserializeOwned>(
    response: Response,
    max_bytes: usize,
    if_too_large: &str,
) -> Result<T, BoxError> {
    match Limited::new(Body::from(response), max_bytes).collect().await {
        Ok(body) => Ok(serde_json::from_slice(&body.to_bytes())?),
        Err(error) if error.is::<LengthLimitError>() => Err(if_too_large.into()),
        Err(error) => Err(error),
    }
}
