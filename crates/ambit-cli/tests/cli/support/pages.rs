//! Reads the manual at run time, so that an edit to a page needs no new build.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub(crate) struct CodeBlock<'a> {
    pub(crate) language: &'a str,
    /// What follows the language on the opening fence, such as `file=ambit.toml`.
    pub(crate) attribute: &'a str,
    pub(crate) text: &'a str,
}

pub(crate) fn repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// `path` starts from the repository's root.
#[track_caller]
pub(crate) fn read_page(path: &str) -> String {
    fs::read_to_string(repository_root().join(path)).expect(path)
}

pub(crate) fn code_blocks(page: &str) -> impl Iterator<Item = CodeBlock<'_>> {
    page.split("```").skip(1).step_by(2).map(|block| {
        let (fence, text) = block.split_once('\n').unwrap();
        let (language, attribute) = fence.split_once(' ').unwrap_or((fence, ""));
        CodeBlock { language, attribute, text }
    })
}

/// The text of each block in this language.
pub(crate) fn samples(page: &str, language: &str) -> Vec<String> {
    code_blocks(page).filter(|block| block.language == language).map(|block| block.text.into()).collect()
}
