//! What does Ambit add to SQL that is written by hand, on 10 million rows of 1,000 tenants?
//!
//! The real binary serves over stdio, with its default journal. The other side is a prepared statement on an open
//! connection. They take turns, and every answer is compared.

use std::{
    fs,
    process::{Command, Stdio},
    time::Instant,
};

use ambit_test_support::{
    cluster::Cluster,
    mcp::{Mcp, Revision},
};
use serde_json::{Value, json};

const SAMPLES: usize = 201;
/// No table has more rows of one tenant.
const ROWS_OF_A_TENANT: f64 = 10_000.0;

/// A tenant has 100 customers, and its orders lie all over their table. One order in seven has a line.
const SCHEMA: &str = "
    CREATE UNLOGGED TABLE customers AS SELECT n AS id, n % 1000 AS org, 'Customer ' || n AS name FROM generate_series(0, 99999) n;
    CREATE UNLOGGED TABLE orders AS SELECT n::int8 AS id, n % 1000 AS org, n % 100000 AS customer_id, 'Order ' || n AS note,
        (n % 9973 / 100.0)::numeric(10, 2) AS total FROM generate_series(1, 10000000) n;
    CREATE UNLOGGED TABLE lines AS SELECT id, id AS order_id, total AS amount FROM orders WHERE id % 7 = 0;
    ALTER TABLE customers ADD PRIMARY KEY (id);
    ALTER TABLE orders ADD PRIMARY KEY (id);
    ALTER TABLE lines ADD PRIMARY KEY (id), ADD FOREIGN KEY (order_id) REFERENCES orders NOT VALID;
    CREATE UNLOGGED TABLE assignees AS SELECT id AS customer_id, id / 1000 % 10 * 1000 + org AS user_id FROM customers;
    ALTER TABLE assignees ADD PRIMARY KEY (user_id, customer_id);
    CREATE INDEX ON customers (org);
    CREATE INDEX ON orders (org, id);
    CREATE INDEX ON lines (order_id);
    VACUUM ANALYZE";

/// The caller is assigned to a tenth of the tenant's customers.
const ASSIGNED_ORDERS: &str = "
    [entities.assigned]
    table = 'orders'
    tenant = 'org'
    fields = ['note', 'id', 'total']
    access = [{ where = 'customer_id IN (SELECT customer_id FROM assignees WHERE user_id = {caller.user})' }]";
const IS_ASSIGNED: &str = "org = 1 AND customer_id IN (SELECT customer_id FROM assignees WHERE user_id = 1)";

/// A call, and the statement by hand whose first column must equal that of the call's rows.
struct Read {
    title: &'static str,
    tool: &'static str,
    arguments: Value,
    by_hand: String,
}

fn reads() -> Vec<Read> {
    let sum = |title, entity, field, by_hand: &str| Read {
        title,
        tool: "data_aggregate",
        arguments: json!({ "entity": entity, "metrics": [{ "fn": "sum", "field": field, "as": "it" }] }),
        by_hand: by_hand.into(),
    };
    // What stands in braces is written only by hand.
    let sql = |title, text: &str| Read {
        title,
        tool: "data_sql",
        arguments: json!({ "sql": String::from_iter(text.split(['{', '}']).step_by(2)) }),
        by_hand: text.replace(['{', '}'], ""),
    };
    vec![
        Read {
            title: "A page of 20",
            tool: "data_query",
            arguments: json!({ "entity": "orders", "fields": ["note", "id", "org", "total"] }),
            by_hand: "SELECT note, id, org, total FROM orders WHERE org = 1 ORDER BY id LIMIT 20".into(),
        },
        sum("A sum of 10,000", "orders", "total", "SELECT sum(total)::text FROM orders WHERE org = 1"),
        sum(
            "A sum through `via`",
            "lines",
            "amount",
            "SELECT sum(amount)::text FROM lines JOIN orders ON orders.id = order_id WHERE org = 1",
        ),
        Read {
            title: "A page under a membership condition",
            tool: "data_query",
            arguments: json!({ "entity": "assigned" }),
            by_hand: format!("SELECT note, id, total FROM orders WHERE {IS_ASSIGNED} ORDER BY id LIMIT 20"),
        },
        sum(
            "A sum under a membership condition",
            "assigned",
            "total",
            &format!("SELECT sum(total)::text FROM orders WHERE {IS_ASSIGNED}"),
        ),
        sql("SQL: a key read", "SELECT note, total FROM orders WHERE id = 5000001{ AND org = 1}"),
        sql(
            "SQL: a join with totals",
            "SELECT c.name, sum(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id\
             { WHERE c.org = 1 AND o.org = 1} GROUP BY c.id ORDER BY 2 DESC, 1 LIMIT 10",
        ),
        sql(
            "SQL: an anti-join",
            "SELECT name FROM customers c WHERE{ org = 1 AND} NOT EXISTS \
             (SELECT 1 FROM orders o WHERE{ o.org = 1 AND} o.customer_id = c.id AND o.total > 99.5) ORDER BY name",
        ),
        sql(
            "SQL: a window",
            "SELECT note FROM (SELECT note, rank() OVER (PARTITION BY customer_id ORDER BY total DESC, id) AS place \
             FROM orders{ WHERE org = 1}) ranked WHERE place = 1 ORDER BY note",
        ),
        sql(
            "SQL: through `via`",
            "SELECT sum(amount)::text, count(*) FROM lines{ JOIN orders ON orders.id = order_id} WHERE{ org = 1 AND} amount > 10",
        ),
    ]
}

#[tokio::main]
pub(crate) async fn compare() -> bool {
    let cluster = Cluster::start(|_| {
        "fsync = off\nshared_buffers = 2GB\nmaintenance_work_mem = 1GB\nrandom_page_cost = 1.1".into()
    });
    let name = cluster.database(SCHEMA);
    let folder = tempfile::tempdir().unwrap();
    let ambit = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ambit"));
        command.args(line.split(' ')).current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    assert!(ambit(&format!("init {} --tenant org", cluster.url(&name))).output().unwrap().status.success());
    let config = folder.path().join("ambit.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap() + ASSIGNED_ORDERS).unwrap();
    let mut mcp = Mcp::start(&mut ambit("stdio --tenant 1 --user 1 --role reader"), Revision::Handshake);
    let (client, connection) =
        tokio_postgres::connect(&cluster.url(&name), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);

    let mut is_met = true;
    println!("| Read | By hand | Ambit | Allowed | Most rows read from a table |\n|---|---|---|---|---|");
    for Read { title, tool, arguments, by_hand } in reads() {
        let statement = client.prepare(&by_hand).await.unwrap();
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..SAMPLES {
            let started = Instant::now();
            let expected = client.query(&statement, &[]).await.unwrap();
            times[0].push(started.elapsed());
            let started = Instant::now();
            let reply = mcp.call(tool, arguments.clone());
            times[1].push(started.elapsed());
            let rows = reply["structuredContent"]["rows"].as_array().unwrap().iter();
            let firsts = rows.map(|row| row.as_object().map_or(&row[0], |row| row.values().next().unwrap()));
            assert!(
                !expected.is_empty() && firsts.eq(expected.iter().map(|row| row.get::<_, &str>(0))),
                "{title}"
            );
        }
        let [by_hand, own] = times.map(|mut times| {
            times.sort();
            times[SAMPLES / 2].as_secs_f64() * 1000.0
        });
        let explained = ambit(&format!("explain {tool} --tenant 1 --user 1 --role reader --json"))
            .arg(arguments.to_string())
            .output()
            .unwrap();
        let own_sql =
            serde_json::from_slice::<Value>(&explained.stdout).unwrap()["plan"]["statements"][0].take();
        let parameters = own_sql["parameters"].to_string().replace(['[', ']'], "").replace('"', "'");
        let plan = format!(
            "PREPARE it AS {}; EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE it({parameters})",
            own_sql["sql"].as_str().unwrap()
        );
        let read = most_rows_read(&cluster.psql(&name, &plan).unwrap().parse::<Value>().unwrap()[0]["Plan"]);
        let allowed = by_hand * 1.5 + 2.0;
        println!("| {title} | {by_hand:.2} ms | {own:.2} ms | {allowed:.2} ms | {read} |");
        is_met &= own <= allowed && read <= ROWS_OF_A_TENANT;
    }
    is_met
}

/// The most rows that any scan of a plan has read, including those that it dropped.
fn most_rows_read(node: &Value) -> f64 {
    let number = |name: &str| node[name].as_f64().unwrap_or_default();
    let rows =
        number("Actual Rows") + number("Rows Removed by Filter") + number("Rows Removed by Index Recheck");
    let own = if node.get("Relation Name").is_some() { rows * number("Actual Loops") } else { 0.0 };
    node["Plans"].as_array().into_iter().flatten().map(most_rows_read).fold(own, f64::max)
}
