//! Random schemas, rows and requests. Every answer must equal the model's, so no row, count or sum of
//! another tenant can show. References point at any tenant's rows, which tests the joins too.

mod model;
mod world;
mod writes;

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use self::{
    model::{Model, Path, Test, nulls_last},
    world::{FIELDS, Row, World, datum},
};
use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

const WORLDS: u64 = 60;
const REQUESTS: usize = 15;

on_every_engine!(every_answer_equals_the_models);

async fn every_answer_equals_the_models(kind: DatabaseKind) {
    let mut rows_compared = 0;
    let mut app = App::on(Db::of(kind, ""), "").await;
    for seed in 0..WORLDS {
        let mut random = Rng::with_seed(seed);
        let world = World::new(kind, &mut random);
        app = app.replaced(&world.sql(&mut random), &world.contract()).await.checked();
        for _ in 0..REQUESTS {
            let tenant = random.choice(world.tenants).unwrap();
            let zone = random.choice(["UTC", "America/Sao_Paulo", "Asia/Kolkata"]).unwrap();
            app.as_tenant(tenant).in_zone(zone);
            let model = Model {
                world: &world,
                table: random.usize(..world.tables.len()),
                tenant,
                zone: TimeZone::get(zone).unwrap(),
            };
            let mut asker = Asker { model, random: random.fork() };

            let (request, expected) = asker.query();
            assert_eq!(
                app.rows(request.clone()).await,
                json!(expected),
                "seed {seed}, tenant {tenant}, {zone}: {request}"
            );
            rows_compared += expected.len();
            let (request, expected) = asker.aggregate();
            assert_eq!(
                app.totals(request.clone()).await,
                json!(expected),
                "seed {seed}, tenant {tenant}, {zone}: {request}"
            );
        }
    }
    assert!(rows_compared > 3000, "only {rows_compared} rows were compared");
}

/// Makes a request, and the answer that the model expects.
struct Asker<'a> {
    model: Model<'a>,
    random: Rng,
}

impl<'a> Asker<'a> {
    fn some<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(..=most)).map(|_| make(self)).collect()
    }

    fn path(&mut self, fields: &[&'static str]) -> Path {
        let mut table = self.model.table;
        let depth = self.random.choice([0, 0, 1, 1, 2, 3]).unwrap();
        let step = |_| {
            let targets = &self.model.world.tables[table].relations;
            let relation = self.random.usize(..targets.len());
            table = targets[relation];
            relation
        };
        Path { relations: (0..depth).map(step).collect(), field: self.random.choice(fields).unwrap() }
    }

    fn test(&mut self) -> Test {
        let path = self.path(&FIELDS);
        let ops = [
            "eq",
            "ne",
            "lt",
            "lte",
            "gt",
            "gte",
            "in",
            "not_in",
            "is_null",
            "not_null",
            "contains",
            "starts_with",
        ];
        let op = *self.random.choice(&ops[..if path.field == "name" { 12 } else { 10 }]).unwrap();
        let count = if op.ends_with("in") { self.random.usize(..4) } else { 1 };
        let values = (0..count).map(|_| datum(path.field, &mut self.random)).collect();
        Test { by_day: path.field == "at" && self.random.bool(), path, op, values }
    }

    fn condition(&self, test: &Test) -> Value {
        let shown = |value| {
            if test.by_day {
                json!(self.model.day(value))
            } else {
                self.model.shown(test.path.field, Some(value))
            }
        };
        let value = match test.op {
            "is_null" | "not_null" => Value::Null,
            "in" | "not_in" => test.values.iter().map(shown).collect(),
            _ => shown(&test.values[0]),
        };
        json!({ "field": test.path.name(), "op": test.op, "value": value })
    }

    fn filtered(&mut self) -> (Value, Vec<&'a Row>) {
        let (all, any) = (self.some(1, Self::test), self.some(3, Self::test));
        let conditions = |tests: &[Test]| tests.iter().map(|test| self.condition(test)).collect::<Value>();
        let request = json!({ "entity": format!("t{}", self.model.table), "where": conditions(&all), "whereAny": conditions(&any) });
        (request, self.model.matching(&all, &any))
    }

    fn query(&mut self) -> (Value, Vec<Map<String, Value>>) {
        let (mut request, mut rows) = self.filtered();
        let mut fields = self.some(3, |asker| asker.path(&FIELDS));
        fields.push(Path { relations: Vec::new(), field: "id" });
        let order = self.some(2, |asker| (asker.path(&FIELDS), asker.random.bool()));
        request["fields"] = fields.iter().map(Path::name).collect();
        request["orderBy"] = order.iter().map(|(path, descending)| sort(&path.name(), *descending)).collect();
        request["limit"] = json!(self.random.u8(1..8));

        let model = &self.model;
        for (path, descending) in order.iter().rev() {
            rows.sort_by(|a, b| nulls_last(&model.read(a, path), &model.read(b, path), *descending));
        }
        let shown = |row| {
            fields
                .iter()
                .map(|path| (path.name(), model.shown(path.field, model.read(row, path).as_ref())))
                .collect()
        };
        (request, rows.into_iter().map(shown).collect())
    }

    fn aggregate(&mut self) -> (Value, Vec<Value>) {
        let (mut request, rows) = self.filtered();
        let function = self.random.choice(["count", "count_distinct", "sum", "sum", "min", "max"]).unwrap();
        let measured = self.path(if function == "sum" { &["n", "price"] } else { &FIELDS });
        let group = self.some(1, |asker| asker.path(&FIELDS)).pop();
        let by_month = group.as_ref().is_some_and(|path| path.field == "at") && self.random.bool();
        let descending = self.random.bool();
        request["metrics"] =
            json!([{ "fn": "count", "as": "rows" }, { "fn": function, "field": measured.name(), "as": "x" }]);
        request["groupBy"] = group
            .iter()
            .map(|path| json!({ "field": path.name(), "as": "g", "bucket": by_month.then_some("month") }))
            .collect();
        request["orderBy"] = json!([sort("x", descending)]);

        let model = &self.model;
        let mut groups = BTreeMap::from_iter(group.is_none().then_some(((true, None, None), Vec::new())));
        for row in rows {
            let value = group.as_ref().and_then(|path| model.read(row, path));
            let month = value.as_ref().filter(|_| by_month).map(|at| model.day(at).first_of_month());
            groups.entry((value.is_none(), month, value.filter(|_| !by_month))).or_default().push(row);
        }
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|(key, rows)| (model.metric(function, &measured, &rows), key, rows.len()))
            .collect();
        groups.sort_by(|a, b| nulls_last(&a.0, &b.0, descending));
        let shown = groups.into_iter().map(|(metric, (_, month, value), rows)| {
            let kind = if function.starts_with("count") { "n" } else { measured.field };
            let mut row = json!({ "rows": rows, "x": model.shown(kind, metric.as_ref()) });
            if let Some(path) = &group {
                row["g"] = if by_month { json!(month) } else { model.shown(path.field, value.as_ref()) };
            }
            row
        });
        (request, shown.collect())
    }
}

fn sort(field: &str, descending: bool) -> Value {
    json!({ "field": field, "direction": if descending { "desc" } else { "asc" } })
}
