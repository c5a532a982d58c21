use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use super::{Fleet, finish};
use crate::support::{Mock, OWNER, REVIEWER, SPENT, Server, eventually, json_reply, text};

/// A fleet with the write `shop_ping`, each of whose requests is answered when the test says so.
fn with_slow_api(operation: &str) -> (Fleet, Mock, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let released = Arc::new(Mutex::new(released));
    let api = Mock::start(move |_, _| {
        released.lock().recv().map(|()| json_reply(200, &json!({}))).unwrap_or_default()
    });
    let fleet = Fleet::new(&format!(
        "[http.shop]
        url = '{}'
        allow_private = true
        shared = true
        timeout_ms = 60000
        operations.ping = {{ method = 'POST', path = '/ping', description = 'Pings.' {operation} }}
        [[rules]]
        effect = 'approve'
        tools = ['shop_ping']
        approvers = ['approver']",
        api.url
    ));
    fleet.project.edit("tools = ['data_*']", "tools = ['shop_ping']");
    (fleet, api, release)
}

/// Returns the path of a run whose approved write is on its way from this server.
fn send_write(fleet: &Fleet, server: &Server, api: &Mock) -> String {
    let run = server.begin(OWNER);
    fleet.propose("shop_ping", "{}");
    REVIEWER.sends(
        server.post(&format!("/approvals/{}/approve", text(&server.rested(&run)["approvals"][0]["id"])), ""),
    );
    eventually(|| api.peek().pop());
    run
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_drained_replica_hands_over_at_once_and_a_dead_one_within_15_seconds() {
    let fleet = Fleet::new("");
    let [mut first, mut second] = ["serve"; 2].map(|line| fleet.start(line));
    let (run, _unanswered) = (first.begin(OWNER), fleet.model.asked());
    let drained = Instant::now();
    assert_eq!(first.stop(Signal::TERM), Some(0));
    let _unanswered = fleet.model.asked();
    assert!(drained.elapsed() < Duration::from_secs(4));

    let third = fleet.start("serve");
    second.stop(Signal::KILL);
    // This waits 15 seconds at most.
    fleet.answer("Done.");
    assert_eq!(third.rested(&run)["output"], "Done.");
    fleet.project.run("audit verify").done();
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_slow_write_outlasts_a_lease_and_a_short_outage_and_happens_once() {
    let (fleet, api, release) = with_slow_api("");
    let [driver, other] = ["serve"; 2].map(|line| fleet.start(line));
    let run = send_write(&fleet, &driver, &api);
    fleet.network.cut(false);
    thread::sleep(Duration::from_secs(10));
    fleet.network.cut(true);
    thread::sleep(Duration::from_secs(11));
    release.send(()).unwrap();
    fleet.answer("Done.");
    let run = other.rested(&run);
    assert_eq!((text(&run["status"]), api.peek().len()), ("completed", 1));
    assert!(!run["eventTypes"].to_string().contains("WriteReconciled"));
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_paused_replica_loses_its_run_and_its_write_is_sent_again_only_under_a_key() {
    for (operation, status, requests) in
        [("", "needs_reconciliation", 1), (", idempotency_header = 'Idempotency-Key'", "completed", 2)]
    {
        let (fleet, api, release) = with_slow_api(operation);
        let [paused, other] = ["serve"; 2].map(|line| fleet.start(line));
        let run = send_write(&fleet, &paused, &api);
        paused.pause();
        [(); 2].into_iter().try_for_each(|()| release.send(())).unwrap();
        fleet.let_leases_lapse();
        (1..requests).for_each(|_| fleet.answer("Done."));
        let taken_over = other.rested(&run);

        paused.signal(Signal::CONT);
        paused.logged("message", "a run's step was not recorded");
        assert_eq!((text(&taken_over["status"]), &other.run(&run)), (status, &taken_over));
        let keys = Vec::from_iter(
            api.peek().iter().map(|request| request.header("idempotency-key").map(String::from)),
        );
        assert_eq!(keys, vec![keys[0].clone(); requests]);
    }
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_run_whose_worker_dies_again_and_again_is_failed() {
    let fleet = Fleet::new("");
    let front = fleet.start("serve --no-worker");
    let run = front.begin(OWNER);
    for _ in 0..8 {
        let (mut worker, _unanswered) = (fleet.start("worker"), fleet.model.asked());
        worker.stop(Signal::KILL);
        fleet.let_leases_lapse();
    }
    let _worker = fleet.start("worker");
    assert_eq!(front.rested(&run)["error"]["reason"], "always_interrupted");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn while_the_journal_is_down_nothing_leaves_and_afterwards_nothing_is_lost() {
    let (fleet, api, release) = with_slow_api("");
    let server = fleet.start("serve");
    let (run, reply) = (server.begin(OWNER), fleet.model.asked().1);
    let [sent, unsent] = [(); 2].map(|()| OWNER.sends(server.post("/tools/shop_ping", "{}")).1);
    let approve = |call: &serde_json::Value| {
        REVIEWER.sends(server.post(&format!("/approvals/{}/approve", text(&call["approval"]["id"])), "")).1
    };

    let answered = thread::scope(|scope| {
        let approving = scope.spawn(|| approve(&sent));
        eventually(|| api.peek().pop());
        fleet.network.cut(false);
        release.send(()).unwrap();
        approving.join().unwrap()
    });
    assert_eq!(answered["error"]["reason"], "outcome_unknown");
    finish(reply, "Lost.");
    let asked = Instant::now();
    for refused in
        [approve(&unsent), OWNER.sends(server.post("/tools/data_aggregate", SPENT)).1, server.run(&run)]
    {
        assert!(
            refused["error"]["code"] == "not_ready" && refused.as_object().unwrap().len() == 1,
            "{refused}"
        );
    }
    assert!(asked.elapsed() < Duration::from_secs(2) && api.peek().len() == 1);
    eventually(|| (server.health() == "not_ready").then_some(()));

    fleet.network.cut(true);
    fleet.answer("Done.");
    assert_eq!(server.rested(&run)["output"], "Done.");
    assert_eq!(server.rested(&format!("/runs/{}", text(&sent["runId"])))["status"], "needs_reconciliation");
    eventually(|| (server.health() == "ready").then_some(()));
}

#[test]
#[ignore = "needs PostgreSQL and faketime, which scripts/test installs"]
fn a_replica_whose_clock_is_days_ahead_expires_nothing_early() {
    let (fleet, api, release) = with_slow_api("");
    let preload = fleet.project.run_outsider("faketime", &["-f", "+0", "printenv", "LD_PRELOAD"]).stdout;
    let skew = [("LD_PRELOAD", preload.trim()), ("FAKETIME", "+3d"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
    let (right, ahead) = (fleet.start("serve"), fleet.spawn(fleet.project.command("serve").envs(skew)));
    let time = |server: &Server| {
        text(&server.logged("message", "listening")["time"]).parse::<jiff::Timestamp>().unwrap()
    };
    assert!(time(&ahead).duration_since(time(&right)).as_hours() > 48);

    let proposed = OWNER.sends(right.post("/tools/shop_ping", "{}")).1;
    release.send(()).unwrap();
    let approved =
        REVIEWER.sends(ahead.post(&format!("/approvals/{}/approve", text(&proposed["approval"]["id"])), ""));
    assert_eq!((approved.0, api.peek().len()), (200, 1));
}
