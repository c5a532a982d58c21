//! A field that a viewer's roles hide stays hidden in other people's runs.

use serde_json::Value;

use crate::support::{OWNER, Person, Project, SPENT, text};

#[test]
fn an_auditor_or_operator_sees_a_restricted_field_only_with_its_role() {
    let call = r#"{ calls = [{ tool = 'data_query', arguments = '{"entity":"accounts"}' }] }"#;
    let project = Project::with_backend("approver")
        .with_script(&format!("{call}, {{ text = 'It is {{result/rows/0/name}}.' }}"));
    project.edit("[entities.accounts]", "[entities.accounts]\nroles.name = ['writer']");
    project.edit("'operator']", "'operator', 'auditor']");
    let server = project.serve(&[]);
    let start = |path: &str, body: &str| OWNER.sends(server.post(path, body).header("prefer", "wait=10")).1;
    let seen = |roles, run: &Value| {
        let paths = ["", "/events", "/artifacts"].map(|part| format!("/runs/{}{part}", text(&run["runId"])));
        let viewer = Person { user: "viewer", roles, ..OWNER };
        let read = |path: &str| viewer.signs(server.get(path)).send().unwrap().text().unwrap();
        String::from_iter(paths.iter().map(|path| read(path))) + &read("/runs")
    };

    let restricted = [
        start("/tools/data_query", r#"{"entity":"accounts"}"#),
        start(
            "/tools/data_query",
            r#"{"entity":"invoices","where":[{"field":"accounts.name","op":"eq","value":"Sample Bakery"}]}"#,
        ),
        start("/runs", r#"{"agent":"assistant","goal":"Who?"}"#),
    ];
    let plain = start("/tools/data_aggregate", SPENT);
    for role in ["auditor", "operator"] {
        for run in &restricted {
            let shown = seen(role, run);
            assert!(run["status"] == "completed" && shown.contains("ToolCallCompleted"), "{run}");
            assert!(!shown.contains("Bakery"), "{shown}");
        }
        assert!(seen(role, &plain).contains("48.10"));
    }
    assert!(restricted.iter().all(|run| seen("auditor,writer", run).contains("Bakery")));
}
