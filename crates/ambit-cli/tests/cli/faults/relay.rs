//! Stops a write's `COMMIT` on its way to the database's server.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
};

/// A connection that has been stopped at a write's `COMMIT`. Dropping this cuts it.
pub(super) struct Held([TcpStream; 2]);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.iter().for_each(|side| _ = side.shutdown(Shutdown::Both));
    }
}

/// Whether the next `COMMIT` still reaches the server, and who is told of it.
pub(super) type Trap = Arc<Mutex<Option<(bool, mpsc::Sender<Held>)>>>;

/// Stands between Ambit and the server. Returns its port.
pub(super) fn relay(server: u16, trap: Trap) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (trap, Ok(server)) = (trap.clone(), TcpStream::connect(("127.0.0.1", server))) else {
                continue;
            };
            thread::spawn(move || pass_on([client, server], &trap));
        }
    });
    port
}

fn pass_on(sides: [TcpStream; 2], trap: &Trap) {
    sides.iter().for_each(|side| side.set_nodelay(true).unwrap());
    let copy = || Held(sides.each_ref().map(|side| side.try_clone().unwrap()));
    let (replies, requests, is_mute) = (copy(), copy(), Arc::new(AtomicBool::new(false)));
    let muted = is_mute.clone();
    thread::spawn(move || {
        let (mut bytes, [mut client, mut server]) = ([0; 8192], replies.0.each_ref());
        while let Ok(count @ 1..) = server.read(&mut bytes)
            && (muted.load(SeqCst) || client.write_all(&bytes[..count]).is_ok())
        {}
    });
    let (mut bytes, mut is_write, [mut client, mut server]) = ([0; 8192], false, sides.each_ref());
    while let Ok(count @ 1..) = client.read(&mut bytes) {
        let text = String::from_utf8_lossy(&bytes[..count]);
        is_write |= ["pg_current_xact_id", "SERIALIZABLE, READ WRITE"].iter().any(|sign| text.contains(sign));
        if text.contains("COMMIT")
            && std::mem::take(&mut is_write)
            && let Some((reaches, told)) = trap.lock().unwrap().take()
        {
            is_mute.store(true, SeqCst);
            server.write_all(&bytes[..if reaches { count } else { 0 }]).unwrap();
            return told.send(requests).unwrap();
        }
        if server.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
}
