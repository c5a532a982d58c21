//! Groups tools with their settings, services, hooks and routes.

use std::sync::Arc;

use ambit_core::{Error, text::quoted};
use ambit_engine::{BoxError, Health, HealthCheck, Hook, LifecycleHook, Manifest, Route};
use ambit_host::Extras;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    call::{Call, Started},
    environment::{self, Environment},
    route::{Method, Request},
    tool::Tool,
};

const MAX_NAME_BYTES: usize = 64;

/// Reads the settings, and gives the hook that makes the services.
type Configure = Box<dyn FnOnce(&Environment) -> Result<Hook, Vec<String>> + Send>;

/// Tools, with everything that they need. `S` is the services that they share, such as a client or a pool.
///
/// Capabilities start in the order in which they were added, and stop in the reverse. If one fails to
/// start, the stop hooks that come before the failure run.
///
/// ```
/// use ambit::{Call, Capability, Health, Risk, Secret, Tool};
///
/// /// From `BILLING_API_KEY` and `BILLING_SANDBOX`.
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     api_key: Secret,
///     #[serde(default)]
///     sandbox: bool,
/// }
/// # struct Client;
/// # impl Client {
/// #     async fn connect(_: &str, _: bool) -> std::io::Result<Self> { Ok(Self) }
/// #     async fn balance(&self, _: &str) -> std::io::Result<String> { Ok("0".into()) }
/// #     async fn is_up(&self) -> bool { true }
/// #     async fn close(&self) -> std::io::Result<()> { Ok(()) }
/// # }
///
/// async fn balance((): (), call: Call<Client>) -> Result<String, ambit::Error> {
///     call.services().balance(call.tenant()?.as_str()).await.map_err(ambit::Error::internal)
/// }
///
/// let billing = Capability::with_services("billing", "1.0.0", |settings: Settings| async move {
///     Ok(Client::connect(settings.api_key.expose(), settings.sandbox).await?)
/// })
/// .instructions("Amounts are in euros.")
/// .tool(Tool::new("billing.balance@1", Risk::R1, "The caller's balance.", balance))
/// .readiness("api", |client| async move { if client.is_up().await { Health::Ready } else { Health::Degraded } })
/// .on_stop(|client| async move { Ok(client.close().await?) });
/// ```
pub struct Capability<S = ()> {
    parts: ambit_engine::Capability,
    configure: Configure,
    services: Started<S>,
    resources: Vec<String>,
    problems: Vec<String>,
}

impl Capability {
    /// A capability with no settings or services. `name` is snake_case, and `version` is a semantic version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self::with_services(name, version, async |()| Ok(()))
    }
}

impl<S: Send + Sync + 'static> Capability<S> {
    /// One whose services are made from its settings, when it starts.
    ///
    /// The settings are read when the host is assembled. Each field of `C` comes from the environment
    /// variable `NAME_FIELD`, in capitals. A blank variable is unset, a boolean is exactly `true` or
    /// `false`, and a list is separated by commas. Use `()` for no settings.
    pub fn with_services<C, F>(
        name: impl Into<String>,
        version: impl Into<String>,
        make: impl FnOnce(C) -> F + Send + 'static,
    ) -> Self
    where
        C: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<S, BoxError>> + Send,
    {
        let manifest = Manifest { name: name.into(), version: version.into(), ..Manifest::default() };
        let services = Started::new();
        let prefix = manifest.name.clone();
        let started = services.clone();
        let configure = move |environment: &Environment| {
            let settings = environment::settings(environment, &prefix)?;
            Ok(async move { make(settings).await.map(|services| started.set(services)) }.boxed())
        };
        Self {
            problems: manifest_problems(&manifest),
            parts: ambit_engine::Capability { manifest, ..Default::default() },
            configure: Box::new(configure),
            services,
            resources: Vec::new(),
        }
    }

    /// A line for people. Anyone can read it, with the name and version, at `/version`.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.parts.manifest.description = description.into();
        self
    }

    /// What a model should know before it uses these tools. Anyone can read it.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.parts.instructions = instructions.into();
        self
    }

    /// Adds a tool. Nobody can call it until a rule permits that.
    pub fn tool(mut self, tool: Tool<S>) -> Self {
        self.resources.extend(tool.resources.clone());
        let built = tool.build(&self.parts.manifest.version, self.services.clone(), &mut self.problems);
        self.parts.tools.extend(built);
        self
    }

    /// The registration digest of one of its tools, by name. A model may call the tool by that, and then
    /// reaches exactly this schema, version and metadata, or nothing.
    pub fn digest_of(&self, tool: &str) -> Option<String> {
        let mut specs = self.parts.tools.iter().map(|tool| tool.spec());
        specs.find(|spec| spec.name() == tool).map(|spec| spec.registration_digest().to_string())
    }

    /// Adds work that must succeed, within 30 seconds, before the host takes calls.
    pub fn on_start<F>(mut self, hook: impl FnOnce(Arc<S>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send,
    {
        self.parts.hooks.push(LifecycleHook::Start(self.hook(hook)));
        self
    }

    /// Adds work for after the last call, within 5 seconds. It runs once, if the services were made and
    /// every start hook that was added before it succeeded.
    pub fn on_stop<F>(mut self, hook: impl FnOnce(Arc<S>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send,
    {
        self.parts.hooks.push(LifecycleHook::Stop(self.hook(hook)));
        self
    }

    fn hook<F>(&self, hook: impl FnOnce(Arc<S>) -> F + Send + 'static) -> Hook
    where
        F: Future<Output = Result<(), BoxError>> + Send,
    {
        let services = self.services.clone();
        async move { hook(services.get()?).await }.boxed()
    }

    /// Adds a check to `/ready`, where anyone can read its name and status. It runs at most once a second,
    /// and is not ready if it takes more than two or panics.
    pub fn readiness<F>(mut self, name: &str, check: impl Fn(Arc<S>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Health> + Send + 'static,
    {
        let services = self.services.clone();
        self.parts.checks.push(HealthCheck::new(format!("{}.{name}", self.parts.manifest.name), move || {
            let checking = services.get().map(&check);
            async { if let Ok(checking) = checking { checking.await } else { Health::NotReady } }
        }));
        self
    }

    /// Adds an HTTP route that takes and gives JSON, at `/capabilities/NAME` and then `path`, such as
    /// `/reports/{id}`.
    ///
    /// Its caller has signed in, and it has the limits of a call and 30 seconds. It is not a tool: no rule
    /// judges it, no model sees it, and the journal does not record it.
    pub fn route<O, F>(
        mut self,
        method: Method,
        path: &str,
        handler: impl Fn(Request, Call<S>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        O: Serialize,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        let is_taken =
            self.parts.routes.iter().any(|route| route.method == method.name() && route.path == path);
        if is_taken || !path.starts_with('/') || path.split('/').skip(1).any(str::is_empty) {
            self.problems.push(format!(
                "its route {} is repeated, or is not a path such as `/reports/{{id}}`",
                quoted(path)
            ));
        }
        let services = self.services.clone();
        let handler = move |input, context| {
            let handling = Call::new(context, &services).map(|call| handler(Request(input), call));
            async { serde_json::to_value(handling?.await?).map_err(Error::internal) }.boxed()
        };
        self.parts.routes.push(Route {
            method: method.name(),
            path: path.into(),
            handler: Arc::new(handler),
        });
        self
    }

    /// Returns the capability's problems.
    pub(crate) fn add_to(mut self, extras: &mut Extras, environment: &Environment) -> Vec<String> {
        match (self.configure)(environment) {
            Ok(make_services) => self.parts.hooks.insert(0, LifecycleHook::Start(make_services)),
            Err(mistakes) => self.problems.extend(mistakes),
        }
        let name = quoted(&self.parts.manifest.name);
        extras.resources.extend(self.resources);
        extras.capabilities.push(self.parts.mount());
        self.problems.iter().map(|problem| format!("capability {name}: {problem}")).collect()
    }
}

fn manifest_problems(Manifest { name, version, .. }: &Manifest) -> Vec<String> {
    let is_legal = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    let problems = [
        (!is_legal, "its name must be a short word in snake_case"),
        (semver::Version::parse(version).is_err(), "its version must be like `1.0.0`"),
    ];
    problems.into_iter().filter(|(holds, _)| *holds).map(|(_, problem)| problem.into()).collect()
}
