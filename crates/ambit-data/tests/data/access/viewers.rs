//! What other people see of a caller's runs and approvals.

use std::time::Duration;

use ambit_engine::{ApprovalDecision, Viewer};
use serde_json::{Value, json};

use super::{OWN_OR_SHARED, documents};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::{App, assert_refused, create, delete, update},
};

const MEMBERS_APPROVE: &str = "
    [[entities.documents.access]]
    roles = ['auditor']
    where = 'owner_id = {caller.user}'
    for = ['read']
    [[rules]]
    effect = 'allow'
    risk = ['R1']
    [[rules]]
    effect = 'approve'
    risk = ['R3', 'R4']
    approvers = ['member']";

on_every_engine!(an_approver_decides_only_a_write_whose_rows_they_may_see);

async fn pending(app: &App) -> Vec<String> {
    let page = app.engine.approvals().list(Viewer::Caller(app.caller()), None, None).await.unwrap();
    page.approvals.iter().rev().map(|approval| approval.id.to_string()).collect()
}

async fn an_approver_decides_only_a_write_whose_rows_they_may_see(kind: DatabaseKind) {
    let mut app = documents(kind, &format!("{OWN_OR_SHARED}{MEMBERS_APPROVE}")).await.checked();
    app.as_user("root", "admin");
    let mut held = Vec::new();
    for (tool, arguments) in [
        ("data_update", update("documents", 2, json!({ "title": "new" }))),
        ("data_create", create("documents", json!({ "id": 9, "owner_id": 7 }))),
        ("data_delete", delete("documents", 1)),
        ("data_update", update("documents", 3, json!({ "owner_id": 7 }))),
        ("data_create", create("documents", json!({ "id": 10, "owner_id": 8 }))),
        ("data_create", create("comments", json!({ "id": 9, "document_id": 3 }))),
    ] {
        held.push(app.propose(tool, arguments).await.unwrap().approval.unwrap().id.to_string());
    }
    let (visible, hidden) = held.split_at(3);
    assert_eq!(pending(app.as_user("8", "member")).await, [&held[..1], hidden].concat());
    assert_eq!(pending(app.as_user("7", "member")).await, visible);
    let approvals = app.engine.approvals();
    for id in hidden {
        for approved in [true, false] {
            let decided =
                approvals.decide(app.caller(), id, &ApprovalDecision { approved, comment: None }, None).await;
            assert_refused(decided, "not_an_approver", "may not see the rows");
        }
        assert_refused(
            approvals.wait_for_outcome(app.caller(), id, Duration::ZERO).await,
            "unknown_approval",
            "",
        );
    }
    for id in visible {
        app.approve(id).await;
    }
    assert_eq!(
        app.sql_rows("SELECT id, title FROM documents ORDER BY id").await,
        json!([[2, "new"], [9, null]])
    );
}

#[tokio::test]
async fn someone_elses_run_is_shown_only_to_who_may_see_every_row_of_it() {
    let admins_audit = OWN_OR_SHARED.replace("['admin']", "['admin', 'operator']");
    let mut app =
        documents(DatabaseKind::Sqlite, &format!("{admins_audit}{MEMBERS_APPROVE}")).await.checked();
    app.as_user("8", "member");
    let mut runs = Vec::new();
    for (tool, arguments) in [
        ("data_query", json!({ "entity": "documents" })),
        ("data_query", json!({ "entity": "comments" })),
        ("data_search", json!({ "text": "salary" })),
        ("data_sql", json!({ "sql": "SELECT title FROM documents" })),
        ("data_delete", delete("documents", 3)),
    ] {
        runs.push(app.propose(tool, arguments).await.unwrap().run_id);
    }
    let open = app.propose("data_query", json!({ "entity": "users" })).await.unwrap().run_id;
    let shown = async |app: &App, run| -> Value {
        json!(app.engine.runs().get_with_events(Viewer::Caller(app.caller()), run).await.unwrap())
    };
    for run in &runs {
        assert!(shown(app.as_user("8", "member"), run).await.to_string().contains("salary"));
        assert!(shown(app.as_user("7", "operator"), run).await.to_string().contains("salary"));
        let hidden = shown(app.as_user("7", "auditor"), run).await;
        assert!(!hidden.to_string().contains("salary") && hidden["hidden"] == true, "{hidden}");
    }
    assert!(shown(&app, &open).await.to_string().contains("Bob"));
}
