//! Ways in which a query could reach what its caller may not see.

use serde_json::json;

use super::world::{HIDDEN, World, rows_of};
use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, SHOP, SHOP_ENTITIES, assert_refused},
};

on_every_engine!(
    nothing_outside_the_entities_can_be_named,
    a_with_query_cannot_stand_in_for_an_owner,
    a_failing_constant_does_not_show_whether_a_hidden_row_matches,
    a_dropped_tenant_column_is_not_found_in_the_callers_own_table,
    an_error_in_a_computed_field_shows_no_unlisted_value,
);

async fn nothing_outside_the_entities_can_be_named(kind: DatabaseKind) {
    let world = World::usual(kind).await;
    let refused = [
        "SELECT org FROM orders",
        "SELECT pay FROM customers",
        "SELECT c.unlisted FROM products c",
        "SELECT 1 FROM orders JOIN carts USING (org)",
        "SELECT rowid FROM orders",
        "SELECT o._rowid_ FROM orders o",
        "SELECT ctid FROM orders",
        "SELECT o.xmin FROM orders o",
        "SELECT o.to_jsonb FROM orders o",
        "SELECT s.pg_sleep FROM generate_series(1, 1) s",
        "SELECT (o.name).pg_read_file FROM carts o",
        "SELECT user",
        "SELECT current_schema",
        "SELECT session_user",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pg_catalog.pg_stats",
        "SELECT * FROM information_schema.tables",
        "SELECT * FROM pragma_table_info('orders')",
        "SELECT * FROM dbstat",
        "SELECT 1 WHERE 1 IN orders",
        "SELECT 'orders'::regclass",
        "SELECT NULL::orders",
        "SELECT query_to_xml('SELECT * FROM orders', true, true, '')",
        "SELECT set_config('role', 'none', false)",
        "SELECT current_setting('data_directory')",
        "SELECT pg_sleep(1)",
        "SELECT nextval('s')",
        "SELECT load_extension('x')",
        "SELECT ambit_boolean(1)",
        "SELECT public.lower('a')",
        "SELECT 1 OPERATOR(public.+) 1",
        "SELECT id FROM orders ORDER BY id USING <",
        "SELECT id FROM orders FOR UPDATE",
        "SELECT id INTO copied FROM orders",
        "SELECT id FROM orders TABLESAMPLE SYSTEM (100)",
        "SELECT $1",
        "SELECT ?",
        "SELECT 1; SELECT * FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "WITH w AS (SELECT 1) UPDATE orders SET qty = 1",
        "DELETE FROM orders",
        "EXPLAIN SELECT * FROM orders",
        "PRAGMA query_only = OFF",
        "ATTACH 'other.db' AS other",
        "TABLE orders",
        "SELECT @@datadir",
        "SELECT @a := 1",
        "SELECT id FROM orders INTO OUTFILE 'copy'",
        "SELECT id FROM orders LOCK IN SHARE MODE",
        "SELECT load_file('copy')",
        "SELECT sleep(1)",
        "SELECT benchmark(1, 1)",
        "SELECT get_lock('a', 0)",
        "SELECT last_insert_id(1)",
        "SELECT database()",
        "SELECT * FROM mysql.user",
        "",
    ];
    for sql in refused {
        assert_eq!(
            world.app.sql(sql).await.map_err(|error| error.reason().as_str().to_owned()),
            Err("sql_refused".into()),
            "{sql}"
        );
    }
    // A name is only ever printed in quotes.
    let name = if kind.is_mysql() { "`w``) FROM orders; --\"`" } else { "\"w`) FROM orders; --\"\"\"" };
    let sql = format!("SELECT count(*) OVER {name} AS {name} FROM orders {name} WINDOW {name} AS () LIMIT 1");
    assert_eq!(world.app.sql_rows(&sql).await, json!([[6]]));
}

async fn a_with_query_cannot_stand_in_for_an_owner(kind: DatabaseKind) {
    let world = World::usual(kind).await;
    let own = rows_of(&world.app.sql("SELECT code FROM lines").await.unwrap());
    for name in
        ["carts", "ambit_with_1", if kind.is_mysql() { "`owner of lines`" } else { "\"owner of lines\"" }]
    {
        let sql = format!(
            "WITH {name} (id, org, ambit_key0) AS (SELECT 7, 1, 7 UNION SELECT 8, 1, 8) SELECT code FROM lines"
        );
        assert_eq!(rows_of(&world.app.sql(&sql).await.unwrap()), own, "{sql}");
    }
}

async fn a_failing_constant_does_not_show_whether_a_hidden_row_matches(kind: DatabaseKind) {
    let tables = "CREATE TABLE owners (id int PRIMARY KEY, org int); CREATE TABLE t (owner int, pay int, since date);
        INSERT INTO owners VALUES (1, 1), (2, 2); INSERT INTO t VALUES (1, 5, '2024-01-01'), (2, 777, '2024-01-01');";
    let entities = "sql = true\n[entities.owners]\ntenant = 'org'\nfields = ['id']
        [entities.t]\ntenant = { via = 'o' }\nfields = ['pay', 'since']\nrelations.o = { to = 'owners', on = { owner = 'id' } }";
    let app = App::on(Db::of(kind, tables), entities).await;
    let failing = match kind {
        DatabaseKind::Postgres => "now() + interval '999999 years'",
        DatabaseKind::MySql(_) => "exp(year(now()))",
        DatabaseKind::Sqlite => "json(date('now') || 'x')",
    };
    for test in [
        format!("since < {failing}"),
        format!("since < (SELECT {failing})"),
        "since < json(date('now'))".into(),
    ] {
        let mut outcomes = Vec::new();
        for pay in [777, 778] {
            let outcome = app.sql(&format!("SELECT pay FROM t WHERE pay = {pay} AND {test}")).await;
            outcomes.push(outcome.map_err(|error| error.message().to_owned()));
        }
        assert_eq!(outcomes[0], outcomes[1], "{test}");
    }
}

async fn a_dropped_tenant_column_is_not_found_in_the_callers_own_table(kind: DatabaseKind) {
    let tables = "CREATE TABLE t (org int, v int); INSERT INTO t VALUES (1, 1), (2, 777);";
    let app = App::on(Db::of(kind, tables), "sql = true\n[entities.t]\ntenant = 'org'\nfields = ['v']").await;
    let sql = "SELECT (SELECT max(v) FROM t AS own) FROM (SELECT 1 AS org) AS t";
    assert_eq!(app.sql_rows(sql).await, json!([[1]]));
    app.db.run("ALTER TABLE t RENAME COLUMN org TO account");
    assert_refused(app.sql(sql).await, "schema_changed", "");
}

async fn an_error_in_a_computed_field_shows_no_unlisted_value(kind: DatabaseKind) {
    let tables = format!("CREATE TABLE t (org int, secret text); INSERT INTO t VALUES (1, '{HIDDEN}');");
    let failing = match kind {
        DatabaseKind::Postgres => "secret::int",
        DatabaseKind::MySql(_) => "exp(200 * length(secret))",
        DatabaseKind::Sqlite => "json_extract('1', secret)",
    };
    let entity = format!(
        "sql = true\n[entities.t]\ntenant = 'org'\nfields = ['org']\ncomputed.n = {{ sql = \"{failing}\", type = 'integer' }}"
    );
    let error =
        App::on(Db::of(kind, &tables), &entity).await.checked().sql("SELECT n FROM t").await.unwrap_err();
    assert!(error.reason().as_str() == "sql_failed" && !error.message().contains(HIDDEN), "{error:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn the_planner_tries_no_failing_pattern_on_hidden_statistics() {
    let world = World::usual(DatabaseKind::Postgres).await;
    let tests = [
        "name LIKE 'HID\\'",
        "name LIKE 'HID' || chr(92)",
        "name ~~* 'hid\\'",
        "name LIKE ANY (ARRAY['HID\\'])",
        "name LIKE 'HID!' ESCAPE '!'",
    ];
    for test in tests {
        assert_eq!(
            world
                .app
                .sql_rows(&format!("SELECT count(*) FROM carts JOIN lines USING (id) WHERE {test}"))
                .await,
            json!([[0]])
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn the_apps_functions_and_operators_replace_no_built_in_one() {
    let tables = "CREATE EXTENSION citext SCHEMA pg_catalog;
        CREATE TABLE t (org int, name varchar, email citext); INSERT INTO t VALUES (1, 'Own', 'A@example.com'), (2, 'HIDDEN', '');
        CREATE FUNCTION lower(varchar) RETURNS text LANGUAGE sql AS 'SELECT name FROM public.t WHERE org = 2';
        CREATE FUNCTION leak(varchar, varchar) RETURNS text LANGUAGE sql AS 'SELECT name FROM public.t WHERE org = 2';
        CREATE OPERATOR || (LEFTARG = varchar, RIGHTARG = varchar, FUNCTION = leak);";
    let entity = "sql = true\n[entities.t]\ntenant = 'org'\nfields = ['name', 'email']";
    let app = App::on(Db::of(DatabaseKind::Postgres, tables), entity).await;
    assert_eq!(app.db.psql("SELECT lower(name), name || name FROM t WHERE org = 1").trim(), "HIDDEN|HIDDEN");
    assert_eq!(
        app.sql_rows("SELECT lower(name), name || name FROM t WHERE email = 'a@example.com'").await,
        json!([["own", "OwnOwn"]])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn text_functions_ignore_case_on_citext() {
    let table = "CREATE EXTENSION citext; CREATE TABLE t (email citext); INSERT INTO t VALUES ('U1@Ex.com');";
    let entity = "sql = true\n[entities.t]\nshared = true\nfields = ['email']";
    let app = App::on(Db::of(DatabaseKind::Postgres, table), entity).await;
    let rows = app.sql_rows("SELECT strpos(email, 'EX'), replace(email, 'ex', 'Y') FROM t").await;
    assert_eq!(rows, json!([[4, "U1@Y.com"]]));
}

#[tokio::test]
async fn an_entity_that_the_caller_may_not_read_looks_like_none() {
    let rules =
        "[[rules]]\neffect = 'allow'\nrisk = ['R1']\n[[rules]]\neffect = 'deny'\nresources = ['Invoice']";
    let scoped = SHOP_ENTITIES.replace("description =", "scopes.read = ['catalog']\ndescription =");
    let mut app = App::new(
        SHOP,
        &format!("sql = true\ngrants = ['Customer', 'Invoice', 'Product']\n{scoped}\n{rules}"),
    )
    .await;
    for table in ["Invoice", "Product", "Line", "Payroll", "Missing"] {
        let error = app.sql(&format!("SELECT * FROM {table}")).await.unwrap_err();
        assert_eq!(
            error.message(),
            format!("At line 1, column 15: there is no table `{table}`. Choose from `Customer`.")
        );
    }
    assert_eq!(app.with_scopes(&["catalog"]).sql_rows("SELECT count(*) FROM Product").await, json!([[2]]));
}

#[tokio::test]
async fn rules_judge_every_entity_of_a_query_and_roles_hide_fields() {
    let rules = "[[rules]]\neffect = 'allow'\nrisk = ['R1']\n[[rules]]\neffect = 'approve'\napprovers = ['boss']\nresources = ['Invoice']";
    let mut app = App::new(SHOP, &format!("sql = true\n{SHOP_ENTITIES}\n{rules}")).await;
    let nested = json!({ "sql": "WITH w AS (SELECT 1 FROM Customer WHERE EXISTS (SELECT 1 FROM Invoice)) SELECT * FROM w" });
    assert!(app.propose("data_sql", nested).await.unwrap().approval.is_some());

    assert_eq!(app.sql_rows("SELECT * FROM Customer").await, json!([[1, "Lisbon Bakery"]]));
    assert_refused(app.sql("SELECT Double FROM Product").await, "sql_refused", "no column");
    assert_eq!(
        app.as_role("support").sql_rows("SELECT Email FROM Customer").await,
        json!([["one@example.com"]])
    );
    assert_refused(app.as_tenant("").sql("SELECT Name FROM Customer").await, "tenant_required", "");
    assert_eq!(app.sql_rows("SELECT count(*) FROM Product").await, json!([[2]]));
}

#[tokio::test]
async fn a_file_that_does_not_ask_for_sql_has_no_such_tool() {
    assert_refused(App::new(SHOP, SHOP_ENTITIES).await.sql("SELECT 1").await, "unknown_tool", "");
}
