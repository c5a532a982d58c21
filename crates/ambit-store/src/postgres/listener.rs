//! The journal's channel. A notification without text says that a job is due, and any other is a signal.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::link::{ANSWER_TIME, Server};

const UNREAD_SIGNALS: usize = 1024;
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Listener {
    pub(super) due: watch::Sender<()>,
    pub(super) signals: broadcast::Sender<Arc<str>>,
    _task: AbortOnDropHandle<()>,
}

impl Listener {
    pub(super) fn start(server: Arc<Server>) -> Self {
        let (due, signals) = (watch::Sender::new(()), broadcast::Sender::new(UNREAD_SIGNALS));
        let told = (due.clone(), signals.clone());
        let hear = move |text: &str| match text {
            "" => told.0.send_replace(()),
            signal => _ = told.1.send(signal.into()),
        };
        let listening = async move {
            let listen = server.schema.fill("LISTEN @journal");
            loop {
                // Listening again changes nothing, and shows whether the connection still stands.
                if let Ok(connection) = server.connector.connect_hearing(hear.clone()).await {
                    while let Ok(Ok(())) = timeout(ANSWER_TIME, connection.batch_execute(&listen)).await {
                        sleep(CHECK_EVERY).await;
                    }
                }
                sleep(CHECK_EVERY).await;
            }
        };
        Self { due, signals, _task: AbortOnDropHandle::new(tokio::spawn(listening)) }
    }
}
