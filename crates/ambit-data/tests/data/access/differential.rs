//! Row access gives what PostgreSQL's row-level security gives, with the same conditions as policies.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db},
    support::{App, count, create, delete, update},
};

const ACTIONS: [(&str, &str); 4] =
    [("read", "SELECT"), ("create", "INSERT"), ("update", "UPDATE"), ("delete", "DELETE")];
const ROLES: [&str; 3] = ["admin", "lead", "member"];
const TEAMS: [&str; 3] = ["red", "Red", "blue"];

/// Both tables have the columns that these test.
const CONDITIONS: [&str; 10] = [
    "owner = {caller.user}",
    "owner <> {caller.user}",
    "owner IS NULL OR {caller.user} = owner",
    "team IN ({caller.attributes.teams})",
    "NOT (team IN ({caller.attributes.teams}))",
    "level <= {caller.attributes.level}",
    "level > 1 AND NOT level > {caller.attributes.level}",
    "id IN (SELECT item FROM shares WHERE member = {caller.user})",
    "NOT EXISTS (SELECT 1 FROM shares s WHERE s.item = id AND s.member = {caller.user})",
    "coalesce(owner, level) = {caller.user}",
];

/// It runs a statement as the present caller, and says whether that wrote a row.
const ORACLE: &str = "
    CREATE FUNCTION wrote(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE rows int;
    BEGIN EXECUTE statement; GET DIAGNOSTICS rows = ROW_COUNT; RETURN rows > 0;
    EXCEPTION WHEN insufficient_privilege OR integrity_constraint_violation THEN RETURN false;
    END $$;
    ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY tenant ON docs AS RESTRICTIVE USING (org = current_setting('app.tenant')::int);
    CREATE POLICY parent ON notes AS RESTRICTIVE USING (doc IN (SELECT id FROM docs));";

#[derive(Debug)]
struct Person {
    tenant: u8,
    user: u8,
    role: &'static str,
    teams: Option<Vec<&'static str>>,
    level: Option<u8>,
}

#[derive(Debug)]
enum Step {
    Read(&'static str),
    Write { tool: &'static str, arguments: Value, sql: String },
}

fn values(rng: &mut Rng) -> Value {
    let owner = Some(rng.u8(0..4)).filter(|owner| *owner > 0);
    json!({ "owner": owner, "team": TEAMS.get(rng.usize(..4)), "level": Some(rng.u8(..5)).filter(|level| *level < 4) })
}

fn as_sql(values: &Value) -> (String, String) {
    let (names, values): (Vec<_>, Vec<_>) = values
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (name.clone(), value.to_string().replace('"', "'")))
        .unzip();
    (names.join(", "), values.join(", "))
}

fn insert(table: &str, values: &Value) -> String {
    let (names, values) = as_sql(values);
    format!("INSERT INTO {table} ({names}) VALUES ({values})")
}

fn tables(rng: &mut Rng) -> String {
    let common = "id int PRIMARY KEY NOT NULL, owner int, team text, level int";
    let mut sql = vec![
        format!("CREATE TABLE docs ({common}, org int)"),
        format!("CREATE TABLE notes ({common}, doc int REFERENCES docs)"),
        "CREATE TABLE shares (item int, member int)".into(),
    ];
    for (table, parent, parents) in [("docs", "org", 1..3), ("notes", "doc", 1..8)] {
        for id in 1..=12 {
            let mut row = values(rng);
            (row["id"], row[parent]) = (json!(id), json!(rng.u8(parents.clone())));
            sql.push(insert(table, &row));
            sql.push(insert("shares", &json!({ "item": rng.u8(1..20), "member": rng.u8(1..4) })));
        }
    }
    sql.join(";\n") + ";"
}

/// The same random entries, as the configuration and as policies.
fn entries(table: &str, rng: &mut Rng) -> (String, String) {
    let mut toml = String::new();
    let mut policies = String::new();
    for number in 0..rng.usize(..5) {
        let role = ROLES.get(rng.usize(..6));
        let condition = CONDITIONS.get(rng.usize(..12));
        let actions = Vec::from_iter(
            ACTIONS
                .iter()
                .enumerate()
                .filter(|(at, _)| *at == number || rng.u8(..3) > 0)
                .map(|(_, action)| action),
        );
        toml += &format!(
            "[[entities.{table}.access]]\nfor = {}\n",
            json!(Vec::from_iter(actions.iter().map(|(name, _)| name)))
        );
        toml.extend(role.map(|role| format!("roles = ['{role}']\n")));
        toml.extend(condition.map(|condition| format!("where = '{condition}'\n")));
        let test = condition
            .unwrap_or(&"true")
            .replace("{caller.user}", "current_setting('app.user')::int")
            .replace("{caller.attributes.level}", "nullif(current_setting('app.level'), '')::int")
            .replace(
                "IN ({caller.attributes.teams})",
                "= ANY (nullif(current_setting('app.teams'), '')::text[])",
            );
        let has_role = role.map_or("true".into(), |role| format!("current_setting('app.role') = '{role}'"));
        for (name, command) in actions {
            let clause = if *name == "create" { "WITH CHECK" } else { "USING" };
            policies += &format!(
                "CREATE POLICY {name}{number} ON {table} FOR {command} {clause} ({has_role} AND ({test}));\n"
            );
        }
    }
    if toml.is_empty() {
        policies = format!("CREATE POLICY open ON {table} USING (true);\n");
    }
    (toml, policies)
}

fn step(rng: &mut Rng) -> (Person, Step) {
    let person = Person {
        tenant: rng.u8(1..3),
        user: rng.u8(1..4),
        role: ROLES[rng.usize(..3)],
        teams: (rng.u8(..4) > 0).then(|| TEAMS.into_iter().filter(|_| rng.bool()).collect()),
        level: Some(rng.u8(..5)).filter(|level| *level < 4),
    };
    let table = if rng.bool() { "docs" } else { "notes" };
    let id = rng.i64(1..14);
    let mut new = values(rng);
    let step = match rng.u8(..7) {
        0 => {
            new["id"] = json!(rng.u8(13..40));
            let mut stored = new.clone();
            match table {
                "docs" => stored["org"] = json!(person.tenant),
                _ => (new["doc"], stored["doc"]) = (json!(id), json!(id)),
            }
            Step::Write { tool: "data_create", arguments: create(table, new), sql: insert(table, &stored) }
        }
        1 | 2 => {
            let kept = ["owner", "team", "level"][rng.usize(..3)];
            new = json!({ kept: new[kept] });
            let (name, value) = as_sql(&new);
            let sql = format!("UPDATE {table} SET {name} = {value} WHERE id = {id}");
            Step::Write { tool: "data_update", arguments: update(table, id, new), sql }
        }
        3 => Step::Write {
            tool: "data_delete",
            arguments: delete(table, id),
            sql: format!("DELETE FROM {table} WHERE id = {id}"),
        },
        _ => Step::Read(table),
    };
    (person, step)
}

/// One line for each step: the ids that it read, or whether it wrote.
fn under_row_security(oracle: &Db, policies: &str, steps: &[(Person, Step)]) -> Vec<Value> {
    let role = oracle.name.as_ref().unwrap();
    let mut script = format!(
        "{ORACLE}{policies} CREATE ROLE {role}; GRANT ALL ON docs, notes, shares TO {role}; SET ROLE {role};\n"
    );
    for (Person { tenant, user, role, teams, level }, step) in steps {
        let teams = teams.as_ref().map(|teams| format!("{{{}}}", teams.join(","))).unwrap_or_default();
        let level = level.map(|level| level.to_string()).unwrap_or_default();
        script += &format!(
            "SET app.tenant = {tenant}; SET \"app.user\" = {user}; SET app.role = {role}; SET app.teams = '{teams}'; SET app.level = '{level}';"
        );
        script += &match step {
            Step::Read(table) => format!("SELECT to_json(ARRAY(SELECT id FROM {table} ORDER BY id));\n"),
            Step::Write { sql, .. } => format!("SELECT to_json(wrote($${sql}$$));\n"),
        };
    }
    script += &format!("RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}; DROP FUNCTION wrote;");
    oracle.psql(&script).lines().map(|line| line.parse().unwrap()).collect()
}

async fn through_ambit(app: &mut App, person: &Person, step: &Step) -> Value {
    app.as_tenant(&person.tenant.to_string()).as_user(&person.user.to_string(), person.role);
    app.with_attributes(json!({ "teams": person.teams, "level": person.level }));
    match step {
        Step::Read(table) => {
            let ids = app.column("id", json!({ "entity": table })).await;
            let in_sql = app.sql_rows(&format!("SELECT id FROM {table} ORDER BY id")).await;
            assert_eq!(ids, Value::from_iter(in_sql.as_array().unwrap().iter().map(|row| row[0].clone())));
            let counted = app.totals(json!({ "entity": table, "metrics": count() })).await;
            assert_eq!(counted[0]["n"], ids.as_array().unwrap().len());
            ids
        }
        Step::Write { tool, arguments, .. } => {
            let is_previewed = app.preview(tool, arguments.clone()).await.is_ok();
            let written = app.call(tool, arguments.clone()).await;
            // Only the write itself finds a key that is taken.
            let has_taken_key = written.as_ref().is_err_and(|error| error.message().contains("is taken"));
            assert!(is_previewed == written.is_ok() || has_taken_key, "{arguments}: {written:?}");
            written.inspect_err(|error| eprintln!("{arguments}: {}", error.message())).is_ok().into()
        }
    }
}

/// `AMBIT_ACCESS_WORLDS` sets how many sets of entries it tries, each with 60 steps on every engine.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and MariaDB, which scripts/test installs"]
async fn reads_and_writes_agree_with_row_level_security() {
    let worlds = std::env::var("AMBIT_ACCESS_WORLDS").map_or(8, |count| count.parse().unwrap());
    let oracle = Db::of(DatabaseKind::Postgres, "");
    let (mut reads_with_rows, mut writes, mut refusals) = (0, 0, 0);
    for seed in 0..worlds {
        let rng = &mut Rng::with_seed(seed);
        let tables = tables(rng);
        let [(of_docs, docs_policies), (of_notes, notes_policies)] =
            ["docs", "notes"].map(|table| entries(table, rng));
        let steps = Vec::from_iter((0..60).map(|_| step(rng)));
        oracle.psql(&format!("DROP TABLE IF EXISTS docs, notes, shares CASCADE; {tables}"));
        let expected = under_row_security(&oracle, &(docs_policies + &notes_policies), &steps);
        assert_eq!(expected.len(), steps.len());
        let columns = "'id', 'owner', 'team', 'level'";
        let entities = format!(
            "sql = true\n[entities.docs]\ntenant = 'org'\nfields = [{columns}]\nwritable = [{columns}]\nnot_references = ['owner']\n{of_docs}\
             [entities.notes]\ntenant = {{ via = 'doc' }}\nfields = [{columns}, 'doc']\nwritable = [{columns}, 'doc']\nnot_references = ['owner']\n\
             relations.doc = {{ to = 'docs', on = {{ doc = 'id' }} }}\n{of_notes}"
        );
        for kind in [DatabaseKind::Sqlite, DatabaseKind::Postgres, DatabaseKind::MARIADB] {
            let mut app = App::on(Db::of(kind, &tables), &entities).await.checked();
            for ((person, step), expected) in steps.iter().zip(&expected) {
                let found = through_ambit(&mut app, person, step).await;
                assert_eq!(found, *expected, "{kind:?}, seed {seed}: {person:?} {step:?}\n{entities}");
            }
        }
        reads_with_rows += expected.iter().filter(|outcome| outcome[0].is_number()).count();
        writes += expected.iter().filter(|outcome| **outcome == true).count();
        refusals += expected.iter().filter(|outcome| **outcome == false).count();
    }
    eprintln!("{reads_with_rows} reads with rows, {writes} writes and {refusals} refusals agree");
    assert!([reads_with_rows, writes, refusals].iter().all(|count| *count as u64 > 2 * worlds));
}
