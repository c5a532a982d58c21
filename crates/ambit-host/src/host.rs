//! An assembled host, and serving it from its start to its stop.

use std::{io, time::Duration};

use ambit_core::Caller;
use ambit_engine::{CancellationToken, Duties, LifecycleError, Service};
#[cfg(feature = "http")]
use ambit_server::http::Routes;
use ambit_server::{Pipes, serve_stdio};
use ambit_store::Ledger;

use crate::{Abilities, Assembly, Shortfall};

pub struct Host {
    pub service: Service,
    pub abilities: Abilities,
    pub shortfalls: Vec<Shortfall>,
    retention: Option<Duration>,
    #[cfg(feature = "http")]
    server: ambit_server::http::Server,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("authentication is off, so the address must be a loopback one, and {0} is not")]
    Exposed(std::net::SocketAddr),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error(transparent)]
    Lifecycle(#[from] LifecycleError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ServeError {
    pub fn is_misconfiguration(&self) -> bool {
        match self {
            Self::Exposed(_) => true,
            Self::Listen { cause, .. } => cause.kind() == io::ErrorKind::InvalidInput,
            Self::Lifecycle(_) | Self::Io(_) => false,
        }
    }
}

impl Host {
    pub fn new(assembly: Assembly, ledger: Ledger) -> Self {
        #[cfg(feature = "http")]
        let mut web = assembly.web;
        #[cfg(feature = "http")]
        let checks = web.take_checks();
        #[cfg(not(feature = "http"))]
        let checks = Vec::new();
        for warning in &assembly.warnings {
            tracing::warn!("{warning}");
        }
        let service = Service::new(assembly.gate, ledger, assembly.limits, assembly.capabilities, checks);
        Self {
            #[cfg(feature = "http")]
            server: web.before(service.clone()),
            service,
            abilities: assembly.abilities,
            shortfalls: assembly.shortfalls,
            retention: assembly.retention,
        }
    }

    /// Resumes runs, expires what waits, erases by age and empties the outboxes, until the host shuts down.
    pub async fn tend(&self) {
        #[cfg(feature = "http")]
        let (notifier, courier) = (self.server.notifier(), self.server.courier());
        #[cfg(not(feature = "http"))]
        let (notifier, courier) = (None, None);
        self.service.engine().tend(Duties { retention: self.retention, notifier, courier }).await;
    }

    /// From the start to the end of the shutdown, which `stop` begins.
    pub async fn work(&self, stop: &CancellationToken) -> Result<(), LifecycleError> {
        let life = self.during(stop, async {
            stop.run_until_cancelled(self.service.draining().cancelled()).await;
            tracing::info!("draining");
        });
        tokio::join!(life, self.tend()).0
    }

    /// Starts, does the work, and shuts down, also if the work fails. `stop` cuts a start short.
    pub fn during<T>(
        &self,
        stop: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, LifecycleError>> {
        // A program's whole work is too large to be copied down the stack.
        let work = Box::pin(work);
        async {
            stop.run_until_cancelled(self.service.start()).await.transpose()?;
            let done = work.await;
            self.service.shutdown().await.map(|()| done)
        }
    }

    pub async fn serve_stdio(
        &self,
        caller: Caller,
        pipes: Pipes,
        stop: &CancellationToken,
    ) -> Result<(), ServeError> {
        let engine = self.service.engine();
        if engine.gate().catalog(&caller).tools.is_empty() {
            tracing::warn!("no rule gives this caller a tool; is a role missing?");
        }
        Ok(self.during(stop, serve_stdio(engine.clone(), caller, pipes, stop)).await??)
    }
}

#[cfg(feature = "http")]
impl Host {
    /// The path of a link that signs this person in to the console, once.
    pub async fn console_link(
        &self,
        identity: &ambit_core::Identity,
        life: Duration,
    ) -> Result<String, ambit_core::Error> {
        self.server.console_link(identity, life).await
    }

    pub async fn listen(
        &self,
        address: &str,
        routes: Routes,
        stop: &CancellationToken,
    ) -> Result<(), ServeError> {
        let listener = tokio::net::TcpListener::bind(address).await;
        self.serve_http(
            listener.map_err(|cause| ServeError::Listen { address: address.into(), cause })?,
            routes,
            stop,
        )
        .await
    }

    pub async fn serve_http(
        &self,
        listener: tokio::net::TcpListener,
        routes: Routes,
        stop: &CancellationToken,
    ) -> Result<(), ServeError> {
        let address = listener.local_addr()?;
        if self.server.is_anonymous() && !address.ip().is_loopback() {
            return Err(ServeError::Exposed(address));
        }
        let close = CancellationToken::new();
        let life = async {
            let _close = close.drop_guard_ref();
            tracing::info!(url = format!("http://{address}"), "listening");
            self.work(stop).await
        };
        Ok(tokio::join!(life, self.server.serve(listener, routes, close.clone())).0?)
    }
}
