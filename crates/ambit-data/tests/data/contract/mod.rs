mod fuzz;
mod limits;
mod migrations;
mod oddities;
mod reads;
mod writes;

use serde_json::{Value, json};

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

const TABLES: &str = "
    CREATE TABLE salons (id int PRIMARY KEY, plan text);
    CREATE TABLE people (
        id SERIAL PRIMARY KEY, tenant_id int NOT NULL, kind text, full_name text UNIQUE, nickname text, phone_number text, notes text
    );
    CREATE TABLE bookings (id SERIAL PRIMARY KEY, salon int NOT NULL, client_id int, status text, price numeric(10, 2), created_at timestamp);
    CREATE TABLE colours (id int PRIMARY KEY, name text, recipe text);
    INSERT INTO salons VALUES (1, 'free'), (2, 'pro');
    INSERT INTO people (tenant_id, kind, full_name, nickname, notes) VALUES
        (1, 'client', 'First client', 'Uno', 'private'), (1, 'staff', 'First stylist', NULL, NULL), (2, 'client', 'First elsewhere', NULL, NULL);
    INSERT INTO bookings (salon, client_id, status, price, created_at) VALUES
        (1, 1, 'done', 10.5, '2020-01-31 23:30:00'), (1, 1, 'open', 20, '2020-02-10 10:00:00'), (2, 3, 'open', 99, '2020-02-10 10:00:00');
    INSERT INTO colours VALUES (1, 'red', 'private');";

const FUNCTIONS: &str = "
    CREATE FUNCTION book(p_tenant_id int, p_actor_user_id text, p_payload jsonb) RETURNS jsonb LANGUAGE sql AS $$
        INSERT INTO bookings (salon, status, created_at)
        SELECT p_tenant_id, p_actor_user_id, now() FROM generate_series(1, (p_payload->>'times')::int);
        SELECT jsonb_build_object('ok', true) $$;
    CREATE FUNCTION echo(p_tenant_id int, p_actor_user_id text, p_payload jsonb) RETURNS jsonb LANGUAGE sql AS $$
        SELECT jsonb_build_array(p_tenant_id, p_actor_user_id, p_payload) $$;";

const WRITES: &str =
    "[[rules]]\neffect = 'allow'\nrisk = ['R1', 'R3', 'R4']\n[contract]\nallow_server_writes = true\n";

fn manifest() -> Value {
    serde_json::from_str(include_str!("salon.json")).unwrap()
}

fn db(kind: DatabaseKind) -> Db {
    match kind {
        DatabaseKind::Sqlite => Db::new(&TABLES.replace("SERIAL", "INTEGER").replace("timestamp", "text")),
        DatabaseKind::Postgres => Db::of(kind, &format!("{TABLES}{FUNCTIONS}")),
        DatabaseKind::MySql(_) => Db::of(kind, TABLES),
    }
}

async fn salon(kind: DatabaseKind, settings: &str) -> App {
    let mut app = App::described(db(kind), settings, manifest()).await.checked();
    app.with_scopes(&["clients:read", "clients:create", "clients:edit", "agenda:read"]);
    app
}

/// The contract's own tools, those of the client, and what is dropped.
fn parts(app: &App) -> [Vec<String>; 3] {
    let snapshot = app.engine.snapshot();
    let catalog = snapshot.catalog(app.caller());
    [
        catalog
            .tools
            .iter()
            .map(|tool| tool.name.to_owned())
            .filter(|name| !name.starts_with("data_"))
            .collect(),
        catalog.client_tools.to_vec(),
        catalog.dropped.into_iter().map(|dropped| dropped.name).collect(),
    ]
}

fn client(name: &str) -> Value {
    json!({ "entity": "person:client", "values": { "name": name } })
}
