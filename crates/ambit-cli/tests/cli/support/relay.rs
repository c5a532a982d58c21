//! Stands before a server on loopback, and fails as a network does.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;

pub(crate) struct Relay {
    pub(crate) port: u16,
    /// `None` while it is down.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub(crate) fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { port: listener.local_addr().unwrap().port(), open: Arc::new(Some(Vec::new()).into()) };
        let open = relay.open.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (Some(open), Ok(server)) = (&mut *open.lock(), TcpStream::connect(("127.0.0.1", server)))
                else {
                    continue;
                };
                for sides in [[&client, &server], [&server, &client]] {
                    let [mut from, mut to] = sides.map(|side| side.try_clone().unwrap());
                    thread::spawn(move || {
                        (to.set_nodelay(true), io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
                open.push(client);
            }
        });
        relay
    }

    /// Cuts every connection, and from then on takes new ones or not.
    pub(crate) fn cut(&self, stays_up: bool) {
        let cut = std::mem::replace(&mut *self.open.lock(), stays_up.then(Vec::new));
        cut.into_iter().flatten().for_each(|client| _ = client.shutdown(Shutdown::Both));
    }
}
