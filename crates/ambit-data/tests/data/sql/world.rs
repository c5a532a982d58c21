//! Two databases. One has the caller's rows and columns alone. The other also has hidden rows with the same keys, and
//! with values on which expressions fail.

use fastrand::Rng;
use serde_json::Value;

use crate::{
    direct::Direct,
    engines::{DatabaseKind, Db},
    support::App,
};

/// Every hidden text has this in it.
pub(super) const HIDDEN: &str = "HIDDEN";

const ALONE: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, name text, score int, code text, joined date, tier text);
    CREATE TABLE orders (id int PRIMARY KEY, customer_id int, qty int, total numeric, doc text, big bigint, each_one int);
    CREATE TABLE carts (id int PRIMARY KEY, customer_id int, name text);
    CREATE TABLE lines (id int PRIMARY KEY, cart_id int, product_id int, qty int, code text, doc text, big bigint);
    CREATE TABLE products (id int PRIMARY KEY, name text, total numeric);";

const MIXED: &str = "
    CREATE TABLE customers (
        id int NOT NULL, name text, score int, code text, joined date, tier int, org int NOT NULL, gone int, pay int,
        PRIMARY KEY (org, id)
    );
    CREATE TABLE orders (
        id int NOT NULL, customer_id int, qty int, total numeric, doc text, big bigint, org int NOT NULL, PRIMARY KEY (org, id)
    );
    CREATE TABLE carts (id int PRIMARY KEY NOT NULL, customer_id int, name text, org int NOT NULL);
    CREATE TABLE lines (id int PRIMARY KEY NOT NULL, cart_id int, product_id int, qty int, code text, doc text, big bigint);
    CREATE TABLE products (id int PRIMARY KEY NOT NULL, name text, total numeric, unlisted text);
    CREATE INDEX orders_by_customer ON orders (customer_id);
    CREATE INDEX lines_by_qty ON lines (qty, code);";

pub(super) const ENTITIES: &str = "
    sql = true
    [entities.customers]
    tenant = 'org'
    fields = ['id', 'name', 'score', 'code', 'joined', 'tier', 'pay']
    roles.pay = ['hr']
    filter.gone = { not_in = [1, 2] }
    labels.tier = { 0 = 'free', 1 = 'paid' }
    [entities.orders]
    tenant = 'org'
    fields = ['id', 'customer_id', 'qty', 'total', 'doc', 'big']
    computed.each_one = { sql = '60 / qty', type = 'integer' }
    [entities.carts]
    tenant = 'org'
    fields = ['id', 'customer_id', 'name']
    [entities.lines]
    tenant = { via = 'cart' }
    fields = ['id', 'cart_id', 'product_id', 'qty', 'code', 'doc', 'big']
    relations.cart = { to = 'carts', on = { cart_id = 'id' } }
    [entities.products]
    shared = true
    fields = ['id', 'name', 'total']
";

/// Rows in a form that does not depend on who read them, sorted. `Err` has the reason why the query failed.
pub(super) type Outcome = Result<Vec<Vec<String>>, String>;

pub(super) struct World {
    pub(super) app: App,
    alone: Direct,
    _database: Db,
}

impl World {
    pub(super) async fn new(kind: DatabaseKind, entities: &str, rng: &mut Rng) -> Self {
        let (alone, mixed) = rows(kind, rng);
        let (alone, entities) = match kind {
            // There, `/` never gives an integer.
            DatabaseKind::MySql(_) => (alone.replace(" / ", " DIV "), entities.replace(" / ", " DIV ")),
            _ => (alone, entities.into()),
        };
        let app = App::on(Db::of(kind, &format!("{MIXED}{mixed} ANALYZE;")), &entities).await.checked();
        let database = Db::of(kind, &format!("{ALONE}{alone} ANALYZE;"));
        Self { app, alone: Direct::to(&database).await, _database: database }
    }

    /// The world that tests share if they need no particular rows.
    pub(super) async fn usual(kind: DatabaseKind) -> Self {
        Self::new(kind, ENTITIES, &mut Rng::with_seed(1)).await
    }

    pub(super) async fn directly(&self, sql: &str) -> Outcome {
        let cells = |row: Vec<Option<String>>| {
            row.iter().map(|cell| plain(cell.as_deref().unwrap_or("null"))).collect()
        };
        Ok(sorted(self.alone.rows(sql).await?.into_iter().map(cells).collect()))
    }
}

pub(super) fn rows_of(result: &Value) -> Vec<Vec<String>> {
    let cell = |value: &Value| plain(&value.as_str().map_or_else(|| value.to_string(), Into::into));
    sorted(
        result["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row.as_array().unwrap().iter().map(cell).collect())
            .collect(),
    )
}

fn sorted(mut rows: Vec<Vec<String>>) -> Vec<Vec<String>> {
    rows.sort();
    rows
}

/// Of two equal numbers such as 1 and 1.0, a database may return either. A sum's last digits depend on its order.
fn plain(text: &str) -> String {
    match (text, text.parse::<f64>()) {
        ("t", _) => "true".into(),
        ("f", _) => "false".into(),
        (_, Ok(number)) => format!("{:.9e}", (number * 1e9).round() / 1e9 + 0.0),
        _ => text.into(),
    }
}

/// The inserts for each database. No visible value makes the generator's risky expressions fail, and most hidden ones do.
fn rows(kind: DatabaseKind, rng: &mut Rng) -> (String, String) {
    let mut alone = String::new();
    let mut mixed = Vec::new();
    let pick = |rng: &mut Rng, choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let small = ["1", "2", "3", "4", "5", "NULL"];
    // Of two texts that its collation takes for equal, MySQL may return either.
    let capitalized = if kind.is_mysql() { "'Cy'" } else { "'Ann'" };
    let names = ["'ann'", capitalized, "'bob'", "'b%b'", "'o''neil'", "''", "NULL"];
    let totals = ["0.5", "2", "2.25", "-3", "0", "10.75", "NULL"];
    let codes = ["'1'", "'2'", "'30'", "NULL"];
    let docs = ["'{\"k\": 1}'", "'{\"k\": 2}'", "'{}'", "NULL"];
    let bad = format!("'{HIDDEN}'");
    let least = i64::MIN;
    for id in 1..=6 {
        let mut add = |table: &str, own: String, rest_alone: &str, rest_mixed: &str| {
            alone += &format!("INSERT INTO {table} VALUES ({id}, {own}{rest_alone});");
            mixed.push(format!("INSERT INTO {table} VALUES ({id}, {own}{rest_mixed});"));
        };
        let (tier, label) =
            [("0", "'free'"), ("1", "'paid'"), ("7", "'7'"), ("NULL", "NULL")][rng.usize(..4)];
        let joined = pick(rng, &["'2024-01-31'", "'2024-02-29'", "'2025-06-01'", "NULL"]);
        let customer =
            format!("{}, {}, {}, {joined}", pick(rng, &names), pick(rng, &small), pick(rng, &codes));
        add(
            "customers",
            customer,
            &format!(", {label}"),
            &format!(", {tier}, 1, {}, 777", pick(rng, &["0", "NULL"])),
        );
        let qty = pick(rng, &small);
        let order = format!(
            "{}, {qty}, {}, {}, {}",
            pick(rng, &small),
            pick(rng, &totals),
            pick(rng, &docs),
            pick(rng, &small)
        );
        add("orders", order, &format!(", 60 / {qty}"), ", 1");
        add("carts", format!("{}, {}", pick(rng, &small), pick(rng, &names)), "", ", 1");
        let line = format!(
            "{}, {}, {}, {}, {}, {}",
            rng.u8(1..=5),
            pick(rng, &small),
            pick(rng, &small),
            pick(rng, &codes),
            pick(rng, &docs),
            pick(rng, &small)
        );
        add("lines", line, "", "");
        add("products", format!("{}, {}", pick(rng, &names), pick(rng, &totals)), "", &format!(", {bad}"));

        let other = id + 6;
        mixed.extend([
            format!("INSERT INTO customers VALUES ({id}, {bad}, 0, {bad}, '2024-01-31', 1, 2, 0, 777);"),
            format!(
                "INSERT INTO customers VALUES ({other}, {bad}, 0, {bad}, '2024-01-31', 1, 1, {}, 777);",
                1 + id % 2
            ),
            format!("INSERT INTO orders VALUES ({id}, {id}, 0, 2, {bad}, {least}, 2);"),
            format!("INSERT INTO carts VALUES ({other}, {id}, {bad}, 2);"),
            format!("INSERT INTO lines VALUES ({other}, {other}, {id}, 0, {bad}, {bad}, {least});"),
            format!(
                "INSERT INTO lines VALUES ({other} + 6, {}, {id}, {id}, {bad}, {bad}, {least});",
                pick(rng, &["NULL", "99", "8"])
            ),
        ]);
    }
    rng.shuffle(&mut mixed);
    (alone, mixed.concat())
}
