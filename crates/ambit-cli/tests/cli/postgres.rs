use crate::support::{Cluster, Project, READER, Ran, SPENT};

#[test]
#[ignore = "needs PostgreSQL, which scripts/test installs"]
fn the_manuals_role_is_enough_and_its_password_is_never_written() {
    let manual = include_str!("../../../../docs/postgresql.md");
    let grants = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let sample = include_str!("../../src/commands/demo/sample.sql")
        .replace("id INTEGER PRIMARY KEY", "id serial PRIMARY KEY");
    let cluster = Cluster::shared();
    let name = cluster.database(&(sample + &grants.replace("ambit", "guarded").replace('…', "hunter2")));
    let (project, url) = (Project::bare(), cluster.url(&name).replace("postgres@", "guarded:hunter2@"));
    let init = |url: &str| {
        project.run(&format!("init {url} --tenant accounts.id --shared products --writable invoices"))
    };
    let wrong = init(&url.replace("hunter2", "hunter3"));
    wrong.fails(2, "password authentication failed");
    let made = init(&url).done();
    assert!(made.stdout.contains("PGPASSWORD") && !made.stdout.contains("payroll"));
    assert!(![wrong.stderr, made.stdout, project.read("ambit.toml")].concat().contains("hunter"));

    project.run("check").fails(2, "password missing");
    let run = |line: &str| Ran::of(project.command(line).env("PGPASSWORD", "hunter2"), b"");
    assert_eq!(
        run(&format!("call data_aggregate {SPENT} {READER} --json")).done().json()["result"]["rows"][0]["spent"],
        "48.10"
    );
    let change = r#"{"entity":"invoices","key":{"id":1},"values":{"issued_on":"2026-03-02"}}"#;
    let pending = run(&format!("call data_update {change} --tenant 1 --role writer --json")).json();
    run(&format!(
        "approvals approve {} --tenant 1 --user second --role approver",
        pending["approval"]["id"].as_str().unwrap()
    ))
    .done();
    assert_eq!(cluster.psql(&name, "SELECT id FROM invoices WHERE issued_on = '2026-03-02'").unwrap(), "1");
}
