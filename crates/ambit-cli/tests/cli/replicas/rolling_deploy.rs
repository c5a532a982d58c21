//! Replicas that have read different files.

use std::{thread, time::Duration};

use serde_json::json;

use super::Fleet;
use crate::support::{BACKEND, OWNER, Person, RENAME, REVIEWER, SPENT, Server, text};

/// Long enough for a worker to have been handed a job several times.
const SEVERAL_JOBS: Duration = Duration::from_millis(1200);

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_worker_with_the_old_file_leaves_runs_that_need_the_new_one_and_takes_them_after_its_reload() {
    const NEW_KEY: &str = "newer-0123456789abcdefghijklmnopqrstuvwxyz";
    let fleet = Fleet::new("");
    fleet.project.edit("'operator']", "'operator', 'analyst']");
    let [front, worker] = ["serve --no-worker", "worker"].map(|line| fleet.start(line));
    fleet.project.append(&format!(
        "[[auth.keys]]\nkey = '{NEW_KEY}'\nuser = 'owner'\ntenant = '1'\nroles = ['writer']
        [[rules]]\neffect = 'allow'\nroles = ['analyst']
        [agents.second]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']"
    ));
    front.reloads();
    let start = |agent: &str| front.post("/runs", &json!({ "agent": agent, "goal": "Go." }).to_string());
    let requests = [
        start("assistant").bearer_auth(NEW_KEY),
        Person { roles: "analyst", ..OWNER }.signs(start("assistant")),
        OWNER.signs(start("second")),
    ];
    let runs = requests.map(|request| {
        let run: serde_json::Value = request.send().unwrap().text().unwrap().parse().unwrap();
        format!("/runs/{}", text(&run["runId"]))
    });
    thread::sleep(SEVERAL_JOBS);
    assert_eq!(runs.each_ref().map(|run| front.run(run)["status"].take()), ["running"; 3]);

    worker.reloads();
    runs.iter().for_each(|_| fleet.answer("Done."));
    assert_eq!(runs.map(|run| front.rested(&run)["output"].take()), ["Done."; 3]);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_write_that_only_the_new_file_permits_can_be_approved_on_a_replica_with_the_old_one() {
    let fleet = Fleet::new("");
    let deny = "[[rules]]\neffect = 'deny'\ntools = ['data_update']";
    fleet.project.append(deny);
    let [old, new] = ["serve"; 2].map(|line| fleet.start(line));
    fleet.project.edit(deny, "");
    new.reloads();
    let proposed = OWNER.sends(new.post("/tools/data_update", RENAME)).1;
    let approved = approve(&old, &proposed);
    assert_eq!(approved["status"], "completed", "{approved}");
    assert_eq!(fleet.project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "Renamed");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_run_moves_between_files_that_differ_in_wording_and_a_removed_key_still_binds_at_once() {
    let fleet = Fleet::new("");
    let mut first = fleet.start("serve");
    let run = first.begin(OWNER);
    fleet.propose("data_aggregate", SPENT);
    let _unanswered = fleet.model.asked();
    fleet.project.edit("instructions = 'Help.'", "instructions = 'Help, briefly.'");
    let second = fleet.start("serve");
    first.stop(rustix::process::Signal::TERM);
    fleet.answer("Done.");
    assert_eq!(second.rested(&run)["output"], "Done.");

    let proposed = OWNER.sends(second.post("/tools/data_update", RENAME)).1;
    let rotated = BACKEND.replace("backend", "rotated");
    fleet.project.edit(BACKEND, &rotated);
    second.reloads();
    let approve = |server: &Server| {
        let request = server
            .post(&format!("/approvals/{}/approve", text(&proposed["approval"]["id"])), "")
            .bearer_auth(&rotated);
        request
            .header("ambit-tenant", "1")
            .header("ambit-user", "reviewer")
            .header("ambit-roles", "approver")
            .send()
            .unwrap()
    };
    assert!(approve(&second).text().unwrap().contains("key_revoked"));
}

fn approve(server: &Server, call: &serde_json::Value) -> serde_json::Value {
    REVIEWER.sends(server.post(&format!("/approvals/{}/approve", text(&call["approval"]["id"])), "")).1
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_replica_that_has_reloaded_a_deny_rule_refuses_what_an_old_one_proposed_since() {
    let fleet = Fleet::new("");
    let [old, new] = ["serve"; 2].map(|line| fleet.start(line));
    fleet.project.append("[[rules]]\neffect = 'deny'\ntools = ['data_update']");
    new.reloads();
    let proposed = OWNER.sends(old.post("/tools/data_update", RENAME)).1;
    assert_eq!(approve(&new, &proposed)["error"]["reason"], "policy_denied");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn restarting_or_reloading_an_old_file_does_not_make_it_the_newer_one() {
    let fleet = Fleet::new("");
    let permissive = fleet.project.read("ambit.toml");
    fleet
        .project
        .put("old.toml", format!("{permissive}\n[[rules]]\neffect = 'deny'\ntools = ['data_update']"));
    drop(fleet.start("serve --config old.toml"));
    let new = fleet.start("serve");
    let proposed = OWNER.sends(new.post("/tools/data_update", RENAME)).1;
    let old = fleet.start("serve --config old.toml");
    old.reloads();
    assert_eq!(approve(&old, &proposed)["status"], "completed");
}
