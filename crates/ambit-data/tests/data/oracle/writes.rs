//! Random writes and undos, on tables whose foreign keys cross between tenants in every way.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::world::{Ownership, Table, World};
use crate::{
    direct::Direct,
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

const WORLDS: u64 = 40;
const WRITES: usize = 60;

fn key_of(table: &Table, prefix: &str) -> String {
    if table.composite { format!("{prefix}part, {prefix}id") } else { format!("{prefix}id") }
}

fn constraints(world: &World, table: &Table, random: &mut Rng) -> Vec<String> {
    let keys = table.relations.iter().enumerate().filter_map(|(r, to)| {
        let action = random.choice(["CASCADE", "CASCADE", "SET NULL", "NO ACTION", "none"]).unwrap();
        let key = key_of(&world.tables[*to], &format!("r{r}_"));
        let target = key_of(&world.tables[*to], "");
        (action != "none")
            .then(|| format!("FOREIGN KEY ({key}) REFERENCES t{to} ({target}) ON DELETE {action}"))
    });
    keys.chain((world.kind == DatabaseKind::Sqlite).then(|| "UNIQUE (id, part) ON CONFLICT REPLACE".into()))
        .collect()
}

fn columns(table: &Table) -> Vec<String> {
    let references = (0..table.relations.len()).flat_map(|r| [format!("r{r}_part"), format!("r{r}_id")]);
    ["part", "id", "n"].map(String::from).into_iter().chain(references).collect()
}

fn contract(world: &World) -> String {
    let entities = world.contract();
    let entities = entities
        .split("fields = ['part', 'id', 'n', 'price', 'name', 'at']")
        .zip([None].into_iter().chain(world.tables.iter().map(Some)));
    let listed = |table: &Table| {
        let writable = if table.ownership == Ownership::Shared { Vec::new() } else { columns(table) };
        format!("fields = {:?}\nwritable = {writable:?}", columns(table))
    };
    entities.map(|(rest, table)| table.map(listed).unwrap_or_default() + rest).collect()
}

/// The tenant of a row `r{depth}`, in SQL of the test's own. It is null for a row that is shared or has no owner.
fn owner(world: &World, number: usize, depth: usize) -> String {
    let table = &world.tables[number];
    match (table.ownership, table.relations[0], depth + 1) {
        (Ownership::Column, ..) => format!("concat(r{depth}.org)"),
        (Ownership::Shared, ..) => "NULL".into(),
        (Ownership::Via, to, next) => {
            let [key, reference] = [format!("r{next}."), format!("r{depth}.r0_")]
                .map(|prefix| key_of(&world.tables[to], &prefix));
            format!("(SELECT {} FROM t{to} AS r{next} WHERE ({key}) = ({reference}))", owner(world, to, next))
        }
    }
}

/// Every row, with its owner.
async fn rows(direct: &Direct, world: &World) -> BTreeMap<String, Option<String>> {
    let array = if world.kind == DatabaseKind::Postgres { "json_build_array" } else { "json_array" };
    let selects = world.tables.iter().enumerate().map(|(number, table)| {
        let row = format!("{array}({number}, org, deleted, {})", columns(table).join(", "));
        format!("SELECT concat({row}), {} FROM t{number} AS r0", owner(world, number, 0))
    });
    let rows = direct.rows(&Vec::from_iter(selects).join(" UNION ALL ")).await.unwrap();
    rows.into_iter().map(|mut row| (row[0].take().unwrap(), row[1].take())).collect()
}

fn write(world: &World, random: &mut Rng) -> (&'static str, Value) {
    let number = random.usize(..world.tables.len());
    let (table, tool) = (
        &world.tables[number],
        random.choice(["data_create", "data_update", "data_update", "data_delete"]).unwrap(),
    );
    let (mut key, mut values) = (Map::new(), Map::new());
    for name in columns(table) {
        let value = json!(if name.ends_with("part") { random.u8(..3) } else { random.u8(..10) });
        match (tool, name == "id" || (name == "part" && table.composite)) {
            ("data_create", true) => values.insert(name, json!(random.u8(..30))),
            (_, true) => key.insert(name, value),
            _ if random.u8(..3) < if tool == "data_create" { 2 } else { 1 } => values.insert(name, value),
            _ => None,
        };
    }
    let mut arguments = json!({ "entity": format!("t{number}"), "key": key, "values": values });
    arguments
        .as_object_mut()
        .unwrap()
        .retain(|name, _| ![("data_create", "key"), ("data_delete", "values")].contains(&(tool, name)));
    (tool, arguments)
}

on_every_engine!(
    no_sequence_of_writes_changes_a_row_that_is_not_the_tenants,
    a_change_set_does_what_its_single_writes_would,
);

/// A change that passes a dry run by itself, and the single writes that it amounts to.
async fn change(app: &App, world: &World, random: &mut Rng) -> (Value, Vec<(&'static str, Value)>) {
    for _ in 0..50 {
        let (tool, arguments) = write(world, random);
        let mut change = arguments.clone();
        change["op"] = tool.trim_start_matches("data_").into();
        let mut singles = vec![(tool, arguments.clone())];
        if let Some(key) = arguments["key"].as_object().filter(|_| random.bool()) {
            let conditions = json!([{ "field": "id", "op": "in", "value": [key["id"], random.u8(..10), random.u8(..10)] }]);
            let query = json!({ "entity": change["entity"], "fields": Vec::from_iter(key.keys()), "where": conditions });
            let of_key = |key: &Value| {
                let mut arguments = arguments.clone();
                arguments["key"] = key.clone();
                (tool, arguments)
            };
            singles = app.rows(query).await.as_array().unwrap().iter().map(of_key).collect();
            (change["key"], change["where"]) = (json!({}), conditions);
        }
        if app.preview("data_change", json!({ "changes": [change] })).await.is_ok() {
            return (change, singles);
        }
    }
    (json!({ "op": "delete", "entity": "none" }), Vec::new())
}

/// The rows of one `where` are deleted at once, so a single delete may find its row gone, or must wait for another.
async fn make_in_any_order(app: &App, mut writes: Vec<(&str, Value)>) {
    for _ in 0..writes.len() {
        let mut refused = Vec::new();
        for (tool, arguments) in writes {
            refused.extend(app.call(tool, arguments.clone()).await.is_err().then_some((tool, arguments)));
        }
        writes = refused;
    }
}

async fn a_change_set_does_what_its_single_writes_would(kind: DatabaseKind) {
    let mut outcomes = BTreeMap::<String, usize>::new();
    let mut app = App::on(Db::of(kind, ""), "").await;
    let mut twin = App::on(Db::of(kind, ""), "").await;
    let (own, twins) = (Direct::to(&app.db).await, Direct::to(&twin.db).await);
    for seed in 0..WORLDS / 2 {
        let mut random = Rng::with_seed(seed);
        let world = World::new(kind, &mut random);
        let sql = world.sql_with(&mut random, |table, random| constraints(&world, table, random));
        app = app.replaced(&sql, &format!("change_sets = true\n{}", contract(&world))).await.checked();
        twin = twin.replaced(&sql, &contract(&world)).await.checked();
        for _ in 0..12 {
            let tenant = random.choice(world.tenants).unwrap();
            app.as_tenant(tenant);
            twin.as_tenant(tenant);
            let mut changes = Vec::new();
            for _ in 0..random.u8(1..5) {
                changes.push(change(&app, &world, &mut random).await);
            }
            let (changes, singles): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
            let at = format!("seed {seed}, tenant {tenant}: {}", json!(changes));
            let outcome = match app.propose("data_change", json!({ "changes": changes })).await {
                Ok(reply) => {
                    let run = reply.run_id.clone();
                    app.confirm(reply).await.map(|_| run)
                }
                Err(error) => Err(error),
            };
            let can_be_undone =
                changes.iter().zip(&singles).all(|(it, rows)| it["op"] != "delete" || rows.is_empty());
            // The world has references to other tenants' rows, which no undo restores.
            let is_undone = async |run| match app.undo(run).await {
                Err(error) if error.reason().as_str() == "unknown_row" => false,
                undo => undo.map(|_| true).unwrap_or_else(|error| panic!("{error:?}, {at}")),
            };
            let outcome = match &outcome {
                Ok(run) if can_be_undone && random.bool() && is_undone(run).await => "undone".into(),
                Ok(_) => {
                    for writes in singles {
                        make_in_any_order(&twin, writes).await;
                    }
                    "written".into()
                }
                Err(error) => error.reason().as_str().to_owned(),
            };
            let expected = rows(&twins, &world).await;
            assert_eq!(rows(&own, &world).await, expected, "{outcome}, {at}");
            *outcomes.entry(outcome).or_default() += 1;
        }
    }
    assert!(outcomes["written"] >= 50 && outcomes["undone"] >= 20, "{outcomes:?}");
    assert!(
        !outcomes.contains_key("database_error") && !outcomes.contains_key("internal_error"),
        "{outcomes:?}"
    );
}

async fn no_sequence_of_writes_changes_a_row_that_is_not_the_tenants(kind: DatabaseKind) {
    let mut outcomes = BTreeMap::<String, usize>::new();
    let mut app = App::on(Db::of(kind, ""), "").await;
    let direct = Direct::to(&app.db).await;
    for seed in 0..WORLDS {
        let mut random = Rng::with_seed(seed);
        let world = World::new(kind, &mut random);
        let sql = world.sql_with(&mut random, |table, random| constraints(&world, table, random));
        app = app.replaced(&sql, &contract(&world)).await.checked();
        let mut done = Vec::new();
        let mut before = rows(&direct, &world).await;
        for _ in 0..WRITES {
            let (tenant, (tool, arguments)) =
                (random.choice(world.tenants).unwrap(), write(&world, &mut random));
            let undone = (!done.is_empty() && random.u8(..6) == 0)
                .then(|| done.swap_remove(random.usize(..done.len())));
            let (tenant, tool, outcome) = match undone {
                Some((tenant, run)) => (tenant, "undo", app.as_tenant(tenant).undo(&run).await.map(drop)),
                None => match app.as_tenant(tenant).propose(tool, arguments.clone()).await {
                    Ok(reply) => {
                        done.push((tenant, reply.run_id.clone()));
                        (tenant, tool, app.confirm(reply).await.map(drop))
                    }
                    Err(error) => (tenant, tool, Err(error)),
                },
            };
            let (after, at) =
                (rows(&direct, &world).await, format!("seed {seed}, tenant {tenant}: {tool} {arguments}"));
            let is_own = |owner: &Option<String>| owner.as_deref() == Some(tenant);
            for (row, owner) in before.iter().filter(|(_, owner)| !is_own(owner)) {
                assert_eq!(after.get(row), Some(owner), "{row} was changed, {at}");
            }
            let gained: BTreeSet<_> = after
                .iter()
                .filter(|(row, owner)| owner.is_some() && !is_own(owner) && before.get(*row) != Some(owner))
                .collect();
            assert!(gained.is_empty(), "another tenant gained {gained:?}, {at}");
            assert!(outcome.is_ok() || after == before, "a refusal changed something, {at}");
            *outcomes
                .entry(outcome.map_or_else(|error| error.reason().as_str().into(), |()| tool.into()))
                .or_default() += 1;
            before = after;
        }
    }
    for outcome in [
        "data_create",
        "data_update",
        "data_delete",
        "undo",
        "unknown_row",
        "cascade_refused",
        "constraint_failed",
    ] {
        assert!(outcomes.get(outcome) >= Some(&10), "too few of {outcome}: {outcomes:?}");
    }
    assert!(
        !outcomes.contains_key("database_error") && !outcomes.contains_key("internal_error"),
        "{outcomes:?}"
    );
}
