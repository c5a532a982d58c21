//! The HTTP client under `rmcp`'s Streamable HTTP transport.
//!
//! `rmcp`'s own client parses a JSON response before anyone else can see its text, and so rounds long numbers. This one
//! sends `tools/call` itself, and delegates every other request.

use std::{collections::HashMap, sync::Arc};

use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::{BodyExt, Limited};
use mime::Mime;
use reqwest::{
    Body, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage},
    transport::{
        common::http_header::HEADER_SESSION_ID,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
            StreamableHttpResponseLimits,
        },
    },
};
use sse_stream::{Sse, SseStream};

use super::exact_numbers::quote_in_message;

type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(super) struct HttpClient {
    pub(super) client: reqwest::Client,
    pub(super) max_response_bytes: usize,
}

impl HttpClient {
    async fn read_tool_response(&self, response: Response) -> Result<StreamableHttpPostResponse, HttpError> {
        let status = response.status();
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let session = header(HEADER_SESSION_ID).map(String::from);
        let media_type = header(CONTENT_TYPE.as_str()).and_then(|text| text.parse::<Mime>().ok());
        let body = Limited::new(Body::from(response), self.max_response_bytes);
        let unexpected =
            |detail: &str| HttpError::UnexpectedServerResponse(format!("HTTP {status}: {detail}").into());
        match (status.as_u16(), media_type.as_ref().map(Mime::essence_str)) {
            (202 | 204, _) => Ok(StreamableHttpPostResponse::Accepted),
            (401 | 403 | 429, _) => Err(unexpected("the call was refused")),
            (200..300, Some("text/event-stream")) => {
                let bytes = body.into_data_stream().map_err(std::io::Error::other);
                Ok(StreamableHttpPostResponse::Sse(
                    quote_in_events(SseStream::from_bytes_stream(bytes)),
                    session,
                ))
            }
            (_, Some("application/json")) => {
                let bytes = body.collect().await.map_err(|cause| unexpected(&cause.to_string()))?.to_bytes();
                match serde_json::from_slice(&quote_in_message(&bytes)) {
                    Ok(message)
                        if status.is_success() || matches!(message, ServerJsonRpcMessage::Error(_)) =>
                    {
                        Ok(StreamableHttpPostResponse::Json(message, session))
                    }
                    _ => Err(unexpected("the body is no JSON-RPC response")),
                }
            }
            _ => Err(unexpected("the body is neither JSON nor an event stream")),
        }
    }
}

fn quote_in_events(events: impl Stream<Item = Result<Sse, SseError>> + Send + 'static) -> Events {
    let quote = |data: String| String::from_utf8_lossy(&quote_in_message(data.as_bytes())).into_owned();
    events.map_ok(move |event| Sse { data: event.data.map(quote), ..event }).boxed()
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let is_tool_call = matches!(&message, ClientJsonRpcMessage::Request(sent) if matches!(sent.request, ClientRequest::CallToolRequest(_)));
        if !is_tool_call {
            let mut limits = StreamableHttpResponseLimits::default();
            limits.max_json_response_size = self.max_response_bytes;
            limits.max_sse_event_size = self.max_response_bytes;
            return self
                .client
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
                .await;
        }
        // Ambit configures no `token`. Credentials are among the headers.
        let mut request = self.client.post(&*uri).headers(headers.into_iter().collect());
        if let Some(session) = &session {
            request = request.header(HEADER_SESSION_ID, &**session);
        }
        let response =
            request.header(ACCEPT, "text/event-stream, application/json").json(&message).send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(HttpError::SessionExpired);
        }
        self.read_tool_response(response).await
    }

    /// A result arrives here when the server closes a call's stream, and the transport resumes it.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let limit = self.max_response_bytes;
        let events =
            self.client.get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, limit);
        events.await.map(quote_in_events)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.client.delete_session(uri, session, token, headers).await
    }
}
