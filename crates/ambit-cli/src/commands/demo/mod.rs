//! Ambit on a sample database, in a temporary folder.

mod tour;

use std::{fs, time::Duration};

use ambit_core::{Error, Identity};
use ambit_engine::CallRequest;
use ambit_host::{Host, Profile, Purpose, ServeError, process::on_signal};
use ambit_server::http::Routes;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Context, init::Init};
use crate::{failure::Failure, output::Output};

const LINK_LIFE: Duration = Duration::from_hours(1);

#[derive(Args)]
pub(crate) struct Demo {
    /// Open the console on it, in place of telling the story
    #[arg(long)]
    serve: bool,
    /// The console's port on this machine. By default, any free one
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

#[derive(Serialize)]
struct Links {
    requester: String,
    approver: String,
}

impl Demo {
    pub(super) async fn run(self, output: Output) -> Result<(), Failure> {
        let (folder, stop) = (tempfile::tempdir()?, self.serve.then(on_signal).transpose()?);
        let database = folder.path().join("sample.db");
        rusqlite::Connection::open(&database)
            .and_then(|new| new.execute_batch(include_str!("sample.sql")))
            .map_err(Error::internal)?;

        let context =
            Context { config: folder.path().join("ambit.toml"), profile: None, read_only: false, output };
        let (url, tenant) = (format!("sqlite:{}", database.display()), Some("accounts.id".into()));
        let init = Init {
            url,
            tenant,
            shared: vec!["products".into()],
            writable: vec!["invoices".into()],
            ..Init::default()
        };
        let tables = init.write(&context.config, false).await?.tables();
        fs::write(&context.config, fs::read_to_string(&context.config)? + include_str!("agents.toml"))?;

        let host = context
            .host(if self.serve { Purpose::Serving(Profile::Development) } else { Purpose::Running })
            .await?;
        host.start().await?;
        let steps = tour::steps(host.engine(), &context, tables).await?;
        let Some(stop) = stop else {
            return output.show(&steps, |steps| steps.iter().zip(1..).map(tour::describe).collect());
        };
        let address = format!("127.0.0.1:{}", self.port.unwrap_or(0));
        let listener =
            TcpListener::bind(&address).await.map_err(|cause| ServeError::Listen { address, cause })?;
        output.show(&invite(&host, listener.local_addr()?.port()).await?, describe)?;
        Ok(host.serve_http(listener, Routes::All, &stop).await?)
    }
}

/// It also leaves a write for the approver to find.
async fn invite(host: &Host, port: u16) -> Result<Links, Failure> {
    let (requester, approver) = (tour::caller("1", "writer"), tour::caller("1", "approver"));
    let change = json!({ "entity": "invoices", "key": { "id": 1 }, "values": { "issued_on": "2026-02-02" } });
    host.engine().calls().call(CallRequest::new(requester.clone(), "data_update", change)).await?;
    let approver: Identity = approver
        .identity()
        .clone()
        .with_roles(["approver", "operator", "reader"].into_iter().flat_map(str::parse));
    // A browser keeps cookies by host name, so with two names both people can be signed in at once.
    Ok(Links {
        requester: format!(
            "http://127.0.0.1:{port}{}&next=/chat",
            host.console_link(requester.identity(), LINK_LIFE).await?
        ),
        approver: format!("http://localhost:{port}{}", host.console_link(&approver, LINK_LIFE).await?),
    })
}

fn describe(Links { requester, approver }: &Links) -> String {
    format!(
        "The console is open on a sample database, offline. Its agents' models are scripted.\n\n\
         As the requester, ask the bookkeeper for anything:\n  {requester}\n\n\
         As the approver, decide what it proposes:\n  {approver}\n\n\
         Each link works once, within an hour. Ctrl-C ends the demo, and removes its files."
    )
}
