//! The gate that every call passes, the driver that keeps its record, and the life of a host.

mod admission;
mod agent;
mod approval;
mod byte_budget;
mod capability;
mod conversation;
mod direct;
mod drafts;
mod drive;
mod engine;
mod gate;
mod history;
mod ids;
mod jobs;
mod metrics;
mod model;
mod observe;
mod once;
mod placement;
mod preview;
mod readiness;
mod registry;
mod relay;
mod request;
mod resolve;
mod runs;
mod service;
mod slots;
mod tend;
mod tool;
mod undo;

pub use admission::{Limits, Phase};
pub use agent::{Agent, AgentSpec, AsTool, BudgetSpec, Models, Verifier};
pub use ambit_store::{LeasedMessage, QueuedMessage, SealedKv, SealedQueue};
pub use approval::{
    APPROVAL_CLOSED, ApprovalOutcome, ApprovalPage, ApprovalView, Decided, Decision, Notifier, STATUS_TOOL,
    status_capability,
};
pub use byte_budget::{ByteBudget, Reservation, UNCOUNTED_BYTES};
pub use capability::{BoxError, Capability, Hook, Hooked, Manifest, Route, RouteInput, Unserved};
pub use conversation::{CallView, ClientTool, Exchange, ExchangePage, Said, Surface, TurnView};
pub use drive::Question;
pub use engine::Engine;
pub use gate::{ApiKey, ApiKeys, Catalog, Explanation, Gate, ToolListing, Verdict, Writes};
pub use history::{
    Activity, Artifact, Choices, Erasure, EventView, Following, History, Page, RunPage, RunQuery, RunView,
    Update, Viewer,
};
pub use ids::new_request_id;
pub use metrics::{Metrics, Telemetry};
pub use model::{Message, Model, ModelCard, Offer, Prompt, Reply, ToolCall, ToolResult};
pub use once::Once;
pub use preview::{Preview, Private, Shown, describe};
pub use readiness::{Check, Checked, Health};
pub use registry::{Dropped, Flaw, Registration, Registry, RegistryError, withheld};
pub use request::{CallReply, CallRequest, Refusal};
pub use resolve::Resolution;
pub use runs::RunRequest;
pub use service::{LifecycleError, Readiness, Service};
pub use slots::{Lane, Slot, Slots};
pub use tend::{Courier, Duties};
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    Access, Action, CallContext, Effect, Output, Plan, Powers, Prepared, Progress, Proof, Tool, ToolPolicy,
};
