//! Decides which entries a listing or search may show. The rules are applied to each entry as if the caller had
//! asked for its path.

use ambit_core::{
    Resource,
    policy::{Decision, Denial},
};
use ambit_engine::{Access, ToolPolicy};
use serde_json::{Value, json};

use super::root::{Kind, RelativePath};

#[derive(Clone)]
pub(super) struct Visibility {
    /// The policy for the tool that is being called.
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

    /// A file that needs approval to read is still listed. A caller who is not offered the read tool at all sees
    /// every name that no rule denies.
    pub(super) fn shows_name(&self, path: &RelativePath, kind: Kind) -> bool {
        !self.is_denied(path) && (kind == Kind::Folder || self.may_read(path))
    }

    pub(super) fn may_read(&self, path: &RelativePath) -> bool {
        !matches!(self.reading(path), Some(Decision::Deny(_)))
    }

    pub(super) fn shows_content(&self, path: &RelativePath) -> bool {
        let is_all_denied =
            self.read.as_ref().is_some_and(|read| read.offers().is_err_and(|denial| is_by_a_rule(&denial)));
        !self.is_denied(path)
            && !is_all_denied
            && matches!(self.reading(path), None | Some(Decision::Allow(_)))
    }

    /// Only a `deny` rule counts here, because an `allow` rule for a folder need not match each path below it.
    fn is_denied(&self, path: &RelativePath) -> bool {
        let mut arguments = self.arguments.clone();
        arguments["path"] = path.to_string().into();
        matches!(self.own.as_ref().map(|own| own.decide(&arguments)), Some(Decision::Deny(denial)) if is_by_a_rule(&denial))
    }

    /// `None` if the caller is not offered the tool that reads.
    fn reading(&self, path: &RelativePath) -> Option<Decision> {
        let read = self.read.as_ref().filter(|read| read.offers().is_ok())?;
        Some(read.decide(&json!({ "path": path.to_string() })))
    }
}

fn is_by_a_rule(denial: &Denial) -> bool {
    denial.rule().is_some()
}
