//! Which columns are offered, hidden by a filter, and writable.

use ambit_data::init::Choices;
use serde_json::json;

use super::choices;
use crate::{engines::Db, support::App};

#[tokio::test]
async fn columns_that_look_like_secrets_are_left_out_with_a_comment() {
    let secret = [
        "password",
        "PasswordHash",
        "encrypted_ssn",
        "APIKey",
        "apitoken",
        "client_secret",
        "salt",
        "private_key_pem",
        "recovery_codes",
        "key",
        "pin",
        "openai_key",
        "two_factor_codes",
        "hashes",
        "seed_phrase",
    ];
    let plain = [
        "name TEXT",
        "secretary TEXT",
        "hashtag TEXT",
        "sort_key TEXT",
        "zip_code TEXT",
        "token_count INTEGER",
        "input_tokens INTEGER",
        "password_changed_at DATETIME",
        "has_password BOOLEAN",
    ];
    let db = Db::new(&format!("CREATE TABLE api_keys ({}, {})", secret.join(", "), plain.join(", ")));
    let proposal = db.proposal(&Choices::default()).await.unwrap();
    assert_eq!(
        Vec::from_iter(proposal.withheld_columns.iter().map(|(name, _)| name.clone())),
        secret.map(|name| format!("api_keys.{name}"))
    );
    let text = proposal.to_toml("sqlite:app.db");
    assert!(
        text.contains("# Withheld: PasswordHash: it looks like a secret.")
            && !text.contains("\"PasswordHash\"")
    );
}

#[tokio::test]
async fn documents_are_withheld_however_they_are_declared() {
    let sql = r#"CREATE TABLE t (
            id INTEGER PRIMARY KEY, title TEXT, body TEXT, extra JSON, provider_config TEXT, requestBody TEXT, data TEXT, state TEXT,
            late TEXT, twice TEXT, php TEXT
        );
        INSERT INTO t (title, body, data, state) VALUES ('{draft}', '[1] A note', ' { "key": "x" }', '---' || char(10) || 'key: x');
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 500) INSERT INTO t (late) SELECT '' FROM n;
        INSERT INTO t (late, twice, php) VALUES ('{"key":"x"}', '"{\"key\":1}"', 'a:1:{s:3:"key";i:1;}')"#;
    assert_eq!(
        App::inferred(sql, None).await.rows(json!({ "entity": "t" })).await[0],
        json!({ "id": 1, "title": "{draft}", "body": "[1] A note" })
    );
}

#[tokio::test]
async fn automatic_keys_and_undeclared_references_are_not_made_writable() {
    let sql = "CREATE TABLE notes (id INTEGER PRIMARY KEY, org INTEGER, inbox_id INTEGER, body TEXT);
        CREATE TABLE tags (name TEXT PRIMARY KEY, org INTEGER)";
    let writable = vec!["notes".into(), "tags".into()];
    let db = Db::new(sql);
    let proposal = db.proposal(&Choices { writable, ..choices("org", &[], &[]) }).await.unwrap();
    let text = proposal.to_toml("sqlite:app.db");
    let lists = Vec::from_iter(text.lines().filter(|line| line.starts_with("writable")));
    assert_eq!(lists, [r#"writable = ["body"]"#, r#"writable = ["name"]"#]);
}

#[tokio::test]
async fn a_secret_is_known_by_its_values_or_by_its_table() {
    let sql = "CREATE TABLE hooks (id INTEGER PRIMARY KEY, a TEXT, b TEXT, c TEXT, d TEXT, site TEXT, note TEXT);
        INSERT INTO hooks VALUES (1, '$2b$12$abcdefgh', 'sk_live_0123456789', 'https://hooks.slack.com/services/T0',
            'postgres://app:pw@db/app', 'https://example.com/?page=1', 'skip the $2 fee');
        CREATE TABLE links (link TEXT, digest_of TEXT, order_id TEXT, class TEXT, file TEXT);
        INSERT INTO links VALUES ('q7XkP2mZr9TbW4nLc8YvD3sH', NULL, 'q7XkP2mZr9TbW4nLc8YvD3sH', 'ActiveRecordConnectionError', 'report-2026-01-31-final');
        CREATE TABLE sessions (id TEXT PRIMARY KEY, ip TEXT); CREATE TABLE chat_sessions (id TEXT PRIMARY KEY);
        CREATE TABLE settings (name TEXT, value TEXT); CREATE TABLE readings (name TEXT, value TEXT)";
    let withheld = Db::new(sql).proposal(&Choices::default()).await.unwrap().withheld_columns;
    assert_eq!(
        Vec::from_iter(withheld.iter().map(|(name, _)| name)),
        [
            "hooks.a",
            "hooks.b",
            "hooks.c",
            "hooks.d",
            "links.link",
            "links.digest_of",
            "sessions.id",
            "settings.value"
        ]
    );
}

#[tokio::test]
async fn deleted_rows_are_filtered_out_and_no_others() {
    let cases = [
        ("deleted_at DATETIME", "NULL", "'2026-01-01 00:00:00'", json!([1])),
        ("discardedAt TEXT", "NULL", "'2026-01-01'", json!([1])),
        ("is_deleted BOOLEAN", "NULL", "1", json!([1])),
        ("deleted INTEGER", "0", "1", json!([1])),
        ("deleted_at INTEGER NOT NULL", "0", "1767225600", json!([1])),
        ("deleted_at INTEGER DEFAULT 0", "0", "1767225600", json!([1])),
        ("deleted_at DATETIME DEFAULT NULL", "NULL", "'2026-01-01 00:00:00'", json!([1])),
        ("deleted_at DATETIME DEFAULT '0001-01-01'", "'0001-01-01'", "'2026-01-01 00:00:00'", json!([1, 2])),
        ("delete_at DATETIME", "NULL", "'2036-01-01 00:00:00'", json!([1, 2])),
        ("archived_at DATETIME", "NULL", "'2026-01-01 00:00:00'", json!([1, 2])),
        ("file_deleted_at DATETIME", "NULL", "'2026-01-01 00:00:00'", json!([1, 2])),
        ("deleted_by INTEGER", "NULL", "7", json!([1, 2])),
    ];
    for (column, live, deleted, expected) in cases {
        let sql = format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, {column}); INSERT INTO t VALUES (1, {live}), (2, {deleted})"
        );
        assert_eq!(
            App::inferred(&sql, None).await.column("id", json!({ "entity": "t" })).await,
            expected,
            "{column}"
        );
    }
}
