//! Faults between Ambit and a database's server, and in that server.

use std::sync::mpsc;

use ambit_test_support::mysql::{Flavor, MySqlServer};

use super::{
    PRESENT, Proposed, RESENT, SPARE_ROW, Shape, Trial, UNKNOWN,
    relay::{Held, Trap, relay},
    writes,
};
use crate::support::{Cluster, Project, eventually};

enum DatabaseServer {
    Postgres(Cluster),
    MySql(MySqlServer),
}

impl DatabaseServer {
    fn postgres() -> Self {
        Self::Postgres(Cluster::start(|_| String::new()))
    }

    fn mysql(flavor: Flavor) -> Self {
        Self::MySql(MySqlServer::start(flavor, |_| String::new()))
    }

    /// Returns its name, and a URL that leads through the trap.
    fn database(&self, sql: &str, trap: &Trap) -> (String, String) {
        let (name, port, url) = match self {
            Self::Postgres(server) => (server.database(sql), server.port, server.url("")),
            Self::MySql(server) => (server.database(sql), server.port, server.url("")),
        };
        let url = url.replace(&port.to_string(), &relay(port, trap.clone()).to_string()) + &name;
        // The relay must be able to read the statements.
        (name, url + "?sslmode=disable")
    }

    fn select(&self, database: &str, sql: &str) -> u32 {
        let found = match self {
            Self::Postgres(server) => server.psql(database, sql),
            Self::MySql(server) => server.run(database, sql),
        };
        found.unwrap().parse().unwrap()
    }

    fn crash(&self) {
        match self {
            Self::Postgres(server) => server.crash(),
            Self::MySql(server) => server.crash(),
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
fn no_approved_write_is_lost_or_doubled_on_postgresql() {
    write_under_faults(&DatabaseServer::postgres(), Shape::Single);
}

#[test]
#[ignore = "needs MariaDB, which scripts/test installs"]
fn no_approved_write_is_lost_or_doubled_on_mariadb() {
    write_under_faults(&DatabaseServer::mysql(Flavor::MariaDb), Shape::Single);
}

#[test]
#[ignore = "needs MySQL, which scripts/test installs"]
fn no_approved_write_is_lost_or_doubled_on_mysql_8() {
    write_under_faults(&DatabaseServer::mysql(Flavor::MySql), Shape::Single);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn no_approved_change_set_is_lost_doubled_or_partial_on_postgresql() {
    write_under_faults(&DatabaseServer::postgres(), Shape::ChangeSet);
}

#[test]
#[ignore = "needs MariaDB, which scripts/test installs"]
fn no_approved_change_set_is_lost_doubled_or_partial_on_mariadb() {
    write_under_faults(&DatabaseServer::mysql(Flavor::MariaDb), Shape::ChangeSet);
}

#[test]
#[ignore = "needs MySQL, which scripts/test installs"]
fn no_approved_change_set_is_lost_doubled_or_partial_on_mysql_8() {
    write_under_faults(&DatabaseServer::mysql(Flavor::MySql), Shape::ChangeSet);
}

fn write_under_faults(server: &DatabaseServer, shape: Shape) {
    const CUT: [&str; 2] = ["cut before the commit", "cut after the commit"];
    const KILLED: [&str; 2] = ["killed before the commit", "killed after the commit"];
    const CRASH: [&str; 2] = ["crash before the commit", "crash after the commit"];
    for receipts in [true, false] {
        let trap = Trap::default();
        let table =
            format!("CREATE TABLE entries (id serial PRIMARY KEY, account_id int, n int); {SPARE_ROW}");
        let (name, url) = server.database(&table, &trap);
        let count = |_: &Project, condition: &str| {
            server.select(&name, &format!("SELECT count(*) FROM entries WHERE {condition}"))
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
                    at_the_commit(trial, write, &trap, reaches, |_, _held| server.crash())
                }),
                _ => trial.write("killed at random", Trial::killed_at_random),
            }
        }
        let counts = trial.finish(&format!("{url}, receipts: {receipts}"));
        // MySQL cannot be asked about a past transaction.
        if !receipts && matches!(server, DatabaseServer::MySql(_)) {
            assert!(CUT.into_iter().chain(KILLED).all(|fault| counts[&(fault, UNKNOWN)] == writes() / 10));
            continue;
        }
        for proven in [(CUT[0], RESENT), (CUT[1], "acknowledged"), (KILLED[0], RESENT), (KILLED[1], PRESENT)]
        {
            assert_eq!(counts[&proven], writes() / 10);
        }
        let unknown =
            Vec::from_iter(counts.keys().filter(|(_, ending)| *ending == UNKNOWN).map(|(fault, _)| *fault));
        assert_eq!(unknown, if receipts { Vec::new() } else { vec![CRASH[1], CRASH[0]] });
    }
}
