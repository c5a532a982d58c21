//! The builder that assembles a host from a configuration and a program's own parts.

use std::{
    env,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use ambit_core::{Identity, Issuer};
use ambit_engine::Model;
use ambit_host::{
    Config, Extras, HostSetup, Profile, Purpose, SetupError,
    process::{self, Level, on_signal},
};
use ambit_server::{Pipes, observe::redacted};

use crate::{
    agent::Agent,
    capability::Capability,
    environment::Environment,
    host::{Host, HostError},
    rule::Rule,
};

/// Adds a capability, and returns its problems.
type AddCapability = Box<dyn FnOnce(&mut Extras, &Environment) -> Vec<String> + Send>;

enum ConfigSource {
    File(PathBuf),
    Text(String),
}

/// A configuration, and the capabilities and rules that a program adds to it.
///
/// The configuration is that of the `ambit` command, so it can also name a database, keys and limits.
#[must_use = "nothing happens until it is served or assembled"]
pub struct Ambit {
    source: ConfigSource,
    extras: Extras,
    capabilities: Vec<AddCapability>,
    environment: Option<Environment>,
    problems: Vec<String>,
}

impl Ambit {
    /// With the configuration in this file. Relative paths in it start from its folder.
    pub fn from_file(file: impl Into<PathBuf>) -> Self {
        Self::with_source(ConfigSource::File(file.into()))
    }

    /// With this configuration, which may be empty. Relative paths in it start from the current folder, as
    /// does the default journal, `.ambit/journal.db`.
    pub fn from_toml(text: impl Into<String>) -> Self {
        Self::with_source(ConfigSource::Text(text.into()))
    }

    fn with_source(source: ConfigSource) -> Self {
        Self {
            source,
            extras: Extras::default(),
            capabilities: Vec::new(),
            environment: None,
            problems: Vec::new(),
        }
    }

    /// Adds a capability.
    pub fn capability<S: Send + Sync + 'static>(mut self, capability: Capability<S>) -> Self {
        self.capabilities.push(Box::new(|extras, environment| capability.add_to(extras, environment)));
        self
    }

    /// Adds a rule to those of the configuration.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.extras
            .rules
            .extend(rule.0.map_err(|illegal| self.problems.push(format!("in a rule: {illegal}"))));
        self
    }

    /// Adds a model to those of the configuration, for agents of either to name.
    pub fn model(mut self, name: &str, model: impl Model) -> Self {
        let earlier = self.extras.models.insert(name.into(), Arc::new(model));
        self.problems.extend(earlier.map(|_| format!("two models are named `{name}`")));
        self
    }

    /// Adds an agent to those of the configuration.
    pub fn agent(mut self, Agent { name, spec, mut problems }: Agent) -> Self {
        self.extras
            .agents
            .extend(name.parse().map_err(|illegal| problems.push(illegal)).map(|name| (name, spec)));
        self.problems.extend(problems.iter().map(|illegal| format!("in the agent `{name}`: {illegal}")));
        self
    }

    /// Gives an app's manifest, in place of the `file` of `[contract]`. The rest of that table still applies.
    #[cfg(feature = "database")]
    pub fn contract(mut self, manifest: serde_json::Value) -> Self {
        self.extras.contract = Some(manifest);
        self
    }

    /// Adds a way to sign in, after those of the configuration.
    #[cfg(feature = "http")]
    pub fn authenticator(mut self, authenticator: impl ambit_server::auth::Authenticator) -> Self {
        self.extras.authenticators.push(Arc::new(authenticator));
        self
    }

    /// Gives capabilities these variables as their settings, in place of the process's.
    pub fn environment<'a>(self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { environment: Some(variables.collect()), ..self }
    }

    /// Checks everything and opens the journal. It runs no hook, binds no port, and leaves logging and
    /// signals to the program. The profile comes from `AMBIT_PROFILE`.
    pub async fn assemble(self) -> Result<Host, HostError> {
        self.assemble_for(Purpose::Serving(Profile::choose(None)?)).await
    }

    pub(crate) async fn assemble_for(self, purpose: Purpose) -> Result<Host, HostError> {
        Ok(Host(self.setup(purpose).await?.open().await?))
    }

    /// Also reloads on SIGHUP. Only for a program that leaves its signals to Ambit.
    async fn assemble_reloading(self, purpose: Purpose) -> Result<Host, HostError> {
        let hangups = matches!(self.source, ConfigSource::File(_)).then(process::hangups).transpose()?;
        Ok(Host(HostSetup { hangups, ..self.setup(purpose).await? }.open().await?))
    }

    async fn setup(mut self, purpose: Purpose) -> Result<HostSetup, HostError> {
        let readable = || {
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        };
        let environment = self.environment.unwrap_or_else(|| readable().collect());
        for add in self.capabilities {
            self.problems.extend(add(&mut self.extras, &environment));
        }
        let config = match &self.source {
            ConfigSource::File(file) => Config::read(file),
            ConfigSource::Text(text) => Config::parse(text, "configuration".as_ref()),
        }?;
        let purpose =
            if purpose == Purpose::Local { config.purpose_over_stdio(&self.extras.agents) } else { purpose };
        if !self.problems.is_empty() {
            // The configuration's own mistakes are reported at the same time.
            self.problems
                .extend(config.assemble(purpose, &self.extras).await.err().map(|error| error.to_string()));
            return Err(SetupError::Capabilities(self.problems).into());
        }
        Ok(HostSetup { extras: self.extras, ..HostSetup::new(config, purpose) })
    }

    /// Serves HTTP, OpenAPI and MCP at an address such as `127.0.0.1:8080`, until SIGTERM or SIGINT. On SIGHUP it reads
    /// its configuration file again.
    ///
    /// This is the whole of `main`, and must not be called within a runtime. It sets up logs and traces,
    /// unless the program has a `tracing` subscriber. The exit code is 0 after a clean shutdown, 2 for a bad
    /// configuration, and otherwise 1.
    #[cfg(feature = "http")]
    pub fn serve_http(self, address: &str) -> ExitCode {
        run_main(Level::INFO, async {
            let stop = on_signal()?;
            let host = self.assemble_reloading(Purpose::Serving(Profile::choose(None)?)).await?;
            Ok(host.0.listen(address, ambit_server::http::Routes::All, &stop).await?)
        })
    }

    /// Serves MCP on standard input and output as one caller, until the input closes or a signal comes.
    ///
    /// This is the whole of `main`, as `serve_http` is. Whatever tools or their children print goes to
    /// standard error. The profile, `[server]` and `[auth]` have no say, because the caller is local.
    pub fn serve_stdio(self, caller: Identity) -> ExitCode {
        run_main(Level::WARN, async {
            let stop = on_signal()?;
            let pipes = Pipes::claim()?;
            let host = self.assemble_reloading(Purpose::Local).await?;
            Ok(host.0.serve_stdio(Issuer::Local.issue(caller), pipes, &stop).await?)
        })
    }
}

fn run_main(level: Level, serve: impl Future<Output = Result<(), HostError>>) -> ExitCode {
    let Err(error) = process::run(level, serve).map_err(HostError::from).flatten() else {
        return ExitCode::SUCCESS;
    };
    let message = error.to_string();
    let message = if error.is_misconfiguration() { message.as_str().into() } else { redacted(&message) };
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(if error.is_misconfiguration() { 2 } else { 1 })
}
