//! An assembled host: its lifecycle, direct calls and runs.

use std::{fmt, io};

use ambit_core::{Error, ErrorCode, IdempotencyKey, Identity, Issuer, Reason, refusal::unknown_run};
use ambit_engine::{CallRequest, Health, LifecycleError, RunRequest, new_request_id};
use ambit_host::{Abilities, ServeError, SetupError, Shortfall};
use serde::Serialize;
use serde_json::{Value, json};

use crate::run::Run;

const APPROVAL_PENDING: Reason = Reason::new(ErrorCode::Conflict, "approval_pending");

/// An assembled host, for a program that has its own runtime. It takes calls from its start to its shutdown.
pub struct Host(pub(crate) ambit_host::Host);

impl Host {
    /// Makes each capability's services, and runs its start hooks. If one fails, whatever has started is
    /// stopped again. Starting twice does nothing more.
    pub async fn start(&self) -> Result<(), HostError> {
        Ok(self.0.start().await?)
    }

    /// The names of the tools that the rules give this caller.
    pub fn tools(&self, caller: &Identity) -> Vec<String> {
        let snapshot = self.0.engine().snapshot();
        let catalog = snapshot.catalog(&Issuer::Local.issue(caller.clone()));
        catalog.tools.iter().map(|tool| tool.name.into()).collect()
    }

    /// Takes one call through the gate, and returns once its outcome is recorded. Dropping the future
    /// cancels the call. The program vouches for the caller, so never build one from a model's words.
    ///
    /// A call that waits for approval gives the error `approval_pending`, whose details have `approval` and `runId`.
    pub async fn call(&self, caller: &Identity, tool: &str, arguments: Value) -> Result<Value, Error> {
        let request = CallRequest::new(Issuer::Local.issue(caller.clone()), tool, arguments);
        let reply = self.0.engine().calls().call(request).await.map_err(|refusal| refusal.error)?;
        let Some(approval) = reply.approval else { return Ok(reply.result.into_value()) };
        let error = Error::new(
            APPROVAL_PENDING,
            "Nothing was changed yet: the call waits for a person's approval. Do not repeat it.",
        );
        Err(error.with_details(json!({ "approval": approval.id, "runId": reply.run_id })))
    }

    /// Starts a run of an agent as this caller, and returns once the run is durable. It goes on whether or not
    /// anyone waits for it. `input` is for an agent that has an input schema.
    pub async fn start_run(
        &self,
        caller: &Identity,
        agent: &str,
        goal: &str,
        input: Option<Value>,
    ) -> Result<Run, Error> {
        self.start_keyed(caller, agent, goal, input, None).await
    }

    /// As [`Self::start_run`], with an idempotency key. The same caller and key give the same run again, and the key
    /// with another request is `idempotency_mismatch`.
    pub async fn start_run_once(
        &self,
        caller: &Identity,
        agent: &str,
        goal: &str,
        input: Option<Value>,
        idempotency_key: &str,
    ) -> Result<Run, Error> {
        let key = idempotency_key
            .parse()
            .map_err(|why| Error::invalid_arguments(format!("The idempotency key: {why}.")))?;
        self.start_keyed(caller, agent, goal, input, Some(&key)).await
    }

    async fn start_keyed(
        &self,
        caller: &Identity,
        agent: &str,
        goal: &str,
        input: Option<Value>,
        key: Option<&IdempotencyKey>,
    ) -> Result<Run, Error> {
        let engine = self.0.engine().clone();
        let caller = Issuer::Local.issue(caller.clone());
        let request = RunRequest {
            caller: caller.clone(),
            agent: agent.into(),
            goal: goal.into(),
            input,
            request_id: new_request_id(),
        };
        Ok(Run { id: engine.runs().start(request, key).await?.run_id, engine, caller })
    }

    /// An earlier run, if this caller may see it.
    pub async fn run(&self, caller: &Identity, id: &str) -> Result<Run, Error> {
        let id = id.parse().map_err(|_| unknown_run())?;
        let run = Run { engine: self.0.engine().clone(), caller: Issuer::Local.issue(caller.clone()), id };
        run.report().await.map(|_| run)
    }

    /// Resumes interrupted runs, expires what waits, erases by age and calls the webhook, until the host shuts down.
    /// `serve_http` does this itself.
    pub async fn tend_runs(&self) {
        self.0.run_background_tasks().await;
    }

    /// The public key that verifies this host's evidence, as PEM.
    pub fn evidence_key(&self) -> String {
        self.0.engine().ledger().public_key().to_string()
    }

    /// What it can do, and whether that is enough for production.
    pub fn readiness(&self) -> Readiness {
        let capabilities = self.0.abilities.clone();
        let shortfalls = self.0.shortfalls.clone();
        Readiness { production_ready: shortfalls.is_empty(), capabilities, shortfalls }
    }

    /// The worst of its checks. It is not ready before its start, or once it is shutting down.
    pub async fn health(&self) -> Health {
        self.0.service.readiness().await.status
    }

    /// Starts, serves HTTP until `stop` ends, and shuts down.
    #[cfg(feature = "http")]
    pub async fn serve_http(
        &self,
        listener: tokio::net::TcpListener,
        stop: impl Future<Output = ()>,
    ) -> Result<(), HostError> {
        let stopping = ambit_engine::CancellationToken::new();
        let forward_stop = async {
            stop.await;
            stopping.cancel();
            std::future::pending().await
        };
        tokio::select! {
            served = self.0.serve_http(listener, ambit_server::http::Routes::All, &stopping) => Ok(served?),
            never = forward_stop => never,
        }
    }

    /// Refuses new calls, waits a bounded time for the rest, and runs the stop hooks. It happens once,
    /// however often it is asked for. It is an error if calls had to be cancelled or a hook failed.
    pub async fn shutdown(&self) -> Result<(), HostError> {
        Ok(self.0.service.shutdown().await?)
    }
}

/// What `ambit check` says about production. With `AMBIT_PROFILE=production`, a host with a shortfall is
/// not assembled.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Readiness {
    /// Whether there is no shortfall.
    pub production_ready: bool,
    /// What it can do.
    pub capabilities: Abilities,
    /// What production needs besides.
    pub shortfalls: Vec<Shortfall>,
}

/// Why a host could not be assembled, started or stopped. Its text is for the operator, and lists every mistake.
pub struct HostError {
    message: String,
    is_misconfiguration: bool,
}

impl HostError {
    /// Whether something was written wrongly, as opposed to something being unavailable.
    pub fn is_misconfiguration(&self) -> bool {
        self.is_misconfiguration
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same as `Display`, because `main` and `unwrap` print this form, and it should stay readable.
impl fmt::Debug for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for HostError {}

#[doc(hidden)]
impl From<SetupError> for HostError {
    fn from(error: SetupError) -> Self {
        Self { message: error.to_string(), is_misconfiguration: error.is_misconfiguration() }
    }
}

#[doc(hidden)]
impl From<ServeError> for HostError {
    fn from(error: ServeError) -> Self {
        Self { message: error.to_string(), is_misconfiguration: error.is_misconfiguration() }
    }
}

#[doc(hidden)]
impl From<LifecycleError> for HostError {
    fn from(error: LifecycleError) -> Self {
        ServeError::from(error).into()
    }
}

impl From<io::Error> for HostError {
    fn from(error: io::Error) -> Self {
        ServeError::from(error).into()
    }
}
