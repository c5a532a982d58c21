//! The bytes that are sealed for the payloads of one append. They are part of the stored format.
//!
//! Format 1 has one payload a line. Format 2 has a zero, and then the same lines compressed, with their salts as bytes.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use memchr::memchr;

use super::layout::SALT_DIGITS;

const COMPRESSED: u8 = 0;
const SALT_BYTES: usize = SALT_DIGITS / 2;

/// Text that most payloads have parts of. Without it, a few hundred bytes would hardly compress.
const DICTIONARY: &str = concat!(
    r#"{"code":"invalid_arguments","reason":"","message":"The ","details":{"goal":"attributes":{"#,
    r#""name":"","roles":["reader"],"scopes":[],"timeZone":"UTC","key":"{"tenant":"","user":"#,
    r#"{"tool":"data_query","arguments":{"entity":"s","fields":["id","name","created_at"],"#,
    r#""sql":"SELECT "binding":"sha256:"where":[{"field":"id","op":"eq","value":"#,
    r#"}],"whereAny":[],"orderBy":[],"limit":20},"resources":[""#,
    r#"{"rows":[{"id":"}],"truncated":false,"nextCursor":null}"#,
);

/// Each payload is its salt in hex digits, and then its JSON. `None` if one of them is not.
pub(super) fn pack<'a>(payloads: impl Iterator<Item = &'a String> + Clone) -> Option<Vec<u8>> {
    let mut lines = Vec::with_capacity(payloads.clone().map(String::len).sum());
    for payload in payloads {
        let (salt, json) = payload.split_at_checked(SALT_DIGITS)?;
        lines.extend(u128::from_str_radix(salt, 16).ok()?.to_be_bytes());
        lines.extend(json.as_bytes());
        lines.push(b'\n');
    }
    Some([&[COMPRESSED], &*compress_prepend_size_with_dict(&lines, DICTIONARY.as_bytes())].concat())
}

pub(super) fn unpack(packed: &[u8]) -> Option<Vec<String>> {
    let [COMPRESSED, compressed @ ..] = packed else {
        return Some(str::from_utf8(packed).ok()?.lines().map(Into::into).collect());
    };
    let lines = decompress_size_prepended_with_dict(compressed, DICTIONARY.as_bytes()).ok()?;
    let mut rest = &lines[..];
    let mut payloads = Vec::new();
    while let Some(salt) = rest.split_off(..SALT_BYTES) {
        let json = rest.split_off(..=memchr(b'\n', rest)?)?;
        payloads.push(hex::encode(salt) + str::from_utf8(json).ok()?.strip_suffix('\n')?);
    }
    Some(payloads)
}
