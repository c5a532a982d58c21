//! The unit in which tools come to a host, built-in ones too.

use std::{collections::BTreeMap, sync::Arc};

use ambit_core::Error;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use crate::{CallContext, Check, Dropped, Tool};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
/// Work that has not been polled yet.
pub type Hook = BoxFuture<'static, Result<(), BoxError>>;

#[derive(Default)]
pub struct Capability {
    pub manifest: Manifest,
    /// What a model should know before it uses these tools. Any caller may read it.
    pub instructions: String,
    pub tools: Vec<Arc<dyn Tool>>,
    pub unserved: Unserved,
    /// In the order of starting.
    pub hooks: Vec<Hooked>,
    pub checks: Vec<Check>,
    pub routes: Vec<Route>,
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

pub enum Hooked {
    Start(Hook),
    /// It runs if every start before it succeeded.
    Stop(Hook),
}

/// A further way in, for callers who have signed in. It takes and gives JSON.
#[derive(Clone)]
pub struct Route {
    pub method: &'static str,
    /// Segments after a `/` each. One in braces is a parameter.
    pub path: String,
    pub handler: Arc<Handler>,
}

type Handler = dyn Fn(RouteInput, CallContext) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync;

pub struct RouteInput {
    /// From the path and the query. The path's win.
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
