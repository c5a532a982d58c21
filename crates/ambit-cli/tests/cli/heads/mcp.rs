use serde_json::{Value, json};

use super::{Assistant, OWNER, Person, each, text};
use crate::support::{Mcp, Revision, WRITER};

fn request(assistant: &Assistant, person: Person, method: &str, params: Value) -> Value {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let request = assistant
        .server
        .post("/mcp", &body.to_string())
        .header("accept", "application/json, text/event-stream");
    person.sends(request.header("mcp-protocol-version", "2025-11-25")).1["result"].take()
}

pub(super) fn ask(assistant: &Assistant, person: Person, arguments: Value) -> Value {
    request(assistant, person, "tools/call", json!({ "name": "ask_assistant", "arguments": arguments }))
}

#[test]
fn an_agent_is_a_tool_for_those_who_may_start_it() {
    let (assistant, reader) =
        (Assistant::start("approver", "roles = ['writer']"), Person { roles: "reader", ..OWNER });
    let is_listed = |person| {
        each(&request(&assistant, person, "tools/list", json!({}))["tools"], "name")
            .to_string()
            .contains("ask_assistant")
    };
    assert_eq!([OWNER, reader].map(is_listed), [true, false]);
    assert_eq!(ask(&assistant, reader, json!({ "question": "total" }))["isError"], true);
    assert!(ask(&assistant, OWNER, json!({ "goal": "total" })).to_string().contains("unknown field `goal`"));
    assert!(assistant.model.peek().is_empty());
}

#[test]
fn a_write_waits_and_a_follow_up_over_stdio_learns_how_it_ended() {
    let assistant = Assistant::start("approver", "");
    let waiting = ask(&assistant, OWNER, json!({ "question": "rename Renamed" }))["structuredContent"].take();
    assert_eq!(
        (text(&waiting["status"]), &*assistant.account_name()),
        ("waiting_for_approval", "Sample Bakery")
    );
    assistant.approve(&waiting["approvals"][0]);
    assistant.rested(OWNER, &waiting);

    let mut stdio = Mcp::start(
        &mut assistant.project.command(&format!("stdio {WRITER} --user owner")),
        Revision::Stateless,
    );
    let answer = stdio
        .call("ask_assistant", json!({ "question": "And?", "conversationId": waiting["conversationId"] }));
    assert_eq!(answer["structuredContent"]["answer"], "You said: And?");
    assert!(text(&assistant.last_prompt()["messages"][3]["content"]).contains("Renamed"));
}

#[test]
#[ignore = "needs the official MCP SDK, which scripts/test installs"]
fn the_official_client_confirms_an_agents_write_in_both_revisions() {
    let assistant = Assistant::start("requester", "");
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/mcp_confirm.py");
    for (mode, action, name) in
        [("legacy", "accept", "legacy"), ("auto", "decline", "legacy"), ("auto", "accept", "auto")]
    {
        let question = json!({ "question": format!("rename {mode}") }).to_string();
        let arguments =
            [client, mode, action, "ask_assistant", &question, env!("CARGO_BIN_EXE_ambit"), "stdio"];
        let seen = assistant
            .project
            .run_outsider("python", &Vec::from_iter(arguments.into_iter().chain(WRITER.split(' '))))
            .json();
        assert!(text(&seen["asked"][0]).contains(mode) && seen["content"]["status"] == "completed", "{seen}");
        assert_eq!(assistant.account_name(), name);
    }
}
