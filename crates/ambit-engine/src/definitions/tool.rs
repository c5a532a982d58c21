//! The traits that a tool implements.

use std::{any::Any, collections::HashMap, sync::Arc};

use ambit_core::{Audience, Digest, Error, Resource, Seen, tool::ToolSpec};
use async_trait::async_trait;
use serde_json::{Value, value::RawValue};

use super::{
    access::Access,
    context::CallContext,
    effect::{Output, Proof},
    lazy_json::LazyJson,
    preview::{Preview, PreviewedCall},
};

/// A tool first plans a call and then runs it, so that rules can judge what it will do before it does anything.
pub trait Tool: Send + Sync + 'static {
    fn spec(&self) -> ToolSpec;

    /// Works out what the arguments ask for. They already fit the input schema.
    ///
    /// This must do no I/O and change nothing: it also runs for calls that are then denied, and for `explain`.
    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error>;

    /// Plans the reversal of a call, from its arguments and its [`Output::undo`].
    fn plan_undo(&self, _arguments: Value, _undo: Value, _access: Access<'_>) -> Result<Plan, Error> {
        Err(Error::internal("the tool left an undo, and plans none"))
    }

    /// Plans a call whose action was [unresolved](Action::is_unresolved), with what [`Action::resolve`] found.
    fn plan_resolved(
        &self,
        _arguments: Value,
        _resolution: &RawValue,
        _access: Access<'_>,
    ) -> Result<Plan, Error> {
        Err(Error::internal("the tool resolved a call, and plans none"))
    }

    /// What an agent that has this tool is told about it for this caller, such as the entities that they may read.
    fn overview(&self, _access: Access<'_>) -> Option<String> {
        None
    }

    /// What a person can pick for an argument in a form, given the other arguments so far. For an object, these are
    /// the names of its members. `argument` may also be a member of an item in a list.
    fn choices(&self, _argument: &str, _arguments: &Value, _access: Access<'_>) -> Choices {
        Choices::new()
    }

    /// The arguments that read on from where this result ends. `None` if it is the last page.
    fn next_page(&self, _arguments: &Value, _result: &Value) -> Option<Value> {
        None
    }

    fn features(&self) -> ToolFeatures {
        ToolFeatures::default()
    }

    /// Who may see every field that the tool's calls can touch.
    fn audience(&self) -> Audience {
        Audience::default()
    }

    /// The resources of which some callers may see only some rows, each with those who may see all.
    fn restricted_rows(&self) -> HashMap<Resource, Audience> {
        HashMap::new()
    }

    /// Why the tool cannot be listed or called at present. The answer may change while the host runs.
    fn withheld(&self) -> Option<String> {
        None
    }

    /// The part of the spec's `implementation` that decides what calls do, if that also covers wording or receipts.
    fn behaviour(&self) -> Option<String> {
        None
    }

    /// The spec's `implementation` with `receipts` set the other way. Approvals that release 0.1 stored may name it.
    fn implementation_with_receipts_switched(&self) -> Option<String> {
        None
    }

    /// The input schema that release 0.1 gave the tool, if it was narrower. Approvals that it stored name that one.
    fn first_input_schema(&self) -> Option<Value> {
        None
    }
}

/// Empty if anything may be typed.
pub type Choices = Vec<String>;

/// What a tool implements. The registry withholds a tool whose spec promises more than this.
#[derive(Debug, Clone, Copy, Default)]
pub struct ToolFeatures {
    pub previews: bool,
    pub undoes: bool,
    /// The kernel restricts its files and network access.
    pub is_confined: bool,
    /// Each write leaves a receipt in its target, which proves after a crash that it happened.
    pub leaves_receipts: bool,
    /// It reads [marked](ambit_core::long_numbers::mark) numbers in its arguments.
    pub takes_long_numbers: bool,
}

pub struct Plan {
    /// The arguments in canonical form, which is what rules see.
    pub arguments: Value,
    /// Everything that the action will touch.
    pub resources: Vec<Resource>,
    pub action: Arc<dyn Action>,
}

/// A call of another tool that a plan amounts to, in part. The rules must permit each as if it were made by itself.
pub struct ImpliedCall {
    pub tool: &'static str,
    /// In that tool's canonical form. `None` until the plan is resolved.
    pub arguments: Option<Value>,
    pub resources: Vec<Resource>,
}

/// The work of one planned call.
#[async_trait]
pub trait Action: Any + Send + Sync {
    /// Does the work. The result must fit the output schema.
    ///
    /// An error from a write means that nothing happened, unless its reason is `outcome_unknown`.
    async fn run(&self, call: CallContext) -> Result<Output, Error>;

    /// Whether the rules cannot judge the call before the tool has read something, such as which rows it is about.
    /// The gate never previews or runs such an action. It resolves it, and authorizes the plan that results.
    fn is_unresolved(&self) -> bool {
        false
    }

    /// Reads what [`Tool::plan_resolved`] needs, and changes nothing.
    async fn resolve(&self, _call: CallContext) -> Result<LazyJson, Error> {
        Err(Error::internal("the action has nothing to resolve"))
    }

    fn implied_calls(&self) -> &[ImpliedCall] {
        &[]
    }

    /// Why the call is made, if its arguments say so. A model wrote this, so it is never shown as a fact.
    fn stated_reason(&self) -> Option<&str> {
        None
    }

    /// Shows what running would change, and changes nothing.
    async fn preview(&self, _call: CallContext) -> Result<Option<PreviewedCall>, Error> {
        Ok(None)
    }

    /// Whether another person may see the rows that its preview shows. `call` has that person as its caller.
    async fn is_visible_to(&self, _call: CallContext) -> Result<bool, Error> {
        Ok(true)
    }

    /// Finds out whether an earlier attempt with this effect key happened. The target's present state is no proof.
    async fn prove(&self, _call: CallContext) -> Result<Proof, Error> {
        Ok(Proof::None)
    }

    /// Fails if this step of an undo would fail after the steps before it, and changes nothing.
    async fn rehearse(
        &self,
        _steps: &[Arc<dyn Action>],
        _position: usize,
        _call: CallContext,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// What `ambit explain` shows, such as the SQL.
    fn explain(&self) -> Option<Value> {
        None
    }

    /// Who may see the fields that this call touches. `None` assumes that it touches all that its caller may see.
    fn audience(&self) -> Option<Audience> {
        None
    }

    /// The marked fields that this call touches. What all of a tool's results hold is in its spec.
    fn reads(&self) -> Seen {
        Seen::default()
    }

    /// A digest of the definitions that the plan used, such as the table behind an entity. Approvals are bound to it.
    fn binding(&self) -> Option<Digest> {
        None
    }

    /// Whether the action still matches the preview that was approved, as far as that can be told without I/O.
    fn is_as_shown(&self, _read_preview: &dyn Fn() -> Preview) -> bool {
        true
    }
}
