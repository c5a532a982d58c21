//! The entry points that own a process.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{KEY, Program, Reply, Revision, assert_says};

#[tokio::test]
async fn one_tool_is_served_over_both_transports() {
    let arguments = json!({ "text": "one two three" });
    let mut server = Program::start("one_tool 127.0.0.1:0", &[("API_KEY", KEY)]);
    let web = server.web().await;
    assert_eq!(Reply::to(web.call("text_count_words").body(arguments.to_string())).await.value(), 3);
    let call = web.mcp(
        Revision::Handshake,
        "tools/call",
        json!({ "name": "text_count_words", "arguments": arguments }),
    );
    assert_eq!(Reply::to(call.bearer_auth(KEY)).await.ok()["result"]["structuredContent"]["value"], 3);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code().await, Some(0));

    let mut local = Program::start("one_tool", &[]);
    assert_eq!(local.call("text_count_words", arguments)["structuredContent"]["value"], 3);
    local.close_input();
    assert_eq!(local.exit_code().await, Some(0));
}

#[tokio::test]
async fn stdio_runs_under_settings_that_stop_a_server() {
    let cases = [
        ("one_tool", ("API_KEY", "weak"), "it is weak"),
        ("unruly", ("AMBIT_PROFILE", "production"), "in production"),
    ];
    for (example, variable, complaint) in cases {
        let mut server = Program::start(&format!("{example} 127.0.0.1:0"), &[variable]);
        assert_eq!(server.exit_code().await, Some(2));
        assert_says(&server.log(), &[complaint]);

        let mut local = Program::start(example, &[variable]);
        local.close_input();
        assert_eq!(local.exit_code().await, Some(0), "{}", local.log());
    }
}

#[tokio::test]
async fn neither_a_tool_nor_its_child_can_touch_the_protocols_streams() {
    let mut local = Program::start("unruly", &[("AMBIT_LOG", "trace")]);
    for _ in 0..2 {
        assert_eq!(local.call("unruly_chatter", json!({}))["structuredContent"]["value"], true);
    }
    local.signal(Signal::INT);
    assert_eq!(local.exit_code().await, Some(0));
    assert_says(&local.log(), &["from the tool", "from its child", "stopping"]);
}

#[tokio::test]
async fn further_signals_do_not_cut_a_shutdown_short() {
    let mut server = Program::start("unruly 127.0.0.1:0", &[]);
    let call = tokio::spawn(Reply::to(server.web().await.post("unruly_nap")));
    server.until_logged("napping").await;
    server.signal(Signal::TERM);
    server.until_logged("draining").await;
    [Signal::TERM, Signal::INT].into_iter().for_each(|signal| server.signal(signal));
    assert_eq!(call.await.unwrap().value(), "rested");
    assert_eq!(server.exit_code().await, Some(0));
    assert_eq!(server.log().matches("stopping").count(), 1);
}

#[tokio::test]
async fn a_teardown_that_fails_is_the_exit_code() {
    let mut local = Program::start("unruly", &[("UNRULY_FAIL_TO_STOP", "true")]);
    local.close_input();
    assert_eq!(local.exit_code().await, Some(1));
    assert_says(&local.log(), &["did not stop: it was asked not to"]);
}

#[tokio::test]
async fn what_a_tool_logs_is_redacted_and_carries_the_request_id() {
    let server = Program::start("unruly 127.0.0.1:0", &[]);
    let reply = Reply::to(server.web().await.post("unruly_leak").header("x-request-id", "r-17")).await;
    assert!(!reply.refused(500, "internal_error").text.contains("postgres"));
    server.until_logged("\"status\":500").await;
    let log = server.log();
    assert!(!log.contains("-secret"), "{log}");
    let lines: Vec<Value> =
        log.lines().filter(|line| line.contains("[redacted]")).map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines[0]["message"], "sent password=[redacted]");
    assert_eq!(lines[1]["cause"], "postgres://app:[redacted]@db/app is down");
    assert!(lines.iter().all(|line| line["request_id"] == "r-17"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux confines commands")]
fn the_workspace_agent_meets_each_boundary_and_leaves_a_verified_draft() {
    let shown = [
        "a path outside the root: \"outside_root\"",
        "a symlink: \"outside_root\"",
        "a write outside drafts: \"path_not_writable\"",
        "\"truncated\":true",
        "too much time: \"timeout\"",
        "Sign in with [redacted].",
        "the artifact: \"We launch in May.\" [(\"is_the_saved_draft\", true)]",
        "a cancellation: \"cancelled\"",
    ];
    assert_says(&Program::start("workspace_agent", &[]).output(), &shown);
}
