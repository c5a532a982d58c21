use std::{fs, thread, time::Duration};

use rustix::process::Signal;

use super::{Fleet, finish};
use crate::support::{Cluster, NEIGHBOUR, OWNER, Project, RENAME, REVIEWER, Ran, SPENT, eventually};

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn runs_wait_for_a_worker_in_a_bounded_queue_and_no_tenant_takes_every_slot() {
    let fleet = Fleet::new("[server]\nmax_concurrent_runs = 4\nmax_queued_runs = 12");
    let front = fleet.start("serve --no-worker");
    let runs = [(); 6].map(|()| front.begin(OWNER));
    assert_eq!(
        OWNER.sends(front.post("/runs", r#"{"agent":"assistant","goal":"Go."}"#)).1["error"]["reason"],
        "queue_full"
    );
    assert_eq!(OWNER.sends(front.post("/tools/data_aggregate", SPENT)).0, 200);
    assert!(
        front.metric("queue_depth") == 6.0
            && front.metric("queue_age_seconds") > 0.0
            && front.health() == "degraded"
    );
    assert_eq!(fleet.ask("SELECT count(*) FROM ambit_jobs.jobs"), "6");

    let worker = fleet.start("worker");
    let held = [(); 2].map(|()| fleet.model.asked().1);
    front.begin(NEIGHBOUR);
    let neighbours = fleet.model.asked().1;
    assert_eq!([worker.metric("runs_running"), front.metric("queue_depth")], [3.0, 4.0]);
    assert_eq!(OWNER.sends(worker.get("/tools")).0, 404);

    held.into_iter().chain([neighbours]).for_each(|reply| finish(reply, "Done."));
    (0..4).for_each(|_| fleet.answer("Done."));
    assert!(runs.iter().all(|run| front.rested(run)["status"] == "completed"));
    eventually(|| (front.health() == "ready").then_some(()));

    let waiting = front.post("/runs", r#"{"agent":"assistant","goal":"Go."}"#).header("prefer", "wait=20");
    let waiting = thread::spawn(|| OWNER.sends(waiting).1);
    fleet.answer("From afar.");
    assert_eq!(waiting.join().unwrap()["output"], "From afar.");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_run_is_left_for_a_while_to_a_replica_that_has_its_definition() {
    let fleet = Fleet::new("handover_s = 6");
    fs::write(
        fleet.project.path("new.toml"),
        fleet.project.read("ambit.toml").replace("model = 'm'", "model = 'newer'"),
    )
    .unwrap();
    let [front, _new] = ["serve --no-worker", "worker --config new.toml"].map(|line| fleet.start(line));
    let run = front.begin(OWNER);
    thread::sleep(Duration::from_secs(1));
    let mut old = fleet.start("worker");
    fleet.answer("Done.");
    assert_eq!(front.rested(&run)["output"], "Done.");

    assert_eq!(old.stop(Signal::TERM), Some(0));
    assert_eq!(front.rested(&front.begin(OWNER))["error"]["reason"], "registration_changed");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_replica_without_the_host_key_refuses_to_start() {
    let fleet = Fleet::new("");
    assert!(fleet.project.run("check").done().stdout.contains("which the first call creates"));
    assert_eq!(fleet.ask("SELECT to_regnamespace('ambit')"), "");
    fleet.project.call().done();
    for line in ["serve", "worker"] {
        Ran::of(
            fleet.project.command(line).env("AMBIT_KEY", "another-0123456789abcdefghijklmnopqrstuvwxyz"),
            b"",
        )
        .fails(1, "another host key");
    }
    fs::remove_file(fleet.project.path(".ambit/key")).unwrap();
    fleet.project.run("serve").fails(1, "set AMBIT_KEY");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_replica_that_lacks_the_newest_host_key_repeats_no_write() {
    let [old, new] = ["old", "new"].map(|age| format!("{age}-0123456789abcdefghijklmnopqrstuvwxyz"));
    let fleet = Fleet::new("");
    let start = |keys: &str| fleet.spawn(fleet.project.command("serve").env("AMBIT_KEY", keys));
    let [behind, ahead] = [start(&old), start(&format!("{new},{old}"))];
    for replica in [&ahead, &behind] {
        OWNER.sends(replica.post("/tools/data_update", RENAME).header("idempotency-key", "k"));
    }
    assert_eq!(REVIEWER.sends(ahead.get("/approvals")).1["approvals"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_journal_beside_the_apps_tables_is_never_offered_as_data() {
    let (project, cluster) = (Project::bare(), Cluster::shared());
    let url = cluster.url(&cluster.database("CREATE TABLE notes (id int PRIMARY KEY)"));
    project.run(&format!("init {url} --no-tenant")).done();
    project.append(&format!("[store]\nurl = '{url}'"));
    project.run(r#"call data_query {"entity":"notes"} --role reader"#).done();
    project.run(&format!("init {url} --no-tenant --force")).done();
    assert!(
        !project.read("ambit.toml").contains("payloads") && !project.read("ambit.toml").contains("_jobs")
    );
}

#[test]
fn servers_and_workers_run_apart_only_on_postgres_and_no_error_shows_its_password() {
    let project = Project::new();
    for line in ["worker", "serve --no-worker"] {
        project.run(line).fails(2, "only on a journal in PostgreSQL");
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    project.append(&format!("[store]\nurl = 'postgres://ambit:hunter2@{closed}/journal'"));
    let refused = project.run("worker");
    refused.fails(1, "cannot use the journal postgres://ambit@");
    assert!(!refused.stderr.contains("hunter2"));
    project.append("schema = 'a\"b'");
    project.run("worker").fails(2, "small letters");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn an_idle_worker_leaves_the_database_in_peace() {
    let fleet = Fleet::new("");
    let _worker = fleet.start("worker");
    let statements = || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        fleet
            .ask("SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()")
            .parse::<u64>()
            .unwrap()
    };
    let [before, after] = [statements(), statements()];
    assert!((1..100).contains(&(after - before)), "{before} to {after}");
}
