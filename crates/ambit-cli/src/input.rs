//! Reads the operator's input from an argument, standard input or a file.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use ambit_core::long_numbers;
use serde_json::Value;

/// Several times the limit on a call's arguments, because that limit does not count white space.
const MAX_BYTES: u64 = 8 * 1024 * 1024;

/// The argument itself, or standard input for `-`. Input over the limit is cut, and the engine then refuses it.
pub(crate) fn text(argument: &str) -> io::Result<String> {
    if argument == "-" { read(io::stdin()).map(|(text, _)| text) } else { Ok(argument.into()) }
}

/// Invalid JSON becomes a string, which the engine then validates.
pub(crate) fn json(argument: &str) -> io::Result<Value> {
    text(argument).map(|text| serde_json::from_str(&text).unwrap_or_else(|_| text.into()))
}

pub(crate) fn file(path: &Path) -> Result<String, String> {
    match File::open(path).and_then(read) {
        Ok((text, true)) => Ok(text),
        Ok((_, false)) => Err(format!("it exceeds {MAX_BYTES} bytes")),
        Err(cause) => Err(format!("it cannot be read: {cause}")),
    }
}

/// The text, and whether that is all of it.
fn read(source: impl Read) -> io::Result<(String, bool)> {
    let mut bytes = Vec::new();
    let is_complete = source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BYTES;
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) if is_complete => Err(io::Error::other("the input is not UTF-8")),
        (text, ..) => Ok((text.into(), is_complete)),
    }
}

/// Like [`json`], but keeps every digit of long numbers.
pub(crate) fn arguments(argument: &str) -> io::Result<Value> {
    text(argument).map(|text| long_numbers::parse_arguments(&text).unwrap_or_else(|_| text.into()))
}
