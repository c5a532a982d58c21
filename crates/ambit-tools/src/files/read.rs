//! Listing a folder, and reading part of a file.

use std::{
    collections::BTreeMap,
    io::{self, BufRead},
};

use ambit_core::{Error, text::prefix};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    folder::Folder,
    root::{RelativePath, io_error},
    visibility::Visibility,
};
use crate::source::MAX_RESULT_BYTES;

const PAGE_ENTRIES: usize = 500;
const DEFAULT_BYTES: usize = 64 * 1024;
/// The longest UTF-8 character, so that every read makes progress.
const MIN_BYTES: usize = 4;

#[derive(Deserialize)]
pub(super) struct List {
    cursor: Option<String>,
}

impl List {
    pub(super) fn run(
        &self,
        folder: &Folder<'_>,
        path: &RelativePath,
        visibility: &Visibility,
    ) -> Result<Value, Error> {
        let mut page = BTreeMap::new();
        let mut protected = 0;
        let mut is_truncated = false;
        for mut entry in folder.entries(path)? {
            let below = path.join(&entry.name);
            if !visibility.shows_name(&below, entry.kind) {
                continue;
            }
            if folder.is_protected(&below) {
                protected += 1;
                continue;
            }
            entry.name = folder.secrets.mask(&entry.name);
            if self.cursor.as_ref().is_none_or(|last| entry.name > *last) {
                page.insert(entry.name.clone(), entry);
            }
            is_truncated |= page.len() > PAGE_ENTRIES && page.pop_last().is_some();
        }
        let next = page.keys().next_back().filter(|_| is_truncated);
        Ok(json!({
            "path": path.to_string(),
            "entries": Vec::from_iter(page.values()),
            "protected": protected,
            "truncated": is_truncated,
            "nextCursor": next,
        }))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Read {
    start_line: Option<u64>,
    end_line: Option<u64>,
    #[serde(default)]
    offset: u64,
    max_bytes: Option<usize>,
}

/// A position in the decoded text.
struct Position {
    offset: u64,
    line: u64,
}

impl Read {
    pub(super) fn run(&self, folder: &Folder<'_>, path: &RelativePath) -> Result<Value, Error> {
        if self.start_line.zip(self.end_line).is_some_and(|(start, end)| start > end) {
            return Err(Error::invalid_arguments("`endLine` must not be less than `startLine`."));
        }
        let file = folder.file(path)?;
        let read = || {
            let mut result = json!({ "path": path.to_string(), "bytes": file.metadata()?.len() });
            let text = folder.text(file)?;
            result["binary"] = text.is_none().into();
            let (content, start, is_truncated) = match text {
                Some(text) => self.range(text)?,
                None => (String::new(), Position { offset: 0, line: 1 }, false),
            };
            result["startLine"] = start.line.into();
            result["truncated"] = is_truncated.into();
            result["nextOffset"] = is_truncated.then(|| start.offset + content.len() as u64).into();
            result["content"] = content.into();
            Ok(result)
        };
        read().map_err(|cause: io::Error| io_error(&path.to_string(), &cause))
    }

    /// Returns the text, its starting position, and whether it was truncated.
    fn range(&self, mut text: impl BufRead) -> io::Result<(String, Position, bool)> {
        let start = self.skip(&mut text)?;
        let max = self.max_bytes.unwrap_or(DEFAULT_BYTES).clamp(MIN_BYTES, MAX_RESULT_BYTES);
        let mut text = text.take((max + MIN_BYTES) as u64);
        let mut bytes = Vec::new();
        for _ in start.line..=self.end_line.unwrap_or(u64::MAX) {
            if text.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        Ok((prefix(&String::from_utf8_lossy(&bytes), max).into(), start, bytes.len() > max))
    }

    /// Skips to the first character that is at or after both `offset` and `start_line`.
    fn skip(&self, text: &mut impl BufRead) -> io::Result<Position> {
        let mut at = Position { offset: 0, line: 1 };
        let first_line = self.start_line.unwrap_or(1);
        loop {
            let mut skipped = 0;
            for &byte in text.fill_buf()? {
                let continues_a_character = byte & 0xc0 == 0x80;
                if at.offset >= self.offset && at.line >= first_line && !continues_a_character {
                    break;
                }
                at = Position { offset: at.offset + 1, line: at.line + u64::from(byte == b'\n') };
                skipped += 1;
            }
            if skipped == 0 {
                return Ok(at);
            }
            text.consume(skipped);
        }
    }
}
