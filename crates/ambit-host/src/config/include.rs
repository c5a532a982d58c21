//! `include`: further files of entities, which are read as if they were part of the main file.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ambit_core::{Key, KeyPath, Problem, text::quoted};

use super::{
    document::Document,
    text::{MAX_TOML_BYTES, read_toml_text, syntax_errors},
};
use crate::error::SetupError;

const ENTITIES: &str = "entities";

pub(super) struct IncludedFile {
    pub(super) path: PathBuf,
    pub(super) document: Document,
}

impl IncludedFile {
    /// Whether the key is in one of this file's entities.
    pub(super) fn defines(&self, at: &KeyPath) -> bool {
        matches!(at.keys(), [Key::Name(table), name, ..]
            if table == ENTITIES && self.document.has(&KeyPath::of(ENTITIES).join(name.clone())))
    }
}

/// Reads the files and folders, and adds their entities to `main`. The problems belong to its key `include`.
pub(super) fn read_into(
    main: &mut Document,
    paths: impl Iterator<Item = PathBuf>,
) -> Result<(Vec<IncludedFile>, Vec<Problem>), SetupError> {
    let mut files = Vec::new();
    let mut problems = Vec::new();
    let mut bytes = 0;
    for (position, listed) in paths.enumerate() {
        let at = KeyPath::of("include").join(position);
        for path in toml_files(&listed)? {
            let text = read_toml_text(&path)?;
            bytes += text.len() as u64;
            if bytes > MAX_TOML_BYTES {
                return Ok((
                    files,
                    vec![at.error(format!("included files hold at most {MAX_TOML_BYTES} bytes in all"))],
                ));
            }
            let document = Document::parse(&text).map_err(|errors| syntax_errors(&path, errors))?;
            let name = quoted(&path.file_name().unwrap_or_default().to_string_lossy());
            problems.extend(merge(main, &document).into_iter().map(|why| at.error(format!("{name} {why}"))));
            files.push(IncludedFile { path, document });
        }
    }
    Ok((files, problems))
}

/// Returns what is wrong with the included file.
fn merge(main: &mut Document, included: &Document) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (table, content) in included.tree.as_object().into_iter().flatten() {
        let own =
            main.tree.as_object_mut().map(|tables| tables.entry(ENTITIES).or_insert(serde_json::json!({})));
        let (true, Some(own), Some(entities)) =
            (table == ENTITIES, own.and_then(|it| it.as_object_mut()), content.as_object())
        else {
            mistakes
                .push(format!("has {}, and an included file holds only `[entities.NAME]`", quoted(table)));
            continue;
        };
        for (name, entity) in entities {
            if own.insert(name.clone(), entity.clone()).is_some() {
                mistakes.push(format!("defines the entity {}, as another file does", quoted(name)));
            }
        }
    }
    mistakes
}

/// The file itself, or the folder's `.toml` files by name. Editors keep their own files under names with a leading dot.
fn toml_files(path: &Path) -> Result<Vec<PathBuf>, SetupError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listed = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listed.map_err(|cause| SetupError::Unreadable { file: path.into(), cause })?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".toml") && !name.starts_with('.')
    });
    files.sort();
    Ok(files)
}
