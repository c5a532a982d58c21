//! The signed form of a run's evidence: a DSSE envelope with an Ed25519 signature.

use std::{fmt, str::FromStr};

use ambit_core::{Digest, run::PREDICATE_TYPE};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use ed25519_dalek::{
    Signer, SigningKey, VerifyingKey,
    pkcs8::{DecodePublicKey, EncodePublicKey},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const MAX_SIGNATURES: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Signature {
    /// Only a hint. Verification ignores it.
    keyid: Option<String>,
    sig: String,
}

/// The key that verifies evidence. Its text form is PEM.
#[derive(Debug, Clone, Copy)]
pub struct PublicKey(pub(crate) VerifyingKey);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unverified {
    #[error("it is not an Ed25519 public key in PEM, as `ambit evidence key` prints one")]
    NotAKey,
    #[error("its payload is not base64")]
    NotBase64,
    #[error("no signature in it is this key's: it was edited, or signed with another key")]
    BadSignature,
    #[error("it is signed, but is not the evidence of a run")]
    OtherType,
}

impl Envelope {
    pub(crate) fn sign(statement: &str, key: &SigningKey) -> Self {
        let signature = key.sign(&signed_bytes(PAYLOAD_TYPE, statement.as_bytes()));
        let keyid = Some(hex::encode(Digest::of(&[key.verifying_key().as_bytes()]).as_bytes()));
        Self {
            payload_type: PAYLOAD_TYPE.into(),
            payload: BASE64_STANDARD.encode(statement),
            signatures: vec![Signature { keyid, sig: BASE64_STANDARD.encode(signature.to_bytes()) }],
        }
    }

    /// The statement, and its digest.
    pub fn verify(&self, PublicKey(key): &PublicKey) -> Result<(Value, Digest), Unverified> {
        let payload = decode(&self.payload).ok_or(Unverified::NotBase64)?;
        let signed = signed_bytes(&self.payload_type, &payload);
        let signatures =
            self.signatures.iter().take(MAX_SIGNATURES).filter_map(|signature| decode(&signature.sig));
        let mut signatures = signatures.filter_map(|bytes| ed25519_dalek::Signature::from_slice(&bytes).ok());
        if !signatures.any(|signature| key.verify_strict(&signed, &signature).is_ok()) {
            return Err(Unverified::BadSignature);
        }
        let statement: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let is_evidence = self.payload_type == PAYLOAD_TYPE && statement["predicateType"] == PREDICATE_TYPE;
        is_evidence.then(|| (statement, Digest::of(&[&payload]))).ok_or(Unverified::OtherType)
    }
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(kind: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows both the standard and the URL-safe base64 alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_public_key_pem(Default::default()).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for PublicKey {
    type Err = Unverified;

    fn from_str(pem: &str) -> Result<Self, Unverified> {
        let tidy: Vec<_> = pem.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        VerifyingKey::from_public_key_pem(&tidy.join("\n")).map(Self).map_err(|_| Unverified::NotAKey)
    }
}
