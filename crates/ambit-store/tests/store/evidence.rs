use std::sync::Arc;

use ambit_core::run::PREDICATE_TYPE;
use ambit_store::{Envelope, Keyring, Ledger, MemoryJournal, PublicKey};
use ambit_test_support::mutate;
use serde_json::json;

#[tokio::test]
async fn a_changed_envelope_or_key_verifies_the_signed_statement_or_nothing() {
    let ledger = Ledger::open(Arc::new(MemoryJournal::default()), Keyring::ephemeral()).await.unwrap();
    let (statement, key) =
        (json!({ "predicateType": PREDICATE_TYPE, "predicate": "é" }), ledger.public_key());
    let (signed, mut verified) = (json!(ledger.sign(&statement.to_string())), 0);
    for mut rng in mutate::rounds(500) {
        let other_key = mutate::text(&key.to_string(), &mut rng).parse::<PublicKey>();
        let Ok(envelope) = serde_json::from_value::<Envelope>(mutate::json(&signed, &mut rng)) else {
            continue;
        };
        if let Ok((read, _)) = envelope.verify(&other_key.unwrap_or(key)) {
            assert_eq!(read, statement, "{envelope:?}");
            verified += 1;
        }
    }
    assert!(verified > 5, "{verified}");
}
