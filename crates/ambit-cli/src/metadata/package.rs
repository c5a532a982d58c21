//! What a `Cargo.toml` or `package.json` says about publishing.

use std::path::{self, Path};

use serde_json::{Value, json};

use super::node::{Document, Node, is_toml, parse};

pub(super) struct Package {
    /// The package's `registryType` in `server.json`.
    pub(super) registry: &'static str,
    pub(super) name: Option<String>,
    pub(super) version: Option<String>,
    pub(super) is_private: bool,
    /// The `mcpName` of an npm package.
    pub(super) server_name: Option<String>,
}

impl Package {
    pub(super) fn of(manifest: &Document<'_>) -> Self {
        if is_toml(manifest.file) { Self::cargo(manifest) } else { Self::npm(&manifest.root()) }
    }

    fn npm(package: &Node<'_>) -> Self {
        Self {
            registry: "npm",
            name: package.get("name").text().map(Into::into),
            version: package.get("version").version().map(Into::into),
            is_private: package.value["private"] == true,
            server_name: package.value["mcpName"].as_str().map(Into::into),
        }
    }

    fn cargo(manifest: &Document<'_>) -> Self {
        let package = manifest.root().get("package");
        let inherited = |name: &str| {
            let value = (package.value[name]["workspace"] == true)
                .then(|| workspace_value(manifest.file, &package, name))?;
            Some(value.unwrap_or_else(|| {
                package.get(name).report("it is inherited, and no workspace above this file sets it");
                Value::Null
            }))
        };
        let version = match inherited("version") {
            Some(Value::Null) => None,
            Some(value) => package.get("version").with_value(&value).version().map(Into::into),
            None => package.get("version").version().map(Into::into),
        };
        let publish = inherited("publish").unwrap_or_else(|| package.value["publish"].clone());
        Self {
            registry: "cargo",
            name: package.get("name").text().map(Into::into),
            version,
            is_private: publish == false
                || publish.as_array().is_some_and(|registries| !registries.contains(&json!("crates-io"))),
            server_name: None,
        }
    }
}

fn workspace_value(manifest: &Path, package: &Node<'_>, name: &str) -> Option<Value> {
    let folder = path::absolute(manifest)
        .ok()?
        .parent()?
        .join(package.value["workspace"].as_str().unwrap_or_default());
    let above = folder.ancestors().map(|folder| folder.join("Cargo.toml"));
    let mut workspaces = [manifest.to_owned()]
        .into_iter()
        .chain(above)
        .filter_map(|file| parse(&file).ok()?.get("workspace").cloned());
    workspaces.next()?["package"].get(name).cloned()
}
