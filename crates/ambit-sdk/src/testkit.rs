//! Checking a capability against what Ambit, models and operators expect of it.
//!
//! ```
//! use ambit::{Call, Capability, Risk, Tool, testkit::Contract};
//! use serde_json::json;
//!
//! # #[tokio::main]
//! # async fn main() {
//! let whoami = Tool::new("demo.whoami@1", Risk::R1, "The caller's name.", |(), call: Call| async move {
//!     Ok(call.caller().user().to_string())
//! });
//! let contract = Contract::of(Capability::new("demo", "1.0.0").tool(whoami)).sample("demo_whoami", json!({}));
//! contract.check().await.unwrap();
//! # }
//! ```

use std::fmt;

use ambit_core::{
    Error, ErrorCode, Identity, UserId, json_size,
    text::{MIN_SECRET_BYTES, quoted},
    tool::Risk,
};
use ambit_engine::{Health, Registration, STATUS_TOOL};
use ambit_host::Purpose;
use ambit_server::observe::looks_secret;
use serde_json::{Value, json};

use crate::{
    builder::Ambit,
    capability::Capability,
    host::{Host, HostError},
    rule::Rule,
};

const APPROVER: &str = "testkit-approver";
const MAX_LISTING_BYTES: usize = 8 * 1024;

/// A capability under test, on a journal in memory, with rules that permit everything, and an approver who
/// says yes to each write of risk `R3` or above.
///
/// | It must | Or else |
/// |---|---|
/// | Assemble, start and stop | Its manifest, tools or settings are invalid, or a hook fails |
/// | Be ready | A readiness check fails, hangs or panics |
/// | Serve every tool | One is withheld |
/// | Have portable schemas | An input is recursive, a union at its root, or a list without `items`; or a listing exceeds 8 KiB |
/// | Answer a sample of each tool | One is missing, fails, runs out of time or does not fit its output schema |
/// | Preview steadily | A write's preview fails, or differs when it is taken again |
/// | Survive extreme arguments | A tool that only reads has an internal error on empty, long, zero or huge ones |
/// | Keep secrets | A variable whose name suggests a secret shows in a listing, result or error |
///
/// The samples really run, writes too, so point the settings at things made for the test.
#[must_use = "nothing is checked until `check` is awaited"]
pub struct Contract {
    ambit: Ambit,
    caller: Option<Identity>,
    samples: Vec<(String, Value)>,
    /// Each variable's name and value.
    secrets: Vec<(String, String)>,
}

/// Every way in which a capability broke the contract.
pub struct Violations(Vec<String>);

impl Contract {
    /// The capability sees no variable until [`Self::environment`] gives it some.
    pub fn of<S: Send + Sync + 'static>(capability: Capability<S>) -> Self {
        let ambit = Ambit::from_toml("store.url = 'memory:'\napprovals.allow_critical = true")
            .capability(capability)
            .rule(Rule::allow().risks([Risk::R0, Risk::R1, Risk::R2]))
            .rule(Rule::approve([APPROVER]).risks([Risk::R3, Risk::R4, Risk::R5]))
            .environment([]);
        Self { ambit, caller: None, samples: Vec::new(), secrets: Vec::new() }
    }

    /// The variables that the capability's settings come from.
    pub fn environment<'a>(self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let variables: Vec<_> = variables.into_iter().collect();
        let secrets =
            variables.iter().filter(|(name, value)| looks_secret(name) && value.len() >= MIN_SECRET_BYTES);
        let secrets = secrets.map(|&(name, value)| (name.into(), value.into())).collect();
        Self { ambit: self.ambit.environment(variables), secrets, ..self }
    }

    /// Who calls. By default it is a user of the tenant `test`, with every scope that the tools require.
    pub fn caller(self, caller: Identity) -> Self {
        Self { caller: Some(caller), ..self }
    }

    /// Arguments with which a tool must succeed. Every tool needs some, and they run in this order.
    pub fn sample(mut self, tool: &str, arguments: Value) -> Self {
        self.samples.push((tool.into(), arguments));
        self
    }

    /// Takes the capability through its whole life.
    pub async fn check(self) -> Result<(), Violations> {
        let to_violations =
            |error: HostError| Violations(error.to_string().lines().map(Into::into).collect());
        let host = self.ambit.assemble_for(Purpose::Local).await.map_err(to_violations)?;
        host.start().await.map_err(to_violations)?;
        let snapshot = host.0.engine().snapshot();
        let scopes = snapshot.registry.served().flat_map(|tool| tool.spec.security.required_scopes.clone());
        let caller = self.caller.unwrap_or_else(|| {
            Identity::new(UserId::local()).with_tenant("test".parse().ok()).with_scopes(scopes)
        });
        let mut checker = Checker { host: &host, caller, secrets: self.secrets, violations: Vec::new() };

        checker.check_readiness().await;
        checker.check_secrets("the instructions", &json!(snapshot.instructions));
        checker.violations.extend(
            snapshot
                .registry
                .withheld()
                .map(|(_, tool)| format!("`{}` is withheld: {}", tool.name, tool.reason)),
        );
        for tool in snapshot.registry.served().filter(|tool| tool.spec.name() != STATUS_TOOL) {
            checker.check_listing(tool, self.samples.iter().any(|(name, _)| name == tool.spec.name()));
        }
        for (name, arguments) in &self.samples {
            checker.try_sample(name, arguments).await;
        }
        let mut violations = checker.violations;
        violations.extend(host.shutdown().await.err().map(|unclean| unclean.to_string()));
        violations.dedup();
        if violations.is_empty() { Ok(()) } else { Err(Violations(violations)) }
    }
}

struct Checker<'a> {
    host: &'a Host,
    caller: Identity,
    secrets: Vec<(String, String)>,
    violations: Vec<String>,
}

impl Checker<'_> {
    async fn check_readiness(&mut self) {
        let checks = self.host.0.service.readiness().await.checks;
        let failed = checks.into_iter().filter(|check| check.status != Health::Ready);
        self.violations.extend(failed.map(|check| format!("the check `{}` is not ready", check.name)));
    }

    fn check_listing(&mut self, tool: &Registration, has_sample: bool) {
        let name = quoted(tool.spec.name());
        let input = &tool.spec.input_schema;
        let problems = [
            (!has_sample, "has no sample"),
            (
                json_size(&tool.listing()) > MAX_LISTING_BYTES,
                "has a listing of more than 8 KiB, which every model turn pays for",
            ),
            (
                ["anyOf", "oneOf"].iter().any(|union| input.get(union).is_some()),
                "has a union as its input, which some providers refuse",
            ),
            (
                anywhere(input, &|schema| schema["$ref"].is_string()),
                "has a recursive input, which some providers refuse",
            ),
            (
                anywhere(input, &|schema| schema["type"] == "array" && !schema["items"].is_object()),
                "has a list without `items`, which some providers refuse",
            ),
        ];
        self.violations.extend(
            problems.into_iter().filter(|(holds, _)| *holds).map(|(_, problem)| format!("{name} {problem}")),
        );
        self.check_secrets(&format!("the listing of {name}"), &json!(tool.listing()));
    }

    async fn try_sample(&mut self, tool: &str, arguments: &Value) {
        if let Err(error) = self.call(tool, arguments.clone()).await {
            let cause = error.cause().map(|cause| format!(" ({cause})")).unwrap_or_default();
            return self.violations.push(format!("a sample of {} failed: {error}{cause}", quoted(tool)));
        }
        let snapshot = self.host.0.engine().snapshot();
        if snapshot.registry.get(tool).is_none_or(|tool| tool.spec.security.risk.changes_state()) {
            return;
        }
        for (name, value) in arguments.as_object().into_iter().flatten() {
            for (kind, extreme) in extremes(value) {
                let mut arguments = arguments.clone();
                arguments[name] = extreme;
                let outcome = self.call(tool, arguments).await;
                if outcome.is_err_and(|error| error.code() == ErrorCode::InternalError) {
                    let violation =
                        format!("{} has an internal error when {} is {kind}", quoted(tool), quoted(name));
                    self.violations.push(violation);
                }
            }
        }
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let outcome = self.call_and_approve(tool, arguments).await;
        self.check_secrets(&format!("a reply of {}", quoted(tool)), &json!(outcome));
        outcome
    }

    async fn call_and_approve(&mut self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let mut report = self.host.propose(&self.caller, tool, arguments, None).await?.report().await?;
        if let Some(approval) = report.approvals().first() {
            self.check_secrets(&format!("a preview of {}", quoted(tool)), approval.preview());
            let approver = Identity::new(APPROVER.parse().map_err(Error::internal)?)
                .with_tenant(self.caller.tenant.clone());
            report = self.host.approve(&approver.with_roles(APPROVER.parse()), &approval.id()).await?;
        }
        report.error().cloned().map_or_else(|| Ok(report.output().cloned().unwrap_or_default()), Err)
    }

    fn check_secrets(&mut self, place: &str, shown: &Value) {
        let holds =
            |secret: &str| anywhere(shown, &|value| value.as_str().is_some_and(|text| text.contains(secret)));
        let leaked = self.secrets.iter().filter(|(_, secret)| holds(secret));
        self.violations.extend(leaked.map(|(name, _)| format!("`{name}` shows in {place}")));
    }
}

fn extremes(like: &Value) -> Vec<(&'static str, Value)> {
    match like {
        Value::String(_) => vec![("empty", json!("")), ("long and not ASCII", json!("é€".repeat(2000)))],
        Value::Number(_) => vec![
            ("zero", json!(0)),
            ("negative", json!(-1)),
            ("large", json!(i32::MAX)),
            ("huge", json!(i64::MAX)),
        ],
        Value::Array(_) => vec![("empty", json!([]))],
        _ => Vec::new(),
    }
}

fn anywhere(value: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
    test(value)
        || match value {
            Value::Array(items) => items.iter().any(|item| anywhere(item, test)),
            Value::Object(members) => members.values().any(|member| anywhere(member, test)),
            _ => false,
        }
}

impl Violations {
    /// Each as a sentence.
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl fmt::Debug for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Violations {}
