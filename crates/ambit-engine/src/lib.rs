//! Authorizes and executes tool calls, drives runs, and takes a host from its start to its shutdown.
//!
//! Each module imports only from those above it in this list.

mod drafts;
mod limits;
mod telemetry;

mod definitions;

mod records;

mod runtime;

mod gate;

mod run;

mod api;

pub use ambit_store::{Dimension, LeasedMessage, QueuedMessage};
pub use api::{
    approvals::{
        decide::{APPROVAL_CLOSED, ApprovalDecision},
        decided::Decided,
        list::{ApprovalPage, Approvals},
        status_tool::status_capability,
    },
    call_request::{CallReply, CallRequest, Refusal},
    calls::Calls,
    conversations::{
        manage::{ConversationErasure, ConversationPage},
        messages::{Conversations, ExchangePage, UserMessage},
    },
    engine::Engine,
    runs::{
        feedback::AskedQuestion,
        follow::{FollowOptions, Update},
        list::{Activity, RunListRequest, RunPage},
        read::{AllowedActions, Runs},
        resolve::Resolution,
        search::{Matching, RunQuery, StatusFilter},
        start::RunRequest,
        undo_state::UndoState,
    },
    service::{LifecycleError, Readiness, Service},
    usage::{UsageGroup, UsageReport, UsageRequest, UsageRow},
};
pub use definitions::{
    access::{Access, ToolPolicy},
    agent::Agent,
    agent_spec::{AgentSpec, AsTool, BudgetSpec, Models, Verifier},
    api_keys::{ApiKey, ApiKeys},
    capability::{
        BoxError, Capability, Hook, LifecycleHook, Manifest, MountedCapability, Route, RouteInput, Unserved,
    },
    catalog::{Catalog, ToolListing},
    config_age::ConfigAge,
    context::{CallContext, Progress},
    effect::{Effect, Output, Prepared, Proof},
    field_value::FieldValue,
    lazy_json::LazyJson,
    model::{Message, Model, ModelCard, Offer, Prompt, Reply, ToolCall, ToolResult},
    preview::{
        CascadedRows, ChangeSetPreview, FileChange, HttpRequestPreview, Preview, PreviewedCall,
        RestrictedField, RowOperation, RowPreview, ShownValues,
    },
    preview_layout::{FieldChange, PreviewLayout, Section, escaped},
    registry::{Dropped, Registration, Registry, RegistryError, ToolDefect, withheld},
    snapshot::{Snapshot, WriteSettings},
    spending::SpendingSpec,
    tool::{Action, Choices, ImpliedCall, Plan, Tool, ToolFeatures},
};
pub use gate::{
    authorize::{Authorized, Denied, authorize},
    explain::{Explanation, Verdict},
    replay::{ChangedCall, Replayed, Ruling, replay},
};
pub use limits::{
    admission::{Limits, Phase},
    fair_semaphore::{FairSemaphore, Load, Permit, ShareOwner},
    memory::{ByteBudget, Reservation, UNCOUNTED_BYTES},
};
pub use records::{
    approval_outcome::ApprovalOutcome,
    approval_view::{ApprovalView, DecisionView, STATUS_TOOL},
    client_context::{ClientContext, ClientTool},
    description::{Description, Quote, person},
    exchange::{CallView, Exchange, TurnView},
    ids::new_request_id,
    question::Question,
    run_view::{Artifact, EventView, Feedback, RunView},
    viewer::Viewer,
};
pub use run::{
    erase::Erasure,
    tasks::{BackgroundTasks, Notifier, QueueConsumer},
};
pub use telemetry::{
    health::{CheckResult, Health, HealthCheck},
    metrics::{Metrics, Telemetry},
};
pub use tokio_util::sync::CancellationToken;
