//! An expression that fails on a row which the caller cannot see must not fail the call, or the error would tell
//! what that row holds.

use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::{App, count},
};

on_every_engine!(a_computed_field_never_runs_on_an_unseen_row, a_views_column_never_runs_on_an_unseen_row);

/// Only line 1 is tenant 1's to see. Line 2 is another's, line 3 is filtered out, and line 4 has no owner.
fn tables(kind: DatabaseKind) -> (String, &'static str) {
    let sql = "CREATE TABLE project (id integer PRIMARY KEY, org integer); INSERT INTO project VALUES (1, 1), (2, 2);
        CREATE TABLE line (id integer PRIMARY KEY, org integer, project_id integer, state text, total integer, meta text);
        INSERT INTO line VALUES (1, 1, 1, 'open', 10, '5'), (2, 2, 2, 'open', 777, '{oops'), (3, 1, 1, 'gone', 777, '{oops'),
            (4, NULL, 9, 'open', 777, '{oops');
        CREATE TABLE remark (id integer PRIMARY KEY, org integer, line_id integer);
        INSERT INTO remark VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3); ANALYZE;";
    let size = match kind {
        DatabaseKind::Sqlite => "json(meta) + 0",
        DatabaseKind::Postgres => "CAST(meta AS integer)",
        DatabaseKind::MySql(_) => "CAST(meta AS SIGNED) + 0 * EXP(total)",
    };
    (sql.into(), size)
}

async fn app(kind: DatabaseKind, sql: &str, line: &str) -> App {
    let contract = format!(
        "[entities.project]\ntenant = 'org'\nfields = ['id']
        [entities.remark]\ntenant = 'org'\nfields = ['id']\nrelations.line = {{ to = 'line', on = {{ line_id = 'id' }} }}
        [entities.line]\nfilter.state = 'open'\nrelations.project = {{ to = 'project', on = {{ project_id = 'id' }} }}\n{line}"
    );
    App::on(Db::of(kind, sql), &contract).await.checked()
}

async fn assert_only_line_one_is_evaluated(app: &App) {
    let is = |field: &str, op: &str, value: i64| json!({ "field": field, "op": op, "value": value });
    let ids = async |entity: &str, conditions: Value| {
        app.column("id", json!({ "entity": entity, "fields": ["id"], "where": conditions })).await
    };
    assert_eq!(ids("line", json!([is("size", "gt", 0)])).await, json!([1]));
    for id in 2..=4 {
        let guess = json!([is("id", "eq", id), is("total", "gt", 776), is("size", "gt", 0)]);
        assert_eq!(ids("line", guess).await, json!([]));
    }
    assert_eq!(ids("remark", json!([is("line.size", "gt", 0)])).await, json!([1]));
    let sizes = json!({ "entity": "remark", "fields": ["line.size"], "orderBy": [{ "field": "line.size" }], "limit": 2 });
    assert_eq!(app.column("line.size", sizes).await, json!([5, null, null]));
    let sorted = json!({ "entity": "line", "orderBy": [{ "field": "size" }] });
    assert_eq!(app.column("size", sorted).await, json!([5]));
    let groups = json!({ "entity": "line", "metrics": count(), "groupBy": [{ "field": "size" }] });
    assert_eq!(app.totals(groups).await, json!([{ "size": 5, "n": 1 }]));
    let sum = json!({ "entity": "remark", "metrics": [{ "fn": "sum", "field": "line.size", "as": "n" }] });
    assert_eq!(app.totals(sum).await, json!([{ "n": 5 }]));
}

const TENANCIES: [&str; 2] = ["tenant = 'org'", "tenant = { via = 'project' }"];

async fn a_computed_field_never_runs_on_an_unseen_row(kind: DatabaseKind) {
    let (sql, size) = tables(kind);
    for tenant in TENANCIES {
        let line = format!(
            "{tenant}\nfields = ['id', 'total']\ncomputed.size = {{ sql = '{size}', type = 'integer' }}"
        );
        let mut app = app(kind, &sql, &line).await;
        assert_only_line_one_is_evaluated(&app).await;
        app.as_tenant("2").call("data_query", json!({ "entity": "line" })).await.unwrap_err();
    }
}

async fn a_views_column_never_runs_on_an_unseen_row(kind: DatabaseKind) {
    let (sql, size) = tables(kind);
    let sql = format!(
        "{sql} CREATE VIEW sized AS SELECT id, org, project_id, state, total, {size} AS size FROM line"
    );
    for tenant in TENANCIES {
        let line = format!(
            "{tenant}\ntable = 'sized'\nkey = ['id']\nfields = ['id', 'total', 'size']\ntypes.size = 'integer'"
        );
        assert_only_line_one_is_evaluated(&app(kind, &sql, &line).await).await;
    }
}
