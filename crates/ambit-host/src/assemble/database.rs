//! Builds the tools of `[database]`, `[entities]`, `[operations]` and `[contract]`, against the live schema.

use std::sync::Arc;

use ambit_core::{KeyPath, Problem};
use ambit_data::{
    DatabaseError, DatabaseSpec, DatabaseUrl, Operations, SchemaReport,
    contract::{Contract, ContractSpec, Manifest},
};

use super::{
    parts::{Inputs, Parts},
    resources::OpenDatabase,
};
use crate::{
    config::file::{MAX_JSON_BYTES, read_bounded},
    error::SetupError,
    purpose::Purpose,
};

const UNSCOPED: &str =
    "its SQL is yours, and Ambit cannot keep it to a tenant; check that every table in it is";

pub(super) async fn add_database(inputs: Inputs<'_>, parts: &mut Parts) -> Result<(), SetupError> {
    let config = inputs.config;
    let settings = &config.settings;
    let at = KeyPath::of("database");
    let manifest = match read_manifest(inputs) {
        Ok(manifest) => manifest,
        Err(why) => {
            parts.is_partial = true;
            parts.problems.push(KeyPath::of("contract").join("file").error(why));
            return Ok(());
        }
    };
    parts.resource_names.extend(settings.entities.keys().cloned());
    parts.resource_names.extend(manifest.iter().flat_map(|manifest| manifest.entity_keys()).map(Into::into));
    parts.resources.files.manifest.clone_from(&manifest);
    let Some(database) = &settings.database else {
        let is_needed =
            !settings.entities.is_empty() || !settings.operations.is_empty() || manifest.is_some();
        parts.is_partial |= config.mentions(&at) || is_needed;
        if is_needed && !config.mentions(&at) {
            parts
                .problems
                .push(at.error("entities, operations and a contract need a `[database]` with its `url`"));
        }
        return Ok(());
    };
    let default_spec = ContractSpec::default();
    let contract = manifest
        .map(|manifest| Contract { manifest, spec: settings.contract.as_ref().unwrap_or(&default_spec) });
    let Err(cause) = build_tools(inputs, database, contract, parts).await else { return Ok(()) };
    let place = match &database.url {
        DatabaseUrl::Sqlite(file) => config.resolve(file).display().to_string(),
        url => url.to_string(),
    };
    if cause.is_transient() {
        return Err(SetupError::Database { place, cause });
    }
    parts.is_partial = true;
    parts.problems.push(at.join("url").error(SetupError::Database { place, cause }));
    Ok(())
}

fn read_manifest(
    Inputs { config, extras, previous, .. }: Inputs<'_>,
) -> Result<Option<Arc<Manifest>>, String> {
    if let Some(manifest) = &previous.files.manifest {
        return Ok(Some(manifest.clone()));
    }
    let document = match (config.settings.contract.as_ref().map(|contract| &contract.file), &extras.contract)
    {
        (None, None) => return Ok(None),
        (Some(None), None) => return Err("name the app's manifest with `file`".into()),
        (Some(Some(_)), Some(_)) => return Err("the program gives a manifest too".into()),
        (_, Some(document)) => document.clone(),
        (Some(Some(file)), None) => {
            let bytes = read_bounded(&config.resolve(file), MAX_JSON_BYTES)
                .map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            if is_malformed {
                return Err(format!("{} is not UTF-8; save it as UTF-8", file.display()));
            }
            serde_json::from_str(&text).map_err(|cause| format!("{} is not JSON: {cause}", file.display()))?
        }
    };
    let manifest = Manifest::parse(document).map_err(|why| format!("the manifest is malformed: {why}"))?;
    Ok(Some(Arc::new(manifest)))
}

async fn build_tools(
    Inputs { config, purpose, previous, .. }: Inputs<'_>,
    settings: &DatabaseSpec,
    contract: Option<Contract<'_>>,
    parts: &mut Parts,
) -> Result<(), DatabaseError> {
    let pool = match &previous.database {
        Some(open) if open.settings == *settings => open.pool.clone(),
        _ => settings.open(&config.resolve(""))?,
    };
    let entities = &config.settings.entities;
    let operations = &config.settings.operations;
    let SchemaReport { catalog, problems, mismatches, dropped } = match contract {
        None => SchemaReport::build(&*pool, settings, entities).await?,
        Some(contract) => {
            let (report, capability) = Box::pin(contract.check(&pool, settings, entities)).await?;
            parts.capabilities.push(capability.mount());
            report
        }
    };
    parts.problems.extend(problems);
    parts.mismatches.extend(mismatches);
    parts.dropped.extend(dropped);
    parts.entities.extend(catalog.entity_names().map(Into::into));
    // These checks sample rows. A local caller starts Ambit for each command, and should not wait for that.
    if matches!(purpose, Purpose::Serving(_)) {
        parts.problems.extend(catalog.check_against(&*pool).await);
        parts.problems.extend(
            operations.keys().map(|name| KeyPath::of("operations").join(name.as_str()).warning(UNSCOPED)),
        );
    }
    let checked = Operations::check(&pool, settings, operations).await?;
    parts.is_partial |= checked.problems.iter().any(Problem::is_error);
    parts.problems.extend(checked.problems);
    parts.mismatches.extend(checked.mismatches);
    parts.capabilities.push(ambit_data::capability(catalog.clone(), pool.clone(), settings).mount());
    parts.capabilities.extend((!operations.is_empty()).then(|| checked.capability.mount()));
    parts.resources.database = Some(OpenDatabase { settings: settings.clone(), pool, catalog });
    Ok(())
}
