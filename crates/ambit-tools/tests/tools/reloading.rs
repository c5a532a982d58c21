//! What a reload relies on: two generations of a source live side by side, and each ends its own processes.

use std::{fs, time::Duration};

use ambit_engine::{Capability, LifecycleHook};
use ambit_tools::{HostContext, Lock, Secrets, UpstreamSpec};
use serde_json::json;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

/// An MCP server with a descendant. It ignores the end of its input, and answers only the requests that match `$1`.
const SERVER: &str = r#"sleep 300 & echo $$ $! >> pids
while read -r line; do
  case $line in *'"id":'*$1*) ;; *) continue;; esac
  case $line in
    *tools/list*) result='{"tools":[]}';;
    *) result='{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"m","version":"1"}}';;
  esac
  id=${line#*'"id":'}
  echo '{"jsonrpc":"2.0","id":'${id%%,*}',"result":'$result'}'
done
wait"#;

async fn build(folder: &TempDir, answered: &str) -> Capability {
    let spec =
        json!({ "command": ["sh", "-c", SERVER, "sh", answered], "shared": true, "sandbox": "unsafe_local" });
    let spec: UpstreamSpec = serde_json::from_value(spec).unwrap();
    let site = HostContext {
        folder: folder.path().into(),
        own_files: Vec::new(),
        state_folder: folder.path().join(".ambit"),
        database_files: Vec::new(),
        secrets: Secrets::new([]).unwrap(),
    };
    spec.build("up", &site, &Lock::default()).await.capability.unwrap()
}

/// For each server that was started, how many of its two processes are alive. A zombie has no command line.
fn living(folder: &TempDir) -> Vec<usize> {
    let is_alive = |pid: &&str| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    let pids = fs::read_to_string(folder.path().join("pids")).unwrap_or_default();
    pids.lines().map(|line| line.split(' ').filter(is_alive).count()).collect()
}

async fn until_living(folder: &TempDir, expected: &[usize]) {
    let poll = async {
        while living(folder) != expected {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(4), poll).await.unwrap_or_else(|_| panic!("{:?}", living(folder)));
}

async fn stop(capability: &mut Capability) {
    let LifecycleHook::Stop(hook) = capability.hooks.remove(0) else {
        panic!("an upstream has only a stop hook")
    };
    hook.await.unwrap();
}

#[tokio::test]
async fn stopping_or_dropping_one_generation_spares_the_other() {
    let folder = TempDir::new().unwrap();
    let mut old = build(&folder, "method").await;
    let new = build(&folder, "method").await;
    until_living(&folder, &[2, 2]).await;
    stop(&mut old).await;
    assert_eq!(living(&folder), [0, 2]);
    drop(new);
    until_living(&folder, &[0, 0]).await;
}

#[tokio::test]
async fn a_build_that_is_abandoned_ends_a_server_that_has_not_answered() {
    let folder = TempDir::new().unwrap();
    tokio::select! {
        _ = build(&folder, "nothing") => panic!("the build did not wait for its server"),
        () = until_living(&folder, &[2]) => {}
    }
    until_living(&folder, &[0]).await;
}

#[tokio::test]
async fn stopping_ends_a_server_that_is_slow_to_list_its_tools() {
    let folder = TempDir::new().unwrap();
    let mut capability = build(&folder, "initialize").await;
    assert_eq!(living(&folder), [2]);
    stop(&mut capability).await;
    assert_eq!(living(&folder), [0]);
}
