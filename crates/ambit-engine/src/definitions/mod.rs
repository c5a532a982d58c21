//! What a configuration defines: tools, models, agents and API keys, and the snapshot that holds them all.

pub(crate) mod access;
pub(crate) mod agent;
pub(crate) mod agent_spec;
pub(crate) mod api_keys;
pub(crate) mod capability;
pub(crate) mod catalog;
pub(crate) mod config_age;
pub(crate) mod context;
pub(crate) mod effect;
pub(crate) mod field_value;
pub(crate) mod lazy_json;
pub(crate) mod model;
pub(crate) mod preview;
pub(crate) mod preview_layout;
pub(crate) mod registry;
pub(crate) mod snapshot;
pub(crate) mod spending;
pub(crate) mod tool;
