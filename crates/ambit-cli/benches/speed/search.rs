//! How long does it take to find the oldest of 100,000 runs?

use ambit_test_support::cluster::Cluster;

use crate::{
    client::{Connection, Until, load},
    shop::{Shop, key_read},
};

const RUNS: usize = 100_000;
const USERS: usize = 1000;
/// As a multiple of the time of a page without a filter.
const MAX_RATIO: f64 = 200.0;

const SEARCHES: [&str; 6] = [
    "user=Needle",
    "user=NEED&match=loose",
    "tool=data_search",
    "tool=Search&match=loose",
    "status=failed",
    "status=error",
];

pub(crate) fn measure() -> bool {
    let cluster = Cluster::start(|_| "fsync = off".into());
    let in_postgres = format!("[store]\nurl = '{}'", cluster.url(&cluster.database("")));
    println!("| Journal | Query | Time, ms | Ratio to an unfiltered page |\n|---|---|---|---|");
    measure_on("SQLite", "") & measure_on("PostgreSQL", &in_postgres)
}

fn measure_on(journal: &str, store: &str) -> bool {
    let shop = Shop::new();
    shop.edit(|config| {
        config
            .replace("user = 'bench'", "delegate = true\nuser = 'bench'")
            .replace("'1'\nroles = ['writer']", "'1'\nroles = ['writer', 'operator']")
    });
    shop.configure(store);
    let server = shop.start("serve");
    let user = |name: &str| format!("ambit-user: {name}\r\nambit-roles: writer");
    load(server.port, 1, Until::Count(1), async |connection, _| {
        assert_eq!(connection.with(&user("Needle")).ask("POST /tools/data_search", "{}").await.0, 400);
    });
    load(server.port, 16, Until::Count(RUNS), async |connection, n| {
        connection
            .with(&user(&format!("user{}", n % USERS)))
            .expect("POST /tools/data_query", &key_read(1), "rows")
            .await;
    });
    let time = |query: &str, wanted: &str| {
        let list = async |connection: &mut Connection, _| {
            _ = connection.expect(&format!("GET /runs?{query}"), "", wanted).await
        };
        load(server.port, 1, Until::Count(5), list).ms.median()
    };
    let unfiltered = time("", "nextCursor");
    let found = SEARCHES.map(|query| (query, time(query, "Needle")));
    let times = found.into_iter().chain([("day=2020-01-01", time("day=2020-01-01", r#""runs":[]"#))]);
    times.fold(true, |is_met, (query, time)| {
        println!("| {journal} | `{query}` | {time:.1} | {:.1} |", time / unfiltered);
        is_met && time / unfiltered <= MAX_RATIO
    })
}
