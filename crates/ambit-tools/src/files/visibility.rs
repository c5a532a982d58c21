//! Which entries a listing or search may show. The rules judge each as if the caller had asked for its path.

use ambit_core::{
    Resource,
    policy::{Decision, Denial},
};
use ambit_engine::{Access, ToolPolicy};
use serde_json::{Value, json};

use super::root::{Below, Kind};

#[derive(Clone)]
pub(super) struct Visibility {
    /// For the tool that is being called, with the call's arguments.
    own: Option<ToolPolicy>,
    arguments: Value,
    read: Option<ToolPolicy>,
}

impl Visibility {
    pub(super) fn new(access: Access<'_>, source: &str, tool: &str, arguments: &Value) -> Self {
        let policy_for = |tool: &str| access.policy_for(tool, &Resource::new(source));
        Self {
            own: policy_for(tool),
            arguments: arguments.clone(),
            read: policy_for(&format!("{source}_read")),
        }
    }

    /// A file that needs approval to read is listed. A caller who may read no file at all was given names alone.
    pub(super) fn shows_name(&self, path: &Below, kind: Kind) -> bool {
        !self.is_denied(path) && (kind == Kind::Folder || self.may_read(path))
    }

    pub(super) fn may_read(&self, path: &Below) -> bool {
        !matches!(self.reading(path), Some(Decision::Deny(_)))
    }

    pub(super) fn shows_content(&self, path: &Below) -> bool {
        let is_all_denied =
            self.read.as_ref().is_some_and(|read| read.offers().is_err_and(|denial| is_by_a_rule(&denial)));
        !self.is_denied(path)
            && !is_all_denied
            && matches!(self.reading(path), None | Some(Decision::Allow(_)))
    }

    /// An `allow` rule for the folder that was asked for need not match each path below it.
    fn is_denied(&self, path: &Below) -> bool {
        let mut arguments = self.arguments.clone();
        arguments["path"] = path.to_string().into();
        matches!(self.own.as_ref().map(|own| own.decide(&arguments)), Some(Decision::Deny(denial)) if is_by_a_rule(&denial))
    }

    /// `None` if the caller is not offered the tool that reads.
    fn reading(&self, path: &Below) -> Option<Decision> {
        let read = self.read.as_ref().filter(|read| read.offers().is_ok())?;
        Some(read.decide(&json!({ "path": path.to_string() })))
    }
}

fn is_by_a_rule(denial: &Denial) -> bool {
    denial.rule().is_some()
}
