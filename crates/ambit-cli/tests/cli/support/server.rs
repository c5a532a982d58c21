//! `ambit serve`, on a free port.

use std::{
    fs::{self, File},
    io::BufRead,
    path::PathBuf,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use reqwest::{
    blocking::{Client, RequestBuilder},
    redirect::Policy,
};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;

use super::Project;

/// Of a reader in the tenant 1.
pub(crate) const KEY: &str = "reader-0123456789abcdefghijklmnopqrstuvwxyz";

pub(crate) struct Server {
    child: Child,
    log: PathBuf,
    client: Client,
    pub(crate) url: String,
}

pub(crate) fn client() -> Client {
    Client::builder().no_proxy().redirect(Policy::none()).build().unwrap()
}

impl Project {
    pub(crate) fn with_key(self) -> Self {
        self.append(&format!("[[auth.keys]]\nkey = '{KEY}'\nuser = 'bot'\ntenant = '1'\nroles = ['reader']"));
        self
    }

    pub(crate) fn serve(&self, variables: &[(&str, &str)]) -> Server {
        self.listen(self.command("serve").envs(variables.iter().copied()), "log")
    }

    /// `log` is the name of a file.
    pub(crate) fn listen(&self, command: &mut Command, log: &str) -> Server {
        let log = self.path(log);
        let child =
            command.args(["--listen", "127.0.0.1:0"]).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut server = Server { child, log, client: client(), url: String::new() };
        server.url = server.logged("message", "listening")["url"].as_str().unwrap().into();
        eventually(|| server.get("/ready").send().unwrap().status().is_success().then_some(()));
        server
    }
}

impl Server {
    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    pub(crate) fn post(&self, path: &str, body: &str) -> RequestBuilder {
        let request = self.client.post(format!("{}{path}", self.url));
        request.header("content-type", "application/json").body(body.to_owned())
    }

    /// The most memory that it has ever held.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mebibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        peak.trim().parse::<u64>().unwrap() / 1024
    }

    /// Waits for the first line with this field. Every line must be JSON.
    pub(crate) fn logged(&self, field: &str, value: &str) -> Value {
        eventually(|| {
            let log = fs::read_to_string(&self.log).unwrap();
            let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            whole.map(|line| line.parse::<Value>().expect(line)).find(|line| line[field] == value)
        })
    }

    /// Sends SIGHUP, and returns the log line that says how the reload went.
    pub(crate) fn reload(&self) -> Value {
        let outcomes = || {
            let log = fs::read_to_string(&self.log).unwrap();
            let lines =
                log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(" reloaded"));
            Vec::from_iter(lines.map(|line| line.parse::<Value>().unwrap()))
        };
        let earlier = outcomes().len();
        self.signal(Signal::HUP);
        eventually(|| outcomes().into_iter().nth(earlier))
    }

    #[track_caller]
    pub(crate) fn reloads(&self) {
        let outcome = self.reload();
        assert_eq!(outcome["message"], "the configuration was reloaded", "{outcome}");
    }

    /// The body of `/ready`.
    pub(crate) fn readiness(&self) -> Value {
        self.get("/ready").send().unwrap().text().unwrap().parse().unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until every thread has stopped. Until then, they go on working.
    pub(crate) fn pause(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
    }

    /// Returns the exit code.
    pub(crate) fn stop(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        eventually(|| self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
pub(crate) fn eventually<T>(find: impl FnMut() -> Option<T>) -> T {
    within(15, find)
}

#[track_caller]
pub(crate) fn within<T>(seconds: u64, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match find() {
            Some(found) => return found,
            None => assert!(started.elapsed() < Duration::from_secs(seconds), "it never happened"),
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// The first line and the body of a request that the binary makes.
pub(crate) fn read_request(stream: &mut impl BufRead) -> (String, Vec<u8>) {
    let mut head: Vec<_> = stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap()];
    stream.read_exact(&mut body).unwrap();
    (head.remove(0), body)
}
