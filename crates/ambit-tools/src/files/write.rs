//! Replacing a file, showing that first, and putting it back.

use std::{borrow::Cow, io::Read};

use ambit_core::{Digest, Error, ErrorCode, MAX_ARGUMENT_BYTES, Reason, text::quoted};
use ambit_engine::{Output, Preview, Shown};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    folder::{Folder, protected},
    root::{Below, UNKNOWN_FILE, failed},
};
use crate::lock::diff;

const TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "file_too_large");
const NOT_UTF8: Reason = Reason::new(ErrorCode::Conflict, "file_not_utf8");
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const CHANGED: Reason = Reason::new(ErrorCode::Conflict, "file_changed");

pub(super) struct Write {
    /// `None` removes the file, which only an undo does.
    content: Option<Vec<u8>>,
    /// For an undo: what the write left, and the file must still hold.
    over: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Undo {
    /// In base64.
    previous: Option<String>,
    written: Option<Digest>,
}

fn digest(content: Option<&[u8]>) -> Option<Digest> {
    content.map(|content| Digest::of(&[content]))
}

/// As a read decodes it.
fn text(content: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

impl Write {
    pub(super) fn of(content: &str) -> Self {
        Self { content: Some(content.into()), over: None }
    }

    pub(super) fn undoing(undo: Value) -> Result<Self, Error> {
        let Undo { previous, written } = serde_json::from_value(undo).map_err(Error::internal)?;
        let content =
            previous.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(Error::internal)?;
        Ok(Self { content, over: written })
    }

    pub(super) fn preview(&self, folder: &Folder<'_>, path: &Below) -> Result<Preview, Error> {
        let old = self.present(folder, path)?;
        let change = match (&old, &self.content) {
            (None, _) => "create",
            (_, None) => "remove",
            _ => "replace",
        };
        let [before, after] = [&old, &self.content].map(|bytes| text(bytes.as_deref().unwrap_or_default()));
        let preview = json!({ "path": path.to_string(), "change": change, "diff": folder.secrets.mask(&diff(&before, &after)) });
        Ok(Preview { shown: Shown { preview, private: Vec::new() }, state: json!(digest(old.as_deref())) })
    }

    pub(super) fn run(
        &self,
        folder: &Folder<'_>,
        path: &Below,
        previewed: Option<&Value>,
    ) -> Result<Output, Error> {
        let old = self.present(folder, path)?;
        if previewed.is_some_and(|state| *state != json!(digest(old.as_deref()))) {
            let message =
                "The file has changed since the preview, so nothing was written. Read it, and propose again.";
            return Err(Error::new(Reason::STALE_PREVIEW, message));
        }
        let content = self.replacing(old.as_deref());
        folder.put(path, content.as_deref())?;
        let result = json!({ "path": path.to_string(), "bytes": content.as_ref().map_or(0, Vec::len), "created": old.is_none() });
        let undo = Undo {
            previous: old.map(|old| BASE64_STANDARD.encode(old)),
            written: digest(content.as_deref()),
        };
        Ok(Output { result, undo: Some(json!(undo)) })
    }

    /// Fails unless an earlier step of the same undo leaves the file as this one expects it.
    pub(super) fn check_follows(&self, earlier: &Self, path: &Below) -> Result<(), Error> {
        if self.over == digest(earlier.content.as_deref()) { Ok(()) } else { Err(changed(path)) }
    }

    /// A read does not show a byte order mark, so an edit keeps it. An undo puts back the very bytes.
    fn replacing(&self, old: Option<&[u8]>) -> Option<Vec<u8>> {
        let content = self.content.as_deref()?;
        let loses_mark =
            old.is_some_and(|old| old.starts_with(BYTE_ORDER_MARK)) && !content.starts_with(BYTE_ORDER_MARK);
        Some(if loses_mark && self.over.is_none() {
            [BYTE_ORDER_MARK, content].concat()
        } else {
            content.into()
        })
    }

    /// What the file holds, if it may be replaced.
    fn present(&self, folder: &Folder<'_>, path: &Below) -> Result<Option<Vec<u8>>, Error> {
        let (name, mut bytes) = (path.to_string(), Vec::new());
        let old = match folder.file(path) {
            Err(error) if *error.reason() == UNKNOWN_FILE => None,
            file => {
                file?
                    .take(MAX_ARGUMENT_BYTES as u64 + 1)
                    .read_to_end(&mut bytes)
                    .map_err(|cause| failed(&name, &cause))?;
                Some(bytes)
            }
        };
        match old.as_deref() {
            old if self.over.is_some() && self.over != digest(old) => Err(changed(path)),
            Some(old) if old.len() > MAX_ARGUMENT_BYTES => Err(Error::new(
                TOO_LARGE,
                format!("{} exceeds 1 MiB, so replacing it could not be undone.", quoted(&name)),
            )),
            // Whoever has read it saw the mask, and would write that back.
            Some(old) if self.over.is_none() && folder.secrets.are_in(text(old).as_bytes()) => {
                Err(protected(path))
            }
            // UTF-16 without its mark is valid UTF-8, with zeros that no text has.
            Some(old) if self.over.is_none() && (str::from_utf8(old).is_err() || old.contains(&0)) => {
                Err(Error::new(
                    NOT_UTF8,
                    format!(
                        "{} has another encoding than UTF-8, so writing it would damage the text that is not edited. \
                     Ask for it to be saved as UTF-8, or write a new file.",
                        quoted(&name)
                    ),
                ))
            }

            _ => Ok(old),
        }
    }
}

fn changed(path: &Below) -> Error {
    let name = quoted(&path.to_string());
    Error::new(CHANGED, format!("{name} has changed since it was written, so it is left as it is."))
}
