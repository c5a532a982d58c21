use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use ambit_core::{
    Caller, Error, Identity, Issuer, Reason, Resource, RunId,
    policy::{Policy, RuleSpec},
    tool::{Risk, Routing, Security, ToolSpec},
};
use ambit_engine::{
    Access, Action, CallContext, CallReply, CallRequest, Engine, Output, Plan, Refusal, Registry, Snapshot,
    Tool, Viewer,
};
use ambit_store::{
    Append, ConversationStore, DriverId, Journal, KeyId, Keyring, KvStore, Ledger, MemoryJournal, Notice,
    QueueStore, RunFilter, StoreError, StoredRun, Tag, UsageStore,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// What happened, in order: "commit" for each append, and "execute" and "stopped" from the tool.
pub(crate) type Log = Arc<Mutex<Vec<&'static str>>>;

pub(crate) fn spec(id: &str, risk: Risk) -> ToolSpec {
    ToolSpec {
        id: id.parse().unwrap(),
        implementation: "1".into(),
        title: "Probe".into(),
        description: "Does as it is told.".into(),
        routing: Routing::default(),
        input_schema: json!({ "type": "object", "properties": { "n": { "type": "integer" } } }),
        output_schema: json!({ "type": "object", "required": ["tenant"] }),
        security: Security::new(risk),
    }
}

/// A tool that behaves as its `act` argument says, on the resource that `on` names.
pub(crate) struct Probe(pub(crate) ToolSpec, pub(crate) Log);

impl Tool for Probe {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    fn plan(&self, arguments: Value, _: Access<'_>) -> Result<Plan, Error> {
        let resources = arguments["on"].as_str().map(Resource::new).into_iter().collect();
        Ok(Plan { resources, action: Arc::new(Probing(arguments.clone(), self.1.clone())), arguments })
    }
}

struct Probing(Value, Log);

#[async_trait]
impl Action for Probing {
    async fn run(&self, call: CallContext) -> Result<Output, Error> {
        self.1.lock().push("execute");
        match self.0["act"].as_str() {
            Some("panic") => panic!("hunter2"),
            Some("fail") => return Err(Error::internal("hunter2")),
            Some("misreport") => return Ok(json!({ "password": "hunter2" }).into()),
            Some("hang") => {
                call.stop.cancelled().await;
                self.1.lock().push("stopped");
                return Err(Error::new(Reason::OUTCOME_UNKNOWN, "It was cut off."));
            }
            _ => {}
        }
        Ok(json!({ "tenant": call.caller.tenant(), "roles": call.caller.roles() }).into())
    }
}

/// One process's opening of a journal, which fails for good after some appends.
pub(crate) struct Watched {
    inner: Arc<MemoryJournal>,
    log: Log,
    appends_left: Arc<AtomicUsize>,
    /// The first append that fails is stored all the same.
    keeps_one_more: AtomicBool,
    driver: DriverId,
}

impl Watched {
    pub(crate) fn new(
        inner: Arc<MemoryJournal>,
        log: Log,
        appends_left: Arc<AtomicUsize>,
        keeps_one_more: bool,
    ) -> Self {
        Self {
            inner,
            log,
            appends_left,
            keeps_one_more: keeps_one_more.into(),
            driver: DriverId(fastrand::u128(..).to_be_bytes()),
        }
    }
}

#[async_trait]
impl Journal for Watched {
    async fn append(&self, append: Append) -> Result<(), StoreError> {
        if self.appends_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            self.log.lock().push("commit");
            return self.inner.append(append).await;
        }
        if self.keeps_one_more.swap(false, SeqCst) {
            self.inner.append(append).await?;
        }
        Err(StoreError::Unavailable("the disk is full".into()))
    }

    async fn load(&self, run: &RunId, from: u64) -> Result<Option<StoredRun>, StoreError> {
        self.inner.load(run, from).await
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<RunId>, StoreError> {
        self.inner.list(filter).await
    }

    async fn find_request(&self, key: Tag) -> Result<Option<(RunId, Tag)>, StoreError> {
        self.inner.find_request(key).await
    }

    fn conversations(&self) -> &dyn ConversationStore {
        self.inner.conversations()
    }

    fn usage(&self) -> &dyn UsageStore {
        self.inner.usage()
    }

    fn kv(&self) -> &dyn KvStore {
        self.inner.kv()
    }

    fn queue(&self) -> &dyn QueueStore {
        self.inner.queue()
    }

    async fn lease_notices(
        &self,
        now: i64,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(Notice, u32)>, StoreError> {
        self.inner.lease_notices(now, until, limit).await
    }

    async fn reschedule_notice(&self, notice: Notice, next_ms: Option<i64>) -> Result<(), StoreError> {
        self.inner.reschedule_notice(notice, next_ms).await
    }

    async fn keys(&self) -> Result<Vec<KeyId>, StoreError> {
        self.inner.keys().await
    }

    async fn enroll(&self, key: KeyId, known: usize) -> Result<(), StoreError> {
        self.inner.enroll(key, known).await
    }

    fn driver(&self) -> DriverId {
        self.driver
    }

    async fn is_alive(&self, driver: DriverId, run: &RunId) -> Result<bool, StoreError> {
        self.inner.is_alive(driver, run).await
    }

    async fn wait_for_append(&self, run: &RunId, length: u64) -> Result<(), StoreError> {
        self.inner.wait_for_append(run, length).await
    }
}

pub(crate) struct Bench {
    pub(crate) engine: Engine,
    pub(crate) log: Log,
    pub(crate) appends_left: Arc<AtomicUsize>,
}

impl Bench {
    pub(crate) async fn new(spec: ToolSpec, rules: Value) -> Self {
        let (log, appends_left) = (Log::default(), Arc::new(AtomicUsize::new(usize::MAX)));
        let journal = Watched::new(Arc::default(), log.clone(), appends_left.clone(), false);
        let registry = Registry::new(vec![Arc::new(Probe(spec, log.clone()))]).unwrap();
        let policy = Policy::compile(&serde_json::from_value::<Vec<RuleSpec>>(rules).unwrap()).unwrap();
        let ledger = Ledger::open(Arc::new(journal), Keyring::ephemeral()).await.unwrap();
        Self { engine: Engine::new(Snapshot::new(registry, policy), ledger), log, appends_left }
    }

    pub(crate) async fn permissive(risk: Risk) -> Self {
        Self::new(spec("probe@1", risk), json!([{ "effect": "allow", "risk": [risk] }])).await
    }

    pub(crate) async fn call(&self, arguments: Value) -> Result<CallReply, Refusal> {
        self.engine.calls().call(CallRequest::new(caller("acme", "user", "reader"), "probe", arguments)).await
    }

    pub(crate) async fn last_run(&self) -> Value {
        let history = self.engine.runs();
        let page = history.list(Viewer::Host, Default::default()).await.unwrap();
        json!(history.get_with_events(Viewer::Host, &page.runs[0].run_id).await.unwrap())
    }

    pub(crate) fn happened(&self) -> Vec<&'static str> {
        self.log.lock().clone()
    }
}

pub(crate) fn caller(tenant: &str, user: &str, role: &str) -> Caller {
    Issuer::Local
        .issue(Identity::new(user.parse().unwrap()).with_tenant(tenant.parse().ok()).with_roles(role.parse()))
}

pub(crate) fn reason(outcome: Result<CallReply, Refusal>) -> String {
    outcome.unwrap_err().error.reason().as_str().into()
}
