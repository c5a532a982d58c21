//! What a tool must do to be served.

use std::{any::Any, sync::Arc, time::Instant};

use ambit_core::{
    Audience, Caller, Digest, Error, Reason, RequestId, Resource,
    policy::{Decision, Denial, Policy, PolicyRequest},
    run::CallId,
    tool::ToolSpec,
};
use ambit_store::Run;
use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Gate, History, Preview, Registration, Telemetry};

/// A call has two halves, so that rules can judge what it will do before it does anything.
pub trait Tool: Send + Sync + 'static {
    fn spec(&self) -> ToolSpec;

    /// Works out what the arguments ask for. They already fit the input schema.
    ///
    /// This must do no I/O and change nothing: it runs for calls that are then denied, and for `explain`.
    fn plan(&self, arguments: Value, access: Access<'_>) -> Result<Plan, Error>;

    fn powers(&self) -> Powers {
        Powers::default()
    }

    /// What decides the effect of its calls, if its `implementation` also covers wording or receipts.
    fn behaviour(&self) -> Option<String> {
        None
    }

    /// Its `implementation` if receipts were switched the other way. Journals of the first release name it so.
    fn implementation_with_receipts_switched(&self) -> Option<String> {
        None
    }

    /// The narrower schema that the first release gave it, which that release's stored approvals name.
    fn first_input_schema(&self) -> Option<Value> {
        None
    }

    /// Who may see every field that its calls can touch.
    fn audience(&self) -> Audience {
        Audience::default()
    }

    /// Why it cannot be offered or called at present. The answer may change while the host runs.
    fn withheld(&self) -> Option<String> {
        None
    }

    /// Plans the reversal of a call with these arguments, from what its [`Output`] left for that.
    fn plan_undo(&self, _arguments: Value, _undo: Value, _access: Access<'_>) -> Result<Plan, Error> {
        Err(Error::internal("the tool left an undo, and plans none"))
    }
}

/// What a tool comes with. The registry holds these against its metadata.
#[derive(Debug, Clone, Copy, Default)]
pub struct Powers {
    pub previews: bool,
    pub undoes: bool,
    /// The kernel holds it to its folders and its egress.
    pub is_confined: bool,
    /// Its writes leave proof of themselves in their target.
    pub leaves_receipts: bool,
    /// It reads [marked](ambit_core::long_numbers::mark) numbers in its arguments.
    pub takes_long_numbers: bool,
}

pub struct Plan {
    /// The arguments in the one spelling that rules are written against.
    pub arguments: Value,
    /// Everything that the action will touch.
    pub resources: Vec<Resource>,
    pub action: Arc<dyn Action>,
}

#[async_trait]
pub trait Action: Any + Send + Sync {
    /// Who may see the fields that it touches. By default, whoever may see all that its caller may.
    fn audience(&self) -> Option<Audience> {
        None
    }

    /// What decides its effect beyond its tool and arguments, such as the table behind an entity. An approval is
    /// bound to this.
    fn binding(&self) -> Option<Digest> {
        None
    }

    /// Whether it still does what its approvers saw, where that can be told without asking anything.
    fn is_as_shown(&self, _preview: &Value) -> bool {
        true
    }

    /// Fails if this step of an undo would, after the steps before it. It must change nothing.
    async fn rehearse(
        &self,
        _steps: &[Arc<dyn Action>],
        _position: usize,
        _call: CallContext,
    ) -> Result<(), Error> {
        Ok(())
    }
    /// What running would do, for the operator.
    fn explain(&self) -> Option<Value> {
        None
    }

    /// What running would change. This must change nothing.
    async fn preview(&self, _call: CallContext) -> Result<Option<Preview>, Error> {
        Ok(None)
    }

    /// Does the work. The result must fit the output schema.
    ///
    /// From a write, an error says that nothing happened, unless its reason is `outcome_unknown`.
    async fn run(&self, call: CallContext) -> Result<Output, Error>;

    /// Whether an earlier attempt with this effect key happened. What the target holds now is no proof.
    async fn prove(&self, _call: CallContext) -> Result<Proof, Error> {
        Ok(Proof::None)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    pub result: Value,
    /// What reversing the write will need. Nobody is shown it.
    pub undo: Option<Value>,
}

impl From<Value> for Output {
    fn from(result: Value) -> Self {
        Self { result, undo: None }
    }
}

#[derive(Debug, Clone)]
pub enum Proof {
    Happened(Output),
    /// It did not, and that attempt no longer can, or the target drops a second one.
    DidNotHappen,
    /// It has not so far, which is proof only if the process that made the attempt has ended.
    NotFound,
    None,
}

/// What makes the attempts at one write one write.
#[derive(Debug, Clone)]
pub struct Effect {
    /// The same for every attempt, and for no other write.
    pub key: String,
    /// As stable as the key, but secret, and lost when the run is erased. It can seal what the target keeps.
    pub secret: Digest,
    pub sent_at: Timestamp,
    /// The state that its approvers saw. If the state differs now, the write must fail as `stale_preview`.
    pub previewed: Option<Value>,
    /// What an earlier attempt last gave to [`Self::prepare`].
    pub prepared: Option<Prepared>,
    /// A target that deduplicates by the key may be sent the write again, to learn its outcome.
    pub may_resend: bool,
    /// Whether the last attempt left a receipt. If not, a missing receipt proves nothing.
    pub left_receipt: bool,
    pub(crate) recorder: Option<mpsc::Sender<(Prepared, oneshot::Sender<()>)>>,
}

/// A write that lacks only its commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prepared {
    /// What its target knows it by, such as a transaction's id.
    pub token: Value,
    pub output: Output,
}

impl Effect {
    pub(crate) fn of(run: &Run, CallId(call): CallId, previewed: Option<Value>) -> Self {
        let write = run.state.calls().get(call);
        let (salt, _) = write.and_then(|write| run.salted(write.request)).unwrap_or_default();
        let (secret, sent_at) = (
            Digest::of(&[b"effect ", salt.as_bytes()]),
            write.and_then(|write| write.sent_at).unwrap_or_default(),
        );
        Self {
            key: format!("{}_{call}", run.id),
            secret,
            sent_at,
            previewed,
            prepared: write.and_then(|write| run.payload(write.prepared?)),
            may_resend: false,
            left_receipt: write.and_then(|write| write.left_receipt).unwrap_or(false),
            recorder: None,
        }
    }

    /// Returns once this is durable. After an error the write must not be committed: the run may have another
    /// driver, to whom the lack of this record proves that nothing happened.
    pub async fn prepare(&self, prepared: Prepared) -> Result<(), Error> {
        let (done, recorded) = oneshot::channel();
        let unrecorded = || {
            Error::new(Reason::JOURNAL_UNAVAILABLE, "The write could not be recorded, so it was not made.")
        };
        self.recorder
            .as_ref()
            .ok_or_else(unrecorded)?
            .send((prepared, done))
            .await
            .map_err(|_| unrecorded())?;
        recorded.await.map_err(|_| unrecorded())
    }
}

/// The caller, and what the rules would let them reach through the tool that is planning.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) gate: &'a Gate,
    pub(crate) tool: &'a ToolSpec,
}

impl<'a> Access<'a> {
    pub fn caller(self) -> &'a Caller {
        self.caller
    }

    /// Whether any call could be permitted on the resource. If not, no message should name it.
    pub fn may_reach(self, resource: &Resource) -> bool {
        self.gate.policy().offers(self.caller, self.tool, Some(resource)).is_ok()
    }

    /// Whether these arguments are permitted on the resource, for tools that cover whatever they may.
    pub fn permits(self, arguments: &Value, resource: &Resource) -> bool {
        let call = PolicyRequest {
            caller: self.caller,
            tool: self.tool,
            arguments,
            resources: std::slice::from_ref(resource),
        };
        matches!(self.gate.policy().decide(call), Decision::Allow(_))
    }

    /// For an action that finds things as it runs, and must judge each as a call of this tool.
    pub fn policy_for(self, tool: &str, resource: &Resource) -> Option<ToolPolicy> {
        Some(ToolPolicy {
            policy: self.gate.policy().clone(),
            caller: self.caller.clone(),
            tool: self.gate.registry().get(tool)?.clone(),
            resource: resource.clone(),
        })
    }
}

/// The rules, for one caller's calls of one tool on one resource.
#[derive(Clone)]
pub struct ToolPolicy {
    policy: Arc<Policy>,
    caller: Caller,
    tool: Arc<Registration>,
    resource: Resource,
}

impl ToolPolicy {
    pub fn offers(&self) -> Result<(), Denial> {
        self.policy.offers(&self.caller, &self.tool.spec, Some(&self.resource))
    }

    pub fn decide(&self, arguments: &Value) -> Decision {
        let resources = std::slice::from_ref(&self.resource);
        self.policy.decide(PolicyRequest {
            caller: &self.caller,
            tool: &self.tool.spec,
            arguments,
            resources,
        })
    }
}

#[derive(Clone)]
pub struct CallContext {
    pub caller: Caller,
    pub request_id: RequestId,
    pub deadline: Instant,
    /// Fires at the deadline, and when the caller cancels or leaves, or the host stops.
    pub stop: CancellationToken,
    pub telemetry: Telemetry,
    /// Where reports go, if anyone listens.
    pub progress: Option<mpsc::Sender<Progress>>,
    /// `None` unless a write is being made or asked about.
    pub effect: Option<Effect>,
    pub(crate) history: History,
}

#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub done: u64,
    pub total: Option<u64>,
}
