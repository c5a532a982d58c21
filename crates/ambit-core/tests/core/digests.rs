use ambit_core::{Digest, canonical_json, quote_unsafe_integers};
use ambit_test_support::mutate;
use serde_json::json;

#[test]
fn the_canonical_form_follows_rfc_8785() {
    let cases = [
        (r#"{ "b": [1.0, 2.50, 1e21, 1e-7, -0.0], "a": null }"#, r#"{"a":null,"b":[1,2.5,1e+21,1e-7,0]}"#),
        (r#""\u00e9\u001f\/\t\u007f""#, "\"é\\u001f/\\t\u{7f}\""),
        // Names sort by UTF-16 code units, so an emoji comes before U+FF21.
        (r#"{"Ａ": 1, "🦀": 2, "z": 3, "10": 4, "9": 5}"#, r#"{"10":4,"9":5,"z":3,"🦀":2,"Ａ":1}"#),
    ];
    for (text, canonical) in cases {
        assert_eq!(canonical_json(serde_json::from_str(text).unwrap()), canonical);
    }
}

#[test]
fn neighbouring_large_ids_have_different_digests() {
    let of = |id: u64| Digest::of_json(json!({ "id": id }));
    assert_ne!(of(9_007_199_254_740_992), of(9_007_199_254_740_993));
}

#[test]
fn a_digest_is_sha_256_and_reads_back() {
    let text = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(Digest::of(&[b"a", b"bc"]).to_string(), text);
    assert_eq!(text.parse::<Digest>().unwrap(), Digest::of(&[b"abc"]));
}

#[test]
fn the_quick_way_gives_what_the_rfcs_library_does() {
    let every_escape = String::from_iter((0..=0xa0).map(char::from));
    let sample = json!({ "b": [1, -2, { "z": null, "A": true, "\"": 0, "\n": 0, "#": 0 }], "a": every_escape, "a b": "🦀\u{2028}" });
    for mut rng in mutate::rounds(1000) {
        let mut value = mutate::json(&sample, &mut rng);
        quote_unsafe_integers(&mut value);
        assert_eq!(canonical_json(value.clone()), serde_json_canonicalizer::to_string(&value).unwrap());
    }
}
