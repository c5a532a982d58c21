//! How each table finds its tenant, and what is asked.

use ambit_data::init::Outcome;
use serde_json::json;

use super::{choices, outcomes};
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

#[tokio::test]
async fn ownership_follows_foreign_keys_and_doubt_withholds() {
    assert_eq!(
        outcomes(TEAMS, choices("orgs.id", &[], &[])).await,
        "like_flags through likes, likes through notes, logs by org_id, notes through tasks, orgs by id, projects by org_id, \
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
        "a through root, b through a, c nullable, d nullable, e withheld, f withheld, root by org"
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
async fn every_wrong_flag_is_reported_with_the_nearest_name() {
    let db = Db::new(TEAMS);
    let mistakes = async |choices| db.proposal(&choices).await.err().unwrap().to_string();
    assert_eq!(
        mistakes(choices("orgs", &["likes"], &["tag"])).await,
        "--tenant `orgs`: that is a table; name its key, as in `orgs.id`\n\
         error: --owner `likes`: write `TABLE.COLUMN`\n\
         error: --shared `tag`: the database has no table `tag`. Did you mean `tags`?"
    );
    assert!(
        mistakes(choices("orgs.id", &["notes.tag"], &[]))
            .await
            .contains("leads to no other table that is scoped")
    );
    assert!(mistakes(choices("orgs.id", &["tags.id"], &[])).await.contains("does not hold the tenant's key"));
    assert!(
        mistakes(choices("orgs.id", &[], &["orgs"])).await.contains("gives this table's rows to tenants")
    );
    assert!(mistakes(choices("id", &[], &[])).await.contains("each table's own key"));
    let risky = db.proposal(&choices("orgs.id", &[], &["notes", "tags"])).await.unwrap();
    assert!(matches!(&risky.warnings[..], [only] if only.contains("`notes`")));
}

#[tokio::test]
async fn a_name_counts_only_if_its_type_and_its_values_agree() {
    let sql = "CREATE TABLE companies (id INTEGER PRIMARY KEY); INSERT INTO companies VALUES (1), (2);
        CREATE TABLE posts (id INTEGER PRIMARY KEY, companyId INTEGER NOT NULL); INSERT INTO posts VALUES (5, 1), (6, 2);
        CREATE TABLE comments (id INTEGER PRIMARY KEY, post_id INTEGER NOT NULL); INSERT INTO comments VALUES (1, 5);
        CREATE TABLE tweets (post_id INTEGER NOT NULL); INSERT INTO tweets VALUES (9001), (9002), (5);
        CREATE TABLE mails (post_id TEXT NOT NULL);
        CREATE TABLE events (company_id TEXT NOT NULL); INSERT INTO events VALUES ('1');
        CREATE TABLE filings (company_id TEXT NOT NULL); INSERT INTO filings VALUES ('HRB 4711');
        CREATE TABLE imports (source_post_id INTEGER NOT NULL); INSERT INTO imports VALUES (5);
        CREATE TABLE stores (store_no INTEGER PRIMARY KEY, company_id INTEGER); CREATE TABLE tills (store_no INTEGER NOT NULL)";
    let inferred = "comments through posts, companies by id, events by company_id, filings unconfirmed, imports unconfirmed, \
        mails unresolved, posts by companyId, stores by company_id, tills through stores, tweets unresolved";
    assert_eq!(outcomes(sql, choices("companies.id", &[], &[])).await, inferred);
    let found =
        outcomes(sql, choices("companies.id", &["filings.company_id", "imports.source_post_id"], &[])).await;
    assert!(found.contains("filings by company_id, imports through posts"), "{found}");
    let text =
        Db::new(sql).proposal(&choices("company_id", &[], &[])).await.unwrap().to_toml("sqlite:app.db");
    assert!(
        text.contains("tenant = { via = \"posts\" } # inferred, and true of 100% of sampled rows"),
        "{text}"
    );
    assert!(text.contains("no rows could confirm it: tills.store_no."), "{text}");
}

const BOARDS: &str = "CREATE TABLE orgs (id INTEGER PRIMARY KEY); INSERT INTO orgs VALUES (1), (2);
    CREATE TABLE boards (id INTEGER PRIMARY KEY, org_id INTEGER REFERENCES orgs); INSERT INTO boards VALUES (1, 1), (2, 2);
    CREATE TABLE labels (id INTEGER PRIMARY KEY, org_id INTEGER NOT NULL); INSERT INTO labels VALUES (1, 1), (2, 2);";

#[tokio::test]
async fn no_row_with_an_owner_vanishes_behind_a_null() {
    let cases = [
        ("board_id INTEGER REFERENCES boards", "(1), (2)", "through boards"),
        ("board_id INTEGER REFERENCES boards", "(1), (NULL)", "nullable"),
        ("board_id INTEGER REFERENCES boards ON DELETE SET NULL", "(1)", "nullable"),
        ("org_id INTEGER", "(1), (NULL)", "by org_id"),
        ("org_id INTEGER, board_id INTEGER NOT NULL", "(1, 1), (NULL, 1)", "through boards"),
        ("org_id INTEGER NOT NULL, board_id INTEGER NOT NULL", "(1, 2)", "by org_id"),
        ("label_id INTEGER, board_id INTEGER NOT NULL", "(NULL, 1)", "through boards"),
        ("board_id INTEGER, label_id INTEGER", "(1, NULL), (NULL, 1)", "by a condition on boards, labels"),
        ("board_id INTEGER, label_id INTEGER", "(1, NULL), (NULL, NULL), (NULL, 1)", "ambiguous"),
        ("board_id INTEGER NOT NULL, label_id INTEGER NOT NULL", "(1, 1), (2, 2)", "through boards"),
        ("board_id INTEGER NOT NULL, label_id INTEGER NOT NULL", "(1, 2), (2, 2)", "ambiguous"),
        ("current_org_id INTEGER REFERENCES orgs", "(1)", "unconfirmed"),
        (
            "org_id INTEGER, board_id INTEGER",
            "(1, NULL), (NULL, 1), (NULL, NULL)",
            "by a condition on boards, orgs",
        ),
        ("org_id INTEGER, board_id INTEGER", "(1, 1), (NULL, NULL)", "by org_id"),
        ("to_org INTEGER NOT NULL REFERENCES orgs, board_id INTEGER NOT NULL", "(1, 1)", "by to_org"),
        ("to_org INTEGER NOT NULL REFERENCES orgs, board_id INTEGER NOT NULL", "(2, 1)", "ambiguous"),
    ];
    for (columns, rows, expected) in cases {
        let sql = format!("{BOARDS} CREATE TABLE cards ({columns}); INSERT INTO cards VALUES {rows}");
        let found = outcomes(&sql, choices("orgs.id", &[], &[])).await;
        assert!(found.contains(&format!("cards {expected},")), "{columns} with {rows}: {found}");
    }
}

#[tokio::test]
async fn a_name_that_fits_several_tables_is_settled_by_the_nearest_and_by_rows() {
    let [first, second] = ["a1b2c3d4e5f6a7b8c9", "z9y8x7w6v5u4t3s2r1"];
    let sql = format!(
        "CREATE TABLE accounts (id INTEGER PRIMARY KEY); INSERT INTO accounts VALUES (1), (2);
         CREATE TABLE ledger_accounts (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL); INSERT INTO ledger_accounts VALUES (1, 2), (2, 1), (3, 1);
         CREATE TABLE ledger_lines (account_id INTEGER NOT NULL); INSERT INTO ledger_lines VALUES (1), (2), (3);
         CREATE TABLE orders (id TEXT PRIMARY KEY, account_id INTEGER NOT NULL); INSERT INTO orders VALUES ('{first}', 1);
         CREATE TABLE app_giftcard (id TEXT PRIMARY KEY, account_id INTEGER NOT NULL); INSERT INTO app_giftcard VALUES ('{second}', 1);
         CREATE TABLE app_giftcarduse (card_id TEXT NOT NULL);
         CREATE TABLE parcels (purchase_id TEXT NOT NULL); INSERT INTO parcels VALUES ('{first}');
         CREATE TABLE rooms (workspace_id INTEGER NOT NULL); INSERT INTO rooms VALUES (2);
         CREATE TABLE seats (firm_id INTEGER NOT NULL); INSERT INTO seats VALUES (2)"
    );
    assert_eq!(
        outcomes(&sql, choices("accounts.id", &[], &[])).await,
        "accounts by id, app_giftcard by account_id, app_giftcarduse through app_giftcard, ledger_accounts by account_id, \
         ledger_lines through ledger_accounts, orders by account_id, parcels through orders, rooms by workspace_id, seats unresolved"
    );
    assert!(
        outcomes(&sql, choices("accounts.id", &["seats.firm_id"], &[])).await.ends_with("seats by firm_id")
    );
}

#[tokio::test]
async fn an_author_alone_does_not_say_whose_a_row_is() {
    let sql = "CREATE TABLE orgs (id INTEGER PRIMARY KEY); CREATE TABLE users (id INTEGER PRIMARY KEY, org_id INTEGER NOT NULL);
        CREATE TABLE banners (created_by_id INTEGER NOT NULL REFERENCES users); CREATE TABLE posts (author_id INTEGER NOT NULL REFERENCES users);
        CREATE TABLE remarks (author_id INTEGER NOT NULL REFERENCES users, about_id INTEGER, about_type TEXT)";
    let found = outcomes(sql, choices("orgs.id", &[], &[])).await;
    assert_eq!(found, "banners authored, orgs by id, posts through users, remarks authored, users by org_id");
    assert!(
        outcomes(sql, choices("orgs.id", &["banners.created_by_id"], &[]))
            .await
            .starts_with("banners through users")
    );
}

#[tokio::test]
async fn only_present_members_are_a_tenants_users() {
    for status in ["Active", "regular"] {
        let sql = format!(
            "CREATE TABLE app_organization (id INTEGER PRIMARY KEY); CREATE TABLE auth_user (id INTEGER PRIMARY KEY);
             CREATE TABLE app_organizationmember (organization_id INTEGER NOT NULL, user_id INTEGER, status TEXT);
             INSERT INTO app_organization VALUES (1); INSERT INTO auth_user VALUES (1), (2), (3);
             INSERT INTO app_organizationmember VALUES (1, 1, '{status}'), (1, 2, 'Pending'), (1, 3, 'removed')"
        );
        let app = App::inferred(&sql, Some("organization_id")).await;
        assert_eq!(app.column("id", json!({ "entity": "auth_user" })).await, json!([1]));
    }
}

#[tokio::test]
async fn every_tie_is_asked_at_once() {
    let sql = format!(
        "{BOARDS} CREATE TABLE deals (id INTEGER PRIMARY KEY, buyer INTEGER NOT NULL REFERENCES orgs, seller INTEGER NOT NULL REFERENCES orgs);
         CREATE TABLE notes (deal_id INTEGER NOT NULL); CREATE TABLE drafts (deal_id INTEGER);
         CREATE TABLE swaps (given INTEGER NOT NULL REFERENCES deals, taken INTEGER NOT NULL REFERENCES deals)"
    );
    let db = Db::new(&sql);
    let questions = db.proposal(&choices("orgs.id", &[], &[])).await.unwrap().questions;
    let answers = Vec::from_iter(questions.iter().map(|it| format!("{}.{}", it.table, it.columns[0])));
    assert_eq!(answers, ["deals.buyer", "drafts.deal_id", "swaps.given"]);
    assert!(
        outcomes(&sql, choices("orgs.id", &["swaps.given"], &[]))
            .await
            .contains("notes waits, orgs by id, swaps waits")
    );
    let answered =
        db.proposal(&choices("orgs.id", &Vec::from_iter(answers.iter().map(String::as_str)), &[])).await;
    assert!(answered.unwrap().outcomes.iter().all(|(_, outcome)| matches!(outcome, Outcome::Scoped(_))));
}

#[tokio::test]
async fn sharing_is_suggested_for_no_table_of_people_or_secrets() {
    let sql = "CREATE TABLE orgs (id INTEGER PRIMARY KEY); CREATE TABLE currencies (code TEXT PRIMARY KEY);
        CREATE TABLE users (id INTEGER PRIMARY KEY); CREATE TABLE Session (id TEXT PRIMARY KEY);
        CREATE TABLE accessTokens (id INTEGER PRIMARY KEY); CREATE TABLE subscribers (email TEXT);
        CREATE TABLE avatars (of INTEGER REFERENCES users); CREATE TABLE hooks (url TEXT, signing_secret TEXT)";
    let db = Db::new(sql);
    let proposal = db.proposal(&choices("orgs.id", &[], &[])).await.unwrap();
    let suggests = |outcome: &Outcome| matches!(outcome, Outcome::Withheld(why) if why.contains("--shared"));
    let suggested = Vec::from_iter(
        proposal.outcomes.into_iter().filter(|(_, outcome)| suggests(outcome)).map(|(name, _)| name),
    );
    assert_eq!(suggested, ["currencies"]);
}
