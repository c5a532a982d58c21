use std::fs;

use serde_json::json;

use crate::support::{Project, READER, read_page, samples};

fn project(manifest: &[u8]) -> Project {
    let project = Project::bare();
    project.put("ambit.toml", &samples(&read_page("docs/reference/contracts.md"), "toml")[0]);
    fs::write(project.path("app.manifest.json"), manifest).unwrap();
    project
}

fn manifest() -> String {
    let server = |entity| json!({ "plane": "server", "kind": "entity_read", "entity": entity });
    let invoice = json!({ "key": "invoice", "fields": [{ "key": "issuedOn" }], "data": { "table": "invoices", "tenantIdColumn": "account_id" } });
    let tools = json!([
        { "name": "listInvoices", "mode": "read", "execution": server("invoice") },
        { "name": "listRefunds", "mode": "read", "execution": server("refund") },
        { "name": "navigateTo", "mode": "read" },
    ]);
    format!(
        "{:#}",
        json!({ "agent": { "persona": { "name": "Caixa número 1" }, "entities": [invoice], "tools": tools } })
    )
}

#[test]
fn tools_and_check_show_the_three_parts_however_the_manifest_was_saved() {
    let windows = manifest().replace('\n', "\r\n");
    let utf16 = Vec::from_iter(format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [manifest().into_bytes(), format!("\u{feff}{windows}").into_bytes(), utf16] {
        let project = project(&saved);
        let catalog = project.run(&format!("tools {READER} --json")).done().json();
        assert_eq!(
            json!([catalog["tools"][0]["name"], catalog["clientTools"], catalog["dropped"][0]["name"]]),
            json!(["listInvoices", ["navigateTo"], "listRefunds"])
        );
        assert!(catalog["instructions"].as_str().unwrap().starts_with("Your name is Caixa número 1."));
        for command in ["check", "tools --role reader"] {
            let shown = project.run(command).done().stdout;
            assert!(shown.contains("navigateTo") && shown.contains("listRefunds"), "{shown}");
        }
        let reply = project.run(&format!("call listInvoices {{}} {READER} --json")).done().json();
        assert!(reply["result"]["rows"][0]["issuedOn"].is_string());
        project.run("audit verify").done();
    }
}

#[test]
fn a_malformed_manifest_is_an_error_that_names_the_cause() {
    for (manifest, saying) in [
        (&b"{\n\"agent\": {,}}"[..], "line 2"),
        (b"", "not JSON"),
        (b"{\"name\": \"\xe9\"}", "UTF-8"),
        (br#"{"agent": {"entities": {}}}"#, "agent.entities"),
    ] {
        project(manifest).run("check").fails(2, saying);
    }
    let project = project(b"");
    fs::remove_file(project.path("app.manifest.json")).unwrap();
    project.run("check").fails(2, "cannot read app.manifest.json");
}
