//! A running host, from its start to its shutdown.

use std::{io, num::NonZeroU64, sync::Mutex, time::Duration};

use ambit_core::Caller;
use ambit_engine::{BackgroundTasks, CancellationToken, ConfigAge, Engine, LifecycleError, Limits, Service};
#[cfg(feature = "http")]
use ambit_server::http::{Routes, Server, WhatsApp};
use ambit_server::{Pipes, serve_stdio};
use futures_util::future::BoxFuture;
use tokio::signal::unix::Signal;

use crate::{
    assemble::{
        assembly::Assembly,
        capability_report::{Abilities, Shortfall},
        parts::Extras,
    },
    config::file::Config,
    error::SetupError,
    purpose::Purpose,
    reload::{InForce, Reloader, log_mismatches},
};

/// What a host is made from.
pub struct HostSetup {
    pub config: Config,
    pub purpose: Purpose,
    pub extras: Extras,
    /// If false, agents' runs and background jobs are left to other replicas.
    pub is_worker: bool,
    /// The host reads its file again on each of these.
    pub hangups: Option<Signal>,
}

pub struct Host {
    pub service: Service,
    /// These two describe the configuration that the host started with.
    pub abilities: Abilities,
    pub shortfalls: Vec<Shortfall>,
    retention: Option<Duration>,
    #[cfg(feature = "http")]
    server: Server,
    /// Spawned by [`Self::start`].
    reloader: Mutex<Option<BoxFuture<'static, ()>>>,
    stop_reloading: CancellationToken,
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

impl HostSetup {
    pub fn new(config: Config, purpose: Purpose) -> Self {
        Self { config, purpose, extras: Extras::default(), is_worker: true, hangups: None }
    }

    /// Checks the configuration and opens the journal. It starts nothing.
    pub async fn open(self) -> Result<Host, SetupError> {
        let limits = self.limits();
        let Self { config, purpose, extras, hangups, .. } = self;
        let Assembly { mut snapshot, warnings, mismatches, abilities, shortfalls, resources, .. } =
            Box::pin(config.assemble(purpose, &extras)).await?;
        let ledger = config.ledger().await?;
        snapshot.age = ConfigAge::at_start(&ledger, config.digest()).await;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        log_mismatches(&mismatches);

        #[cfg(feature = "http")]
        let whatsapp = config
            .settings
            .whatsapp
            .clone()
            .filter(|_| matches!(purpose, Purpose::Serving(_)))
            .map(WhatsApp::new);
        #[cfg(feature = "http")]
        snapshot.checks.extend(whatsapp.as_ref().map(WhatsApp::check));
        let service = Service::new(snapshot, ledger, limits);
        #[cfg(feature = "http")]
        let server = Server::new(
            service.clone(),
            config.settings.server.clone(),
            resources.authentication.clone(),
            whatsapp,
        );
        let retention = config.retention();
        let reloader = Reloader {
            service: service.clone(),
            #[cfg(feature = "http")]
            server: server.clone(),
            purpose,
            extras,
            in_force: InForce { config, resources, mismatches },
            pending: None,
        };
        Ok(Host {
            stop_reloading: service.draining(),
            service,
            abilities,
            shortfalls,
            retention,
            #[cfg(feature = "http")]
            server,
            reloader: Mutex::new(Some(Box::pin(reloader.run(hangups)))),
        })
    }

    fn limits(&self) -> Limits {
        let limits = match self.purpose {
            #[cfg(feature = "http")]
            Purpose::Serving(_) => self.config.settings.server.limits(),
            _ => Limits::default(),
        };
        let store = &self.config.settings.store;
        Limits {
            is_worker: self.is_worker,
            handover: store.handover_s.map_or(limits.handover, |seconds| Duration::from_secs(seconds.into())),
            journal_bytes_per_hour: store
                .tenant_mib_per_hour
                .map_or(limits.journal_bytes_per_hour, |mib| NonZeroU64::new(u64::from(mib) << 20)),
            ..limits
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.stop_reloading.cancel();
    }
}

impl Host {
    pub fn engine(&self) -> &Engine {
        self.service.engine()
    }

    /// Runs the capabilities' start hooks, and from then on follows SIGHUP and the database's schema.
    pub async fn start(&self) -> Result<(), LifecycleError> {
        self.service.start().await?;
        if let Some(reloader) = self.reloader.lock().ok().and_then(|mut reloader| reloader.take()) {
            tokio::spawn(self.stop_reloading.clone().run_until_cancelled_owned(reloader));
        }
        Ok(())
    }

    /// Resumes runs, expires approvals, erases old runs and empties the queues, until the host shuts down.
    pub async fn run_background_tasks(&self) {
        let tasks = BackgroundTasks { retention: self.retention, ..BackgroundTasks::default() };
        #[cfg(feature = "http")]
        let (notifier, consumer) = (self.server.notifier(), self.server.queue_consumer());
        #[cfg(feature = "http")]
        let tasks = BackgroundTasks {
            notifier: notifier.as_ref().map(|notifier| notifier as _),
            queue_consumer: consumer.as_ref().map(|consumer| consumer as _),
            ..tasks
        };
        self.service.run_background_tasks(tasks).await;
    }

    /// From the start to the end of the shutdown, which `stop` begins.
    pub async fn work(&self, stop: &CancellationToken) -> Result<(), LifecycleError> {
        let life = self.during(stop, async {
            stop.run_until_cancelled(self.service.draining().cancelled()).await;
            tracing::info!("draining");
        });
        tokio::join!(life, self.run_background_tasks()).0
    }

    /// Starts the host, does the work, and shuts down even if the work fails. `stop` can interrupt the start.
    pub fn during<T>(
        &self,
        stop: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, LifecycleError>> {
        // A program's whole work is too large to be copied down the stack.
        let work = Box::pin(work);
        async {
            stop.run_until_cancelled(self.start()).await.transpose()?;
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
        if engine.snapshot().catalog(&caller).tools.is_empty() {
            tracing::warn!("no rule gives this caller a tool; is a role missing?");
        }
        Ok(self.during(stop, serve_stdio(engine.clone(), caller, pipes, stop)).await??)
    }
}

#[cfg(feature = "http")]
impl Host {
    pub fn server(&self) -> &Server {
        &self.server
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
