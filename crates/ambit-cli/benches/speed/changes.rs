//! What does a change set cost beside the transaction that a person would write, and how does that grow?
//!
//! Ambit's time is that of the request which approves the set: its checks, its transaction, and the journal. Both
//! sides commit durably, on the same disk.

use std::time::Instant;

use ambit_test_support::cluster::Cluster;
use rusqlite::{Row, types::Value as Stored};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    client::Connection,
    figures::{Samples, Target, in_turn, ms},
    process::{peak_mebibytes, resident_mebibytes},
    shop::Shop,
};

const ROWS: usize = 1000;
const ROUNDS: usize = 9;

/// Tenant 1 owns every tenth ticket.
const TICKETS: &str = "
    CREATE TABLE tickets (
        id SERIAL_KEY, org INTEGER NOT NULL, subject TEXT NOT NULL, state INTEGER NOT NULL DEFAULT 0, priority INTEGER,
        opened_at TIMESTAMP DEFAULT '2026-01-01 00:00:00'
    );
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
    INSERT INTO tickets (org, subject, priority) SELECT i % 10, 'Ticket number ' || i, i % 5 FROM n;
    CREATE INDEX tickets_by_org ON tickets (org, id);";

#[derive(Clone, Copy)]
enum Shape {
    Where,
    ByKey,
    Creates,
}

impl Shape {
    /// Each `state` is a new one, so that every row changes.
    fn changes(self, rows: usize, state: i32) -> Value {
        let update = |rows: (&str, Value)| json!({ "op": "update", "entity": "tickets", rows.0: rows.1, "values": { "state": state } });
        match self {
            Self::Where => {
                json!([update(("where", json!([{ "field": "id", "op": "lte", "value": rows * 10 }])))])
            }
            Self::ByKey => ids(rows).map(|id| update(("key", json!({ "id": id })))).collect(),
            Self::Creates => json!(vec![
                json!({ "op": "create", "entity": "tickets", "values": { "subject": "New", "state": state } });
                rows
            ]),
        }
    }

    /// It takes a state and an id.
    fn statement_for_a_row(self) -> &'static str {
        match self {
            Self::Where | Self::ByKey => "UPDATE tickets SET state = $1 WHERE org = 1 AND id = $2",
            Self::Creates => "INSERT INTO tickets (org, subject, state, priority) VALUES (1, 'New', $1, $2)",
        }
    }
}

fn ids(rows: usize) -> impl Iterator<Item = i32> {
    (0..rows as i32).map(|row| row * 10 + 1)
}

enum ByHand {
    Sqlite(rusqlite::Connection),
    Postgres(tokio_postgres::Client),
}

impl ByHand {
    /// Runs a prepared statement once for each id, in one transaction, and returns how many rows that changed.
    async fn write(&mut self, sql: &str, state: i32, ids: impl Iterator<Item = i32>) -> usize {
        let mut changed = 0;
        match self {
            Self::Sqlite(connection) => {
                let transaction = connection.transaction().unwrap();
                let mut statement = transaction.prepare(sql).unwrap();
                changed = ids.map(|id| statement.execute([state, id]).unwrap()).sum();
                drop(statement);
                transaction.commit().unwrap();
            }
            Self::Postgres(client) => {
                let transaction = client.transaction().await.unwrap();
                let statement = transaction.prepare(sql).await.unwrap();
                for id in ids {
                    changed += transaction.execute(&statement, &[&state, &id]).await.unwrap() as usize;
                }
                transaction.commit().await.unwrap();
            }
        }
        changed
    }

    /// Reads every column of tenant 1's tickets up to this id, and returns how many there are.
    async fn read(&self, last_id: i32) -> usize {
        let sql = "SELECT * FROM tickets WHERE org = 1 AND id <= $1";
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare(sql).unwrap();
                let width = statement.column_count();
                let whole = |row: &Row<'_>| {
                    (0..width).map(|column| row.get(column)).collect::<Result<Vec<Stored>, _>>()
                };
                statement.query_map([last_id], whole).unwrap().collect::<Result<Vec<_>, _>>().unwrap().len()
            }
            Self::Postgres(client) => client.query(sql, &[&last_id]).await.unwrap().len(),
        }
    }
}

/// Returns the times to propose the set and to approve it.
async fn through_ambit(port: u16, shape: Shape, rows: usize, state: i32) -> [f64; 2] {
    let mut connection = Connection::to(port).await;
    let body = json!({ "changes": shape.changes(rows, state) }).to_string();
    let began = Instant::now();
    let held = connection.expect("POST /tools/data_change", &body, "waiting_for_approval").await;
    let proposing = ms(began.elapsed());
    let approve = format!(
        "POST /approvals/{}/approve",
        held.parse::<Value>().unwrap()["approval"]["id"].as_str().unwrap()
    );
    let began = Instant::now();
    connection.expect(&approve, "{}", &format!(r#""result":{{"rows":{rows},"#)).await;
    [proposing, ms(began.elapsed())]
}

pub(crate) fn compare() -> bool {
    let runtime = Runtime::new().unwrap();
    let on_sqlite = Shop::with(1, &TICKETS.replace("SERIAL_KEY", "INTEGER PRIMARY KEY"));
    let by_hand = ByHand::Sqlite(rusqlite::Connection::open(on_sqlite.path("app.db")).unwrap());
    let is_met = compare_on("SQLite", &on_sqlite.writing_tickets("sqlite:app.db"), by_hand, &runtime);

    let cluster = Cluster::start(|_| "fsync = on".into());
    let url =
        cluster.url(&cluster.database(&(TICKETS.replace("SERIAL_KEY", "serial PRIMARY KEY") + "ANALYZE")));
    let (client, connection) =
        runtime.block_on(tokio_postgres::connect(&url, tokio_postgres::NoTls)).unwrap();
    runtime.spawn(connection);
    is_met
        & compare_on(
            "PostgreSQL",
            &Shop::with(1, "").writing_tickets(&url),
            ByHand::Postgres(client),
            &runtime,
        )
}

fn compare_on(engine: &str, shop: &Shop, mut by_hand: ByHand, runtime: &Runtime) -> bool {
    let mut states = 1..;
    let mut state = || states.next().unwrap();
    let mut is_met = true;
    let server = shop.start("serve");
    println!("\n{engine}\n");
    Target::print_heading("A statement for each row");
    let mut notes = Vec::new();
    for (title, shape) in
        [("One `where`", Shape::Where), ("Updates by key", Shape::ByKey), ("Creates", Shape::Creates)]
    {
        let [[proposing, _, _, _, _], [own, one_row, each, once, reading]] = in_turn(ROUNDS, |side| {
            let began = Instant::now();
            let changed = match side {
                0 => return runtime.block_on(through_ambit(server.port, shape, ROWS, state())),
                1 => return runtime.block_on(through_ambit(server.port, shape, 1, state())),
                2 => runtime.block_on(by_hand.write(shape.statement_for_a_row(), state(), ids(ROWS))),
                3 => {
                    let sql = "UPDATE tickets SET state = $1 WHERE org = 1 AND id <= $2";
                    runtime.block_on(by_hand.write(sql, state(), [ROWS as i32 * 10].into_iter()))
                }
                _ => runtime.block_on(by_hand.read(ROWS as i32 * 10)),
            };
            assert_eq!(changed, ROWS);
            [0.0, ms(began.elapsed())]
        });
        is_met &= Target::AtMost(3.0).report(&format!("{title}, {ROWS} rows, ms"), 1, [&own, &each]);
        notes
            .push(format!("{title}: proposing takes {proposing:.1} ms, and approving one row {one_row:.1}."));
        notes.extend(matches!(shape, Shape::Where).then(|| {
            format!("By hand, one statement takes {once:.1} ms, and reading the rows {reading:.1}.")
        }));
    }
    drop(server);
    println!("\n{}\n", notes.join(" "));

    let [time, memory]: [[Samples; 2]; 2] = in_turn(5, |side| {
        let server = shop.start("serve");
        runtime.block_on(through_ambit(server.port, Shape::Where, 1, state()));
        let idle = resident_mebibytes(server.id());
        let times =
            runtime.block_on(through_ambit(server.port, Shape::Where, [ROWS * 10, ROWS][side], state()));
        [times.iter().sum(), peak_mebibytes(server.id()) - idle]
    });
    Target::print_heading("A tenth of the rows");
    is_met &= Target::AtMost(12.0).report("Proposing and approving 10,000 rows, ms", 1, time.each_ref());
    is_met & Target::AtMost(12.0).report("Memory above idle, MiB", 1, memory.each_ref())
}
