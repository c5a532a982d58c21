//! Finds a tenant's own schema, database or file.

use std::sync::Arc;

use ambit_core::{
    Caller, Error, ErrorCode, Identity, Issuer, KeyPath, Reason, TenantId, UserId, text::quoted,
};
use parking_lot::RwLock;
use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::{
    catalog::CheckedOperation,
    check::OperationError,
    config::{NamePattern, OperationSpec, PerTenantSpec, Separation, TenantLocation},
    error::DatabaseError,
    execute::{Database, Deadline},
    plan::Invocation,
    schema::{OperatorSql, Schema, is_among},
    value::{Cell, canonical_uuid},
};

const UNKNOWN_TENANT: Reason = Reason::new(ErrorCode::NotFound, "unknown_tenant");
/// PostgreSQL would cut a longer name, which could then be another tenant's.
const MAX_NAME_BYTES: usize = 63;
const SERVERS_OWN_NAMES: &str =
    "information_schema mysql performance_schema postgres public sys template0 template1";

/// An engine that can turn to one tenant's tables. By itself, it reaches only the shared ones.
pub(crate) trait Relocate: Database {
    /// It shares this one's connections, and opens none yet. `None` if the location is not safe to use.
    fn at(&self, location: &TenantLocation) -> Option<Arc<dyn Database>>;
}

pub(super) struct Locator {
    pub(super) shared: Arc<dyn Relocate>,
    pub(super) sample_tenant: TenantId,
    separation: Separation,
    pattern: NamePattern,
    lookup: Option<OperatorSql>,
    checked_lookup: OnceCell<Arc<CheckedOperation>>,
    /// The schemas of the shared tables, which no tenant may take for its own.
    shared_schemas: RwLock<Vec<String>>,
}

impl Locator {
    pub(super) fn new(
        shared: Arc<dyn Relocate>,
        spec: &PerTenantSpec,
        separation: Separation,
        pattern: &NamePattern,
    ) -> Self {
        Self {
            shared,
            sample_tenant: spec.sample_tenant.clone(),
            separation,
            pattern: pattern.clone(),
            lookup: spec.lookup.clone(),
            checked_lookup: OnceCell::new(),
            shared_schemas: RwLock::default(),
        }
    }

    pub(super) fn reserve_shared_schemas(&self, schema: &Schema) {
        let shared = schema.tables.iter().filter(|table| !table.is_per_tenant);
        let mut names = Vec::from_iter(shared.filter_map(|table| table.sql_name.schema.clone()));
        names.dedup();
        *self.shared_schemas.write() = names;
    }

    pub(super) async fn sample(&self) -> Result<Arc<dyn Database>, DatabaseError> {
        let tenant = &self.sample_tenant;
        let caller = Issuer::Local.issue(Identity::new(UserId::local()).with_tenant(tenant.clone()));
        self.checked_lookup().await?;
        self.locate(&caller, tenant, &Deadline::for_internal_query()).await.map_err(|error| {
            let why = error.cause().unwrap_or(error.message());
            let why = format!("the sample tenant {} cannot be found: {why}", quoted(tenant.as_str()));
            if error.code().is_retryable() {
                DatabaseError::Unreachable(why)
            } else {
                DatabaseError::Other(why)
            }
        })
    }

    /// The lookup runs for every call. A remembered answer could outlive its tenant, and lead to the next one's tables.
    pub(super) async fn locate(
        &self,
        caller: &Caller,
        tenant: &TenantId,
        deadline: &Deadline,
    ) -> Result<Arc<dyn Database>, Error> {
        let value = match self.checked_lookup().await? {
            Some(lookup) => self.look_up(lookup, caller, tenant, deadline).await?,
            None => tenant.to_string(),
        };
        let location = self.pattern.fill(&value).filter(|location| !self.is_reserved(&location.name));
        let database = location.and_then(|location| self.shared.at(&location));
        database.ok_or_else(|| {
            unknown_tenant(&format!("{} gives no {} that is safe to use", quoted(&value), self.separation))
        })
    }

    fn is_reserved(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.separation != Separation::File
            && (name.len() > MAX_NAME_BYTES
                || name.starts_with("pg_")
                || is_among(&name, SERVERS_OWN_NAMES)
                || self.shared_schemas.read().iter().any(|shared| shared.to_lowercase() == name))
    }

    /// The database may take `01` for `1`, or `ACME` for `acme`, so the id that it returns is compared once more.
    async fn look_up(
        &self,
        lookup: &Arc<CheckedOperation>,
        caller: &Caller,
        tenant: &TenantId,
        deadline: &Deadline,
    ) -> Result<String, Error> {
        let invocation = Invocation::without_arguments(lookup.clone()).into();
        let rows = match self.shared.for_caller(caller).invoke(invocation, deadline.clone()).await {
            // The tenant's id does not fit the type of the column.
            Err(error) if error.code() == ErrorCode::BadRequest => Vec::new(),
            found => found?.rows,
        };
        let is_the_tenant = |id: &str| {
            id == tenant.as_str()
                || canonical_uuid(id).is_some_and(|id| Some(id) == canonical_uuid(tenant.as_str()))
        };
        let names =
            rows.iter().filter(|row| row.first().and_then(text_of).is_some_and(|id| is_the_tenant(&id)));
        match &Vec::from_iter(names.filter_map(|row| text_of(row.get(1)?)))[..] {
            [name] => Ok(name.clone()),
            names => Err(unknown_tenant(&format!(
                "the lookup finds {} names for {}",
                names.len(),
                quoted(tenant.as_str())
            ))),
        }
    }

    async fn checked_lookup(&self) -> Result<Option<&Arc<CheckedOperation>>, DatabaseError> {
        let Some(sql) = &self.lookup else { return Ok(None) };
        let at = KeyPath::of("lookup");
        let check = async || {
            let checked = CheckedOperation::check(&OperationSpec::lookup(sql), &*self.shared, &at).await;
            let problems = match checked {
                Ok(lookup) if lookup.columns.len() == 2 => return Ok(lookup.into()),
                Ok(_) => vec![at.error("select two columns: the tenant's id, and the value for `{lookup}`")],
                Err(OperationError::Database(error)) => return Err(error),
                Err(OperationError::Mistakes(problems)) => problems,
                Err(OperationError::Mismatch(problem)) => vec![problem],
            };
            let why = Vec::from_iter(problems.into_iter().map(|problem| problem.message)).join("; ");
            Err(DatabaseError::Other(format!("`per_tenant.lookup`: {why}")))
        };
        self.checked_lookup.get_or_try_init(check).await.map(Some)
    }
}

fn text_of(cell: &Cell) -> Option<String> {
    match cell {
        Cell::Text(text) => Some(text.clone()),
        Cell::Integer(number) => Some(number.to_string()),
        Cell::Bytes(bytes) => Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string()),
        Cell::Null | Cell::Real(_) => None,
    }
}

pub(super) fn unknown_tenant(cause: &str) -> Error {
    Error::new(UNKNOWN_TENANT, "No database was found for this caller's tenant. Tell the operator.")
        .with_cause(cause)
}
