//! MCP over standard input and output.

use std::{
    fs,
    io::{self, Write},
    os::fd::AsFd,
    sync::Arc,
};

use ambit_core::{Caller, long_numbers};
use ambit_engine::Engine;
use futures_util::stream;
use rmcp::{ServiceExt, service::ServerInitializeError};
use rustix::stdio::{dup2_stdin, dup2_stdout};
use tokio::{
    fs::File,
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
};
use tokio_util::{io::StreamReader, sync::CancellationToken};

use super::{
    handler::{Handler, Transport},
    message_context::MessageContext,
};

/// The process's standard input and output, reserved for the protocol.
pub struct Pipes(File, File);

impl Pipes {
    /// From here on, whatever a tool or its child prints goes to standard error, and it reads no input.
    pub fn claim() -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        let output = io::stdout().as_fd().try_clone_to_owned()?;
        dup2_stdin(fs::File::open("/dev/null")?)?;
        dup2_stdout(io::stderr())?;
        io::stdout().flush()?;
        Ok(Self(fs::File::from(input).into(), fs::File::from(output).into()))
    }
}

/// Serves one caller until the input closes or `stop` fires. Calls still running are then cancelled.
pub async fn serve_stdio(
    engine: Engine,
    caller: Caller,
    Pipes(input, output): Pipes,
    stop: &CancellationToken,
) -> io::Result<()> {
    let session = stop.child_token();
    let _cancel_calls = session.drop_guard_ref();
    let handler = Handler {
        engine,
        transport: Transport::Stdio(caller.clone()),
        identify: Arc::new(move |_| Some(MessageContext::local(caller.clone()))),
    };
    match Box::pin(handler.serve_with_ct((with_long_numbers_marked(input), output), session.clone())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}

fn with_long_numbers_marked(input: File) -> impl AsyncRead + Send + Unpin {
    /// A longer line is passed on in parts. Its arguments are refused for their size.
    const MAX_LINE_BYTES: u64 = 16 * 1024 * 1024;
    let lines = stream::try_unfold(BufReader::new(input), async |mut input| {
        let mut line = Vec::new();
        let read = (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await?;
        io::Result::Ok((read > 0).then(|| (io::Cursor::new(long_numbers::mark(&line).into_owned()), input)))
    });
    StreamReader::new(Box::pin(lines))
}
