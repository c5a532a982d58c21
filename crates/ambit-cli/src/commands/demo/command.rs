//! Sets the sample up, and then prints the tour or serves the console.

use std::{fs, time::Duration};

use ambit_core::{Error, Identity};
use ambit_engine::CallRequest;
use ambit_host::{Host, Profile, Purpose, ServeError, process::on_signal};
use ambit_server::http::Routes;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tokio::net::TcpListener;

use super::tour;
use crate::{
    commands::{context::Context, init::Init},
    failure::Failure,
    output::Output,
};

const LINK_LIFETIME: Duration = Duration::from_hours(1);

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
    pub(in crate::commands) async fn run(self, output: Output) -> Result<(), Failure> {
        let folder = tempfile::tempdir()?;
        let stop = self.serve.then(on_signal).transpose()?;
        let database = folder.path().join("sample.db");
        rusqlite::Connection::open(&database)
            .and_then(|new| new.execute_batch(include_str!("sample.sql")))
            .map_err(Error::internal)?;

        let context =
            Context { config: folder.path().join("ambit.toml"), profile: None, read_only: false, output };
        let init = Init {
            url: Some(format!("sqlite:{}", database.display())),
            tenant: Some("accounts.id".into()),
            shared: vec!["products".into()],
            writable: vec!["invoices".into()],
            ..Init::default()
        };
        let tables = Box::pin(init.write(&context.config, false)).await?.tables();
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
        output.show(&create_links(&host, listener.local_addr()?.port()).await?, describe)?;
        Ok(host.serve_http(listener, Routes::All, &stop).await?)
    }
}

/// Also proposes a write, so that the approver's inbox is not empty.
async fn create_links(host: &Host, port: u16) -> Result<Links, Failure> {
    let requester = tour::caller("1", "writer");
    let approver = tour::caller("1", "approver");
    let change = json!({ "entity": "invoices", "key": { "id": 1 }, "values": { "issued_on": "2026-02-02" } });
    host.engine().calls().call(CallRequest::new(requester.clone(), "data_update", change)).await?;
    let roles = ["approver", "operator", "reader"].into_iter().flat_map(str::parse);
    let approver: Identity = approver.identity().clone().with_roles(roles);
    // A browser keeps cookies by host name, so with two names both people can be signed in at once.
    Ok(Links {
        requester: format!(
            "http://127.0.0.1:{port}{}&next=/chat",
            host.console_link(requester.identity(), LINK_LIFETIME).await?
        ),
        approver: format!("http://localhost:{port}{}", host.console_link(&approver, LINK_LIFETIME).await?),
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
