//! The stages of the gate. Their fields are private, so the only way to one is through the one before.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ambit_core::{
    Audience, Caller, Digest, Error, ErrorCode, Reason, RuleName, json_size,
    policy::{Decision, Denial, PolicyRequest, Requirement},
    run::{CallId, EventKind, Pins, RunState},
    spelling::hint,
    text::quoted,
};
use ambit_store::{RunWriter, StoreError};
use futures_util::{FutureExt, future::try_join};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Ending, Gate, Surroundings, approve::Approved, cancelled, supervise};
use crate::{Access, CallContext, Effect, Output, Plan, Prepared, Registration, withheld};

const APPROVAL_SPENT: Reason = Reason::new(ErrorCode::Conflict, "approval_spent");
const MAX_RESULT_BYTES: usize = 4 * 1024 * 1024;

/// Why a call did not come through.
pub(crate) enum Halt {
    /// The caller may not make it. Nothing was executed.
    Denied { error: Error, rule: Option<RuleName> },
    /// It could not be made, or the tool said that it failed.
    Failed(Error),
    /// A write was started, and nothing says how it ended.
    Unresolved(Error),
    /// Its preview is recorded, for a dry run or for its approvers. Nothing was executed.
    Shown,
    /// It cannot be recorded.
    Journal(StoreError),
}

impl From<Denial> for Halt {
    fn from(denial: Denial) -> Self {
        Self::Denied { error: denial.to_error(), rule: denial.rule().cloned() }
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Journal(error)
    }
}

/// An error from before execution.
impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error.code() {
            ErrorCode::Forbidden => Self::Denied { error, rule: None },
            _ => Self::Failed(error),
        }
    }
}

/// Who calls what, under which rules.
#[derive(Clone, Copy)]
pub(super) struct Resolved<'a> {
    caller: &'a Caller,
    registration: &'a Registration,
    gate: &'a Gate,
}

pub(super) struct Found<'a>(Resolved<'a>);
pub(super) struct Validated<'a>(Resolved<'a>, Value);
pub(super) struct Planned<'a> {
    resolved: Resolved<'a>,
    plan: Plan,
    is_undo: bool,
}
pub(super) struct Permitted<'a>(Planned<'a>, Permission);
pub(super) struct Budgeted<'a>(Permitted<'a>);
pub(super) struct Recorded<'a>(Planned<'a>, Option<Effect>);
pub(super) struct Executed<'a>(Planned<'a>, Output);
pub(super) struct Checked(Output);

pub(super) struct Permission {
    pub(super) rules: Vec<RuleName>,
    /// Empty if nobody need approve.
    pub(super) requirements: Vec<Requirement>,
}

impl Gate {
    /// What a name means now.
    pub(super) fn find<'a>(&'a self, caller: &'a Caller, name: &str) -> Result<Found<'a>, Error> {
        let registration = self.registry.get(name).ok_or_else(|| self.unknown(caller, name, None))?;
        Ok(Found(Resolved { caller, registration, gate: self }))
    }

    /// What a call's name meant when it was recorded, and never what has taken its place.
    pub(super) fn resolve<'a>(
        &'a self,
        caller: &'a Caller,
        name: &str,
        CallId(call): CallId,
        run: &RunState,
    ) -> Result<Found<'a>, Error> {
        let changed = || {
            let message = format!("No tool is registered as {} was. It has changed or gone.", quoted(name));
            Error::new(Reason::REGISTRATION_CHANGED, message)
        };
        let registration = match run.calls().get(call).and_then(|call| call.tool.as_ref()) {
            Some(reference) => self.registry.matching(reference).ok_or_else(changed)?,
            None if run.pins().is_some() && name.parse::<Digest>().is_ok() => return Err(changed()),
            None => return Err(self.unknown(caller, name, run.pins())),
        };
        let agent = run.pins().and_then(|pins| self.agents.get(&pins.agent));
        if agent.is_some_and(|agent| agent.tools.iter().all(|tool| tool.spec.id != registration.spec.id)) {
            return Err(changed());
        }
        Ok(Found(Resolved { caller, registration, gate: self }))
    }

    fn unknown(&self, caller: &Caller, name: &str, pins: Option<&Pins>) -> Error {
        if self.client_tools().iter().any(|tool| tool == name) {
            return Error::new(
                Reason::UNKNOWN_TOOL,
                format!("Only the app's own client runs {}.", quoted(name)),
            );
        }
        let known = self
            .offered(caller)
            .filter(|tool| pins.is_none_or(|pins| pins.tools.iter().any(|pinned| tool.matches(pinned))));
        let hint = hint(name, known.map(|tool| tool.spec.name()));
        Error::new(Reason::UNKNOWN_TOOL, format!("There is no tool {}.{hint}", quoted(name)))
    }
}

impl<'a> Found<'a> {
    /// A caller whom no rule gives the tool is refused here, and so learns nothing from its errors.
    pub(super) fn offer(self) -> Result<Resolved<'a>, Denial> {
        let Self(resolved @ Resolved { caller, registration, gate }) = self;
        gate.policy.offers(caller, &registration.spec, None).map(|()| resolved)
    }

    /// For a call that has been through the gate before, and is only asked about.
    pub(super) fn replan(self, arguments: Value, undo: Option<Value>) -> Result<Planned<'a>, Error> {
        self.0.validate(arguments)?.plan(undo)
    }
}

impl<'a> Resolved<'a> {
    pub(super) fn validate(self, arguments: Value) -> Result<Validated<'a>, Error> {
        if let Some(reason) = self.registration.tool.withheld() {
            return Err(withheld(&reason));
        }
        let Registration { input, powers, .. } = self.registration;
        let admitted = if powers.takes_long_numbers {
            input.admit_long_numbers(arguments)
        } else {
            input.admit(arguments)
        };
        Ok(Validated(self, admitted?))
    }
}

impl<'a> Validated<'a> {
    /// With `undo`, it plans the reversal of the call.
    pub(super) fn plan(self, undo: Option<Value>) -> Result<Planned<'a>, Error> {
        let Self(resolved @ Resolved { caller, registration, gate }, arguments) = self;
        let (access, is_undo) = (Access { caller, gate, tool: &registration.spec }, undo.is_some());
        let plan = catch_unwind(AssertUnwindSafe(|| match undo {
            Some(undo) => registration.tool.plan_undo(arguments, undo, access),
            None => registration.tool.plan(arguments, access),
        }));
        Ok(Planned {
            resolved,
            plan: plan.map_err(|_| Error::internal("the tool panicked while planning"))??,
            is_undo,
        })
    }
}

impl<'a> Planned<'a> {
    pub(super) fn as_plan(&self) -> &Plan {
        &self.plan
    }

    pub(super) fn registration(&self) -> &'a Registration {
        self.resolved.registration
    }

    pub(super) fn is_undo(&self) -> bool {
        self.is_undo
    }

    /// `None` if its tool has no restricted field.
    pub(super) fn audience(&self) -> Option<Audience> {
        let Resolved { caller, registration: Registration { audience, .. }, .. } = self.resolved;
        let all_that_it_could = || audience.open_to(caller.roles());
        (!audience.is_everyone()).then(|| self.plan.action.audience().unwrap_or_else(all_that_it_could))
    }

    pub(super) fn decision(&self) -> Decision {
        let (Resolved { caller, registration, gate }, Plan { arguments, resources, .. }) =
            (self.resolved, &self.plan);
        gate.policy.decide(PolicyRequest { caller, tool: &registration.spec, arguments, resources })
    }

    pub(super) fn decide(self) -> Result<Permitted<'a>, Denial> {
        let (rules, requirements) = match self.decision() {
            Decision::Allow(rules) => (rules, Vec::new()),
            Decision::Approve(required) => {
                (required.iter().map(|requirement| requirement.rule.clone()).collect(), required)
            }
            Decision::Deny(denial) => return Err(denial),
        };
        Ok(Permitted(self, Permission { rules, requirements }))
    }
}

impl<'a> Permitted<'a> {
    pub(super) fn planned(&self) -> &Planned<'a> {
        &self.0
    }
    pub(super) fn charge(self, run: &RunState) -> Result<Budgeted<'a>, Error> {
        run.check_call_budget(&self.0.registration().spec)?;
        Ok(Budgeted(self))
    }
}

impl<'a> Budgeted<'a> {
    pub(super) fn into_parts(self) -> (Planned<'a>, Permission) {
        let Self(Permitted(planned, permission)) = self;
        (planned, permission)
    }
}

impl<'a> Approved<'a> {
    /// A write's intent is durable before it starts. A read's shares the commit of its result.
    pub(super) async fn record_intent(
        self,
        mut run: MutexGuard<'_, RunWriter>,
        call: CallId,
    ) -> Result<Recorded<'a>, Halt> {
        let Self { planned, rules, previewed } = self;
        let Registration { spec, reference, powers, .. } = planned.registration();
        let is_write = spec.security.risk.changes_state();
        let requested =
            run.state.calls().get(call.0).and_then(|call| call.tool.as_ref()).map(|tool| tool.digest);
        run.record(EventKind::ToolCallAllowed {
            call,
            rules,
            audience: planned.audience(),
            registration: Some(reference.digest).filter(|digest| Some(*digest) != requested),
            receipt: is_write.then_some(powers.leaves_receipts),
        })?;
        if is_write {
            run.commit().await?;
        }
        // A request to cancel that came before the intent is honoured, however late it was seen.
        if run.state.is_cancelling() {
            return Err(Halt::Failed(cancelled()));
        }
        Ok(Recorded(planned, is_write.then(|| Effect::of(&run, call, previewed))))
    }
}

impl<'a> Recorded<'a> {
    pub(super) async fn execute(
        self,
        shared: &Mutex<RunWriter>,
        call: CallId,
        surroundings: Surroundings<'_>,
    ) -> Result<Executed<'a>, Halt> {
        let Self(planned, effect) = self;
        let (registration, action) = (planned.registration(), planned.plan.action.clone());
        let context = surroundings.context(registration.spec.name(), registration.spec.security.timeout);
        let run = move |context| async move { action.run(context).await }.boxed();
        let is_approved = effect.as_ref().is_some_and(|effect| effect.previewed.is_some());
        let ending = match effect {
            None => supervise(context, surroundings, run).await,
            Some(effect) => {
                let (recorder, asked) = mpsc::channel(1);
                let context =
                    CallContext { effect: Some(Effect { recorder: Some(recorder), ..effect }), ..context };
                let over = context.stop.clone();
                try_join(
                    supervise(context, surroundings, run).map(Ok),
                    record_preparations(asked, &over, shared, call),
                )
                .await?
                .0
            }
        };
        match ending {
            Ending::Returned(output) => Ok(Executed(planned, output)),
            Ending::Failed(error)
                if is_approved && error.code().is_retryable() && *error.reason() != Reason::CANCELLED =>
            {
                Err(Halt::Failed(spent(&error)))
            }
            Ending::Failed(error) if *error.reason() != Reason::OUTCOME_UNKNOWN => Err(Halt::Failed(error)),
            Ending::Failed(error) | Ending::Cut(error) => Err(cut_short(registration, error)),
        }
    }
}

/// Until the call is `over`. A commit that has begun is finished, so that the writer knows what is durable.
async fn record_preparations(
    mut asked: mpsc::Receiver<(Prepared, oneshot::Sender<()>)>,
    over: &CancellationToken,
    shared: &Mutex<RunWriter>,
    call: CallId,
) -> Result<(), StoreError> {
    while let Some((prepared, done)) = over.run_until_cancelled(asked.recv()).await.flatten() {
        let mut run = shared.lock().await;
        let prepared = run.keep(&prepared)?;
        run.record(EventKind::WritePrepared { call, prepared })?;
        run.commit().await?;
        // A tool that has stopped waiting commits nothing.
        let _ = done.send(());
    }
    Ok(())
}

impl Executed<'_> {
    pub(super) fn check_output(self) -> Result<Checked, Halt> {
        let (registration, Self(planned, output)) = (self.0.registration(), self);
        checked(registration, output, planned.is_undo)
            .map(Checked)
            .map_err(|error| cut_short(registration, error))
    }
}

/// The result of a reversal is not what the output schema describes, and cannot be reversed itself.
pub(super) fn checked(registration: &Registration, output: Output, is_undo: bool) -> Result<Output, Error> {
    let fits = match json_size(&output.result) {
        ..=MAX_RESULT_BYTES if is_undo => return Ok(output.result.into()),
        ..=MAX_RESULT_BYTES => registration.output.check(&output.result),
        _ => Err(format!("it exceeds {MAX_RESULT_BYTES} bytes")),
    };
    let message =
        "The tool's result is too large or does not fit its schema, so it was withheld. Tell the operator.";
    fits.map(|()| output).map_err(|mismatch| Error::new(Reason::INVALID_OUTPUT, message).with_cause(mismatch))
}

impl Checked {
    pub(super) fn record_result(self, run: &mut RunWriter, call: CallId) -> Result<Value, Halt> {
        record_result(run, call, &self.0)?;
        Ok(self.0.result)
    }
}

pub(crate) fn record_result(
    run: &mut RunWriter,
    call: CallId,
    Output { result, undo }: &Output,
) -> Result<(), StoreError> {
    let (result, undo) = (run.keep(result)?, undo.as_ref().map(|undo| run.keep(undo)).transpose()?);
    run.record(EventKind::ToolCallCompleted { call, result, undo })
}

/// A read that gave no usable answer has simply failed. A write may have happened all the same.
fn cut_short(registration: &Registration, error: Error) -> Halt {
    if registration.spec.security.risk.changes_state() {
        Halt::Unresolved(outcome_unknown(&error))
    } else {
        Halt::Failed(error)
    }
}

/// Approving again would not help, so this must not be called retryable.
fn spent(cause: &Error) -> Error {
    let reason = cause.reason().as_str();
    let message = format!(
        "The approved write could not be made ({reason}), and nothing was changed. Propose it again."
    );
    Error::new(APPROVAL_SPENT, message)
        .with_details(json!({ "cause": reason }))
        .with_cause(cause.cause().unwrap_or(cause.message()))
}

pub(crate) fn outcome_unknown(cause: &Error) -> Error {
    let message =
        "The write was started, and it is not known whether it happened. Do not repeat it; check first.";
    Error::new(Reason::OUTCOME_UNKNOWN, message).with_cause(cause.cause().unwrap_or(cause.message()))
}
