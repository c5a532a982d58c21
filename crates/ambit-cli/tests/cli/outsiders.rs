//! Programs of other makers, as judges.

use std::fs;

use serde_json::json;

use crate::support::{KEY, Mock, Project, READER, RENAME, SPENT, WRITER, reply};

#[test]
#[ignore = "needs the official MCP SDK, which scripts/test installs"]
fn the_official_python_client_lists_and_calls_the_tools_over_both_transports() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    let client = [concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/mcp_client.py"), SPENT];
    let stdio: Vec<_> = [env!("CARGO_BIN_EXE_ambit"), "stdio"].into_iter().chain(READER.split(' ')).collect();
    let tools = ["data_describe", "data_query", "data_aggregate", "data_search", "data_sql"];
    let expected = json!({ "tools": tools, "rows": [{ "spent": "48.10" }], "refused": true });
    for transport in [&stdio[..], &[&format!("{}/mcp", server.url), KEY]] {
        let seen = project.run_outsider("python", &[&client, transport].concat()).json();
        assert_eq!(seen, json!({ "2025-11-25": expected, "2026-07-28": expected }));
    }
}

#[test]
#[ignore = "needs openapi-spec-validator, which scripts/test installs"]
fn a_validator_accepts_the_openapi_document() {
    let project = Project::new().with_key();
    let server = project.serve(&[]);
    for request in [server.get("/openapi.json"), server.get("/openapi.json").bearer_auth(KEY)] {
        fs::write(project.path("openapi.json"), request.send().unwrap().text().unwrap()).unwrap();
        assert!(
            project
                .run_outsider("openapi-spec-validator", &["--schema", "3.1", "openapi.json"])
                .stdout
                .contains("OK")
        );
    }
}

#[test]
#[ignore = "needs schemathesis, which scripts/test installs"]
fn schemathesis_finds_no_fault_and_no_reply_outside_the_document() {
    let project = Project::new().with_key();
    project.append("[server]\nrate_limit = 0\nfailed_sign_in_limit = 0");
    let server = project.serve(&[]);
    let (document, header) = (format!("{}/openapi.json", server.url), format!("x-api-key: {KEY}"));
    let checks =
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let arguments = [
        "run",
        &document,
        "--header",
        &header,
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "20",
        "--phases",
        "fuzzing,stateful",
    ];
    let report = project.run_outsider("schemathesis", &arguments).stdout;
    let total = report.split(" total").next().unwrap().rsplit(' ').next().unwrap();
    assert!(report.contains(&format!("Tested: {total}\n")), "{report}");
}

#[test]
#[ignore = "needs securesystemslib, which scripts/test installs"]
fn an_independent_dsse_library_verifies_evidence() {
    let project = Project::new().with_spending_agent();
    let id = project.run(&format!("run assistant Total? {READER} --json")).done().json()["runId"].take();
    project.export(id.as_str().unwrap(), &project);
    let verifier = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/verify_dsse.py");
    let statement = project.run_outsider("python", &[verifier, "run.json", "key.pem"]).json();
    assert_eq!(
        json!([statement["_type"], statement["subject"][0]["name"]]),
        json!(["https://in-toto.io/Statement/v1", id])
    );
}

#[test]
#[ignore = "needs the official MCP SDK, which scripts/test installs"]
fn the_official_python_client_asks_its_user_where_the_rule_and_the_transport_allow() {
    let cases = [
        ("legacy", "stdio", "requester", "accept", "done"),
        ("auto", "stdio", "requester", "accept", "done"),
        ("auto", "http", "requester", "accept", "done"),
        ("legacy", "stdio", "requester", "decline", "rejected"),
        ("auto", "http", "requester", "decline", "rejected"),
        ("legacy", "stdio", "requester", "cancel", "dismissed"),
        ("legacy", "stdio", "approver", "accept", "not asked"),
        ("legacy", "http", "requester", "accept", "not asked"),
    ];
    for (mode, transport, approver, action, expected) in cases {
        let project = Project::writable().with_key();
        project.edit("roles = ['reader']", "roles = ['writer']");
        project.edit("approvers = [\"approver\"]", &format!("approvers = ['{approver}']"));
        let server = (transport == "http").then(|| project.serve(&[]));
        let url = server.as_ref().map(|server| format!("{}/mcp", server.url));
        let stdio = || [env!("CARGO_BIN_EXE_ambit"), "stdio"].into_iter().chain(WRITER.split(' ')).collect();
        let client = [
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/mcp_confirm.py"),
            mode,
            action,
            "data_update",
            RENAME,
        ];
        let seen = project
            .run_outsider(
                "python",
                &[client.into(), url.as_ref().map_or_else(stdio, |url| vec![url, KEY])].concat(),
            )
            .json();
        let was_shown = seen["asked"][0]
            .as_str()
            .is_some_and(|message| message.contains(r#""Sample Bakery" → "Renamed""#));
        let outcome = match (was_shown, seen["content"]["status"] == "waiting_for_approval") {
            (true, true) => "dismissed",
            (false, true) => "not asked",
            (true, _) if seen["error"] == true => "rejected",
            (true, _) if seen["content"]["row"]["name"] == "Renamed" => "done",
            _ => panic!("{seen}"),
        };
        assert_eq!(outcome, expected, "{mode} over {transport}");
        assert_eq!(
            project.select::<bool>("SELECT name = 'Renamed' FROM accounts WHERE id = 1"),
            expected == "done"
        );
    }
}

#[test]
#[ignore = "needs botocore, which scripts/test installs"]
fn awss_own_library_gives_a_request_the_same_signature() {
    let (project, bedrock) = (Project::new(), Mock::start(|_, _| reply(403, "", "")));
    project.append(&format!(
        "[models.main]\nprovider = 'anthropic'\nmodel = 'm'\nbase_url = '{}/a:b%20c/anthropic?z=1&a=x%2Fy'
        aws = {{ region = 'eu-west-1', access_key_id = 'AKIDEXAMPLE', secret_access_key = 'example/secret+key', session_token = 'session' }}
        [agents.assistant]\nmodel = 'main'\ninstructions = 'Olá.'",
        bedrock.url
    ));
    project.run(&format!("run assistant Go {READER}")).fails(1, "model_rejected");
    let sent = bedrock.only();
    let (url, time) = (sent.line.replace("POST ", &bedrock.url), sent.header("x-amz-date").unwrap());
    let judge = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/sigv4.py");
    let signature = project.run_outsider("python", &[judge, &url, time, "session", &sent.body]).stdout;
    let expected = format!(
        "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/{}/eu-west-1/bedrock/aws4_request, \
         SignedHeaders=host;x-amz-date;x-amz-security-token, Signature={}",
        &time[..8],
        signature.trim()
    );
    assert_eq!(sent.header("authorization"), Some(&*expected));
}
