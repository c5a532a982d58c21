//! Collects the enums that a Rails or Prisma project declares.

use std::{collections::HashMap, fs, io, path::Path};

use ambit_core::{spelling::folded, text::quoted};
use walkdir::{DirEntry, WalkDir};

use super::{
    prisma, rails,
    source::{DeclaredEnum, Pairs},
};
use crate::{
    init::error::InitError,
    schema::{Column, TableInfo, singulars},
};

const MAX_DEPTH: usize = 8;
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
const SKIPPED_FOLDERS: [&str; 7] = ["node_modules", "vendor", "tmp", "log", "target", "spec", "test"];

/// The enums, by the name of their column in lower case and without underscores.
#[derive(Default)]
pub(in crate::init) struct Project(HashMap<String, Vec<DeclaredEnum>>);

impl Project {
    /// `path` is a folder, or one file.
    pub(in crate::init) fn read(path: Option<&Path>) -> Result<Self, InitError> {
        let Some(path) = path else { return Ok(Self::default()) };
        let mistake =
            |why: String| InitError::choice(format!("--project {}: {why}", quoted(&path.to_string_lossy())));
        let enums = enums_in(path).map_err(|cause| mistake(cause.to_string()))?;
        let enums = enums.ok_or_else(|| mistake("it has no Rails model and no `.prisma` file".into()))?;
        let mut project = Self::default();
        enums.into_iter().for_each(|found| project.0.entry(folded(&found.column)).or_default().push(found));
        Ok(project)
    }

    pub(super) fn labels(&self, table: &TableInfo, column: &Column) -> Option<Pairs> {
        let own = singulars(&folded(&table.sql_name.table));
        let matching = self.0.get(&folded(&column.name))?.iter().filter_map(|found| {
            Some((found.tables.iter().position(|name| own.contains(&folded(name)))?, &found.pairs))
        });
        matching.min_by_key(|(likelihood, _)| *likelihood).map(|(_, pairs)| pairs.clone())
    }
}

/// `None` if there is no file that could have any.
fn enums_in(path: &Path) -> io::Result<Option<Vec<DeclaredEnum>>> {
    let is_skipped = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() > 0 && (name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name))
    };
    let mut models = None::<Vec<_>>;
    let mut schemas = None::<String>;
    let walk = WalkDir::new(path.canonicalize()?).max_depth(MAX_DEPTH).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !is_skipped(entry)).flatten() {
        let file = entry.path();
        let read = || fs::read(file).map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.replace('\r', ""));
        let parts =
            Vec::from_iter(file.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()));
        let below_models = parts.iter().rposition(|part| part == "models").map(|at| &parts[at + 1..]);
        match (file.extension().and_then(|it| it.to_str()), below_models) {
            _ if !entry.file_type().is_file() || entry.metadata()?.len() > MAX_FILE_BYTES => {}
            (Some("prisma"), _) => *schemas.get_or_insert_default() += &(read()? + "\n"),
            (Some("rb"), Some(name)) => models.get_or_insert_default().extend(rails::enums(&read()?, name)),
            _ => {}
        }
    }
    let of_schemas = schemas.map(|source| prisma::enums(&source));
    Ok([models, of_schemas]
        .into_iter()
        .flatten()
        .reduce(|first, second| first.into_iter().chain(second).collect()))
}
