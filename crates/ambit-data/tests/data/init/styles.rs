//! Schemas in the styles of five frameworks. A comment after each `CREATE TABLE` gives the right outcome.
//!
//! In their rows, a text that starts with `mine` is one that the first tenant must see. One that starts with `hidden`
//! is another tenant's, deleted, personal or a secret.

use std::collections::BTreeMap;

use ambit_data::init::Outcome;
use regex::regex;
use serde_json::json;

use super::{choices, short};
use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

on_every_engine!(rails, django, prisma, laravel, a_hundred_tables_without_a_foreign_key);

async fn check(kind: DatabaseKind, sql: &str, [key, column]: [&str; 2], tenant: &str) -> App {
    let db = Db::of(kind, sql);
    let proposal = db.proposal(&choices(key, &[], &[])).await.unwrap();
    let expected = regex!(r#"(?m)^CREATE TABLE "?([\w.]+)"? .*-- (.*)$"#).captures_iter(sql);
    assert_eq!(
        BTreeMap::from_iter(proposal.outcomes.iter().map(|(name, outcome)| (name.clone(), short(outcome)))),
        BTreeMap::from_iter(expected.map(|line| (line[1].to_owned(), line[2].to_owned())))
    );
    assert_eq!(proposal.warnings, [""; 0]);
    let by_column = db.proposal(&choices(column, &[], &[])).await.unwrap();
    assert_eq!(by_column.to_toml(&db.url), proposal.to_toml(&db.url));

    let mut app = App::chosen(db, &choices(key, &[], &[])).await;
    app.as_tenant(tenant);
    let mut seen = String::new();
    for (name, _) in proposal.outcomes.iter().filter(|(_, outcome)| matches!(outcome, Outcome::Scoped(_))) {
        seen += &app.rows(json!({ "entity": name })).await.to_string();
    }
    assert!(!seen.contains("hidden"), "{seen}");
    for text in regex!("'(mine[^']*)'").captures_iter(sql) {
        assert!(seen.contains(&format!("\"{}\"", &text[1])), "{}", &text[1]);
    }
    app
}

async fn rails(kind: DatabaseKind) {
    let app = check(kind, include_str!("schemas/rails.sql"), ["accounts.id", "account_id"], "1").await;
    let senders = json!({ "entity": "messages", "fields": ["sender_users.name", "sender_contacts.name"] });
    assert_eq!(
        app.rows(senders).await,
        json!([
            { "sender_users.name": "mine agent", "sender_contacts.name": null },
            { "sender_users.name": null, "sender_contacts.name": "mine contact" },
        ])
    );
}

async fn django(kind: DatabaseKind) {
    check(kind, include_str!("schemas/django.sql"), ["orgs_organization.id", "organization_id"], "1").await;
}

async fn prisma(kind: DatabaseKind) {
    check(kind, include_str!("schemas/prisma.sql"), ["Team.id", "teamId"], "t1").await;
}

async fn laravel(kind: DatabaseKind) {
    check(kind, include_str!("schemas/laravel.sql"), ["teams.id", "team_id"], "1").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn supabase() {
    let first = "00000000-0000-0000-0000-000000000001";
    let app = check(
        DatabaseKind::Postgres,
        include_str!("schemas/supabase.sql"),
        ["organizations.id", "org_id"],
        first,
    )
    .await;
    let proposal = app.db.proposal(&choices("org_id", &[], &[])).await.unwrap();
    assert!(
        proposal.review[0].contains("bypasses the policies")
            && proposal.review[0].ends_with("projects, tasks.")
    );
    let offer = r#"# row_security = { role = "pg_monitor", settings = { "app.current_org" = "{caller.tenant}", "request.jwt.claim.sub" = "{caller.user}" } }"#;
    let text = proposal.to_toml(&app.db.url);
    assert!(text.contains(offer), "{text}");
}

async fn a_hundred_tables_without_a_foreign_key(kind: DatabaseKind) {
    let nouns =
        ["invoice", "ticket", "category", "address", "batch", "order", "report", "contract", "asset", "lead"];
    let parts = ["line", "note", "tag", "step", "file", "rule", "link", "flag", "item"];
    let plural = |noun: &str| match noun {
        "category" => "categories".to_owned(),
        "address" | "batch" => format!("{noun}es"),
        _ => format!("{noun}s"),
    };
    let table = |name: String, parent: &str, outcome: String| {
        format!(
            "CREATE TABLE {name} (id INTEGER PRIMARY KEY, {parent}_id INTEGER NOT NULL, name TEXT, api_token TEXT); -- {outcome}\n\
             INSERT INTO {name} VALUES (1, 1, 'mine {name}', 'hidden'), (2, 2, 'hidden', 'hidden');\n"
        )
    };
    let mut sql =
        "CREATE TABLE firms (id INTEGER PRIMARY KEY); -- by id\nINSERT INTO firms VALUES (1), (2);\n"
            .to_owned();
    for noun in nouns {
        sql += &table(plural(noun), "firm", "by firm_id".into());
        sql.extend(
            parts.map(|part| table(format!("{noun}_{part}s"), noun, format!("through {}", plural(noun)))),
        );
    }
    let app = check(kind, &sql, ["firms.id", "firm_id"], "1").await;
    let (_, files) =
        app.db.proposal(&choices("firms.id", &[], &[])).await.unwrap().to_files("sqlite:app.db", "entities");

    assert_eq!(files.len(), 101);
}
