//! Runs the checks on `server.json`, the package's manifest and a registry entry.

use std::{cell::RefCell, path::Path};

use super::{
    node::{Document, MetadataProblem, Node},
    package::Package,
    server,
};

/// A file that cannot be read counts as one problem, and the others are still checked.
pub(crate) fn validate(server: &Path, package: &Path, registry: Option<&Path>) -> Vec<MetadataProblem> {
    let problems = RefCell::default();
    let server = Document::read(server, &problems);
    let manifest = Document::read(package, &problems);
    let package = manifest.as_ref().map(Package::of);
    if let Some(server) = &server {
        server::check(&server.root(), package.as_ref());
        server.root().check_placeholders();
    }
    if let Some(entry) = registry.and_then(|file| Document::read(file, &problems)) {
        check_entry(&entry.root());
        entry.root().check_placeholders();
    }
    problems.take()
}

fn check_entry(entry: &Node<'_>) {
    entry.get("id").text();
    for located in [entry.get("repository"), entry.get("serverMetadata")] {
        if located.value.as_object().is_none_or(|members| members.is_empty()) {
            located.text();
        }
    }
    let categories = entry.get("categories");
    if categories.value.is_null() || categories.value.as_array().is_some_and(Vec::is_empty) {
        categories.report("list at least one category");
    }
    categories.items().iter().for_each(|category| _ = category.text());
}
