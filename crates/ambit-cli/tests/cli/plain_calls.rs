//! Over HTTP, a plain MCP call is answered without `rmcp`. Nobody must be able to tell.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{OWNER, Project, RENAME, SPENT};

#[test]
fn a_call_gets_the_same_reply_by_either_way() {
    let project = Project::with_backend("approver");
    let server = project.serve(&[]);
    let unique = Regex::new(r"(run|req|apr)_[0-9a-f_]+|\d{4}-\d\d-\d\dT[0-9:.]+Z").unwrap();
    let calls = [
        ("data_aggregate", SPENT, json!({})),
        ("data_query", "null", json!({})),
        ("data_query", r#"{"entity":"products"}"#, json!({})),
        ("data_update", RENAME, json!({})),
        ("data_update", RENAME, json!({ "ambit/dryRun": true })),
        ("data_update", RENAME, json!({ "ambit/dryRun": "yes" })),
    ];
    for revision in ["2025-06-18", "2025-11-25", "2026-07-28"] {
        for (tool, arguments, mut meta) in calls.clone() {
            if revision == "2026-07-28" {
                meta["io.modelcontextprotocol/protocolVersion"] = revision.into();
                meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            }
            let params =
                json!({ "name": tool, "arguments": arguments.parse::<Value>().unwrap(), "_meta": meta });
            let call = json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params });
            // Leading space is unusual enough.
            let [plain, through_rmcp] = ["", " "].map(|space| {
                let request = server
                    .post("/mcp", &format!("{space}{call}"))
                    .header("accept", "application/json, text/event-stream");
                let request =
                    request.header("mcp-protocol-version", revision).header("mcp-method", "tools/call");
                let (status, reply) = OWNER.sends(request.header("mcp-name", tool));
                assert_eq!(reply["id"], 7, "{reply}");
                (status, unique.replace_all(&reply.to_string(), "").parse::<Value>().unwrap())
            });
            assert_eq!(plain, through_rmcp, "{revision} {call}");
        }
    }
}
