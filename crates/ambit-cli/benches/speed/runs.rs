//! Durable runs with one tool call and a scripted model, against DBOS and LangGraph.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    num::NonZero,
    process::Child,
    thread,
    time::Duration,
};

use ambit_test_support::cluster::Cluster;

use crate::{
    client::{Until, load},
    figures::{ROUND, ROUNDS, Target, in_turn},
    process::{Server, peers},
    shop::{Shop, run_to_its_end},
};

const CONNECTIONS: usize = 32;
const THREADS: [usize; 3] = [1, 4, 16];

pub(crate) fn compare() -> bool {
    let shop = Shop::new().with_script(1);
    fs::write(shop.path("runs.py"), include_str!("peers/runs.py")).unwrap();
    let mut peers =
        ["dbos sqlite:///dbos.db", "langgraph langgraph.db"].map(|peer| Peer::at_its_best(&shop, peer));
    let server = shop.start("serve");
    let [[own, dbos, langgraph]] = in_turn(ROUNDS, |side| {
        [if side == 0 { runs_a_second(&server) } else { peers[side - 1].runs_a_second(ROUND) }]
    });
    drop((server, peers));

    let cluster = Cluster::start(|_| String::new());
    let [journal, system] = [(); 2].map(|()| cluster.url(&cluster.database("")));
    shop.configure(&format!("[store]\nurl = '{journal}'"));
    let mut peer = Peer::at_its_best(&shop, &format!("dbos {}", system.replace("postgres:", "postgresql:")));
    let server = shop.start("serve");
    let [on_postgres] =
        in_turn(ROUNDS, |side| [if side == 0 { runs_a_second(&server) } else { peer.runs_a_second(ROUND) }]);

    println!();
    Target::print_heading("The peer");
    let met = [
        Target::AtLeast(30.0).report("Runs a second on SQLite, against DBOS", 0, [&own, &dbos]),
        Target::AtLeast(30.0).report("The same, against LangGraph", 0, [&own, &langgraph]),
        Target::AtLeast(10.0).report("On PostgreSQL, against DBOS", 0, on_postgres.each_ref()),
    ];
    !met.contains(&false)
}

fn runs_a_second(server: &Server) -> f64 {
    load(server.port, CONNECTIONS, Until::Time(ROUND), run_to_its_end).a_second
}

struct Peer {
    children: Vec<Child>,
    processes: usize,
    threads: usize,
}

impl Peer {
    /// With one process or one for each core, and so many threads in each, whichever is fastest.
    fn at_its_best(shop: &Shop, arguments: &str) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let mut peer = Self { children: Vec::new(), processes: 0, threads: 1 };
        // One at a time, so that the first makes the tables.
        for _ in 0..cores {
            peer.children.push(
                shop.command(peers().join("bin/python"), &format!("runs.py {arguments}")).spawn().unwrap(),
            );
            peer.processes += 1;
            peer.runs_a_second(ROUND / 8);
        }
        let choices =
            [1, cores].into_iter().flat_map(|processes| THREADS.map(|threads| (processes, threads)));
        let tried = choices.map(|choice| {
            (peer.processes, peer.threads) = choice;
            (peer.runs_a_second(ROUND / 2), choice)
        });
        (peer.processes, peer.threads) = tried.max_by(|one, other| one.0.total_cmp(&other.0)).unwrap().1;
        println!(
            "`{arguments}` is fastest with {} × {} processes and threads.",
            peer.processes, peer.threads
        );
        peer
    }

    fn runs_a_second(&mut self, time: Duration) -> f64 {
        let children = &mut self.children[..self.processes];
        for child in &mut *children {
            writeln!(child.stdin.as_mut().unwrap(), "{} {}", self.threads, time.as_secs_f64()).unwrap();
        }
        let said =
            children.iter_mut().map(|child| BufReader::new(child.stdout.as_mut()?).lines().next()?.ok());
        said.map(|line| line.expect("the peer has failed").parse::<f64>().unwrap()).sum()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.children.iter_mut().for_each(|child| _ = child.kill().and_then(|()| child.wait()));
    }
}
