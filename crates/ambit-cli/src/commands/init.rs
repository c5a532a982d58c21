//! `ambit init`: reads a database's schema, and writes a configuration for it.

use std::{
    env, fs,
    io::{self, IsTerminal, Write},
    path::{self, Path},
};

use ambit_core::text::printable;
use ambit_data::{
    DatabaseSpec, DatabaseUrl, Schema,
    init::{Choices, Outcome, Proposal, Question, Samples},
};
use ambit_host::{Config, Extras, Profile, Purpose, SetupError};
use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::context::Context;
use crate::{
    failure::Failure,
    output::{self, columns, indented},
};

#[derive(Args, Default)]
pub(crate) struct Init {
    /// sqlite:PATH, or postgres://USER@HOST/DATABASE
    pub(super) url: String,
    /// The tenant table's key, or a column that tenants' tables carry
    #[arg(long, value_name = "[TABLE.]COLUMN", required_unless_present = "no_tenant")]
    pub(super) tenant: Option<String>,
    /// There are no tenants: share every table
    #[arg(long, conflicts_with_all = ["tenant", "owner"])]
    pub(super) no_tenant: bool,
    /// The column that says who owns a table's rows. May be repeated
    #[arg(long, value_name = "TABLE.COLUMN")]
    pub(super) owner: Vec<String>,
    /// A table that every tenant may read. May be repeated
    #[arg(long, value_name = "TABLE")]
    pub(super) shared: Vec<String>,
    /// A table whose rows may be created, changed and deleted, with approval. May be repeated
    #[arg(long, value_name = "TABLE")]
    pub(super) writable: Vec<String>,
    /// Replace the configuration if it exists
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    config: String,
    scoped: Vec<NameAndReason>,
    shared: Vec<String>,
    writable: Vec<String>,
    withheld: Vec<NameAndReason>,
    warnings: Vec<String>,
    mcp_client: Value,
}

#[derive(Serialize)]
struct NameAndReason {
    name: String,
    reason: String,
}

impl Init {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let may_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        context.output.show(&self.write(&context.config, may_ask).await?, describe)
    }

    pub(super) async fn write(self, config: &Path, may_ask: bool) -> Result<Summary, Failure> {
        let url: DatabaseUrl = self.url.parse().map_err(Failure::usage)?;
        if config.exists() && !self.force {
            return Err(Failure::usage(format!("{} exists; `--force` replaces it", config.display())));
        }
        let place =
            if let DatabaseUrl::Sqlite(file) = &url { file.display().to_string() } else { url.to_string() };
        let read = async {
            let database = DatabaseSpec::new(url.clone()).open(Path::new(""))?;
            let schema = database.schema().await?;
            Ok((Samples::take(&*database, &schema).await, schema))
        };
        let (samples, schema) = read.await.map_err(|cause| SetupError::Database { place, cause })?;
        let mut choices =
            Choices { tenant: self.tenant, owners: self.owner, shared: self.shared, writable: self.writable };
        if may_ask {
            ask_for_owners(&schema, &samples, &mut choices)?;
        }
        let proposal = propose(&schema, &samples, &choices)?;

        // A typed path is relative to the current folder, but a path in the file is relative to the file's folder.
        let config = &path::absolute(config)?;
        let url = match url {
            DatabaseUrl::Sqlite(file) if config.parent() != Some(&env::current_dir()?) => {
                DatabaseUrl::Sqlite(path::absolute(file)?)
            }
            url => url,
        };
        let text = proposal.to_toml(&url.to_string());
        // The file never holds the password, so the check below uses a copy that does.
        let checkable = if url.has_password() { proposal.to_toml(&self.url) } else { text.clone() };
        write_atomically(config, &text)
            .map_err(|cause| Failure::Failed(format!("cannot write {}: {cause}", config.display())))?;
        let mut summary = Summary::of(proposal, config, mcp_client(config, &choices)?);
        if url.has_password() {
            summary
                .warnings
                .push("the password is not in the file; set PGPASSWORD wherever Ambit runs".into());
        }
        let checked = Config::parse(&checkable, config)?
            .assemble(Purpose::Serving(Profile::Development), &Extras::default())
            .await?;
        summary
            .warnings
            .extend(checked.warnings.iter().map(|found| format!("{}: {}", found.key, found.message)));
        Ok(summary)
    }
}

fn propose<'a>(schema: &'a Schema, samples: &'a Samples, choices: &Choices) -> Result<Proposal<'a>, Failure> {
    Proposal::new(schema, samples, choices).map_err(|mistakes| Failure::usage(mistakes.join("\nerror: ")))
}

/// One answer can scope further tables, and so raise further questions.
fn ask_for_owners(schema: &Schema, samples: &Samples, choices: &mut Choices) -> Result<(), Failure> {
    let mut asked = Vec::new();
    loop {
        let proposal = propose(schema, samples, choices)?;
        let Some(question) =
            proposal.questions().find(|question| !asked.contains(&question.table.to_owned()))
        else {
            return Ok(());
        };
        asked.push(question.table.to_owned());
        choices.owners.extend(ask(&question)?.map(|column| format!("{}.{column}", question.table)));
    }
}

fn ask<'a>(Question { table, columns }: &Question<'a>) -> io::Result<Option<&'a str>> {
    let numbered =
        || columns.iter().copied().zip(1..).map(|(column, number): (_, u32)| (number.to_string(), column));
    let options: String =
        numbered().map(|(number, column)| format!("  {number}. {}\n", printable(column))).collect();
    loop {
        output::warn(format!(
            "Which column says who owns a row of {}? A row with null there belongs to nobody.\n{options}Enter alone withholds the table.",
            printable(table)
        ));
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        let answer = answer.trim();
        let chosen =
            numbered().find(|(number, column)| number == answer || column.eq_ignore_ascii_case(answer));
        if chosen.is_some() || answer.is_empty() {
            return Ok(chosen.map(|(_, column)| column));
        }
    }
}

/// If writing fails, the old file stays intact.
fn write_atomically(file: &Path, text: &str) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let folder = file.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    Ok(draft.persist(file).map(drop)?)
}

/// The entry for an MCP client's configuration. Clients start servers from any folder and with any `PATH`, so both
/// paths are absolute.
fn mcp_client(config: &Path, choices: &Choices) -> io::Result<Value> {
    let config = config.display().to_string();
    let role = if choices.writable.is_empty() { "reader" } else { "writer" };
    let mut arguments = vec!["stdio", "--config", &config, "--role", role];
    if choices.tenant.is_some() {
        arguments.extend(["--tenant", "TENANT"]);
    }
    let command = env::current_exe()?.display().to_string();
    Ok(json!({ "mcpServers": { "ambit": { "command": command, "args": arguments } } }))
}

impl Summary {
    fn of(proposal: Proposal<'_>, config: &Path, mcp_client: Value) -> Self {
        let mut summary = Self { config: config.display().to_string(), mcp_client, ..Self::default() };
        for (name, outcome) in proposal.outcomes() {
            summary.writable.extend(proposal.is_writable(name).then(|| name.into()));
            match outcome {
                Outcome::Scoped(reason) => summary.scoped.push(NameAndReason { name: name.into(), reason }),
                Outcome::Shared => summary.shared.push(name.into()),
                Outcome::Withheld(reason) => {
                    summary.withheld.push(NameAndReason { name: name.into(), reason })
                }
            }
        }
        let columns = proposal.withheld_columns().into_iter();
        summary.withheld.extend(columns.map(|(name, reason)| NameAndReason { name, reason: reason.into() }));
        Self { warnings: proposal.warnings, ..summary }
    }

    pub(super) fn tables(&self) -> String {
        let entries = |entries: &[NameAndReason]| {
            columns(entries.iter().map(|entry| [entry.name.clone(), entry.reason.clone()]))
        };
        let names = |names: &[String]| columns(names.iter().map(|name| [name.clone()]));
        let sections = [
            ("Scoped to a tenant", self.scoped.len(), entries(&self.scoped)),
            ("Shared by all", self.shared.len(), names(&self.shared)),
            ("Writable, with approval", self.writable.len(), names(&self.writable)),
            ("Withheld", self.withheld.len(), entries(&self.withheld)),
        ];
        let sections = sections.iter().filter(|(_, count, _)| *count > 0);
        sections.map(|(title, count, body)| format!("{title} ({count})\n{}\n", indented(body))).collect()
    }
}

fn describe(summary: &Summary) -> String {
    let warnings: String = summary.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    let placeholder = if summary.scoped.is_empty() { "" } else { ", with a tenant's id for TENANT" };
    format!(
        "Wrote {}.\n\n{}{warnings}\nGive this to an MCP client{placeholder}:\n{:#}",
        summary.config,
        summary.tables(),
        summary.mcp_client
    )
}
