//! Runs a child process with limits on time, output and memory, and leaves no descendant behind.

mod child;
mod executable;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other_unix.rs")]
mod platform;

use std::{os::unix::process::ExitStatusExt, path::PathBuf, pin::pin, process::ExitStatus, time::Duration};

use ambit_core::{Error, ErrorCode, Reason};
pub(crate) use child::{Child, Pipes};
pub use executable::{Environment, Executable};
pub(crate) use platform::SYSTEM_PATHS;
pub use platform::enforced;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy, sink},
    time::{sleep, timeout},
};

use crate::{secrets::Secrets, source::MAX_RESULT_BYTES};

pub(crate) const NOT_STARTED: Reason = Reason::new(ErrorCode::UpstreamError, "command_not_started");
const TOO_MANY_RESOURCES: Reason = Reason::new(ErrorCode::LimitExceeded, "command_too_greedy");

const MAX_PROCESSES: usize = 256;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Output beyond the limit is read and discarded up to this size, so that the program can still finish with an exit
/// code.
const MAX_DISCARDED_BYTES: u64 = 16 * 1024 * 1024;
/// How long to wait for the pipes to close after the process tree is killed.
const OUTPUT_DRAIN_TIME: Duration = Duration::from_secs(1);

/// A program to run within bounds: 30 seconds, 256 KiB of each output and 1 GiB of memory, unless these are changed.
///
/// However the run ends, also when its future is dropped, every descendant is ended. Off Linux that reaches only the
/// process group, and memory is not bounded.
#[derive(Debug, Clone)]
#[must_use = "nothing happens until it is run"]
pub struct Process {
    executable: Executable,
    arguments: Vec<String>,
    environment: Environment,
    folder: Option<PathBuf>,
    input: Vec<u8>,
    timeout: Duration,
    max_output_bytes: usize,
    max_memory_bytes: Option<u64>,
    confinement: Option<Confinement>,
    hidden: Vec<PathBuf>,
}

#[derive(Debug, Clone)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "nothing can enforce it"))]
struct Confinement {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
}

/// How a process ended, and what it wrote.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finished {
    /// `None` if a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that did.
    pub signal: Option<i32>,
    /// The start of its standard output.
    pub stdout: Vec<u8>,
    /// The start of its standard error.
    pub stderr: Vec<u8>,
    /// It wrote more than that. Having written 16 MiB more, it is killed.
    pub truncated: bool,
}

impl Process {
    /// With no arguments, no input and the default environment.
    pub fn new(executable: &Executable) -> Self {
        Self {
            executable: executable.clone(),
            arguments: Vec::new(),
            environment: Environment::default(),
            folder: None,
            input: Vec::new(),
            timeout: Duration::from_secs(30),
            max_output_bytes: MAX_RESULT_BYTES,
            max_memory_bytes: Some(1 << 30),
            confinement: None,
            hidden: Vec::new(),
        }
    }

    /// Adds arguments. No shell reads them, but the program may take one that starts with `-` for an option.
    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets all of its variables.
    pub fn environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Sets its current folder.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sets its standard input.
    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Past this time the run fails as `timeout`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How much of each output is kept.
    pub fn max_output_bytes(self, max_output_bytes: usize) -> Self {
        Self { max_output_bytes, ..self }
    }

    /// No process can allocate more. If together they hold more, or are over 256, the run fails as `command_too_greedy`.
    pub fn max_memory_bytes(self, bytes: u64) -> Self {
        Self { max_memory_bytes: Some(bytes), ..self }
    }

    /// Has the kernel hold it to these folders and the system's, with no network. Where it cannot, the run fails.
    pub fn confined(
        self,
        read: impl IntoIterator<Item = PathBuf>,
        write: impl IntoIterator<Item = PathBuf>,
    ) -> Self {
        Self {
            confinement: Some(Confinement {
                read: read.into_iter().collect(),
                write: write.into_iter().collect(),
            }),
            ..self
        }
    }

    /// Hides these paths and other processes from the child. If the kernel cannot do that, the run fails.
    pub(crate) fn hiding(self, paths: &[PathBuf]) -> Self {
        Self { hidden: paths.iter().flat_map(|path| path.canonicalize()).collect(), ..self }
    }

    /// Removes the memory limit, for an MCP server whose needs Ambit cannot know.
    pub(crate) fn with_any_memory(self) -> Self {
        Self { max_memory_bytes: None, ..self }
    }

    /// Runs it to its end. An exit code other than zero is no error.
    pub async fn run(self) -> Result<Finished, Error> {
        let (mut child, Pipes { mut stdin, stdout, stderr }) = self.spawn().map_err(|cause| {
            Error::new(NOT_STARTED, format!("The command could not be started: {}.", cause.kind()))
                .with_cause(cause)
        })?;
        let tree = child.tree;
        let input = &self.input;
        let feed = async move {
            // A program need not read its input.
            let _ = stdin.write_all(input).await;
        };
        let mut streams = pin!(async {
            let flooded = || tree.kill();
            let (stdout, stderr, ()) =
                tokio::join!(self.capture(stdout, flooded), self.capture(stderr, flooded), feed);
            (stdout, stderr)
        });
        let mut watch = pin!(timeout(self.timeout, self.watch(&mut child)));
        let mut captured = None;
        let ended = loop {
            tokio::select! {
                ended = &mut watch => break ended,
                both = &mut streams, if captured.is_none() => captured = Some(both),
            }
        };
        tree.kill();
        let late = || Error::new(Reason::TIMEOUT, "The command ran past its time limit, and was ended.");
        let status = ended.map_err(|_| late())??;
        let ((stdout, is_out_cut), (stderr, is_err_cut)) = match captured {
            Some(both) => both,
            None => timeout(OUTPUT_DRAIN_TIME, streams).await.map_err(|_| late())?,
        };
        Ok(Finished {
            exit_code: status.code(),
            signal: status.signal(),
            stdout,
            stderr,
            truncated: is_out_cut || is_err_cut,
        })
    }

    async fn watch(&self, child: &mut Child) -> Result<ExitStatus, Error> {
        loop {
            tokio::select! {
                status = child.process.wait() => return status.map_err(Error::internal),
                () = sleep(WATCH_INTERVAL) => {}
            }
            let (processes, bytes) = child.tree.usage();
            if processes > MAX_PROCESSES || self.max_memory_bytes.is_some_and(|max| bytes > max) {
                return Err(Error::new(
                    TOO_MANY_RESOURCES,
                    "The command took too much memory or too many processes, and was ended.",
                ));
            }
        }
    }

    /// The start of a stream, and whether there was more.
    async fn capture(&self, mut stream: impl AsyncRead + Unpin, flooded: impl Fn()) -> (Vec<u8>, bool) {
        let mut kept = Vec::new();
        let has_failed =
            (&mut stream).take(self.max_output_bytes as u64).read_to_end(&mut kept).await.is_err();
        let discarded = copy(&mut (&mut stream).take(MAX_DISCARDED_BYTES), &mut sink()).await.unwrap_or(1);
        if discarded == MAX_DISCARDED_BYTES {
            flooded();
        }
        (kept, has_failed || discarded > 0)
    }
}

impl Finished {
    /// Both outputs as text.
    pub(crate) fn masked(&self, secrets: &Secrets, max_output_bytes: usize) -> [String; 2] {
        [&self.stdout, &self.stderr].map(|bytes| {
            secrets
                .mask_cut(&String::from_utf8_lossy(bytes), self.truncated && bytes.len() == max_output_bytes)
        })
    }
}
