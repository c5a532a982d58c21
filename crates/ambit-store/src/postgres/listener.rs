//! Listens on the journal's notification channel. An empty notification means that a job is due, and any other is a
//! signal.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{broadcast, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::client::{STATEMENT_TIMEOUT, Server};

const UNREAD_SIGNALS: usize = 1024;
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Listener {
    pub(super) due: watch::Sender<()>,
    pub(super) signals: broadcast::Sender<Arc<str>>,
    _task: AbortOnDropHandle<()>,
}

impl Listener {
    pub(super) fn start(server: Arc<Server>) -> Self {
        let due = watch::Sender::new(());
        let signals = broadcast::Sender::new(UNREAD_SIGNALS);
        let senders = (due.clone(), signals.clone());
        let dispatch = move |text: &str| match text {
            "" => senders.0.send_replace(()),
            signal => _ = senders.1.send(signal.into()),
        };
        let listening = async move {
            let listen = server.schema.fill("LISTEN @journal");
            loop {
                // Repeating `LISTEN` is harmless, and checks that the connection is still alive.
                if let Ok(connection) = server.connector.connect_with_notifications(dispatch.clone()).await {
                    while let Ok(Ok(())) = timeout(STATEMENT_TIMEOUT, connection.batch_execute(&listen)).await
                    {
                        sleep(CHECK_EVERY).await;
                    }
                }
                sleep(CHECK_EVERY).await;
            }
        };
        Self { due, signals, _task: AbortOnDropHandle::new(tokio::spawn(listening)) }
    }
}
