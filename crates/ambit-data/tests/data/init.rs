use ambit_data::init::{Choices, Outcome, Proposal};
use serde_json::json;

use crate::{engines::Db, support::App};

const TEAMS: &str = "
    CREATE TABLE orgs (id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES orgs);
    CREATE TABLE users (id INTEGER PRIMARY KEY, org_id INTEGER NOT NULL REFERENCES ORGS (ID));
    CREATE TABLE projects (org_id INTEGER REFERENCES orgs, n INTEGER, PRIMARY KEY (org_id, n));
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, o INTEGER NOT NULL, n INTEGER, FOREIGN KEY (o, n) REFERENCES projects);
    CREATE TABLE notes (
        id INTEGER PRIMARY KEY, task_id INTEGER NOT NULL REFERENCES tasks, reply_to INTEGER REFERENCES notes, tag INTEGER REFERENCES tags
    );
    CREATE TABLE likes (note_id INTEGER NOT NULL REFERENCES notes, user_id INTEGER NOT NULL REFERENCES users, id INTEGER PRIMARY KEY);
    CREATE TABLE like_flags (like_id INTEGER NOT NULL REFERENCES likes);
    CREATE TABLE transfers (payer INTEGER REFERENCES orgs, payee INTEGER REFERENCES orgs);
    CREATE TABLE logs (org_id INTEGER, gone INTEGER REFERENCES missing);
    CREATE TABLE tags (id INTEGER PRIMARY KEY);";

fn choices(tenant: &str, owners: &[&str], shared: &[&str]) -> Choices {
    let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    Choices {
        writable: Vec::new(),
        tenant: Some(tenant.into()),
        owners: owned(owners),
        shared: owned(shared),
    }
}

/// Each table's outcome in a word or two. The contract is also checked against the schema.
async fn outcomes(sql: &str, choices: Choices) -> String {
    let db = Db::new(sql);
    let (schema, samples) = db.sampled().await;
    let short = |(name, outcome)| match outcome {
        Outcome::Scoped(how) => format!("{name} {how}"),
        Outcome::Shared => format!("{name} shared"),
        Outcome::Withheld(why) if why.contains("could be any of") => format!("{name} ambiguous"),
        Outcome::Withheld(why) if why.contains("settled first") => format!("{name} waits"),
        Outcome::Withheld(why) if why.contains("may be null") => format!("{name} nullable"),
        Outcome::Withheld(why) if why.contains("--owner") => format!("{name} undeclared"),
        Outcome::Withheld(_) => format!("{name} withheld"),
    };
    App::chosen(db, &choices).await;
    Proposal::new(&schema, &samples, &choices).unwrap().outcomes().map(short).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn ownership_follows_foreign_keys_and_doubt_withholds() {
    assert_eq!(
        outcomes(TEAMS, choices("orgs.id", &[], &[])).await,
        "like_flags waits, likes ambiguous, logs undeclared, notes through tasks, orgs by id, projects by org_id, \
         tags withheld, tasks by o, transfers ambiguous, users by org_id"
    );
}

#[tokio::test]
async fn owner_and_shared_settle_the_rest() {
    assert_eq!(
        outcomes(TEAMS, choices("Orgs.ID", &["likes.user_id", "transfers.payer", "logs.org_id"], &["tags"]))
            .await,
        "like_flags through likes, likes through users, logs by org_id, notes through tasks, orgs by id, \
         projects by org_id, tags shared, tasks by o, transfers by payer, users by org_id"
    );
}

#[tokio::test]
async fn a_tenant_column_scopes_its_carriers_and_the_table_that_it_refers_to() {
    let found = outcomes(TEAMS, choices("org_id", &[], &[])).await;
    assert!(found.contains("logs by org_id, notes through tasks, orgs by id"), "{found}");
}

#[tokio::test]
async fn circles_of_foreign_keys_end() {
    let sql = "CREATE TABLE root (id INTEGER PRIMARY KEY, org INTEGER);
        CREATE TABLE a (id INTEGER PRIMARY KEY, root INTEGER NOT NULL REFERENCES root, latest INTEGER REFERENCES b);
        CREATE TABLE b (id INTEGER PRIMARY KEY, a INTEGER NOT NULL REFERENCES a);
        CREATE TABLE c (id INTEGER PRIMARY KEY, root INTEGER REFERENCES root, d INTEGER REFERENCES d);
        CREATE TABLE d (id INTEGER PRIMARY KEY, root INTEGER REFERENCES root, c INTEGER REFERENCES c);
        CREATE TABLE e (id INTEGER PRIMARY KEY, f INTEGER REFERENCES f); CREATE TABLE f (id INTEGER PRIMARY KEY, e INTEGER REFERENCES e)";
    assert_eq!(
        outcomes(sql, choices("org", &[], &[])).await,
        "a through root, b through a, c ambiguous, d ambiguous, e withheld, f withheld, root by org"
    );
}

#[tokio::test]
async fn the_longest_chain_of_owners_works_and_a_longer_one_is_withheld() {
    let link = |n| {
        format!(
            "CREATE TABLE t{n} (id INTEGER PRIMARY KEY, up INTEGER NOT NULL REFERENCES t{}); INSERT INTO t{n} VALUES (1, 1), (2, 2);",
            n - 1
        )
    };
    let sql = format!(
        "CREATE TABLE t0 (id INTEGER PRIMARY KEY, org INTEGER); INSERT INTO t0 VALUES (1, 2), (2, 1); {}",
        (1..=17).map(link).collect::<String>()
    );
    let app = App::inferred(&sql, Some("org")).await;
    let path = "t15.t14.t13.t12.t11.t10.t9.t8.id";
    assert_eq!(app.rows(json!({ "entity": "t16", "fields": [path] })).await, json!([{ path: 2 }]));
    assert_eq!(app.refusal("data_query", json!({ "entity": "t17" })).await, "unknown_entity");
}

#[tokio::test]
async fn relations_that_share_a_target_are_named_after_their_columns() {
    let app = App::chosen(Db::new(TEAMS), &choices("orgs.id", &["transfers.payer"], &[])).await;
    let described = app.call("data_describe", json!({ "entity": "transfers" })).await.unwrap();
    assert_eq!(
        described["entities"][0]["relations"],
        json!([
            { "name": "payer", "to": "orgs", "on": "transfers.payer = orgs.id" },
            { "name": "payee", "to": "orgs", "on": "transfers.payee = orgs.id" },
        ])
    );
}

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
    let (schema, samples) = db.sampled().await;
    let proposal = Proposal::new(&schema, &samples, &Choices::default()).unwrap();
    assert_eq!(
        Vec::from_iter(proposal.withheld_columns().into_iter().map(|(name, _)| name)),
        secret.map(|name| format!("api_keys.{name}"))
    );
    let text = proposal.to_toml("sqlite:app.db");
    assert!(
        text.contains("# Withheld: PasswordHash: it looks like a secret.")
            && !text.contains("\"PasswordHash\"")
    );
}

#[tokio::test]
async fn every_wrong_flag_is_reported_with_the_nearest_name() {
    let (schema, samples) = Db::new(TEAMS).sampled().await;
    let mistakes = |choices| Proposal::new(&schema, &samples, &choices).err().unwrap().join("\n");
    assert_eq!(
        mistakes(choices("orgs", &["likes"], &["tag"])),
        "--tenant `orgs`: that is a table; name its key, as in `orgs.id`\n\
         --owner `likes`: write `TABLE.COLUMN`\n\
         --shared `tag`: the database has no table `tag`. Did you mean `tags`?"
    );
    assert!(
        mistakes(choices("orgs.id", &["notes.tag"], &[])).contains("leads to no other table that is scoped")
    );
    assert!(mistakes(choices("orgs.id", &[], &["orgs"])).contains("gives this table's rows to tenants"));
    assert!(mistakes(choices("id", &[], &[])).contains("each table's own key"));
    let risky = Proposal::new(&schema, &samples, &choices("orgs.id", &[], &["notes", "tags"])).unwrap();
    assert!(matches!(&risky.warnings[..], [only] if only.contains("`notes`")));
}

#[tokio::test]
async fn a_column_without_a_foreign_key_is_an_owner_only_if_it_is_named_for_the_tenant() {
    let sql = "CREATE TABLE companies (id INTEGER PRIMARY KEY); CREATE TABLE posts (id INTEGER PRIMARY KEY, company_id INTEGER);
        CREATE TABLE comments (id INTEGER PRIMARY KEY, post_id INTEGER)";
    let found = outcomes(sql, choices("companies.id", &["posts.company_id"], &[])).await;
    assert_eq!(found, "comments withheld, companies by id, posts by company_id");
    let (schema, samples) = Db::new(sql).sampled().await;
    let refused =
        Proposal::new(&schema, &samples, &choices("companies.id", &["comments.post_id"], &[])).err().unwrap();
    assert!(refused[0].contains("is not named like the tenant's key"));
}

#[tokio::test]
async fn a_foreign_key_that_may_be_null_is_an_owner_only_if_the_operator_says_so() {
    let sql = "CREATE TABLE orgs (id INTEGER PRIMARY KEY); INSERT INTO orgs VALUES (1);
        CREATE TABLE boards (id INTEGER PRIMARY KEY, org_id INTEGER REFERENCES orgs); INSERT INTO boards VALUES (1, 1);
        CREATE TABLE cards (id INTEGER PRIMARY KEY, board_id INTEGER REFERENCES boards); INSERT INTO cards VALUES (1, 1);
        CREATE TABLE drafts (id INTEGER PRIMARY KEY, org_id INTEGER REFERENCES orgs); INSERT INTO drafts VALUES (1, 1), (2, NULL)";
    assert_eq!(
        outcomes(sql, choices("orgs.id", &[], &[])).await,
        "boards by org_id, cards nullable, drafts nullable, orgs by id"
    );
    assert_eq!(
        outcomes(sql, choices("orgs.id", &["cards.board_id", "drafts.org_id"], &[])).await,
        "boards by org_id, cards through boards, drafts by org_id, orgs by id"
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
async fn sharing_is_suggested_for_no_table_of_people_or_secrets() {
    let sql = "CREATE TABLE orgs (id INTEGER PRIMARY KEY); CREATE TABLE currencies (code TEXT PRIMARY KEY);
        CREATE TABLE users (id INTEGER PRIMARY KEY); CREATE TABLE Session (id TEXT PRIMARY KEY);
        CREATE TABLE accessTokens (id INTEGER PRIMARY KEY); CREATE TABLE subscribers (email TEXT);
        CREATE TABLE avatars (of INTEGER REFERENCES users); CREATE TABLE hooks (url TEXT, signing_secret TEXT)";
    let (schema, samples) = Db::new(sql).sampled().await;
    let proposal = Proposal::new(&schema, &samples, &choices("orgs.id", &[], &[])).unwrap();
    let suggests = |outcome: &Outcome| matches!(outcome, Outcome::Withheld(why) if why.contains("--shared"));
    let suggested =
        Vec::from_iter(proposal.outcomes().filter(|(_, outcome)| suggests(outcome)).map(|(name, _)| name));
    assert_eq!(suggested, ["currencies"]);
}

#[tokio::test]
async fn automatic_keys_and_undeclared_references_are_not_made_writable() {
    let sql = "CREATE TABLE notes (id INTEGER PRIMARY KEY, org INTEGER, inbox_id INTEGER, body TEXT);
        CREATE TABLE tags (name TEXT PRIMARY KEY, org INTEGER)";
    let writable = vec!["notes".into(), "tags".into()];
    let (schema, samples) = Db::new(sql).sampled().await;
    let proposal =
        Proposal::new(&schema, &samples, &Choices { writable, ..choices("org", &[], &[]) }).unwrap();
    let text = proposal.to_toml("sqlite:app.db");
    let lists = Vec::from_iter(text.lines().filter(|line| line.starts_with("writable")));
    assert_eq!(lists, [r#"writable = ["body"]"#, r#"writable = ["name"]"#]);
}
