//! Servers that other people wrote.

use std::env;

use serde_json::json;

use crate::support::{Project, Ran, Running};

#[test]
#[ignore = "needs FastAPI; run scripts/test"]
fn a_fastapi_app_is_fronted_through_its_own_document() {
    let project = Project::of_sources("");
    let app = Running::start(
        project.outsider("python3").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/shop_api.py")),
    );
    let url = &app.url;
    project.append(&format!(
        "[http.shop]
        url = '{url}'
        allow_private = true
        openapi = 'openapi.json'
        headers.X-Tenant = '{{caller.tenant}}'
        operations = {{ orders.from = 'GET /orders', refund.from = 'refund_order*' }}"
    ));
    project.run("lock").done();

    let refund = |order: u8| {
        project.approve(&project.propose(
            "shop_refund",
            json!({ "order_id": order, "body": { "amount": "9.5", "note": "Late" } }),
        ))
    };
    refund(2).done();
    refund(3).fails(1, "No such order");
    assert_eq!(
        project.result("shop_orders", json!({ "ids": [2, 3] }))["body"],
        json!([{ "id": 2, "status": "refunded", "note": "Late" }])
    );
}

#[test]
#[ignore = "needs the reference filesystem server from npm; run scripts/test"]
fn the_reference_filesystem_server_is_fronted() {
    let path = env::var("PATH").unwrap();
    let project = Project::of_sources(&format!(
        "[mcp.fs]
        command = ['mcp-server-filesystem', 'served']
        env.PATH = '{path}'
        shared = true
        tools = {{ read_text_file = 'R1', write_file = 'R4' }}"
    ));
    project.put("served/a.txt", "before");
    let ambit = |line: &str, input: &str| Ran::of(project.command(line).env("PATH", &path), input.as_bytes());
    ambit("lock", "").done();

    let (file, caller) = (project.path("served/a.txt"), "--tenant 1 --json");
    let proposed = ambit(
        &format!("call fs_write_file - {caller}"),
        &json!({ "path": file, "content": "after" }).to_string(),
    )
    .json();
    assert_eq!(project.read("served/a.txt"), "before");
    ambit(
        &format!(
            "approvals approve {} {caller} --user second --role approver",
            proposed["approval"]["id"].as_str().unwrap()
        ),
        "",
    )
    .done();
    let read = ambit(&format!("call fs_read_text_file - {caller}"), &json!({ "path": file }).to_string());
    assert_eq!(read.done().json()["result"]["text"], "after");
    ambit(&format!("call fs_move_file {{}} {caller}"), "").fails(1, "withheld");
}
