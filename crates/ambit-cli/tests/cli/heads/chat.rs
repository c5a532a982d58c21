//! `<ambit-chat>` in an app on another origin, and the tokens that it uses.

use serde_json::{Value, json};

use super::{Assistant, BACKEND, OWNER, Person, each, manual::start_app, text};
use crate::support::{KEY, Project, RENAME, Ran, Running, client, eventually};

/// Plays a scenario of `chat.mts`, and returns the project with its user's runs.
fn in_a_browser(scenario: &str, prepare: impl FnOnce(&Project)) -> (Project, Value) {
    let project = Project::with_backend("requester");
    project.edit("resources = ['products']", "tools = ['data_search']");
    let model = Running::start(&mut project.node("chat_model.mts"));
    let app = start_app(&project);
    project.append(&format!(
        "[models.main]\nprovider = 'openai'\nmodel = 'm'\nbase_url = '{}'
        [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']
        [server]\nallowed_origins = ['{}']",
        model.url, app.url
    ));
    prepare(&project);
    let server = project.serve(&[]);
    project.put("ambit-url", &server.url);
    eprint!(
        "{}",
        Ran::of(project.node("chat.mts").args([scenario, &app.url, &server.url]), b"").done().stdout
    );
    let runs = Person { user: "4711", ..OWNER }.sends(server.get("/runs")).1["runs"].take();
    (project, runs)
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn an_answer_has_markdown_rows_and_charts_and_no_markup_takes_effect() {
    in_a_browser("answers", |project| {
        drop(project.sql("app.db", "UPDATE accounts SET name = '=1+1<img src=/loaded>'"))
    });
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn a_write_is_rejected_approved_and_undone_by_keyboard() {
    let (project, _) = in_a_browser("writes", |_| {});
    assert_eq!(project.select::<String>("SELECT name FROM accounts WHERE id = 1"), "Sample Bakery");
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn stop_stops_and_keeps_the_text_and_a_bad_ending_has_retry() {
    let (project, runs) = in_a_browser("endings", |_| {});
    assert_eq!(runs[7]["status"], "cancelled");
    eventually(|| project.path("model-was-stopped").exists().then_some(()));
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn a_draft_survives_a_reload_a_failed_send_and_an_expired_token() {
    assert_eq!(each(&in_a_browser("drafts", |_| {}).1, "status"), json!(["completed"]));
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn a_long_answer_streams_while_the_person_types() {
    assert!(text(&in_a_browser("longAnswer", |_| {}).1[0]["output"]).len() > 50_000);
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn in_react_on_a_phone_conversations_are_rated_renamed_and_erased() {
    let (_, runs) = in_a_browser("conversations", |_| {});
    assert_eq!(runs[1]["feedback"], json!({ "rating": "down", "comment": "Too short" }));
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn it_says_in_the_pages_language_when_a_limit_resets() {
    in_a_browser("language", |project| project.append("[spending]\nuser.day.tokens = 0"));
}

#[test]
fn a_token_comes_only_from_a_backend_and_works_only_for_the_chat_while_that_key_lasts() {
    let own_key = format!("[[auth.keys]]\nkey = '{KEY}'\nuser = 'bot'\ntenant = '1'\nroles = ['reader']");
    let assistant = Assistant::start("approver", &own_key);
    let server = &assistant.server;
    for key in [KEY, BACKEND] {
        assert_eq!(server.post("/chat/tokens", "").bearer_auth(key).send().unwrap().status(), 403);
    }
    let token = OWNER.sends(server.post("/chat/tokens", "")).1["token"].take();
    let status = |request: reqwest::blocking::RequestBuilder| {
        request.bearer_auth(text(&token)).send().unwrap().status()
    };
    assert_eq!(status(server.get("/conversations")), 200);
    assert_eq!(status(server.get("/conversations").header("ambit-tenant", "2")), 403);
    assert_eq!(status(server.get("/conversations").header("origin", "https://other.example.com")), 403);
    for path in
        ["/chat/tokens", "/console/links", "/tools/data_update", "/mcp", "/runs", "/connections/revoke"]
    {
        assert_eq!(status(server.post(path, RENAME)), 401, "{path}");
    }
    assistant.project.edit(BACKEND, &BACKEND.replace('-', "-other-"));
    server.reloads();
    assert_eq!(status(server.get("/conversations")), 401);
}

#[test]
fn the_consoles_chat_needs_both_the_cookie_and_the_pages_token() {
    let assistant = Assistant::start("approver", "");
    let mut visitor = assistant.visitor(OWNER);
    visitor.open(assistant.url(), "/chat");
    let other = assistant.visitor(OWNER);
    let status = |(cookie, token): (&str, &str)| {
        let request = client().get(format!("{}/console/api/conversations", assistant.url()));
        request.header("cookie", cookie).bearer_auth(token).send().unwrap().status()
    };
    let (cookie, token) = (visitor.cookie.as_str(), visitor.csrf.as_str());
    assert_eq!(
        [(cookie, token), ("", token), (cookie, &other.csrf), (cookie, BACKEND)].map(status),
        [200, 401, 401, 401]
    );
}
