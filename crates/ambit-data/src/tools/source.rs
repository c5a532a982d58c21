//! What all the data tools share.

use std::{sync::Arc, time::Duration};

use ambit_core::{
    Error, Resource,
    refusal::tenant_required,
    tool::{Risk, Routing, ToolSpec},
};
use ambit_engine::Access;
use jiff::ZonedDateTime;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    catalog::Catalog,
    config::DatabaseSpec,
    execute::{Database, ScopedDatabase},
    plan::CatalogView,
};

pub(crate) const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(1);

/// Raise this when a tool's behaviour changes in a way that its schemas do not show.
pub(crate) const IMPLEMENTATION: &str = "1";

/// The catalog that a tool was built from, and the database that it runs on.
pub(crate) struct DataSource {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) database: Arc<dyn Database>,
    pub(crate) settings: DatabaseSpec,
}

/// The texts of a data tool's specification. They are short, because a model reads them with every request.
pub(super) struct ToolText {
    pub(super) id: &'static str,
    pub(super) title: &'static str,
    pub(super) description: &'static str,
    pub(super) use_when: &'static str,
}

impl DataSource {
    pub(super) fn spec(&self, text: &ToolText, input_schema: Value, output_schema: Value) -> ToolSpec {
        ToolSpec {
            #[expect(clippy::expect_used, reason = "the ids are constants")]
            id: text.id.parse().expect("the id is legal"),
            implementation: IMPLEMENTATION.into(),
            title: text.title.into(),
            description: text.description.into(),
            routing: Routing { use_when: vec![text.use_when.into()], ..Routing::default() },
            input_schema,
            output_schema,
            security: self.settings.security(Risk::R1),
        }
    }

    /// Plans with the catalog as this caller sees it, which leaves their tenant out.
    pub(crate) fn with_view<T>(&self, access: Access<'_>, plan: impl FnOnce(CatalogView<'_>) -> T) -> T {
        let caller = access.caller();
        let may_reach = |resource: &Resource| access.may_reach(resource);
        plan(CatalogView {
            catalog: &self.catalog,
            roles: caller.roles(),
            scopes: caller.scopes(),
            zone: caller.time_zone(),
            may_reach: &may_reach,
        })
    }

    /// Refuses a missing tenant while planning. Building the SQL would refuse it too, but only after the call had been
    /// recorded as allowed.
    pub(super) fn database_for(
        &self,
        access: Access<'_>,
        needs_tenant: bool,
    ) -> Result<Arc<dyn ScopedDatabase>, Error> {
        match access.caller().tenant() {
            None if needs_tenant => Err(tenant_required()),
            _ => Ok(self.database.for_caller(access.caller())),
        }
    }
}

pub(crate) fn request<T: DeserializeOwned>(arguments: Value) -> Result<T, Error> {
    serde_json::from_value(arguments)
        .map_err(|error| Error::invalid_arguments(format!("In the arguments: {error}.")))
}

/// The time that a plan takes as the present, in the caller's zone.
pub(crate) fn planning_time(access: Access<'_>) -> ZonedDateTime {
    access.now().to_zoned_datetime(access.caller().time_zone().clone())
}
