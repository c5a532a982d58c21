//! An error says where the query is wrong, and what to write instead.

use serde_json::json;

use super::world::World;
use crate::{
    engines::{DatabaseKind, on_every_engine},
    support::assert_refused,
};

on_every_engine!(a_refusal_has_its_position_and_the_nearest_names, a_failure_has_the_databases_own_reason);

async fn a_refusal_has_its_position_and_the_nearest_names(kind: DatabaseKind) {
    let World { app, .. } = World::usual(kind).await;
    let error = app.sql("SELECT id,\n  o.totl FROM orders o").await.unwrap_err();
    assert_eq!(error.message(), "At line 2, column 3: `o` has no column `totl`. Did you mean `total`?");
    assert_eq!(
        error.details(),
        Some(&json!({ "line": 2, "column": 3, "name": "totl", "suggestions": ["total"] }))
    );
    let cases = [
        ("SELECT 1 FROM custmers", "column 15: there is no table `custmers`. Did you mean `customers`?"),
        (
            if kind.is_mysql() { "SELECT `nmae` FROM customers" } else { "SELECT \"nmae\" FROM customers" },
            "Did you mean `name`?",
        ),
        ("SELECT o.name FROM orders o JOIN carts c ON c.id = o.id", "`o` has no column `name`. `c` has one."),
        ("SELECT orders.id FROM orders o", "is named `orders`. Did you mean `o`?"),
        ("SELECT id FROM orders o, carts c", "ambiguous. Write one of `o.id`, `c.id`."),
        ("SELECT coalese(1, 2)", "Did you mean `coalesce`"),
        ("SELECT id FROM orders WHERE qty > ORDER BY id", "At line 1, column 41"),
        ("SELECT id FROM orders WHERE (qty > 1", "At line 1, column 37: Expected: )"),
        ("SELECT 'open", "At line 1, column 8: Unterminated string"),
        ("SELECT id FROM orders UNION SELECT id FROM carts ORDER BY qty", "only a column of the result"),
    ];
    let of_this_engine = match kind {
        DatabaseKind::Postgres => vec![
            ("SELECT jsonb_each(doc::jsonb) FROM orders", "Call it in FROM."),
            ("SELECT 1 FROM customers WHERE name = \"bob\"", "use single quotes"),
            ("SELECT 1 FROM customers WHERE tier = 'payed'", "`payed` is no value of `tier`. Write one of"),
            ("SELECT ifnull(qty, 0) FROM orders", "Use coalesce()."),
            ("SELECT qty AS n FROM orders WHERE n > 1", "Repeat its expression."),
            ("SELECT 'paid'::tier", "a cast to `tier` is not available"),
        ],
        DatabaseKind::MySql(_) => vec![
            ("SELECT date_trunc('month', joined) FROM customers", "Use date_format()"),
            ("SELECT extract(YEAR_MONTH FROM joined) FROM customers", "Use date_format()"),
            ("SELECT name || code FROM customers", "Use concat()"),
            ("SELECT count(*) FILTER (WHERE id > 1) FROM customers", "Use CASE"),
        ],
        DatabaseKind::Sqlite => vec![
            ("SELECT date_trunc('month', joined) FROM customers", "Use strftime()"),
            ("SELECT joined::date FROM customers", "Use CAST"),
            ("SELECT 1 FROM customers WHERE name ILIKE 'a%'", "Use LIKE"),
        ],
    };
    for (sql, saying) in cases.into_iter().chain(of_this_engine) {
        assert_refused(app.sql(sql).await, "sql_refused", saying);
    }
}

async fn a_failure_has_the_databases_own_reason(kind: DatabaseKind) {
    let World { app, .. } = World::usual(kind).await;
    let cases: &[_] = match kind {
        DatabaseKind::Postgres => &[
            (
                "SELECT 'é',\n  o.qty, count(*) FROM orders o",
                "near line 2, column 3: column \"o.qty\" must appear in the GROUP BY clause",
            ),
            (
                "SELECT round(total::float8, 2) FROM orders",
                "near line 1, column 8: function round(double precision, integer) does not exist. No function",
            ),
            ("SELECT 1 FROM customers WHERE joined = 'soon'", "invalid input syntax for type date: \"soon\""),
            ("SELECT id / 0 FROM orders", "division by zero"),
        ],
        DatabaseKind::MySql(_) => &[
            (
                "SELECT lower(name, 1) FROM carts",
                "Incorrect parameter count in the call to native function 'lower'",
            ),
            ("SELECT id FROM orders WHERE count(*) > 1", "Invalid use of group function"),
            ("SELECT (SELECT id FROM orders)", "Subquery returns more than 1 row"),
        ],
        DatabaseKind::Sqlite => &[
            (
                "SELECT 'é',\n  substr(name) FROM carts",
                "near line 2, column 10: wrong number of arguments to function substr()",
            ),
            ("SELECT id FROM orders WHERE count(*) > 1", "misuse of aggregate"),
            ("SELECT json(id || 'x') FROM orders", "malformed JSON"),
            ("SELECT percentile_cont(qty, 90) FROM orders", "between 0 and 1"),
        ],
    };
    for (sql, saying) in cases {
        assert_refused(app.sql(sql).await, "sql_failed", saying);
    }
    assert_eq!(app.sql_rows("SELECT count(*) FROM orders").await, json!([[6]]));
}
