//! Splits events into a template, which similar calls share, and the few values that are one call's own.
//!
//! Joining the two gives the very same bytes, which the hash chain needs. All of this is part of the stored format.

use std::fmt::Write;

use ambit_core::{Digest, RequestId};
use jiff::Timestamp;
use memchr::memmem;

use crate::journal::Segment;

// The markers in a template. JSON never holds a control character as it is.
/// Stands for 32 bytes.
const DIGEST: char = '\u{1}';
/// Stands for 8 bytes: the nanoseconds since 1970.
const TIME: char = '\u{2}';
/// Stands for 16 bytes.
const REQUEST_ID: char = '\u{3}';
/// Stands for a byte that gives a length, and text of that length.
const TEXT: char = '\u{4}';
/// Separates the events of two appends.
const NEXT_SEGMENT: char = '\u{5}';

const BEFORE_VALUE: &str = r#"":""#;

pub(super) struct SplitEvents {
    pub(super) template: String,
    pub(super) fills: Vec<u8>,
}

impl SplitEvents {
    /// `None` if the events hold something that would be taken for a marker.
    pub(super) fn of(segments: &[&Segment]) -> Option<Self> {
        let mut split = Self { template: String::with_capacity(1024), fills: Vec::with_capacity(256) };
        for Segment { first, events, .. } in segments {
            if char::from(events.bytes().fold(u8::MAX, u8::min)) <= NEXT_SEGMENT {
                return None;
            }
            split.template.extend((*first > 0).then_some(NEXT_SEGMENT));
            split.add(events);
        }
        Some(split)
    }

    /// Looks at each member whose value is a string. It need not parse the JSON, because whatever it takes out is put back.
    fn add(&mut self, events: &str) {
        let mut copied = 0;
        for found in memmem::find_iter(events.as_bytes(), BEFORE_VALUE) {
            let Some(before) = events.get(copied..found) else { continue };
            let start = found + BEFORE_VALUE.len();
            let name = before.rsplit('"').next().unwrap_or_default();
            let value = events[start..].split('"').next().unwrap_or_default();
            if let Some(marker) = self.fill(name, value) {
                self.template.push_str(&events[copied..start]);
                self.template.push(marker);
                copied = start + value.len();
            }
        }
        self.template.push_str(&events[copied..]);
    }

    /// Takes the member's value, if it differs from call to call, and returns its marker.
    fn fill(&mut self, name: &str, value: &str) -> Option<char> {
        match name {
            "caller" | "request" | "plan" | "result" | "error" | "preview" if is_lowercase(value) => {
                self.fills.extend(value.parse::<Digest>().ok()?.as_bytes());
                Some(DIGEST)
            }
            "at" => {
                let time = value.parse::<Timestamp>().ok().filter(|time| time.to_string() == value)?;
                self.fills.extend(i64::try_from(time.as_nanosecond()).ok()?.to_be_bytes());
                Some(TIME)
            }
            "requestId" if let Some(uuid) = request_uuid(value) => {
                self.fills.extend(uuid);
                Some(REQUEST_ID)
            }
            "requestId" | "tenant" => {
                self.fills.push(u8::try_from(value.len()).ok()?);
                self.fills.extend(value.as_bytes());
                Some(TEXT)
            }
            _ => None,
        }
    }

    /// The segments, without their payloads. `None` if the values do not fit the template.
    pub(super) fn join(&self) -> Option<Vec<Segment>> {
        let mut fills = &self.fills[..];
        let mut segments = Vec::new();
        let mut first = 0;
        for template in self.template.split(NEXT_SEGMENT) {
            let events = filled(template, &mut fills)?;
            let length = events.lines().count() as u64;
            segments.push(Segment { first, events, payloads: None });
            first += length;
        }
        fills.is_empty().then_some(segments)
    }
}

fn filled(template: &str, fills: &mut &[u8]) -> Option<String> {
    let mut events = String::with_capacity(2 * template.len());
    for character in template.chars() {
        match character {
            DIGEST => write!(events, "{}", Digest::from_bytes(take(fills)?)),
            TIME => write!(
                events,
                "{}",
                Timestamp::from_nanosecond(i64::from_be_bytes(take(fills)?).into()).ok()?
            ),
            REQUEST_ID => write!(events, "{}", RequestId::from_uuid(u128::from_be_bytes(take(fills)?))),
            TEXT => {
                let [length] = take(fills)?;
                events.write_str(str::from_utf8(fills.split_off(..usize::from(length))?).ok()?)
            }
            other => events.write_char(other),
        }
        .ok()?;
    }
    Some(events)
}

fn take<const BYTES: usize>(fills: &mut &[u8]) -> Option<[u8; BYTES]> {
    fills.split_off(..BYTES)?.try_into().ok()
}

fn request_uuid(id: &str) -> Option<[u8; 16]> {
    hex::FromHex::from_hex(id.strip_prefix("req_").filter(|digits| is_lowercase(digits))?).ok()
}

fn is_lowercase(digits: &str) -> bool {
    digits.bytes().filter(u8::is_ascii_uppercase).count() == 0
}
