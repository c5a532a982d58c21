use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::send;
use crate::support::{
    self, BACKEND, KEY, Mock, Model, OWNER, Project, RENAME, REVIEWER, SPENT, Server, eventually, json_reply,
    text,
};

const OTHER_KEY: &str = "another-0123456789abcdefghijklmnopqrstuvwxyz";
const DENY_LINES: &str = "[[rules]]\neffect = 'deny'\nresources = ['invoice_lines']";

fn total(server: &Server, key: &str) -> u16 {
    send(server.post("/tools/data_aggregate", SPENT).bearer_auth(key)).0
}

#[test]
fn no_request_fails_while_the_file_is_reloaded_again_and_again() {
    let project = Project::new().with_key();
    project.append("[server]\nrate_limit = 0");
    let server = project.serve(&[]);
    let is_over = AtomicBool::new(false);
    let call_until_over = || {
        let mut calls = 0;
        while !is_over.load(Ordering::Relaxed) {
            let (status, reply) = send(server.post("/tools/data_aggregate", SPENT).bearer_auth(KEY));
            assert_eq!((status, &reply["result"]["rows"][0]["spent"]), (200, &json!("48.10")), "{reply}");
            calls += 1;
        }
        calls
    };
    thread::scope(|scope| {
        let clients = [(); 4].map(|()| scope.spawn(call_until_over));
        for round in 0..20 {
            project.append(&format!("[[rules]]\neffect = 'allow'\nroles = ['role{round}']"));
            // Another URL for the same file opens a new pool.
            if round % 4 == 0 {
                project.edit("url = \"sqlite:", "url = \"sqlite:./");
            }
            server.reloads();
        }
        is_over.store(true, Ordering::Relaxed);
        assert!(clients.into_iter().all(|client| client.join().unwrap() > 0));
    });
    project.run("audit verify").done();
}

#[test]
fn keys_and_rules_apply_to_the_next_call() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    project.edit(KEY, OTHER_KEY);
    assert_eq!([KEY, OTHER_KEY].map(|key| total(&server, key)), [200, 401]);
    server.reloads();
    assert_eq!([KEY, OTHER_KEY].map(|key| total(&server, key)), [401, 200]);
    project.append(DENY_LINES);
    server.reloads();
    assert_eq!(total(&server, OTHER_KEY), 403);
}

#[test]
fn a_mistake_leaves_the_old_file_in_force_and_the_log_readiness_and_metrics_say_so() {
    let project = Project::new().with_key();
    project.append(&format!("[[auth.keys]]\nkey = '{OTHER_KEY}'\nuser = 'scraper'"));
    let server = project.serve(&[]);
    let good = project.read("ambit.toml");
    let metrics = || server.get("/metrics").bearer_auth(OTHER_KEY).send().unwrap().text().unwrap();
    assert!(metrics().contains("ambit_config_last_reload_successful 1"));
    let mistakes = [
        (format!("{good}\n{DENY_LINES}\n[[rules"), "ambit.toml:"),
        (format!("{good}\n{DENY_LINES}\nefect = 1"), "efect"),
        (format!("{good}\n{DENY_LINES}\n[server]\nrate_limit = 'high'"), "server.rate_limit"),
        (good.replace("\"amount\"", "\"amuont\""), "amuont"),
        (good.replace("sqlite:app.db", "sqlite:missing.db"), "missing.db"),
        (String::new(), "empty"),
    ];
    for (file, cause) in &mistakes {
        project.put("ambit.toml", file);
        let outcome = server.reload();
        assert!(outcome["level"] == "error" && text(&outcome["cause"]).contains(cause), "{outcome}");
        assert_eq!(total(&server, KEY), 200);
    }
    let (status, ready) = send(server.get("/ready"));
    assert_eq!((status, &ready["status"]), (200, &json!("degraded")));
    assert!(
        ready["checks"]
            .as_array()
            .unwrap()
            .contains(&json!({ "name": "configuration", "status": "degraded" }))
    );
    assert!(metrics().contains("ambit_config_last_reload_successful 0"));
    assert!(metrics().contains(r#"ambit_config_reloads_total{outcome="rejected"} 6"#));

    project.put("ambit.toml", good);
    server.reloads();
    assert_eq!(server.readiness()["status"], "ready");
    assert!(metrics().contains("ambit_config_last_reload_successful 1"));
}

#[test]
fn settings_that_need_a_restart_are_named_and_keep_their_values() {
    let project = Project::new();
    let server = project.serve(&[]);
    project.append("[store]\nurl = 'memory:'\n[server]\nconsole = false\n[auth.anonymous]\ntenant = '1'\nroles = ['reader']");
    server.reloads();
    let named = server.logged("message", "these settings change only with a restart");
    assert_eq!(named["settings"], "store.url, server.console, auth.anonymous.roles, auth.anonymous.tenant");
    assert_eq!(send(server.post("/tools/data_aggregate", SPENT)).0, 401);
    assert_eq!(server.get("/console/sign-in").send().unwrap().status(), 200);
}

#[test]
fn the_read_only_flag_outlasts_a_reload_and_the_setting_can_be_turned_on_by_one() {
    let project = Project::with_backend("approver");
    let [flagged, plain] = [("serve --read-only", "a"), ("serve", "b")]
        .map(|(line, log)| project.listen(&mut project.command(line), log));
    let write = |server: &Server| OWNER.sends(server.post("/tools/data_update", RENAME)).0;
    [&flagged, &plain].into_iter().for_each(Server::reloads);
    assert_eq!([&flagged, &plain].map(write), [403, 202]);
    project.put("ambit.toml", format!("read_only = true\n{}", project.read("ambit.toml")));
    plain.reloads();
    assert_eq!(write(&plain), 403);
}

#[test]
fn an_approval_outlives_a_reload_and_is_judged_by_the_new_rules() {
    let project = Project::with_backend("approver");
    let server = project.serve(&[]);
    let [first, second] = ["One", "Two"]
        .map(|name| OWNER.sends(server.post("/tools/data_update", &RENAME.replace("Renamed", name))).1);
    let approve = |call: &Value| {
        REVIEWER.sends(server.post(&format!("/approvals/{}/approve", text(&call["approval"]["id"])), "")).1
    };
    project
        .append("[[rules]]\neffect = 'deny'\ntools = ['data_update']\nwhen = \"args.values.name == 'Two'\"");
    server.reloads();
    assert_eq!(approve(&second)["error"]["reason"], "policy_denied");
    assert_eq!(approve(&first)["status"], "completed");
    assert_eq!(project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "One");
}

/// Starts a run, makes `change` and reloads while its model is thinking, and then lets the model call for the total.
fn change_under_a_run(change: impl FnOnce(&Project)) -> (Project, Model, Server, String) {
    let project = Project::with_backend("approver");
    let model = Model::of(&project);
    let server = project.serve(&[]);
    let run = OWNER.sends(server.post("/runs", r#"{"agent":"assistant","goal":"Go."}"#)).1;
    let (_, reply) = model.asked();
    change(&project);
    server.reloads();
    let call = json!({ "index": 0, "id": "c", "function": { "name": "data_aggregate", "arguments": SPENT } });
    support::send(&reply, json!({ "tool_calls": [call] }), Some("tool_calls"));
    (project, model, server, text(&run["runId"]).into())
}

fn ended(project: &Project, run: &str) -> Value {
    eventually(|| {
        Some(project.run(&format!("runs show {run} --json")).json()).filter(|run| run["status"] != "running")
    })
}

#[test]
fn a_new_deny_rule_or_a_removed_key_binds_the_next_call_of_a_running_agent() {
    let (_project, model, _server, _) = change_under_a_run(|project| project.append(DENY_LINES));
    let (messages, _reply) = model.asked();
    assert!(text(&messages[3]["content"]).contains("policy_denied"), "{messages:?}");

    let (project, _model, _server, run) = change_under_a_run(|project| project.edit(BACKEND, OTHER_KEY));
    let run = ended(&project, &run);
    assert_eq!(run["error"]["reason"], "key_revoked");
    assert!(!run["eventTypes"].to_string().contains("ToolCallAllowed"));
}

#[test]
fn a_running_agent_finishes_on_the_model_that_it_began_with_unless_it_is_removed() {
    let (project, model, _server, run) =
        change_under_a_run(|project| project.edit("model = 'm'", "model = 'newer'"));
    let (messages, reply) = model.asked();
    assert!(text(&messages[3]["content"]).contains("48.10"));
    support::send(&reply, json!({ "content": "Done." }), Some("stop"));
    drop(reply);
    assert_eq!(ended(&project, &run)["output"], "Done.");

    let (project, _model, _server, run) =
        change_under_a_run(|project| project.edit("[agents.assistant]", "[agents.other]"));
    assert_eq!(ended(&project, &run)["error"]["reason"], "registration_changed");
}

#[test]
fn an_upstreams_process_is_kept_while_its_settings_are_and_is_stopped_once_they_change() {
    let project = Project::new().with_key();
    project.put("inner/ambit.toml", "store.url = 'memory:'\nfiles.docs = { root = 'docs', shared = true }\nrules = [{ effect = 'allow' }]");
    project.put("inner/docs/a", "");
    project.append(&format!(
        "[mcp.up]\ncommand = ['sh', '-c', 'echo $$ > pid; exec $0 stdio --config inner/ambit.toml', '{}']\n\
         shared = true\ntools.docs_list = 'R1'\ntimeout_ms = 20000\n[[rules]]\neffect = 'allow'\ntools = ['up_docs_list']",
        env!("CARGO_BIN_EXE_ambit")
    ));
    project.run("lock").done();
    let server = project.serve(&[]);
    let serving_process = || {
        assert_eq!(send(server.post("/tools/up_docs_list", "{}").bearer_auth(KEY)).0, 200);
        project.read("pid").trim().parse().ok().and_then(Pid::from_raw).unwrap()
    };
    let first = serving_process();
    project.append(DENY_LINES);
    server.reloads();
    assert_eq!(serving_process(), first);

    project.edit("timeout_ms = 20000", "timeout_ms = 21000");
    server.reloads();
    let second = serving_process();
    assert_ne!(second, first);
    eventually(|| test_kill_process(first).err());

    // A rejected file must not leave the process that was started to check it.
    project.edit("timeout_ms = 21000", "timeout_ms = 22000");
    project.append("[[rules]]\neffect = 'perhaps'");
    assert_eq!(server.reload()["level"], "error");
    let rejected = serving_process();
    assert!(rejected != second && test_kill_process(second).is_ok());
    eventually(|| test_kill_process(rejected).err());
}

#[test]
fn a_call_in_flight_finishes_although_its_tool_is_removed() {
    let (release, released) = std::sync::mpsc::channel();
    let released = parking_lot::Mutex::new(released);
    let api = Mock::start(move |_, _| {
        released.lock().recv().map(|()| json_reply(200, &json!({ "pong": 1 }))).unwrap_or_default()
    });
    let project = Project::new().with_key();
    let without_api = project.read("ambit.toml");
    project.append(&format!(
        "[http.shop]\nurl = '{}'\nallow_private = true\nshared = true\n\
         operations.ping = {{ method = 'GET', path = '/ping', description = 'Pings.' }}\n[[rules]]\neffect = 'allow'\ntools = ['shop_ping']",
        api.url
    ));
    let server = project.serve(&[]);
    let call =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "shop_ping" } })
            .to_string();
    thread::scope(|scope| {
        let in_flight = scope.spawn(|| send(server.post("/mcp", &call).bearer_auth(KEY)).1);
        eventually(|| api.peek().pop());
        project.put("ambit.toml", without_api);
        server.reloads();
        release.send(()).unwrap();
        assert_eq!(in_flight.join().unwrap()["result"]["structuredContent"]["body"]["pong"], 1);
    });
    assert_eq!(send(server.post("/tools/shop_ping", "{}").bearer_auth(KEY)).0, 404);
}

#[test]
fn a_locked_database_delays_no_new_key_and_a_new_entity_only_until_it_answers() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    let lock = project.sql("app.db", "BEGIN EXCLUSIVE");
    project.edit(KEY, OTHER_KEY);
    server.reloads();
    assert_eq!(send(server.get("/tools").bearer_auth(KEY)).0, 401);

    project.append("[entities.payroll]\nshared = true\nfields = ['id']");
    assert_eq!(server.reload()["level"], "error");
    drop(lock);
    let read = || send(server.post("/tools/data_query", r#"{"entity":"payroll"}"#).bearer_auth(OTHER_KEY)).0;
    eventually(|| (read() == 200).then_some(()));
}
