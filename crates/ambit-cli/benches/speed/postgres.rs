//! What does Ambit add to SQL that is written by hand, on 10 million rows of 1,000 tenants?
//!
//! The real binary serves over stdio, with its default journal. The other side is a prepared statement on an open
//! connection. They take turns, and every answer is compared.

use std::{
    process::{Command, Stdio},
    time::Instant,
};

use ambit_test_support::{
    cluster::Cluster,
    mcp::{Mcp, Revision},
};
use serde_json::{Value, json};

const SAMPLES: usize = 201;

/// A tenant's orders lie all over the table. One order in seven has a line.
const SCHEMA: &str = "
    CREATE UNLOGGED TABLE orders AS SELECT n::int8 AS id, n % 1000 AS org, 'Order ' || n AS note, (n % 9973 / 100.0)::numeric(10, 2) AS total
        FROM generate_series(1, 10000000) n;
    CREATE UNLOGGED TABLE lines AS SELECT id, id AS order_id, total AS amount FROM orders WHERE id % 7 = 0;
    ALTER TABLE orders ADD PRIMARY KEY (id);
    ALTER TABLE lines ADD PRIMARY KEY (id), ADD FOREIGN KEY (order_id) REFERENCES orders NOT VALID;
    CREATE INDEX ON orders (org, id);
    CREATE INDEX ON lines (order_id);
    VACUUM ANALYZE";

fn reads() -> [(&'static str, &'static str, Value, &'static str); 3] {
    let sum =
        |entity, field| json!({ "entity": entity, "metrics": [{ "fn": "sum", "field": field, "as": "it" }] });
    [
        (
            "A page of 20",
            "data_query",
            json!({ "entity": "orders" }),
            "SELECT note AS it, id, org, total FROM orders WHERE org = 1 ORDER BY id LIMIT 20",
        ),
        (
            "A sum of 10,000",
            "data_aggregate",
            sum("orders", "total"),
            "SELECT sum(total)::text FROM orders WHERE org = 1",
        ),
        (
            "A sum through `via`",
            "data_aggregate",
            sum("lines", "amount"),
            "SELECT sum(amount)::text FROM lines JOIN orders ON orders.id = order_id WHERE org = 1",
        ),
    ]
}

#[tokio::main]
pub(crate) async fn compare() -> bool {
    let cluster = Cluster::start(|_| {
        "fsync = off\nshared_buffers = 2GB\nmaintenance_work_mem = 1GB\nrandom_page_cost = 1.1".into()
    });
    let (name, folder) = (cluster.database(SCHEMA), tempfile::tempdir().unwrap());
    let ambit = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ambit"));
        command.args(line.split(' ')).current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    assert!(ambit(&format!("init {} --tenant org", cluster.url(&name))).output().unwrap().status.success());
    let mut mcp = Mcp::start(&mut ambit("stdio --tenant 1 --role reader"), Revision::Handshake);
    let (client, connection) =
        tokio_postgres::connect(&cluster.url(&name), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);

    let mut is_met = true;
    println!("| Read | By hand | Ambit | Allowed | Uses the indexes |\n|---|---|---|---|---|");
    for (title, tool, arguments, sql) in reads() {
        let (statement, mut times) = (client.prepare(sql).await.unwrap(), [Vec::new(), Vec::new()]);
        for _ in 0..SAMPLES {
            let started = Instant::now();
            let by_hand = client.query(&statement, &[]).await.unwrap();
            times[0].push(started.elapsed());
            let started = Instant::now();
            let reply = mcp.call(tool, arguments.clone());
            times[1].push(started.elapsed());
            let rows = reply["structuredContent"]["rows"].as_array().unwrap().iter();
            assert!(
                rows.map(|row| row.get("note").unwrap_or(&row["it"]))
                    .eq(by_hand.iter().map(|row| row.get::<_, &str>(0)))
            );
        }
        let [by_hand, own] = times.map(|mut times| {
            times.sort();
            times[SAMPLES / 2].as_secs_f64() * 1000.0
        });
        let explained =
            ambit(&format!("explain {tool} {arguments} --tenant 1 --role reader --json")).output().unwrap();
        let own_sql =
            serde_json::from_slice::<Value>(&explained.stdout).unwrap()["plan"]["statements"][0].take();
        let parameters = own_sql["parameters"].to_string().replace(['[', ']'], "");
        let plan =
            format!("PREPARE it AS {}; EXPLAIN EXECUTE it({parameters})", own_sql["sql"].as_str().unwrap());
        let (uses_indexes, allowed) =
            (!cluster.psql(&name, &plan).unwrap().contains("Seq Scan"), by_hand * 1.5 + 2.0);
        println!("| {title} | {by_hand:.2} ms | {own:.2} ms | {allowed:.2} ms | {uses_indexes} |");
        is_met &= own <= allowed && uses_indexes;
    }
    is_met
}
