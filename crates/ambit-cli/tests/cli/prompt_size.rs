//! How much a model has to read.

use serde_json::{Value, json};

use crate::support::{Mock, Project, READER, Request, reply};

const TABLES: &str = "accounts addresses audit_events campaigns comments contacts coupons credit_notes customers \
    invoice_items payments plans prices refunds shipments subscriptions tags tax_rates tickets usage_records";
const COLUMNS: &str = "name TEXT, description TEXT, status TEXT, amount_cents INTEGER, currency TEXT, external_number TEXT, \
    starts_at DATETIME, created_at DATETIME, updated_at DATETIME";

/// Calls `data_query` once, and then answers.
fn model(_: &Request, earlier: usize) -> Vec<u8> {
    let call = json!({ "index": 0, "id": "c", "function": { "name": "data_query", "arguments": r#"{"entity":"customers"}"# } });
    let choice = match earlier {
        0 => json!({ "delta": { "tool_calls": [call] }, "finish_reason": "tool_calls" }),
        _ => json!({ "delta": { "content": "Done." }, "finish_reason": "stop" }),
    };
    reply(200, "content-type: text/event-stream\r\n", format!("data: {}\n\n", json!({ "choices": [choice] })))
}

/// The bodies of the run's two requests to its model.
fn requests(tables: &[String], config: &str) -> Vec<String> {
    let project = Project::bare();
    let create = |table| {
        format!(
            "CREATE TABLE {table} (id INTEGER PRIMARY KEY, org INTEGER, customer_id INTEGER REFERENCES customers, {COLUMNS});"
        )
    };
    let rows = "INSERT INTO customers (id, org, name, amount_cents) WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20) SELECT i, 1, 'Row', 9007199254740993 FROM n;";
    project.sql("many.db", &format!("BEGIN; {} {rows} COMMIT", String::from_iter(tables.iter().map(create))));
    project.run("init sqlite:many.db --tenant org").done();
    let mock = Mock::start(model);
    project.append(&format!(
        "{config}\n[models.main]\nprovider = 'openai'\nmodel = 'm'\nbase_url = '{}/v1'\n\
         [agents.assistant]\nmodel = 'main'\ninstructions = 'Help.'\ntools = ['data_*']",
        mock.url
    ));
    project.run(&format!("run assistant Hello {READER}")).done();
    mock.take().into_iter().map(|request| request.body).collect()
}

fn twenty_tables() -> Vec<String> {
    TABLES.split_whitespace().map(Into::into).collect()
}

#[test]
fn the_first_request_has_the_schema_and_is_small() {
    let first =
        requests(&twenty_tables(), "[[rules]]\neffect = 'deny'\nresources = ['audit_events']").remove(0);
    assert!(
        first.contains("tickets(id,org,customer_id>customers,name,") && !first.contains("audit_events"),
        "{first}"
    );
    // Such JSON has about 4 bytes to a token.
    assert!(first.len() < 10_500, "{}", first.len());
}

#[test]
fn a_large_schema_is_listed_by_name() {
    let mut tables = twenty_tables();
    tables.extend((0..130).map(|number| format!("table_{number}")));
    let first = requests(&tables, "").remove(0);
    assert!(first.contains("table_128, table_129") && first.len() < 10_500, "{first}");
}

#[test]
fn rows_reach_the_model_with_each_name_once() {
    let second: Value = requests(&twenty_tables(), "").remove(1).parse().unwrap();
    let result: Value =
        second["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().parse().unwrap();
    assert_eq!(result["columns"].as_array().unwrap()[..4], ["id", "org", "customer_id", "name"]);
    assert_eq!(
        result["rows"][19],
        json!([20, 1, null, "Row", null, null, "9007199254740993", null, null, null, null, null])
    );
    assert_eq!(result["truncated"], false);
}
