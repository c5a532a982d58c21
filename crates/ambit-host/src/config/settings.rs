//! Every table of `ambit.toml`, as it was written.

use std::{num::NonZeroU32, path::PathBuf};

use ambit_core::{
    AgentName,
    policy::{Approver, RuleSpec},
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::store::StoreSpec;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Settings {
    /// Files of further entities, or folders of such files.
    pub(crate) include: Vec<PathBuf>,
    pub(crate) read_only: bool,
    pub(crate) approvals: ApprovalSpec,
    pub(crate) spending: ambit_engine::SpendingSpec,
    pub(crate) store: StoreSpec,
    #[cfg(feature = "database")]
    pub(crate) database: Option<ambit_data::DatabaseSpec>,
    #[cfg(feature = "database")]
    pub(crate) entities: IndexMap<String, ambit_data::EntitySpec>,
    #[cfg(feature = "database")]
    pub(crate) examples: Vec<ambit_data::Example>,
    #[cfg(feature = "database")]
    pub(crate) operations: IndexMap<String, ambit_data::OperationSpec>,
    #[cfg(feature = "database")]
    pub(crate) contract: Option<ambit_data::contract::ContractSpec>,
    #[cfg(feature = "sources")]
    pub(crate) files: IndexMap<String, ambit_tools::FilesSpec>,
    #[cfg(feature = "sources")]
    pub(crate) commands: IndexMap<String, ambit_tools::CommandSpec>,
    #[cfg(feature = "sources")]
    pub(crate) http: IndexMap<String, ambit_tools::ApiSpec>,
    #[cfg(feature = "sources")]
    pub(crate) mcp: IndexMap<String, ambit_tools::UpstreamSpec>,
    /// Further texts that no source may give back.
    #[cfg(feature = "sources")]
    pub(crate) secrets: Vec<String>,
    #[cfg(feature = "http")]
    pub(crate) server: ambit_server::http::ServerSpec,
    #[cfg(feature = "http")]
    pub(crate) auth: ambit_server::auth::AuthSpec,
    #[cfg(feature = "http")]
    pub(crate) whatsapp: Option<ambit_server::http::WhatsAppSpec>,
    pub(crate) rules: Vec<RuleSpec>,
    pub(crate) models: IndexMap<String, ambit_models::ModelSpec>,
    pub(crate) agents: IndexMap<AgentName, ambit_engine::AgentSpec>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ApprovalSpec {
    pub(crate) expires_s: Option<NonZeroU32>,
    /// Serves tools of the risk R5.
    pub(crate) allow_critical: bool,
    /// Who approves a call that writes or sends data outside, once its run has seen untrusted text.
    pub(crate) after_untrusted: Option<Vec<Approver>>,
}
