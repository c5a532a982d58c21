//! Runs with approved writes go through three replicas, while seeded faults strike them and their database.
//! `AMBIT_CHAOS_RUNS` sets how many.

use std::{
    collections::{BTreeMap, VecDeque},
    env,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use parking_lot::Mutex;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    BACKEND, Cluster, Mock, OWNER, Person, Project, REVIEWER, Relay, Request, Server, client, json_reply,
    prompt, text,
};

const CLIENTS: u32 = 6;
const BETWEEN_STARTS: Duration = Duration::from_millis(100);
/// Longer than a lease.
const PAUSE: Duration = Duration::from_secs(11);

const REMOVE_THE_FENCE: &str = "
    ALTER TABLE ambit.events DROP CONSTRAINT events_pkey;
    ALTER TABLE ambit.payloads DROP CONSTRAINT payloads_pkey;
    DO $$ BEGIN EXECUTE replace(pg_get_functiondef('ambit.append'::regproc), 'AND run.length = asked.first', ''); END $$";

/// It adds the entry whose number is its goal.
fn think(request: &Request, _: usize) -> Vec<u8> {
    let messages = prompt(&request.body)["messages"].take();
    let n: u64 = text(&messages[1]["content"]).parse().unwrap();
    thread::sleep(Duration::from_millis(Rng::with_seed(n).u64(100..900)));
    let arguments = json!({ "entity": "entries", "values": { "n": n } }).to_string();
    let message = match messages.get(2) {
        None => {
            json!({ "tool_calls": [{ "id": "c", "function": { "name": "data_create", "arguments": arguments } }] })
        }
        Some(_) => json!({ "content": "Done." }),
    };
    json_reply(200, &json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
}

struct World {
    project: Project,
    network: Relay,
    database: String,
    urls: Mutex<[String; 3]>,
    client: Client,
    cluster: Cluster,
}

/// What a client has been told. Every tenth write is left for its approver.
struct Errand {
    n: u32,
    run: String,
    is_acknowledged: bool,
}

impl World {
    fn new(model: &Mock) -> Self {
        let (project, cluster) = (Project::bare(), Cluster::start(|_| String::new()));
        let (network, database) = (
            Relay::to(cluster.port),
            cluster.database("CREATE TABLE entries (id serial PRIMARY KEY, account_id int, n int)"),
        );
        let url = format!("postgres://postgres@127.0.0.1:{}/{database}", network.port);
        project.run(&format!("init {url} --tenant account_id --writable entries")).done();
        project.edit("# receipts = true", "receipts = true");
        project.append(&format!(
            "[store]\nurl = '{url}'\n[server]\nrate_limit = 0
            [[auth.keys]]\nkey = '{BACKEND}'\nuser = 'app'\ndelegate = true\nroles = ['writer', 'approver']
            [models.main]\nprovider = 'openai'\nmodel = 'm'\nstream = false\nbase_url = '{}'
            [agents.clerk]\nmodel = 'main'\ninstructions = ''\ntools = ['data_create']",
            model.url
        ));
        Self { project, network, database, urls: Mutex::default(), client: client(), cluster }
    }

    fn replica(&self, number: usize) -> Server {
        let server = self.project.listen(&mut self.project.command("serve"), &format!("log-{number}"));
        self.urls.lock()[number] = server.url.clone();
        server
    }

    /// One try, at any replica.
    fn send(
        &self,
        random: &mut Rng,
        person: Person,
        request: impl Fn(&Client, &str) -> RequestBuilder,
    ) -> Value {
        let url = self.urls.lock()[random.usize(..3)].clone();
        let reply = person.signs(request(&self.client, &url)).timeout(Duration::from_millis(500)).send();
        reply.and_then(|reply| reply.text()).ok().and_then(|body| body.parse().ok()).unwrap_or_default()
    }

    /// Takes its share of the runs from their start until they rest for good.
    fn client(&self, mut numbers: VecDeque<u32>, patience: Duration) -> Vec<Errand> {
        let (mut random, mut open, mut done) =
            (Rng::with_seed(numbers[0].into()), VecDeque::<Errand>::new(), Vec::new());
        let (began, mut last_start) = (Instant::now(), Instant::now());
        while (!numbers.is_empty() || !open.is_empty())
            && last_start.elapsed() < if numbers.is_empty() { patience } else { Duration::from_mins(1) }
        {
            if let Some(&n) = numbers.front().filter(|n| began.elapsed() >= BETWEEN_STARTS * **n) {
                let body = json!({ "agent": "clerk", "goal": n.to_string() }).to_string();
                let started = self.send(&mut random, OWNER, |client, url| {
                    client.post(format!("{url}/runs")).header("idempotency-key", n).body(body.clone())
                });
                if let Some(run) = started["runId"].as_str() {
                    open.push_back(Errand { n, run: run.into(), is_acknowledged: false });
                    (_, last_start) = (numbers.pop_front(), Instant::now());
                }
            }
            thread::sleep(Duration::from_millis(30));
            let Some(errand) = open.pop_front() else { continue };
            let run =
                self.send(&mut random, OWNER, |client, url| client.get(format!("{url}/runs/{}", errand.run)));
            match (run["status"].as_str(), run["approvals"][0]["id"].as_str()) {
                (_, Some(approval)) if errand.n % 10 != 0 => {
                    self.send(&mut random, REVIEWER, |client, url| {
                        client.post(format!("{url}/approvals/{approval}/approve"))
                    });
                    open.push_back(errand);
                }
                (None, _) if run["error"]["code"] == "internal_error" => done.push(errand),
                (None | Some("running"), _) => open.push_back(errand),
                _ => done.push(Errand {
                    is_acknowledged: run["eventTypes"].to_string().contains("ToolCallCompleted"),
                    ..errand
                }),
            }
        }
        assert!(numbers.is_empty(), "no replica took a run");
        done.into_iter().chain(open).collect()
    }

    /// Each round has every kind of fault, and pauses one replica throughout.
    fn strike(&self, replicas: &mut [Server; 3], is_over: &AtomicBool) -> BTreeMap<&'static str, u32> {
        let (mut random, mut counts) = (Rng::with_seed(9), BTreeMap::new());
        thread::sleep(Duration::from_secs(2));
        while !is_over.load(SeqCst) {
            let (paused, since) = (random.usize(..3), Instant::now());
            replicas[paused].signal(Signal::STOP);
            *counts.entry("SIGSTOP").or_default() += 1;
            let mut faults =
                ["SIGKILL", "SIGKILL", "dropped connections", "dropped connections", "database restart"];
            random.shuffle(&mut faults);
            for fault in faults {
                thread::sleep(Duration::from_millis(random.u64(200..1200)));
                match (fault, (paused + random.usize(1..3)) % 3) {
                    ("SIGKILL", victim) => {
                        replicas[victim].stop(Signal::KILL);
                        replicas[victim] = self.replica(victim);
                    }
                    ("database restart", _) => self.cluster.crash(),
                    _ => self.network.cut(true),
                }
                *counts.entry(fault).or_default() += 1;
            }
            thread::sleep(PAUSE.saturating_sub(since.elapsed()).max(Duration::from_secs(5)));
            replicas[paused].signal(Signal::CONT);
            thread::sleep(Duration::from_secs(3));
        }
        counts
    }

    /// Reads the history and the table by itself, and returns all that is wrong with them.
    fn check(&self, errands: &[Errand]) -> Vec<String> {
        let pairs = |sql: &str| -> BTreeMap<String, String> {
            let rows = self.cluster.psql(&self.database, sql).unwrap();
            rows.lines()
                .filter_map(|row| row.split_once('|'))
                .map(|(key, value)| (key.into(), value.into()))
                .collect()
        };
        let (statuses, rows) =
            (pairs("SELECT id, status FROM ambit.runs"), pairs("SELECT n, count(*) FROM entries GROUP BY n"));
        let reasons = "SELECT substring(lines FROM '\"ToolCallFailed\".*?\"reason\":\"([^\"]*)'), count(*) FROM ambit.events WHERE lines LIKE '%ToolCallFailed%' GROUP BY 1";
        eprintln!("statuses: {:?}", pairs("SELECT status, count(*) FROM ambit.runs GROUP BY 1"));
        eprintln!(
            "acknowledged: {}; rows: {}; failed calls: {:?}",
            errands.iter().filter(|errand| errand.is_acknowledged).count(),
            rows.len(),
            pairs(reasons)
        );
        eprintln!(
            "{:?}",
            pairs(
                "SELECT 'taken from a driver', count(*) FROM ambit.events WHERE first > 0 AND lines ~ '^[^\\n]*RunResumed' UNION SELECT 'reconciled', count(*) FROM ambit.events WHERE lines LIKE '%WriteReconciled%'"
            )
        );

        let audit = self.project.run("audit verify");
        let mut faults = Vec::from_iter((audit.status != 0).then_some(audit.stdout));
        faults.extend(
            (statuses.len() != errands.len())
                .then(|| format!("{} requests started {} runs", errands.len(), statuses.len())),
        );
        for Errand { n, run, is_acknowledged } in errands {
            match (
                statuses.get(run).map(String::as_str),
                rows.get(&n.to_string()).map(String::as_str),
                is_acknowledged,
            ) {
                (Some("completed"), Some("1"), true) if n % 10 != 0 => {}
                (Some("waiting_for_approval"), None, false) if n % 10 == 0 => {}
                // The model was told that the database was down; or a person must look.
                (Some("completed"), None, false)
                | (Some("needs_reconciliation"), None | Some("1"), false) => {}
                seen => {
                    let story = format!(
                        "SELECT lines FROM ambit.events WHERE run = '{run}' ORDER BY first;
                         SELECT now(), * FROM ambit_jobs._private_jobs WHERE payload ->> 'id' = '{run}'"
                    );
                    faults.push(format!(
                        "write {n}: {seen:?}\n{}",
                        self.cluster.psql(&self.database, &story).unwrap()
                    ));
                }
            }
        }
        faults
    }
}

/// `patience` is how long after its last start a client waits for its runs to rest.
fn trial(runs: u32, sabotage: &str, patience: Duration) -> (Vec<String>, usize) {
    let model = Mock::start(think);
    let (world, is_over) = (&World::new(&model), AtomicBool::new(false));
    let mut replicas = [0, 1, 2].map(|number| world.replica(number));
    world.cluster.psql(&world.database, sabotage).unwrap();
    let errands = thread::scope(|scope| {
        let faults = scope.spawn(|| world.strike(&mut replicas, &is_over));
        let clients = Vec::from_iter((0..CLIENTS).map(|first| {
            scope.spawn(move || world.client((first..runs).step_by(CLIENTS as usize).collect(), patience))
        }));
        thread::sleep(BETWEEN_STARTS * runs);
        is_over.store(true, SeqCst);
        eprintln!("faults: {:?}", faults.join().unwrap());
        Vec::from_iter(clients.into_iter().flat_map(|client| client.join().unwrap()))
    });
    (world.check(&errands), errands.iter().filter(|errand| errand.is_acknowledged).count())
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn no_accepted_run_is_lost_and_no_write_doubled() {
    let runs = env::var("AMBIT_CHAOS_RUNS").map_or(100, |runs| runs.parse().unwrap());
    let (faults, acknowledged) = trial(runs, "", Duration::from_mins(1));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(acknowledged > runs as usize / 2);
}

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn without_the_fence_the_checker_finds_damage() {
    // Now and then, the replica is paused while it drives no run. A damaged run may never rest, so it is not waited for.
    assert!((0..3).any(|_| trial(60, REMOVE_THE_FENCE, PAUSE).0.concat().contains("Damaged")));
}
