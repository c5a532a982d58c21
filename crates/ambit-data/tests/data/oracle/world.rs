//! A random database, as plain values, as SQL and as a contract.

use fastrand::Rng;
use jiff::{Timestamp, tz::Offset};

use crate::engines::DatabaseKind;

pub(super) const FIELDS: [&str; 5] = ["id", "n", "price", "name", "at"];
const NAMES: [&str; 6] = ["", "ab", "Ab", "b%", "ÉA", "éb"];
/// Times are this many seconds apart, from just before a quarter ends.
const TIME_STEP: i64 = 5 * 3600;
const FIRST_TIME: i64 = 1_774_900_800;

/// Prices are cents, and times are seconds since the epoch.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Datum {
    Number(i64),
    Text(&'static str),
}

pub(super) fn datum(field: &str, random: &mut Rng) -> Datum {
    match field {
        "name" => Datum::Text(random.choice(NAMES).unwrap()),
        "price" => Datum::Number(random.i64(-2..6) * 99),
        "at" => Datum::Number(FIRST_TIME + random.i64(0..12) * TIME_STEP),
        _ => Datum::Number(random.i64(0..6)),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ownership {
    Column,
    /// Through the table's first relation.
    Via,
    Shared,
}

pub(super) struct Table {
    pub(super) ownership: Ownership,
    /// Keyed by `(part, id)`, so that ids repeat.
    pub(super) composite: bool,
    pub(super) hides_deleted: bool,
    /// The target of each relation.
    pub(super) relations: Vec<usize>,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) key: (i64, i64),
    pub(super) tenant: &'static str,
    pub(super) deleted: bool,
    /// In the order of [`FIELDS`].
    pub(super) values: Vec<Option<Datum>>,
    /// Any tenant's row, or none at all.
    pub(super) references: Vec<(i64, i64)>,
}

pub(super) struct World {
    pub(super) tables: Vec<Table>,
    pub(super) tenants: [&'static str; 3],
    tenant_type: &'static str,
    pub(super) kind: DatabaseKind,
}

impl World {
    pub(super) fn new(kind: DatabaseKind, random: &mut Rng) -> Self {
        let kinds = [
            ("INTEGER", ["1", "2", "10"]),
            ("TEXT", ["1", "01", "1.0"]),
            match kind {
                DatabaseKind::Sqlite => ("TEXT COLLATE NOCASE", ["a", "A", "b"]),
                DatabaseKind::Postgres => ("CITEXT", ["a", "A", "b"]),
                DatabaseKind::MySql(_) => ("TEXT", ["a", "A", "á"]),
            },
        ];
        let (tenant_type, tenants) = random.choice(kinds).unwrap();
        let count = random.usize(2..6);
        let mut tables = Vec::<Table>::new();
        for number in 0..count {
            let owner = (0..number).rev().find(|earlier| tables[*earlier].ownership != Ownership::Shared);
            let choices = [Ownership::Column, Ownership::Via, Ownership::Via, Ownership::Shared];
            let ownership = owner.and_then(|_| random.choice(choices)).unwrap_or(Ownership::Column);
            let others: Vec<_> = (0..random.usize(1..3)).map(|_| random.usize(..count)).collect();
            let relations = owner.filter(|_| ownership == Ownership::Via).into_iter().chain(others).collect();
            tables.push(Table {
                ownership,
                composite: random.bool(),
                hides_deleted: random.bool(),
                relations,
                rows: Vec::new(),
            });
        }
        let keys = |table: &Table| -> Vec<_> {
            (0..24).map(|n| if table.composite { (n / 8, n % 8) } else { (0, n) }).collect()
        };
        for number in 0..count {
            for key in keys(&tables[number]) {
                let sometimes = |field: &&str| Some(datum(field, random)).filter(|_| random.u8(..5) > 0);
                let values = [Some(Datum::Number(key.1))]
                    .into_iter()
                    .chain(FIELDS[1..].iter().map(sometimes))
                    .collect();
                let references = tables[number]
                    .relations
                    .iter()
                    .map(|to| random.choice(keys(&tables[*to])).unwrap())
                    .collect();
                let row = Row {
                    key,
                    tenant: random.choice(tenants).unwrap(),
                    deleted: random.u8(..8) == 0,
                    values,
                    references,
                };
                tables[number].rows.extend((random.u8(..10) > 0).then_some(row));
            }
        }
        Self { tables, tenants, tenant_type, kind }
    }

    pub(super) fn sql(&self, random: &mut Rng) -> String {
        self.sql_with(random, |_, _| Vec::new())
    }

    pub(super) fn sql_with(
        &self,
        random: &mut Rng,
        constraints: impl Fn(&Table, &mut Rng) -> Vec<String>,
    ) -> String {
        let is_sqlite = self.kind == DatabaseKind::Sqlite;
        let (start, text, time, unchecked) = match self.kind {
            DatabaseKind::Sqlite => ("BEGIN;", "TEXT", "DATETIME", ""),
            DatabaseKind::Postgres => (
                "BEGIN; CREATE EXTENSION IF NOT EXISTS citext; SET LOCAL TIME ZONE UTC;",
                "TEXT COLLATE \"und-x-icu\"",
                "TIMESTAMPTZ",
                "NOT VALID",
            ),
            DatabaseKind::MySql(_) => ("", "TEXT", "DATETIME", ""),
        };
        let mut sql = String::from(start);
        // PostgreSQL takes a foreign key only once its target exists, and a broken one only if told to.
        let mut afterwards = String::new();
        for (number, table) in self.tables.iter().enumerate() {
            let own = constraints(table, random);
            let references: String =
                (0..table.relations.len()).map(|r| format!("r{r}_part INTEGER, r{r}_id INTEGER, ")).collect();
            sql += &format!(
                "CREATE TABLE t{number} (part INTEGER, org {}, deleted BOOLEAN, id INTEGER, n INTEGER, price NUMERIC(8,2), \
                 name {text}, at {time}, {references} PRIMARY KEY ({}){}) {};",
                self.tenant_type,
                if table.composite { "part, id" } else { "id" },
                own.iter()
                    .filter(|_| is_sqlite)
                    .map(|constraint| format!(", {constraint}"))
                    .collect::<String>(),
                random.choice(["", "WITHOUT ROWID"]).filter(|_| is_sqlite).unwrap_or_default(),
            );
            afterwards.extend(
                own.iter()
                    .filter(|_| !is_sqlite)
                    .map(|constraint| format!("ALTER TABLE t{number} ADD {constraint} {unchecked};")),
            );
            sql += &format!(
                "CREATE INDEX i{number} ON t{number} ({});",
                random.choice(["org", "r0_id", "at", "org, name"]).unwrap()
            );
            let mut inserts = Vec::new();
            for row in &table.rows {
                let values = FIELDS
                    .iter()
                    .zip(&row.values)
                    .map(|(field, value)| stored(self.kind, field, value, random));
                let rest: Vec<_> =
                    values.chain(row.references.iter().map(|(part, id)| format!("{part}, {id}"))).collect();
                inserts.push(format!(
                    "({}, '{}', {}, {})",
                    row.key.0,
                    row.tenant,
                    row.deleted,
                    rest.join(", ")
                ));
            }
            random.shuffle(&mut inserts);
            sql += &format!("INSERT INTO t{number} VALUES {};", inserts.join(", "));
        }
        sql + &afterwards + "COMMIT"
    }

    pub(super) fn contract(&self) -> String {
        let mut contract = String::new();
        for (number, table) in self.tables.iter().enumerate() {
            contract +=
                &format!("[entities.t{number}]\nfields = ['part', 'id', 'n', 'price', 'name', 'at']\n");
            contract += match table.ownership {
                Ownership::Column => "tenant = 'org'\n",
                Ownership::Via => "tenant = { via = 'r0' }\n",
                Ownership::Shared => "shared = true\n",
            };
            if table.hides_deleted {
                contract += "filter.deleted = false\n";
            }
            for (r, target) in table.relations.iter().enumerate() {
                let part = if self.tables[*target].composite {
                    format!("r{r}_part = 'part', ")
                } else {
                    String::new()
                };
                contract +=
                    &format!("relations.r{r} = {{ to = 't{target}', on = {{ {part}r{r}_id = 'id' }} }}\n");
            }
        }
        contract
    }
}

fn stored(kind: DatabaseKind, field: &str, value: &Option<Datum>, random: &mut Rng) -> String {
    match (field, value) {
        (_, None) => "NULL".into(),
        (_, Some(Datum::Text(text))) => format!("'{text}'"),
        ("price", Some(Datum::Number(cents))) => format!("{cents} * 0.01"),
        ("at", Some(Datum::Number(seconds))) => {
            let at = Timestamp::from_second(*seconds).unwrap();
            let forms = [
                format!("'{at:.3}'"),
                format!("'{}'", at.strftime("%F %T")),
                format!("'{}'", at.display_with_offset(Offset::constant(-11))),
            ];
            if kind.is_mysql() { forms[1].clone() } else { random.choice(forms).unwrap() }
        }
        (_, Some(Datum::Number(number))) => number.to_string(),
    }
}
