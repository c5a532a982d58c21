//! Builds the tools of `[files]`, `[commands]`, `[http]` and `[mcp]`.

use std::{
    path::{self, PathBuf},
    sync::Arc,
};

use ambit_core::{Digest, Key, KeyPath, text::MIN_SECRET_BYTES};
use ambit_engine::Capability;
use ambit_tools::{ApiSpec, BuiltSource, CommandSpec, FilesSpec, HostContext, Lock, Secrets, UpstreamSpec};
use futures_util::future::join_all;
use indexmap::IndexMap;
use serde_json::json;

use super::{
    parts::{Inputs, Parts},
    resources::MountedSource,
};
use crate::{
    config::{file::Config, settings::Settings, store::STATE_FOLDER},
    error::SetupError,
};

const TABLES: [&str; 4] = ["files", "commands", "http", "mcp"];

#[derive(Clone, Copy)]
enum SourceSpec<'a> {
    Files(&'a FilesSpec),
    Command(&'a CommandSpec),
    Api(&'a ApiSpec),
    Upstream(&'a UpstreamSpec),
}

struct Source<'a> {
    name: &'a str,
    at: KeyPath,
    spec: SourceSpec<'a>,
}

pub(super) async fn add_sources(
    Inputs { config, previous, .. }: Inputs<'_>,
    parts: &mut Parts,
) -> Result<(), SetupError> {
    if !TABLES.iter().any(|table| config.mentions(&KeyPath::of(table))) {
        return Ok(());
    }
    let settings = &config.settings;
    let host = config.host_context()?;
    let lock = match &previous.files.lock {
        Some(lock) => lock.clone(),
        None if settings.http.is_empty() && settings.mcp.is_empty() => Arc::default(),
        None => Arc::new(config.saved_lock()?),
    };
    // Every source masks the file's secrets and hides its database, so it depends on those too.
    let shared_settings = json!([
        config.secrets(),
        Vec::from_iter(config.database_files().iter().map(|file| file.display().to_string()))
    ]);
    let sources = sources(settings);
    let mut building = Vec::new();
    for source in &sources {
        let digest = Digest::of_json(json!([
            config.written(&source.at),
            lock.digests_of(&source.at),
            shared_settings
        ]));
        let kept = previous.sources.get(&source.at, digest);
        let built = source.reuse_or_build(kept, &host, &lock);
        building.push(async move { (digest, built.await) });
    }
    // Upstream servers connect side by side.
    let built = join_all(building).await;
    for (source, (digest, built)) in sources.iter().zip(built) {
        parts.resource_names.push(source.name.into());
        parts.capabilities.extend(built.capability.clone());
        parts.problems.extend_from_slice(&built.problems);
        parts.unconfined.extend(built.unconfined.clone());
        parts.is_partial |= built.is_partial;
        parts.resources.sources.insert(source.at.clone(), digest, built);
    }
    parts.resources.files.lock = Some(lock);

    let short =
        settings.secrets.iter().enumerate().filter(|(_, secret)| secret.trim().len() < MIN_SECRET_BYTES);
    let unmaskable = format!("a secret of fewer than {MIN_SECRET_BYTES} bytes cannot be masked");
    parts.problems.extend(short.map(|(index, _)| KeyPath::of("secrets").join(index).error(&unmaskable)));
    let is_source = |at: &KeyPath| TABLES.iter().any(|table| at.keys().first() == Some(&Key::from(*table)));
    parts.is_partial |= config.unreadable().any(is_source);
    Ok(())
}

fn sources(settings: &Settings) -> Vec<Source<'_>> {
    fn of<'a, T>(
        table: &'a str,
        specs: &'a IndexMap<String, T>,
        kind: fn(&'a T) -> SourceSpec<'a>,
    ) -> impl Iterator<Item = Source<'a>> {
        specs.iter().map(move |(name, spec)| Source {
            name,
            at: KeyPath::of(table).join(name.as_str()),
            spec: kind(spec),
        })
    }
    of("files", &settings.files, SourceSpec::Files)
        .chain(of("commands", &settings.commands, SourceSpec::Command))
        .chain(of("http", &settings.http, SourceSpec::Api))
        .chain(of("mcp", &settings.mcp, SourceSpec::Upstream))
        .collect()
}

impl Source<'_> {
    async fn reuse_or_build(
        &self,
        kept: Option<MountedSource>,
        host: &HostContext,
        lock: &Lock,
    ) -> MountedSource {
        if let Some(kept) = kept {
            return kept;
        }
        let BuiltSource { capability, problems, unconfined, is_partial } = match self.spec {
            SourceSpec::Files(spec) => spec.build(self.name, host),
            SourceSpec::Command(spec) => spec.build(self.name, host),
            SourceSpec::Api(spec) => spec.build(self.name, host, lock),
            SourceSpec::Upstream(spec) => spec.build(self.name, host, lock).await,
        };
        MountedSource { capability: capability.map(Capability::mount), problems, unconfined, is_partial }
    }
}

impl Config {
    pub(crate) fn host_context(&self) -> Result<HostContext, SetupError> {
        let absolute =
            |file: PathBuf| path::absolute(&file).map_err(|cause| SetupError::Unreadable { file, cause });
        let own_files =
            self.own_paths().chain([self.key_file(), self.lock_file()]).chain(self.journal_file());
        Ok(HostContext {
            folder: absolute(self.resolve("."))?,
            own_files: own_files.map(absolute).collect::<Result<_, _>>()?,
            state_folder: absolute(self.resolve(STATE_FOLDER))?,
            database_files: self.database_files().into_iter().map(absolute).collect::<Result<_, _>>()?,
            secrets: Secrets::new(self.secrets())
                .map_err(|cause| SetupError::Usage(format!("cannot mask the secrets: {cause}")))?,
        })
    }

    fn database_files(&self) -> Vec<PathBuf> {
        #[cfg(feature = "database")]
        if let Some(database) = &self.settings.database
            && let ambit_data::DatabaseUrl::Sqlite(file) = &database.url
        {
            let folder = database.per_tenant.as_ref().and_then(|spec| spec.folder());
            return [&**file].into_iter().chain(folder).map(|path| self.resolve(path)).collect();
        }
        Vec::new()
    }
}
