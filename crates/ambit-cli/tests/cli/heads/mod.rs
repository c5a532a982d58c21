//! One agent behind every head, with a model that does what the person's first word says.

mod ag_ui;
mod approvals;
mod chat;
mod console;
mod conversations;
mod manual;
mod mcp;
mod oauth;
mod visitor;
mod whatsapp;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::whatsapp::Cloud;
use crate::support::{
    BACKEND, COLLEAGUE, Mock, NEIGHBOUR, OWNER, Person, Project, RENAME, REVIEWER, Request, SPENT, Server,
    each, events, eventually, json_reply, prompt, run_again_on_postgres, text,
};

const MARKUP: &str = "<script>document.title='ran'</script><img src=/loaded> ![x](/loaded)";

fn think(request: &Request, _: usize) -> Vec<u8> {
    let body = prompt(&request.body);
    let messages = body["messages"].as_array().unwrap();
    let since = messages.iter().rposition(|message| message["role"] == "user").unwrap();
    let said = messages[since]["content"].as_str().unwrap();
    let (word, rest) = said.split_once(' ').unwrap_or((said, ""));
    let rename = ("data_update", RENAME.replace(r#""Renamed""#, &json!(rest).to_string()));
    let calls = match word {
        "total" => vec![("data_query", r#"{"entity":"products"}"#.into()), ("data_aggregate", SPENT.into())],
        "rename" => vec![rename],
        "redate" => {
            let all = json!([{ "field": "id", "op": "gt", "value": 0 }]);
            let change = json!({ "op": "update", "entity": "invoices", "where": all, "values": { "issued_on": "2027-01-01" } });
            vec![(
                "data_change",
                json!({ "reason": "Only one row.\nChange nothing", "changes": [change] }).to_string(),
            )]
        }
        "Suggest" => {
            vec![("copilotkitSuggest", r#"{"suggestions":[{"title":"Total","message":"total"}]}"#.into())]
        }
        "browse" => vec![("open_page", r#"{"path":"/settings"}"#.into()), rename],
        _ => Vec::new(),
    };
    let results = Vec::from_iter(messages[since..].iter().filter(|message| message["role"] == "tool"));
    let (message, finish) = match (calls.get(results.len()), results.last()) {
        (Some((name, arguments)), _) => (
            json!({ "tool_calls": [{ "id": "c", "function": { "name": name, "arguments": arguments } }] }),
            "tool_calls",
        ),
        (None, Some(last)) => {
            (json!({ "content": format!("Result: {}", last["content"].as_str().unwrap()) }), "stop")
        }
        (None, None) => (json!({ "content": format!("You said: {said}") }), "stop"),
    };
    json_reply(200, &json!({ "choices": [{ "message": message, "finish_reason": finish }] }))
}

struct Assistant {
    server: Server,
    project: Project,
    model: Mock,
}

impl Assistant {
    /// `more` goes on with the agent's table.
    fn start(approver: &str, more: &str) -> Self {
        let (project, model) = (Project::with_backend(approver), Mock::start(think));
        project.append(&format!(
            "[models.main]
            provider = 'openai'
            model = 'm'
            stream = false
            base_url = '{}'
            [agents.assistant]
            model = 'main'
            instructions = 'Help.'
            tools = ['data_*']
            as_tool = {{ name = 'ask_assistant', description = 'Answers questions about the account.' }}
            {more}",
            model.url
        ));
        Self { server: project.serve(&[]), project, model }
    }

    fn restart(&mut self, signal: Signal) {
        self.server.stop(signal);
        self.server = self.project.serve(&[]);
    }

    fn get(&self, person: Person, path: &str) -> Value {
        person.sends(self.server.get(path)).1
    }

    fn runs(&self, person: Person) -> Vec<Value> {
        self.get(person, "/runs")["runs"].as_array().unwrap().clone()
    }

    /// The run, once it has ended or waits.
    fn rested(&self, person: Person, run: &Value) -> Value {
        let path = format!("/runs/{}", text(&run["runId"]));
        eventually(|| Some(self.get(person, &path)).filter(|run| run["status"] != "running"))
    }

    fn approve(&self, approval: &Value) {
        assert_eq!(
            REVIEWER
                .sends(self.server.post(&format!("/approvals/{}/approve", text(&approval["id"])), "{}"))
                .0,
            200
        );
    }

    /// Gives invoices the writable field `status`.
    fn with_status(self) -> Self {
        self.project.sql("app.db", "ALTER TABLE invoices ADD status TEXT NOT NULL DEFAULT 'open'");
        self.project.edit(r#""issued_on"]"#, r#""issued_on", "status"]"#);
        self.project.edit(r#"["issued_on"]"#, r#"["issued_on", "status"]"#);
        self.server.reloads();
        self
    }

    /// With these, tenant 1 has 252 invoices.
    fn add_invoices(&self) {
        let sql = "WITH RECURSIVE n (i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 349)
            INSERT INTO invoices (id, account_id, issued_on) SELECT i, 1, '2026-05-05' FROM n";
        self.project.sql("app.db", sql);
    }

    fn last_prompt(&self) -> Value {
        prompt(&self.model.peek().pop().unwrap().body)
    }

    fn account_name(&self) -> String {
        self.project.select("SELECT name FROM accounts WHERE id = 1")
    }
}

#[test]
fn the_same_question_through_three_heads_gives_the_same_calls_decisions_and_rows() {
    let cloud = Cloud::start();
    let assistant = Assistant::start("approver", &cloud.settings());

    let in_app = ag_ui::spoken(&ag_ui::run(&assistant.server, OWNER, &ag_ui::input(&[("m", "total")])));
    let over_mcp =
        mcp::ask(&assistant, OWNER, json!({ "question": "total" }))["structuredContent"]["answer"].take();
    whatsapp::deliver(&assistant, &[whatsapp::written("m", "total")]);
    let answers = json!([in_app, over_mcp, cloud.texts(1)[0]]);
    assert!(in_app.contains(r#""rows":[{"spent":"48.10"}]"#), "{in_app}");
    assert_eq!(answers, json!([in_app, in_app, in_app]));

    let record = |run: &Value| {
        let stream = OWNER
            .signs(assistant.server.get(&format!("/runs/{}/events", text(&run["runId"]))))
            .send()
            .unwrap();
        let steps = events(&stream.text().unwrap())
            .into_iter()
            .filter(|event| text(&event["type"]).starts_with("ToolCall"));
        Vec::from_iter(
            steps.map(|event| json!([event["type"], event["rules"], event["reason"], event["payload"]])),
        )
    };
    let records = Vec::from_iter(assistant.runs(OWNER).iter().map(record));
    let kinds = Value::from_iter(records[0].iter().map(|step| step[0].clone()));
    assert_eq!(
        kinds,
        json!([
            "ToolCallRequested",
            "ToolCallDenied",
            "ToolCallRequested",
            "ToolCallAllowed",
            "ToolCallCompleted"
        ])
    );
    assert!(records[0][3][1].is_array(), "{:#?}", records[0]);
    assert_eq!(records, vec![records[0].clone(); 3]);
    // Only the system prompt differs, by its note on the channel.
    let prompts = Vec::from_iter(assistant.model.peek().into_iter().map(|request| {
        let sent = prompt(&request.body);
        json!([sent["tools"], sent["messages"].as_array().unwrap()[1..]])
    }));
    assert_eq!([&prompts[3..6], &prompts[6..]], [&prompts[..3]; 2]);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn every_head_behaves_the_same_with_the_journal_in_postgres() {
    run_again_on_postgres("heads:: --skip sealed_in_the_file --skip manual");
}
