use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{KEY, Mcp, Project, Revision, eventually};

/// The tool `run`, whose argument `a` is the script's `$1`.
pub(super) fn script(script: &str, more: &str) -> Project {
    let risk = if more.contains("risk") { "" } else { "risk = 'R1'" };
    Project::of_sources(&format!(
        "[commands.run]\ndescription = 'Run.'\nshared = true\nargv = ['sh', '-c', '''{script}''', 'sh', '{{a}}']\n\
         input = {{ type = 'object', properties.a.type = ['string', 'array'] }}\n{risk}\n{more}"
    ))
}

/// A number of seconds to sleep, by which one test's processes can be told from all others.
struct Marker(String);

impl Marker {
    fn new() -> Self {
        Self(format!("300.{}", fastrand::u64(..)))
    }

    /// One stays in the group, one starts its own session, and one is orphaned too.
    fn family(&self, then: &str) -> String {
        format!("sleep {0} & setsid sleep {0} & (env -i setsid sleep {0} &); {then}", self.0)
    }

    fn count(&self) -> usize {
        let lines =
            fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("cmdline")));
        lines.filter(|line| *line == format!("sleep\0{}\0", self.0).as_bytes()).count()
    }

    #[track_caller]
    fn until(&self, count: usize) {
        eventually(|| (self.count() == count).then_some(()));
    }
}

#[test]
fn arguments_fill_whole_elements_and_are_never_options() {
    let project = Project::of_sources(
        "[commands.show]
        description = 'Show.'
        risk = 'R0'
        argv = ['printf', '<%s>', '{first}', '{count}', 'for/{caller.tenant}', '--', '{rest}']
        input = { type = 'object', required = ['first'], properties = { first.type = 'string', count = { type = 'integer', default = 7 }, rest.type = 'array' } }",
    );
    let shown =
        project.result("show", json!({ "first": "a b; $(id) {count} {caller.tenant}", "rest": ["-rf", ""] }));
    assert_eq!(
        shown,
        json!({ "exitCode": 0, "stdout": "<a b; $(id) {count} {caller.tenant}><7><for/1><--><-rf><>", "stderr": "", "truncated": false })
    );
    let refused = [
        json!({ "first": "--help" }),
        json!({ "first": "a", "count": -1 }),
        json!({ "first": "a\0" }),
        json!({ "first": "x".repeat(200_000) }),
        json!({ "first": "a", "other": 1 }),
    ];
    refused
        .into_iter()
        .for_each(|arguments| project.try_tool("show", arguments).fails(1, "invalid_arguments"));
    assert_eq!(
        project.json(r#"call show {"first":"a"} --tenant ../x"#)["result"]["stdout"],
        "<a><7><for/..%2Fx><-->"
    );
    project.ambit("call show -", &json!({ "first": "a" })).fails(1, "tenant_required");
    // A `--` of the model's own ends nothing.
    script("echo", "").try_tool("run", json!({ "a": ["--", "-x"] })).fails(1, "must not start with `-`");
}

#[test]
fn the_environment_is_built_from_nothing_and_secrets_are_masked() {
    let project = Project::of_sources(
        "[commands.env]\ndescription = 'Env.'\nrisk = 'R1'\nargv = ['env']\nenv = { A = '${TOKEN}', T = '{caller.tenant}' }",
    );
    assert_eq!(
        project.result("env", json!({}))["stdout"],
        "A=[redacted]\nPATH=/usr/local/bin:/usr/bin:/bin\nT=1\n"
    );
    let cut = script("printf %090d 0; echo $A", "env.A = '${TOKEN}'\nmax_output_bytes = 100");
    assert_eq!(cut.result("run", json!({}))["truncated"], true);
}

#[test]
fn a_command_reads_its_input_in_its_folder_and_may_fail() {
    let project =
        script("cat - here; echo no >&2; exit 4", "stdin = '{a}'\nfolder = 'docs'\nread = ['docs']");
    project.put("docs/here", b" there\xff");
    assert_eq!(
        project.result("run", json!({ "a": "in" })),
        json!({ "exitCode": 4, "stdout": "in there\u{fffd}", "stderr": "no\n", "truncated": false })
    );
}

#[test]
fn output_and_memory_are_bounded() {
    let endless = script("yes", "max_output_bytes = 1000").result("run", json!({}));
    assert_eq!(
        (endless["stdout"].as_str().unwrap().len(), &endless["truncated"], &endless["exitCode"]),
        (1000, &json!(true), &Value::Null)
    );
    let allocate = |limit: &str| {
        script("dd if=/dev/zero of=/dev/null bs=64M count=1", limit).result("run", json!({}))["exitCode"]
            .take()
    };
    assert_eq!([allocate(""), allocate("max_memory_mib = 32")], [0, 1]);
}

#[test]
fn calls_beyond_the_bound_wait_their_turn() {
    let project = script(
        "mkdir out/turn && sleep 0.1 && rmdir out/turn",
        "risk = 'R2'\nwrite = ['out']\nmax_concurrent = 1",
    )
    .with_key();
    let server = project.serve(&[]);
    let call = || {
        server.post("/tools/run", "{}").bearer_auth(KEY).send().unwrap().json::<Value>().unwrap()["result"]["exitCode"].take()
    };
    assert_eq!(
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(call)).map(|call| call.join().unwrap())),
        [0; 4]
    );
}

#[test]
fn no_descendant_outlives_an_exit_or_a_timeout() {
    for sandbox in ["", "sandbox = 'unsafe_local'"] {
        let marker = Marker::new();
        assert_eq!(script(&marker.family("sleep 0.2"), sandbox).result("run", json!({}))["exitCode"], 0);
        assert_eq!(marker.count(), 0);
        thread::scope(|scope| {
            scope.spawn(|| marker.until(3));
            script(&marker.family("wait"), &format!("timeout_ms = 1500\n{sandbox}"))
                .try_tool("run", json!({}))
                .fails(1, "\"timeout\"");
        });
        marker.until(0);
    }
}

#[test]
fn no_descendant_outlives_a_cancellation_or_the_end_of_the_input() {
    let marker = Marker::new();
    let project = script(&marker.family("wait"), "");
    let mut mcp = Mcp::start(&mut project.command("stdio"), Revision::Handshake);
    let id = mcp.send("tools/call", json!({ "name": "run" }));
    marker.until(3);
    mcp.write(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } })
            .to_string(),
    );
    marker.until(0);

    mcp.send("tools/call", json!({ "name": "run" }));
    marker.until(3);
    drop(mcp.server.stdin.take());
    eventually(|| mcp.server.try_wait().unwrap());
    assert_eq!(marker.count(), 0);
}

#[test]
fn no_descendant_outlives_a_shutdown() {
    let marker = Marker::new();
    let project = script(&marker.family("wait"), "[server]\ndrain_timeout_ms = 100").with_key();
    let mut server = project.serve(&[]);
    let call = server.post("/tools/run", "{}").bearer_auth(KEY);
    thread::spawn(|| call.send());
    marker.until(3);
    server.stop(Signal::TERM);
    assert_eq!(marker.count(), 0);
}

#[test]
fn what_a_child_prints_never_reaches_the_protocol() {
    let project = script("echo noise; echo more >&2; cat", "");
    let mut mcp = Mcp::start(project.command("stdio").env("AMBIT_LOG", "ambit=debug"), Revision::Stateless);
    for _ in 0..2 {
        assert_eq!(mcp.call("run", json!({}))["structuredContent"]["stdout"], "noise\n");
    }
}

#[test]
fn a_write_shows_its_command_line_and_is_unknown_if_it_is_cut() {
    let project = script("echo $1 > out/file; sleep $1", "risk = 'R4'\nwrite = ['out']\ntimeout_ms = 1000");
    let approval = project.propose("run", json!({ "a": "0" }));
    assert_eq!((&approval["preview"]["argv"][4], project.path("out/file").exists()), (&json!("0"), false));
    project.approve(&approval).done();
    assert_eq!(project.read("out/file"), "0\n");
    project.approve(&project.propose("run", json!({ "a": "30" }))).fails(1, "outcome_unknown");

    let approval = project.propose("run", json!({ "a": "0" }));
    project.edit("out/file", "out/other");
    project.approve(&approval).fails(1, "registration_changed");
}

#[test]
fn every_mistake_is_named() {
    let project = Project::of_sources(
        "[commands.a]
        description = ' '
        risk = 'R3'
        argv = ['wc -w', '--file={file}', '{maybe}', '{fiel}']
        input = { type = 'object', properties = { file.type = 'string', maybe.type = 'string', spare.type = 'string' } }
        read = ['.', 'missing']
        write = ['.ambit']
        max_output_bytes = 9999999
        env = { 'A=B' = 'x' }",
    );
    project.has_mistakes(&[
        "say what it does",
        "cannot undo",
        "element of its own",
        "`{file}` must be a whole element",
        "`{maybe}` would shift",
        "uses `{spare}`",
        "read[0]: it holds Ambit's own",
        "read[1]: there is no",
        "write[0]: it holds Ambit's own",
        "at most 262144",
        "no variable",
        "shared = true",
    ]);
}
