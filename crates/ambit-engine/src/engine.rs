//! What every head calls: admission, a task of its own for each call, and what is seen of it.

use std::{sync::Arc, time::Duration};

use ambit_core::{Digest, Error};
use ambit_store::{Cluster, Ledger, SealedKv, SealedQueue};
use futures_util::future::OptionFuture;
use serde_json::Value;
use tracing::Instrument;

use crate::{
    ByteBudget, CallRequest, Check, Gate, Health, History, Limits, Metrics, Phase, Route, RouteInput,
    admission::Admission,
    drafts::Drafts,
    gate::{Ending, Surroundings, supervise},
    observe::report,
};

const ROUTE_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Engine(Arc<Parts>);

struct Parts {
    gate: Gate,
    history: History,
    admission: Admission,
    metrics: Arc<Metrics>,
}

impl Engine {
    /// One that takes calls at once. A [`Service`](crate::Service) gives one a lifecycle.
    pub fn new(gate: Gate, ledger: Ledger) -> Self {
        Self::in_phase(gate, ledger, Limits::default(), Phase::Ready)
    }

    pub(crate) fn in_phase(gate: Gate, ledger: Ledger, limits: Limits, phase: Phase) -> Self {
        let admission = Admission::new(limits, phase);
        let metrics = Arc::new(Metrics::new(admission.slots.clone()));
        let history = History::new(ledger).with_restrictions_of(gate.registry());
        Self(Arc::new(Parts { gate, history, admission, metrics }))
    }

    pub fn gate(&self) -> &Gate {
        &self.0.gate
    }

    pub fn history(&self) -> &History {
        &self.0.history
    }

    pub fn memory(&self) -> &ByteBudget {
        self.history().memory()
    }

    pub fn metrics(&self) -> &Arc<Metrics> {
        &self.0.metrics
    }

    /// In the OpenMetrics text format.
    pub async fn render_metrics(&self) -> String {
        let backlog = OptionFuture::from(self.ledger().cluster().map(Cluster::backlog)).await;
        self.metrics().render(self.admission().runs.load(), backlog.and_then(Result::ok))
    }

    pub fn kv(&self) -> SealedKv<'_> {
        self.ledger().kv()
    }

    pub fn queue(&self) -> SealedQueue<'_> {
        self.ledger().queue()
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        self.history().ledger()
    }

    pub(crate) fn drafts(&self) -> &Drafts {
        self.history().drafts()
    }

    pub(crate) fn admission(&self) -> &Admission {
        &self.0.admission
    }

    /// What only this host can compute, for state that a client carries and brings back.
    pub fn vouch(&self, state: Value) -> Digest {
        Digest::of(&[&self.ledger().authenticate(Digest::of_json(state))])
    }

    /// Digests are compared, so that the time taken tells nothing about the right one.
    pub fn has_vouched(&self, state: Value, brought: &str) -> bool {
        Digest::of(&[self.vouch(state).to_string().as_bytes()]) == Digest::of(&[brought.as_bytes()])
    }

    /// A tool's name as telemetry may show it. Any other that a caller typed is unbounded.
    pub fn label<'a>(&self, tool: &'a str) -> &'a str {
        if self.gate().registry().get(tool).is_some() { tool } else { "unknown" }
    }

    /// Runs a capability's route under the same limits as a call. It passes no rule, and leaves no record.
    pub async fn call_route(
        &self,
        route: &Route,
        input: RouteInput,
        request: CallRequest,
    ) -> Result<Value, Error> {
        let (engine, handler) = (self.clone(), route.handler.clone());
        let work = |request: CallRequest| async move {
            let _slot = engine.admission().admit(&request.caller, &request.cancel).await?;
            let CallRequest { caller, request_id, cancel: stop, .. } = &request;
            let surroundings = Surroundings { engine: &engine, caller, request_id, stop, progress: None };
            let context = surroundings.context(&request.tool, ROUTE_TIME);
            match supervise(context, surroundings, move |context| handler(input, context)).await {
                Ending::Returned(output) => Ok(output),
                Ending::Failed(error) | Ending::Cut(error) => Err(error),
            }
        };
        self.detach(request, |request| work(request).in_current_span()).await?.inspect_err(report)
    }

    /// Gives the work one signal, which fires if the caller cancels, the caller leaves, or the host halts.
    pub(crate) async fn detach<F>(
        &self,
        mut request: CallRequest,
        work: impl FnOnce(CallRequest) -> F,
    ) -> Result<F::Output, Error>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let stop = self.admission().halt.child_token();
        let cancelled = std::mem::replace(&mut request.cancel, stop.clone());
        let stop_if_dropped = stop.drop_guard();
        let mut task = self.admission().work.spawn(Box::pin(work(request)));
        let ended = cancelled.run_until_cancelled(&mut task).await;
        drop(stop_if_dropped);
        match ended {
            Some(ended) => ended,
            None => task.await,
        }
        .map_err(Error::internal)
    }

    pub(crate) fn journal_check(&self) -> Check {
        let ledger = self.ledger().clone();
        Check::new("journal", move || {
            let ledger = ledger.clone();
            async move {
                let probe = async {
                    ledger.probe().await?;
                    if ledger.cluster().is_some() { ledger.check_has_newest_key().await } else { Ok(()) }
                };
                match probe.await.inspect_err(|cause| tracing::warn!(%cause, "the journal is unavailable")) {
                    Err(_) => Health::NotReady,
                    // Only a further call can show that it has recovered, so calls must keep coming.
                    Ok(()) if ledger.last_commit_failed() => Health::Degraded,
                    Ok(()) => Health::Ready,
                }
            }
        })
    }
}
