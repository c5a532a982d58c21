//! A written row satisfies an entry before and after the write.

use serde_json::json;

use super::{OWN_OR_SHARED, documents};
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::{assert_refused, create, delete, update},
};

on_every_engine!(
    a_write_and_its_preview_are_refused_alike,
    a_cascade_reaches_only_rows_that_the_caller_may_change,
    an_undo_needs_access_too,
    a_row_that_its_creator_may_not_read_is_not_shown,
);

async fn a_write_and_its_preview_are_refused_alike(kind: DatabaseKind) {
    let mut app = documents(kind, OWN_OR_SHARED).await.checked();
    let title = || json!({ "title": "new" });
    let cases = [
        ("data_update", update("documents", 3, title()), "unknown_row", "no row with this key"),
        ("data_delete", delete("comments", 2), "unknown_row", "no row with this key"),
        (
            "data_create",
            create("comments", json!({ "id": 9, "document_id": 3 })),
            "unknown_row",
            "must refer to a row",
        ),
        ("data_update", update("documents", 2, title()), "row_access_denied", "may not update this row"),
        ("data_delete", delete("documents", 2), "row_access_denied", "may not delete this row"),
        (
            "data_update",
            update("documents", 1, json!({ "owner_id": 8 })),
            "row_access_denied",
            "these values",
        ),
        (
            "data_create",
            create("documents", json!({ "id": 9, "owner_id": 8 })),
            "row_access_denied",
            "these values",
        ),
        ("data_create", create("documents", json!({ "id": 9 })), "row_access_denied", "these values"),
    ];
    for (tool, arguments, reason, saying) in cases {
        assert_refused(app.preview(tool, arguments.clone()).await, reason, saying);
        assert_refused(app.call(tool, arguments).await, reason, saying);
    }
    app.call("data_update", update("documents", 1, title())).await.unwrap();
    app.call("data_create", create("documents", json!({ "id": 9, "owner_id": 7 }))).await.unwrap();
    assert_refused(
        app.as_role("guest").call("data_delete", delete("documents", 9)).await,
        "row_access_denied",
        "any row",
    );

    // No preview can tell what a trigger will do, so the stored row is checked too.
    app.db.run(match kind {
        DatabaseKind::Sqlite => "CREATE TRIGGER give AFTER UPDATE OF title ON documents BEGIN UPDATE documents SET owner_id = 8 WHERE id = NEW.id; END",
        DatabaseKind::Postgres => "CREATE FUNCTION give() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.owner_id = 8; RETURN NEW; END';
            CREATE TRIGGER give BEFORE UPDATE ON documents FOR EACH ROW EXECUTE FUNCTION give()",
        DatabaseKind::MySql(_) => "CREATE TRIGGER give BEFORE UPDATE ON documents FOR EACH ROW SET NEW.owner_id = 8",
    });
    assert_eq!(
        app.as_role("member").refusal("data_update", update("documents", 9, title())).await,
        "row_access_denied"
    );
    assert_eq!(
        app.sql_rows("SELECT id FROM documents WHERE owner_id = 7 ORDER BY id").await,
        json!([[1], [9]])
    );
}

async fn a_cascade_reaches_only_rows_that_the_caller_may_change(kind: DatabaseKind) {
    let own_comments = "[[entities.comments.access]]\nfor = ['read']\n[[entities.comments.access]]\nwhere = 'author_id = {caller.user}'";
    let mut app = documents(kind, &format!("{OWN_OR_SHARED}{own_comments}")).await.checked();
    assert_refused(
        app.call("data_delete", delete("documents", 1)).await,
        "cascade_refused",
        "may not change",
    );
    app.as_user("8", "member").call("data_delete", delete("documents", 3)).await.unwrap();
    assert_eq!(app.as_role("admin").sql_rows("SELECT id FROM comments ORDER BY id").await, json!([[1], [3]]));
}

async fn an_undo_needs_access_too(kind: DatabaseKind) {
    let mut app = documents(kind, OWN_OR_SHARED).await.checked();
    let written = app
        .as_role("admin")
        .propose("data_update", update("documents", 3, json!({ "owner_id": 7 })))
        .await
        .unwrap();
    assert_refused(app.as_role("member").undo(&written.run_id).await, "row_access_denied", "these values");
    app.as_role("admin").undo(&written.run_id).await.unwrap();
    assert_eq!(app.sql_rows("SELECT owner_id FROM documents WHERE id = 3").await, json!([[8]]));
}

async fn a_row_that_its_creator_may_not_read_is_not_shown(kind: DatabaseKind) {
    let app = documents(kind, "[[entities.documents.access]]\nfor = ['create']").await.checked();
    let created =
        app.call("data_create", create("documents", json!({ "id": 9, "title": "tip" }))).await.unwrap();
    assert_eq!(created["row"], json!({ "id": 9, "title": "tip" }));
}
