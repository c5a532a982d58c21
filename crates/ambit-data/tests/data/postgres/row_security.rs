use futures_util::future::join_all;
use serde_json::json;

use super::{Cluster, connect, db};
use crate::{
    engines::Db,
    support::{App, assert_refused, create, delete},
};

/// The contract shares `notes`, so that only the database's own policy keeps tenants apart there.
fn schema(role: &str) -> String {
    let policy = |table| {
        format!(
            "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON {table} USING (org = current_setting('app.tenant'));"
        )
    };
    format!("CREATE ROLE {role};
        CREATE TABLE t (id serial PRIMARY KEY, org text, v text); CREATE TABLE notes (id int, org text, t int REFERENCES t ON DELETE CASCADE);
        INSERT INTO t (org) VALUES ('1'); INSERT INTO notes VALUES (1, '1', NULL), (2, '2', 1); {} {}
        GRANT ALL ON t, notes, t_id_seq TO {role}", policy("t"), policy("notes"))
}

fn contract(role: &str) -> String {
    format!("receipts = true\nrow_security = {{ {role} settings = {{ 'app.tenant' = '{{caller.tenant}}' }} }}
        [entities.t]\ntenant = 'org'\nfields = ['id', 'v']\nwritable = ['v']\n[entities.notes]\nshared = true\nfields = ['id']")
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn through_a_pooler_tenants_interleave_and_no_setting_outlives_its_transaction() {
    let (direct, (mut pooler, port)) = (db(&schema("pooled")), Cluster::shared().pooler());
    let url = direct.url.replace(&Cluster::shared().port.to_string(), &port.to_string());
    let tenant = async |tenant: u8| {
        let mut app = App::on(Db::at(url.clone()), &contract("role = 'pooled',")).await.checked();
        app.as_tenant(&tenant.to_string());
        for ids in join_all((0..30).map(|_| app.column("id", json!({ "entity": "notes" })))).await {
            assert_eq!(ids, json!([tenant]));
        }
        let write = app.propose("data_create", create("t", json!({ "v": "new" }))).await.unwrap();
        assert_refused(app.undo(&write.run_id).await, "cascade_refused", "cannot all see");
    };
    tokio::join!(tenant(1), tenant(2));
    let left = "SELECT concat_ws(' ', current_user, current_setting('app.tenant'), current_setting('TimeZone'), current_setting('statement_timeout'))";
    assert_eq!(
        connect(&url).await.query_typed(left, &[]).await.unwrap()[0].get::<_, &str>(0),
        "postgres  Asia/Kolkata 0"
    );
    assert_eq!(direct.psql("SELECT count(*) FROM ambit_receipts"), "2");
    pooler.wait().unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_cascade_into_rows_that_a_policy_hides_is_refused() {
    let app = App::on(
        db(&schema("veiled")),
        &contract("role = 'veiled',").replace("shared = true", "tenant = 'org'"),
    )
    .await
    .checked();
    assert_refused(app.call("data_delete", delete("t", 1)).await, "cascade_refused", "cannot all see");
    assert!(!app.problems.iter().any(|problem| problem.message.contains("security")), "{:?}", app.problems);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn check_says_where_the_second_wall_is_none() {
    let cases = [
        ("a", "", "", "as a superuser"),
        ("b", "role = 'b',", "ALTER TABLE t OWNER TO b", "which it owns"),
        ("c", "role = 'c',", "ALTER TABLE t DISABLE ROW LEVEL SECURITY", "not enabled on `t`"),
        ("d", "role = 'nobody',", "", "does not exist"),
    ];
    for (role, setting, sql, saying) in cases {
        let app = App::on(db(&format!("{}; {sql}", schema(role))), &contract(setting)).await;
        assert!(app.problems.iter().any(|problem| problem.message.contains(saying)), "{:?}", app.problems);
    }
    let mut app = App::on(db(&schema("e")), &contract("role = '{caller.tenant}',")).await;
    assert_refused(
        app.as_tenant("none").call("data_query", json!({ "entity": "notes" })).await,
        "database_privilege",
        "",
    );
}
