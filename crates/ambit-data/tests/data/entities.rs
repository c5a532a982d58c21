//! Entities, held against the live schema.

use serde_json::json;

use crate::support::{App, SHOP, delete, shop};

const INVOICE: &str = "[entities.Invoice]\ntenant = 'CustomerId'\nfields = ['City']";

async fn problems(contract: &str) -> Vec<String> {
    let app = App::unchecked(SHOP, contract).await;
    app.problems
        .iter()
        .map(|problem| format!("{} {}: {}", problem.severity, problem.at, problem.message))
        .collect()
}

#[tokio::test]
async fn each_mistake_is_reported_at_its_key() {
    let line = |rest| format!("{INVOICE}\n[entities.Line]\nfields = ['Price']\n{rest}");
    let cases = [
        (
            "[entities.Invoices]\nshared = true\nfields = ['City']".into(),
            "error entities.Invoices.table: the database has no table `Invoices`. Did you mean `Invoice`?",
        ),
        (format!("grants = ['Invoise']\n{INVOICE}"), "error database.grants[0]: there is no entity"),
        (line(""), "error entities.Line: say who owns the rows"),
        (line("shared = true\ntenant = 'InvoiceId'"), "error entities.Line.shared:"),
        (
            line("tenant = 'Invoice'"),
            "error entities.Line.tenant: table `Line` has no column `Invoice`. Did you mean `InvoiceId`",
        ),
        (
            line("tenant = 'Quantity'"),
            "warning entities.Line.tenant: no index of `Line` starts with `Quantity`",
        ),
        (line("tenant = { via = 'Invoice' }"), "error entities.Line.tenant: `via` names a relation"),
        (
            line("tenant = { via = 'Me' }\nrelations.Me = { to = 'Line', on = { LineId = 'LineId' } }"),
            "error entities.Line.tenant: this chain of `via` is a circle",
        ),
        (
            line("shared = true\nrelations.R = { to = 'Invoice', on = { Price = 'City' } }"),
            "error entities.Line.relations.R.on: a relation leads to one row",
        ),
        (line("shared = true\nsearch = ['Price']"), "error entities.Line.search[0]: only text is searched"),
        (
            line("shared = true\nroles.Prise = ['x']"),
            "error entities.Line.roles.Prise: table `Line` has no column",
        ),
        (
            line("shared = true\nfilter.Quantity = 'many'"),
            "error entities.Line.filter.Quantity: write a whole number",
        ),
        (line("shared = true\nkey = ['Price']"), "error entities.Line.key: no primary key or unique index"),
    ];
    for (contract, expected) in cases {
        let found = problems(&contract).await;
        assert!(found.len() == 1 && found[0].starts_with(expected), "{expected}: {found:?}");
    }
}

#[tokio::test]
async fn a_computed_field_reads_one_row_and_nothing_else() {
    let refused = [
        "(SELECT sum(Price) FROM Line)",
        "(SELECT max(City) FROM Invoice)",
        "InvoiceId IN Payroll",
        "count(*)",
        "lag(City) OVER ()",
        "?",
        "1) /*",
        "1) FROM Invoice; SELECT (1",
        "1) FROM Payroll UNION SELECT (1",
        "Cty",
        "",
    ];
    for sql in refused {
        let found = problems(&format!("{INVOICE}\ncomputed.X = {{ sql = '{sql}', type = 'text' }}")).await;
        assert!(
            found.len() == 1 && found[0].starts_with("error entities.Invoice.computed.X.sql"),
            "{sql}: {found:?}"
        );
    }
}

#[tokio::test]
async fn an_owner_whose_key_repeats_across_tenants_is_refused() {
    let sql = "CREATE TABLE p (org INTEGER, id INTEGER, PRIMARY KEY (org, id)); CREATE TABLE c (p INTEGER)";
    let contract = "[entities.p]\ntenant = 'org'\nfields = ['id']
        [entities.c]\ntenant = { via = 'p' }\nfields = ['p']\nrelations.p = { to = 'p', on = { p = 'id' } }";
    assert!(App::unchecked(sql, contract).await.problems[0].message.contains("different tenants"));
}

#[tokio::test]
async fn everything_that_is_left_out_has_a_reason() {
    let app = shop().await;
    let names: Vec<_> = app
        .dropped
        .iter()
        .filter(|dropped| !dropped.reason.is_empty())
        .map(|dropped| &dropped.name)
        .collect();
    assert_eq!(names, ["Invoice.Deleted", "Line.InvoiceId", "Line.ProductId", "Payroll"]);
}

#[tokio::test]
async fn a_generated_column_is_as_restricted_as_the_columns_beside_it() {
    let contract =
        "[entities.t]\nshared = true\nfields = ['name', 'salary', 'annual']\nroles.salary = ['hr']";
    let sql = "CREATE TABLE t (name TEXT, salary INTEGER, annual INTEGER AS (salary * 12)); INSERT INTO t VALUES ('a', 1)";
    let all = || json!({ "entity": "t" });
    assert_eq!(App::new(sql, contract).await.rows(all()).await, json!([{ "name": "a" }]));
    let own_roles = App::new(sql, &format!("{contract}\nroles.annual = ['reader']")).await;
    assert_eq!(own_roles.rows(all()).await, json!([{ "name": "a", "annual": 12 }]));
}

#[tokio::test]
async fn a_placeholder_is_never_compared_as_text() {
    for line in [
        "filter.City = '{caller.user}'",
        "computed.Mine = { sql = \"City = '{caller.user}'\", type = 'boolean' }",
    ] {
        let found = problems(&format!("{INVOICE}\n{line}")).await;
        assert!(found[0].starts_with("error") && found[0].contains("would not be filled in"), "{found:?}");
    }
}

#[tokio::test]
async fn an_entity_can_rename_and_describe_its_fields_and_require_scopes() {
    let sql =
        "CREATE TABLE t (id INTEGER PRIMARY KEY, c1 TEXT, c2 TEXT); INSERT INTO t VALUES (1, 'Faro', NULL)";
    let entity = "grants = ['t']\n[entities.places]\ntable = 't'\nshared = true\nfields = ['id', 'c1', 'c2']\nwritable = ['c1']\n";
    let rest = "rename.c1 = 'city'\ndescriptions.c1 = 'Where.'\nscopes.delete = ['purge']";
    let mut app = App::new(sql, &format!("{entity}{rest}")).await;
    let described = app.call("data_describe", json!({ "entity": "places" })).await.unwrap();
    assert_eq!(
        described["entities"][0]["fields"][1],
        json!({ "name": "city", "type": "text", "nullable": true, "description": "Where." })
    );
    assert_eq!(app.refusal("data_delete", delete("places", 1)).await, "scope_missing");
    assert_eq!(
        app.with_scopes(&["purge"]).call("data_delete", delete("places", 1)).await.unwrap()["row"]["city"],
        "Faro"
    );
    let clash = App::unchecked(sql, &format!("{entity}rename.c1 = 'c2'")).await;
    assert!(clash.problems[0].message.contains("another field is named `c2`"));
}
