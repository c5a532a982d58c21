//! The OAuth clients that users have connected, and their tokens.
//!
//! A connection is an entry in the journal's key-value store, so that every replica knows it. A token is encrypted and
//! names its connection, so removing that ends all of its tokens at once.

use std::time::Duration;

use ambit_core::{Caller, Digest, Error, StoredCaller, TenantId, UserId};
use ambit_engine::Engine;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Each user has this many entries. A further connection takes the place of the oldest.
const SLOTS: u8 = 16;
pub(super) const ACCESS_TOKEN_LIFETIME: Duration = Duration::from_hours(1);
const CODE_LIFETIME: Duration = Duration::from_mins(5);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Connection {
    place: Place,
    pub(super) caller: StoredCaller,
    pub(super) client: ConnectedClient,
    /// The URL of the MCP endpoint that its tokens are for.
    pub(super) resource: String,
    pub(super) created_at: Timestamp,
    pub(super) expires_at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ConnectedClient {
    /// Of its `client_id`.
    pub(super) digest: Digest,
    pub(super) name: String,
    /// The host that publishes its metadata, or else the one that it redirects to.
    pub(super) host: String,
}

/// Where a connection is stored. `id` tells it from a later one in the same slot.
#[derive(Clone, Serialize, Deserialize)]
struct Place {
    tenant: Option<TenantId>,
    user: UserId,
    slot: u8,
    id: String,
}

impl Connection {
    pub(super) fn id(&self) -> &str {
        &self.place.id
    }

    pub(super) fn scope(&self) -> &'static str {
        if self.caller.is_read_only { "read" } else { "read write" }
    }
}

fn storage_key(tenant: Option<&TenantId>, user: &UserId, slot: u8) -> String {
    format!("oauth connection {}", json!([tenant, user, slot]))
}

impl Place {
    fn storage_key(&self) -> String {
        storage_key(self.tenant.as_ref(), &self.user, self.slot)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TokenKind {
    Code,
    Access,
    Refresh,
}

impl TokenKind {
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Code => "ambit_code_",
            Self::Access => "ambit_at_",
            Self::Refresh => "ambit_rt_",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Token {
    place: Place,
    /// A code or refresh token works once: while the store has an entry of this name.
    nonce: String,
    expires_at: Timestamp,
    /// What the request that redeems a code must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) proof: Option<CodeProof>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CodeProof {
    pub(super) challenge: String,
    pub(super) redirect_uri: Digest,
}

#[derive(Clone, Copy)]
pub(super) struct Connections<'a>(pub(super) &'a Engine);

impl Connections<'_> {
    /// Oldest first.
    pub(super) async fn of(self, user: &Caller) -> Result<Vec<Connection>, Error> {
        let in_slot =
            async |slot| self.0.ledger().kv().get(&storage_key(user.tenant(), user.user(), slot)).await;
        let mut connections: Vec<Connection> =
            try_join_all((0..SLOTS).map(in_slot)).await?.into_iter().flatten().collect();
        connections.sort_by_key(|connection| connection.created_at);
        Ok(connections)
    }

    pub(super) async fn add(self, user: &Caller, grant: Grant) -> Result<Connection, Error> {
        let Grant { client, resource, may_write, lifetime } = grant;
        let taken = Vec::from_iter(self.of(user).await?.iter().map(|connection| connection.place.slot));
        let slot =
            (0..SLOTS).find(|slot| !taken.contains(slot)).or(taken.first().copied()).unwrap_or_default();
        let created_at = self.0.ledger().now();
        let connection = Connection {
            place: Place {
                tenant: user.tenant().cloned(),
                user: user.user().clone(),
                slot,
                id: random_name(),
            },
            caller: StoredCaller { is_read_only: !may_write, ..StoredCaller::of(user) },
            client,
            resource,
            created_at,
            expires_at: created_at + lifetime,
        };
        self.0.ledger().kv().put(&connection.place.storage_key(), &connection, lifetime).await?;
        Ok(connection)
    }

    pub(super) async fn revoke(self, connection: &Connection) -> Result<(), Error> {
        Ok(self.0.ledger().kv().take::<Connection>(&connection.place.storage_key()).await.map(drop)?)
    }

    /// Revokes the user's connection with this id, or all of theirs. Returns how many that was.
    pub(super) async fn revoke_own(self, user: &Caller, id: Option<&str>) -> Result<usize, Error> {
        let connections = self.of(user).await?;
        let named = connections.iter().filter(|connection| id.is_none_or(|id| id == connection.id()));
        Ok(try_join_all(named.map(|connection| self.revoke(connection))).await?.len())
    }

    pub(super) async fn issue(
        self,
        kind: TokenKind,
        connection: &Connection,
        proof: Option<CodeProof>,
    ) -> Result<String, Error> {
        let ledger = self.0.ledger();
        let lifetime = match kind {
            TokenKind::Code => CODE_LIFETIME,
            TokenKind::Access => ACCESS_TOKEN_LIFETIME,
            TokenKind::Refresh => {
                connection.expires_at.duration_since(ledger.now()).try_into().unwrap_or_default()
            }
        };
        let token = Token {
            place: connection.place.clone(),
            nonce: random_name(),
            expires_at: ledger.now() + lifetime,
            proof,
        };
        if kind != TokenKind::Access {
            ledger.kv().put(&unused_key(&token), &true, lifetime).await?;
        }
        Ok(format!("{}{}", kind.prefix(), ledger.seal_token(kind.prefix(), &token)?))
    }

    /// `None` if the token is not of this kind, has expired, or its connection has ended.
    pub(super) async fn open(
        self,
        kind: TokenKind,
        text: &str,
    ) -> Result<Option<(Token, Connection)>, Error> {
        let ledger = self.0.ledger();
        let token = text
            .strip_prefix(kind.prefix())
            .and_then(|sealed| ledger.open_token::<Token>(kind.prefix(), sealed));
        let Some(token) = token.filter(|token| ledger.now() < token.expires_at) else { return Ok(None) };
        let stored: Option<Connection> = ledger.kv().get(&token.place.storage_key()).await?;
        Ok(stored
            .filter(|connection| connection.place.id == token.place.id)
            .map(|connection| (token, connection)))
    }

    /// Returns whether this is the token's first use. A second one means that it was stolen, and ends the connection.
    pub(super) async fn use_once(self, token: &Token, connection: &Connection) -> Result<bool, Error> {
        let is_first = self.0.ledger().kv().take::<bool>(&unused_key(token)).await?.is_some();
        if !is_first {
            self.revoke(connection).await?;
        }
        Ok(is_first)
    }
}

/// What a user has consented to.
pub(super) struct Grant {
    pub(super) client: ConnectedClient,
    pub(super) resource: String,
    pub(super) may_write: bool,
    pub(super) lifetime: Duration,
}

fn unused_key(token: &Token) -> String {
    format!("oauth unused {}", token.nonce)
}

fn random_name() -> String {
    hex::encode(rand::random::<[u8; 12]>())
}
