//! `ambit serve`, `ambit worker` and `ambit stdio`.

use ambit_host::{
    Config, HostSetup, ServeError,
    process::{hangups, on_signal},
};
use ambit_server::{Pipes, http::Routes};
use clap::Args;

use super::context::Context;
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
        let hangups = Some(hangups()?);
        let config = if self.no_worker { read_shared_config(context)? } else { context.read_config()? };
        let setup =
            HostSetup { is_worker: !self.no_worker, hangups, ..HostSetup::new(config, context.serving()?) };
        let host = setup.open().await?;
        Ok(host.listen(&self.listen, Routes::All, &stop).await?)
    }
}

impl Worker {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        let stop = on_signal()?;
        let hangups = Some(hangups()?);
        let host = HostSetup { hangups, ..HostSetup::new(read_shared_config(context)?, context.serving()?) }
            .open()
            .await?;
        tracing::info!("working");
        Ok(match &self.listen {
            Some(address) => host.listen(address, Routes::Probes, &stop).await,
            None => host.work(&stop).await.map_err(ServeError::from),
        }?)
    }
}

fn read_shared_config(context: &Context) -> Result<Config, Failure> {
    let config = context.read_config()?;
    config.check_store()?;
    let why = "servers and workers run apart only on a journal in PostgreSQL; set `store.url` to a `postgres://` URL";
    config.is_shared().then_some(config).ok_or_else(|| Failure::usage(why))
}

pub(super) async fn stdio(caller: CallerFlags, context: &Context) -> Result<(), Failure> {
    let stop = on_signal()?;
    let hangups = Some(hangups()?);
    let pipes = Pipes::claim()?;
    let config = context.read_config()?;
    let purpose = config.purpose_over_stdio(&[]);
    let host = HostSetup { hangups, ..HostSetup::new(config, purpose) }.open().await?;
    Ok(host.serve_stdio(caller.issue(), pipes, &stop).await?)
}
