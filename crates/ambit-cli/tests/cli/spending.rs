//! Limits on tokens and cost, and the reports of them.

use jiff::{Timestamp, tz::TimeZone};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    COLLEAGUE, KEY, Mock, NEIGHBOUR, OWNER, Person, Project, Server, each, json_reply, run_again_on_postgres,
    text,
};

/// Each run is one turn of 1,000 tokens, which costs 0.4.
fn with_limits(limits: &str) -> (Project, Mock) {
    let model = Mock::start(|request, _| {
        let input = if request.body.contains("Use it all") { 50_000_000 } else { 900 };
        let call = json!({ "id": "c", "function": { "name": "data_describe", "arguments": "{}" } });
        let choice = match request.body.contains("Too many calls") {
            true => json!({ "message": { "tool_calls": vec![call; 200] }, "finish_reason": "tool_calls" }),
            false => json!({ "message": { "content": "Done." }, "finish_reason": "stop" }),
        };
        json_reply(
            200,
            &json!({ "choices": [choice], "usage": { "prompt_tokens": input, "completion_tokens": 100 } }),
        )
    });
    let project = Project::with_backend("approver");
    project.append(&format!(
        "[models.main]\nprovider = 'openai'\nmodel = 'm'\nstream = false\nbase_url = '{}'
        price = {{ input = 400, output = 400 }}
        [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']
        [spending]\n{limits}",
        model.url
    ));
    (project, model)
}

fn run(server: &Server, person: Person, goal: &str) -> Value {
    let request = server.post("/runs", &json!({ "agent": "assistant", "goal": goal }).to_string());
    person.sends(request.header("prefer", "wait=30").header("ambit-time-zone", "Asia/Tokyo")).1
}

/// Whose limit for which period stopped the run, or else its status.
fn ending(server: &Server, person: Person) -> String {
    let run = run(server, person, "Go.");
    match &run["error"]["details"] {
        Value::Null => text(&run["status"]).into(),
        details => format!("{} {}", text(&details["of"]), text(&details["period"])),
    }
}

#[test]
fn limits_hold_for_each_user_and_tenant_across_processes_and_restarts() {
    let (project, model) = with_limits("user.day.tokens = 2000\ntenant.day.tokens = 3000");
    let mut first = project.serve(&[]);
    let second = project.listen(&mut project.command("serve"), "second-log");
    assert_eq!(
        [&first, &second, &first].map(|server| ending(server, OWNER)),
        ["completed", "completed", "user day"]
    );
    first.stop(Signal::KILL);
    let first = project.serve(&[]);
    assert_eq!(
        [COLLEAGUE, COLLEAGUE, NEIGHBOUR].map(|person| ending(&first, person)),
        ["completed", "tenant day", "completed"]
    );
    assert_eq!(model.peek().len(), 4);

    let error = run(&second, COLLEAGUE, "Go.")["error"].take();
    let tomorrow = TimeZone::UTC.to_datetime(Timestamp::now()).date().tomorrow().unwrap();
    assert_eq!(error["reason"], "spending_limit");
    assert_eq!(error["details"]["resetsAt"], format!("{tomorrow}T00:00:00Z"));
    let resets = format!("It resets on {} at 09:00 JST.", tomorrow.strftime("%-d %b %Y"));
    assert!(text(&error["message"]).ends_with(&resets), "{error}");
}

#[test]
fn a_months_cost_is_limited_and_one_tenant_can_have_more() {
    let (project, _model) = with_limits("tenant.month.cost = 0.8\ntenants.2.month.cost = 1.2");
    let server = project.serve(&[]);
    let until_stopped = |person| (0..9).take_while(|_| ending(&server, person) == "completed").count();
    assert_eq!([OWNER, NEIGHBOUR].map(until_stopped), [2, 3]);
    assert_eq!(ending(&server, COLLEAGUE), "tenant month");
    project.edit("tenant.month.cost = 0.8", "tenant.month.cost = 1");
    server.reloads();
    assert_eq!(until_stopped(OWNER), 1);
}

#[test]
fn a_reply_that_is_refused_counts_too() {
    let (project, _model) = with_limits("user.day.tokens = 1000");
    let server = project.serve(&[]);
    assert_eq!(run(&server, OWNER, "Too many calls")["error"]["reason"], "model_reply_too_large");
    assert_eq!(ending(&server, OWNER), "user day");
}

#[test]
fn a_tenants_day_has_a_finite_default() {
    let (project, _model) = with_limits("");
    let server = project.serve(&[]);
    run(&server, OWNER, "Use it all");
    assert_eq!([COLLEAGUE, NEIGHBOUR].map(|person| ending(&server, person)), ["tenant day", "completed"]);
}

#[test]
fn a_runs_tokens_have_a_finite_default() {
    let model = Mock::start(|_, _| {
        let call = json!({ "id": "c", "function": { "name": "data_describe", "arguments": "{}" } });
        let choice = json!({ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" });
        json_reply(
            200,
            &json!({ "choices": [choice], "usage": { "prompt_tokens": 400_000, "completion_tokens": 1 } }),
        )
    });
    let (project, unused) = with_limits("");
    project.edit(&unused.url, &model.url);
    assert_eq!(run(&project.serve(&[]), OWNER, "Go.")["error"]["reason"], "budget_exhausted");
    assert_eq!(model.peek().len(), 3);
}

#[test]
fn a_limit_on_cost_needs_a_price() {
    let (project, _model) = with_limits("user.day.cost = 1");
    project.edit("price = { input = 400, output = 400 }", "");
    project.run("check").fails(2, "has no `price`");
}

#[test]
fn a_report_covers_the_runs_that_its_reader_may_see() {
    let (project, _model) =
        with_limits(&format!("[[auth.keys]]\nkey = '{KEY}'\nuser = 'ops'\nroles = ['operator']"));
    let server = project.serve(&[]);
    let runs = [OWNER, OWNER, COLLEAGUE, NEIGHBOUR].map(|person| run(&server, person, "Go."));
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    assert_eq!(
        OWNER.sends(server.get("/usage")).1["rows"],
        json!([{
            "tenant": "1", "user": "owner", "agent": "assistant", "day": today,
            "turns": 2, "inputTokens": 1800, "outputTokens": 200, "cost": "0.800000",
        }])
    );
    let operator = Person { roles: "operator", ..OWNER };
    let users = || each(&operator.sends(server.get("/usage?by=user")).1["rows"], "user");
    assert_eq!(users(), json!(["owner", "colleague"]));
    let of_all: Value =
        server.get("/usage?by=tenant").bearer_auth(KEY).send().unwrap().text().unwrap().parse().unwrap();
    assert_eq!(each(&of_all["rows"], "turns"), json!([3, 1]));
    assert_eq!(project.run("usage --by tenant --json").done().json(), of_all);
    let table = project.run("usage --by user --tenant 1").done().stdout;
    assert_eq!(
        Vec::from_iter(table.lines().last().unwrap().split_whitespace()),
        ["Total", "3", "2700", "300", "1.200000"]
    );

    project.run(&format!("runs erase {}", text(&runs[2]["runId"]))).done();
    assert_eq!(users(), json!(["owner", null]));
    for query in ["by=colour", "from=2027-02-01&to=2027-01-01", "from=May", "tenant=2"] {
        assert_eq!(operator.sends(server.get(&format!("/usage?{query}"))).0, 400, "{query}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn all_of_it_holds_with_the_journal_in_postgres() {
    run_again_on_postgres("spending::");
}
