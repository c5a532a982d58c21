//! Faults strike the real server across many approved writes, each of which adds rows with a number of its own.

mod relay;
mod servers;
mod sqlite;

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use reqwest::blocking::RequestBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{KEY, Project, Server, eventually};

const RESENT: &str = "proven absent, and sent again";
const PRESENT: &str = "proven present";
const UNKNOWN: &str = "unknown";

/// `AMBIT_FAULT_WRITES` takes any multiple of ten.
fn writes() -> u32 {
    std::env::var("AMBIT_FAULT_WRITES").map_or(10, |writes| writes.parse().unwrap())
}

/// The row with the number -1 is there for the first change set to take.
const SPARE_ROW: &str = "INSERT INTO entries (account_id, n) VALUES (1, -1)";

#[derive(Debug, Clone, Copy)]
enum Shape {
    /// One new row.
    Single,
    /// It numbers the spare row and a new one, and adds the next spare row.
    ChangeSet,
}

impl Shape {
    fn call(self, n: u32) -> (&'static str, Value) {
        let create = |n: i64| json!({ "op": "create", "entity": "entries", "values": { "n": n } });
        let is_spare = json!([{ "field": "n", "op": "eq", "value": -1 }]);
        let take = json!({ "op": "update", "entity": "entries", "where": is_spare, "values": { "n": n } });
        match self {
            Self::Single => ("/tools/data_create", json!({ "entity": "entries", "values": { "n": n } })),
            Self::ChangeSet => {
                ("/tools/data_change", json!({ "changes": [take, create(n.into()), create(-1)] }))
            }
        }
    }

    /// How many writes have left this many numbered rows.
    fn writes_in(self, rows: u32) -> u32 {
        let each = if let Self::Single = self { 1 } else { 2 };
        assert_eq!(rows % each, 0, "a change set was written in part");
        rows / each
    }
}

type Counts = BTreeMap<(&'static str, &'static str), u32>;

/// How many rows of `entries` pass a condition.
type Count<'a> = Box<dyn Fn(&Project, &str) -> u32 + 'a>;

struct Trial<'a> {
    project: Project,
    server: Server,
    shape: Shape,
    count: Count<'a>,
    random: Rng,
    usual_time: Duration,
    /// By fault, and by how the write came to its end.
    counts: Counts,
}

/// A write that waits for its approval.
struct Proposed {
    n: u32,
    run: String,
    approval: String,
}

impl<'a> Trial<'a> {
    fn new(project: Project, url: &str, shape: Shape, receipts: bool, count: Count<'a>) -> Self {
        project.run(&format!("init {url} --tenant account_id --writable entries")).done();
        project.edit("# receipts = true", &format!("receipts = {receipts}"));
        project.append(&format!("[server]\nrate_limit = 0\n[[auth.keys]]\nkey = '{KEY}'\nuser = 'app'\ndelegate = true\nroles = ['writer', 'approver']"));
        let (random, usual_time) = (Rng::with_seed(5), Duration::from_millis(20));
        Self { server: project.serve(&[]), project, shape, count, random, usual_time, counts: Counts::new() }
    }

    fn signed(request: RequestBuilder, role: &str) -> RequestBuilder {
        request
            .bearer_auth(KEY)
            .header("ambit-tenant", "1")
            .header("ambit-user", role)
            .header("ambit-roles", role)
    }

    fn run(&self, write: &Proposed) -> Value {
        Self::signed(self.server.get(&format!("/runs/{}", write.run)), "writer")
            .send()
            .unwrap()
            .text()
            .unwrap()
            .parse()
            .unwrap()
    }

    fn rows(&self, write: &Proposed) -> u32 {
        self.shape.writes_in((self.count)(&self.project, &format!("n = {}", write.n)))
    }

    /// `meanwhile` runs once the approval is on its way. Returns whether the approver was told that it was done.
    fn approve(&mut self, write: &Proposed, meanwhile: impl FnOnce(&mut Self)) -> bool {
        let request =
            Self::signed(self.server.post(&format!("/approvals/{}/approve", write.approval), ""), "approver");
        let approving = thread::spawn(move || request.send().is_ok_and(|reply| reply.status() == 200));
        meanwhile(self);
        approving.join().unwrap()
    }

    fn undisturbed(&mut self, write: &Proposed) -> bool {
        let started = Instant::now();
        let is_acknowledged = self.approve(write, |_| ());
        self.usual_time = started.elapsed();
        is_acknowledged
    }

    fn killed_at_random(&mut self, write: &Proposed) -> bool {
        self.approve(write, |trial| {
            thread::sleep(trial.usual_time.mul_f64(trial.random.f64() * 1.2));
            trial.kill(());
        })
    }

    /// `held` is let go once the server is dead, and before the next one starts.
    fn kill<T>(&mut self, held: T) {
        self.server.stop(Signal::KILL);
        drop(held);
        self.server = self.project.serve(&[]);
    }

    fn write(&mut self, fault: &'static str, approve: impl FnOnce(&mut Self, &Proposed) -> bool) {
        let n = self.counts.values().sum();
        let (path, arguments) = self.shape.call(n);
        let proposal = self.server.post(path, &arguments.to_string());
        let proposal: Value =
            Self::signed(proposal, "writer").send().unwrap().text().unwrap().parse().unwrap();
        let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("{proposal}")).to_owned();
        let write =
            Proposed { n, run: text(&proposal["runId"]), approval: text(&proposal["approval"]["id"]) };
        let is_acknowledged = approve(self, &write);
        assert!(!is_acknowledged || self.rows(&write) == 1, "write {n} was acknowledged, and lost");

        let run = eventually(|| Some(self.run(&write)).filter(|run| run["status"] != "running"));
        let has =
            |event: &str| run["eventTypes"].as_array().unwrap().iter().filter(|kind| *kind == event).count();
        let ending = match run["status"].as_str().unwrap() {
            "completed" if has("ToolCallAllowed") > 1 || has("WritePrepared") > 1 => RESENT,
            "completed" if is_acknowledged => "acknowledged",
            "completed" if has("WriteReconciled") > 0 => PRESENT,
            "completed" => "finished with nothing in doubt",
            "waiting_for_approval" if self.undisturbed(&write) => "decision lost, and given again",
            "needs_reconciliation" => {
                let resolve = |finding| self.project.run(&format!("runs resolve {} {finding}", write.run));
                if self.rows(&write) > 0 {
                    resolve("happened").done();
                } else {
                    resolve("retry --read-only").fails(1, "mutations_disabled");
                    resolve("retry").done();
                }
                UNKNOWN
            }
            _ => panic!("{run:#}"),
        };
        assert_eq!(self.rows(&write), 1, "write {n}, {fault}, {ending}");
        *self.counts.entry((fault, ending)).or_default() += 1;
    }

    fn finish(self, title: &str) -> Counts {
        eprintln!("{title}, {:?}", self.shape);
        self.counts.iter().for_each(|((fault, ending), count)| eprintln!("  {count:3}  {fault}: {ending}"));
        let [numbered, spare] = ["n >= 0", "n = -1"].map(|condition| (self.count)(&self.project, condition));
        assert_eq!((self.shape.writes_in(numbered), spare), (self.counts.values().sum(), 1));
        self.project.run("audit verify").done();
        self.counts
    }
}
