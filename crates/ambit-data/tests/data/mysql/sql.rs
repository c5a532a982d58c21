//! Ways out of a query that only MySQL has. The shared tests refuse its variables, files and locks.

use serde_json::json;

use super::app;
use crate::{
    engines::{DatabaseKind, on_mysql_servers},
    support::{App, assert_refused},
};

on_mysql_servers!(
    comments_hints_and_escapes_reach_no_hidden_row,
    no_stored_function_can_be_called,
    its_own_idioms_keep_their_meaning
);

async fn secrets(kind: DatabaseKind) -> App {
    let sql = "CREATE TABLE t (org int, v text); INSERT INTO t VALUES (1, 'own'), (2, 'HIDDEN')";
    app(kind, sql, "sql = true\n[entities.t]\ntenant = 'org'\nfields = ['v']").await
}

async fn comments_hints_and_escapes_reach_no_hidden_row(kind: DatabaseKind) {
    let app = secrets(kind).await;
    let queries = [
        "SELECT v FROM t /*! UNION SELECT v FROM t */",
        "SELECT v FROM t /*M! UNION SELECT v FROM t */",
        "SELECT /*+ SET_VAR(sql_mode = 'ANSI') MAX_EXECUTION_TIME(0) MERGE(t) */ v FROM t",
        "SELECT v FROM t # \n WHERE v <> '\\' UNION SELECT v FROM t -- '",
        "SELECT v FROM t WHERE v <> \"\\\\\" AND v <> ' UNION SELECT v FROM t -- '",
        "SELECT v AS `a\\` FROM t",
    ];
    for sql in queries {
        assert_eq!(app.sql_rows(sql).await, json!([["own"]]), "{sql}");
    }
    let refused = [
        "SELECT v FROM t /*!50000 INTO OUTFILE 'copy' */",
        "SELECT /*! sleep(9), */ v FROM t",
        "SELECT v INTO @copy FROM t",
        "SELECT v FROM t USE INDEX (PRIMARY)",
        "SELECT v FROM t PARTITION (p0)",
        "SELECT v FROM t FOR SYSTEM_TIME ALL",
        "SELECT SQL_CALC_FOUND_ROWS v FROM t",
        "SELECT v FROM t PROCEDURE ANALYSE()",
        "SELECT NEXT VALUE FOR s",
        "SET STATEMENT sql_mode = '' FOR SELECT 1",
        "HANDLER t OPEN",
    ];
    for sql in refused {
        assert_eq!(app.refusal("data_sql", json!({ "sql": sql })).await, "sql_refused", "{sql}");
    }
}

/// The server takes a name that it does not know for a stored function's, and some of its own names if a space follows.
async fn no_stored_function_can_be_called(kind: DatabaseKind) {
    let app = secrets(kind).await;
    let database = app.db.open().unwrap();
    database.schema().await.unwrap();
    let names = Vec::from_iter(database.language().function_names());
    let function = |name| format!("CREATE FUNCTION `{name}`() RETURNS text READS SQL DATA RETURN 'HIDDEN';");
    app.db.mysql(&String::from_iter(names.iter().chain(&["leak"]).map(function)));
    assert_refused(app.sql("SELECT leak()").await, "sql_refused", "");
    assert_refused(
        app.sql(&format!("SELECT {}.lower()", app.db.name.as_ref().unwrap())).await,
        "sql_refused",
        "",
    );
    assert!(names.len() > 150);
    for name in names {
        for call in [format!("{name}()"), format!("{name} ()"), format!("`{name}`()")] {
            let shown = format!("{:?}", app.sql(&format!("SELECT {call}")).await);
            assert!(!shown.contains("HIDDEN"), "{call}");
        }
    }
}

async fn its_own_idioms_keep_their_meaning(kind: DatabaseKind) {
    let mut app = secrets(kind).await;
    app.in_zone("America/New_York");
    let conditions = [
        ("BINARY v = 'OWN'", 0),
        ("BINARY t.v = 'own'", 1),
        ("v = BINARY 'own' AND 1", 1),
        ("v LIKE BINARY 'O%' OR v = 'OWN'", 1),
        ("BINARY upper(v) <> (v)", 1),
        ("CAST(v AS BINARY) = CONVERT(v, BINARY)", 1),
        ("CONVERT(v, BINARY(2)) = 'ow'", 1),
        ("BINARY concat(CAST(v AS BINARY), BINARY '') = 'OWN'", 0),
        ("BINARY CASE WHEN v = 'OWN' THEN upper(v) END = 'OWN'", 1),
        ("BINARY BINARY -length(v) = '-3'", 1),
        ("BINARY DATE '2020-01-02' = '2020-01-02'", 1),
        ("(SELECT d.binary FROM (SELECT 1 AS `binary`) d) = 1", 1),
        ("CONVERT(v USING utf8mb4) = (SELECT 'own' FROM DUAL)", 1),
        ("utc_timestamp() = now()", 1),
    ];
    for (condition, count) in conditions {
        let sql = format!("SELECT count(*) FROM t WHERE {condition}");
        assert_eq!(app.sql_rows(&sql).await, json!([[count]]), "{condition}");
    }
}
