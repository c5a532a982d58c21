//! Warns of parts of a contract that are served as written, and that its operator may not expect.

use ambit_core::text::quoted;

use super::{
    Contract,
    manifest::{Mode, Plane, TENANT},
};
use crate::{config::EntitySpecs, schema::Schema};

impl Contract<'_> {
    pub(super) fn warnings(&self, schema: &Schema, specs: &EntitySpecs) -> Vec<String> {
        let agent = &self.manifest.agent;
        let mut warnings = Vec::new();
        for entity in &agent.entities {
            let (Some(spec), key) = (specs.get(&entity.key), quoted(&entity.key)) else { continue };
            if spec.shared && entity.data.table_in(schema).is_some_and(|table| table.column(TENANT).is_some())
            {
                warnings.push(format!(
                    "every tenant reads all of {key}, as it is not `tenantScoped`, \
                     though its table has `{TENANT}`"
                ));
            }
            let mut own_tools = agent
                .tools
                .iter()
                .filter(|tool| matches!(tool.plane(), Plane::Entity(Some(own)) if own == entity.key));
            if entity.permission.is_none()
                && let Some(tool) =
                    own_tools.clone().find(|tool| tool.mode == Mode::Read && tool.permission.is_some())
            {
                warnings.push(format!(
                    "{key} has no `permission`, so other tools read it without that of {}",
                    quoted(&tool.name)
                ));
            }
            if self.spec.allow_server_writes
                && spec.writable.is_empty()
                && own_tools.any(|tool| tool.mode == Mode::Persist)
            {
                warnings.push(format!(
                    "the writes of {key} stay with the client, as the server writes only a table \
                     with a tenant, a key and fields that may be set"
                ));
            }
        }
        warnings
    }
}
