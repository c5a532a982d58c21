//! Builds the tools of `[database]`, `[entities]`, `[operations]` and `[contract]`, against the live schema.

use std::sync::Arc;

use ambit_core::{Digest, KeyPath, Problem};
use ambit_data::{
    Database, DatabaseError, DatabaseSpec, DatabaseUrl, Operations, SchemaReport,
    contract::{Contract, ContractSpec, Manifest},
};
use serde_json::json;

use super::{
    parts::{Inputs, Parts},
    resources::{DataTools, ManifestFile, OpenDatabase},
};
use crate::{
    config::text::{MAX_JSON_BYTES, read_bounded},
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
    parts.resource_names.extend(manifest.iter().flat_map(|file| file.manifest.entity_keys()).map(Into::into));
    parts.resources.files.manifest.clone_from(&manifest);
    let Some(database) = &settings.database else {
        let is_needed = !settings.entities.is_empty()
            || !settings.examples.is_empty()
            || !settings.operations.is_empty()
            || manifest.is_some();
        parts.is_partial |= config.mentions(&at) || is_needed;
        if is_needed && !config.mentions(&at) {
            parts.problems.push(
                at.error("entities, examples, operations and a contract need a `[database]` with its `url`"),
            );
        }
        return Ok(());
    };
    let cause = match open(inputs, database, manifest).await {
        Ok(open) => {
            let DataTools { catalog, capabilities, problems, mismatches, dropped, is_partial } =
                open.tools.clone();
            parts.entities.extend(catalog.entity_names().map(Into::into));
            parts.capabilities.extend(capabilities);
            parts.problems.extend(problems);
            parts.mismatches.extend(mismatches);
            parts.dropped.extend(dropped);
            parts.is_partial |= is_partial;
            parts.resources.database = Some(open);
            return Ok(());
        }
        Err(cause) => cause,
    };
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
) -> Result<Option<ManifestFile>, String> {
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
    let digest = Digest::of_json(document.clone());
    let manifest = Manifest::parse(document).map_err(|why| format!("the manifest is malformed: {why}"))?;
    Ok(Some(ManifestFile { digest, manifest: manifest.into() }))
}

async fn open(
    inputs: Inputs<'_>,
    settings: &DatabaseSpec,
    manifest: Option<ManifestFile>,
) -> Result<OpenDatabase, DatabaseError> {
    let Inputs { config, previous, .. } = inputs;
    // The order of entities and fields matters, so this hashes the text and not canonical JSON.
    let tables = ["database", "entities", "examples", "operations", "contract"]
        .map(|table| config.written(&KeyPath::of(table)));
    let written = json!([tables, manifest.as_ref().map(|file| file.digest)]).to_string();
    let built_from = Some(Digest::of(&[written.as_bytes()]));
    let pool = match &previous.database {
        Some(open) if open.built_from == built_from => return Ok(open.clone()),
        Some(open) if open.settings == *settings => open.pool.clone(),
        _ => settings.open(&config.resolve(""))?,
    };
    let tools = build_tools(inputs, settings, &pool, manifest).await?;
    Ok(OpenDatabase { settings: settings.clone(), pool, built_from, tools })
}

async fn build_tools(
    Inputs { config, purpose, previous, .. }: Inputs<'_>,
    settings: &DatabaseSpec,
    pool: &Arc<dyn Database>,
    manifest: Option<ManifestFile>,
) -> Result<DataTools, DatabaseError> {
    let entities = &config.settings.entities;
    let examples = &config.settings.examples;
    let operations = &config.settings.operations;
    let mut capabilities = Vec::new();
    let SchemaReport { catalog, mut problems, mut mismatches, dropped } = match manifest {
        None => SchemaReport::build(&**pool, settings, entities, examples).await?,
        Some(ManifestFile { manifest, .. }) => {
            let default_spec = ContractSpec::default();
            let contract =
                Contract { manifest, spec: config.settings.contract.as_ref().unwrap_or(&default_spec) };
            let (report, capability) = Box::pin(contract.check(pool, settings, entities, examples)).await?;
            capabilities.push(capability.mount());
            report
        }
    };
    // These checks sample rows. Neither a local command nor each migration should wait for that.
    let is_after_migration = previous.database.as_ref().is_some_and(|open| open.built_from.is_none());
    if matches!(purpose, Purpose::Serving(_)) && !is_after_migration {
        problems.extend(catalog.check_against(&**pool, settings).await);
        for (name, operation) in operations {
            let at = KeyPath::of("operations").join(name.as_str());
            problems.push(at.warning(UNSCOPED));
            problems.extend(catalog.row_access_warning(operation).map(|why| at.warning(why)));
        }
    }
    let checked = Operations::check(pool, settings, &catalog, operations).await?;
    let is_partial = checked.problems.iter().any(Problem::is_error);
    problems.extend(checked.problems);
    mismatches.extend(checked.mismatches);
    capabilities.push(ambit_data::capability(catalog.clone(), pool.clone(), settings).mount());
    capabilities.extend((!operations.is_empty()).then(|| checked.capability.mount()));
    Ok(DataTools { catalog, capabilities, problems, mismatches, dropped, is_partial })
}
