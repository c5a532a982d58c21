use std::time::Duration;

use ambit_tools::{Executable, Process};

fn shell(script: &str) -> Process {
    Process::new(&Executable::resolve("sh").unwrap()).arguments(["-c", script])
}

#[tokio::test]
async fn input_and_both_outputs_flow_at_once() {
    let finished = shell("tee /dev/stderr; exit 3")
        .input(vec![b'x'; 500_000])
        .max_output_bytes(1000)
        .run()
        .await
        .unwrap();
    assert_eq!(
        (finished.exit_code, finished.stdout.len(), finished.stderr.len(), finished.truncated),
        (Some(3), 1000, 1000, true)
    );
}

#[tokio::test]
async fn a_process_has_its_own_time_limit() {
    let error = shell("sleep 300").timeout(Duration::from_millis(50)).run().await.unwrap_err();
    assert_eq!(error.reason().as_str(), "timeout");
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux counts a family")]
async fn a_family_is_bounded_as_a_whole() {
    let hoarders = shell(
        "for i in 1 2 3 4 5 6; do (x=$(head -c 8000000 /dev/zero | tr '\\0' x); sleep 20; echo $x) & done; wait",
    );
    for greedy in
        [hoarders.max_memory_bytes(40 << 20), shell("for i in $(seq 300); do sleep 20 & done; wait")]
    {
        assert_eq!(greedy.run().await.unwrap_err().reason().as_str(), "command_too_greedy");
    }
}
