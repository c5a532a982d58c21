//! What `data_describe` tells a model beyond the names of fields.

use serde_json::{Value, json};

use crate::{
    meaning::{BILLING, BILLING_ENTITIES},
    support::App,
};

const EXAMPLES: &str = r#"
    [[examples]]
    question = "Who are my customers?"
    sql = "SELECT name FROM customers"
    [[examples]]
    question = "What did the invoices cost us?"
    sql = "SELECT sum(cost) FROM invoices"
"#;

fn names(result: &Value) -> Vec<&str> {
    result["entities"].as_array().unwrap().iter().map(|entity| entity["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn one_call_gives_what_a_join_needs() {
    let app = App::new(BILLING, &format!("{BILLING_ENTITIES}{EXAMPLES}")).await;
    let described =
        app.call("data_describe", json!({ "entities": ["Customers", "invoices"] })).await.unwrap();
    let expected = json!({
        "entities": [
            { "name": "customers", "columns": "id integer, name text?", "referencedBy": ["invoices.customer_id = customers.id"], "key": ["id"] },
            {
                "name": "invoices",
                "description": "What was billed.",
                "columns": "id integer, customer_id integer?, status text? 'draft'|'paid'|'spam', channel text? 'web'|'phone', \
                    cents integer? in 1/100 of the row's currency, currency text?, fee decimal? in EUR, sent timestamp?",
                "joins": ["customer: invoices.customer_id = customers.id"],
                "key": ["id"],
                "title": "Invoice {id} ({status})",
                "measures": [
                    { "name": "revenue", "sql": "sum(cents) FILTER (WHERE status = 'paid') / 100.0", "description": "Paid, before refunds." },
                    { "name": "issued", "sql": "count(CASE WHEN status > 0 THEN 1 END)" },
                ],
                "writable": ["id", "status", "channel"],
            },
        ],
        "truncated": false,
        "examples": [{ "question": "Who are my customers?", "sql": "SELECT name FROM customers" }],
    });
    assert_eq!(described, expected);
}

#[tokio::test]
async fn a_description_names_nothing_that_the_caller_may_not_see() {
    let rules = "[[rules]]\neffect = 'allow'\nrisk = ['R1']\n[[rules]]\neffect = 'deny'\nroles = ['reader']\nresources = ['customers']";
    let mut app = App::new(BILLING, &format!("{BILLING_ENTITIES}{EXAMPLES}{rules}")).await;
    let requests = [
        json!({ "entity": "invoices" }),
        json!({ "entities": ["invoices"] }),
        json!({ "search": "invoice customers cost margin" }),
    ];
    for (role, is_shown) in [("reader", false), ("finance", true)] {
        for request in &requests {
            let text = app.as_role(role).call("data_describe", request.clone()).await.unwrap().to_string();
            assert!(
                ["customers", "cost", "margin"].iter().all(|name| text.contains(name) == is_shown),
                "{text}"
            );
        }
    }
    let found =
        app.as_role("reader").call("data_describe", json!({ "search": "cost margin" })).await.unwrap();
    assert_eq!(found, json!({ "entities": [], "truncated": false }));
}

#[tokio::test]
async fn words_find_entities_among_150() {
    let others = String::from_iter(
        (0..147).map(|n| format!("CREATE TABLE log_{n} (id INTEGER PRIMARY KEY, org INTEGER, note TEXT);")),
    );
    let tables = "CREATE TABLE SupportTicket (id INTEGER PRIMARY KEY, org INTEGER, firstResponseAt DATETIME);
        CREATE TABLE companies (id INTEGER PRIMARY KEY, org INTEGER);
        CREATE TABLE comments (id INTEGER PRIMARY KEY, org INTEGER, ticket_number INTEGER);";
    let app = App::inferred(&format!("BEGIN; {others} {tables} COMMIT"), Some("org")).await;
    let search = async |words: &str| app.call("data_describe", json!({ "search": words })).await.unwrap();
    assert_eq!(names(&search("How many tickets?").await), ["SupportTicket", "comments"]);
    assert_eq!(names(&search("median response time by company").await), ["companies", "SupportTicket"]);
    let many = search("notes").await;
    assert_eq!((names(&many).len(), many["alsoFound"].as_array().unwrap().len()), (8, 40));
}
