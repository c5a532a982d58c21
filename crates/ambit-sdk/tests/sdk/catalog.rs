//! One catalog, through every head.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{BACKEND_KEY, KEY, Reply, Revision, Served};

type Schemas = BTreeMap<String, (Value, Value)>;

fn listed(tools: &Value) -> Schemas {
    let entry = |tool: &Value| {
        (tool["name"].as_str().unwrap().into(), (tool["inputSchema"].clone(), tool["outputSchema"].clone()))
    };
    tools.as_array().unwrap().iter().map(entry).collect()
}

fn described(document: &Value) -> Schemas {
    let standalone = |schema: &Value| match schema["$ref"].as_str() {
        Some(place) => {
            document.pointer(&place[1..]).unwrap().to_string().replace(place, "#").parse().unwrap()
        }
        None => schema.clone(),
    };
    let entry = |(path, item): (&String, &Value)| {
        let (operation, json) = (&item["post"], "application/json");
        let name = operation["operationId"].as_str().unwrap();
        assert_eq!(*path, format!("/tools/{name}"));
        let input = &operation["requestBody"]["content"][json]["schema"];
        let output = &operation["responses"]["200"]["content"][json]["schema"]["properties"]["result"];
        (name.into(), (standalone(input), standalone(output)))
    };
    document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| path.starts_with("/tools/"))
        .map(entry)
        .collect()
}

#[tokio::test]
async fn http_openapi_and_mcp_offer_the_same_tools_with_the_same_schemas() {
    let served = Served::with("").await;
    for (key, may_write) in [(KEY, false), (BACKEND_KEY, true)] {
        let over_http = listed(&Reply::to(served.get("/tools").bearer_auth(key)).await.ok()["tools"]);
        assert!(over_http.contains_key("probe_echo"));
        assert_eq!(over_http.contains_key("probe_note"), may_write);
        assert_eq!(described(&Reply::to(served.get("/openapi.json").bearer_auth(key)).await.ok()), over_http);
        for revision in Revision::BOTH {
            let reply = Reply::to(served.mcp(revision, "tools/list", json!({})).bearer_auth(key)).await.ok();
            assert_eq!(listed(&reply["result"]["tools"]), over_http, "{revision:?}");
        }
    }
}

#[tokio::test]
async fn every_head_gives_the_same_result_and_the_same_refusal() {
    let served = Served::with("").await;
    let tree = json!({ "name": "root", "children": [{ "name": "leaf", "children": [] }] });
    assert_eq!(Reply::to(served.call("probe_echo").body(tree.to_string())).await.ok()["result"], tree);
    Reply::to(served.call("probe_note")).await.refused(403, "policy_denied");
    Reply::to(served.call("probe_ledger")).await.refused(403, "scope_missing");
    Reply::to(served.call("probe_nothing")).await.refused(404, "unknown_tool");
    for revision in Revision::BOTH {
        let echo = served.mcp(revision, "tools/call", json!({ "name": "probe_echo", "arguments": tree }));
        assert_eq!(Reply::to(echo.bearer_auth(KEY)).await.ok()["result"]["structuredContent"], tree);
        let denied = Reply::to(served.mcp_call(revision, "probe_note")).await;
        assert!(denied.json["result"]["isError"] == true && denied.text.contains("policy_denied"));
        let unknown = Reply::to(served.mcp_call(revision, "probe_nothing")).await;
        assert_eq!(unknown.json["error"]["code"], -32602);
    }
}

#[tokio::test]
async fn the_document_marks_writes_and_names_the_security_in_use() {
    let served = Served::with("server.public_url = 'https://api.example.com/ambit/'").await;
    let document = Reply::to(served.get("/openapi.json")).await.ok();
    let operation = |tool: &str| &document["paths"][format!("/tools/{tool}")]["post"];
    assert_eq!(operation("probe_note")["x-openai-isConsequential"], true);
    assert_eq!(operation("probe_whoami")["x-openai-isConsequential"], false);
    assert_eq!(operation("probe_whoami")["responses"]["429"]["$ref"], "#/components/responses/Error");
    assert_eq!(document["security"], json!([{ "bearer": [] }, { "apiKey": [] }]));
    assert_eq!(document["servers"], json!([{ "url": "https://api.example.com/ambit" }]));
    for (key, may_delegate) in [(KEY, false), (BACKEND_KEY, true)] {
        assert_eq!(
            Reply::to(served.get("/openapi.json").bearer_auth(key)).await.text.contains("Ambit-Tenant"),
            may_delegate
        );
    }
    Reply::to(served.get("/openapi.json").bearer_auth("wrong")).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn a_revision_with_batches_is_not_agreed_to() {
    let served = Served::with("").await;
    for (asked, is_agreed) in [("2025-03-26", false), ("2025-06-18", true)] {
        let hello = json!({ "protocolVersion": asked, "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello });
        let request =
            served.request(Method::POST, "/mcp").bearer_auth(KEY).header("content-type", "application/json");
        let agreed =
            Reply::to(request.body(message.to_string())).await.ok()["result"]["protocolVersion"].take();
        assert_eq!(agreed.as_str().unwrap() == asked, is_agreed);
    }
}

#[tokio::test]
async fn the_version_lists_the_capabilities_in_use() {
    let capabilities = &Reply::to(Served::with("").await.get("/version")).await.ok()["capabilities"];
    assert_eq!((&capabilities[0]["name"], &capabilities[0]["version"]), (&json!("probe"), &json!("1.2.3")));
    assert_eq!(capabilities[1], Value::Null);
}
