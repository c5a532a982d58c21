//! Loads an OpenAPI document and lists its operations.

use std::{fs::File, io::Read, path::Path};

use ambit_core::{portable::resolve, text::quoted};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{METHODS, subtypes, swagger, yaml};
use crate::source::text_of;

const MAX_DOCUMENT_BYTES: u64 = 64 * 1024 * 1024;
const MAX_REFERENCES_IN_A_ROW: usize = 16;

/// The default document has no operations.
#[derive(Default)]
pub(crate) struct Document {
    pub(crate) root: Value,
    /// A copy of `root` in which each schema with a discriminator also has its subtypes' members. `None` if there
    /// are no subtypes.
    pub(crate) with_subtypes: Option<Value>,
}

/// An operation of the document that has not been parsed yet.
#[derive(Clone, Copy)]
pub(crate) struct OperationRef<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a str,
    pub(crate) operation: &'a Value,
    /// The parameters that all methods of the path share.
    pub(crate) common_parameters: &'a Value,
    pub(crate) is_from_config: bool,
}

impl OperationRef<'_> {
    pub(crate) fn route(self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
    }

    pub(crate) fn name(self) -> String {
        self.operation["operationId"].as_str().map_or_else(|| self.route(), Into::into)
    }

    pub(crate) fn matches(self, pattern: &str) -> bool {
        let pattern = WildMatch::new(pattern);
        pattern.matches(&self.name()) || pattern.matches(&self.route())
    }
}

impl Document {
    pub(crate) fn read(file: &Path, folder: &Path) -> Result<Self, String> {
        if file.starts_with("http:") || file.starts_with("https:") {
            return Err(
                "nothing is fetched; save the document beside the configuration, and name that file".into()
            );
        }
        let name = file.display();
        let mut bytes = Vec::new();
        let read = File::open(folder.join(file))
            .and_then(|file| file.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| format!("cannot read {name}: {cause}"))? as u64 > MAX_DOCUMENT_BYTES {
            return Err(format!("{name} exceeds 64 MiB"));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(format!("{name} is not UTF-8; save it as UTF-8"));
        }
        let document: Value =
            match file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
                true => serde_json::from_str(&text).map_err(|why| format!("{name} is not JSON: {why}"))?,
                false => yaml::parse(&text).map_err(|why| format!("{name} is not YAML: {why}"))?,
            };
        let root = match text_of(&document["openapi"]).split('.').next() {
            Some("3") => document,
            _ if text_of(&document["swagger"]).starts_with('2') => swagger::to_openapi(document),
            _ => return Err(format!("{name} is no OpenAPI 3 or Swagger 2 document")),
        };
        Ok(Self { with_subtypes: subtypes::merged(&root), root })
    }

    pub(crate) fn operations(&self) -> impl Iterator<Item = OperationRef<'_>> {
        self.root["paths"].as_object().into_iter().flatten().flat_map(move |(path, item)| {
            let item = self.follow(item).unwrap_or(item);
            let listed = move |method| {
                Some(OperationRef {
                    method,
                    path,
                    operation: item.get(method)?,
                    common_parameters: &item["parameters"],
                    is_from_config: false,
                })
            };
            METHODS.into_iter().filter_map(listed)
        })
    }

    /// Follows `$ref`s until it reaches an object that is not a reference.
    pub(crate) fn follow<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCES_IN_A_ROW {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            let missing = || {
                format!(
                    "it refers to {}, which is not in its document, and nothing is fetched",
                    quoted(reference)
                )
            };
            value = resolve(&self.root, reference).ok_or_else(missing)?;
        }
        Err("its references go round in a circle".into())
    }
}
