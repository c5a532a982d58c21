//! A key read over MCP, against MCP Toolbox with a fixed statement.

use std::{fs, path::PathBuf, process::Command, time::Instant};

use ambit_test_support::mcp::{Mcp, Revision};
use serde_json::json;

use crate::{
    client::{Connection, Until, load},
    figures::{ROUND, ROUNDS, Target, in_turn, ms},
    process::{Server, peak_mebibytes, peers},
    shop::{Shop, order, read_over_mcp, tool_call},
};

const CONNECTIONS: usize = 32;
const SPAWNS: usize = 31;
const TOOLBOX_FLAGS: &str =
    "--config toolbox.yaml --disable-version-check --disable-reload --log-level error";

pub(crate) fn compare() -> bool {
    let (shop, toolbox) = (Shop::new(), toolbox());
    fs::write(shop.path("toolbox.yaml"), include_str!("peers/toolbox.yaml")).unwrap();
    let toolbox = |flags: &str| shop.command(&toolbox, &format!("{TOOLBOX_FLAGS} {flags}"));

    // Each round has new processes, so that their peaks have a spread too.
    let [calls, p99, memory, alone] = in_turn(ROUNDS, |side| {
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
        [busy.a_second, busy.ms.quantile(0.99), peak_mebibytes(server.id()), alone.ms.median()]
    });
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

    Target::print_heading("MCP Toolbox");
    let met = [
        Target::AtLeast(2.0).report("Calls a second", 0, calls.each_ref()),
        Target::AtMost(1.0).report("Their p99, ms", 1, p99.each_ref()),
        Target::AtMost(0.5).report("Peak memory, MiB", 1, memory.each_ref()),
        Target::AtMost(1.0 / 3.0).report("Spawn to tool list, ms", 1, spawn.each_ref()),
    ];
    println!("| A lone caller's median, ms | {:.2} | {:.2} | | |", alone[0], alone[1]);
    let bytes = shop.journal_bytes() / shop.journal("SELECT count(*) FROM runs");
    println!("\nThe journal holds {bytes:.0} bytes for each call.");
    !met.contains(&false)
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
