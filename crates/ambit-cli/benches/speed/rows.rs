//! Does a read cost more in a table that is ten times as long?

use std::time::Instant;

use ambit_test_support::mcp::{Mcp, Revision};
use serde_json::{Value, json};

use crate::{
    figures::{Samples, in_turn, ms},
    process::peak_mebibytes,
    shop::Shop,
};

const SIZES: [usize; 2] = [100_000, 1_000_000];
const SAMPLES: usize = 301;
const MAX_RATIO: f64 = 1.5;
const MAX_MEBIBYTES: f64 = 50.0;

struct Server {
    mcp: Mcp,
    rows: usize,
    _shop: Shop,
}

/// A query, and the id of the first row that it must give.
type Read = (Value, usize);
type Prepare = fn(&mut Server, &str) -> Read;

impl Server {
    fn start(rows: usize) -> Self {
        let shop = Shop::with(rows, "");
        let mcp = Mcp::start(&mut shop.ambit("stdio --tenant 1 --role reader"), Revision::Handshake);
        Self { mcp, rows, _shop: shop }
    }

    fn query(&mut self, query: &Value) -> Value {
        self.mcp.call("data_query", query.clone())["structuredContent"].take()
    }

    fn key_read(&mut self, entity: &str) -> Read {
        let id = self.rows / 2 + 1;
        (json!({ "entity": entity, "where": [{ "field": "id", "op": "eq", "value": id }] }), id)
    }

    /// Twenty rows, nine tenths of the way through the tenant's.
    fn late_page(&mut self, entity: &str) -> Read {
        let (skipped, mut cursor) = (self.rows / 10 * 9 / 10, Value::Null);
        for _ in 0..skipped / 200 {
            cursor =
                self.query(&json!({ "entity": entity, "limit": 200, "cursor": cursor }))["nextCursor"].take();
        }
        (json!({ "entity": entity, "cursor": cursor }), skipped * 10 + 1)
    }

    fn time(&mut self, (query, first_id): &Read) -> f64 {
        let started = Instant::now();
        assert_eq!(self.query(query)["rows"][0]["id"], *first_id);
        ms(started.elapsed())
    }
}

pub(crate) fn compare() -> bool {
    let mut servers = SIZES.map(Server::start);
    let mut worst = 0.0_f64;
    println!("| Read | {} rows | {} rows | Ratio |\n|---|---|---|---|", SIZES[0], SIZES[1]);
    for (entity, scoped) in [("orders", "tenant column"), ("lines", "through `via`")] {
        let kinds: [(_, Prepare); 2] = [("Key read", Server::key_read), ("Late page", Server::late_page)];
        for (name, prepare) in kinds {
            let reads = servers.each_mut().map(|server| prepare(server, entity));
            let [times] = in_turn(SAMPLES, |size| [servers[size].time(&reads[size])]);
            let [small, large] = times.each_ref().map(Samples::median);
            println!("| {name}, {scoped} | {small:.2} ms | {large:.2} ms | {:.2} |", large / small);
            worst = worst.max(large / small);
        }
    }
    let [small, large] = servers.each_ref().map(|server| peak_mebibytes(server.mcp.server.id()));
    println!("| Peak memory | {small:.1} MiB | {large:.1} MiB | {:.2} |", large / small);
    worst <= MAX_RATIO && large <= MAX_MEBIBYTES
}
