use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{KEY, Mcp, Project, READER, Revision, each, events};

const LIST_CHANGED: &str = "notifications/tools/list_changed";
const DENY_SEARCH: &str = "[[rules]]\neffect = 'deny'\ntools = ['data_search']";

#[test]
fn a_client_on_stdio_hears_that_its_tools_have_changed() {
    for revision in [Revision::Handshake, Revision::Stateless] {
        let project = Project::new();
        let mut mcp = Mcp::start(&mut project.command(&format!("stdio {READER}")), revision);
        assert_eq!(mcp.greeting["capabilities"]["tools"]["listChanged"], true);
        if revision == Revision::Stateless {
            mcp.send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
            assert_eq!(mcp.receive()["method"], "notifications/subscriptions/acknowledged");
        }
        let names = |mcp: &mut Mcp| {
            each(&mcp.request("tools/list", json!({}))["result"]["tools"], "name").to_string()
        };
        assert!(names(&mut mcp).contains("data_search"));
        project.append(DENY_SEARCH);
        kill_process(Pid::from_child(&mcp.server), Signal::HUP).unwrap();
        assert_eq!(mcp.receive()["method"], LIST_CHANGED);
        assert!(!names(&mut mcp).contains("data_search"));
    }
}

#[test]
fn a_subscription_over_http_hears_only_of_its_own_tools_and_ends_with_its_key() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let params = json!({ "notifications": { "toolsListChanged": true }, "_meta": meta });
    let listen = json!({ "jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params });
    let request = server.post("/mcp", &listen.to_string()).bearer_auth(KEY);
    let response = request
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "subscriptions/listen")
        .send()
        .unwrap();
    let mut messages = BufReader::new(response).lines().flat_map(|line| events(&line.unwrap()));
    assert_eq!(messages.next().unwrap()["method"], "notifications/subscriptions/acknowledged");

    for rule in ["[[rules]]\neffect = 'allow'\nroles = ['another']", DENY_SEARCH] {
        project.append(rule);
        server.reloads();
    }
    assert_eq!(messages.next().unwrap()["method"], LIST_CHANGED);
    project.edit(KEY, &KEY.replace("reader", "other"));
    server.reloads();
    assert_eq!(each(&messages.collect(), "method"), json!([LIST_CHANGED, null]));
}

#[test]
fn a_client_that_http_cannot_notify_is_not_promised_it() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    let (_, reply) = super::send(server.post("/mcp", &hello.to_string()).bearer_auth(KEY));
    assert_eq!(reply["result"]["capabilities"]["tools"], json!({}));
}
