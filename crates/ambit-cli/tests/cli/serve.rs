use std::{net::TcpListener, thread};

use reqwest::blocking::RequestBuilder;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{KEY, Project, SPENT, eventually};

fn body(request: RequestBuilder) -> String {
    request.send().unwrap().text().unwrap()
}

/// Adds a key's entry to the project, and returns the key.
fn new_key(project: &Project, flags: &str) -> String {
    let made = project.run(&format!("keys new {flags} --json")).done().json();
    project.append(made["entry"].as_str().unwrap());
    made["key"].as_str().unwrap().into()
}

#[test]
fn a_new_key_lets_a_backend_act_for_each_tenant() {
    let project = Project::new();
    let key = new_key(&project, "--delegate --role writer,reader --user a\"${HOME}");
    assert!(!project.read("ambit.toml").contains(&key));
    assert_ne!(new_key(&project, ""), key);
    let server = project.serve(&[("AMBIT_PROFILE", "production")]);
    for (tenant, spent) in [("1", "48.10"), ("2", "498.50")] {
        let call = server.post("/tools/data_aggregate", SPENT).bearer_auth(&key);
        let reply: Value =
            body(call.header("ambit-tenant", tenant).header("ambit-roles", "reader")).parse().unwrap();
        assert_eq!(reply["result"]["rows"][0]["spent"], spent);
    }
    assert!(body(server.post("/tools/data_aggregate", SPENT).bearer_auth(&key)).contains("tenant_required"));
}

#[test]
fn a_stranger_learns_no_entity_and_a_tenant_no_withheld_table() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    assert!(body(server.get("/openapi.json")).contains("/tools/data_query"));
    for path in ["/openapi.json", "/ready", "/version"] {
        let open = body(server.get(path));
        assert!(["invoice", "account_id", "app.db"].iter().all(|name| !open.contains(name)), "{open}");
    }
    for path in ["/openapi.json", "/tools"] {
        let own = body(server.get(path).bearer_auth(KEY));
        assert!(
            own.contains("data_query") && !own.contains("payroll") && !own.contains("api_token"),
            "{own}"
        );
    }
}

#[test]
fn a_migration_that_would_stop_the_next_start_shows_in_readiness() {
    for column in ["invoices RENAME issued_on TO day", "payroll RENAME salary TO pay"] {
        let project = Project::new().with_key();
        project.append("[operations.pay]\ndescription = 'Pay.'\nrisk = 'R1'\nshared = true\nsql = 'SELECT salary FROM payroll'");
        let server = project.serve(&[]);
        assert!(!body(server.get("/ready")).contains("degraded"));
        project.sql("app.db", &format!("ALTER TABLE {column}"));
        eventually(|| body(server.get("/ready")).contains("degraded").then_some(()));
    }
}

#[test]
fn either_signal_ends_an_idle_server_cleanly() {
    let project = Project::new().with_key();
    for signal in [Signal::TERM, Signal::INT] {
        assert_eq!(project.serve(&[]).stop(signal), Some(0));
    }
}

#[test]
fn a_call_that_outlasts_the_drain_is_answered_recorded_and_the_exit_code() {
    let project = Project::new().with_endless_view().with_key();
    project.append("[server]\ndrain_timeout_ms = 100\nrate_limit = 0");
    let operator = new_key(&project, "");
    let mut server = project.serve(&[]);
    let count = r#"{"entity":"endless","metrics":[{"fn":"count","as":"n"}]}"#;
    let call = server.post("/tools/data_aggregate", count).bearer_auth(KEY);
    let call = thread::spawn(|| body(call));
    eventually(|| body(server.get("/metrics").bearer_auth(&operator)).find("ambit_calls_running 1"));

    assert_eq!(server.stop(Signal::TERM), Some(1));
    assert!(call.join().unwrap().contains("cancelled"));
    assert_eq!(project.run("runs list --json").json()["runs"][0]["status"], "cancelled");
    project.run("audit verify").done();
}

#[test]
fn an_unsafe_or_impossible_start_is_refused() {
    let serve = |toml: &str, flags: &str| {
        let project = Project::new();
        project.append(toml);
        project.run(&format!("serve {flags}"))
    };
    let production = "--listen 127.0.0.1:0 --profile production";
    serve("[[auth.keys]]\nkey = 'changeme'\nuser = 'u'", "--listen 127.0.0.1:0").fails(2, "it is weak");
    serve("", production).fails(2, "production needs authentication");
    serve("[store]\nurl = 'memory:'", production).fails(2, "production needs durable storage");
    serve("[auth.anonymous]", production).fails(2, "cannot be off in production");
    serve("[auth.anonymous]", "--listen 0.0.0.0:0").fails(2, "loopback");
    serve("", "--profile prod").fails(2, "`development` or `production`");
    serve("", "--listen 8080").fails(2, "cannot listen on 8080");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    serve("", &format!("--listen {}", taken.local_addr().unwrap())).fails(1, "in use");
}
