//! The flags, and writing a new configuration.

use std::path::{self, Path, PathBuf};

use ambit_data::{
    DatabaseSpec, DatabaseUrl,
    init::{Choices, Proposal},
};
use ambit_host::{Config, Extras, Profile, Purpose};
use clap::Args;

use super::{
    ask, files,
    per_tenant::PerTenantFlags,
    summary::{Summary, describe},
    update::UpdateCommand,
};
use crate::{commands::context::Context, failure::Failure, tests_file};

#[derive(Args, Default)]
pub(crate) struct Init {
    /// sqlite:PATH, postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE
    #[arg(required_unless_present = "update", conflicts_with = "update")]
    pub(crate) url: Option<String>,
    /// The tenant table's key, or a column that tenants' tables carry
    #[arg(long, value_name = "[TABLE.]COLUMN", required_unless_present_any = ["no_tenant", "update", "pattern"])]
    pub(crate) tenant: Option<String>,
    /// There are no tenants: share every table
    #[arg(long, conflicts_with_all = ["tenant", "owner", "pattern"])]
    pub(crate) no_tenant: bool,
    #[command(flatten)]
    pub(crate) per_tenant: PerTenantFlags,
    /// The column that says who owns a table's rows. May be repeated
    #[arg(long, value_name = "TABLE.COLUMN")]
    pub(crate) owner: Vec<String>,
    /// A table that every tenant may read. May be repeated
    #[arg(long, value_name = "TABLE")]
    pub(crate) shared: Vec<String>,
    /// A table whose rows may be created, changed and deleted, with approval. May be repeated
    #[arg(long, value_name = "TABLE")]
    pub(crate) writable: Vec<String>,
    /// The folder of your Rails or Prisma project, whose enums become labels
    #[arg(long, value_name = "PATH")]
    pub(crate) project: Option<PathBuf>,
    /// Propose what migrations have changed, as a difference to the existing configuration
    #[arg(long)]
    pub(crate) update: bool,
    /// Replace the configuration if it exists. With --update, apply the difference without asking
    #[arg(long, visible_alias = "yes")]
    pub(crate) force: bool,
}

impl Init {
    pub(crate) async fn run(self, context: &Context) -> Result<(), Failure> {
        if self.update {
            let Self { no_tenant, force, .. } = self;
            return Box::pin(UpdateCommand { choices: self.choices(), no_tenant, force }.run(context)).await;
        }
        context.output.show(&Box::pin(self.write(&context.config, ask::is_possible())).await?, describe)
    }

    fn choices(&self) -> Choices {
        Choices {
            tenant: self.tenant.clone(),
            owners: self.owner.clone(),
            shared: self.shared.clone(),
            writable: self.writable.clone(),
            project: self.project.clone(),
            per_tenant: None,
        }
    }

    pub(crate) async fn write(self, config: &Path, may_ask: bool) -> Result<Summary, Failure> {
        let typed_url = self.url.as_deref().unwrap_or_default();
        let url: DatabaseUrl = typed_url.parse().map_err(Failure::usage)?;
        let folder = files::entity_folder(config);
        if let Some(existing) = [config, &folder].into_iter().find(|path| path.exists() && !self.force) {
            let existing = existing.display();
            return Err(Failure::usage(format!(
                "{existing} exists; `--force` replaces it, and `--update` keeps your edits"
            )));
        }
        let mut choices = Choices { per_tenant: self.per_tenant.spec(config)?, ..self.choices() };
        let propose = async |choices: &Choices| {
            let mut settings = DatabaseSpec::new(url.clone());
            settings.per_tenant.clone_from(&choices.per_tenant);
            let database = settings.open(Path::new(""))?;
            Proposal::new(&*database, choices).await
        };
        let mut proposal = propose(&choices).await.map_err(|error| Failure::of_init(error, &url))?;
        let answers = if may_ask { ask::for_owners(&proposal.questions)? } else { Vec::new() };
        if !answers.is_empty() {
            choices.owners.extend(answers);
            proposal = propose(&choices).await.map_err(|error| Failure::of_init(error, &url))?;
        }

        let url = match url {
            DatabaseUrl::Sqlite(file) => DatabaseUrl::Sqlite(files::as_seen_from(config, &file)?),
            url => url,
        };
        let project =
            self.project.as_ref().map(|project| files::as_seen_from(config, project)).transpose()?;
        proposal.record.project = project.map(|project| project.display().to_string());
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let (text, entity_files) = proposal.to_files(&url.to_string(), &folder_name);
        files::remove_entities(&folder)?;
        entity_files.iter().try_for_each(|(name, text)| files::write(&folder.join(name), text))?;
        files::write(config, &text)?;
        files::write(&files::record(config), &proposal.record.to_toml())?;
        let tests = tests_file::path(None, config);
        proposal.tests.iter().filter(|_| !tests.exists()).try_for_each(|text| files::write(&tests, text))?;

        // The file never holds the password, so the check uses a copy that does.
        let checkable = if url.has_password() { proposal.to_files(typed_url, &folder_name).0 } else { text };
        let config = &path::absolute(config)?;
        let checked = Config::parse(&checkable, config)?
            .assemble(Purpose::Serving(Profile::Development), &Extras::default())
            .await?;
        let variable = if matches!(url, DatabaseUrl::MySql(_)) { "MYSQL_PWD" } else { "PGPASSWORD" };
        let password = url
            .has_password()
            .then(|| format!("the password is not in the file; set {variable} wherever Ambit runs"));
        proposal.warnings.extend(password);
        proposal
            .warnings
            .extend(checked.warnings.iter().map(|found| format!("{}: {}", found.key, found.message)));
        Ok(Summary::of(proposal, config, &choices)?)
    }
}
