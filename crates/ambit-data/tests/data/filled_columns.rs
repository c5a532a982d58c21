//! Writing as the app would: `fill`, `operations` and `soft_delete`.

use ambit_data::init::Choices;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, CONFIRM_ALL, assert_refused, create, delete, update},
};

on_every_engine!(
    times_authors_and_versions_are_filled_in,
    an_undo_fills_them_in_again,
    a_soft_delete_marks_its_row_and_can_be_undone,
    an_entity_takes_only_its_operations,
    an_approval_covers_what_is_filled_in,
);

const TABLES: &str = "
    CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (7), (8);
    CREATE TABLE tickets (
        id INTEGER PRIMARY KEY, org INTEGER NOT NULL, subject TEXT,
        created_at TIMESTAMP NOT NULL, updated_at TIMESTAMP NOT NULL, touched BIGINT,
        created_by INTEGER NOT NULL REFERENCES users, updated_by TEXT, lock_version INTEGER NOT NULL,
        deleted_at TIMESTAMP, deleted_by INTEGER
    );
    CREATE TABLE replies (id INTEGER PRIMARY KEY, ticket_id INTEGER NOT NULL REFERENCES tickets ON DELETE CASCADE);
    INSERT INTO tickets VALUES (1, 1, 'old', '2020-01-01 00:00:00.000', '2020-01-01 00:00:00.000', 0, 8, '8', 4, NULL, NULL);
    INSERT INTO replies VALUES (1, 1)";

const ENTITIES: &str = "
    [entities.tickets]
    tenant = 'org'
    fields = ['id', 'subject']
    writable = ['id', 'subject']
    unix_time.touched = 's'
    filter.deleted_at = { is_null = true }
    soft_delete = 'deleted_at'
    fill = { created_at = 'create_time', updated_at = 'update_time', touched = 'update_time', created_by = 'creator', updated_by = 'updater', deleted_by = 'deleter', lock_version = 'version' }
    [entities.replies]
    tenant = { via = 'ticket' }
    fields = ['id']
    relations.ticket = { to = 'tickets', on = { ticket_id = 'id' } }
    [entities.stored]
    table = 'tickets'
    tenant = 'org'
    unix_time.touched = 's'
    fields = ['id', 'subject', 'created_at', 'updated_at', 'touched', 'created_by', 'updated_by', 'lock_version', 'deleted_at', 'deleted_by']
";

async fn tickets(kind: DatabaseKind, entities: &str) -> App {
    let mut app = App::on(Db::of(kind, TABLES), entities).await.checked();
    app.as_user("7", "member");
    app
}

/// The row's values in a line, with `now` for each time of the last minute.
async fn stored(app: &App, id: i64) -> String {
    let rows =
        app.rows(json!({ "entity": "stored", "where": [{ "field": "id", "op": "eq", "value": id }] })).await;
    let is_recent =
        |time: Timestamp| Timestamp::now().duration_since(time).abs() < SignedDuration::from_mins(1);
    let short = |value: &Value| match value.as_str().map(|text| (text, text.parse())) {
        Some((_, Ok(time))) => if is_recent(time) { "now" } else { "then" }.into(),
        Some((text, Err(_))) => text.into(),
        None => value.to_string(),
    };
    Vec::from_iter(rows[0].as_object().into_iter().flatten().skip(1).map(|(_, value)| short(value))).join(" ")
}

async fn times_authors_and_versions_are_filled_in(kind: DatabaseKind) {
    let mut app = tickets(kind, ENTITIES).await;
    app.call("data_create", create("tickets", json!({ "id": 2, "subject": "new" }))).await.unwrap();
    app.call("data_update", update("tickets", 1, json!({ "subject": "changed" }))).await.unwrap();
    assert_eq!(stored(&app, 2).await, "new now now now 7 7 0 null null");
    assert_eq!(stored(&app, 1).await, "changed then now now 8 7 5 null null");
    if matches!(kind, DatabaseKind::Sqlite) {
        assert_eq!(app.db.show("length(updated_at)", "tickets"), "23; 23");
    }
    for user in ["07", "ann"] {
        let created =
            app.as_user(user, "member").preview("data_create", create("tickets", json!({ "id": 3 }))).await;
        assert_refused(created, "user_not_storable", user);
    }
}

async fn an_undo_fills_them_in_again(kind: DatabaseKind) {
    let app = tickets(kind, ENTITIES).await;
    let mut runs = Vec::new();
    for (tool, arguments) in [
        ("data_update", update("tickets", 1, json!({ "subject": "a" }))),
        ("data_update", update("tickets", 1, json!({ "subject": "b" }))),
        ("data_create", create("tickets", json!({ "id": 2 }))),
        ("data_update", update("tickets", 2, json!({ "subject": "c" }))),
    ] {
        runs.push(app.propose(tool, arguments).await.unwrap().run_id);
    }
    assert_refused(app.undo(&runs[0]).await, "stale_preview", "has changed");
    for run in runs.iter().rev() {
        app.undo(run).await.unwrap();
    }
    assert_eq!([stored(&app, 1).await, stored(&app, 2).await], ["old then now now 8 7 8 null null", ""]);
}

async fn a_soft_delete_marks_its_row_and_can_be_undone(kind: DatabaseKind) {
    let own = "[[entities.tickets.access]]\nwhere = 'subject IS NOT NULL AND deleted_at IS NULL'";
    let app = tickets(kind, &format!("{ENTITIES}{own}")).await;
    let proposed = app.propose("data_delete", delete("tickets", 1)).await.unwrap();
    let before = json!({ "id": 1, "subject": "old" });
    assert_eq!(
        json!(proposed.approval.as_ref().unwrap().preview),
        json!({ "operation": "delete", "soft": true, "entity": "tickets", "key": { "id": 1 }, "before": before, "cascade": [] })
    );
    let run = proposed.run_id.clone();
    assert_eq!(app.confirm(proposed).await.unwrap()["row"], before);
    assert_eq!(stored(&app, 1).await, "old then now now 8 7 5 now 7");
    assert_eq!(app.refusal("data_delete", delete("tickets", 1)).await, "unknown_row");

    let undo = app.undo(&run).await.unwrap();
    let shown = json!(undo.approvals[0].preview);
    assert_eq!(json!([shown["restores"], shown["after"]]), json!([true, before]));
    app.approve(&undo.approvals[0].id.to_string()).await;
    assert_eq!(stored(&app, 1).await, "old then now now 8 7 6 null null");
    assert_eq!(app.rows(json!({ "entity": "replies" })).await, json!([{ "id": 1 }]));

    // Without its column, a delete must not fall back to removing the row.
    let app = tickets(kind, &ENTITIES.replace("filter.deleted_at = { is_null = true }", "")).await;
    let mut migrated = app.migrated("ALTER TABLE tickets RENAME deleted_at TO discarded_at").await;
    assert_eq!(
        migrated.as_user("7", "member").refusal("data_delete", delete("tickets", 1)).await,
        "entity_not_writable"
    );
}

async fn an_entity_takes_only_its_operations(kind: DatabaseKind) {
    let entities = ENTITIES
        .replace("soft_delete =", "operations = ['update']\nsoft_delete =")
        .replace("fields = ['id']", "fields = ['id']\noperations = ['delete']");
    let app = tickets(kind, &entities).await;
    for (tool, arguments, saying) in [
        ("data_delete", delete("tickets", 1), "takes only data_update"),
        ("data_create", create("tickets", json!({ "id": 2 })), "takes only data_update"),
        ("data_update", update("replies", 1, json!({ "id": 2 })), "takes only data_delete"),
    ] {
        assert_refused(app.call(tool, arguments).await, "entity_not_writable", saying);
    }
    app.call("data_delete", delete("replies", 1)).await.unwrap();
    let described = app.call("data_describe", json!({ "entity": "tickets" })).await.unwrap();
    assert_eq!(described["entities"][0]["operations"], json!(["update"]));
}

async fn an_approval_covers_what_is_filled_in(kind: DatabaseKind) {
    let binding = async |entities: &str| {
        let app = tickets(kind, entities).await;
        let authorize = |now| {
            ambit_engine::authorize(
                &app.engine.snapshot(),
                app.caller(),
                "data_delete",
                delete("tickets", 1),
                now,
            )
        };
        [Timestamp::UNIX_EPOCH, Timestamp::now()]
            .map(|now| authorize(now).ok().unwrap().plan().action.binding().unwrap())
    };
    let [proposed, approved] = binding(&format!("{ENTITIES}{CONFIRM_ALL}")).await;
    assert_eq!(proposed, approved);
    if matches!(kind, DatabaseKind::Sqlite) {
        let hard = ENTITIES.replace("soft_delete = 'deleted_at'", "").replace("deleted_by = 'deleter', ", "");
        assert_eq!(binding(ENTITIES).await[0], proposed);
        assert_ne!(binding(&hard).await[0], proposed);
    }
}

#[tokio::test]
async fn a_column_that_cannot_be_filled_is_reported() {
    for (old, new, saying) in [
        ("writable = ['id', 'subject']", "operations = ['update']", "needs fields in `writable`"),
        ("lock_version = 'version'", "subject = 'updater'", "take it out of `writable`"),
        ("lock_version = 'version'", "org = 'creator'", "the tenant column"),
        ("lock_version = 'version'", "lock_version = 'update_time'", "`unix_time` can make it a timestamp"),
        ("lock_version = 'version'", "deleted_at = 'update_time'", "is in `fill` too"),
        ("soft_delete = 'deleted_at'", "", "only an entity with `soft_delete`"),
    ] {
        let problems = App::unchecked(TABLES, &ENTITIES.replace(old, new)).await.problems;
        assert!(
            problems.iter().any(|it| it.is_error() && it.message.contains(saying)),
            "{saying}: {problems:#?}"
        );
    }
}

#[tokio::test]
async fn init_proposes_them() {
    let choices =
        Choices { tenant: Some("org".into()), writable: vec!["tickets".into()], ..Choices::default() };
    let text = Db::new(TABLES).proposal(&choices).await.unwrap().to_toml("sqlite:app.db");
    let expected = r#"operations = ["create", "update", "delete"]
soft_delete = "deleted_at"
fill.created_at = "create_time"
fill.updated_at = "update_time"
fill.created_by = "creator"
fill.updated_by = "updater"
fill.lock_version = "version"
fill.deleted_by = "deleter"
"#;
    assert!(text.contains(expected) && text.contains(r#"writable = ["subject", "touched"]"#), "{text}");
    let mut app = App::chosen(Db::new(TABLES), &choices).await;
    assert_eq!(
        app.as_user("7", "writer").preview("data_delete", delete("tickets", 1)).await.unwrap()["soft"],
        true
    );
}

#[tokio::test]
async fn a_time_is_never_written_as_text_among_numbers() {
    let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT, updatedAt DATETIME, deletedAt DATETIME);
        INSERT INTO t VALUES (1, '', 1767261600123, NULL)";
    let choices = Choices { writable: vec!["t".into()], ..Choices::default() };
    let text = Db::new(sql).proposal(&choices).await.unwrap().to_toml("sqlite:app.db");
    let app = App::new(sql, &text[text.find("[entities").unwrap()..]).await;
    app.call("data_delete", delete("t", 1)).await.unwrap();
    assert_eq!(
        app.db.show("updatedAt > 1767261600123, typeof(updatedAt), deletedAt = updatedAt", "t"),
        "1 'integer' 1"
    );

    let entity =
        "[entities.t]\nshared = true\nfields = ['id', 'v']\nwritable = ['v']\nfill.updatedAt = 'update_time'";
    let app = App::new(sql, entity).await;
    assert_refused(
        app.call("data_update", update("t", 1, json!({ "v": "a" }))).await,
        "invalid_arguments",
        "`unix_time`",
    );
}
