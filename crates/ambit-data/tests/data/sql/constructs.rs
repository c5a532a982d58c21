//! Constructs that the generator does not write. Each query must give what the caller's rows alone would.

use super::world::{World, rows_of};
use crate::engines::{DatabaseKind, on_every_engine};

const EVERYWHERE: &[&str] = &[
    "SELECT * FROM customers",
    "select o.*, p.name from orders o, products p where p.id = o.qty;",
    "SELECT * FROM carts NATURAL JOIN customers",
    "SELECT customer_id, count(*) FROM orders RIGHT JOIN carts USING (customer_id) GROUP BY customer_id",
    "SELECT c.name FROM customers c LEFT JOIN (carts k JOIN lines l ON l.cart_id = k.id) ON k.customer_id = c.id",
    "SELECT c.id, c.name, c.tier, count(o.id) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id",
    "SELECT id AS qty FROM orders WHERE qty > 1 ORDER BY qty DESC LIMIT 2",
    "SELECT qty % 2 AS odd, sum(total) FROM orders GROUP BY odd",
    "SELECT count(*) FROM orders WHERE id IN (SELECT id FROM orders WHERE orders.qty > 2)",
    "SELECT (SELECT count(*) FROM lines WHERE lines.cart_id = carts.id) FROM carts",
    "WITH a (x) AS (SELECT id FROM orders), b AS (SELECT x + 1 AS y FROM a) SELECT * FROM a, b WHERE x = y",
    "SELECT 1 UNION SELECT 2 INTERSECT SELECT 2",
    "SELECT avg(qty) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM orders",
    "SELECT id FROM orders WHERE (qty, customer_id) IN (SELECT qty, cart_id FROM lines) OR (id, qty) > (4, 1)",
    "SELECT CASE tier WHEN 'paid' THEN 'yes' ELSE 'no' END, count(*) FROM customers GROUP BY CASE tier WHEN 'paid' THEN 'yes' ELSE 'no' END",
    "SELECT id FROM customers WHERE joined >= '2024-02-29' AND name <> '2024-02-29'",
    "SELECT - - 1, 2 - -1, 1e2, .5, 7 / 2, 7 / 2.0, 1 + 2 * 3, 6 & 3 | 8, 1 << 2, NOT 1 = 2 AND 2 = 3",
];

const ON_POSTGRES_AND_SQLITE: &[&str] = &[
    "SELECT * FROM orders FULL JOIN carts USING (customer_id) LEFT JOIN lines USING (qty)",
    "SELECT * FROM (SELECT o.id, c.id FROM orders o JOIN carts c ON c.id = o.qty) AS twice",
    "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT sum(i) FROM n",
    "SELECT column1, column2 FROM (VALUES (1, 'a'), (2, 'b')) AS v",
    "WITH top AS (SELECT id AS interval, qty AS trim FROM orders) SELECT top.interval, trim FROM top, products settings WHERE interval = settings.id ORDER BY interval DESC",
    "SELECT sum(qty) OVER w, lag(id, 1, 0) OVER (w), ntile(2) OVER w FROM orders WINDOW w AS (ORDER BY id)",
    "SELECT string_agg(name, '; ' ORDER BY id) FILTER (WHERE id > 1) FROM customers",
    "SELECT 'a' IS NULL, '--' AS \"a\"\"b`c\", 'é😀\\' /* ; */ -- ;",
    "SELECT trim('  a '), substring('abc', 2), rtrim('axx', 'x'), concat('a', 1), round(2.567, 1), abs(-1), sign(-2)",
];

const ON_POSTGRES: &[&str] = &[
    "SELECT DISTINCT ON (customer_id) customer_id, id FROM orders ORDER BY customer_id, id DESC",
    "SELECT c.id, o.id FROM customers c CROSS JOIN LATERAL (SELECT id FROM orders WHERE customer_id = c.id ORDER BY id LIMIT 1) o",
    "SELECT qty, customer_id, grouping(qty), count(*) FROM orders GROUP BY GROUPING SETS ((qty), (customer_id), ())",
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total), mode() WITHIN GROUP (ORDER BY qty), stddev(qty) FROM orders",
    "SELECT day::date, n FROM generate_series(DATE '2024-01-01', '2024-01-03', INTERVAL '1 day') WITH ORDINALITY AS d (day, n)",
    "SELECT g, count(o.id) FROM generate_series(1, 3) g LEFT JOIN orders o ON o.qty = g GROUP BY g",
    "SELECT (ARRAY[id + 1, qty])::text, ROW(id, (qty + 1, 2))::text, s::text, '1 day'::interval::text FROM (SELECT id, qty FROM orders) s WHERE (id + 0, qty) > (1, NULL)",
    "SELECT strpos(name, code), btrim(name, code), name LIKE code || '%' FROM customers",
    "SELECT a, b FROM unnest(ARRAY[1, 2], ARRAY['x', 'y']) AS u (a, b)",
    "SELECT unnest(string_to_array('a,b', ',')), (ARRAY[1, 2, 3])[2], (ARRAY[1, 2, 3])[2:]::text",
    "SELECT (array_agg(id ORDER BY id DESC))[1], cardinality(ARRAY(SELECT id FROM lines ORDER BY id)) FROM orders",
    "SELECT key, value FROM orders, jsonb_each_text(doc::jsonb) WHERE doc::jsonb ? 'k' AND doc::jsonb @> '{}'",
    "SELECT x.k FROM orders o, jsonb_to_record(o.doc::jsonb) AS x (k int)",
    "SELECT row_to_json(c)::text, json_build_object('a', id)::text, count(c.*) OVER () FROM carts c",
    "SELECT id FROM orders WHERE qty = ANY (ARRAY[1, 2]) OR qty > ALL (SELECT qty FROM lines WHERE qty < 4) OR id = ANY ('{5}')",
    "SELECT name FROM customers WHERE name ILIKE ANY (ARRAY['a%', 'B%']) AND name NOT LIKE ALL (ARRAY['x' || '%']) OR name ~* '^o' OR name SIMILAR TO 'b_b'",
    "SELECT to_char(joined, 'YYYY-MM'), count(*) FROM customers GROUP BY to_char(joined, 'YYYY-MM') ORDER BY to_char(joined, 'YYYY-MM')",
    "SELECT extract(year FROM joined), date_trunc('month', joined)::date, (joined + INTERVAL '1' DAY)::date, make_interval(days => id) FROM customers",
    "SELECT count(*) FROM customers WHERE joined < current_date - 30 AND joined > now() - interval '100 years' AND (joined, joined + 1) OVERLAPS (DATE '2024-01-01', DATE '2030-01-01')",
    "SELECT position('b' IN 'abc'), substring('abc' FROM 2 FOR 1), substring('abc' FOR 2), trim(LEADING 'x' FROM 'xa'), overlay('abc' PLACING 'z' FROM 2), left('abc', 1)",
    "SELECT 2.567::numeric(10, 2), 'abc'::varchar(2), 'abc'::char, 1::double precision, -2 ^ 2, E'a\\nb', $$it's$$, 'b' < 'A' COLLATE \"C\", greatest(1, 2), ceil(1.5)",
    "SELECT repeat('ab', qty), lpad(name, id, '*'), format('%s: %s', id, name), concat_ws('-', id, name), regexp_replace(name, 'n', 'NN', 'g') FROM orders JOIN customers USING (id)",
    "(SELECT id FROM orders ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM carts ORDER BY id DESC LIMIT 1) ORDER BY id FETCH FIRST 2 ROWS WITH TIES",
    "SELECT a, name FROM carts AS k (a, b) JOIN (SELECT 1, 2) AS s (x, y) ON x = a",
    "SELECT count, \"?column?\", int4, \"case\" FROM (SELECT count(*), 1 + 1, '1'::int, CASE WHEN true THEN 1 END FROM orders) s",
    "SELECT (TIMESTAMP '2024-01-01 12:00' AT TIME ZONE 'Asia/Tokyo' AT TIME ZONE 'UTC')::text FROM (SELECT 1) s WHERE ROW(1, 'a') IS NOT NULL",
];

const ON_SQLITE: &[&str] = &[
    "SELECT T1.NAME FROM CUSTOMERS AS t1 WHERE t1.`name` = \"ann\" OR [name] LIKE \"b%\" OR \"Ann\" == name",
    "SELECT qty * 2 AS twice FROM main.orders WHERE twice > 4 ORDER BY -twice, id LIMIT 1, 2",
    "SELECT customer_id, count(*) AS n, max(id), qty FROM orders GROUP BY customer_id HAVING n > 0",
    "SELECT c.name FROM customers c JOIN products p ON p.id = o.qty JOIN orders o ON o.customer_id = c.id",
    "SELECT count(*) FROM customers JOIN carts",
    "SELECT T1.qty, T1.name FROM orders T1 JOIN products T1 ON T1.name = 'ann'",
    "SELECT o.id FROM orders o UNION SELECT c.id + 10 FROM carts c ORDER BY o.id DESC LIMIT 3",
    "SELECT count(*) FROM orders UNION SELECT count(*) + 1 FROM carts ORDER BY count(*) LIMIT 1",
    "SELECT \"count(*)\" FROM (SELECT count(*) FROM orders)",
    "WITH n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n LIMIT 3) SELECT i FROM n",
    "SELECT 1 + 2 || 3, 2 * 3 || 4, 1 < 2 = 1, 0x1F, hex(X'1F'), 1 IS 1, NULL NOTNULL, 'a' GLOB 'A', 1 IN ()",
    "SELECT CAST('1.5x' AS REAL), CAST('2024-01-31' AS DATE), CAST(1.9 AS UNSIGNED INTEGER), CAST(7 AS DECIMAL(10, 2)) / 2",
    "SELECT strftime('%Y', joined), julianday('2025-01-01') - julianday(joined), iif(id > 2, 'a', 'b'), instr(name, code), max(id, 3) FROM customers",
    "SELECT j.key, j.value FROM orders, json_each(orders.doc) AS j",
    "SELECT DISTINCT name FROM customers WHERE name = 'ANN' COLLATE NOCASE ORDER BY name COLLATE NOCASE, name",
    "SELECT group_concat(DISTINCT qty), total(qty), printf('%.2f', avg(total)) FROM (SELECT * FROM orders ORDER BY id)",
];

const ON_MYSQL: &[&str] = &[
    "SELECT c.NAME, `code` FROM customers c WHERE name = \"ANN\" OR name LIKE 'b\\%%' OR name <=> NULL",
    "SELECT qty * 2 AS twice FROM orders HAVING twice > 4 ORDER BY -twice, id LIMIT 1, 2",
    "SELECT customer_id, count(*) AS n FROM orders GROUP BY customer_id HAVING n > 0",
    "SELECT qty, count(*) FROM orders GROUP BY qty WITH ROLLUP",
    "SELECT count(*), count(DISTINCT c.name, c.code) FROM customers c JOIN carts",
    "SELECT group_concat(DISTINCT qty ORDER BY qty DESC SEPARATOR '\\'; '), group_concat(id, '-', qty ORDER BY id) FROM orders",
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT sum(i) FROM n",
    "SELECT sum(qty) OVER w, lag(id, 1) OVER w, ntile(2) OVER w FROM orders WINDOW w AS (ORDER BY id)",
    "SELECT date_format(joined, '%Y-%m'), count(*) FROM customers GROUP BY date_format(joined, '%Y-%m')",
    "SELECT joined + INTERVAL 1 MONTH, date_sub(joined, INTERVAL id * 2 DAY), timestampdiff(DAY, joined, '2026-01-01'), extract(QUARTER FROM joined) FROM customers",
    "SELECT count(*) FROM customers WHERE joined < curdate() - INTERVAL '1' WEEK AND joined > DATE '2000-01-01'",
    "SELECT 7 DIV 2, 7 MOD 2, 7 % 2, 1 / 0, 5 ^ 1, ~0 >> 60, hex(X'1F'), 'a' REGEXP '^A', 'it\\'s \\\\', 1--1 # remark",
    "SELECT CAST('1.5' AS DECIMAL(4, 2)), CAST(1.9 AS SIGNED), CONVERT(id, CHAR), CAST('2024-01-31' AS DATE) FROM carts",
    "SELECT trim(LEADING 'x' FROM 'xa'), substring('abc' FROM 2 FOR 1), position('b' IN 'abc'), if(1, 'a', 'b'), left('abc', 1), repeat('ab', 2)",
    "SELECT json_unquote(json_extract(doc, '$.k')), json_length(doc) FROM orders",
    "SELECT id FROM customers WHERE name = 'ann' COLLATE utf8mb4_bin OR score > ALL (SELECT qty FROM lines WHERE qty < 4)",
    "(SELECT id FROM orders ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM carts ORDER BY id DESC LIMIT 1) ORDER BY id",
    "SELECT `count(*)` FROM (SELECT count(*) FROM orders) s",
];

on_every_engine!(each_construct_gives_the_databases_own_answer);

async fn each_construct_gives_the_databases_own_answer(kind: DatabaseKind) {
    let world = World::usual(kind).await;
    let mut faults = Vec::new();
    let own = match kind {
        DatabaseKind::Postgres => [ON_POSTGRES_AND_SQLITE, ON_POSTGRES].concat(),
        DatabaseKind::Sqlite => [ON_POSTGRES_AND_SQLITE, ON_SQLITE].concat(),
        DatabaseKind::MySql(_) => ON_MYSQL.into(),
    };
    for sql in EVERYWHERE.iter().chain(&own) {
        let expected = world.directly(sql).await;
        let found = world.app.sql(sql).await.map(|result| rows_of(&result));
        if !matches!((&expected, &found), (Ok(expected), Ok(found)) if expected == found) {
            faults.push(format!("{sql}\n  alone: {expected:?}\n  Ambit: {found:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
