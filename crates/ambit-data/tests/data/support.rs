use std::sync::Arc;

use ambit_core::{
    Caller, Error, Identity, Issuer, Problem, RunId,
    policy::{Policy, RuleSpec},
};
use ambit_data::{
    Catalog, Database, DatabaseSpec, EntitySpec, OperationSpec, Operations, SchemaReport,
    contract::{Contract, ContractSpec, Manifest},
    init::Choices,
};
use ambit_engine::{
    ApprovalDecision, CallReply, CallRequest, Capability, Dropped, Engine, Health, HealthCheck, Limits,
    Registry, RunView, Service, Snapshot, Viewer, new_request_id,
};
use ambit_store::{Keyring, Ledger, MemoryJournal};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engines::Db;

#[derive(Deserialize)]
struct File {
    database: DatabaseSpec,
    #[serde(default)]
    entities: IndexMap<String, EntitySpec>,
    #[serde(default)]
    operations: IndexMap<String, OperationSpec>,
    #[serde(default)]
    examples: Vec<ambit_data::Example>,
    #[serde(default)]
    contract: ContractSpec,
    rules: Option<Vec<RuleSpec>>,
}

pub(crate) struct App {
    pub(crate) db: Arc<Db>,
    pub(crate) engine: Engine,
    /// All that `ambit check` reports, including the `mismatches`.
    pub(crate) problems: Vec<Problem>,
    pub(crate) mismatches: Vec<Problem>,
    pub(crate) dropped: Vec<Dropped>,
    checks: Mutex<Vec<HealthCheck>>,
    catalog: Arc<Catalog>,
    database: Arc<dyn Database>,
    /// The text of the configuration, and the app's manifest.
    configuration: (String, Option<Value>),
    caller: Caller,
}

impl App {
    /// `contract` goes on from the `url` of `[database]`. Without rules, everything is allowed, and the
    /// caller confirms their own deletes.
    pub(crate) async fn new(sql: &str, contract: &str) -> Self {
        Self::unchecked(sql, contract).await.checked()
    }

    pub(crate) async fn unchecked(sql: &str, contract: &str) -> Self {
        Self::on(Db::new(sql), contract).await
    }

    pub(crate) async fn on(db: Db, contract: &str) -> Self {
        let contract = format!("[database]\nurl = '{}'\n{contract}", db.url);
        Self::configured(db, &contract, None).await
    }

    pub(crate) async fn described(db: Db, contract: &str, manifest: Value) -> Self {
        let contract = format!("[database]\nurl = '{}'\n{contract}", db.url);
        Self::configured(db, &contract, Some(manifest)).await
    }

    /// With the contract that `init` writes.
    pub(crate) async fn inferred(sql: &str, tenant: Option<&str>) -> Self {
        Self::chosen(Db::new(sql), &Choices { tenant: tenant.map(Into::into), ..Choices::default() }).await
    }

    pub(crate) async fn chosen(db: Db, choices: &Choices) -> Self {
        let contract = db.proposal(choices).await.unwrap().to_toml(&db.url);
        Self::configured(db, &contract, None).await.checked()
    }

    async fn configured(db: Db, contract: &str, manifest: Option<Value>) -> Self {
        let file: File = toml::from_str(contract).unwrap();
        let database = file.database.open(db.file.parent().unwrap()).unwrap();
        Self::built(db.into(), database, (contract.into(), manifest)).await
    }

    /// Runs a migration, and builds a second app on the same connections. It may have mismatches, and no mistake.
    pub(crate) async fn migrated(&self, sql: &str) -> Self {
        self.db.run(sql);
        assert!(self.is_outdated().await, "{sql}");
        let mut app = Self::built(self.db.clone(), self.database.clone(), self.configuration.clone()).await;
        app.caller = self.caller.clone();
        let errors = app.problems.iter().filter(|problem| problem.is_error());
        assert_eq!(errors.count(), app.mismatches.len(), "{:#?}", app.problems);
        assert_eq!(app.tool_names(), self.tool_names(), "{sql}");
        assert!(!app.is_outdated().await);
        app
    }

    /// Another app on the same connections, with new tables in place of those of this one's entities.
    pub(crate) async fn replaced(self, sql: &str, contract: &str) -> Self {
        self.db.replace_tables(&Vec::from_iter(self.catalog.entity_names().map(Into::into)), sql);
        let contract = format!("[database]\nurl = '{}'\n{contract}", self.db.url);
        Self::built(self.db, self.database, (contract, None)).await
    }

    pub(crate) async fn is_outdated(&self) -> bool {
        self.catalog.is_outdated(&*self.database).await.unwrap()
    }

    /// The names of the readiness checks that are degraded. Only the first call runs them.
    pub(crate) async fn degraded_checks(&self) -> Vec<String> {
        let ledger = Ledger::open(Arc::new(MemoryJournal::default()), Keyring::ephemeral()).await.unwrap();
        let checks = std::mem::take(&mut *self.checks.lock());
        let service = Service::new(Snapshot { checks, ..Snapshot::default() }, ledger, Limits::default());
        service.start().await.unwrap();
        let checks = service.readiness().await.checks.into_iter();
        checks.filter(|check| check.status == Health::Degraded).map(|check| check.name).collect()
    }

    fn tool_names(&self) -> Vec<String> {
        self.engine.snapshot().registry.registered().map(|tool| tool.spec.name().into()).collect()
    }

    async fn built(db: Arc<Db>, database: Arc<dyn Database>, configuration: (String, Option<Value>)) -> Self {
        let File { database: settings, entities, examples, operations, contract: spec, rules } =
            toml::from_str(&configuration.0).unwrap();
        let (report, own) = match configuration.1.clone() {
            Some(manifest) => {
                let manifest = Manifest::parse(manifest).unwrap().into();
                Contract { manifest, spec: &spec }
                    .check(&database, &settings, &entities, &examples)
                    .await
                    .unwrap()
            }
            None => (
                SchemaReport::build(&*database, &settings, &entities, &examples).await.unwrap(),
                Capability::default(),
            ),
        };
        let SchemaReport { catalog, mut problems, mut mismatches, dropped } = report;
        let operations = Operations::check(&database, &settings, &catalog, &operations).await.unwrap();
        mismatches.extend(operations.mismatches);
        problems.splice(..0, mismatches.clone());
        problems.extend(catalog.check_against(&*database, &settings).await);
        problems.extend(operations.problems);
        let data = ambit_data::capability(catalog.clone(), database.clone(), &settings);
        let checks = Mutex::new(data.checks.into_iter().chain(operations.capability.checks).collect());
        let registry = Registry::new([data.tools, operations.capability.tools, own.tools].concat()).unwrap();
        let rules = rules.unwrap_or_else(|| {
            let deletes = json!({ "effect": "approve", "risk": ["R4"], "approvers": ["requester"] });
            let all = json!({ "effect": "allow", "risk": ["R1", "R3", "R4"] });
            vec![serde_json::from_value(all).unwrap(), serde_json::from_value(deletes).unwrap()]
        });
        let ledger = Ledger::open(Arc::new(MemoryJournal::default()), Keyring::ephemeral()).await.unwrap();
        let engine = Engine::new(
            Snapshot {
                instructions: own.instructions,
                unserved: own.unserved,
                ..Snapshot::new(registry, Policy::compile(&rules).unwrap())
            },
            ledger,
        );
        let caller = Issuer::Local.issue(Identity::new("user".parse().unwrap()));
        let mut app = Self {
            db,
            engine,
            problems,
            mismatches,
            dropped,
            checks,
            catalog,
            database,
            configuration,
            caller,
        };
        app.as_tenant("1").as_role("reader");
        app
    }

    pub(crate) fn checked(self) -> Self {
        assert!(!self.problems.iter().any(Problem::is_error), "{:#?}", self.problems);
        self
    }

    fn change_caller(&mut self, change: impl FnOnce(&mut Identity)) -> &mut Self {
        let mut identity = self.caller.identity().clone();
        change(&mut identity);
        self.caller = Issuer::Local.issue(identity);
        self
    }

    /// The empty string is no tenant.
    pub(crate) fn as_tenant(&mut self, tenant: &str) -> &mut Self {
        self.change_caller(|identity| identity.tenant = tenant.parse().ok())
    }

    pub(crate) fn as_role(&mut self, role: &str) -> &mut Self {
        self.change_caller(|identity| identity.roles = [role.parse().unwrap()].into())
    }

    pub(crate) fn as_user(&mut self, user: &str, role: &str) -> &mut Self {
        self.as_role(role).change_caller(|identity| identity.user = user.parse().unwrap())
    }

    pub(crate) fn with_attributes(&mut self, attributes: Value) -> &mut Self {
        self.change_caller(|identity| identity.attributes = serde_json::from_value(attributes).unwrap())
    }

    pub(crate) fn with_scopes(&mut self, scopes: &[&str]) -> &mut Self {
        self.change_caller(|identity| {
            identity.scopes = scopes.iter().map(|scope| scope.parse().unwrap()).collect()
        })
    }

    pub(crate) fn in_zone(&mut self, zone: &str) -> &mut Self {
        self.change_caller(|identity| identity.time_zone = TimeZone::get(zone).unwrap())
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Result<Value, Error> {
        Box::pin(self.confirm(self.propose(tool, arguments).await?)).await
    }

    pub(crate) async fn propose(&self, tool: &str, arguments: Value) -> Result<CallReply, Error> {
        self.engine
            .calls()
            .call(CallRequest::new(self.caller.clone(), tool, arguments))
            .await
            .map_err(|refusal| refusal.error)
    }

    /// The result, after the caller's own approval if it waits for one.
    pub(crate) async fn confirm(&self, reply: CallReply) -> Result<Value, Error> {
        let Some(approval) = reply.approval else { return Ok(reply.result.into_value()) };
        let yes = ApprovalDecision { approved: true, comment: None };
        self.engine
            .approvals()
            .decide_and_wait(&self.caller, &approval.id.to_string(), &yes, None)
            .await?
            .reply
            .unwrap()
            .map(|reply| reply.result.into_value())
            .map_err(|refusal| refusal.error)
    }

    pub(crate) async fn approve(&self, approval: &str) {
        let yes = ApprovalDecision { approved: true, comment: None };
        self.engine.approvals().decide_and_wait(&self.caller, approval, &yes, None).await.unwrap();
    }

    pub(crate) async fn preview(&self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let request = CallRequest { dry_run: true, ..CallRequest::new(self.caller.clone(), tool, arguments) };
        self.engine
            .calls()
            .call(request)
            .await
            .map(|reply| json!(reply.preview.unwrap()))
            .map_err(|refusal| refusal.error)
    }

    pub(crate) async fn undo(&self, run: &RunId) -> Result<RunView, Error> {
        let undo = self.engine.runs().undo(Viewer::Caller(&self.caller), run, new_request_id(), None).await?;
        undo.error.clone().map_or(Ok(undo), |body| Err(body.error))
    }

    /// Undoes the run, with the caller's own approval if it waits for one.
    pub(crate) async fn undo_confirmed(&self, run: &RunId) {
        for approval in self.undo(run).await.unwrap().approvals {
            self.approve(&approval.id.to_string()).await;
        }
    }

    /// Like [`Self::call`], and returns its run.
    pub(crate) async fn run(&self, tool: &str, arguments: Value) -> RunId {
        let reply = self.propose(tool, arguments).await.unwrap();
        let run = reply.run_id.clone();
        Box::pin(self.confirm(reply)).await.unwrap();
        run
    }

    pub(crate) async fn refusal(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).await.unwrap_err().reason().as_str().into()
    }

    /// The rows of every page.
    pub(crate) async fn rows(&self, mut query: Value) -> Value {
        let mut rows = Vec::new();
        for _ in 0..1000 {
            let page = self
                .call("data_query", query.clone())
                .await
                .unwrap_or_else(|error| panic!("{error:?} for {query}"));
            rows.extend(page["rows"].as_array().unwrap().clone());
            query["cursor"] = page["nextCursor"].clone();
            if query["cursor"].is_null() {
                return rows.into();
            }
        }
        panic!("the pages never end");
    }

    pub(crate) async fn column(&self, field: &str, query: Value) -> Value {
        self.rows(query).await.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    }

    /// The ids of the rows of entity `t` that pass one condition.
    pub(crate) async fn ids_where(&self, field: &str, op: &str, value: Value) -> Value {
        self.column("id", json!({ "entity": "t", "where": [{ "field": field, "op": op, "value": value }] }))
            .await
    }

    pub(crate) async fn sql(&self, sql: &str) -> Result<Value, Error> {
        self.call("data_sql", json!({ "sql": sql })).await
    }

    pub(crate) async fn sql_rows(&self, sql: &str) -> Value {
        self.sql(sql).await.unwrap_or_else(|error| panic!("{error:?} for {sql}"))["rows"].take()
    }

    pub(crate) async fn totals(&self, request: Value) -> Value {
        self.call("data_aggregate", request.clone())
            .await
            .unwrap_or_else(|error| panic!("{error:?} for {request}"))["rows"]
            .take()
    }
}

/// One shared table `t`, with an `id` counting from one and a column `v` that holds these SQL values.
pub(crate) async fn values(declared: &str, values: &[&str]) -> App {
    let rows = values.join("), (");
    let sql =
        format!("CREATE TABLE t (id INTEGER PRIMARY KEY, v {declared}); INSERT INTO t (v) VALUES ({rows})");
    let search = if declared == "TEXT" { "search = ['v']" } else { "" };
    App::new(&sql, &format!("[entities.t]\nshared = true\nfields = ['id', 'v']\n{search}")).await
}

pub(crate) fn create(entity: &str, values: Value) -> Value {
    json!({ "entity": entity, "values": values })
}

pub(crate) fn update(entity: &str, id: i64, values: Value) -> Value {
    json!({ "entity": entity, "key": { "id": id }, "values": values })
}

pub(crate) fn delete(entity: &str, id: i64) -> Value {
    json!({ "entity": entity, "key": { "id": id } })
}

/// Its reason, and whether its message says this.
#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, reason: &str, saying: &str) {
    let error = outcome.unwrap_err();
    assert!(error.reason().as_str() == reason && error.message().contains(saying), "{error:?}");
}

/// Tenants 1 and 2 each have the project and the task of their own number.
pub(crate) const PROJECTS: &str = "
    CREATE TABLE plans (id INTEGER PRIMARY KEY);
    CREATE TABLE staff (id INTEGER PRIMARY KEY);
    CREATE TABLE projects (
        id INTEGER PRIMARY KEY AUTOINCREMENT, org INTEGER NOT NULL, code TEXT UNIQUE ON CONFLICT REPLACE, note TEXT,
        budget NUMERIC(10, 2) CHECK (budget >= 0), plan INTEGER REFERENCES plans, lead INTEGER REFERENCES staff
    );
    CREATE TABLE tasks (
        id INTEGER PRIMARY KEY, project INTEGER REFERENCES projects ON DELETE CASCADE, title TEXT NOT NULL,
        follows INTEGER REFERENCES tasks ON DELETE SET NULL
    );
    INSERT INTO plans VALUES (1);
    INSERT INTO staff VALUES (1);
    INSERT INTO projects VALUES (1, 1, 'ours', 'old', 10, NULL, 1), (2, 2, 'theirs', 'private', 20, NULL, NULL);
    INSERT INTO tasks VALUES (1, 1, 'first', NULL), (2, 2, 'second', NULL);";

pub(crate) const PROJECT_ENTITIES: &str = "
    [entities.plans]
    shared = true
    fields = ['id']
    [entities.projects]
    tenant = 'org'
    fields = ['id', 'org', 'code', 'note', 'budget', 'plan', 'lead']
    writable = ['id', 'code', 'note', 'budget', 'plan', 'lead']
    [entities.tasks]
    tenant = { via = 'project' }
    fields = ['id', 'project', 'title', 'follows']
    writable = ['project', 'title', 'follows']
    relations.project = { to = 'projects', on = { project = 'id' } }
";

/// With more SQL, and more of the contract.
pub(crate) async fn projects(sql: &str, contract: &str) -> App {
    App::new(&format!("{PROJECTS}{sql}"), &format!("{PROJECT_ENTITIES}{contract}")).await
}

pub(crate) const CONFIRM_ALL: &str = "[[rules]]\neffect = 'approve'\napprovers = ['requester']";

pub(crate) fn count() -> Value {
    json!([{ "fn": "count", "as": "n" }])
}

pub(crate) const SHOP: &str = "
    CREATE TABLE Customer (CustomerId INTEGER PRIMARY KEY, Name TEXT, Email TEXT);
    CREATE TABLE Product (ProductId INTEGER PRIMARY KEY, Name TEXT, Cost NUMERIC(10,2));
    CREATE TABLE Invoice (InvoiceId INTEGER PRIMARY KEY, CustomerId INTEGER REFERENCES Customer, City TEXT, Deleted DATETIME);
    CREATE TABLE Line (
        LineId INTEGER PRIMARY KEY, InvoiceId INTEGER REFERENCES Invoice, ProductId INTEGER REFERENCES Product,
        Price NUMERIC(10,2), Quantity INTEGER
    );
    CREATE TABLE Payroll (Id INTEGER PRIMARY KEY, Salary INTEGER);
    CREATE INDEX InvoiceCustomer ON Invoice (CustomerId);
    CREATE INDEX LineInvoice ON Line (InvoiceId);
    INSERT INTO Customer VALUES (1, 'Lisbon Bakery', 'one@example.com'), (2, 'Lisbon Garage', 'two@example.com');
    INSERT INTO Product VALUES (1, 'Flour', 0.40), (2, 'Lisbon oil', 3);
    INSERT INTO Invoice VALUES (1, 1, 'Lisbon', NULL), (2, 2, 'Lisbon', NULL), (3, 1, 'Porto', NULL), (4, 1, 'Faro', '2026-01-01');
    INSERT INTO Line VALUES (1, 1, 1, 1.10, 3), (2, 2, 2, 7, 1), (3, 3, 2, 0.10, 3), (4, 4, 1, 100, 1);";

pub(crate) const SHOP_ENTITIES: &str = r#"
    [entities.Customer]
    tenant = "CustomerId"
    fields = ["CustomerId", "Name", "Email"]
    search = ["Name", "Email"]
    roles = { Email = ["support"] }

    [entities.Product]
    shared = true
    description = "What is sold."
    fields = ["ProductId", "Name", "Cost"]
    search = ["Name"]
    roles = { Cost = ["support"] }
    computed.Double = { sql = "Cost * 2", type = "decimal", scale = 2 }

    [entities.Invoice]
    tenant = "CustomerId"
    fields = ["InvoiceId", "CustomerId", "City"]
    search = ["City"]
    filter = { Deleted = { is_null = true } }
    relations.Customer = { to = "Customer", on = { CustomerId = "CustomerId" } }

    [entities.Line]
    tenant = { via = "Invoice" }
    fields = ["LineId", "Price", "Quantity"]
    computed.Amount = { sql = "Price * Quantity -- before tax", type = "decimal" }
    relations.Invoice = { to = "Invoice", on = { InvoiceId = "InvoiceId" } }
    relations.Product = { to = "Product", on = { ProductId = "ProductId" } }
"#;

pub(crate) async fn shop() -> App {
    App::new(SHOP, SHOP_ENTITIES).await
}
