//! `ambit test`, `ambit replay` and `ambit permissions`.

use serde_json::{Value, json};

use crate::support::Project;

const CONFIG: &str = r#"
[database]
url = "sqlite:app.db"
sql = true

[entities.invoices]
tenant = "account_id"
fields = ["id", "issued_on"]
writable = ["issued_on"]
access = [{ roles = ["admin"] }, { roles = ["member"], where = "id = {caller.attributes.invoice}", for = ["read", "update"] }]

[entities.invoice_lines]
tenant = { via = "invoice" }
fields = ["id", "amount"]
roles.amount = ["admin"]
relations.invoice = { to = "invoices", on = { invoice_id = "id" } }

[[rules]]
name = "read"
effect = "allow"
roles = ["admin", "member"]
risk = ["R1"]

[[rules]]
name = "write"
effect = "approve"
roles = ["admin", "member"]
tools = ["data_update", "data_delete"]
approvers = ["admin"]

[[rules]]
name = "no-interns"
effect = "deny"
roles = ["member"]
resources = ["invoice_lines"]
when = "caller.user == 'intern'"
"#;

const ADMIN: &str = "{ tenant = '1', roles = ['admin'] }";
const MEMBER: &str = "{ tenant = '1', user = '7', roles = ['member'], attributes = { invoice = 3 } }";

fn project() -> Project {
    let project = Project::bare();
    project.put("ambit.toml", CONFIG);
    project
}

#[test]
fn a_case_passes_only_if_all_that_it_expects_is_so() {
    let update = |id| format!("{{ entity = 'invoices', key.id = {id}, values.issued_on = 2026-05-01 }}");
    let [own, others] = [update(3), update(1)];
    let (invoices, lines) =
        ("{ entity = 'invoices', fields = ['id'] }", "{ entity = 'invoice_lines', fields = ['amount'] }");
    let newest_first = "{ sql = 'SELECT id FROM invoices ORDER BY id DESC' }";
    // The last member is what the failure says, and is empty for a case that passes.
    let cases = [
        (MEMBER, "data_query", invoices, "'allow', rows = [{ id = 3 }], rule = 'read'", ""),
        (ADMIN, "data_query", invoices, "'allow', rows = [{ id = 3 }, { id = 1 }]", ""),
        (
            ADMIN,
            "data_query",
            invoices,
            "'allow', rows = [{ id = 3 }, { id = 2 }]",
            "- {\"id\":2}\n+ {\"id\":1}",
        ),
        (ADMIN, "data_query", invoices, "'allow', rows = []", "+ {\"id\":3}"),
        (MEMBER, "data_query", "{ entity = 'invoices' }", "'allow', rows = [{ id = 3 }]", "issued_on"),
        (ADMIN, "data_query", invoices, "'deny'", "found:    allow (permitted by rule `read`)"),
        (ADMIN, "data_query", invoices, "'allow', rule = 'write'", "expected: the rule `write`"),
        (
            ADMIN,
            "data_query",
            lines,
            "'allow', rows = [{ amount = 19.9 }, { amount = '4.10' }, { amount = 19.9 }, { amount = 4.2 }]",
            "",
        ),
        (ADMIN, "data_sql", newest_first, "'allow', rows = [[3], [1]]", ""),
        (ADMIN, "data_sql", newest_first, "'allow', rows = [{ id = 1 }, { id = 3 }]", "another order"),
        (MEMBER, "data_query", lines, "'deny'", ""),
        (MEMBER, "data_query", lines, "'deny', reason = 'policy_denied'", "found:    unknown_field"),
        (ADMIN, "data_query", "{ entity = 'payroll' }", "'deny'", ""),
        (ADMIN, "data_query", "{ entity = 'payrol' }", "'deny'", "is named `payrol`"),
        (ADMIN, "data_sql", "{ sql = 'SELECT amout FROM invoice_lines' }", "'deny'", "is named `amout`"),
        (ADMIN, "data_sql", "{ sql = 'SELCT id FROM invoices' }", "'deny'", "the call fails"),
        (ADMIN, "data_sql", "{ sql = 'SELECT lowr(id) FROM invoices' }", "'deny'", "the call fails"),
        (ADMIN, "data_sql", "{ sql = 'DELETE FROM invoices' }", "'deny'", ""),
        ("{ roles = ['membr'] }", "data_query", invoices, "'deny'", "Did you mean `member`?"),
        ("{ roles = ['guest'] }", "data_query", "{ entity = 'invoces' }", "'deny'", "is named `invoces`"),
        (ADMIN, "data_qery", invoices, "'deny'", "unknown_tool"),
        (ADMIN, "data_query", "{ entty = 'invoices' }", "'deny'", "invalid_arguments"),
        ("{ tenant = '1' }", "data_query", invoices, "'deny', reason = 'policy_denied'", ""),
        (MEMBER, "data_update", &own, "'approve'", ""),
        (MEMBER, "data_update", &others, "'deny', reason = 'unknown_row'", ""),
        (
            MEMBER,
            "data_delete",
            "{ entity = 'invoices', key.id = 3 }",
            "'deny', reason = 'row_access_denied'",
            "",
        ),
    ];
    let project = project();
    let text = cases.iter().enumerate().map(|(number, (caller, tool, arguments, expect, _))| {
        format!("[[tests]]\nname = 'case <{number}>'\ncaller = {caller}\ntool = '{tool}'\narguments = {arguments}\nexpect = {{ decision = {expect} }}\n")
    });
    project.put("ambit.tests.toml", String::from_iter(text));
    let before = std::fs::read(project.path("app.db")).unwrap();
    let ran = project.run("test --json --junit junit.xml");
    let report = ran.json();
    for (case, reported) in cases.iter().zip(report["tests"].as_array().unwrap()) {
        let failure = reported["failure"].as_str().unwrap_or_default();
        assert!(failure.contains(case.4) && failure.is_empty() == case.4.is_empty(), "{case:?}: {failure}");
    }
    assert_eq!(
        (ran.status, &report["failed"], &report["unreachedRules"]),
        (1, &json!(15), &json!(["no-interns"]))
    );
    let junit = project.read("junit.xml");
    assert!(junit.contains(r#"tests="26" failures="15""#) && junit.contains("case &lt;2&gt;"), "{junit}");
    assert!(std::fs::read(project.path("app.db")).unwrap() == before && !project.path(".ambit").exists());
}

#[test]
fn a_file_that_would_check_nothing_is_refused() {
    let project = project();
    let case = "[[tests]]\nname = 'a'\ntool = 'data_query'\n";
    for (text, saying) in [
        (String::new(), "has no `[[tests]]`"),
        (
            format!("{case}expect = {{ decision = 'deny', rows = [] }}"),
            "ambit.tests.toml:4: error: tests[0].expect.rows",
        ),
        (format!("{case}expect = {{ decision = 'allow', row = [] }}"), "Did you mean `rows`?"),
    ] {
        project.put("ambit.tests.toml", text);
        project.run("test").fails(2, saying);
    }
    project.put("ambit.tests.toml", format!("{case}expect.decision = 'deny'"));
    project.run("test").done();
    project.sql("app.db", "DROP TABLE invoice_lines");
    project.run("test").fails(2, "invoice_lines");
}

#[test]
fn the_tests_that_init_writes_pass_and_notice_a_leak() {
    assert!(Project::writable().run("test").done().stdout.ends_with("7 passed, 0 failed.\n"));
    let project = Project::bare();
    project.sql(
        "app.db",
        "ALTER TABLE invoices ADD deleted_at DATETIME; ALTER TABLE invoices ADD deleted_by INTEGER",
    );
    project.run("init sqlite:app.db --tenant accounts.id --writable invoices").done();
    project.run("test").done();
    project.edit("tenant = \"id\"", "shared = true");

    assert_eq!(project.run("test --json").json()["failed"], 1);
    let edited = project.read("ambit.tests.toml") + "# mine";
    project.put("ambit.tests.toml", &edited);
    project.run("init sqlite:app.db --tenant accounts.id --force").done();
    assert_eq!(project.read("ambit.tests.toml"), edited);
}

#[test]
fn replay_lists_the_calls_whose_decision_an_edit_changes() {
    let project = project();
    project.run("replay").fails(1, "no journal");
    let page = project
        .run(r#"call data_query {"entity":"invoices","limit":1} --tenant 1 --role admin --json"#)
        .json();
    let next = format!(
        r#"data_query {{"entity":"invoices","limit":1,"cursor":{}}} --role admin"#,
        page["result"]["nextCursor"]
    );
    let update = r#"data_update {"entity":"invoices","key":{"id":1},"values":{"issued_on":"2026-05-01"}} --role admin"#;
    for call in [
        &next,
        update,
        &format!("{update} --dry-run"),
        r#"data_query {"entity":"invoice_lines"} --role member --user intern"#,
        r#"data_query {"entity":"invoice_lines","fields":["amount"]} --role member"#,
        r#"data_sql {"sql":"SELECT(id)FROM(invoices)"} --role admin"#,
        r#"data_query {"entty":1} --role admin"#,
    ] {
        project.run(&format!("call {call} --tenant 1"));
    }
    project.run(&format!("runs erase {}", page["runId"].as_str().unwrap())).done();
    let runs = project.run("runs list --json").json();
    let changes = |edit: Option<(&str, &str)>| {
        project.put("ambit.toml", edit.map_or(CONFIG.into(), |(old, new)| CONFIG.replace(old, new)));
        let report = project.run("replay --json").done().json();
        assert_eq!((&report["judged"], &report["skipped"]), (&json!(7), &json!(1)), "{report}");
        let short = |it: &Value| {
            format!("{} {} {}", it["tool"], it["before"]["effect"], it["now"]["effect"]).replace('"', "")
        };
        Vec::from_iter(report["changes"].as_array().unwrap().iter().map(short))
    };
    assert_eq!(changes(None), [""; 0]);
    assert_eq!(changes(Some(("name = \"write\"", "name = \"renamed\""))), [""; 0]);
    project.run("replay --check").done();
    assert_eq!(changes(Some(("'intern'", "'guest'"))), ["data_query deny allow"]);
    assert_eq!(changes(Some(("roles.amount = [\"admin\"]", ""))), ["data_query deny allow"]);
    assert_eq!(
        changes(Some(("approvers = [\"admin\"]", "approvers = [\"owner\"]"))),
        ["data_update approve approve"]
    );
    assert_eq!(
        changes(Some(("\"data_update\", ", ""))),
        ["data_update allow deny", "data_update approve deny"]
    );
    assert_eq!(changes(Some(("sql = true", ""))), ["data_sql allow deny"]);
    assert_eq!(project.run("replay --check").status, 1);
    project.run("replay --check --tenant 2").done();
    project.run("replay --check --days 0").done();
    assert_eq!(project.run("runs list --json").json(), runs);
}

#[test]
fn the_table_of_permissions_follows_rules_row_access_and_field_roles() {
    let project = project();
    let expected = "                        admin         member
invoices       read     yes           some rows
invoices       create   -             -
invoices       update   approval [1]  some rows, approval [1]
invoices       delete   approval [1]  -
invoice_lines  read     yes           some rows [2]
invoice_lines  .amount  read          -
";
    let words = |text: &str| {
        Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")))
    };
    let shown = project.run("permissions").done().stdout;
    assert_eq!(words(&shown)[..7], words(expected));
    assert!(shown.ends_with("[1] Approved by admin.\n[2] It depends on the rule no-interns.\n"), "{shown}");
    let both = project.run("permissions invoices --role admin,member --json").json();
    assert_eq!(
        both["rows"][5],
        json!({ "entity": "invoices", "field": "issued_on", "cells": [{ "read": true, "write": true }] })
    );
    project.run("permissions invoice").fails(2, "Did you mean `invoices`");
}
