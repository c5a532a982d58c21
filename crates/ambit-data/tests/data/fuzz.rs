use ambit_core::{ErrorCode, Severity};
use ambit_test_support::mutate;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

const NOTES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, owner int, v text, n numeric(10, 2), at timestamp);
    INSERT INTO t VALUES (1, 1, 'a', 1, '2020-01-01 00:00:00'), (2, 2, 'theirs', 2, NULL), (3, 1, NULL, NULL, NULL);";

on_every_engine!(a_forged_cursor_is_refused_or_reaches_only_the_callers_rows);

async fn a_forged_cursor_is_refused_or_reaches_only_the_callers_rows(kind: DatabaseKind) {
    let entity = "[entities.t]\ntenant = 'owner'\nfields = ['id', 'v', 'n', 'at']";
    let app = App::on(Db::of(kind, NOTES), entity).await;
    let order = json!([{ "field": "v" }, { "field": "n", "direction": "desc" }, { "field": "at" }]);
    let mut query = json!({ "entity": "t", "orderBy": order, "limit": 1 });
    let cursor = app.call("data_query", query.clone()).await.unwrap()["nextCursor"].take();
    let cursor =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor.as_str().unwrap()).unwrap()).unwrap();
    let mut accepted = 0;
    for mut rng in mutate::rounds(400) {
        let forged = mutate::json(&cursor, &mut rng).to_string();
        query["cursor"] = BASE64_URL_SAFE_NO_PAD.encode(&forged).into();
        match app.call("data_query", query.clone()).await {
            Ok(page) => {
                assert_ne!(page["rows"][0]["id"], 2, "{forged}");
                accepted += 1;
            }
            Err(error) => assert_eq!(error.code(), ErrorCode::BadRequest, "{forged}: {error:?}"),
        }
    }
    assert!(accepted > 10, "{accepted}");
}

#[tokio::test]
async fn a_statement_that_is_accepted_has_each_placeholder_bound() {
    let sql = "SELECT id AS [a], 'it''s' AS `b` /* c */ FROM \"t\" WHERE owner = {caller.tenant} AND id > {after} -- d";
    let quoted = ["SELECT 1 AS [{caller.tenant}]", "SELECT 1 AS `{caller.tenant}`"].map(String::from);
    let mut accepted = 0;
    for sql in quoted.into_iter().chain(mutate::rounds(150).map(|mut rng| mutate::text(sql, &mut rng))) {
        let operation = format!(
            "description = 'D.'\nrisk = 'R1'\nparameters.after.type = 'integer'\nsql = {}",
            json!(sql)
        );
        let app = App::unchecked(NOTES, &format!("[operations.o]\n{operation}")).await;
        if app.problems.iter().all(|problem| problem.severity != Severity::Error) {
            let outcome = app.call("o", json!({ "after": 0 })).await;
            assert!(outcome.is_ok(), "{sql:?}: {outcome:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 5, "{accepted}");
}
