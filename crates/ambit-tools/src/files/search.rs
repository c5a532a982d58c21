//! Finding text in the files below a path.

use std::io::{self, BufRead, Read};

use ambit_core::{Error, text::abridged};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, folder::Folder, root::RelativePath, visibility::Visibility};

const MAX_MATCHES: usize = 100;
const MAX_ENTRIES: usize = 20_000;
const MAX_SCANNED_BYTES: usize = 256 * 1024 * 1024;
const MAX_LINE_BYTES: u64 = 1024 * 1024;
const EXCERPT_BYTES: usize = 400;

#[derive(Deserialize)]
pub(super) struct Search {
    text: String,
}

#[derive(Default)]
struct Findings {
    matches: Vec<Value>,
    /// Files that are binary, protected or not regular, or cannot be read.
    skipped: usize,
    entries: usize,
    scanned: usize,
    is_truncated: bool,
}

impl Search {
    pub(super) fn run(
        &self,
        folder: &Folder<'_>,
        path: &RelativePath,
        visibility: &Visibility,
    ) -> Result<Value, Error> {
        let wanted = self.text.to_lowercase();
        let mut found = Findings::default();
        let mut pending = match folder.file(path) {
            Ok(_) => vec![(path.clone(), Kind::File)],
            Err(_) => found.list_folder(folder, path)?,
        };
        while let Some((path, kind)) = pending.pop() {
            let was_searched = match kind {
                _ if !visibility.shows_name(&path, kind) => continue,
                Kind::File if !visibility.shows_content(&path) => false,
                Kind::Folder => found.list_folder(folder, &path).map(|more| pending.extend(more)).is_ok(),
                Kind::File => found.scan(folder, &path, &wanted).unwrap_or(false),
                _ => false,
            };
            found.skipped += usize::from(!was_searched);
            if found.is_full() || folder.stop.is_cancelled() {
                found.is_truncated = true;
                break;
            }
        }
        found.matches.truncate(MAX_MATCHES);
        Ok(json!({ "matches": found.matches, "skipped": found.skipped, "truncated": found.is_truncated }))
    }
}

impl Findings {
    fn is_full(&self) -> bool {
        self.matches.len() > MAX_MATCHES || self.scanned > MAX_SCANNED_BYTES
    }

    /// Returns the entries in reverse order, because the caller pops them from the end.
    fn list_folder(
        &mut self,
        folder: &Folder<'_>,
        path: &RelativePath,
    ) -> Result<Vec<(RelativePath, Kind)>, Error> {
        let mut listed = folder.entries(path)?;
        let mut entries = Vec::from_iter(listed.by_ref().take(MAX_ENTRIES - self.entries));
        self.entries += entries.len();
        self.is_truncated |= listed.next().is_some();
        entries.sort_by(|a, b| b.name.cmp(&a.name));
        Ok(entries.iter().map(|entry| (path.join(&entry.name), entry.kind)).collect())
    }

    /// Whether the file could be searched.
    fn scan(&mut self, folder: &Folder<'_>, path: &RelativePath, wanted: &str) -> io::Result<bool> {
        let Some(mut text) = folder.text(folder.file(path).map_err(io::Error::other)?)? else {
            return Ok(false);
        };
        let mut bytes = Vec::new();
        let mut number = 1;
        while !self.is_full() && text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            if let Some(at) = line.to_lowercase().find(wanted) {
                // Map the position back to the original line, because lowercasing can change a letter's length.
                let mut lowered = 0;
                let at = line
                    .find(|letter: char| {
                        lowered += letter.to_lowercase().map(char::len_utf8).sum::<usize>();
                        lowered > at
                    })
                    .unwrap_or_default();
                let excerpt = &line[line.floor_char_boundary(at.saturating_sub(EXCERPT_BYTES / 2))..];
                let path = folder.secrets.mask(&path.to_string());
                let text = abridged(excerpt.trim_end(), EXCERPT_BYTES);
                self.matches.push(json!({ "path": path, "line": number, "text": text }));
            }
            number += u64::from(bytes.ends_with(b"\n"));
            self.scanned += bytes.len();
            bytes.clear();
        }
        Ok(true)
    }
}
