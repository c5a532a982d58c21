//! What a whole process needs around a host: logs, a runtime and signals.

use std::{io, time::Duration};

use ambit_engine::CancellationToken;
use ambit_server::observe;
use tokio::signal::unix::{Signal, SignalKind, signal};
pub use tracing::Level;

/// Long enough for tasks to be dropped, which closes the journal. It is bounded because a read of stdin may never end.
const LAST_WAIT: Duration = Duration::from_millis(100);

/// Runs a program's main task, logging at `level` by default.
pub fn run<T>(level: Level, main: impl Future<Output = T>) -> io::Result<T> {
    let _observation = observe::start(level);
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(main);
    runtime.shutdown_timeout(LAST_WAIT);
    Ok(outcome)
}

/// Fires on the first SIGINT or SIGTERM. Later ones change nothing.
pub fn on_signal() -> io::Result<CancellationToken> {
    on([SignalKind::interrupt(), SignalKind::terminate()])
}

/// Fires on SIGINT alone, which comes from a person.
pub fn on_interrupt() -> io::Result<CancellationToken> {
    on([SignalKind::interrupt()])
}

pub fn on_terminate() -> io::Result<CancellationToken> {
    on([SignalKind::terminate()])
}

/// Call this early: until then, SIGHUP ends the process.
pub fn hangups() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}

fn on(kinds: impl IntoIterator<Item = SignalKind>) -> io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in kinds {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
