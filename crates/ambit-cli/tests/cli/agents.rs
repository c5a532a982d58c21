//! Runs of the real binary, which is killed, interrupted and starved of disk.

use std::{
    fs::File,
    io::Read,
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};
use serde_json::{Value, json};

use crate::support::{KEY, Mock, Model, Project, READER, Ran, eventually, json_reply, reply, send};

fn latest(project: &Project) -> Value {
    project.run("runs list --json").json()["runs"][0].take()
}

fn ask(project: &Project) -> Child {
    project.command(&format!("run assistant Total? {READER} --json")).spawn().unwrap()
}

fn exit_code(mut child: Child, signal: Option<Signal>) -> Option<i32> {
    signal.inspect(|signal| kill_process(Pid::from_child(&child), *signal).unwrap());
    eventually(|| child.try_wait().unwrap()).code()
}

#[test]
fn a_killed_run_goes_on_where_it_stopped_under_a_command_or_a_server() {
    let project = Project::new().with_key();
    let model = Model::of(&project);
    let first = ask(&project);
    model.call_for_the_total();
    let (history, _unanswered) = model.asked();
    assert!(history[3]["content"].as_str().unwrap().contains("48.10"));
    exit_code(first, Some(Signal::KILL));
    // A read that was repeated would now give another result.
    project.sql("app.db", "UPDATE invoice_lines SET amount = 0");

    let second = project
        .command(&format!("runs resume {}", latest(&project)["runId"].as_str().unwrap()))
        .spawn()
        .unwrap();
    let (again, _unanswered) = model.asked();
    assert_eq!((again, exit_code(second, Some(Signal::TERM))), (history.clone(), Some(1)));

    let mut server = project.serve(&[]);
    let (again, _unanswered) = model.asked();
    assert_eq!((again, server.stop(Signal::TERM)), (history.clone(), Some(0)));

    let _server = project.serve(&[]);
    let (again, reply) = model.asked();
    send(&reply, json!({ "content": "48.10" }), Some("stop"));
    drop(reply);
    let run = eventually(|| Some(latest(&project)).filter(|run| run["status"] == "completed"));
    assert_eq!(
        (again, json!([run["output"], run["used"]["turns"], run["used"]["toolCalls"]])),
        (history, json!(["48.10", 2, 1]))
    );
    project.run("audit verify").done();
}

#[test]
fn ctrl_c_or_another_process_cancels_the_request_to_the_model() {
    let project = Project::new().with_key();
    let model = Model::of(&project);
    let is_closed = |mut stream: TcpStream| stream.read(&mut [0]).map_or(true, |bytes| bytes == 0);

    let (run, (_, request)) = (ask(&project), model.asked());
    assert_eq!(exit_code(run, Some(Signal::INT)), Some(1));
    assert!(is_closed(request) && latest(&project)["status"] == "cancelled");

    let server = project.serve(&[]);
    server.post("/runs", r#"{"agent":"assistant","goal":"Total?"}"#).bearer_auth(KEY).send().unwrap();
    let (_, request) = model.asked();
    let cancelled =
        project.run(&format!("runs cancel {} --json", latest(&project)["runId"].as_str().unwrap())).done();
    assert!(is_closed(request) && cancelled.json()["status"] == "cancelled");
}

#[test]
fn on_a_terminal_steps_and_words_show_as_they_come_and_stay_text() {
    let project = Project::new();
    let model = Model::of(&project);
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let screen =
        File::options().write(true).open(ptsname(&terminal, Vec::new()).unwrap().to_str().unwrap()).unwrap();
    let run = project.command(&format!("run assistant Total? {READER}")).stdout(screen).spawn().unwrap();
    let (mut terminal, mut shown) = (File::from(terminal), Vec::new());
    let mut read_until = |text: &str| {
        while !shown.ends_with(text.as_bytes()) {
            let mut byte = [0];
            terminal.read_exact(&mut byte).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&shown)));
            shown.extend(byte);
        }
        String::from_utf8(shown.clone()).unwrap()
    };
    model.call_for_the_total();
    let (_, reply) = model.asked();
    send(&reply, json!({ "content": "You spent" }), None);
    assert!(read_until("You spent").contains("1 → data_aggregate"));
    send(&reply, json!({ "content": "\u{1b}[2J that." }), Some("stop"));
    drop(reply);
    let shown = read_until("2 turns, 1 tool call");
    assert!(
        shown.contains("You spent\\u{1b}[2J that.") && shown.matches("You spent").count() == 1,
        "{shown}"
    );
    assert_eq!(exit_code(run, None), Some(0));
}

#[test]
fn a_question_exits_3_and_its_answer_carries_the_run_on() {
    let ask = |schema| {
        format!(
            "{{ calls = [{{ tool = 'ask_user', arguments = {{ question = 'Which?', schema = {schema} }} }}] }}"
        )
    };
    let project = Project::new().with_script(&format!(
        "{}, {}, {{ text = 'So: {{result}}' }}",
        ask("{ type = 'integer' }"),
        ask("{ type = 'string' }")
    ));
    project.run(&format!("run assistant Go {READER}")).fails(3, "The agent asks: Which?");
    let id = latest(&project)["runId"].as_str().unwrap().to_owned();
    project.run(&format!("runs answer {id} many")).fails(1, "invalid_arguments");
    project.run(&format!("runs answer {id} 1 --tenant 2")).fails(1, "unknown_run");
    project.run(&format!("runs answer {id} -4 {READER}")).fails(3, "The agent asks");
    assert!(
        project
            .run(&format!("runs answer {id} 90210"))
            .done()
            .stdout
            .starts_with(r#"So: {"answer":"90210"}"#)
    );
    project.run(&format!("runs answer {id} again")).fails(1, "no_open_question");
}

#[test]
fn a_full_disk_fails_the_step_and_the_run_goes_on_later() {
    let query = "{ calls = [{ tool = 'data_query', arguments = { entity = 'products' } }] }, ";
    let project = Project::new().with_script(&format!("{} {{ text = 'Done.' }}", query.repeat(12)));
    project.call().done();
    let mut starved = Command::new("sh");
    let line = format!("trap '' XFSZ; ulimit -f 300; exec \"$0\" run assistant Go {READER}");
    starved.args(["-c", &line, env!("CARGO_BIN_EXE_ambit")]).current_dir(project.path("")).env_clear();
    Ran::of(starved.stdout(Stdio::piped()).stderr(Stdio::piped()), b"").fails(1, "journal_unavailable");
    project.run("audit verify").done();
    let halted = latest(&project);
    assert_eq!(halted["status"], "running");
    let run = project.run(&format!("runs resume {} --json", halted["runId"].as_str().unwrap())).done().json();
    assert_eq!(json!([run["output"], run["used"]["toolCalls"]]), json!(["Done.", 12]));
}

#[test]
fn a_caller_whom_no_rule_names_spends_no_tokens() {
    let project = Project::new().with_key().with_script("{ text = 'Hello.' }");
    project.edit("tenant = '1'\nroles = ['reader']", "tenant = '1'\nroles = ['stranger']");
    for tools in ["['data_*']", "[]"] {
        project.edit("tools = ['data_*']", &format!("tools = {tools}"));
        project.run(&format!("run assistant Hello? {READER}")).done();
        project.run("run assistant Hello? --tenant 1 --role stranger").fails(1, "policy_denied");
        assert!(!latest(&project)["eventTypes"].to_string().contains("Model"));
        let server = project.serve(&[]);
        let start = server.post("/runs", r#"{"agent":"assistant","goal":"Hello?"}"#).bearer_auth(KEY);
        assert_eq!(start.send().unwrap().status(), 403);
    }
}

#[test]
fn a_missing_model_key_holds_up_only_the_commands_that_need_a_model() {
    let project = Project::new();
    project.append("[models.main]\nprovider = 'openai'\nmodel = 'm'\napi_key = '${MODEL_KEY}'\n[agents.a]\nmodel = 'main'\ninstructions = ''");
    project.call().done();
    project.run("runs list").done();
    project.run("run a Go").fails(2, "MODEL_KEY");
}

#[test]
fn check_says_which_tools_a_model_may_not_see() {
    let project = Project::new();
    project.append("[models.m]\nprovider = 'ollama'\nmodel = 'm'\ndata_classes = ['public']\n[agents.a]\nmodel = 'm'\ninstructions = ''\ntools = ['data_query']");
    let dropped = project.run("check --json").done().json()["dropped"].to_string();
    assert!(
        dropped.contains("data_query for the agent a")
            && dropped.contains("may not see the data class `database`"),
        "{dropped}"
    );
}

#[test]
fn openais_own_host_is_asked_through_its_responses_api() {
    // A proxy on loopback gets the request, so nothing leaves this machine.
    let (project, proxy) = (Project::new(), Mock::start(|_, _| reply(400, "", "")));
    project.append(
        "[models.main]\nprovider = 'openai'\nmodel = 'm'\napi_key = 'k'\nbase_url = 'http://api.openai.com'
        [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'",
    );
    project.command(&format!("run assistant Go {READER}")).env("http_proxy", &proxy.url).output().unwrap();
    assert_eq!(proxy.only().line, "POST http://api.openai.com/v1/responses");
}

#[test]
fn check_says_which_models_refuse_a_temperature() {
    let models = [
        ("claude-sonnet-5-6", true),
        ("global.anthropic.claude-opus-4-7-v1:0", true),
        ("claude-haiku-4-5@20251001", false),
        ("claude-sonnet-4-20250514", false),
    ];
    for (model, refuses) in models {
        let project = Project::new();
        project.append(&format!(
            "[models.main]\nprovider = 'anthropic'\nmodel = '{model}'\napi_key = 'k'\ntemperature = 0"
        ));
        assert_eq!(
            format!("{:?}", project.run("check").done()).contains("refuses a request that sets it"),
            refuses,
            "{model}"
        );
    }
}

#[test]
fn a_result_with_a_reference_reaches_gemini_as_text() {
    let gemini = Mock::start(|_, earlier| {
        let call = json!({ "functionCall": { "name": "data_query", "args": { "entity": "notes" } } });
        let part = if earlier == 0 { call } else { json!({ "text": "Done." }) };
        json_reply(
            200,
            &json!({ "candidates": [{ "content": { "parts": [part] }, "finishReason": "STOP" }] }),
        )
    });
    let project = Project::new();
    project.sql("app.db", r##"CREATE TABLE notes (v JSON); INSERT INTO notes VALUES ('[{"$ref":"#/a"}]')"##);
    project.append(&format!(
        "[entities.notes]\nshared = true\nfields = ['v']\n[models.main]\nprovider = 'gemini'\nmodel = 'm'\nbase_url = '{}'
        [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']",
        gemini.url
    ));
    project.run(&format!("run assistant Go {READER}")).done();
    let sent: Value = gemini.take()[1].body.parse().unwrap();
    let output = &sent["contents"][2]["parts"][0]["functionResponse"]["response"]["output"];
    assert!(output.as_str().unwrap().contains(r##"{"$ref":"#/a"}"##));
}
