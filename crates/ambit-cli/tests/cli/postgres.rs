use std::{thread, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    APPROVER, Cluster, OWNER, Project, READER, RENAME, REVIEWER, Ran, SPENT, WRITER, eventually, read_page,
    samples, text,
};

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn the_manuals_role_is_enough_and_its_password_is_never_written() {
    let grants = samples(&read_page("docs/guides/connect-a-database.md"), "sql")
        .into_iter()
        .find(|sql| sql.contains("CREATE ROLE"))
        .unwrap();
    let sample = include_str!("../../src/commands/demo/sample.sql")
        .replace("id INTEGER PRIMARY KEY", "id serial PRIMARY KEY");
    let cluster = Cluster::shared();
    let name = cluster.database(&(sample + &grants.replace("ambit", "guarded").replace('…', "hunter2")));
    let (project, url) = (Project::bare(), cluster.url(&name).replace("postgres@", "guarded:hunter2@"));
    let init = |url: &str| {
        project.run(&format!("init {url} --tenant accounts.id --shared products --writable invoices"))
    };
    let wrong = init(&url.replace("hunter2", "hunter3"));
    wrong.fails(2, "password authentication failed");
    let made = init(&url).done();
    assert!(made.stdout.contains("PGPASSWORD") && !made.stdout.contains("payroll"));
    assert!(![wrong.stderr, made.stdout, project.read("ambit.toml")].concat().contains("hunter"));

    project.run("check").fails(2, "password missing");
    let run = |line: &str| Ran::of(project.command(line).env("PGPASSWORD", "hunter2"), b"");
    assert_eq!(
        run(&format!("call data_aggregate {SPENT} {READER} --json")).done().json()["result"]["rows"][0]["spent"],
        "48.10"
    );
    let change = r#"{"entity":"invoices","key":{"id":1},"values":{"issued_on":"2026-03-02"}}"#;
    let pending = run(&format!("call data_update {change} --tenant 1 --role writer --json")).json();
    run(&format!(
        "approvals approve {} --tenant 1 --user second --role approver",
        pending["approval"]["id"].as_str().unwrap()
    ))
    .done();
    assert_eq!(cluster.psql(&name, "SELECT id FROM invoices WHERE issued_on = '2026-03-02'").unwrap(), "1");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn ctrl_c_strands_no_write_that_is_approved_and_not_yet_sent() {
    let (project, cluster) = (Project::bare(), Cluster::shared());
    let name = cluster.database(
        "CREATE TABLE accounts (id int PRIMARY KEY, name text); INSERT INTO accounts VALUES (1, 'Old')",
    );
    project.run(&format!("init {} --tenant accounts.id --writable accounts", cluster.url(&name))).done();
    let call = format!("{{ calls = [{{ tool = 'data_update', arguments = '{RENAME}' }}] }}");
    let project = project.with_script(&format!("{call}, {{ text = 'Done.' }}"));
    let pending = project.run(&format!("run assistant Rename {WRITER} --json")).json();
    let run = || project.run(&format!("runs show {} --json", text(&pending["runId"]))).json();
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    thread::scope(|scope| {
        scope.spawn(|| cluster.psql(&name, "BEGIN; LOCK TABLE accounts; SELECT pg_sleep(30)"));
        eventually(|| {
            (cluster.psql(&name, &format!("SELECT count(*) {sleeper}")).unwrap() == "1").then_some(())
        });
        let line = format!("approvals approve {} {APPROVER}", text(&pending["approvals"][0]["id"]));
        let mut approving = project.command(&line).spawn().unwrap();
        eventually(|| run()["eventTypes"].to_string().contains("ApprovalRecorded").then_some(()));
        kill_process(Pid::from_child(&approving), Signal::INT).unwrap();
        thread::sleep(Duration::from_secs(1));
        cluster.psql(&name, &format!("SELECT pg_terminate_backend(pid) {sleeper}")).unwrap();
        approving.wait().unwrap();
    });
    assert!(run()["eventTypes"].to_string().contains("ToolCallCompleted"), "{}", run()["status"]);
    assert_eq!(cluster.psql(&name, "SELECT name FROM accounts").unwrap(), "Renamed");
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn a_journal_behind_a_transaction_pooler_carries_an_agent_through_an_approval() {
    let cluster = Cluster::shared();
    let ((mut pooler, port), database) = (cluster.pooler(), cluster.database(""));
    let call = format!("{{ calls = [{{ tool = 'data_update', arguments = '{RENAME}' }}] }}");
    let project = Project::with_backend("approver").with_script(&format!("{call}, {{ text = 'Done.' }}"));
    project.append(&format!(
        "[store]\nurl = 'postgres://postgres@127.0.0.1:{port}/{database}?pgbouncer=true&supa=base-pooler.x'"
    ));
    let front = project.listen(&mut project.command("serve --no-worker"), "front");
    let worker = project.listen(&mut project.command("worker"), "worker");
    let run = OWNER
        .sends(front.post("/runs", r#"{"agent":"assistant","goal":"Go."}"#).header("prefer", "wait=20"))
        .1;
    REVIEWER.sends(front.post(&format!("/approvals/{}/approve", text(&run["approvals"][0]["id"])), "{}"));
    eventually(|| {
        (OWNER.sends(front.get(&format!("/runs/{}", text(&run["runId"])))).1["output"] == "Done.")
            .then_some(())
    });
    drop((front, worker));
    pooler.wait().unwrap();
}
