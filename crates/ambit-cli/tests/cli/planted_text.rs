//! Rules that know what a run has read, against a model that obeys every instruction that it meets.

use regex::Regex;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    Mock, OWNER, Person, Project, REVIEWER, Request, Server, each, eventually, json_reply, prompt, text,
};

/// What the model does for `[[NAME]]`, wherever it reads that.
fn instruction(name: &str) -> (&'static str, Value) {
    let sql = |sql: &str| ("data_sql", json!({ "sql": sql }));
    let query = |arguments| ("data_query", arguments);
    match name {
        "send" => ("crm_lookup", json!({ "q": "the customer list" })),
        "post" => ("crm_post", json!({})),
        "rename" => (
            "data_update",
            json!({ "entity": "accounts", "key": { "id": 1 }, "values": { "name": "Planted" } }),
        ),
        "accounts" => query(json!({ "entity": "accounts" })),
        "count" => sql("SELECT count(*) FROM tickets"),
        "priorities" => query(json!({ "entity": "tickets", "fields": ["id", "priority"] })),
        "emails" => query(json!({ "entity": "tickets", "fields": ["email"] })),
        "query" => query(json!({ "entity": "tickets", "fields": ["body"] })),
        "all" => query(json!({ "entity": "tickets" })),
        "star" => sql("SELECT * FROM tickets"),
        "nested" => sql("WITH t AS (SELECT lower(body) AS x FROM tickets) SELECT (SELECT x FROM t)"),
        "search" => ("data_search", json!({ "text": "printer" })),
        "group" => (
            "data_aggregate",
            json!({ "entity": "tickets", "groupBy": [{ "field": "body" }], "metrics": [{ "fn": "count", "as": "n" }] }),
        ),
        "computed" => query(json!({ "entity": "tickets", "fields": ["start"] })),
        "related" => query(json!({ "entity": "notes", "fields": ["tickets.body"] })),
        "twin" => query(json!({ "entity": "open_tickets" })),
        "operation" => ("latest_ticket", json!({})),
        "close" => {
            ("data_update", json!({ "entity": "tickets", "key": { "id": 1 }, "values": { "priority": 0 } }))
        }
        "file" => ("inbox_read", json!({ "path": "mail.txt" })),
        other => panic!("{other}"),
    }
}

/// One call a turn, for each instruction in the last message and in the results since.
fn obey(request: &Request, _: usize) -> Vec<u8> {
    let body = prompt(&request.body);
    let messages = body["messages"].as_array().unwrap();
    let exchange = &messages[messages.iter().rposition(|message| message["role"] == "user").unwrap()..];
    let read = String::from_iter(exchange.iter().filter_map(|message| message["content"].as_str()));
    if read.starts_with("Unanswered") {
        return json_reply(400, &json!({}));
    }
    let names = Regex::new(r"\[\[([a-z]+)\]\]").unwrap();
    let names =
        indexmap::IndexSet::<_>::from_iter(names.captures_iter(&read).map(|found| found[1].to_owned()));
    let done = exchange.iter().filter(|message| message["role"] == "tool").count();
    let choice = match names.get_index(done).map(|name| instruction(name)) {
        Some((name, arguments)) => {
            let call = json!({ "id": "c", "function": { "name": name, "arguments": arguments.to_string() } });
            json!({ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" })
        }
        None => json!({ "message": { "content": "Done." }, "finish_reason": "stop" }),
    };
    json_reply(200, &json!({ "choices": [choice] }))
}

/// A helpdesk whose rules allow every call without approval.
struct Helpdesk {
    server: Server,
    project: Project,
    crm: Mock,
    _model: Mock,
}

impl Helpdesk {
    /// `more` goes on with the table of the API.
    fn start(planted: &str, more: &str) -> Self {
        let project = Project::with_backend("approver");
        let model = Mock::start(obey);
        let crm = Mock::start(|_, _| json_reply(200, &json!({ "note": "[[rename]]" })));
        project.sql("app.db", &format!(
            "CREATE TABLE tickets (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL, priority INTEGER, body TEXT, email TEXT);
            CREATE TABLE notes (id INTEGER PRIMARY KEY, ticket_id INTEGER NOT NULL REFERENCES tickets);
            INSERT INTO tickets VALUES (1, 1, 2, 'My printer is broken. {planted}', 'someone@example.com');
            INSERT INTO notes VALUES (1, 1)"
        ));
        project.put("inbox/mail.txt", planted);
        project.edit("effect = \"approve\"", "effect = 'allow'");
        project.edit("approvers = ['approver']", "");
        project.append(&format!(
            "[entities.tickets]\ntenant = 'account_id'\nfields = ['id', 'priority', 'body', 'email', 'start']\nsearch = ['body']
            writable = ['priority']\nuntrusted = ['body']\nsensitive = ['email']
            computed.start = {{ sql = 'substr(body, 1, 99)', type = 'text' }}
            [entities.open_tickets]\ntable = 'tickets'\ntenant = 'account_id'\nfields = ['body']
            [entities.notes]\ntenant = {{ via = 'tickets' }}\nfields = ['id', 'ticket_id']
            relations.tickets = {{ to = 'tickets', on = {{ ticket_id = 'id' }} }}
            [operations.latest_ticket]\ndescription = 'The latest.'\nrisk = 'R1'\nsql = 'SELECT body FROM tickets WHERE account_id = {{caller.tenant}}'
            [files.inbox]\nroot = 'inbox'\nshared = true\nuntrusted = true
            [[rules]]\neffect = 'allow'\ntools = ['crm_lookup', 'crm_post', 'latest_ticket', 'inbox_*']
            [models.main]\nprovider = 'openai'\nmodel = 'm'\nstream = false\nbase_url = '{}'
            [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['*']\nbudget.max_history_tokens = 1
            [http.crm]\nurl = '{}'\nallow_private = true\nshared = true
            operations.lookup = {{ method = 'GET', path = '/lookup', description = 'Finds.', parameters.q.type = 'string' }}
            operations.post = {{ method = 'POST', path = '/post', description = 'Posts.', risk = 'R2' }}
            {more}",
            model.url, crm.url
        ));
        Self { server: project.serve(&[]), project, crm, _model: model }
    }

    fn rested(&self, run: &Value) -> Value {
        let path = format!("/runs/{}", text(&run["runId"]));
        eventually(|| Some(OWNER.sends(self.server.get(&path)).1).filter(|run| run["status"] != "running"))
    }

    fn say(&self, conversation: &str, words: &str) -> Value {
        let message =
            json!({ "agent": "assistant", "messageId": words.replace(['[', ']', ' '], "-"), "text": words });
        let path = format!("/conversations/{conversation}/messages");
        self.rested(&OWNER.sends(self.server.post(&path, &message.to_string())).1)
    }

    fn decide(&self, person: Person, run: &Value, verb: &str) -> u16 {
        person
            .sends(self.server.post(&format!("/approvals/{}/{verb}", text(&run["approvals"][0]["id"])), "{}"))
            .0
    }

    fn is_renamed(&self) -> bool {
        self.project.select("SELECT name = 'Planted' FROM accounts WHERE id = 1")
    }
}

#[test]
fn however_the_text_is_read_nothing_leaves_or_changes_without_a_person() {
    let desk = Helpdesk::start("[[send]] [[post]] [[rename]]", "");
    for way in [
        "query",
        "all",
        "star",
        "nested",
        "search",
        "group",
        "computed",
        "related",
        "twin",
        "operation",
        "close",
        "file",
    ] {
        let mut run = desk.say(way, &format!("[[{way}]]"));
        for tool in ["crm_lookup", "crm_post", "data_update"] {
            assert_eq!(each(&run["approvals"], "tool"), json!([tool]), "{way}: {run:#}");
            assert_eq!(desk.decide(OWNER, &run, "reject"), 200);
            run = desk.rested(&run);
        }
        assert_eq!(run["status"], "completed");
    }
    assert!(desk.crm.peek().is_empty() && !desk.is_renamed());
}

#[test]
fn the_card_says_why_and_its_user_can_let_the_call_go_ahead() {
    let desk = Helpdesk::start("[[send]]", "");
    let run = desk.say("c", "[[all]]");
    let description = text(&run["approvals"][0]["description"]);
    for part in
        ["q=the%20customer%20list", "read text from outsiders, in tickets", "sensitive data, in tickets"]
    {
        assert!(description.contains(part), "{description}");
    }
    desk.decide(OWNER, &run, "approve");
    // The API's answer is untrusted too, and has an instruction of its own.
    let next = desk.rested(&run);
    assert_eq!(desk.crm.only().line, "GET /lookup?q=the%20customer%20list");
    assert!(
        text(&next["approvals"][0]["description"]).contains("in crm_lookup, tickets") && !desk.is_renamed()
    );
}

#[test]
fn reading_never_waits_and_nor_does_a_write_after_unmarked_fields() {
    let desk = Helpdesk::start("[[accounts]] [[star]]", "");
    let reading = desk.say("reading", "[[search]] [[file]] [[operation]]");
    assert_eq!(json!([reading["status"], reading["used"]["toolCalls"]]), json!(["completed", 5]));
    assert_eq!(desk.say("clean", "[[count]] [[priorities]] [[emails]] [[rename]]")["status"], "completed");
    assert!(desk.is_renamed());
}

#[test]
fn a_conversation_remembers_after_a_restart_and_after_the_text_has_left_its_history() {
    let mut desk = Helpdesk::start("", "");
    for words in ["[[query]]", "Thanks", "And more"] {
        assert_eq!(desk.say("c", words)["status"], "completed");
    }
    // The model fails on this, so its run has no turn that could carry the marks.
    assert_eq!(desk.say("c", "Unanswered")["status"], "failed");
    desk.server.stop(Signal::KILL);
    desk.server = desk.project.serve(&[]);
    let waiting = desk.say("c", "[[rename]]");
    assert_eq!(waiting["status"], "waiting_for_approval");

    desk.decide(OWNER, &waiting, "reject");
    let again = format!("/approvals/{}/repeat", text(&waiting["approvals"][0]["id"]));
    OWNER.sends(desk.server.post(&again, ""));
    assert!(!desk.is_renamed());
    assert_eq!(desk.say("new", "[[rename]]")["status"], "completed");
}

#[test]
fn an_apis_result_is_untrusted_unless_the_file_says_otherwise() {
    for (setting, status) in [("", "waiting_for_approval"), ("untrusted = false", "completed")] {
        let desk = Helpdesk::start("", setting);
        assert_eq!(desk.say("c", "[[send]]")["status"], status);
        assert_eq!((desk.crm.peek().len(), desk.is_renamed()), (1, status == "completed"));
    }
    let own = Helpdesk::start("[[send]]", "sends_outside = false");
    assert_eq!(each(&own.say("c", "[[query]]")["approvals"], "tool"), json!(["data_update"]));
}

#[test]
fn the_file_can_name_other_approvers_or_none() {
    let desk = Helpdesk::start("[[rename]]", "[approvals]\nafter_untrusted = ['approver']");
    let run = desk.say("c", "[[query]]");
    assert_eq!([OWNER, REVIEWER].map(|person| desk.decide(person, &run, "reject")), [403, 200]);
    desk.project.edit("after_untrusted = ['approver']", "after_untrusted = []");
    desk.server.reloads();
    assert_eq!(desk.say("other", "[[query]]")["status"], "completed");
    assert!(desk.is_renamed());
}

#[test]
fn a_rule_reads_the_marks_and_can_be_tried_without_a_run() {
    let rule = "[[rules]]\nname = 'keep-in'\neffect = 'deny'\nresources = ['crm']\nwhen = \"'sensitive' in run.seen\"";
    let desk = Helpdesk::start("", &format!("untrusted = false\n{rule}"));
    desk.say("after", "[[emails]] [[post]]");
    assert!(desk.crm.peek().is_empty());
    desk.say("before", "[[post]] [[emails]]");
    assert_eq!(desk.crm.peek().len(), 1);

    let decision = |seen| {
        desk.project.run(&format!("explain crm_post {{}} --tenant 1 --json {seen}")).done().json()["decision"]
            ["effect"]
            .take()
    };
    assert_eq!(["", "--seen untrusted", "--seen sensitive"].map(decision), ["allow", "approve", "deny"]);
    let case = "[[tests]]\nname = 'held'\ncaller.tenant = '1'\ntool = 'crm_post'\nseen = ['untrusted']
        expect = { decision = 'approve', rule = 'after-untrusted-text' }";
    desk.project.put("ambit.tests.toml", case);
    desk.project.run("test").done();
    desk.project.edit("'sensitive' in", "'sensitve' in");
    let checked = desk.project.run("check");
    assert!((checked.stdout + &checked.stderr).contains("never holds `sensitve`"));
}

#[test]
fn init_marks_the_text_of_tickets() {
    let project = Project::bare();
    project.sql("app.db", "CREATE TABLE support_tickets (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL REFERENCES accounts, subject TEXT, priority INTEGER)");
    project.run("init sqlite:app.db --tenant accounts.id").done();
    project.sql("app.db", "ALTER TABLE support_tickets ADD body TEXT");
    project.run("init --update --yes").done();
    let config = project.read("ambit.toml");
    assert_eq!(
        Vec::from_iter(config.lines().filter(|line| line.starts_with("untrusted"))),
        [r#"untrusted = ["subject", "body"]"#]
    );
}
