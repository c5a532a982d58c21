use ambit_host::{Config, Extras, Host, ServeError, process::on_signal};
use ambit_server::{Pipes, http::Routes};
use clap::Args;

use super::Context;
use crate::{caller::CallerFlags, failure::Failure};

#[derive(Args)]
pub(crate) struct Serve {
    /// The address and port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Leave agents' runs, and all that is scheduled, to `ambit worker`
    #[arg(long)]
    no_worker: bool,
}

#[derive(Args)]
pub(crate) struct Worker {
    /// Serve /health, /ready and /metrics at this address and port
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

impl Serve {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let stop = on_signal()?;
        let host = if self.no_worker {
            let config = shared(context)?;
            Host::new(
                config.assemble(context.serving()?, Extras::default()).await?.without_worker(),
                config.ledger().await?,
            )
        } else {
            context.host(context.serving()?).await?
        };
        Ok(host.listen(&self.listen, Routes::All, &stop).await?)
    }
}

impl Worker {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let (stop, _) = (on_signal()?, shared(context)?);
        let host = context.host(context.serving()?).await?;
        tracing::info!("working");
        Ok(match &self.listen {
            Some(address) => host.listen(address, Routes::Probes, &stop).await,
            None => host.work(&stop).await.map_err(ServeError::from),
        }?)
    }
}

fn shared(context: &Context) -> Result<Config, Failure> {
    let config = context.read_config()?;
    config.check_store()?;
    let why = "servers and workers run apart only on a journal in PostgreSQL; set `store.url` to a `postgres://` URL";
    config.is_shared().then_some(config).ok_or_else(|| Failure::usage(why))
}

pub(super) async fn stdio(caller: CallerFlags, context: &Context) -> Result<(), Failure> {
    let (stop, pipes) = (on_signal()?, Pipes::claim()?);
    let purpose = context.read_config()?.purpose_over_stdio(&[]);
    Ok(context.host(purpose).await?.serve_stdio(caller.issue(), pipes, &stop).await?)
}
