//! The host key, and the keys derived from it for each purpose.

use std::{fmt, fs, io, io::Write, path::Path};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use ed25519_dalek::SigningKey;
use hkdf::Hkdf;
use hmac::{Hmac, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

const MIN_KEY_CHARACTERS: usize = 32;
const KEY_ID_BYTES: usize = 8;
const NONCE_BYTES: usize = 24;

/// An HMAC-SHA-256 output.
pub type Tag = [u8; 32];

/// Names a host key without revealing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyId(pub [u8; KEY_ID_BYTES]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "a host key is at least {MIN_KEY_CHARACTERS} random characters; `openssl rand -hex 32` makes one"
    )]
    TooShort,
    #[error(transparent)]
    File(#[from] io::Error),
}

pub(crate) struct HostKey {
    pub(crate) id: KeyId,
    sealing: XChaCha20Poly1305,
    authenticating: Hmac<Sha256>,
    indexing: Hmac<Sha256>,
    signing: [u8; 32],
}

impl HostKey {
    #[expect(clippy::expect_used, reason = "32 bytes is a legal length for both HKDF and HMAC")]
    fn derive(secret: &[u8]) -> Self {
        let hkdf = Hkdf::<Sha256>::new(Some(b"ambit.host-key.v1"), secret);
        let key = |purpose: &str| {
            let mut key = [0; 32];
            hkdf.expand(purpose.as_bytes(), &mut key).expect("the length is legal");
            key
        };
        let hmac = |purpose| Hmac::new_from_slice(&key(purpose)).expect("the length is legal");
        let id = key("id");
        Self {
            id: KeyId(std::array::from_fn(|index| id[index])),
            sealing: XChaCha20Poly1305::new(&key("seal").into()),
            authenticating: hmac("authenticate"),
            indexing: hmac("index"),
            signing: key("sign"),
        }
    }

    pub(crate) fn authenticate(&self, message: &[u8]) -> Tag {
        self.authenticating.clone().chain_update(message).finalize().into_bytes().into()
    }

    pub(crate) fn is_authentic(&self, message: &[u8], tag: &Tag) -> bool {
        self.authenticating.clone().chain_update(message).verify_slice(tag).is_ok()
    }

    pub(crate) fn signing_key(&self) -> SigningKey {
        SigningKey::from_bytes(&self.signing)
    }

    /// A keyed hash for looking a value up without storing it.
    pub(crate) fn index(&self, value: &[u8]) -> Tag {
        self.indexing.clone().chain_update(value).finalize().into_bytes().into()
    }
}

/// The current host key, and the retired keys that are still needed to read old runs.
pub struct Keyring {
    current: HostKey,
    retired: Vec<HostKey>,
}

impl Keyring {
    /// Reads keys separated by commas or white space, the current one first.
    pub fn parse(keys: &SecretString) -> Result<Self, KeyError> {
        let keys =
            keys.expose_secret().split(|character: char| character == ',' || character.is_whitespace());
        let mut keys = keys.filter(|key| !key.is_empty()).map(|key| {
            (key.len() >= MIN_KEY_CHARACTERS)
                .then(|| HostKey::derive(key.as_bytes()))
                .ok_or(KeyError::TooShort)
        });
        Ok(Self {
            current: keys.next().ok_or(KeyError::TooShort)??,
            retired: keys.collect::<Result<_, _>>()?,
        })
    }

    /// A random key that is never saved, for an in-memory journal.
    pub fn ephemeral() -> Self {
        Self { current: HostKey::derive(&rand::random::<[u8; 32]>()), retired: Vec::new() }
    }

    pub fn read(file: &Path) -> Result<Self, KeyError> {
        Self::parse(&fs::read_to_string(file)?.into())
    }

    /// Writes a new key with mode 0600, unless the file exists. Processes that race all get the same key.
    pub fn read_or_create(file: &Path) -> Result<Self, KeyError> {
        if !file.try_exists()? {
            let folder = file.parent().unwrap_or(Path::new("."));
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(draft, "{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))?;
            draft.as_file().sync_all()?;
            match draft.persist_noclobber(file) {
                Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error)?,
                // Sync the folder too: a journal whose key was lost in a power cut could never be read again.
                _ if cfg!(unix) => fs::File::open(folder)?.sync_all()?,
                _ => {}
            }
        }
        Self::read(file)
    }

    pub(crate) fn current(&self) -> &HostKey {
        &self.current
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &HostKey> {
        [&self.current].into_iter().chain(&self.retired)
    }

    pub(crate) fn get(&self, id: KeyId) -> Option<&HostKey> {
        self.all().find(|key| key.id == id)
    }

    /// Returns the key's id, a random nonce and the ciphertext. Opening it needs the same `associated_data`.
    pub(crate) fn seal(
        &self,
        associated_data: &[u8],
        plaintext: &[u8],
    ) -> Result<Vec<u8>, chacha20poly1305::Error> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let ciphertext =
            self.current.sealing.encrypt(&nonce.into(), Payload { msg: plaintext, aad: associated_data })?;
        Ok([&self.current.id.0[..], &nonce, &ciphertext].concat())
    }

    pub(crate) fn open(&self, associated_data: &[u8], sealed: &[u8]) -> Result<Vec<u8>, UnsealError> {
        let (id, rest) = sealed.split_first_chunk().ok_or(UnsealError::Altered)?;
        let (nonce, ciphertext) = rest.split_first_chunk::<NONCE_BYTES>().ok_or(UnsealError::Altered)?;
        let key = self.get(KeyId(*id)).ok_or(UnsealError::UnknownKey(KeyId(*id)))?;
        key.sealing
            .decrypt(nonce.into(), Payload { msg: ciphertext, aad: associated_data })
            .map_err(|_| UnsealError::Altered)
    }
}

pub(crate) enum UnsealError {
    UnknownKey(KeyId),
    Altered,
}
