//! PostgreSQL 18, and what only it has.

use std::{env, process::Command};

use serde_json::json;

use super::Cluster;
use crate::{
    engines::Db,
    support::{App, assert_refused, delete},
};

fn programs() -> String {
    env::var("NEWEST_POSTGRES").unwrap()
}

#[test]
#[ignore = "needs PostgreSQL 18, which scripts/test installs"]
fn every_other_test_passes_on_it_too() {
    let mut tests = Command::new(env::current_exe().unwrap());
    let skipped = ["newest", "a_thousand_tables", "on_mariadb", "on_mysql_8"];
    tests.arg("--ignored").args(skipped.iter().flat_map(|name| ["--skip", name]));
    let ran = tests.env("PATH", format!("{}:{}", programs(), env::var("PATH").unwrap())).output().unwrap();
    let report = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && report.contains("on_postgresql ... ok"), "{report}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL 18, which scripts/test installs"]
async fn a_constraint_that_does_not_hold_is_not_relied_on() {
    let cluster = Cluster::start_from(&format!("{}/", programs()), |_| String::new());
    let database = cluster.database(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, NULL), (3, 2), (4, NULL), (5, 3);
        ALTER TABLE t ADD CONSTRAINT later NOT NULL v NOT VALID;
        CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE NOT ENFORCED); INSERT INTO child VALUES (1, 1)",
    );
    let contract = "[entities.t]\nshared = true\nfields = ['id', 'v']\nwritable = ['v']\n[entities.child]\nshared = true\nfields = ['id']";
    let app = App::on(Db::at(cluster.url(&database)), contract).await.checked();
    let sorted = json!({ "entity": "t", "orderBy": [{ "field": "v" }], "limit": 2 });
    assert_eq!(app.column("id", sorted).await, json!([1, 3, 5, 2, 4]));
    assert_refused(
        app.preview("data_delete", delete("t", 1)).await,
        "constraint_failed",
        "still referred to",
    );
}
