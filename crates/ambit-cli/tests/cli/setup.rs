use std::{fs, io::Write};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::{Project, READER, Ran, SPENT};

#[test]
fn init_summarizes_and_never_overwrites_without_force() {
    let project = Project::bare();
    let init = "init sqlite:app.db --tenant accounts.id";
    let summary = project.run(&format!("{init} --shared products")).done().stdout;
    for part in ["Scoped to a tenant (3)", "Shared by all (1)", "payroll", "accounts.api_token", "mcpServers"]
    {
        assert!(summary.contains(part), "{summary}");
    }
    let first = project.read("ambit.toml");
    project.run(init).fails(2, "--force");
    project.run(&format!("{init} --force --shared nope")).fails(2, "no table `nope`");
    assert_eq!(project.read("ambit.toml"), first);
    project.run(&format!("{init} --force")).done();
    assert!(project.read("ambit.toml").contains("# Withheld: products"));
}

#[test]
fn init_names_the_cause_and_creates_nothing() {
    let project = Project::bare();
    fs::write(project.path("notes.txt"), "These are notes, and no database.".repeat(9)).unwrap();
    fs::write(project.path("empty.db"), "").unwrap();
    let cases = [
        ("sqlite:typo.db", "does not exist"),
        ("sqlite:notes.txt", "not a SQLite database"),
        ("sqlite:empty.db", "no tables"),
        ("app.db", "sqlite:PATH"),
        ("oracle://u:hunter2@h/d", "sqlite:PATH"),
    ];
    for (url, cause) in cases {
        let ran = project.run(&format!("init {url} --no-tenant"));
        ran.fails(2, cause);
        assert!(!ran.stderr.contains("hunter2"));
    }
    project.run("init sqlite:app.db").fails(2, "--tenant");
    let _lock = project.sql("app.db", "BEGIN EXCLUSIVE");
    project.run("init sqlite:app.db --no-tenant").fails(1, "locked");
    assert!(!project.path("typo.db").exists() && !project.path("ambit.toml").exists());
}

#[test]
fn init_asks_for_an_owner_only_on_a_terminal() {
    let project = Project::bare();
    project.sql(
        "app.db",
        "CREATE TABLE transfers (payer INTEGER REFERENCES accounts, payee INTEGER REFERENCES accounts)",
    );
    let init = "init sqlite:app.db --tenant accounts.id --force";
    assert!(project.run(init).done().stdout.contains("could be any of `payer`, `payee`"));

    let mut keyboard = fs::File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let name = ptsname(&keyboard, []).unwrap().into_string().unwrap();
    let terminal = || fs::File::options().read(true).write(true).open(&name).unwrap();
    let mut command = project.command(init);
    command.stdin(terminal()).stderr(terminal());
    keyboard.write_all(b"9\n2\n").unwrap();
    assert!(Ran::of(&mut command, b"").done().stdout.contains("by payee"));
}

#[test]
fn paths_in_a_configuration_start_from_its_folder() {
    let project = Project::bare();
    project.run("init sqlite:app.db --tenant accounts.id --config conf/other.toml").done();
    Ran::of(
        project
            .command(&format!("call data_aggregate {SPENT} {READER}"))
            .env("AMBIT_CONFIG", "conf/other.toml"),
        b"",
    )
    .done();
    assert!(project.path("conf/.ambit/journal.db").exists());
}

#[test]
fn check_compares_the_file_with_the_live_schema() {
    let project = Project::new();
    let report = project.run("check").done().stdout;
    assert!(
        report.contains("accounts.api_token")
            && report.ends_with("Ready: 5 tools on 4 entities, with 0 warnings.\n"),
        "{report}"
    );
    assert!(!project.path(".ambit").exists());

    project.sql("app.db", "DROP INDEX invoices_by_account");
    assert!(project.run("check").done().stdout.contains("warning: entities.invoices.tenant: no index"));
    project.append("[store]\nurl = 'sqlite:app.db/journal.db'");
    project.run("check").fails(1, "cannot use the journal");
    project.sql("app.db", "ALTER TABLE invoices RENAME issued_on TO issued");
    project.run("check").fails(2, "has no column `issued_on`. Did you mean `issued`?");
    assert_eq!(
        project.run("check --json").json()["error"]["details"]["problems"].as_array().unwrap().len(),
        2
    );
    project.edit("[store]\nurl = 'sqlite:app.db/journal.db'", "");
    let call = project.call().done();
    assert!(call.stdout.contains("48.10") && call.stderr.contains("has no column `issued_on`"));
}

#[test]
fn check_warns_of_an_operation_that_passes_row_access_by() {
    let project = Project::bare();
    let with = |test: &str| {
        format!(
            "[database]\nurl = 'sqlite:app.db'\n\
             [entities.invoices]\ntenant = 'account_id'\nfields = ['id']\naccess = [{{ where = 'id = {{caller.user}}' }}]\n\
             [operations.ids]\ndescription = 'Ids.'\nrisk = 'R1'\n\
             sql = 'SELECT id FROM Invoices WHERE account_id = {{caller.tenant}}{test}'"
        )
    };
    for (test, is_warned) in [("", true), (" AND id = {caller.user}", false)] {
        project.put("ambit.toml", with(test));
        let ran = project.run("check").done();
        assert_eq!((ran.stdout + &ran.stderr).contains("row access of `invoices` does not apply"), is_warned);
    }
}

#[test]
fn check_warns_of_rows_that_stay_visible_when_their_parent_is_hidden() {
    let project = Project::new();
    project.edit("tenant = \"id\"", "tenant = \"id\"\naccess = [{ roles = ['admin'] }]");
    let warns =
        || project.run("check --json").done().json()["problems"].to_string().contains("stays visible");
    assert!(warns());
    project.edit("tenant = \"account_id\"", "tenant = \"account_id\"\naccess = [{}]");
    assert!(!warns());
}

#[test]
fn check_warns_of_rows_that_a_reader_of_their_parent_can_write() {
    let project = Project::new();
    project.edit("tenant = \"account_id\"", "tenant = \"account_id\"\naccess = [{ for = ['read'] }]");
    let warns =
        || project.run("check --json").done().json()["problems"].to_string().contains("can still write");
    assert!(!warns());
    project.edit("tenant = { via = \"invoices\" }", "tenant = { via = \"invoices\" }\nwritable = ['amount']");
    assert!(warns());
}
