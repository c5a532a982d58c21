//! The functions that preview, apply, undo and look up a write.

use std::marker::PhantomData;

use ambit_core::Error;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::typed::{Functions, Left, read, step, write};
use crate::call::Call;

/// The functions of a tool that changes something, for [`Tool::write`](crate::Tool::write). They share the input
/// `I`, the preview `P` and the output `O`.
///
/// ```
/// use ambit::{Call, Done, Error, Risk, Tool, Write};
/// use schemars::JsonSchema;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize, JsonSchema)]
/// struct Plan {
///     name: String,
/// }
///
/// #[derive(Serialize, Deserialize)]
/// struct Change {
///     before: Plan,
///     after: Plan,
/// }
///
/// let write = Write::new(
///     |after: Plan, call: Call| async move { Ok(Change { before: current_plan(&call).await?, after }) },
///     |plan: Plan, call: Call| async move { set_plan(plan, &call).await },
/// )
/// .undo(|done: Done<Plan, Change, ()>, call| async move { set_plan(done.preview.before, &call).await });
/// let tool = Tool::write("billing.set_plan@1", Risk::R3, "Change the customer's plan.", write);
/// # async fn current_plan(_: &Call) -> Result<Plan, Error> { Ok(Plan { name: "free".into() }) }
/// # async fn set_plan(_: Plan, _: &Call) -> Result<(), Error> { Ok(()) }
/// ```
pub struct Write<I, P, O, S = ()>(pub(super) Functions<S>, PhantomData<(I, P, O)>);

/// A write that has been made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Done<I, P, O> {
    /// What it was asked.
    pub input: I,
    /// Its preview, as of just before it.
    pub preview: P,
    /// What it returned.
    pub output: O,
}

impl<I, P, O, S> Write<I, P, O, S>
where
    I: DeserializeOwned + JsonSchema + Send + 'static,
    P: Serialize + 'static,
    O: Serialize + JsonSchema + 'static,
    S: Send + Sync + 'static,
{
    /// `preview` says what would change, and changes nothing. People see its members `before` and `after` side
    /// by side. It runs again just before `apply`, and if it then differs from the approved one, the call fails
    /// as `stale_preview`; so it should hold the state that matters, and no clock.
    ///
    /// An error from `apply` says that nothing happened, unless its code is `internal_error`, `upstream_error` or
    /// `timeout`, or its reason `outcome_unknown`. Then the write is never sent again without proof.
    pub fn new<Previewing, Applying>(
        preview: impl Fn(I, Call<S>) -> Previewing + Send + Sync + 'static,
        apply: impl Fn(I, Call<S>) -> Applying + Send + Sync + 'static,
    ) -> Self
    where
        Previewing: Future<Output = Result<P, Error>> + Send + 'static,
        Applying: Future<Output = Result<O, Error>> + Send + 'static,
    {
        let mut functions = Functions::new(apply);
        functions.preview = Some(step(read, preview, write));
        Self(functions, PhantomData)
    }

    /// Reverses the write, under the same rules. If its target has changed since, it should fail with
    /// [`Reason::STALE_PREVIEW`](crate::Reason::STALE_PREVIEW).
    pub fn undo<F>(mut self, undo: impl Fn(Done<I, P, O>, Call<S>) -> F + Send + Sync + 'static) -> Self
    where
        P: DeserializeOwned,
        O: DeserializeOwned,
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let done = |(input, left): &(Value, Left)| {
            Ok(Done { input: read(input)?, preview: read(&left.preview)?, output: read(&left.output)? })
        };
        self.0.undo = Some(step(done, undo, Ok));
        self
    }

    /// Says that the target drops a write whose [`Call::effect_key`] it has seen, so a second attempt does no harm.
    /// It needs a [`lookup`](Self::lookup), which decides whether there is one.
    pub fn deduplicated(mut self) -> Self {
        self.0.is_deduplicated = true;
        self
    }

    /// Finds the write by [`Call::effect_key`] when its outcome is unknown. After a crash, `None` makes Ambit send
    /// the write again with the same key, so return `None` only if the crashed process's request can no longer take
    /// effect. An error pauses the run.
    ///
    /// With a journal in PostgreSQL, that process may only be paused. There `None` pauses the run too, unless the
    /// write is [`deduplicated`](Self::deduplicated).
    pub fn lookup<F>(mut self, lookup: impl Fn(I, Call<S>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<O>, Error>> + Send + 'static,
    {
        self.0.lookup = Some(step(read, lookup, |found: Option<O>| found.map(write).transpose()));
        self
    }
}
