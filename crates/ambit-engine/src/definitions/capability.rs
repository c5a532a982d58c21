//! A capability is a group of tools with its instructions, lifecycle hooks, health checks and routes.

use std::{collections::BTreeMap, sync::Arc};

use ambit_core::Error;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{context::CallContext, registry::Dropped, tool::Tool};
use crate::telemetry::health::HealthCheck;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
/// A future that is first polled when the hook is due.
pub type Hook = BoxFuture<'static, Result<(), BoxError>>;

#[derive(Default)]
pub struct Capability {
    pub manifest: Manifest,
    /// What a model should know before it uses these tools. Any caller may read it.
    pub instructions: String,
    pub tools: Vec<Arc<dyn Tool>>,
    pub unserved: Unserved,
    /// In the order in which they start.
    pub hooks: Vec<LifecycleHook>,
    pub checks: Vec<HealthCheck>,
    pub routes: Vec<Route>,
}

/// A capability in use. Snapshots share it for as long as its settings stay the same.
pub struct MountedCapability {
    pub manifest: Manifest,
    pub instructions: String,
    pub tools: Vec<Arc<dyn Tool>>,
    pub unserved: Unserved,
    pub checks: Vec<HealthCheck>,
    pub routes: Vec<Route>,
    /// Emptied when the capability starts.
    pub(crate) hooks: Mutex<Vec<LifecycleHook>>,
    /// Fires when the last snapshot that holds the capability is dropped, so no call can use it any more.
    pub(crate) released: CancellationToken,
}

impl Capability {
    pub fn mount(self) -> Arc<MountedCapability> {
        let Self { manifest, instructions, tools, unserved, hooks, checks, routes } = self;
        let hooks = Mutex::new(hooks);
        let released = CancellationToken::new();
        Arc::new(MountedCapability {
            manifest,
            instructions,
            tools,
            unserved,
            checks,
            routes,
            hooks,
            released,
        })
    }
}

impl Drop for MountedCapability {
    fn drop(&mut self) {
        self.released.cancel();
    }
}

/// Tools that a capability knows of, and does not serve. Any caller may read this.
#[derive(Debug, Clone, Default)]
pub struct Unserved {
    /// A client with a user interface runs these itself.
    pub client_tools: Vec<String>,
    pub dropped: Vec<Dropped>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
}

pub enum LifecycleHook {
    Start(Hook),
    /// It runs only if every start hook before it succeeded.
    Stop(Hook),
}

/// An extra HTTP endpoint for signed-in callers. It takes and returns JSON.
#[derive(Clone)]
pub struct Route {
    pub method: &'static str,
    /// Such as `/reports/{id}`.
    pub path: String,
    pub handler: Arc<Handler>,
}

type Handler = dyn Fn(RouteInput, CallContext) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync;

pub struct RouteInput {
    /// From the path and the query string. If both have a name, the path wins.
    pub parameters: BTreeMap<String, String>,
    pub body: Value,
}

impl Route {
    /// The parameters, if these segments are this route's path.
    pub fn bind(&self, segments: &[String]) -> Option<BTreeMap<String, String>> {
        let patterns: Vec<_> = self.path.split('/').skip(1).collect();
        let mut parameters = BTreeMap::new();
        for (pattern, segment) in patterns.iter().zip(segments) {
            match pattern.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
                Some(name) if !segment.is_empty() => _ = parameters.insert(name.to_owned(), segment.clone()),
                _ if pattern == segment => {}
                _ => return None,
            }
        }
        (patterns.len() == segments.len()).then_some(parameters)
    }
}
