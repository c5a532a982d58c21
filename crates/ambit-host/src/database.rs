//! `[database]`, `[entities]`, `[operations]` and `[contract]` → their tools, checked against the live schema.

use std::sync::Arc;

use ambit_core::KeyPath;
use ambit_data::{
    DatabaseError, DatabaseSpec, DatabaseUrl, Operations, SchemaReport,
    contract::{Contract, ContractSpec, Manifest},
};
use serde_json::Value;

use crate::{
    Config, Purpose, SetupError,
    assemble::Gathered,
    config::{MAX_JSON_BYTES, read_bounded},
};

const UNSCOPED: &str =
    "its SQL is yours, and Ambit cannot keep it to a tenant; check that every table in it is";

impl Config {
    /// `given` is a program's own manifest.
    pub(crate) async fn gather_data(
        &self,
        purpose: Purpose,
        given: Option<Value>,
        gathered: &mut Gathered,
    ) -> Result<(), SetupError> {
        let (at, unwritten) = (KeyPath::of("database"), ContractSpec::default());
        let contract = match self.manifest(given) {
            Ok(manifest) => manifest.map(|manifest| Contract {
                manifest: Arc::new(manifest),
                spec: self.settings.contract.as_ref().unwrap_or(&unwritten),
            }),
            Err(why) => {
                gathered.is_partial = true;
                gathered.problems.push(KeyPath::of("contract").join("file").error(why));
                return Ok(());
            }
        };
        gathered.resources.extend(self.settings.entities.keys().cloned());
        gathered
            .resources
            .extend(contract.iter().flat_map(|contract| contract.manifest.entity_keys()).map(Into::into));
        let Some(settings) = &self.settings.database else {
            let is_needed = !(self.settings.entities.is_empty()
                && self.settings.operations.is_empty()
                && contract.is_none());
            gathered.is_partial |= self.mentions(&at) || is_needed;
            if is_needed && !self.mentions(&at) {
                gathered
                    .problems
                    .push(at.error("entities, operations and a contract need a `[database]` with its `url`"));
            }
            return Ok(());
        };
        let Err(cause) = self.check_database(settings, contract, purpose, gathered).await else {
            return Ok(());
        };
        let place = match &settings.url {
            DatabaseUrl::Sqlite(file) => self.resolve(file).display().to_string(),
            url => url.to_string(),
        };
        if cause.is_transient() {
            return Err(SetupError::Database { place, cause });
        }
        gathered.is_partial = true;
        gathered.problems.push(at.join("url").error(SetupError::Database { place, cause }));
        Ok(())
    }

    fn manifest(&self, given: Option<Value>) -> Result<Option<Manifest>, String> {
        let document = match (self.settings.contract.as_ref().map(|contract| &contract.file), given) {
            (None, None) => return Ok(None),
            (Some(None), None) => return Err("name the app's manifest with `file`".into()),
            (Some(Some(_)), Some(_)) => return Err("the program gives a manifest too".into()),
            (_, Some(document)) => document,
            (Some(Some(file)), None) => {
                let bytes = read_bounded(&self.resolve(file), MAX_JSON_BYTES)
                    .map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
                let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
                if is_malformed {
                    return Err(format!("{} is not UTF-8; save it as UTF-8", file.display()));
                }
                serde_json::from_str(&text)
                    .map_err(|cause| format!("{} is not JSON: {cause}", file.display()))?
            }
        };
        Manifest::parse(document).map(Some).map_err(|why| format!("the manifest is malformed: {why}"))
    }

    async fn check_database(
        &self,
        settings: &DatabaseSpec,
        contract: Option<Contract<'_>>,
        purpose: Purpose,
        gathered: &mut Gathered,
    ) -> Result<(), DatabaseError> {
        let database = settings.open(&self.resolve(""))?;
        let entities = &self.settings.entities;
        let operations = &self.settings.operations;
        let SchemaReport { catalog, problems, mismatches, dropped } = match contract {
            None => SchemaReport::build(&*database, settings, entities).await?,
            Some(contract) => {
                let (report, capability) = Box::pin(contract.check(&database, settings, entities)).await?;
                gathered.capabilities.push(capability);
                report
            }
        };
        gathered.problems.extend(problems);
        // A local caller starts Ambit for each session, and should not wait for this.
        if matches!(purpose, Purpose::Serving(_)) {
            gathered.problems.extend(catalog.check_against(&*database).await);
            gathered.problems.extend(
                operations.keys().map(|name| KeyPath::of("operations").join(name.as_str()).warning(UNSCOPED)),
            );
        }
        gathered.dropped.extend(dropped);
        gathered.entities.extend(catalog.entity_names().map(Into::into));
        let checked = Operations::check(&database, settings, operations).await?;
        gathered.is_partial |= checked.problems.iter().any(ambit_core::Problem::is_error);
        gathered.problems.extend(checked.problems);
        // Each mismatch is an error, although the tools are safe to serve without what it affects.
        gathered.problems.extend(mismatches.into_iter().chain(checked.mismatches));
        gathered.capabilities.push(ambit_data::capability(catalog, database, settings));
        gathered.capabilities.extend((!operations.is_empty()).then_some(checked.capability));
        Ok(())
    }
}
