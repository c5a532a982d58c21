//! A key read over MCP, against MCP Toolbox with a fixed statement.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use ambit_test_support::{
    cluster::Cluster,
    mcp::{Mcp, Revision},
};
use serde_json::json;

use crate::{
    client::{Connection, Until, load},
    figures::{ROUND, ROUNDS, Samples, Target, in_turn, ms},
    process::{Server, peak_mebibytes, peers},
    shop::{Shop, order, read_over_mcp, tool_call},
};

const CONNECTIONS: usize = 32;
const SPAWNS: usize = 31;
const SYNCS: u64 = 301;
const MAX_JOURNAL_BYTES: f64 = 700.0;
const TOOLBOX_FLAGS: &str =
    "--config toolbox.yaml --disable-version-check --disable-reload --log-level error";

/// The same orders as [`Shop`] has on SQLite.
const POSTGRES_SCHEMA: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, org int NOT NULL, note text, total numeric(10, 2), placed timestamp);
    CREATE TABLE lines (id int PRIMARY KEY, order_id int NOT NULL REFERENCES orders, amount numeric(10, 2));
    INSERT INTO orders SELECT i, i % 10, 'Order ' || i || '.', i % 10000 / 100.0, to_timestamp(1700000000 + i * 60)
        FROM generate_series(1, 100000) i;
    CREATE INDEX ON orders (org);
    CREATE INDEX ON lines (order_id);
    ANALYZE";

pub(crate) fn compare() -> bool {
    let shop = Shop::new();
    let program = toolbox();
    let toolbox = |flags: &str| shop.command(&program, &format!("{TOOLBOX_FLAGS} {flags}"));
    fs::write(shop.path("toolbox.yaml"), include_str!("peers/toolbox.yaml")).unwrap();
    let [calls, p99, memory, alone, alone_less_sync] = under_load(&shop, toolbox);
    let bytes = shop.journal_bytes() / shop.journal("SELECT count(*) FROM calls");
    let [spawn] = in_turn(SPAWNS, |side| {
        let (mut command, tool) = match side {
            0 => (shop.ambit("stdio --tenant 1 --role reader"), "data_query"),
            _ => (toolbox("--stdio"), "get_order"),
        };
        let began = Instant::now();
        let mut mcp = Mcp::start(&mut command, Revision::Handshake);
        let (tools, took) = (mcp.request("tools/list", json!({})), began.elapsed());
        assert!(tools["result"]["tools"].as_array().unwrap().iter().any(|listed| listed["name"] == tool));
        [ms(took)]
    });

    let cluster = Cluster::start(|_| String::new());
    let database = cluster.database(POSTGRES_SCHEMA);
    shop.edit(|config| config.replace("sqlite:app.db", &cluster.url(&database)));
    let config = include_str!("peers/toolbox-postgres.yaml").replace("DATABASE", &database);
    fs::write(shop.path("toolbox.yaml"), config.replace("PORT", &cluster.port.to_string())).unwrap();
    let [on_postgres, ..] = under_load(&shop, toolbox);

    Target::print_heading("MCP Toolbox");
    let met = [
        Target::AtLeast(2.0).report("Calls a second, on SQLite", 0, calls.each_ref()),
        Target::AtLeast(1.5).report("Calls a second, on PostgreSQL", 0, on_postgres.each_ref()),
        Target::AtMost(1.0).report("The p99 on SQLite, ms", 1, p99.each_ref()),
        Target::AtMost(1.0).report("A lone caller's median less one sync, ms", 2, alone_less_sync.each_ref()),
        Target::AtMost(0.4).report("Peak memory, MiB", 1, memory.each_ref()),
        Target::AtMost(1.0 / 3.0).report("Spawn to tool list, ms", 1, spawn.each_ref()),
        bytes <= MAX_JOURNAL_BYTES,
    ];
    println!("\nWith the sync, a lone caller waits {:.2} ms.", alone[0]);
    println!("The journal holds {bytes:.0} bytes for each call, against a target of {MAX_JOURNAL_BYTES}.");
    !met.contains(&false)
}

/// Each round has new processes, so that their peaks have a spread too.
fn under_load(shop: &Shop, toolbox: impl Fn(&str) -> Command) -> [[Samples; 2]; 5] {
    in_turn(ROUNDS, |side| {
        let server = match side {
            0 => shop.start("serve"),
            _ => Server::start("/", |port| toolbox(&format!("--port {port}"))),
        };
        let read = async |connection: &mut Connection, number| match side {
            0 => read_over_mcp(connection, number).await,
            _ => read_from_toolbox(connection, number).await,
        };
        let [_warming, busy, alone] = [(CONNECTIONS, ROUND / 4), (CONNECTIONS, ROUND), (1, ROUND / 4)]
            .map(|(connections, time)| load(server.port, connections, Until::Time(time), read));
        let sync = if side == 0 { bare_sync_ms(&shop.path("sync")) } else { 0.0 };
        let alone = alone.ms.median();
        [busy.a_second, busy.ms.quantile(0.99), peak_mebibytes(server.id()), alone, alone - sync]
    })
}

/// The least that a durable record can cost: one page written over an older one, and synced.
fn bare_sync_ms(path: &Path) -> f64 {
    const PAGE: [u8; 4096] = [1; 4096];
    let file = File::create(path).unwrap();
    let write = |page: u64| {
        let began = Instant::now();
        file.write_all_at(&PAGE, page * PAGE.len() as u64).and_then(|()| file.sync_data()).unwrap();
        ms(began.elapsed())
    };
    let [_allocating, overwriting] = [(); 2].map(|()| Samples::from_iter((0..SYNCS).map(write)));
    overwriting.median()
}

/// The program itself, and not the Python script that the package starts it with.
fn toolbox() -> PathBuf {
    let find = "import toolbox_server; print(toolbox_server.__path__[0])";
    let package = Command::new(peers().join("bin/python")).args(["-c", find]).output().unwrap().stdout;
    PathBuf::from(String::from_utf8(package).unwrap().trim()).join("bin/toolbox")
}

async fn read_from_toolbox(connection: &mut Connection, number: usize) {
    let id = order(number);
    let call = tool_call(number, "get_order", &format!(r#"{{"id":{id}}}"#));
    connection.expect("POST /mcp", &call, &format!("Order {id}.")).await;
}
