//! Reads the text of a file of settings, within a bound.

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use ambit_core::Severity;

use crate::error::{Finding, SetupError};

/// Parsed TOML can take a hundred times the size of its text.
pub(super) const MAX_TOML_BYTES: u64 = 4 * 1024 * 1024;
#[cfg(any(feature = "database", feature = "sources"))]
pub(crate) const MAX_JSON_BYTES: u64 = 16 * 1024 * 1024;

pub(super) fn read_toml_text(file: &Path) -> Result<String, SetupError> {
    let bytes = read_bounded(file, MAX_TOML_BYTES)
        .map_err(|cause| SetupError::Unreadable { file: file.into(), cause })?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line =
            text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER).filter(|&c| c == '\n').count();
        return Err(syntax_errors(
            file,
            vec![(line + 1, "this is not UTF-8; save the file as UTF-8".into())],
        ));
    }
    Ok(text.into())
}

pub(crate) fn read_bounded(file: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if fs::File::open(file)?.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!("such a file holds at most {max_bytes} bytes")));
    }
    Ok(bytes)
}

pub(super) fn syntax_errors(file: &Path, errors: Vec<(usize, String)>) -> SetupError {
    let file = file.display().to_string();
    let finding = |(line, message)| Finding {
        severity: Severity::Error,
        file: file.clone(),
        line,
        key: String::new(),
        message,
    };
    SetupError::Mistakes(errors.into_iter().map(finding).collect())
}
