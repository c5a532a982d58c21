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

use super::{PRESENT, Proposed, RESENT, SPARE_ROW, Shape, Trial, UNKNOWN, writes};
use crate::support::{Cluster, Project, eventually};

/// A connection that has been stopped at a write's `COMMIT`. Dropping this cuts it.
struct Held([TcpStream; 2]);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.iter().for_each(|side| _ = side.shutdown(Shutdown::Both));
    }
}

/// Whether the next `COMMIT` still reaches the server, and who is told of it.
type Trap = Arc<Mutex<Option<(bool, mpsc::Sender<Held>)>>>;

/// Stands between Ambit and the server. Returns its port.
fn relay(server: u16, trap: Trap) -> u16 {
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
        is_write |= text.contains("pg_current_xact_id");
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

fn at_the_commit<'a>(
    trial: &mut Trial<'a>,
    write: &Proposed,
    trap: &Trap,
    reaches: bool,
    fault: impl FnOnce(&mut Trial<'a>, Held),
) -> bool {
    let (told, held) = mpsc::channel();
    *trap.lock().unwrap() = Some((reaches, told));
    trial.approve(write, |trial| {
        let held = eventually(|| held.try_recv().ok());
        eventually(|| (trial.rows(write) == u32::from(reaches)).then_some(()));
        fault(trial, held);
    })
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn no_approved_write_is_lost_or_doubled() {
    write_under_faults(Shape::Single);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn no_approved_change_set_is_lost_doubled_or_partial() {
    write_under_faults(Shape::ChangeSet);
}

fn write_under_faults(shape: Shape) {
    const CUT: [&str; 2] = ["cut before the commit", "cut after the commit"];
    const KILLED: [&str; 2] = ["killed before the commit", "killed after the commit"];
    const CRASH: [&str; 2] = ["crash before the commit", "crash after the commit"];
    let cluster = Cluster::start(|_| String::new());
    for receipts in [true, false] {
        let (name, trap) = (
            cluster.database(&format!(
                "CREATE TABLE entries (id serial PRIMARY KEY, account_id int, n int); {SPARE_ROW}"
            )),
            Trap::default(),
        );
        let url = cluster
            .url(&name)
            .replace(&cluster.port.to_string(), &relay(cluster.port, trap.clone()).to_string());
        let count = |_: &Project, condition: &str| {
            cluster
                .psql(&name, &format!("SELECT count(*) FROM entries WHERE {condition}"))
                .unwrap()
                .parse()
                .unwrap()
        };
        let mut trial = Trial::new(Project::bare(), &url, shape, receipts, Box::new(count));
        for (round, (side, reaches)) in
            (0..writes() / 10).flat_map(|round| [(round, (0, false)), (round, (1, true))])
        {
            trial.write("no fault", Trial::undisturbed);
            trial.write(CUT[side], |trial, write| {
                at_the_commit(trial, write, &trap, reaches, |_, held| drop(held))
            });
            trial
                .write(KILLED[side], |trial, write| at_the_commit(trial, write, &trap, reaches, Trial::kill));
            trial.write("killed at random", Trial::killed_at_random);
            match round {
                0 => trial.write(CRASH[side], |trial, write| {
                    at_the_commit(trial, write, &trap, reaches, |_, _held| cluster.crash())
                }),
                _ => trial.write("killed at random", Trial::killed_at_random),
            }
        }
        let counts = trial.finish(&format!("PostgreSQL, receipts: {receipts}"));
        for proven in [(CUT[0], RESENT), (CUT[1], "acknowledged"), (KILLED[0], RESENT), (KILLED[1], PRESENT)]
        {
            assert_eq!(counts[&proven], writes() / 10);
        }
        let unknown =
            Vec::from_iter(counts.keys().filter(|(_, ending)| *ending == UNKNOWN).map(|(fault, _)| *fault));
        assert_eq!(unknown, if receipts { Vec::new() } else { vec![CRASH[1], CRASH[0]] });
    }
}
