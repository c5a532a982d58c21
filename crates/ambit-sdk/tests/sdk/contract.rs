use std::sync::Arc;

use ambit::{
    Ambit, Error, Identity, TimeZone,
    contract::{Catalog, Comparison, Condition, Executor, Read, Total, Transport, async_trait},
};
use parking_lot::Mutex;
use rusqlite::{Connection, params_from_iter, types::Value as Stored};
use serde_json::{Value, json};

use crate::support::allow_all;

const TABLES: &str = "
    CREATE TABLE orders (id INTEGER PRIMARY KEY, tenant_id TEXT, state TEXT, net INTEGER, placed_at TEXT, margin INTEGER, live INTEGER);
    INSERT INTO orders VALUES (1, 'acme', 'open', 5, '2026-01-31T23:30:00Z', 1, 1), (2, 'acme', 'paid', 7, '2026-02-02T10:00:00Z', 1, 1),
        (3, 'other', 'open', 100, '2026-02-02T10:00:00Z', 1, 1), (4, 'acme', 'open', 1000, NULL, 1, 0), (5, 'acme', NULL, 7, NULL, 1, 1);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, tenant_id TEXT, body TEXT);
    CREATE TABLE payroll (id INTEGER PRIMARY KEY, tenant_id TEXT, salary INTEGER);";

fn contract() -> Value {
    let read = |name, properties| {
        let execution = json!({ "plane": "server", "kind": "entity_read", "entity": "*" });
        json!({ "name": name, "mode": "read", "execution": execution, "parameters": { "properties": properties } })
    };
    let fields = json!([{ "key": "state", "searchable": true }, { "key": "total" }, { "key": "placedAt", "type": "datetime" }]);
    json!({ "agent": {
        "persona": { "systemPrompt": "Be brief." },
        "entities": [
            { "key": "order", "fields": fields, "data": { "table": "orders", "columnMap": { "net": "total" }, "filters": { "live": 1 } } },
            { "key": "note", "permission": { "feature": "notes", "action": "read" }, "fields": [{ "key": "body" }], "data": { "table": "notes" } },
        ],
        "tools": [
            read("searchRecords", json!({ "entity": {} })),
            read("queryData", json!({ "entity": {}, "metric": {} })),
            { "name": "createRecord", "mode": "persist", "execution": { "plane": "server", "kind": "entity_read", "entity": "*" } },
        ],
    } })
}

/// What a host would write: its own SQL, for the one tenant that it was made with.
struct Own {
    tenant: &'static str,
    seen: Arc<Mutex<Vec<Read>>>,
}

fn test(condition: &Condition, values: &mut Vec<String>) -> String {
    let mut bind = |text: String| {
        values.push(text);
        format!("?{}", values.len())
    };
    let join = |parts: &[Condition], word, values: &mut Vec<String>| {
        Vec::from_iter(parts.iter().map(|part| test(part, values))).join(word)
    };
    match condition {
        Condition::All(parts) => format!("({})", join(parts, " AND ", values)),
        Condition::Any(parts) => format!("({})", join(parts, " OR ", values)),
        Condition::IsNull(column) => format!("{column} IS NULL"),
        Condition::Contains(column, text) => format!("instr(lower({column}), lower({}))", bind(text.clone())),
        Condition::Compare(column, how, value) => {
            let symbol = match how {
                Comparison::Equal => "=",
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                _ => ">=",
            };
            format!("{column} {symbol} {}", bind(value.as_str().map_or(value.to_string(), Into::into)))
        }
        other => panic!("{other:?}"),
    }
}

#[async_trait]
impl Transport for Own {
    async fn read(&self, read: Read) -> Result<Vec<Vec<Value>>, Error> {
        self.seen.lock().push(read.clone());
        let own = read
            .tenant_column
            .map(|column| Condition::Compare(column, Comparison::Equal, self.tenant.into()));
        let mut values = Vec::new();
        let filter = test(&Condition::All(own.into_iter().chain(read.conditions).collect()), &mut values);
        let group = if read.total.is_some() && !read.columns.is_empty() {
            format!("GROUP BY {}", read.columns.join(", "))
        } else {
            String::new()
        };
        let total = read.total.map(|total| {
            if let Total::Sum(column) = total { format!("sum({column})") } else { "count(*)".into() }
        });
        let outputs = Vec::from_iter(read.columns.into_iter().chain(total));
        let order = read
            .order
            .iter()
            .map(|by| format!("{} {} NULLS LAST, ", by.column, if by.descending { "DESC" } else { "" }));
        let sql = format!(
            "SELECT {} FROM {} WHERE {filter} {group} ORDER BY {} NULL LIMIT {} OFFSET {}",
            outputs.join(", "),
            read.table,
            String::from_iter(order),
            read.limit,
            read.offset
        );
        let database = Connection::open_in_memory().unwrap();
        database.execute_batch(TABLES).unwrap();
        let value = |stored| match stored {
            Stored::Integer(integer) => json!(integer),
            Stored::Text(text) => json!(text),
            _ => Value::Null,
        };
        let mut statement = database.prepare(&sql).unwrap();
        let rows = statement.query_map(params_from_iter(values), |row| {
            (0..outputs.len()).map(|at| row.get(at).map(value)).collect()
        });
        Ok(rows.unwrap().map(Result::unwrap).collect())
    }
}

fn actor(tenant: &str) -> Identity {
    Identity::new("someone".parse().unwrap()).with_tenant(tenant.parse().ok())
}

fn executor(grants: &[&str], bound_to: &'static str, actor: Identity) -> (Executor, Arc<Mutex<Vec<Read>>>) {
    let seen = Arc::<Mutex<_>>::default();
    (
        Executor::new(
            &Catalog::new(contract(), grants).unwrap(),
            Own { tenant: bound_to, seen: seen.clone() },
            actor,
        ),
        seen,
    )
}

async fn reason(executor: &Executor, tool: &str, arguments: Value) -> String {
    executor.execute(tool, arguments).await.unwrap_err().reason().as_str().into()
}

#[tokio::test]
async fn an_entity_resolves_only_from_the_contract() {
    let (executor, seen) = executor(&["orders"], "acme", actor("acme"));
    for entity in ["payroll", "orders", "note", "order; DROP TABLE orders"] {
        assert_eq!(reason(&executor, "searchRecords", json!({ "entity": entity })).await, "unknown_entity");
    }
    assert_eq!(
        reason(&executor, "searchRecords", json!({ "entity": "order", "table": "payroll" })).await,
        "invalid_arguments"
    );
    assert!(seen.lock().is_empty());
}

#[tokio::test]
async fn a_scoped_entity_with_no_tenant_is_refused_and_the_transport_is_never_called() {
    let (executor, seen) = executor(&[], "acme", actor(""));
    for tool in ["searchRecords", "queryData"] {
        assert_eq!(reason(&executor, tool, json!({ "entity": "order" })).await, "tenant_required");
    }
    assert!(seen.lock().is_empty());
}

#[tokio::test]
async fn filter_sort_and_aggregate_columns_must_be_declared_by_the_entity() {
    let (executor, seen) = executor(&[], "acme", actor("acme"));
    for column in ["margin", "tenant_id", "live", "net", "id) OR (1"] {
        for (tool, mut arguments) in [
            ("searchRecords", json!({ "filters": { column: 1 } })),
            ("searchRecords", json!({ "orderBy": column })),
            ("queryData", json!({ "metric": "sum", "field": column })),
            ("queryData", json!({ "groupBy": column })),
            ("queryData", json!({ "dateField": column, "from": "2026-01-01" })),
        ] {
            arguments["entity"] = "order".into();
            assert_eq!(reason(&executor, tool, arguments).await, "unknown_field");
        }
    }
    assert!(seen.lock().is_empty());
}

#[tokio::test]
async fn the_tenant_predicate_comes_only_from_the_transport() {
    let mut reads = Vec::new();
    for (bound_to, claimed, total) in [("acme", "acme", 19), ("other", "other", 100), ("other", "acme", 100)]
    {
        let (executor, seen) = executor(&[], bound_to, actor(claimed));
        let sum = executor
            .execute("queryData", json!({ "entity": "order", "metric": "sum", "field": "total" }))
            .await;
        assert_eq!(sum.unwrap()["rows"], json!([{ "sum": total }]));
        reads.append(&mut seen.lock());
    }
    assert_eq!([&reads[1], &reads[2]], [&reads[0]; 2]);
    assert_eq!(reads[0].conditions, [Condition::Compare("live".into(), Comparison::Equal, json!(1))]);
}

#[tokio::test]
async fn an_executor_answers_as_a_host_with_the_same_contract_does() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.db");
    Connection::open(&file).unwrap().execute_batch(TABLES).unwrap();
    let settings = format!("store.url = 'memory:'\ndatabase.url = 'sqlite:{}'", file.display());
    let host = Ambit::from_toml(settings).contract(contract()).rule(allow_all()).assemble().await.unwrap();
    host.start().await.unwrap();
    let actor = actor("acme").with_time_zone(TimeZone::get("Asia/Tokyo").unwrap());
    let (executor, _) = executor(&[], "acme", actor.clone());
    for (tool, mut arguments, rows) in [
        ("searchRecords", json!({ "orderBy": "total", "direction": "desc", "limit": 1 }), 3),
        ("searchRecords", json!({ "orderBy": "state", "limit": 2 }), 3),
        ("searchRecords", json!({ "search": "PA" }), 1),
        ("searchRecords", json!({ "filters": { "state": null, "total": [5, 7] } }), 1),
        ("queryData", json!({ "dateField": "placedAt", "from": "2026-02-01", "groupBy": "state" }), 2),
    ] {
        let mut found = 0;
        arguments["entity"] = "order".into();
        loop {
            let (own, hosted) = (
                executor.execute(tool, arguments.clone()).await.unwrap(),
                host.call(&actor, tool, arguments.clone()).await.unwrap(),
            );
            assert_eq!(own["rows"], hosted["rows"]);
            found += own["rows"].as_array().unwrap().len();
            let Some(cursor) = own["nextCursor"].as_str() else { break };
            arguments["cursor"] = cursor.into();
        }
        assert_eq!(found, rows, "{arguments}");
    }
    assert_eq!(reason(&executor, "searchRecords", json!({ "entity": "note" })).await, "scope_missing");
    assert_eq!(["queryData", "createRecord"].map(|tool| executor.handles(tool)), [true, false]);
    assert_eq!(reason(&executor, "createRecord", json!({})).await, "unknown_tool");
}

#[test]
fn a_catalog_has_three_parts() {
    let catalog = Catalog::new(contract(), &["order"]).unwrap();
    assert_eq!(Vec::from_iter(catalog.tools().map(|tool| &tool.name)), ["searchRecords", "queryData"]);
    assert_eq!(
        (catalog.client_tools(), catalog.instructions()),
        (&["createRecord".to_owned()][..], "Be brief.")
    );
    assert_eq!(Vec::from_iter(catalog.dropped()), [("note", "it is not granted")]);
    assert!(Catalog::new(contract(), &["ordres"]).err().unwrap().to_string().contains("`orders`"));
}
