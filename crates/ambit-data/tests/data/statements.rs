//! The SQL that a plan becomes.

use regex::Regex;
use serde_json::json;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

on_every_engine!(parameters_are_in_the_order_of_their_placeholders);

/// An engine whose placeholders have no numbers would otherwise bind a filter's value where the tenant belongs.
async fn parameters_are_in_the_order_of_their_placeholders(kind: DatabaseKind) {
    let sql = "CREATE TABLE p (id integer PRIMARY KEY, org text, state text);
        CREATE TABLE c (id integer PRIMARY KEY, p integer, note text)";
    let contract = "[entities.p]\ntenant = 'org'\nfields = ['id']\nfilter.state = 'open'
        [entities.c]\ntenant = { via = 'p' }\nfields = ['id', 'note']\nrelations.p = { to = 'p', on = { p = 'id' } }";
    let mut app = App::on(Db::of(kind, sql), contract).await.checked();
    app.as_tenant("acme");
    let condition = json!({ "field": "note", "op": "eq", "value": "asked" });
    let query = json!({ "entity": "c", "fields": ["p.id"], "where": [condition], "limit": 5 });
    let plan = app.engine.calls().explain(app.caller(), "data_query", query).await.unwrap().plan.unwrap();
    let statement = &plan["statements"][0];

    if kind.is_mysql() {
        // Text is tested twice: for the index, and then exactly.
        let owner = ["acme", "acme", "open", "open"];
        assert_eq!(
            statement["parameters"].as_array().unwrap()[..10],
            [&owner[..], &owner, &["asked"; 2]].concat()
        );
        return;
    }
    let placeholder = Regex::new(r"[$?](\d+)").unwrap();
    let numbers = placeholder.captures_iter(statement["sql"].as_str().unwrap());
    assert_eq!(Vec::from_iter(numbers.map(|found| found[1].parse::<u8>().unwrap())), Vec::from_iter(1..=8));
    assert_eq!(statement["parameters"], json!(["acme", "acme", "open", "acme", "acme", "open", "asked", 6]));
}
