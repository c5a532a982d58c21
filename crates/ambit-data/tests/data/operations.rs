use ambit_core::Digest;
use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, assert_refused},
};

on_every_engine!(
    statements_read_and_write_as_the_caller,
    mistakes_are_found_before_any_call,
    a_parameter_can_be_a_list
);

const BILLS: &str = "
    CREATE TABLE bills (id int PRIMARY KEY, org int, due timestamp, total numeric(10, 2) CHECK (total >= 0), closed_by text);
    INSERT INTO bills VALUES (1, 1, '2026-01-01 10:00:00', 1.5, NULL), (2, 2, '2026-01-01 10:00:00', 9, NULL), (3, 1, '2026-03-01 10:00:00', 2, NULL);";

const STATEMENTS: &str = r#"
    receipts = true
    time_zone = "Asia/Tokyo"
    [operations.overdue]
    description = "Bills that are due before a time."
    risk = "R1"
    sql = """
        -- Not {this}; nor the next.
        SELECT id, total, due, '{a}' AS braces FROM bills
        WHERE org = {caller.tenant} AND due < {before} AND ({closer} IS NULL OR closed_by = {closer}) ORDER BY id;"""
    parameters = { before = { type = "timestamp" }, closer = { type = "text", optional = true } }
    [operations.discount]
    description = "Lowers every bill, and closes it."
    risk = "R4"
    sql = "UPDATE bills SET total = total - {by}, closed_by = {caller.user} WHERE org = {caller.tenant}"
    parameters.by = { type = "decimal" }
    [operations.purge]
    description = "Deletes every bill."
    risk = "R4"
    sql = "DELETE FROM bills WHERE org = {caller.tenant} AND id > 2 RETURNING id"
"#;

async fn statements_read_and_write_as_the_caller(kind: DatabaseKind) {
    let statements =
        if kind == DatabaseKind::MYSQL { STATEMENTS.replace("RETURNING id", "") } else { STATEMENTS.into() };
    let mut app = App::on(Db::of(kind, BILLS), &statements).await.checked();
    let row = json!({ "id": 1, "total": "1.50", "due": "2026-01-01T01:00:00Z", "braces": "{a}" });
    assert_eq!(
        app.call("overdue", json!({ "before": "2026-01-01T01:00:01Z" })).await.unwrap(),
        json!({ "rows": [row], "truncated": false })
    );
    for arguments in [
        json!({ "before": "2026-01-01T01:00:00Z" }),
        json!({ "before": "2027-01-01", "closer": "' OR '' = '" }),
    ] {
        assert_eq!(app.call("overdue", arguments).await.unwrap()["rows"], json!([]));
    }
    assert_refused(app.call("overdue", json!({ "before": "soon" })).await, "invalid_arguments", "`before`");
    assert_refused(
        app.call("overdue", json!({ "before": "2027-01-01", "caller.tenant": 2 })).await,
        "invalid_arguments",
        "",
    );

    let proposed = app.propose("discount", json!({ "by": 0.5 })).await.unwrap();
    assert_eq!(
        json!(proposed.approval.as_ref().unwrap().preview),
        json!({ "does": "Lowers every bill, and closes it.", "arguments": { "by": "0.5" }, "rows": 2 })
    );
    assert_eq!(
        proposed.approval.as_ref().unwrap().description().layout.lines()[..3],
        [
            "What it does: \"Lowers every bill, and closes it.\"",
            "by: \"0.5\"",
            "Rows that it would change: 2"
        ]
    );
    let closed = async |app: &App| {
        app.call("overdue", json!({ "before": "2027-01-01", "closer": "user" })).await.unwrap()["rows"].take()
    };
    assert_eq!(closed(&app).await, json!([]));
    assert_eq!(app.confirm(proposed).await.unwrap(), json!({ "changed": 2 }));
    assert_refused(
        app.call("discount", json!({ "by": "1.25" })).await,
        "constraint_failed",
        "Nothing was changed",
    );
    assert_eq!(closed(&app).await[1]["total"], "1.50");
    let (key, purged) = if kind.is_mysql() { ("changed", json!(1)) } else { ("rows", json!([{ "id": 3 }])) };
    assert_eq!(app.call("purge", json!({})).await.unwrap()[key], purged);
    assert_eq!(closed(app.as_tenant("2")).await, json!([]));
    assert_refused(app.as_tenant("").call("purge", json!({})).await, "tenant_required", "");
}

async fn mistakes_are_found_before_any_call(kind: DatabaseKind) {
    let cases = [
        ("sql = 'SELECT * FROM bills'", "shared = true"),
        ("sql = 'SELECT * FROM bills -- {caller.tenant}'", "shared = true"),
        ("sql = \"SELECT * FROM bills WHERE org = '{caller.tenant}'\"", "in quotes"),
        ("sql = 'SELECT * FROM bills WHERE org = {caller.tenant}'\nshared = true", "not shared"),
        ("sql = 'SELECT {what}'\nshared = true", "`what` is neither"),
        ("sql = 'SELECT 1'\nshared = true\nparameters.x.type = 'text'", "does not use"),
        ("sql = 'SELECT 1; COMMIT'\nshared = true", "one statement"),
        ("sql = 'COMMIT'\nshared = true", "start it with"),
        (
            if kind.is_mysql() {
                "sql = 'SELECT ?'\nshared = true"
            } else {
                "sql = 'SELECT $1'\nshared = true"
            },
            "`{name}`",
        ),
        ("sql = 'SELECT id, id FROM bills'\nshared = true", "two columns"),
        ("sql = 'SELECT * FROM bils'\nshared = true", "bils"),
        ("shared = true", "either"),
        ("sql = 'DELETE FROM bills'\nshared = true", "it writes"),
    ];
    let operations = cases
        .iter()
        .zip(0..)
        .map(|((rest, _), n)| format!("[operations.o{n}]\ndescription = 'It.'\nrisk = 'R1'\n{rest}\n"));
    let undoable =
        "[operations.w]\ndescription = 'It.'\nrisk = 'R3'\nshared = true\nsql = 'DELETE FROM bills'";
    let app = App::on(Db::of(kind, BILLS), &(operations.collect::<String>() + undoable)).await;
    let sayings = Vec::from_iter(cases.iter().map(|(_, saying)| *saying).chain(["cannot undo"]));
    assert_eq!(app.problems.len(), sayings.len(), "{:#?}", app.problems);
    let names = (0..cases.len()).map(|n| format!("operations.o{n}")).chain(["operations.w".into()]);
    for (name, saying) in names.zip(sayings) {
        let is_about_it = |at: String| at == name || at.starts_with(&format!("{name}."));
        let problem = app.problems.iter().find(|problem| is_about_it(problem.at.to_string())).unwrap();
        assert!(problem.is_error() && problem.message.contains(saying), "{problem:?}");
    }
}

const DISGUISED: &str = "[operations.look]\ndescription = 'It.'\nrisk = 'R1'\nshared = true\nsql = 'WITH x AS (SELECT 1) DELETE FROM bills RETURNING id'";

#[tokio::test]
async fn sqlite_finds_a_disguised_write_and_takes_declared_types() {
    assert!(App::unchecked(BILLS, DISGUISED).await.problems[0].message.contains("it writes"));
    let sum = "[operations.sum]\ndescription = 'It.'\nrisk = 'R1'\nshared = true\nsql = 'SELECT sum(total) AS s FROM bills'\ntypes.s = 'decimal'";
    assert_eq!(
        App::new(BILLS, sum).await.call("sum", json!({})).await.unwrap()["rows"],
        json!([{ "s": "12.5" }])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn postgresql_refuses_a_disguised_write() {
    assert_refused(
        App::on(Db::of(DatabaseKind::Postgres, BILLS), DISGUISED).await.call("look", json!({})).await,
        "database_read_only",
        "",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_function_gets_its_caller_from_the_host() {
    let functions = "CREATE SCHEMA app;
        CREATE FUNCTION app.numbers(p_org int, upto int, extra jsonb) RETURNS TABLE (n int, org int, body jsonb, tags text[])
            LANGUAGE sql AS $$ SELECT n, p_org, extra, '{a}'::text[] FROM generate_series(1, upto) n $$;
        CREATE FUNCTION app.close(p_org int, p_user text) RETURNS void LANGUAGE sql AS $$ UPDATE bills SET closed_by = p_user WHERE org = p_org $$";
    let contract = "[operations.numbers]\ndescription = 'It.'\nrisk = 'R1'\nfunction = 'app.numbers'\nbind.p_org = '{caller.tenant}'
        parameters = { upto.type = 'integer', extra.type = 'json' }
        [operations.close]\ndescription = 'It.'\nrisk = 'R4'\nfunction = 'app.close'\nbind = { p_org = '{caller.tenant}', p_user = '{caller.user}' }";
    let app =
        App::on(Db::of(DatabaseKind::Postgres, &format!("{BILLS}{functions}")), contract).await.checked();
    let page = app.call("numbers", json!({ "upto": 500, "extra": { "a": 1 } })).await.unwrap();
    assert_eq!(
        json!([page["rows"][199], page["rows"][200], page["truncated"]]),
        json!([{ "n": 200, "org": 1, "body": { "a": 1 }, "tags": ["a"] }, null, true])
    );
    app.call("close", json!({})).await.unwrap();
    assert_eq!(app.db.psql("SELECT id FROM bills WHERE closed_by = 'user' ORDER BY id"), "1\n3");
}

async fn a_parameter_can_be_a_list(kind: DatabaseKind) {
    let operation = "[operations.some]\ndescription = 'Some bills.'\nrisk = 'R1'
        sql = 'SELECT id FROM bills WHERE org = {caller.tenant} AND id in ( {ids} ) AND total NOT IN({totals}) ORDER BY id'
        parameters = { ids = { type = 'integer', list = true }, totals = { type = 'decimal', list = true } }";
    let app = App::on(Db::of(kind, BILLS), operation).await.checked();
    let cases = [
        (json!([1, 2, "3"]), json!([]), json!([{ "id": 1 }, { "id": 3 }])),
        (json!([1, 3]), json!(["1.50"]), json!([{ "id": 3 }])),
        (json!([]), json!([]), json!([])),
    ];
    for (ids, totals, rows) in cases {
        assert_eq!(app.call("some", json!({ "ids": ids, "totals": totals })).await.unwrap()["rows"], rows);
    }
    assert_refused(
        app.call("some", json!({ "ids": ["1) OR (1"], "totals": [] })).await,
        "invalid_arguments",
        "`ids`",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_citext_column_is_compared_without_case() {
    let sql = r#"CREATE EXTENSION citext; CREATE TABLE tags (id int, label citext, plain text);
        INSERT INTO tags VALUES (1, 'Urgent', 'A'), (2, 'a,"b}', 'A')"#;
    let operation = "[operations.tagged]\ndescription = 'Finds.'\nrisk = 'R1'\nshared = true
        sql = 'SELECT id FROM tags WHERE ({one} IS NULL OR label = {one}) AND label IN ({any}) AND plain = {plain} ORDER BY id'
        parameters = { one = { type = 'text', optional = true }, any = { type = 'text', list = true }, plain.type = 'text' }";
    let app = App::on(Db::of(DatabaseKind::Postgres, sql), operation).await.checked();
    let found =
        async |arguments| app.call("tagged", arguments).await.unwrap()["rows"].as_array().unwrap().len();
    let any = json!(["URGENT", "A,\"B}"]);
    assert_eq!(found(json!({ "any": any, "plain": "A" })).await, 2);
    assert_eq!(found(json!({ "any": any, "plain": "A", "one": "urgent" })).await, 1);
    assert_eq!(found(json!({ "any": any, "plain": "a" })).await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn an_operation_keeps_the_digest_that_stored_approvals_are_bound_to() {
    let function = "CREATE SCHEMA app; CREATE FUNCTION app.f(org int, n int) RETURNS int RETURN n";
    let contract = "[operations.called]\ndescription = 'It.'\nrisk = 'R1'\nfunction = 'app.f'
        bind.org = '{caller.tenant}'\nparameters.n.type = 'integer'
        [operations.written]\ndescription = 'It.'\nrisk = 'R1'\nparameters.n = { type = 'integer', list = true }
        sql = ' SELECT 1 WHERE 1 = {caller.tenant} AND 2 IN ({n}) ;'";
    let app = App::on(Db::of(DatabaseKind::Postgres, function), contract).await.checked();
    for (name, text) in [
        ("called", r#"SELECT * FROM "app"."f"("org" => $1, "n" => $2)"#),
        ("written", "SELECT 1 WHERE 1 = $1 AND 2 IN ($2) "),
    ] {
        let digest = Digest::of_json(json!([text, ["caller.tenant", "n"], ["integer"], false]));
        assert_eq!(app.engine.snapshot().registry.get(name).unwrap().spec.implementation, digest.to_string());
    }
}
