use std::{
    collections::BTreeMap,
    env::consts::ARCH,
    fs,
    net::{TcpListener, UdpSocket},
    os::unix::{
        fs::MetadataExt,
        net::{UnixDatagram, UnixListener},
    },
    process::Command,
    thread,
};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use super::commands::script;
use crate::support::Project;

const UNCONFINED: &str = "sandbox = 'unsafe_local'";

#[test]
fn a_command_reaches_only_its_folders() {
    let allowed = [
        "cat docs/a",
        "echo x > out/new",
        "mkdir out/d && mv out/new out/d/ && rm -r out/d",
        "echo > /dev/null",
    ];
    let denied = [
        "cat other",
        "cat docs/link",
        "cat ambit.toml",
        "ls .",
        "cat /proc/$PPID/cmdline",
        "echo x >> docs/a",
        "echo x > new",
        "truncate -s 0 other",
        "chmod 777 other",
        "chown $(id -u) other",
        "ln other out/hard",
        "ln -s ../other out/soft",
        "prlimit --pid $PPID --core=0:0",
        "prlimit --locks=5:5 true",
        "mv other out/",
    ];
    let attempts = allowed
        .iter()
        .chain(&denied)
        .map(|attempt| format!("({attempt}) >/dev/null 2>&1 && printf y || printf n\n"));
    let attempts: String = attempts.collect();
    // Unconfined, each of them works.
    for (sandbox, outside) in [("", "n"), (UNCONFINED, "y")] {
        let project = script(&attempts, &format!("risk = 'R2'\nread = ['docs']\nwrite = ['out']\n{sandbox}"));
        ["docs/a", "other"].into_iter().for_each(|name| project.put(name, "text"));
        std::os::unix::fs::symlink("../other", project.path("docs/link")).unwrap();
        let mode = || fs::metadata(project.path("other")).map(|file| (file.mode(), file.len())).ok();
        let before = mode();
        assert_eq!(
            project.result("run", json!({}))["stdout"],
            "y".repeat(allowed.len()) + &outside.repeat(denied.len())
        );
        assert_eq!(mode() == before, sandbox.is_empty());
    }
}

#[test]
fn a_tenants_command_reaches_only_that_tenants_folder() {
    let project = script("cat 1/a 2/a; ls .ambit", "read = ['{caller.tenant}']");
    project.edit("shared = true", "");
    ["1", "2"].into_iter().for_each(|tenant| project.put(&format!("{tenant}/a"), tenant));
    assert_eq!(project.result("run", json!({}))["stdout"], "1");
    project.ambit("call run {} --tenant .ambit", &Value::Null).fails(1, "command_not_started");
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn a_command_has_no_tcp_udp_or_unix_socket() {
    let ask = "import sys; print(sys.executable, sys.prefix, sys.base_prefix)";
    let paths =
        String::from_utf8(Command::new("python3").args(["-c", ask]).output().unwrap().stdout).unwrap();
    let [python, prefix, base] = Vec::from_iter(paths.split_whitespace())[..] else { panic!("{paths}") };

    for (sandbox, gets_through) in [("", false), (UNCONFINED, true)] {
        let project = script(
            &format!("{python} probe/sockets.py $1"),
            &format!("read = ['probe', '{prefix}', '{base}']\n{sandbox}"),
        );
        project.put("probe/sockets.py", include_str!("../../clients/sockets.py"));
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (stream, datagram) = (
            UnixListener::bind(project.path("probe/stream")).unwrap(),
            UnixDatagram::bind(project.path("probe/datagram")).unwrap(),
        );
        let ports = format!("{} {}", tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let result = project.result("run", json!({ "a": ports }));
        assert_eq!(
            result["stdout"],
            format!("{}\n", if gets_through { "sent " } else { "denied " }.repeat(4) + "paired"),
            "{result}"
        );

        [
            tcp.set_nonblocking(true),
            udp.set_nonblocking(true),
            stream.set_nonblocking(true),
            datagram.set_nonblocking(true),
        ]
        .into_iter()
        .for_each(Result::unwrap);
        let heard = [
            tcp.accept().is_ok(),
            udp.recv(&mut [0]).is_ok(),
            stream.accept().is_ok(),
            datagram.recv(&mut [0]).is_ok(),
        ];
        assert_eq!(heard, [gets_through; 4]);
    }
}

#[test]
fn capabilities_say_what_the_kernel_enforces() {
    let project = script("kill -0 $PPID", "").with_key();
    let abilities = project.json("check --profile production")["capabilities"].take();
    assert_eq!(abilities["sandbox"], true);
    let enforced = abilities["confinement"].as_array().unwrap();
    assert_eq!(enforced[..3], ["files", "network", "modes"]);
    assert_eq!(project.result("run", json!({}))["exitCode"] != 0, enforced.contains(&json!("signals")));
}

#[test]
fn without_landlock_a_command_is_withheld_unless_it_is_called_unsafe() {
    let trial = thread::spawn(|| {
        take_from_children(libc::SYS_landlock_create_ruleset);
        let projects: [Project; 2] = ["", UNCONFINED].map(|sandbox| script("echo ran", sandbox).with_key());
        assert!(projects[0].offer("run").unwrap_err().contains("cannot confine"));
        projects[0].try_tool("run", json!({})).fails(1, "withheld");
        assert_eq!(projects[1].result("run", json!({}))["stdout"], "ran\n");
        for project in projects {
            assert_eq!(project.json("check")["capabilities"]["confinement"], json!([]));
            project.run("check --profile production").fails(2, "production needs sandbox");
        }
    });
    trial.join().unwrap();
}

#[test]
fn a_stdio_server_cannot_open_ambits_own_files_with_or_without_mounts_of_its_own() {
    let tries = "cat .ambit/key .ambit/journal.db ambit.toml /proc/$PPID/environ /proc/$PPID/cwd/.ambit/key inner/open > inner/seen";
    let trial = move || {
        let project = Project::of_sources(&format!(
            "[mcp.up]\ncommand = ['sh', '-c', '{tries}; exec $0 stdio --config inner/ambit.toml', '{}']\nshared = true\ntools.docs_list = 'R1'",
            env!("CARGO_BIN_EXE_ambit")
        ));
        project.put("inner/ambit.toml", "store.url = 'memory:'\nfiles.docs = { root = '.', shared = true }\nrules = [{ effect = 'allow' }]");
        project.put("inner/open", "anyone may read this");
        project.ambit("lock", &Value::Null).done();
        project.result("up_docs_list", json!({}));
        assert!(project.path(".ambit/key").exists());
        assert_eq!(project.read("inner/seen"), "anyone may read this");
    };
    trial();
    let without_mounts = thread::spawn(move || {
        take_from_children(libc::SYS_unshare);
        trial();
    });
    without_mounts.join().unwrap();
}

/// The children of this thread see a kernel that lacks the system call.
fn take_from_children(call: i64) {
    let (calls, missing) = (BTreeMap::from([(call, Vec::new())]), SeccompAction::Errno(libc::ENOSYS as u32));
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, missing, ARCH.try_into().unwrap()).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}
