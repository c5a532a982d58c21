//! The manual's snippets, as they stand there.

use std::fs;

use serde_json::{Value, json};

use super::{Assistant, BACKEND, OWNER, Person, ag_ui, events};
use crate::support::{
    Mock, Project, RENAME, Ran, Running, WEBHOOK_SECRET, client, eventually, read_page, reply, samples, text,
};

fn snippets(page: &str, language: &str) -> String {
    samples(&read_page(page), language).concat()
}

/// Each of these guides adds to the backend of the first.
fn backend(language: &str) -> String {
    let guides = ["embed-the-assistant", "build-your-own-chat", "let-customers-connect"];
    guides.map(|guide| snippets(&format!("docs/guides/{guide}.md"), language)).join("\n\n")
}

/// Starts an app with the guides' backend in TypeScript, and their pages. It learns Ambit's URL from the file `ambit-url`.
pub(super) fn start_app(project: &Project) -> Running {
    project.put("assistant.mts", backend("typescript"));
    for language in ["html", "jsx", "css"] {
        project.put(&format!("page.{language}"), snippets("docs/guides/embed-the-assistant.md", language));
    }
    Running::start(project.node("your_app.mts").env("AMBIT_API_KEY", BACKEND))
}

fn serves_its_own_user(assistant: &Assistant, app: &Running) {
    let chat = |cookie| {
        let request = client()
            .post(format!("{}/assistant", app.url))
            .header("cookie", cookie)
            .header("ambit-tenant", "2");
        request.body(ag_ui::input(&[("1", "total")]).to_string()).send().unwrap()
    };
    assert!(!chat("session=none").status().is_success());
    let reply = chat("session=valid");
    assert!(reply.headers()["content-type"].as_bytes().starts_with(b"text/event-stream"));
    assert!(ag_ui::spoken(&events(&reply.text().unwrap())).contains("48.10"));
    assert_eq!(assistant.runs(Person { user: "4711", ..OWNER }).len(), 1);

    let token = client().post(format!("{}/assistant-token", app.url)).header("cookie", "session=valid");
    let token: Value = token.send().unwrap().text().unwrap().parse().unwrap();
    let listed = assistant.server.get("/conversations").bearer_auth(text(&token["token"])).send().unwrap();
    assert!(listed.text().unwrap().contains(r#""title":"total""#));

    for (path, end) in [("/approvals", ""), ("/ambit/sign-in?state=a%26b", "&state=a%26b")] {
        let sent_on =
            client().get(format!("{}{path}", app.url)).header("cookie", "session=valid").send().unwrap();
        let link = sent_on.headers()["location"].to_str().unwrap();
        let start = format!("{}/console/sign-in?token=", assistant.server.url);
        assert!(link.starts_with(&start) && link.ends_with(end), "{link}");
    }
}

#[test]
#[ignore = "needs FastAPI, which scripts/test installs"]
fn the_python_backend_works() {
    let assistant = Assistant::start("approver", "");
    let project = &assistant.project;
    fs::write(project.path("assistant.py"), backend("python")).unwrap();
    fs::write(project.path("your_app.py"), include_str!("../../clients/your_app.py")).unwrap();
    let variables = [("AMBIT_URL", assistant.url()), ("AMBIT_API_KEY", BACKEND)];
    serves_its_own_user(
        &assistant,
        &Running::start(project.outsider("python").arg("your_app.py").envs(variables)),
    );
}

#[test]
#[ignore = "needs FastAPI and the Standard Webhooks library, which scripts/test installs"]
fn the_slack_route_verifies_a_webhook_and_posts_its_link() {
    let slack = Mock::start(|_, _| reply(200, "", "ok"));
    let project = Project::bare();
    project.put("assistant.py", snippets("docs/reference/webhooks.md", "python"));
    project.put("your_app.py", include_str!("../../clients/your_app.py"));
    let variables = [("SLACK_URL", slack.url.as_str()), ("WEBHOOK_SECRET", WEBHOOK_SECRET)];
    let app = Running::start(project.outsider("python").arg("your_app.py").envs(variables));
    let url = format!("{}/ambit", app.url);
    assert_eq!(client().post(&url).body("{}").send().unwrap().status(), 401);

    let assistant = Assistant::start(
        "approver",
        &format!("[server.webhook]\nurl = '{url}'\nsecret = '{WEBHOOK_SECRET}'"),
    );
    let approval = OWNER.sends(assistant.server.post("/tools/data_update", RENAME)).1["approval"].take();
    eventually(|| slack.peek().pop());
    assistant.approve(&approval);
    let posts = eventually(|| Some(slack.peek()).filter(|posts| posts.len() == 2));
    let link = format!("<{}/console/approvals/{}|Open it>", assistant.server.url, text(&approval["id"]));
    assert_eq!(
        Vec::from_iter(posts.iter().map(|post| post.body.parse::<Value>().unwrap())),
        ["A change waits for approval.", "A change was approved."]
            .map(|words| json!({ "text": format!("{words} {link}") }))
    );
}

#[test]
#[ignore = "needs Node.js and TypeScript, which scripts/test installs"]
fn the_typescript_backend_works_and_its_types_check() {
    let assistant = Assistant::start("approver", "");
    let project = &assistant.project;
    project.put("ambit-url", assistant.url());
    serves_its_own_user(&assistant, &start_app(project));
    let options = "--strict --noEmit --skipLibCheck --allowImportingTsExtensions --module nodenext --types node assistant.mts";
    project.run_outsider("tsc", &Vec::from_iter(options.split(' ')));
}

#[test]
fn the_samples_of_settings_load() {
    let project = Project::writable();
    let mut guide_samples = samples(&read_page("docs/guides/run-an-agent.md"), "toml").into_iter();
    project.append(&guide_samples.find(|sample| sample.contains("MODEL_KEY")).unwrap());
    project.append(&snippets("docs/reference/agents.md", "toml"));
    project.append(&snippets("docs/reference/conversations.md", "toml").replace(".assistant]", ".other]"));
    project.append(&snippets("docs/reference/whatsapp.md", "toml"));
    let names = [
        "MODEL_KEY",
        "WHATSAPP_APP_SECRET",
        "WHATSAPP_VERIFY_TOKEN",
        "WHATSAPP_ACCESS_TOKEN",
        "LOOKUP_SECRET",
    ];
    Ran::of(project.command("check").envs(names.map(|name| (name, WEBHOOK_SECRET))), b"").done();
}
