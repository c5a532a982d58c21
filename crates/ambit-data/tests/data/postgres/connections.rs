use std::time::Duration;

use ambit_data::DatabaseUrl;
use ambit_engine::CallRequest;
use ambit_test_support::certificates::write_certificates;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Cluster, app, connect, db};
use crate::{
    engines::Db,
    support::{App, assert_refused},
};

const SLOW: &str = "CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(60); CREATE VIEW brief AS SELECT pg_backend_pid() AS n FROM pg_sleep(0.02);
    CREATE SEQUENCE counter; CREATE VIEW writing AS SELECT nextval('counter') AS n";

fn views() -> String {
    ["slow", "brief", "writing"]
        .map(|view| format!("[entities.{view}]\nshared = true\nfields = ['n']\n"))
        .concat()
}

#[test]
fn a_url_is_shown_without_its_password_however_that_is_written() {
    for typed in [
        "postgres://u:hunter2@h/d",
        " postgres://u:hun%40ter2@h/d\n",
        "postgres://u:hun@te/r?2#@h/d",
        "postgres://u@h/d?password=hun@ter2",
    ] {
        let url: DatabaseUrl = typed.parse().unwrap();
        assert!(url.has_password() && !format!("{url:?}").contains("hun"));
        assert_eq!(url.to_string(), "postgres://u@h/d");
    }
    for (typed, saying) in [
        ("postgres://u:hunter2@h:x/d", "port"),
        ("postgres://u:hunter2@h/d?sslmode=on", "verify-full"),
        ("postgres://u:hunter2@h/d?shema=x", "shema"),
    ] {
        let why = typed.parse::<DatabaseUrl>().unwrap_err();
        assert!(why.contains(saying) && !why.contains("hunter2"), "{why}");
    }
}

#[test]
fn urls_are_taken_as_hosts_and_frameworks_print_them() {
    for options in [
        "sslmode=require&supa=base-pooler.x",
        "pgbouncer=true&connection_limit=1&workaround=supabase-pooler.vercel",
        "sslmode=require&channel_binding=require&options=endpoint%3Dep-cool-1",
        "pgbouncer=true&connect_timeout=15",
        "schema=public&socket_timeout=5&statement_cache_size=0&max_idle_connection_lifetime=300&sslaccept=strict&sslcert=ca.pem",
        "ssl=true",
        "sslmode=no-verify&uselibpqcompat=true",
    ] {
        format!("postgresql://postgres.ref:pw@db.example.com:6543/?{options}")
            .parse::<DatabaseUrl>()
            .unwrap();
    }
    for (url, saying) in
        [("prisma+postgres://h/?api_key=hunter2", "direct"), ("postgres://h/d?sslpassword=hunter2", "PEM")]
    {
        let why = url.parse::<DatabaseUrl>().unwrap_err();
        assert!(why.contains(saying) && !why.contains("hunter2"), "{why}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn prismas_schema_option_chooses_the_default_schema() {
    let own =
        db(r#"CREATE SCHEMA "My app"; CREATE TABLE "My app".t (chosen int); CREATE TABLE t (other int)"#);
    let contract = "[entities.t]\nshared = true\nfields = ['chosen']";
    own.psql(r#"INSERT INTO "My app".t VALUES (7)"#);
    let app = crate::support::App::on(Db::at(own.url.clone() + "?schema=My%20app"), contract).await;
    let found = app.call("data_query", serde_json::json!({ "entity": "t" })).await.unwrap();
    assert_eq!(found["rows"][0]["chosen"], 7);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn a_connection_that_fails_says_why_and_never_the_password() {
    let own = db("CREATE ROLE guarded LOGIN PASSWORD 'p@ss/word'");
    let with = |password: &str| own.url.replace("postgres@", &format!("guarded:{password}@"));
    Db::at(with("p@ss/word") + "?schema=public&pgbouncer=true").schema().await;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let cases = [
        (with("hunter2"), "password authentication failed", false),
        (own.url.replace("postgres@", "guarded@"), "password missing", false),
        (own.url.clone() + "x", "does not exist", false),
        (own.url.clone() + "?sslmode=require", "TLS", false),
        (own.url.clone() + "?sslmode=require&sslrootcert=system", "verify-full", false),
        (format!("postgres://u:hunter2@{closed}/d"), "refused", true),
    ];
    for (url, saying, is_transient) in cases {
        let error = Db::at(url).try_schema().await.unwrap_err();
        assert!(
            error.to_string().contains(saying)
                && !error.to_string().contains("hunter2")
                && error.is_transient() == is_transient,
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn each_sslmode_checks_what_it_should() {
    let cluster = Cluster::start(|folder| {
        write_certificates(folder);
        "ssl = on\nssl_ca_file = '../root.crt'\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'".into()
    });
    let database = cluster
        .database("CREATE VIEW t AS SELECT ssl, client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    let cases = [
        ("localhost", "disable", "", Ok(false)),
        ("localhost", "prefer", "", Ok(true)),
        ("localhost", "require", "", Ok(true)),
        ("localhost", "require", "other", Err("UnknownIssuer")),
        ("127.0.0.1", "verify-ca", "root", Ok(true)),
        ("localhost", "verify-ca", "", Err("sslrootcert")),
        ("localhost", "verify-full", "root", Ok(true)),
        ("127.0.0.1", "verify-full", "root", Err("not valid for name")),
        ("localhost", "verify-full", "", Err("UnknownIssuer")),
        ("localhost", "verify-full", "missing", Err("missing.crt")),
    ];
    for (host, mode, root, expected) in cases {
        let root = if root.is_empty() {
            String::new()
        } else {
            format!("&sslrootcert={}/{root}.crt", cluster.folder.display())
        };
        let db =
            Db::at(format!("{}?sslmode={mode}{root}", cluster.url(&database).replace("127.0.0.1", host)));
        match (db.try_schema().await, expected) {
            (Ok(_), Ok(is_encrypted)) => assert_eq!(
                App::on(db, "[entities.t]\nshared = true\nfields = ['ssl']")
                    .await
                    .column("ssl", json!({ "entity": "t" }))
                    .await,
                json!([is_encrypted])
            ),
            (Err(error), Err(saying)) => assert!(error.to_string().contains(saying), "{error}"),
            (outcome, _) => panic!("{}: {:?}", db.url, outcome.err()),
        }
    }
    let prismas = |root: &str| {
        let url = cluster.url(&database).replace("127.0.0.1", "localhost");
        Db::at(format!(
            "{url}?sslmode=require&sslaccept=strict&sslcert={}/{root}.crt",
            cluster.folder.display()
        ))
    };
    prismas("root").schema().await;
    prismas("other").try_schema().await.unwrap_err();

    // Any name but `localhost` stands for another machine, wherever `hostaddr` then leads.
    let remote = format!("{}?hostaddr=127.0.0.1", cluster.url(&database).replace("127.0.0.1", "db.test"));
    let unverified = Db::at(remote.clone()).try_schema().await.unwrap_err().to_string();
    assert!(unverified.contains("must prove its name"), "{unverified}");
    Db::at(format!("{remote}&sslmode=require")).schema().await;

    let own = format!(
        "{}?sslcert={1}/server.crt&sslkey={1}/server.key",
        cluster.url(&database),
        cluster.folder.display()
    );
    let app = App::on(Db::at(own), "[entities.t]\nshared = true\nfields = ['client_dn']").await;
    assert_eq!(app.column("client_dn", json!({ "entity": "t" })).await, json!(["/CN=server"]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn reads_are_bounded_read_only_and_stopped_on_the_server() {
    let app = app(SLOW, &format!("max_connections = 3\ntimeout_ms = 60000\n{}", views())).await;
    let mut servers = join_all((0..12).map(|_| app.column("n", json!({ "entity": "brief" })))).await;
    servers.sort_by_key(ToString::to_string);
    servers.dedup();
    assert!(servers.len() <= 3, "{servers:?}");
    assert_refused(app.call("data_query", json!({ "entity": "writing" })).await, "database_read_only", "");

    let watcher = connect(&app.db.url).await;
    let until_asleep = async |count: i64| {
        let asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
        while watcher.query_one(asleep, &[]).await.unwrap().get::<_, i64>(0) != count {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! { _ = app.call("data_query", json!({ "entity": "slow" })) => panic!("it ended"), () = until_asleep(1) => {} }
    timeout(Duration::from_secs(10), until_asleep(0)).await.expect("the query was not cancelled");
    let hasty = App::on(Db::at(app.db.url.clone()), &format!("timeout_ms = 200\n{}", views())).await;
    assert_refused(hasty.call("data_query", json!({ "entity": "slow" })).await, "timeout", "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn reads_go_on_after_the_server_has_crashed() {
    let cluster = Cluster::start(|_| String::new());
    let app = App::on(Db::at(cluster.url(&cluster.database(SLOW))), &views()).await;
    let before = app.column("n", json!({ "entity": "brief" })).await;
    cluster.crash();
    assert_ne!(app.column("n", json!({ "entity": "brief" })).await, before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
async fn tenants_that_wait_for_a_locked_table_leave_the_pool_to_the_others() {
    let sql = "CREATE TABLE locked (org int); CREATE TABLE free (org int); INSERT INTO free VALUES (9)";
    let entities =
        ["locked", "free"].map(|table| format!("[entities.{table}]\ntenant = 'org'\nfields = ['org']\n"));
    let mut app = app(sql, &format!("max_connections = 4\ntimeout_ms = 60000\n{}", entities.concat())).await;
    let migration = connect(&app.db.url).await;
    migration.batch_execute("BEGIN; LOCK TABLE locked").await.unwrap();
    let callers =
        Vec::from_iter((0..16).map(|number| app.as_tenant(&(number % 8).to_string()).caller().clone()));
    app.as_tenant("9");

    let wait = |caller| {
        app.engine.calls().call(CallRequest::new(caller, "data_query", json!({ "entity": "locked" })))
    };
    let meanwhile = async {
        sleep(Duration::from_millis(300)).await;
        let read = timeout(Duration::from_secs(10), app.column("org", json!({ "entity": "free" }))).await;
        migration.batch_execute("COMMIT").await.unwrap();
        read
    };
    let (waited, read) = tokio::join!(join_all(callers.into_iter().map(wait)), meanwhile);
    assert_eq!(read, Ok(json!([9])));
    assert!(waited.iter().all(Result::is_ok), "{waited:?}");
}
