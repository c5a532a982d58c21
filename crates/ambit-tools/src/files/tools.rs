//! The `Tool` and `Action` behind a folder's list, read, search and write tools.

use std::{any::Any, path::PathBuf, sync::Arc};

use ambit_core::{
    Error, ErrorCode, Reason, Resource,
    policy::Denial,
    text::{quoted, quoted_list},
    tool::{Risk, ToolSpec},
};
use ambit_engine::{Access, Action, CallContext, Output, Plan, PreviewedCall, Tool, ToolFeatures};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Files,
    folder::Folder,
    read::{List, Read},
    root::RelativePath,
    search::Search,
    visibility::Visibility,
    write::Write,
};
use crate::source::caller;

const NOT_WRITABLE: Reason = Reason::new(ErrorCode::Forbidden, "path_not_writable");

/// Held from when a write reads the old content until it has replaced it. The lock is global because two sources can
/// share a folder, as the old and the new generation of one source do during a reload.
static WRITE_LOCK: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileToolKind {
    List,
    Read,
    Search,
    Write,
}

impl FileToolKind {
    pub(super) const ALL: [Self; 4] = [Self::List, Self::Read, Self::Search, Self::Write];

    /// The tool's name suffix, risk and description.
    pub(super) fn metadata(self) -> (&'static str, Risk, &'static str) {
        match self {
            Self::List => ("list", Risk::R1, "List a folder, in the order of its names."),
            Self::Read => ("read", Risk::R1, "Read a text file, or a range of it."),
            Self::Search => {
                ("search", Risk::R1, "Find the lines that hold a text, in any letter case, below a path.")
            }
            Self::Write => ("write", Risk::R3, "Create a text file, or replace all of one."),
        }
    }

    pub(super) fn schemas(self) -> [Value; 2] {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let count = |minimum: u8, description: &str| json!({ "type": "integer", "minimum": minimum, "description": description });
        let file = text("Relative, with `/` between names.");
        let folder = text("Relative. Leave it out for the top folder.");
        let (properties, required, results): (_, &[&str], &[&str]) = match self {
            Self::List => (
                json!({ "path": folder, "cursor": text("The last page's `nextCursor`.") }),
                &[],
                &["entries", "truncated"],
            ),
            Self::Read => (
                json!({
                    "path": file,
                    "startLine": count(1, "The first line to read, counting from 1."),
                    "endLine": count(1, "The last line to read."),
                    "offset": count(0, "The `nextOffset` of a result that was cut."),
                    "maxBytes": count(1, "65536 by default, and at most 262144."),
                }),
                &["path"],
                &["content", "binary", "truncated"],
            ),
            Self::Search => (
                json!({ "text": { "type": "string", "minLength": 1, "maxLength": 1000 }, "path": folder }),
                &["text"],
                &["matches", "truncated"],
            ),
            Self::Write => (
                json!({ "path": file, "content": text("The whole new text.") }),
                &["path", "content"],
                &["path", "bytes", "created"],
            ),
        };
        [
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
            json!({ "type": "object", "required": results }),
        ]
    }
}

pub(super) struct FileTool {
    pub(super) spec: ToolSpec,
    pub(super) kind: FileToolKind,
    pub(super) files: Arc<Files>,
}

enum FileRequest {
    List(List),
    Read(Read),
    Search(Search),
    Write(Write),
}

impl Tool for FileTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures {
            previews: self.kind == FileToolKind::Write,
            undoes: self.kind == FileToolKind::Write,
            ..ToolFeatures::default()
        }
    }

    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let request = match self.kind {
            FileToolKind::List => List::deserialize(&arguments).map(FileRequest::List),
            FileToolKind::Read => Read::deserialize(&arguments).map(FileRequest::Read),
            FileToolKind::Search => Search::deserialize(&arguments).map(FileRequest::Search),
            FileToolKind::Write => {
                Ok(FileRequest::Write(Write::of(arguments["content"].as_str().unwrap_or_default())))
            }
        };
        self.plan_of(
            request.map_err(|why| Error::invalid_arguments(format!("A number is too large: {why}.")))?,
            arguments,
            access,
        )
    }

    fn plan_undo(&self, arguments: Value, undo: Value, access: Access<'_>) -> Result<Plan, Error> {
        self.plan_of(FileRequest::Write(Write::undoing(undo)?), arguments, access)
    }
}

impl FileTool {
    fn plan_of(&self, request: FileRequest, mut arguments: Value, access: Access<'_>) -> Result<Plan, Error> {
        let Files { name, root, writable, host, .. } = &*self.files;
        let location = host.path_for(root, caller(access, root.uses_tenant())?);
        let path = RelativePath::parse(arguments["path"].as_str().unwrap_or_default())?;
        if self.kind == FileToolKind::Write
            && !writable.iter().any(|RelativePath(folder)| path.0.starts_with(folder) && path.0 != *folder)
        {
            let folders = quoted_list(writable.iter().map(ToString::to_string));
            let message =
                format!("{} cannot be written. Choose a path below {folders}.", quoted(&path.to_string()));
            return Err(Error::new(NOT_WRITABLE, message));
        }
        arguments["path"] = path.to_string().into();
        let visibility = Visibility::new(access, name, self.spec.name(), &arguments);
        // A write's preview shows the old content, so writing also needs permission to read.
        if self.kind == FileToolKind::Write && !visibility.may_read(&path) {
            return Err(Denial::NoRule(Some(Resource::new(name))).to_error());
        }
        let action =
            FileAction { files: self.files.clone(), location, path, request: request.into(), visibility };
        Ok(Plan { arguments, resources: vec![Resource::new(name)], action: Arc::new(action) })
    }
}

#[derive(Clone)]
struct FileAction {
    files: Arc<Files>,
    location: PathBuf,
    path: RelativePath,
    request: Arc<FileRequest>,
    visibility: Visibility,
}

impl FileAction {
    async fn in_folder<T: Send + 'static>(
        &self,
        context: &CallContext,
        task: impl FnOnce(&Self, &Folder<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let call = self.clone();
        let stop = context.stop.clone();
        let task = move || task(&call, &Folder::new(&call.location, &call.files.host, stop));
        tokio::task::spawn_blocking(task).await.map_err(Error::internal)?
    }
}

#[async_trait]
impl Action for FileAction {
    async fn preview(&self, context: CallContext) -> Result<Option<PreviewedCall>, Error> {
        self.in_folder(&context, |call, folder| match &*call.request {
            FileRequest::Write(write) => write.preview(folder, &call.path).map(Some),
            _ => Ok(None),
        })
        .await
    }

    async fn rehearse(
        &self,
        steps: &[Arc<dyn Action>],
        position: usize,
        context: CallContext,
    ) -> Result<(), Error> {
        let mut earlier =
            steps[..position].iter().filter_map(|step| (&**step as &dyn Any).downcast_ref::<Self>());
        match earlier
            .rfind(|step| (&step.location, &step.path) == (&self.location, &self.path))
            .map(|step| &*step.request)
        {
            Some(FileRequest::Write(earlier)) if let FileRequest::Write(write) = &*self.request => {
                write.check_follows(earlier, &self.path)
            }
            _ => self.preview(context).await.map(drop),
        }
    }

    async fn run(&self, context: CallContext) -> Result<Output, Error> {
        let previewed = context.effect.as_ref().and_then(|effect| effect.previewed.clone());
        self.in_folder(&context, move |Self { path, request, visibility, .. }, folder| match &**request {
            FileRequest::List(list) => list.run(folder, path, visibility).map(Into::into),
            FileRequest::Read(read) => read.run(folder, path).map(Into::into),
            FileRequest::Search(search) => search.run(folder, path, visibility).map(Into::into),
            FileRequest::Write(write) => {
                let _guard = WRITE_LOCK.lock();
                write.run(folder, path, previewed.as_ref())
            }
        })
        .await
    }
}
