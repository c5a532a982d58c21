use serde_json::json;

use crate::support::{Project, READER, Ran, SPENT};

#[test]
fn the_demo_tells_the_whole_story_and_leaves_nothing() {
    let project = Project::bare();
    let told = Ran::of(project.command("demo").env("TMPDIR", project.path("")), b"").done().stdout;
    for part in [
        "Hosting  39.8   83.0",
        "Hosting  298    60.0",
        "No rows.",
        "error: policy_denied",
        "You have spent 48.10.",
        "signed by this key",
        "Verified 8 runs",
        "* issued_on: \"2026-02-28\" → \"2026-03-02\"",
        "is undone",
    ] {
        assert!(told.contains(part), "{part} is missing from {told}");
    }
    assert_eq!(project.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_call_prints_its_reply_or_a_table() {
    let project = Project::new();
    let reply = project.call().done().json();
    assert_eq!(
        reply.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["tool", "requestId", "runId", "status", "result"]
    );
    assert_eq!(reply["result"], json!({ "rows": [{ "spent": "48.10" }], "truncated": false }));
    assert_eq!(project.run(&format!("call data_aggregate {SPENT} {READER}")).stdout, "spent\n48.10\n");
}

#[test]
fn arguments_come_from_standard_input_however_they_were_saved() {
    let project = Project::new();
    let windows = format!("\u{feff}{SPENT}\r\n");
    for input in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(
            Ran::of(&mut project.command(&format!("call data_aggregate - {READER}")), &input).stdout,
            "spent\n48.10\n"
        );
    }
    Ran::of(&mut project.command(&format!("call data_query - {READER}")), &vec![b'['; 20 << 20])
        .fails(1, "arguments_too_large");
}

#[test]
fn refusals_exit_1_and_bad_usage_2_each_with_an_envelope() {
    let project = Project::new();
    let cases = [
        (format!("call data_query {{broken {READER}"), 1, "invalid_arguments"),
        (format!("call nope {{}} {READER}"), 1, "unknown_tool"),
        (format!("call data_aggregate {SPENT} --role reader"), 1, "tenant_required"),
        (format!("call data_aggregate {SPENT} --tenant 1"), 1, "policy_denied"),
        ("runs show run_0".into(), 1, "unknown_run"),
        ("call data_query {} --time-zone Mars/Base".into(), 2, "bad_usage"),
        ("tools --config missing.toml".into(), 2, "bad_configuration"),
    ];
    for (line, status, reason) in cases {
        let (for_people, for_programs) = (project.run(&line), project.run(&format!("{line} --json")));
        assert_eq!((for_people.status, for_people.stdout.as_str()), (status, ""), "{line}");
        assert_eq!((for_programs.status, &for_programs.json()["error"]["reason"]), (status, &json!(reason)));
    }
}

#[test]
fn the_hosts_zone_changes_nothing() {
    let project = Project::bare();
    project.sql("app.db", "CREATE TABLE t (at DATETIME); INSERT INTO t VALUES ('2026-01-01 00:00:00'), ('2026-01-01T02:00:00+02:00')");
    project.run("init sqlite:app.db --no-tenant").done();
    let ran = Ran::of(
        project.command(r#"call data_query {"entity":"t"} --role reader"#).env("TZ", "Asia/Kolkata"),
        b"",
    );
    assert_eq!(ran.stdout, "at\n2026-01-01T00:00:00Z\n2026-01-01T00:00:00Z\n");
}

#[test]
fn stored_text_cannot_steer_the_terminal() {
    let project = Project::new();
    project
        .sql("app.db", "UPDATE products SET name = 'a' || char(27) || '[2J' || char(10, 155, 8238) || 'b'");
    for call in [r#"data_query {"entity":"products"}"#, r#"data_search {"text":"2J"}"#] {
        let shown = project.run(&format!("call {call} {READER}")).done().stdout;
        assert!(shown.is_ascii() && shown.contains("[2J\\n") && !shown.contains('\u{1b}'), "{shown}");
    }
}

#[test]
fn explain_names_the_rule_and_the_sql_and_executes_nothing() {
    let project = Project::new();
    project.append("[[rules]]\nname = 'no-interns'\neffect = 'deny'\nwhen = \"caller.user == 'intern'\"");
    let allowed = project.run(&format!("explain data_aggregate {SPENT} {READER}")).done().stdout;
    assert!(
        allowed.contains("rule `readers-read`") && allowed.contains(r#""invoices"."account_id" = ?1"#),
        "{allowed}"
    );
    let denied =
        project.run(&format!("explain data_aggregate {SPENT} {READER} --user intern --json")).done().json();
    assert_eq!(
        (&denied["decision"]["effect"], &denied["decision"]["rules"]),
        (&json!("deny"), &json!(["no-interns"]))
    );
    assert!(!project.path(".ambit").exists());
}
