//! What does ten times as much of one thing cost?

use std::time::Instant;

use crate::{
    client::{Connection, Until, load},
    figures::{ROUNDS, Samples, in_turn, ms},
    process::Server,
    shop::{ORDERS, Shop, read_over_mcp, run_to_its_end},
};

/// For what should not grow, and for what has ten times the work to do.
pub(crate) const FLAT: f64 = 1.5;
const LINEAR: f64 = 15.0;

pub(crate) fn compare() -> bool {
    println!("| Of | Figure | Usual | Ten times | Ratio |\n|---|---|---|---|---|");
    let met = [
        with("10,000 earlier runs", [FLAT, FLAT], 10_000, earlier_runs),
        with("100 tables", [LINEAR, FLAT], 100, tables),
        with("100 rules", [LINEAR, FLAT], 100, rules),
        with("1,000 keys", [LINEAR, FLAT], 1000, keys),
        calls_in_a_run(50),
    ];
    !met.contains(&false)
}

fn with(what: &str, [starting, calling]: [f64; 2], usual: usize, make: fn(usize) -> Shop) -> bool {
    let shops = [usual, usual * 10].map(make);
    let [start, read, list] = in_turn(ROUNDS, |side| {
        let began = Instant::now();
        let (server, took) = (shops[side].start("serve"), began.elapsed());
        let list =
            async |connection: &mut Connection, _| _ = connection.expect("GET /runs", "", "nextCursor").await;
        [ms(took), alone(&server, 500, read_over_mcp), alone(&server, 50, list)]
    });
    report(what, "Start, ms", starting, &start)
        & report(what, "Key read, ms", calling, &read)
        & report(what, "A page of runs, ms", calling, &list)
}

fn calls_in_a_run(usual: usize) -> bool {
    let shops = [usual, usual * 10].map(|calls| Shop::new().with_script(calls));
    let (servers, what) =
        (shops.each_ref().map(|shop| shop.start("serve")), format!("{usual} calls in a run"));
    let [time, size] = in_turn(ROUNDS, |side| {
        let (before, took) = (shops[side].journal_bytes(), alone(&servers[side], 1, run_to_its_end));
        [took, (shops[side].journal_bytes() - before) / 1024.0]
    });
    report(&what, "The run, ms", LINEAR, &time) & report(&what, "Its record, KiB", LINEAR, &size)
}

fn alone(server: &Server, times: usize, work: impl AsyncFn(&mut Connection, usize)) -> f64 {
    load(server.port, 1, Until::Count(times), work).ms.median()
}

pub(crate) fn report(what: &str, figure: &str, bound: f64, sides: &[Samples; 2]) -> bool {
    let [usual, large] = sides.each_ref().map(Samples::median);
    println!("| {what} | {figure} | {usual:.2} | {large:.2} | {:.2} |", large / usual);
    large / usual <= bound
}

fn earlier_runs(count: usize) -> Shop {
    let shop = Shop::new();
    let server = shop.start("serve");
    load(server.port, 32, Until::Count(count), read_over_mcp);
    shop
}

fn tables(count: usize) -> Shop {
    let table = |n| {
        format!("CREATE TABLE a{n} (id INTEGER PRIMARY KEY, org INTEGER, name TEXT, UNIQUE (org, name));")
    };
    Shop::with(ORDERS, &format!("BEGIN; {} COMMIT", String::from_iter((0..count).map(table))))
}

/// Half are about other roles, and half about the caller's role and other resources.
fn rules(count: usize) -> Shop {
    let rule = |n| match n % 2 {
        0 => {
            format!("[[rules]]\neffect = 'allow'\nroles = ['role{n}']\nwhen = \"caller.user != 'user{n}'\"\n")
        }
        _ => format!(
            "[[rules]]\neffect = 'deny'\nroles = ['writer']\nresources = ['lines']\nwhen = 'args.limit == {n}'\n"
        ),
    };
    configured(count, rule)
}

fn keys(count: usize) -> Shop {
    configured(count, |n| format!("[[auth.keys]]\nsha256 = '{n:064x}'\nuser = 'user{n}'\ntenant = '{n}'\n"))
}

fn configured(count: usize, entry: impl Fn(usize) -> String) -> Shop {
    let shop = Shop::new();
    shop.configure(&String::from_iter((0..count).map(entry)));
    shop
}
