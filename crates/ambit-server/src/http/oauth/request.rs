//! A client's request for access, and the redirect that answers it.

use ambit_core::{Caller, Digest, Error, ErrorCode, Reason, Scope};
use axum::http::HeaderMap;
use url::Url;

use super::client::{ClientId, parse_redirect};
use crate::{
    auth::OAuthSpec,
    http::{
        connections::{CodeProof, ConnectedClient, Connections, Grant, TokenKind},
        error::{HttpResult, unknown_route},
        state::AppState,
    },
};

const BAD_REQUEST: Reason = Reason::new(ErrorCode::BadRequest, "bad_authorization_request");
const MAX_STATE_BYTES: usize = 2048;
/// A SHA-256 digest in base64url.
const CHALLENGE_BYTES: usize = 43;

/// Without `[auth.oauth]`, its routes do not exist.
pub(in crate::http) fn settings(state: &AppState) -> HttpResult<OAuthSpec> {
    state.authentication.load().oauth.clone().ok_or_else(unknown_route)
}

/// A request whose form is right. Its client has yet to be [verified](Self::verify).
pub(in crate::http) struct AuthorizationRequest<'a> {
    client_id: &'a str,
    client: ClientId,
    redirect_uri: &'a str,
    response: Response<'a>,
}

/// A request whose client lists its redirect URI.
pub(in crate::http) struct VerifiedRequest<'a> {
    pub(in crate::http) client: ConnectedClient,
    /// Whether `client.host` published the client's name. A registered client may call itself anything.
    pub(in crate::http) is_published: bool,
    pub(in crate::http) response: Response<'a>,
}

/// What answering a request needs.
pub(in crate::http) struct Response<'a> {
    pub(in crate::http) redirect: Url,
    pub(in crate::http) asks_to_write: bool,
    proof: CodeProof,
    state: &'a str,
    issuer: String,
    resource: String,
}

impl<'a> AuthorizationRequest<'a> {
    pub(in crate::http) const PARAMETERS: [&'static str; 8] = [
        "response_type",
        "client_id",
        "redirect_uri",
        "code_challenge",
        "code_challenge_method",
        "state",
        "scope",
        "resource",
    ];

    /// A mistake is shown to the person, and never sent to the client, so that Ambit redirects nobody without a click.
    pub(in crate::http) fn parse(
        server: &AppState,
        headers: &HeaderMap,
        parameter: impl Fn(&str) -> &'a str,
    ) -> Result<Self, Error> {
        let [response_type, client_id, redirect_uri, challenge, method, state, scope, resource] =
            Self::PARAMETERS.map(parameter);
        let client = ClientId::parse(server.engine(), client_id)?;
        let mistakes = [
            (response_type != "code", "`response_type` must be `code`."),
            (
                method != "S256" || challenge.len() != CHALLENGE_BYTES,
                "It must use PKCE, with the method `S256`.",
            ),
            (state.len() > MAX_STATE_BYTES, "Its `state` exceeds 2,048 bytes."),
            (!is_own_resource(server, headers, resource), "Its `resource` is not this server."),
            (matches!(&client, ClientId::Registered(it) if !it.lists(redirect_uri)), UNLISTED),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(bad_request(mistake));
        }
        let response = Response {
            redirect: parse_redirect(redirect_uri).map_err(|why| bad_request(&why))?,
            asks_to_write: scope.is_empty() || scope.split(' ').any(|scope| scope == Scope::WRITE),
            proof: CodeProof {
                challenge: challenge.into(),
                redirect_uri: Digest::of(&[redirect_uri.as_bytes()]),
            },
            state,
            issuer: server.base_url(headers),
            resource: server.mcp_url(headers),
        };
        Ok(Self { client_id, client, redirect_uri, response })
    }

    /// This may fetch the client's metadata, so it is only for a person who has signed in.
    pub(in crate::http) async fn verify(self, settings: &OAuthSpec) -> Result<VerifiedRequest<'a>, Error> {
        let Self { client_id, client, redirect_uri, response } = self;
        let publisher =
            if let ClientId::Document(url) = &client { url.host_str().map(str::to_owned) } else { None };
        let metadata = client.metadata(settings).await?;
        if !metadata.lists(redirect_uri) {
            return Err(bad_request(UNLISTED));
        }
        Ok(VerifiedRequest {
            is_published: publisher.is_some(),
            client: ConnectedClient {
                digest: Digest::of(&[client_id.as_bytes()]),
                name: metadata.name(),
                host: publisher.unwrap_or_else(|| response.destination()),
            },
            response,
        })
    }
}

const UNLISTED: &str = "The client does not list its `redirect_uri`.";

fn bad_request(mistake: &str) -> Error {
    Error::new(BAD_REQUEST, format!("The client's request is not valid. {mistake}"))
}

/// Older clients name no resource, and some name the whole server.
pub(super) fn is_own_resource(server: &AppState, headers: &HeaderMap, resource: &str) -> bool {
    let named = Url::parse(resource).map(|url| url.as_str().trim_end_matches('/').to_owned());
    resource.is_empty()
        || named.is_ok_and(|named| [server.mcp_url(headers), server.base_url(headers)].contains(&named))
}

impl VerifiedRequest<'_> {
    /// Connects the client, and returns where the browser takes its code.
    pub(in crate::http) async fn allow(
        self,
        connections: Connections<'_>,
        user: &Caller,
        may_write: bool,
        settings: &OAuthSpec,
    ) -> Result<Url, Error> {
        let Self { client, response, .. } = self;
        let grant = Grant {
            client,
            resource: response.resource.clone(),
            may_write: may_write && response.asks_to_write,
            lifetime: settings.connection_lifetime(),
        };
        let connection = connections.add(user, grant).await?;
        let mut url = response.url();
        let code = connections.issue(TokenKind::Code, &connection, Some(response.proof)).await?;
        url.query_pairs_mut().append_pair("code", &code);
        Ok(url)
    }

    pub(in crate::http) fn deny(self) -> Url {
        let mut url = self.response.url();
        url.query_pairs_mut().append_pair("error", "access_denied");
        url
    }
}

impl Response<'_> {
    /// The host that gets the code, or the scheme of the app that does.
    pub(in crate::http) fn destination(&self) -> String {
        match (self.redirect.scheme(), self.redirect.host_str()) {
            ("http" | "https", Some(host)) => host.into(),
            (scheme, _) => format!("{scheme}:"),
        }
    }

    fn url(&self) -> Url {
        let mut url = self.redirect.clone();
        let state = Some(("state", self.state)).filter(|_| !self.state.is_empty());
        url.query_pairs_mut().append_pair("iss", &self.issuer).extend_pairs(state);
        url
    }
}
