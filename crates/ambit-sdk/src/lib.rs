//! Serve your own tools to AI agents: scoped to a tenant, denied by default, and recorded.
//!
//! A [`Tool`] is an async function with typed input and output. A [`Capability`] bundles tools with
//! whatever they need. [`Ambit`] puts capabilities behind one gate, and serves it over HTTP, OpenAPI and
//! MCP, over standard input and output, or not at all. An [`Agent`] lets a [`model`] use them, in a durable
//! [`run`].
//!
//! ```
//! use ambit::{Ambit, Call, Capability, Error, Identity, Risk, Rule, Tool};
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use serde_json::json;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Terms {
//!     a: i32,
//!     b: i32,
//! }
//!
//! async fn add(terms: Terms, _: Call) -> Result<i64, Error> {
//!     Ok(i64::from(terms.a) + i64::from(terms.b))
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let host = Ambit::from_toml("store.url = 'memory:'")
//!     .capability(Capability::new("math", "1.0.0").tool(Tool::new("math.add@1", Risk::R0, "Add two numbers.", add)))
//!     .rule(Rule::allow().roles(["reader"]))
//!     .assemble()
//!     .await?;
//! host.start().await?;
//!
//! let reader = Identity::new("someone".parse()?).with_roles(["reader".parse()?]);
//! assert_eq!(host.call(&reader, "math_add", json!({ "a": 2, "b": "3" })).await?, json!({ "value": 5 }));
//! host.shutdown().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Gives |
//! |---|---|
//! | `database` | `[database]` and what needs it in the configuration, and the module `contract` |
//! | `http` | HTTP, OpenAPI, MCP over HTTP, and authentication |
//! | `otlp` | Traces over OTLP |
//! | `providers` | Models of OpenAI, Anthropic, Gemini and Ollama in the configuration |
//! | `replicas` | A journal in PostgreSQL, which several machines share |
//! | `sources` | `[files]`, `[commands]`, `[http]` and `[mcp]` in the configuration, and the module `confine` |
//!
//! All are on by default. Standard input and output need none of them.
#![warn(missing_docs)]

mod agent;
mod approval;
mod attachment;
mod builder;
mod call;
mod capability;
mod decide;
mod environment;
mod host;
mod route;
mod rule;
mod secret;
mod tool;

pub mod bounds;
pub mod concurrency;
pub mod run;
pub mod testkit;

pub use agent::Agent;
pub use ambit_core::{
    Attributes, Caller, DataClass, Error, ErrorCode, Identity, InvalidAttributes, InvalidName, Reason, Role,
    Scope, TenantId, UserId, tool::Risk,
};
pub use ambit_engine::{BoxError, Health, Telemetry};
pub use ambit_host::{Abilities, Shortfall};
pub use approval::Approval;
pub use attachment::Attachment;
pub use builder::Ambit;
pub use call::{Call, Stop};
pub use capability::Capability;
pub use host::{Host, HostError, Readiness};
#[doc(no_inline)]
pub use jiff::{Timestamp, tz::TimeZone};
pub use route::{Method, Request};
pub use rule::Rule;
pub use secret::Secret;
pub use tool::{Done, Tool, Write};

/// What chooses an agent's next step: a script, or a driver of your own.
///
/// ```
/// use ambit::Error;
/// use ambit::model::{Message, Model, ModelCard, Prompt, Reply, async_trait};
///
/// struct Parrot;
///
/// #[async_trait]
/// impl Model for Parrot {
///     fn card(&self) -> ModelCard {
///         ModelCard::new("parrot 1")
///     }
///
///     async fn reply(&self, prompt: Prompt<'_>) -> Result<Reply, Error> {
///         let Some(Message::User(said)) = prompt.messages.last() else { return Ok(Reply::text("")) };
///         Ok(Reply::text(said))
///     }
/// }
/// ```
pub mod model {
    pub use ambit_core::run::Finish;
    pub use ambit_engine::{Message, Model, ModelCard, Offer, Prompt, Reply, ToolCall, ToolResult};
    pub use ambit_models::Script;
    pub use async_trait::async_trait;
}

/// Reading an app's entities as its AgentContract describes them, through a transport of your own.
///
/// ```
/// use ambit::contract::{Catalog, Executor, Read, Transport, async_trait};
/// use ambit::{Error, Identity};
/// use serde_json::{Value, json};
///
/// struct OneTenant;
///
/// #[async_trait]
/// impl Transport for OneTenant {
///     async fn read(&self, read: Read) -> Result<Vec<Vec<Value>>, Error> {
///         // Here a host builds its query, and tests `read.tenant_column` against its own tenant.
///         assert_eq!(read.columns, ["id", "full_name"]);
///         Ok(vec![vec![json!(1), json!("Harbour Bakery")]])
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let contract = json!({
///     "entities": [{ "key": "client", "fields": [{ "key": "fullName" }], "data": { "table": "clients" } }],
///     "tools": [{
///         "name": "listClients",
///         "mode": "read",
///         "execution": { "plane": "server", "kind": "entity_read", "entity": "client" },
///     }],
/// });
/// let actor = Identity::new("someone".parse()?).with_tenant(Some("acme".parse()?));
/// let executor = Executor::new(&Catalog::new(contract, &["clients"])?, OneTenant, actor);
/// assert!(executor.handles("listClients"));
/// assert_eq!(executor.execute("listClients", json!({})).await?["rows"][0]["fullName"], "Harbour Bakery");
/// # Ok(())
/// # }
/// ```
#[cfg(feature = "database")]
pub mod contract {
    pub use ambit_data::contract::{
        Catalog, Comparison, Condition, Executor, InvalidContract, Listing, Order, Read, Total, Transport,
    };
    pub use async_trait::async_trait;
}

/// Signing callers in by means of your own.
///
/// ```
/// use ambit::auth::{Authenticator, Principal, async_trait};
/// use ambit::{Error, Identity};
///
/// struct Sessions;
///
/// #[async_trait]
/// impl Authenticator for Sessions {
///     async fn authenticate(&self, credential: &str) -> Result<Option<Principal>, Error> {
///         Ok(find_session(credential).await?.map(Principal::new))
///     }
/// }
/// # async fn find_session(_: &str) -> Result<Option<Identity>, Error> { Ok(None) }
/// ```
#[cfg(feature = "http")]
pub mod auth {
    pub use ambit_server::auth::{Authenticator, Principal};
    pub use async_trait::async_trait;
}

/// The boundaries of the built-in file and command tools, for tools of your own.
///
/// ```
/// use ambit::confine::{Environment, Executable, Process, Root};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), ambit::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// let root = Root::open(&folder)?;
/// root.write("notes/today.txt", b"one two three")?;
/// assert_eq!(root.file("../elsewhere").unwrap_err().reason().as_str(), "outside_root");
///
/// let count = Process::new(&Executable::resolve("wc")?)
///     .arguments(["-w"])
///     .environment(Environment::default().with("LC_ALL", "C"))
///     .input(std::io::read_to_string(root.file("notes/today.txt")?)?);
/// // In a tool, `call.stop().guard(count.run())` also ends it when the call is cancelled.
/// assert_eq!(count.run().await?.stdout.trim_ascii(), b"3");
/// # Ok(())
/// # }
/// ```
#[cfg(feature = "sources")]
pub mod confine {
    pub use ambit_tools::{Entry, Environment, Executable, Finished, Kind, Process, Root};
}
