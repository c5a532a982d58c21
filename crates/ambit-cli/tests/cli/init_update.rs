//! `ambit init --update`, and entities in files of their own.

use std::fs;

use serde_json::json;

use crate::support::Project;

const READER: &str = "--tenant 1 --role reader";

fn fields(project: &Project, entity: &str) -> Vec<String> {
    let described =
        project.run(&format!(r#"call data_describe {{"entity":"{entity}"}} {READER} --json"#)).done().json();
    let fields = described["result"]["entities"][0]["fields"].as_array().unwrap().iter();
    fields.map(|field| field["name"].as_str().unwrap().into()).collect()
}

#[test]
fn an_update_shows_its_difference_first_and_keeps_edits_and_comments() {
    let project = Project::new();
    project.edit(
        r#"["id", "account_id", "issued_on"]"#,
        "[\n  \"id\", # the number\n  \"issued_on\", # a date\n] # no account",
    );
    project.edit("[entities.products]", "# About products.\n[entities.catalog]");
    project.edit("to = \"products\"", "to = \"catalog\"");
    project.put("ambit.toml", project.read("ambit.toml").replace('\n', "\r\n"));
    assert!(project.run("init --update").done().stdout.contains("up to date"));

    project.sql(
        "app.db",
        "ALTER TABLE invoices ADD total_cents INTEGER; ALTER TABLE invoices ADD deleted_at DATETIME;
         ALTER TABLE invoices ADD share_token TEXT; ALTER TABLE invoices DROP issued_on; ALTER TABLE invoices ADD client_id INTEGER;
         CREATE TABLE clients (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL, product_id INTEGER REFERENCES products);
         CREATE TABLE jobs (id INTEGER PRIMARY KEY)",
    );
    let before = project.read("ambit.toml");
    let shown = project.run("init --update").done().stdout;
    for part in [
        "-  \"issued_on\"",
        "+[entities.clients]",
        "+# Withheld: share_token",
        "Withheld: jobs",
        "Nothing was changed",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    assert_eq!(project.read("ambit.toml"), before);

    project.run("init --update --yes").done();
    project.run("check").done();
    let after = project.read("ambit.toml");
    assert_eq!(fields(&project, "invoices"), ["id", "total_cents", "deleted_at", "client_id"]);
    for line in before.lines().filter_map(|line| line.split_once('#')) {
        assert!(after.contains(line.1), "{line:?}: {after}");
    }
    for part in [
        "filter.deleted_at",
        "money.total_cents",
        "relations.clients",
        "relations.catalog = { to = \"catalog\"",
    ] {
        assert!(after.contains(part), "{part}: {after}");
    }
    assert_eq!(after.matches('\n').count(), after.matches("\r\n").count());
    assert_eq!(
        project.run("init --update --json").json(),
        json!({ "diff": "", "notes": [], "applied": false })
    );
}

#[test]
fn an_update_never_offers_what_the_operator_restricted() {
    let project = Project::new();
    project.edit(
        "tenant = \"account_id\"",
        "tenant = \"account_id\"\nroles.issued_on = ['admin']\naccess = [{ where = 'id = 1' }]",
    );
    let text = project.read("ambit.toml");
    let (start, end) =
        (text.find("[entities.invoice_lines]").unwrap(), text.find("[entities.invoices]").unwrap());
    project.put("ambit.toml", [&text[..start], &text[end..]].concat());
    project.sql(
        "app.db",
        "PRAGMA foreign_keys = OFF; ALTER TABLE invoices RENAME issued_on TO billed_on; ALTER TABLE invoice_lines RENAME TO items;
         CREATE TABLE discounts (item_id INTEGER NOT NULL REFERENCES items); DROP TABLE products",
    );
    project.run("init --update --yes").done();
    project.sql("app.db", "ALTER TABLE invoices RENAME TO bills");
    project.run("init --update --yes").done();
    assert_eq!(project.run("check --json").json()["entities"], json!(["accounts", "invoices"]));
    let rows = project.run(&format!(r#"call data_query {{"entity":"invoices"}} {READER} --json"#)).json();
    assert_eq!(rows["result"]["rows"], json!([{ "id": 1, "account_id": 1 }]));

    project.run("init --update --yes --shared payroll").done();
    assert_eq!(fields(&project, "payroll"), ["id", "position", "salary"]);
    project.run("init --update --shared bills").fails(2, "has an entity already");
}

#[test]
fn an_update_holds_back_what_may_be_restricted_data_in_a_new_place() {
    let project = Project::new();
    project.edit("tenant = \"account_id\"", "tenant = \"account_id\"\naccess = [{ where = 'id = 1' }]");
    project.edit(r#"["id", "invoice_id", "product_id", "amount"]"#, "[\n  \"id\" # only this\n]");
    project.sql(
        "app.db",
        "CREATE TABLE charges (account_id INTEGER NOT NULL, amount NUMERIC); ALTER TABLE invoice_lines ADD note TEXT;
         CREATE VIEW totals AS SELECT account_id, amount AS sum FROM charges",
    );
    assert!(project.run("init --update --yes").done().stdout.contains("Withheld: totals: a view can show"));
    assert_eq!(fields(&project, "charges"), ["account_id"]);
    assert!(project.read("ambit.toml").contains("[\n  \"id\", # only this\n  \"note\"\n]"));

    project.sql(
        "app.db",
        "PRAGMA foreign_keys = OFF; DROP TABLE invoices; CREATE TABLE bills (account_id INTEGER NOT NULL)",
    );
    let ran = project.run("init --update --yes");
    ran.fails(2, "no table `invoices`");
    assert!(
        ran.stdout.contains("it may be `invoices` under a new name")
            && ran.stdout.contains("Give it a new `tenant`")
    );
    project.run("init --update --yes");
    assert!(!project.read("ambit.toml").contains("[entities.bills]"));
    assert_eq!(fields(&project, "accounts"), ["id", "name"]);
}

#[test]
fn without_a_record_an_update_only_removes_and_says_what_it_left_out() {
    let project = Project::bare();
    let written = "[database]\nurl = 'sqlite:app.db'\n[entities]\ninvoices = { tenant = 'account_id', fields = ['id', 'gone'] }\n";
    project.put("ambit.toml", written);
    assert!(project.run("init --update --yes").done().stdout.contains("`invoices.issued_on`, `payroll`"));
    assert_eq!(project.read("ambit.toml"), written.replace(", 'gone'", ""));
    project.sql("app.db", "ALTER TABLE invoices ADD fee_cents INTEGER; ALTER TABLE invoices ADD secret TEXT");
    project.run("init --update --yes").done();
    assert!(project.read("ambit.toml").contains("['id', \"fee_cents\"]"));
    project.run("check").done();
}

#[test]
fn many_entities_get_files_of_their_own() {
    let project = Project::bare();
    let tables =
        (0..30).map(|n| format!("CREATE TABLE \"../T {n}\" (id INTEGER PRIMARY KEY, account_id INTEGER);"));
    project.sql("app.db", &String::from_iter(tables));
    let init = "init sqlite:app.db --tenant accounts.id --force";
    project.run(init).done();
    let count = || fs::read_dir(project.path("ambit.entities")).unwrap().count();
    assert!(count() == 33 && !project.read("ambit.toml").contains("[entities"));

    project.sql(
        "app.db",
        "CREATE TABLE notes (invoice_id INTEGER NOT NULL); ALTER TABLE accounts ADD city TEXT",
    );
    project.run("init --update --yes").done();
    assert_eq!(
        [fields(&project, "notes"), fields(&project, "accounts")],
        [&["invoice_id"][..], &["id", "name", "city"]]
    );
    assert!(project.read("ambit.entities/notes.toml").starts_with("[entities.notes]"));

    // A tool that could add a file there could offer itself any table.
    project.append(
        "[files.here]\nroot = '.'\nshared = true\ndescription = 'All.'\nwritable = ['.']\n[[rules]]\neffect = 'allow'\nrisk = ['R1', 'R2', 'R3']",
    );
    let write =
        |path: &str| project.run(&format!(r#"call here_write {{"path":"{path}","content":""}}"#)).status;
    assert_eq!([write("ambit.entities/more.toml"), write("other.txt")], [1, 0]);

    for (text, saying) in [
        ("\n[entities.more]\ntenat = 'a'", "ambit.entities/more.toml:3: error: entities.more.tenat"),
        ("[entities.notes]\nshared = true", "defines the entity `notes`, as another file does"),
        ("[[rules]]\neffect = 'allow'", "holds only `[entities.NAME]`"),
        ("[entities", "ambit.entities/more.toml:1: error"),
    ] {
        project.put("ambit.entities/more.toml", text);
        project.run("check").fails(2, saying);
    }
    project.run(init).done();
    assert_eq!(count(), 34);
    fs::remove_dir_all(project.path("ambit.entities")).unwrap();
    project.run("check").fails(2, "cannot read ambit.entities");
}
