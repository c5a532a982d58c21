//! `[files.NAME]`: a folder, as tools that list, read, search and write.

mod folder;
mod protected;
mod read;
mod root;
mod search;
mod tools;
mod visibility;
mod write;

use std::{num::NonZeroU32, sync::Arc};

use ambit_core::{CallerText, DataClass, Problem, text::quoted_list, tool::DataFlow};
use ambit_engine::{Capability, Tool};
pub(crate) use protected::resolve_links;
pub use root::{Entry, Kind, Root};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::{
    root::RelativePath,
    tools::{FileTool, FileToolKind},
};
use crate::source::{BuiltSource, HostContext, SourceTable, ok_if_empty};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FilesSpec {
    root: CallerText,
    /// What the folder holds, for the model.
    #[serde(default)]
    description: String,
    #[serde(default)]
    shared: bool,
    #[serde(default)]
    writable: Vec<String>,
    timeout_ms: Option<NonZeroU32>,
    data_classes: Option<Vec<DataClass>>,
    /// Whether its results hold text that outsiders wrote.
    untrusted: Option<bool>,
    #[serde(default)]
    sensitive: bool,
}

struct Files {
    name: String,
    root: CallerText,
    writable: Vec<RelativePath>,
    host: HostContext,
}

impl FilesSpec {
    pub fn build(&self, name: &str, host: &HostContext) -> BuiltSource {
        let source = SourceTable {
            table: "files",
            name,
            timeout_ms: self.timeout_ms,
            data_classes: self.data_classes.as_deref(),
            flow: DataFlow { untrusted: self.untrusted, sensitive: self.sensitive, sends_outside: None },
        };
        let parent =
            self.root.as_written().split_once("{caller").and_then(|(start, _)| start.rsplit_once('/'));
        let warning = parent.filter(|(folder, _)| !host.folder.join(folder).is_dir()).map(|(folder, _)| {
            source
                .at()
                .join("root")
                .warning(format!("there is no folder {folder} yet, so every tenant's is empty"))
        });
        BuiltSource::new(self.capability(source, host), Vec::from_iter(warning))
    }

    fn capability(&self, source: SourceTable<'_>, host: &HostContext) -> Result<Capability, Vec<Problem>> {
        let files = Arc::new(self.check(source, host)?);
        let folders = Vec::from_iter(files.writable.iter().map(ToString::to_string));
        let tool = |kind: FileToolKind| -> Result<Arc<dyn Tool>, Vec<Problem>> {
            let (suffix, risk, does) = kind.metadata();
            let name = format!("{}_{suffix}", source.name);
            let description = format!("{does} {}", self.description);
            let mut spec =
                source.tool(&name, risk, &description, json!(self.root.as_written()), kind.schemas())?;
            spec.routing.scope =
                (kind == FileToolKind::Write).then(|| format!("paths below {}", quoted_list(&folders)));
            Ok(Arc::new(FileTool { spec, kind, files: files.clone() }))
        };
        let kinds =
            FileToolKind::ALL.into_iter().filter(|kind| *kind != FileToolKind::Write || !folders.is_empty());
        Ok(source.capability(kinds.map(tool).collect::<Result<_, _>>()?))
    }

    fn check(&self, source: SourceTable<'_>, host: &HostContext) -> Result<Files, Vec<Problem>> {
        let at = source.at();
        let mut problems = source.problems(self.root.uses_tenant(), self.shared);
        if let Some(Err(cause)) = self.root.fixed().map(|root| Root::open(host.folder.join(root))) {
            problems.push(
                at.join("root").error(format!("cannot open the folder {}: {cause}", self.root.as_written())),
            );
        }
        let mut writable = Vec::new();
        for (index, folder) in self.writable.iter().enumerate() {
            match RelativePath::parse(folder) {
                Ok(below) if !folder.contains(['*', '{']) => writable.push(below),
                _ => problems.push(at.join("writable").join(index).error(
                    "name a folder within the root, with no pattern or placeholder; `.` is all of it",
                )),
            }
        }
        ok_if_empty(problems)?;
        Ok(Files { name: source.name.into(), root: self.root.clone(), writable, host: host.clone() })
    }
}
