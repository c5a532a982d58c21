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
    root::{Below, failed},
    visibility::Visibility,
};
use crate::source::MAX_RESULT_BYTES;

const PAGE_ENTRIES: usize = 500;
const DEFAULT_BYTES: usize = 64 * 1024;
/// Room for any one character, so that every read gets on.
const MIN_BYTES: usize = 4;

#[derive(Deserialize)]
pub(super) struct List {
    cursor: Option<String>,
}

impl List {
    pub(super) fn run(
        &self,
        folder: &Folder<'_>,
        path: &Below,
        visibility: &Visibility,
    ) -> Result<Value, Error> {
        let (mut page, mut protected, mut is_cut) = (BTreeMap::new(), 0, false);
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
            is_cut |= page.len() > PAGE_ENTRIES && page.pop_last().is_some();
        }
        let next = page.keys().next_back().filter(|_| is_cut);
        Ok(json!({
            "path": path.to_string(),
            "entries": Vec::from_iter(page.values()),
            "protected": protected,
            "truncated": is_cut,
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

/// A place in a file's text.
struct Position {
    offset: u64,
    line: u64,
}

impl Read {
    pub(super) fn run(&self, folder: &Folder<'_>, path: &Below) -> Result<Value, Error> {
        if self.start_line.zip(self.end_line).is_some_and(|(start, end)| start > end) {
            return Err(Error::invalid_arguments("`endLine` must not be less than `startLine`."));
        }
        let file = folder.file(path)?;
        let read = || {
            let mut result = json!({ "path": path.to_string(), "bytes": file.metadata()?.len() });
            let text = folder.text(file)?;
            result["binary"] = text.is_none().into();
            let (content, start, is_cut) = match text {
                Some(text) => self.range(text)?,
                None => (String::new(), Position { offset: 0, line: 1 }, false),
            };
            result["startLine"] = start.line.into();
            result["truncated"] = is_cut.into();
            result["nextOffset"] = is_cut.then(|| start.offset + content.len() as u64).into();
            result["content"] = content.into();
            Ok(result)
        };
        read().map_err(|cause: io::Error| failed(&path.to_string(), &cause))
    }

    /// The text, where it starts, and whether the range holds more.
    fn range(&self, mut text: impl BufRead) -> io::Result<(String, Position, bool)> {
        let (start, max) = (
            self.skip(&mut text)?,
            self.max_bytes.unwrap_or(DEFAULT_BYTES).clamp(MIN_BYTES, MAX_RESULT_BYTES),
        );
        let (mut text, mut bytes) = (text.take((max + MIN_BYTES) as u64), Vec::new());
        for _ in start.line..=self.end_line.unwrap_or(u64::MAX) {
            if text.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        Ok((prefix(&String::from_utf8_lossy(&bytes), max).into(), start, bytes.len() > max))
    }

    /// To the first character that is at or after both the offset and the first line.
    fn skip(&self, text: &mut impl BufRead) -> io::Result<Position> {
        let (mut at, first_line) = (Position { offset: 0, line: 1 }, self.start_line.unwrap_or(1));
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
