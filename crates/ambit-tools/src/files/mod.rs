//! `[files.NAME]`: a folder, as tools that list, read, search and write.

mod folder;
mod guard;
mod read;
mod root;
mod search;
mod tools;
mod visibility;
mod write;

use std::{num::NonZeroU32, sync::Arc};

use ambit_core::{CallerText, DataClass, Problem, text::quoted_list};
use ambit_engine::{Capability, Tool};
pub(crate) use guard::real;
use parking_lot::Mutex;
pub use root::{Entry, Kind, Root};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::{
    root::Below,
    tools::{FileTool, Verb},
};
use crate::{
    Site, Sources,
    source::{Source, unless},
};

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
}

struct Files {
    name: String,
    root: CallerText,
    writable: Vec<Below>,
    site: Site,
    /// Held from a write's look at the old content until it has replaced that.
    writing: Mutex<()>,
}

impl Sources {
    pub fn add_files(&mut self, name: &str, spec: &FilesSpec, site: &Site) {
        let source = Source {
            table: "files",
            name,
            timeout_ms: spec.timeout_ms,
            data_classes: spec.data_classes.as_deref(),
        };
        let above =
            spec.root.as_written().split_once("{caller").and_then(|(start, _)| start.rsplit_once('/'));
        if let Some((folder, _)) = above.filter(|(folder, _)| !site.folder.join(folder).is_dir()) {
            self.problems.push(
                source
                    .at()
                    .join("root")
                    .warning(format!("there is no folder {folder} yet, so every tenant's is empty")),
            );
        }
        self.add(spec.capability(source, site));
    }
}

impl FilesSpec {
    fn capability(&self, source: Source<'_>, site: &Site) -> Result<Capability, Vec<Problem>> {
        let files = Arc::new(self.check(source, site)?);
        let folders = Vec::from_iter(files.writable.iter().map(ToString::to_string));
        let tool = |verb: Verb| -> Result<Arc<dyn Tool>, Vec<Problem>> {
            let (suffix, risk, does) = verb.about();
            let (name, description) =
                (format!("{}_{suffix}", source.name), format!("{does} {}", self.description));
            let mut spec =
                source.tool(&name, risk, &description, json!(self.root.as_written()), verb.schemas())?;
            spec.routing.scope =
                (verb == Verb::Write).then(|| format!("paths below {}", quoted_list(&folders)));
            Ok(Arc::new(FileTool { spec, verb, files: files.clone() }))
        };
        let verbs = Verb::ALL.into_iter().filter(|verb| *verb != Verb::Write || !folders.is_empty());
        Ok(source.capability(verbs.map(tool).collect::<Result<_, _>>()?))
    }

    fn check(&self, source: Source<'_>, site: &Site) -> Result<Files, Vec<Problem>> {
        let (at, mut problems) = (source.at(), source.mistakes(self.root.uses_tenant(), self.shared));
        if let Some(Err(cause)) = self.root.fixed().map(|root| Root::open(site.folder.join(root))) {
            problems.push(
                at.join("root").error(format!("cannot open the folder {}: {cause}", self.root.as_written())),
            );
        }
        let mut writable = Vec::new();
        for (index, folder) in self.writable.iter().enumerate() {
            match Below::parse(folder) {
                Ok(below) if !folder.contains(['*', '{']) => writable.push(below),
                _ => problems.push(at.join("writable").join(index).error(
                    "name a folder within the root, with no pattern or placeholder; `.` is all of it",
                )),
            }
        }
        unless(problems)?;
        Ok(Files {
            name: source.name.into(),
            root: self.root.clone(),
            writable,
            site: site.clone(),
            writing: Mutex::new(()),
        })
    }
}
