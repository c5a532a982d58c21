//! One to three workers on a journal in PostgreSQL, with a model that takes 200 ms a turn.

use std::{
    convert::Infallible,
    fs,
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use ambit_test_support::cluster::Cluster;
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;

use crate::{
    client::{Connection, Until, block_on, load},
    figures::{Samples, in_turn},
    process::{Server, cpu_ms, resident_mebibytes},
    shop::{AGENT, GOAL, Shop, key_read},
};

const TURN: Duration = Duration::from_millis(200);
const ROUNDS: usize = 3;
const WAITING: usize = 100_000;
/// Few enough that two cores can keep three workers' slots full, and the default.
const SLOTS: [usize; 2] = [32, 256];
/// So many that their fair shares add up to nearly all slots.
const TENANTS: usize = 64;

struct Fleet {
    shop: Shop,
    cluster: Cluster,
}

pub(crate) fn compare() -> bool {
    let fleet = Fleet::new();
    let front = fleet.shop.start("serve --no-worker");
    println!(
        "| Slots in each | Workers | Runs a second | The slots allow | PostgreSQL, ms a run | Ambit, ms a run |"
    );
    println!("|---|---|---|---|---|---|");
    for slots in SLOTS {
        let [rates, database, own] =
            in_turn::<3, _>(ROUNDS, |side| fleet.work(&front, &fleet.workers(side + 1, slots), slots));
        for (side, rate) in rates.iter().enumerate() {
            let [database, own] = [&database, &own].map(|figure| figure[side].median());
            let allowed = (slots * (side + 1)) as f64 / (TURN * 2).as_secs_f64();
            println!("| {slots} | {} | {rate} | {allowed:.0} | {database:.2} | {own:.2} |", side + 1);
        }
    }

    println!("\n| Runs that wait | Runs a second | The worker's memory, MiB |\n|---|---|---|");
    let [before, after] = [0, WAITING].map(|waiting| {
        load(front.port, 32, Until::Count(waiting), async |connection, _| {
            as_tenant(connection, 1);
            let change = r#"{"entity":"lines","key":{"id":1},"values":{"amount":"1.00"}}"#;
            connection.expect("POST /tools/data_update", change, "waiting_for_approval").await;
        });
        let [[rate], [memory]] = in_turn(ROUNDS, |_| {
            let worker = fleet.workers(1, SLOTS[1]);
            [fleet.work(&front, &worker, SLOTS[1])[0], resident_mebibytes(worker[0].id())]
        });
        println!("| {waiting} | {rate} | {memory:.1} |");
        [rate, memory].each_ref().map(Samples::median)
    });
    let size = fleet.ask("SELECT pg_database_size(current_database()) / count(*) FROM ambit.runs");
    println!("\nThe database holds {size} bytes for each run.");
    after[0] >= before[0] * 0.8 && after[1] <= before[1] * 1.1
}

impl Fleet {
    fn new() -> Self {
        let (shop, cluster) = (Shop::new(), Cluster::start(|_| String::new()));
        shop.edit(|config| config.replace("tenant = '1'\n", "delegate = true\n"));
        shop.configure(&format!(
            "max_concurrent_runs = 256\n[store]\nurl = '{}'\n\
             [models.main]\nprovider = 'openai'\nmodel = 'slow'\nstream = false\nbase_url = 'http://127.0.0.1:{}/v1'\n{AGENT}",
            cluster.url("postgres"),
            slow_model(),
        ));
        Self { shop, cluster }
    }

    fn workers(&self, count: usize, slots: usize) -> Vec<Server> {
        let config = fs::read_to_string(self.shop.path("ambit.toml")).unwrap();
        fs::write(self.shop.path("worker.toml"), config.replace("runs = 256", &format!("runs = {slots}")))
            .unwrap();
        (0..count).map(|_| self.shop.start("worker --config worker.toml")).collect()
    }

    /// Starts runs as fast as they are taken, and waits for all. It gives runs a second, and the
    /// processor time of PostgreSQL and of Ambit for each run.
    fn work(&self, front: &Server, workers: &[Server], slots: usize) -> [f64; 3] {
        let runs = (slots * workers.len() * 20).min(5000);
        let completed = || {
            self.ask("SELECT count(*) FROM ambit.runs WHERE status = 'completed'").parse::<usize>().unwrap()
        };
        let postmaster = fs::read_to_string(self.cluster.folder.join("data/postmaster.pid")).unwrap();
        let used = || {
            let own = workers.iter().chain([front]).map(|server| cpu_ms(server.id())).sum();
            [cpu_ms(postmaster.lines().next().unwrap().parse().unwrap()), own]
        };
        let (earlier, before, began) = (completed(), used(), Instant::now());
        load(front.port, 32, Until::Count(runs), async |connection, number| {
            as_tenant(connection, number % TENANTS);
            connection.expect("POST /runs", GOAL, "runId").await;
        });
        block_on(async {
            let (client, connection) =
                tokio_postgres::connect(&self.cluster.url("postgres"), tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            // A job in a worker's hand is not available, and its run may have no other yet.
            let soon =
                "SELECT FROM ambit_jobs._private_jobs WHERE is_available AND run_at < now() + '1 minute'
                        UNION ALL SELECT FROM ambit_jobs._private_jobs WHERE locked_by IS NOT NULL LIMIT 1";
            while !client.query(soon, &[]).await.unwrap().is_empty() {
                tokio::time::sleep(TURN / 4).await;
            }
        });
        let (took, after) = (began.elapsed().as_secs_f64(), used());
        assert_eq!(completed(), earlier + runs);
        let (runs, [database, own]) = (runs as f64, [0, 1].map(|party| after[party] - before[party]));
        [runs / took, database / runs, own / runs]
    }

    fn ask(&self, sql: &str) -> String {
        self.cluster.psql("postgres", sql).unwrap()
    }
}

fn as_tenant(connection: &mut Connection, tenant: usize) {
    connection.headers.truncate(connection.headers.find("ambit-tenant").unwrap_or(usize::MAX));
    connection.headers += &format!("ambit-tenant: {tenant}\r\nambit-user: bench\r\nambit-roles: writer\r\n");
}

/// An OpenAI-compatible server that asks for a key read, and then answers. It returns its port.
fn slow_model() -> u16 {
    async fn reply(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        let prompt = request.collect().await.unwrap().to_bytes();
        tokio::time::sleep(TURN).await;
        let choice = if String::from_utf8_lossy(&prompt).contains("tool_call_id") {
            json!({ "message": { "content": "Done." }, "finish_reason": "stop" })
        } else {
            let call = json!({ "id": "c", "function": { "name": "data_query", "arguments": key_read(1) } });
            json!({ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" })
        };
        Ok(Response::new(json!({ "choices": [choice] }).to_string()))
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    listener.set_nonblocking(true).unwrap();
    thread::spawn(|| {
        block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(reply)));
            }
        })
    });
    port
}
