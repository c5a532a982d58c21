//! The server converts between text and numbers, and its collations ignore case, accents and trailing spaces.

use serde_json::json;

use super::app;
use crate::{
    engines::{DatabaseKind, on_mysql_servers},
    support::{create, update},
};

on_mysql_servers!(
    a_tenant_matches_only_its_exact_spelling,
    an_exact_test_still_uses_the_index,
    a_write_keeps_to_its_exact_tenant
);

const UUID: &str = "0b7f3a52-9c1e-4d6a-8f20-5e4c3b2a1d09";

async fn a_tenant_matches_only_its_exact_spelling(kind: DatabaseKind) {
    let cases: &[(&str, &str, &str, &[&str])] = &[
        ("int", "1", "1", &["1abc", "01", "1.0", "1 ", "+1", "1e0"]),
        ("int", "0", "0", &["abc", "-0"]),
        ("bigint", "9007199254740993", "9007199254740993", &["9007199254740992"]),
        (
            "bigint unsigned",
            "18446744073709551615",
            "18446744073709551615",
            &["-1", "18446744073709551614", "18446744073709551616"],
        ),
        ("varchar(9)", "'acme'", "acme", &["ACME", "acmé", "acme ", "0"]),
        ("varchar(9)", "'1abc'", "1abc", &["1"]),
        ("char(9)", "'acme'", "acme", &["ACME", "acme "]),
        ("varchar(9) CHARSET latin1", "'café'", "café", &["cafe", "CAFÉ"]),
        ("varchar(9) COLLATE utf8mb4_bin", "'acme'", "acme", &["acme "]),
        ("varbinary(9)", "'acme'", "acme", &["ACME"]),
        ("enum('x', 'acme')", "'acme'", "acme", &["2", "ACME"]),
        ("binary(16)", &format!("X'{}'", UUID.replace('-', "")), UUID, &["0", "0b7f3a52"]),
    ];
    for (declared, stored, owner, strangers) in cases {
        let sql = format!(
            "CREATE TABLE t (id int PRIMARY KEY, org {declared}); INSERT INTO t VALUES (1, {stored})"
        );
        let contract = "sql = true\n[entities.t]\ntenant = 'org'\nfields = ['id']
            [entities.by_condition]\ntable = 't'\ntenant = { where = 'org = {caller.tenant}' }\nfields = ['id']
            [operations.ids]\ndescription = 'It.'\nrisk = 'R1'\nsql = 'SELECT id FROM t WHERE org = {caller.tenant}'";
        let mut app = app(kind, &sql, contract).await;
        for tenant in strangers.iter().chain([owner]) {
            app.as_tenant(tenant);
            let reads =
                [
                    app.rows(json!({ "entity": "t" })).await,
                    app.rows(json!({ "entity": "by_condition" })).await,
                    app.sql_rows("SELECT id FROM t").await,
                    app.call("ids", json!({})).await.unwrap_or_else(|error| panic!("{error:?}: {declared}"))
                        ["rows"]
                        .take(),
                ];
            assert_eq!(reads.map(|rows| rows != json!([])), [tenant == owner; 4], "{tenant:?} on {declared}");
        }
    }
}

async fn an_exact_test_still_uses_the_index(kind: DatabaseKind) {
    for declared in ["int", "varchar(9)", "varchar(9) CHARSET latin1"] {
        let rows = Vec::from_iter((0..900).map(|id| format!("({id}, {})", id / 3))).join(", ");
        let sql = format!(
            "CREATE TABLE p (id int PRIMARY KEY, org {declared}, INDEX (org)); INSERT INTO p VALUES {rows};
             CREATE TABLE c (id int PRIMARY KEY, p int, INDEX (p)); INSERT INTO c SELECT id, id FROM p; ANALYZE TABLE p, c"
        );
        let contract = "sql = true\n[entities.p]\ntenant = 'org'\nfields = ['id']
            [entities.c]\ntenant = { via = 'p' }\nfields = ['id']\nrelations.p = { to = 'p', on = { p = 'id' } }";
        let app = app(kind, &sql, contract).await;
        let calls = [
            ("data_query", json!({ "entity": "p" })),
            ("data_query", json!({ "entity": "c" })),
            ("data_sql", json!({ "sql": "SELECT count(*) FROM c" })),
        ];
        for (tool, arguments) in calls {
            let plan = app.engine.calls().explain(app.caller(), tool, arguments).await.unwrap().plan.unwrap();
            let statement = &plan["statements"][0];
            let values = statement["parameters"].as_array().unwrap().iter();
            let sql = values.fold(statement["sql"].as_str().unwrap().to_owned(), |sql, value| {
                sql.replacen('?', &value.to_string(), 1)
            });
            let counts =
                app.db.mysql(&format!("FLUSH STATUS; {sql}; SHOW SESSION STATUS LIKE 'Handler_read%'"));
            let read = counts
                .lines()
                .filter_map(|line| line.strip_prefix("Handler_read")?.split_once('|')?.1.parse::<u32>().ok());
            assert!((1..40).contains(&read.sum::<u32>()), "{declared}: {sql}\n{counts}");
        }
    }
}

async fn a_write_keeps_to_its_exact_tenant(kind: DatabaseKind) {
    let sql = "CREATE TABLE p (id int PRIMARY KEY, org varchar(4), name text); INSERT INTO p VALUES (1, 'acme', 'old');
        CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id))";
    let contract = "[entities.p]\ntenant = 'org'\nfields = ['id', 'name']\nwritable = ['id', 'name']
        [entities.c]\ntenant = { via = 'p' }\nfields = ['id', 'p']\nwritable = ['id', 'p']\nrelations.p = { to = 'p', on = { p = 'id' } }";
    let mut app = app(kind, sql, contract).await;
    app.as_tenant("ACME");
    assert_eq!(app.refusal("data_update", update("p", 1, json!({ "name": "new" }))).await, "unknown_row");
    assert_eq!(app.refusal("data_create", create("c", json!({ "id": 1, "p": 1 }))).await, "unknown_row");
    // The server would cut each of these to `acme`.
    for tenant in ["acme ", "acme2"] {
        app.as_tenant(tenant).call("data_create", create("p", json!({ "id": 2 }))).await.unwrap_err();
    }
    assert_eq!(app.db.mysql("SELECT * FROM p; SELECT * FROM c"), "1|acme|old");
}
