//! Previews, performs and undoes a file write.

use std::{borrow::Cow, io::Read};

use ambit_core::{Digest, Error, ErrorCode, MAX_ARGUMENT_BYTES, Reason, text::quoted};
use ambit_engine::{FileChange, LazyJson, Output, Preview, PreviewedCall};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    folder::{Folder, protected},
    root::{RelativePath, UNKNOWN_FILE, io_error},
};
use crate::lock::diff;

const TOO_LARGE: Reason = Reason::new(ErrorCode::LimitExceeded, "file_too_large");
const NOT_UTF8: Reason = Reason::new(ErrorCode::Conflict, "file_not_utf8");
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const CHANGED: Reason = Reason::new(ErrorCode::Conflict, "file_changed");

pub(super) struct Write {
    /// `None` removes the file, which only an undo does.
    content: Option<Vec<u8>>,
    /// Set for an undo: the digest of what the original write left, which the file must still contain.
    expected_digest: Option<Digest>,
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

/// Decodes the content in the same way as the read tool.
fn text(content: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

impl Write {
    pub(super) fn of(content: &str) -> Self {
        Self { content: Some(content.into()), expected_digest: None }
    }

    pub(super) fn undoing(undo: Value) -> Result<Self, Error> {
        let Undo { previous, written } = serde_json::from_value(undo).map_err(Error::internal)?;
        let content =
            previous.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(Error::internal)?;
        Ok(Self { content, expected_digest: written })
    }

    pub(super) fn preview(&self, folder: &Folder<'_>, path: &RelativePath) -> Result<PreviewedCall, Error> {
        let old = self.current_content(folder, path)?;
        let change = match (&old, &self.content) {
            (None, _) => FileChange::Create,
            (_, None) => FileChange::Remove,
            _ => FileChange::Replace,
        };
        let [before, after] = [&old, &self.content].map(|bytes| text(bytes.as_deref().unwrap_or_default()));
        let preview = Preview::File {
            path: path.to_string(),
            change,
            diff: folder.secrets.mask(&diff(&before, &after)),
        };
        Ok(PreviewedCall { preview, restricted: Vec::new(), state: json!(digest(old.as_deref())) })
    }

    pub(super) fn run(
        &self,
        folder: &Folder<'_>,
        path: &RelativePath,
        previewed: Option<&Value>,
    ) -> Result<Output, Error> {
        let old = self.current_content(folder, path)?;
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
        Ok(Output { result, undo: Some(LazyJson::of(&undo)) })
    }

    /// Fails unless an earlier step of the same undo leaves the file as this one expects it.
    pub(super) fn check_follows(&self, earlier: &Self, path: &RelativePath) -> Result<(), Error> {
        if self.expected_digest == digest(earlier.content.as_deref()) { Ok(()) } else { Err(changed(path)) }
    }

    /// The new content, with the old file's byte order mark kept, because a read hides that mark. An undo restores
    /// the exact bytes.
    fn replacing(&self, old: Option<&[u8]>) -> Option<Vec<u8>> {
        let content = self.content.as_deref()?;
        let loses_mark =
            old.is_some_and(|old| old.starts_with(BYTE_ORDER_MARK)) && !content.starts_with(BYTE_ORDER_MARK);
        Some(if loses_mark && self.expected_digest.is_none() {
            [BYTE_ORDER_MARK, content].concat()
        } else {
            content.into()
        })
    }

    /// Reads the file, or `None` if it does not exist. Fails if the file must not be replaced.
    fn current_content(&self, folder: &Folder<'_>, path: &RelativePath) -> Result<Option<Vec<u8>>, Error> {
        let name = path.to_string();
        let mut bytes = Vec::new();
        let old = match folder.file(path) {
            Err(error) if *error.reason() == UNKNOWN_FILE => None,
            file => {
                file?
                    .take(MAX_ARGUMENT_BYTES as u64 + 1)
                    .read_to_end(&mut bytes)
                    .map_err(|cause| io_error(&name, &cause))?;
                Some(bytes)
            }
        };
        match old.as_deref() {
            old if self.expected_digest.is_some() && self.expected_digest != digest(old) => {
                Err(changed(path))
            }
            Some(old) if old.len() > MAX_ARGUMENT_BYTES => Err(Error::new(
                TOO_LARGE,
                format!("{} exceeds 1 MiB, so replacing it could not be undone.", quoted(&name)),
            )),
            // The caller read this file with its secrets masked, and would overwrite them with the mask.
            Some(old) if self.expected_digest.is_none() && folder.secrets.are_in(text(old).as_bytes()) => {
                Err(protected(path))
            }
            // UTF-16 without a byte order mark can be valid UTF-8, but it contains zero bytes.
            Some(old)
                if self.expected_digest.is_none() && (str::from_utf8(old).is_err() || old.contains(&0)) =>
            {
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

fn changed(path: &RelativePath) -> Error {
    let name = quoted(&path.to_string());
    Error::new(CHANGED, format!("{name} has changed since it was written, so it is left as it is."))
}
