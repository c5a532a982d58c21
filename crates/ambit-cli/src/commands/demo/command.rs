//! Sets the sample up, and then prints the tour or serves the sample product and the console.

use std::{fs, path::Path, sync::Arc, time::Duration};

use ambit_core::{Error, Identity};
use ambit_engine::CallRequest;
use ambit_host::{Host, HostSetup, Profile, Purpose, ServeError, process::on_signal};
use ambit_server::http::Routes;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tokio::net::TcpListener;

use super::{
    model::SampleModel,
    product::{self, Product},
    tour,
};
use crate::{
    commands::{context::Context, init::Init},
    failure::Failure,
    output::Output,
};

const LINK_LIFETIME: Duration = Duration::from_hours(1);
const DATABASE: &str = "sample.db";

#[derive(Args)]
pub(crate) struct Demo {
    /// Serve a sample product with the assistant in it, and the console, in place of telling the story
    #[arg(long)]
    serve: bool,
    /// The console's port on this machine. By default, any free one
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

#[derive(Serialize)]
struct Links {
    product: String,
    requester: String,
    approver: String,
}

impl Demo {
    pub(in crate::commands) async fn run(self, output: Output) -> Result<(), Failure> {
        let folder = tempfile::tempdir()?;
        let context =
            Context { config: folder.path().join("ambit.toml"), profile: None, read_only: false, output };
        if self.serve {
            return Box::pin(serve(&context, self.port.unwrap_or(0))).await;
        }
        let tables = set_up(&context.config, "", include_str!("agents.toml")).await?;
        let host = context.host(Purpose::Running).await?;
        host.start().await?;
        let steps = tour::steps(host.engine(), &context, tables).await?;
        output.show(&steps, |steps| steps.iter().zip(1..).map(tour::describe).collect())
    }
}

/// Writes the database and the configuration, and returns the output of `init`.
async fn set_up(config: &Path, more_sql: &str, more_settings: &str) -> Result<String, Failure> {
    let database = config.with_file_name(DATABASE);
    rusqlite::Connection::open(&database)
        .and_then(|new| new.execute_batch(&[include_str!("sample.sql"), more_sql].concat()))
        .map_err(Error::internal)?;
    let init = Init {
        url: Some(format!("sqlite:{}", database.display())),
        tenant: Some("accounts.id".into()),
        shared: vec!["products".into()],
        writable: vec!["invoices".into()],
        ..Init::default()
    };
    let tables = Box::pin(init.write(config, false)).await?.tables();
    fs::write(config, fs::read_to_string(config)? + more_settings)?;
    Ok(tables)
}

async fn serve(context: &Context, port: u16) -> Result<(), Failure> {
    let stop = on_signal()?;
    let listener = listen(port).await?;
    let port = listener.local_addr()?.port();
    let product_listener = listen(0).await?;
    let product_url = format!("http://{}", product_listener.local_addr()?);
    let settings = format!("{}\n[server]\nallowed_origins = ['{product_url}']\n", product::SETTINGS);
    let tables = set_up(&context.config, product::MORE_INVOICES, &settings).await?;

    let mut setup = HostSetup::new(context.read_config()?, Purpose::Serving(Profile::Development));
    setup.extras.models.insert("sample".into(), Arc::new(SampleModel));
    let host = setup.open().await?;
    host.start().await?;
    // The tour leaves runs of every kind for the console to show.
    tour::steps(host.engine(), context, tables).await?;

    let product = Product {
        database: context.config.with_file_name(DATABASE),
        ambit: host.server().clone(),
        ambit_url: format!("http://127.0.0.1:{port}"),
        customer: person(&["customer", "reader"]),
    };
    tokio::spawn(axum::serve(product_listener, product.router()).into_future());
    context.output.show(&create_links(&host, port, product_url).await?, describe)?;
    Ok(host.serve_http(listener, Routes::All, &stop).await?)
}

async fn listen(port: u16) -> Result<TcpListener, ServeError> {
    let address = format!("127.0.0.1:{port}");
    TcpListener::bind(&address).await.map_err(|cause| ServeError::Listen { address, cause })
}

/// The tour's user for the first of these roles, with all of them.
fn person(roles: &[&str]) -> Identity {
    let caller = tour::caller("1", roles.first().copied().unwrap_or_default());
    caller.identity().clone().with_roles(roles.iter().flat_map(|role| role.parse()))
}

/// Also proposes a write, so that the approver's inbox is not empty.
async fn create_links(host: &Host, port: u16, product: String) -> Result<Links, Failure> {
    let requester = tour::caller("1", "writer");
    let approver = person(&["approver", "operator", "reader"]);
    let change = json!({ "entity": "invoices", "key": { "id": 1 }, "values": { "issued_on": "2026-02-02" } });
    host.engine().calls().call(CallRequest::new(requester.clone(), "data_update", change)).await?;
    let link = async |person| host.server().console_link(person, LINK_LIFETIME).await;
    // A browser keeps cookies by host name, so with two names both people can be signed in at once.
    Ok(Links {
        product,
        requester: format!("http://127.0.0.1:{port}{}&next=/chat", link(requester.identity()).await?),
        approver: format!("http://localhost:{port}{}", link(&approver).await?),
    })
}

fn describe(Links { product, requester, approver }: &Links) -> String {
    format!(
        "A sample product is open, offline, with the assistant inside it. Its model is scripted.\n  {product}\n\n\
         The console, as someone whose changes need a second person:\n  {requester}\n\n\
         The console, as that approver, with every run and what it used:\n  {approver}\n\n\
         The console's links work once, within an hour. Ctrl-C ends the demo, and removes its files."
    )
}
