use std::time::Duration;

use ambit_data::DatabaseUrl;
use ambit_test_support::{certificates::write_certificates, mysql::MySqlServer};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::app;
use crate::{
    engines::{DatabaseKind, Db, on_mysql_servers},
    support::{App, assert_refused},
};

on_mysql_servers!(
    the_servers_defaults_change_nothing,
    a_read_can_write_nothing,
    a_statement_that_times_out_is_stopped_in_the_server,
    connections_are_bounded_and_replaced,
    a_connection_that_fails_says_why_and_never_the_password,
    each_ssl_mode_checks_what_it_should,
);

fn operation(name: &str, sql: &str) -> String {
    format!("[operations.{name}]\ndescription = 'It.'\nrisk = 'R1'\nshared = true\nsql = '''{sql} '''\n")
}

#[test]
fn urls_are_taken_as_frameworks_print_them_and_shown_without_their_password() {
    let typed = [
        "mysql://u:hunter2@h/d",
        "mysql2://u:hun%40ter2@h:3307/d?encoding=utf8mb4&pool=5&reconnect=true",
        "mariadb://u:hunter2@h/d?serverVersion=10.11&charset=utf8mb4",
        "mysql://u:hunter2@h/d?sslaccept=strict&connection_limit=5",
        "mysql://u:hunter2@h/d?ssl-mode=REQUIRED",
    ];
    for typed in typed {
        let url: DatabaseUrl = typed.parse().unwrap();
        assert!(url.has_password() && !format!("{url} {url:?}").contains("hun"));
    }
    let mistakes = [
        ("mysql://u:hunter2@h", "DATABASE"),
        ("mysql://u:hunter2#x@h/d", "%23"),
        ("mysql://u:hunter2@h/d?ssl-mode=on", "VERIFY_IDENTITY"),
        ("mysql://u:hunter2@h/d?allowLoadLocalInfile=true", "unknown option"),
        ("mysql://u:hunter2@h/d?multiStatements=true", "unknown option"),
    ];
    for (typed, saying) in mistakes {
        let why = typed.parse::<DatabaseUrl>().unwrap_err();
        assert!(why.contains(saying) && !why.contains("hunter2"), "{why}");
    }
}

/// The test servers' defaults differ in each of these.
async fn the_servers_defaults_change_nothing(kind: DatabaseKind) {
    let settings = r#"SELECT @@time_zone AS zone, @@character_set_connection AS charset, @@autocommit + 0 AS commits,
        "text" AS quoted, length('\\') AS backslash, 0 || 1 AS pipes, length(v) AS padded FROM t"#;
    let app =
        app(kind, "CREATE TABLE t (v char(9)); INSERT INTO t VALUES ('a')", &operation("settings", settings))
            .await;
    let expected = json!({ "zone": "+00:00", "charset": "utf8mb4", "commits": 1, "quoted": "text", "backslash": 1, "pipes": 1, "padded": 1 });
    assert_eq!(app.call("settings", json!({})).await.unwrap()["rows"][0], expected);
}

async fn a_read_can_write_nothing(kind: DatabaseKind) {
    let sql = "CREATE TABLE t (id int); CREATE FUNCTION bump() RETURNS int READS SQL DATA BEGIN INSERT INTO t VALUES (1); RETURN 1; END";
    // Ambit's own check of the text takes the second statement for part of a string.
    let two = operation("two", r"SELECT '\'' AS a; INSERT INTO t VALUES (2); -- '");
    let app = App::on(Db::native(kind, sql), &(operation("bump", "SELECT bump() AS n") + &two)).await;
    assert_refused(app.call("bump", json!({})).await, "database_read_only", "");
    app.call("two", json!({})).await.unwrap_err();
    assert_eq!(app.db.mysql("SELECT count(*) FROM t"), "0");
}

fn threads(app: &App, condition: &str) -> String {
    let others = "FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()";
    app.db.mysql(&format!("SELECT id {others} AND {condition}"))
}

async fn a_statement_that_times_out_is_stopped_in_the_server(kind: DatabaseKind) {
    let app =
        app(kind, "", &format!("timeout_ms = 200\n{}", operation("slow", "SELECT sleep(60) AS n"))).await;
    assert_refused(app.call("slow", json!({})).await, "timeout", "");
    // The server's own limit would take two seconds.
    for _ in 0..15 {
        if threads(&app, "info LIKE '%sleep%'").is_empty() {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("it still runs");
}

async fn connections_are_bounded_and_replaced(kind: DatabaseKind) {
    let app =
        app(kind, "", &format!("max_connections = 4\n{}", operation("brief", "SELECT sleep(0.02) AS n")))
            .await;
    let all_at_once = async || {
        join_all((0..20).map(|_| app.call("brief", json!({})))).await.into_iter().all(|done| done.is_ok())
    };
    assert!(all_at_once().await);
    let open = threads(&app, "TRUE");
    assert!((1..=4).contains(&open.lines().count()), "{open}");
    app.db.mysql(&String::from_iter(open.lines().map(|id| format!("KILL {id};"))));
    assert!(all_at_once().await);
}

async fn a_connection_that_fails_says_why_and_never_the_password(kind: DatabaseKind) {
    let own = Db::native(kind, "");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let cases = [
        (own.url.replace("root@", "root:hunter2@"), "Access denied", false),
        (own.url.clone() + "x", "Unknown database", false),
        (format!("mysql://u:hunter2@{closed}/d"), "refused", true),
    ];
    for (url, saying, is_transient) in cases {
        let error = Db::at(url).try_schema().await.unwrap_err();
        let text = error.to_string();
        assert!(
            text.contains(saying) && !text.contains("hunter2") && error.is_transient() == is_transient,
            "{error}"
        );
    }
}

async fn each_ssl_mode_checks_what_it_should(kind: DatabaseKind) {
    let DatabaseKind::MySql(flavor) = kind else { return };
    let server = MySqlServer::start(flavor, |folder| {
        write_certificates(folder);
        "--ssl-ca=../root.crt --ssl-cert=../server.crt --ssl-key=../server.key".into()
    });
    let database = server.database("CREATE USER encrypted REQUIRE SSL; CREATE USER certified REQUIRE X509; GRANT SELECT ON * TO encrypted, certified");
    let cases = [
        ("encrypted@localhost", "", Ok(())),
        ("encrypted@localhost", "ssl-mode=DISABLED", Err("Access denied")),
        ("encrypted@127.0.0.1", "ssl-mode=REQUIRED", Ok(())),
        ("encrypted@127.0.0.1", "ssl-ca=@root.crt&ssl-server-name=localhost", Ok(())),
        ("encrypted@localhost", "ssl-mode=VERIFY_CA&ssl-ca=@other.crt", Err("UnknownIssuer")),
        ("encrypted@localhost", "ssl-ca=@root.crt", Ok(())),
        ("encrypted@127.0.0.1", "ssl-ca=@root.crt", Err("not valid for name")),
        ("encrypted@localhost", "ssl-mode=VERIFY_IDENTITY", Err("UnknownIssuer")),
        ("encrypted@localhost", "ssl-ca=@missing.crt", Err("missing.crt")),
        ("certified@localhost", "", Err("Access denied")),
        ("certified@localhost", "ssl-cert=@server.crt&ssl-key=@server.key", Ok(())),
    ];
    for (address, options, expected) in cases {
        let options = options.replace('@', &format!("{}/", server.folder.display()));
        let found =
            Db::at(format!("mysql://{address}:{}/{database}?{options}", server.port)).try_schema().await;
        match (found.map(drop), expected) {
            (Ok(()), Ok(())) => {}
            (Err(error), Err(saying)) if error.to_string().contains(saying) && !error.is_transient() => {}
            (found, _) => panic!("{address} {options}: {found:?}"),
        }
    }
}
