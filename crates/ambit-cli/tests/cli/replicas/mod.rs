//! Several processes on one journal in PostgreSQL.

mod affinity;
mod chaos;
mod copying;
mod failover;
mod roles;
mod rolling_deploy;

use std::{
    net::TcpStream,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::{Value, json};

use crate::support::{Cluster, KEY, Model, OWNER, Person, Project, Relay, Server, eventually, send, text};

struct Fleet {
    project: Project,
    model: Model,
    /// Between the replicas and their journal.
    network: Relay,
    database: String,
    started: AtomicU32,
}

impl Fleet {
    /// `store` goes on with that table, and may begin others.
    fn new(store: &str) -> Self {
        let (project, cluster) = (Project::with_backend("approver"), Cluster::shared());
        let (model, network, database) = (Model::of(&project), Relay::to(cluster.port), cluster.database(""));
        project.append(&format!("[[auth.keys]]\nkey = '{KEY}'\nuser = 'scraper'"));
        project.append(&format!(
            "[store]\nurl = 'postgres://postgres@127.0.0.1:{}/{database}'\n{store}",
            network.port
        ));
        Self { project, model, network, database, started: AtomicU32::new(0) }
    }

    fn start(&self, line: &str) -> Server {
        self.spawn(&mut self.project.command(line))
    }

    fn spawn(&self, command: &mut Command) -> Server {
        self.project.listen(command, &format!("log-{}", self.started.fetch_add(1, Ordering::Relaxed)))
    }

    fn ask(&self, sql: &str) -> String {
        Cluster::shared().psql(&self.database, sql).unwrap()
    }

    /// Spares a test the wait for the leases of a replica that it has killed.
    fn let_leases_lapse(&self) {
        self.ask("UPDATE ambit.runs SET touched_at = now() - ambit.lease(); SELECT ambit.postpone(id, '0') FROM ambit.runs");
    }

    fn answer(&self, words: &str) {
        finish(self.model.asked().1, words);
    }

    fn propose(&self, tool: &str, arguments: &str) {
        let call = json!({ "index": 0, "id": "c", "function": { "name": tool, "arguments": arguments } });
        send(&self.model.asked().1, json!({ "tool_calls": [call] }), Some("tool_calls"));
    }
}

fn finish(reply: TcpStream, words: &str) {
    send(&reply, json!({ "content": words }), Some("stop"));
}

impl Server {
    /// Returns the path of the new run.
    fn begin(&self, person: Person) -> String {
        format!(
            "/runs/{}",
            text(&person.sends(self.post("/runs", r#"{"agent":"assistant","goal":"Go."}"#)).1["runId"])
        )
    }

    fn run(&self, path: &str) -> Value {
        OWNER.sends(self.get(path)).1
    }

    fn rested(&self, path: &str) -> Value {
        eventually(|| {
            Some(self.run(path))
                .filter(|run| run["status"].as_str().is_some_and(|status| status != "running"))
        })
    }

    fn metric(&self, name: &str) -> f64 {
        let metrics = self.get("/metrics").bearer_auth(KEY).send().unwrap().text().unwrap();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("ambit_{name} ")))
            .unwrap()
            .parse()
            .unwrap()
    }

    fn health(&self) -> Value {
        self.readiness()["status"].take()
    }
}
