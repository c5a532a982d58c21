//! Masks the configuration's secrets in everything that a source returns.

use std::{
    collections::VecDeque,
    io::{self, Read},
    mem,
    sync::Arc,
};

use aho_corasick::{AhoCorasick, MatchKind};
use ambit_core::{percent_encoded, text::MIN_SECRET_BYTES};
use serde_json::Value;

pub(crate) const MASK: &str = "[redacted]";
const CHUNK_BYTES: u64 = 64 * 1024;

#[derive(Clone)]
pub struct Secrets {
    all: Arc<[String]>,
    finder: AhoCorasick,
}

impl Secrets {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Result<Self, aho_corasick::BuildError> {
        let all: Arc<[String]> = secrets.into_iter().filter(|secret| !secret.is_empty()).collect();
        let spellings = all.iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES).flat_map(|secret| {
            let in_json = Value::from(secret.as_str()).to_string();
            let in_json = &in_json[1..in_json.len() - 1];
            let escaped = |unit| {
                char::from_u32(u32::from(unit))
                    .filter(char::is_ascii)
                    .map_or_else(|| format!("\\u{unit:04x}"), Into::into)
            };
            [
                secret.clone(),
                percent_encoded(secret),
                in_json.into(),
                in_json.encode_utf16().map(escaped).collect(),
            ]
        });
        Ok(Self {
            finder: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings)?,
            all,
        })
    }

    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        self.finder.is_match(bytes)
    }

    /// Masks a whole configuration value if it contains a secret, even one too short to mask in other text.
    pub(crate) fn setting<'a>(&self, value: &'a str) -> &'a str {
        if self.all.iter().any(|secret| value.contains(secret)) { MASK } else { value }
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        self.mask_cut(text, false)
    }

    /// If the text was truncated, its last bytes are dropped too, because they could be the start of a secret.
    pub(crate) fn mask_cut(&self, text: &str, is_cut: bool) -> String {
        let end = text.floor_char_boundary(self.safe_length(text.len(), is_cut));
        String::from_utf8_lossy(&self.mask_before(text.as_bytes(), end).0).into_owned()
    }

    pub(crate) fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.are_in(text.as_bytes()) => *text = self.mask(text),
            Value::Number(number) if self.are_in(number.to_string().as_bytes()) => *value = MASK.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.mask_json(member));
                *members =
                    mem::take(members).into_iter().map(|(name, member)| (self.mask(&name), member)).collect();
            }
            _ => {}
        }
    }

    pub(crate) fn masking<R: Read>(&self, source: R) -> Masking<'_, R> {
        Masking { secrets: self, source, pending: Vec::new(), ready: VecDeque::new() }
    }

    /// The length of the prefix in which any secret that starts is also complete.
    fn safe_length(&self, length: usize, has_more: bool) -> usize {
        length.saturating_sub(if has_more { self.finder.max_pattern_len() } else { 0 })
    }

    /// Masks `bytes[..end]`, and returns how many bytes it consumed. That exceeds `end` if a secret spans it.
    fn mask_before(&self, bytes: &[u8], end: usize) -> (Vec<u8>, usize) {
        let mut masked = Vec::with_capacity(end);
        let mut taken = 0;
        for found in self.finder.find_iter(bytes).take_while(|found| found.start() < end) {
            masked.extend([&bytes[taken..found.start()], MASK.as_bytes()].concat());
            taken = found.end();
        }
        masked.extend(bytes.get(taken..end).unwrap_or_default());
        (masked, taken.max(end))
    }
}

/// A reader that masks secrets. Files are masked before a range is cut out, so that no range contains part of a
/// secret.
pub(crate) struct Masking<'a, R> {
    secrets: &'a Secrets,
    source: R,
    pending: Vec<u8>,
    ready: VecDeque<u8>,
}

impl<R: Read> Read for Masking<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut has_more = true;
        while self.ready.is_empty() && has_more {
            has_more = self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.pending)? > 0;
            let end = self.secrets.safe_length(self.pending.len(), has_more);
            let (masked, taken) = self.secrets.mask_before(&self.pending, end);
            self.pending.drain(..taken);
            self.ready = masked.into();
        }
        self.ready.read(buffer)
    }
}
