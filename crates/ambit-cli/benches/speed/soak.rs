//! Ten minutes of calls and runs, and then more than the server admits.

use std::{cell::Cell, time::Duration};

use crate::{
    client::{Connection, Until, load},
    figures::{ROUND, Samples},
    process::{peak_mebibytes, resident_mebibytes},
    shop::{Shop, follow_a_run, read_over_mcp, run_to_its_end},
};

const MINUTES: usize = 10;
const MAX_GROWTH: f64 = 1.1;
/// One tenant gets half of the 128 slots and 1,024 places.
const TOO_MANY: usize = 900;

pub(crate) fn hold() -> bool {
    let shop = Shop::new().with_script(1);
    let server = shop.start("serve");
    let mixed = async |connection: &mut Connection, number: usize| match number % 10 {
        0 => run_to_its_end(connection, number).await,
        1 => follow_a_run(connection, number).await,
        _ => read_over_mcp(connection, number).await,
    };
    let minutes = [(); MINUTES].map(|()| {
        (load(server.port, 32, Until::Time(Duration::from_mins(1)), mixed), resident_mebibytes(server.id()))
    });
    let done: usize = minutes.iter().map(|(load, _)| load.ms.count()).sum();
    let (rates, memory) =
        (Samples::from_iter(minutes.iter().map(|(load, _)| load.a_second)), minutes.map(|(_, it)| it));
    let peak = peak_mebibytes(server.id());
    println!(
        "{done} calls and runs, at {rates} a second. MiB after each minute: {memory:.1?}; at most {peak:.1}."
    );

    let refused = Cell::new(0);
    let slow_read = async |connection: &mut Connection, _| {
        let count = r#"{"entity":"orders","metrics":[{"fn":"count","as":"orders"}]}"#;
        match connection.ask("POST /tools/data_aggregate", count).await {
            (200, reply) if reply.contains(r#""orders":10000"#) => {}
            (503, reply) if reply.contains(r#""code":"busy""#) => refused.update(|count| count + 1),
            other => panic!("{other:?}"),
        }
    };
    let asked = load(server.port, TOO_MANY, Until::Time(ROUND), slow_read).ms.count();
    let after = load(server.port, 32, Until::Time(ROUND), mixed).a_second;
    println!(
        "With {TOO_MANY} connections, {} of {asked} calls were told `busy`, and the peak was {:.1} MiB. Right after, it did {after:.0} a second.",
        refused.get(),
        peak_mebibytes(server.id())
    );
    memory[MINUTES - 1] <= memory[0] * MAX_GROWTH && refused.get() > 0 && after >= rates.median() / 2.0
}
