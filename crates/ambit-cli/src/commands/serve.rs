use ambit_host::process::on_signal;
use ambit_server::Pipes;

use super::Context;
use crate::{caller::CallerFlags, failure::Failure};

pub(super) async fn http(address: &str, context: &Context) -> Result<(), Failure> {
    let stop = on_signal()?;
    Ok(context.host(context.serving()?).await?.listen(address, &stop).await?)
}

pub(super) async fn stdio(caller: CallerFlags, context: &Context) -> Result<(), Failure> {
    let (stop, pipes) = (on_signal()?, Pipes::claim()?);
    let purpose = context.read_config()?.purpose_over_stdio(&[]);
    Ok(context.host(purpose).await?.serve_stdio(caller.issue(), pipes, &stop).await?)
}
