//! Random queries over the tables of `world`. Each has one right answer, whatever the order of the stored rows.

use std::collections::HashSet;

use fastrand::Rng;

use crate::engines::DatabaseKind::{self, MySql, Postgres, Sqlite};

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Integer,
    Number,
    Text,
    Date,
}

/// What can be done with a column that fails on hidden rows, and on no visible one.
#[derive(Clone, Copy, PartialEq)]
enum Risk {
    None,
    Divisor,
    Digits,
    Json,
    Overflow,
    /// It has labels, so it is compared only with those.
    Labelled,
}

#[derive(Clone)]
struct Column {
    table: String,
    name: String,
    of: Type,
    risk: Risk,
}

type Definition = (&'static str, Type, Risk);

const ID: Definition = ("id", Type::Integer, Risk::None);
const CUSTOMER: Definition = ("customer_id", Type::Integer, Risk::None);
const NAME: Definition = ("name", Type::Text, Risk::None);
const QTY: Definition = ("qty", Type::Integer, Risk::Divisor);
const CODE: Definition = ("code", Type::Text, Risk::Digits);
const DOC: Definition = ("doc", Type::Text, Risk::Json);
const BIG: Definition = ("big", Type::Integer, Risk::Overflow);
const TOTAL: Definition = ("total", Type::Number, Risk::None);

const TABLES: [(&str, &[Definition]); 5] = [
    (
        "customers",
        &[
            ID,
            NAME,
            ("score", Type::Integer, Risk::Divisor),
            CODE,
            ("joined", Type::Date, Risk::None),
            ("tier", Type::Text, Risk::Labelled),
        ],
    ),
    ("orders", &[ID, CUSTOMER, QTY, TOTAL, DOC, BIG, ("each_one", Type::Integer, Risk::None)]),
    ("carts", &[ID, CUSTOMER, NAME]),
    (
        "lines",
        &[
            ID,
            ("cart_id", Type::Integer, Risk::None),
            ("product_id", Type::Integer, Risk::None),
            QTY,
            CODE,
            DOC,
            BIG,
        ],
    ),
    ("products", &[ID, NAME, TOTAL]),
];

pub(super) struct Generator {
    rng: Rng,
    kind: DatabaseKind,
    /// The columns of each select around this point, from the outermost.
    scopes: Vec<Vec<Column>>,
    /// The `WITH` queries that can be seen, each with the types of its columns.
    ctes: Vec<(String, Vec<Type>)>,
    aliases: usize,
    /// How many more tables the query may read.
    tables_left: usize,
}

pub(super) fn query(kind: DatabaseKind, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let tables_left = rng.usize(1..=5);
    let mut generator =
        Generator { rng, kind, scopes: Vec::new(), ctes: Vec::new(), aliases: 0, tables_left };
    let types = generator.types();
    generator.whole(&types)
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// MySQL lacks all but the first `in_mysql` choices.
    fn pick_portably(&mut self, in_mysql: usize, choices: &[&'static str]) -> &'static str {
        self.pick(if self.kind.is_mysql() { &choices[..in_mysql] } else { choices })
    }

    fn concatenated(&self, left: &str, right: &str) -> String {
        if self.kind.is_mysql() { format!("concat({left}, {right})") } else { format!("{left} || {right}") }
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn types(&mut self) -> Vec<Type> {
        (0..self.rng.usize(1..=3))
            .map(|_| self.pick(&[Type::Integer, Type::Integer, Type::Number, Type::Text, Type::Date]))
            .collect()
    }

    fn whole(&mut self, types: &[Type]) -> String {
        let with = match self.rng.u8(..12) {
            0 | 1 => {
                let types = self.types();
                let body = self.query(&types);
                // The name of a real table, which the query must not be able to take over from a confined relation.
                let name = if body.contains("carts") { "w" } else { self.pick(&["w", "carts"]) };
                self.ctes.push((name.into(), types));
                format!(
                    "WITH {name} AS {}({body}) ",
                    self.pick_portably(2, &["", "", "MATERIALIZED ", "NOT MATERIALIZED "])
                )
            }
            2 => {
                self.ctes.push(("r".into(), vec![Type::Integer]));
                format!(
                    "WITH RECURSIVE r (c0) AS (SELECT {} UNION SELECT l.id FROM r JOIN lines l ON l.cart_id = r.c0) ",
                    self.rng.u8(1..9)
                )
            }
            _ => String::new(),
        };
        with + &self.query(types)
    }

    /// Its columns are `c0`, `c1` and so on.
    fn query(&mut self, types: &[Type]) -> String {
        let mut query = self.select(types);
        while self.tables_left > 0 && self.one_in(7) {
            let operator = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
            query = format!("{query} {operator} {}", self.select(types));
        }
        if self.one_in(4) {
            let key = |position| {
                let key = if self.rng.bool() { format!("c{position}") } else { format!("{}", position + 1) };
                key + self.pick_portably(2, &["", " DESC", " ASC NULLS LAST", " DESC NULLS FIRST"])
            };
            let keys = Vec::from_iter((0..types.len()).map(key)).join(", ");
            query += &format!(" ORDER BY {keys} LIMIT {}{}", self.rng.u8(..6), self.pick(&["", " OFFSET 1"]));
        }
        query
    }

    fn select(&mut self, types: &[Type]) -> String {
        self.scopes.push(Vec::new());
        let from = self.from();
        let filter = if self.one_in(4) { String::new() } else { format!(" WHERE {}", self.condition(2)) };
        // An aggregate of only an outer query's columns would belong to that query.
        let own = self.scopes.split_off(self.scopes.len() - 1);
        let outer = std::mem::replace(&mut self.scopes, own);
        let mut rest = String::new();
        let mut outputs = Vec::new();
        let mut has_grouping_sets = false;
        if self.one_in(3) {
            let mut keys = Vec::new();
            let mut key_names = HashSet::new();
            for (position, of) in types.iter().enumerate() {
                let key = self.column(*of).filter(|_| self.rng.bool());
                key_names.extend(key.as_ref().map(|column| column.name.clone()));
                let key = key.map(|column| self.spelled(&column));
                let key = key.map(|key| {
                    if *of == Type::Text && self.rng.bool() {
                        format!("coalesce({key}, 'none')")
                    } else {
                        key
                    }
                });
                keys.extend(
                    key.clone().map(|key| if self.rng.bool() { key } else { format!("{}", position + 1) }),
                );
                outputs.push(key.unwrap_or_else(|| self.aggregate(*of)));
            }
            if !keys.is_empty() {
                // PostgreSQL's own answer depends on its plan if two keys of a grouping set are known to be equal, and
                // under `DISTINCT`.
                let may_roll_up = self.kind == DatabaseKind::Postgres
                    && key_names.len() == keys.len()
                    && !from.contains("JOIN");
                let wrapper = if may_roll_up { self.pick(&["", "ROLLUP", "CUBE"]) } else { "" };
                has_grouping_sets = !wrapper.is_empty();
                rest = if wrapper.is_empty() {
                    format!(" GROUP BY {}", keys.join(", "))
                } else {
                    format!(" GROUP BY {wrapper} ({})", keys.join(", "))
                };
            }
            if self.one_in(3) {
                rest += &format!(" HAVING {} > {}", self.aggregate(Type::Integer), self.rng.u8(..4));
            }
        } else {
            for of in types {
                outputs.push(if *of == Type::Integer && self.one_in(6) {
                    self.window()
                } else {
                    self.expr(*of, 2)
                });
            }
        }
        self.scopes = outer;
        let outputs = Vec::from_iter(
            outputs.iter().enumerate().map(|(position, output)| format!("{output} AS c{position}")),
        );
        format!(
            "SELECT {}{} FROM {from}{filter}{rest}",
            if has_grouping_sets { "" } else { self.pick(&["", "", "", "DISTINCT "]) },
            outputs.join(", ")
        )
    }

    fn from(&mut self) -> String {
        let (mut from, columns) = self.table();
        self.scope().extend(columns);
        let mut has_full_join = false;
        for _ in 0..2 {
            if self.tables_left == 0 || self.one_in(3) {
                break;
            }
            let left = self.scope().clone();
            let (table, right) = self.table();
            let key = |columns: &[Column], rng: &mut Rng| {
                rng.choice(Vec::from_iter(columns.iter().filter(|column| column.of == Type::Integer)))
                    .cloned()
            };
            let keys = key(&left, &mut self.rng).zip(key(&right, &mut self.rng));
            self.scope().extend(right);
            let kind = self.pick_portably(
                6,
                &["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "CROSS JOIN", "FULL JOIN"],
            );
            has_full_join |= kind == "FULL JOIN";
            from += &match keys.filter(|_| kind != "CROSS JOIN") {
                None => format!(" CROSS JOIN {table}"),
                Some((left, right))
                    if left.name == right.name && !from.contains(" JOIN ") && self.rng.bool() =>
                {
                    format!(" {kind} {table} USING ({})", left.name)
                }
                Some((left, right)) => {
                    let more = if !has_full_join && self.rng.bool() {
                        format!(" AND {}", self.test(1))
                    } else {
                        String::new()
                    };
                    format!(
                        " {kind} {table} ON {}.{} = {}.{}{more}",
                        left.table, left.name, right.table, right.name
                    )
                }
            };
        }
        from
    }

    fn scope(&mut self) -> &mut Vec<Column> {
        self.scopes.last_mut().unwrap()
    }

    fn table(&mut self) -> (String, Vec<Column>) {
        self.aliases += 1;
        let alias = format!("t{}", self.aliases);
        let numbered = |types: &[Type]| {
            let column = |(position, of): (usize, &Type)| Column {
                table: alias.clone(),
                name: format!("c{position}"),
                of: *of,
                risk: Risk::None,
            };
            types.iter().enumerate().map(column).collect()
        };
        if self.tables_left > 1 && self.one_in(5) {
            let types = self.types();
            let hidden = std::mem::take(&mut self.scopes);
            let query = self.query(&types);
            self.scopes = hidden;
            return (format!("({query}) AS {alias}"), numbered(&types));
        }
        self.tables_left = self.tables_left.saturating_sub(1);
        let (name, columns) = self.pick(&[&TABLES[..], &TABLES[3..4]].concat());
        let prefers_cte = self.rng.bool();
        if let Some((cte, types)) = self.ctes.iter().find(|(cte, _)| prefers_cte || cte == name) {
            return (format!("{cte} {alias}"), numbered(types));
        }
        let column = |(name, of, risk): &Definition| Column {
            table: alias.clone(),
            name: (*name).into(),
            of: *of,
            risk: *risk,
        };
        (format!("{name} {alias}"), columns.iter().map(column).collect())
    }

    fn column_where(&mut self, fits: impl Fn(&Column) -> bool) -> Option<Column> {
        let scopes = if self.one_in(3) { &self.scopes[..] } else { &self.scopes[self.scopes.len() - 1..] };
        self.rng.choice(Vec::from_iter(scopes.iter().flatten().filter(|column| fits(column)))).cloned()
    }

    fn column(&mut self, of: Type) -> Option<Column> {
        // After `doc = 'bob'`, SQLite may put `'bob'` into `doc ->> '$.k'` and fail, depending on its plan.
        let is_sqlite = self.kind == DatabaseKind::Sqlite;
        let is_read_as_json = |risk| matches!(risk, Risk::Digits | Risk::Json) && is_sqlite;
        self.column_where(|column| {
            column.of == of && column.risk != Risk::Labelled && !is_read_as_json(column.risk)
        })
    }

    /// Without its table, if nothing else has its name. Numbered names could be taken for a select's own aliases.
    fn spelled(&mut self, column: &Column) -> String {
        let is_unique = self.scopes.iter().flatten().filter(|other| other.name == column.name).count() == 1;
        let is_safe = is_unique && !column.name.ends_with(char::is_numeric) && self.tables_left == 0;
        match self.rng.u8(..6) {
            0 if is_safe => column.name.clone(),
            1 if is_safe => column.name.to_uppercase(),
            2 if self.kind.is_mysql() => format!("{}.`{}`", column.table, column.name),
            2 => format!("{}.\"{}\"", column.table, column.name),
            _ => format!("{}.{}", column.table, column.name),
        }
    }

    fn literal(&mut self, of: Type) -> String {
        match of {
            Type::Integer => self.pick(&["0", "1", "2", "3", "5", "8", "-1"]).into(),
            Type::Number => self.pick(&["0.5", "2.0", "2.25", "-3.0"]).into(),
            Type::Text if self.one_in(6) => self.concatenated("'HID'", "'DE'"),
            Type::Text => self.pick(&["'ann'", "'bob'", "'1'", "'o''neil'", "''"]).into(),
            Type::Date => format!(
                "{}{}",
                if self.kind == DatabaseKind::Sqlite { "" } else { "DATE " },
                self.pick(&["'2024-01-31'", "'2025-01-01'"])
            ),
        }
    }

    fn operand(&mut self, of: Type) -> String {
        self.column(of).map(|column| self.spelled(&column)).unwrap_or_else(|| self.literal(of))
    }

    /// An integer that fails on a hidden row.
    fn risky(&mut self) -> Option<String> {
        let column = self.column_where(|column| !matches!(column.risk, Risk::None | Risk::Labelled))?;
        let value = self.spelled(&column);
        Some(match (column.risk, self.kind) {
            // Few things fail in MySQL, but a float's overflow does.
            (Risk::Divisor, MySql(_)) => format!("CAST(exp(710 * ({value} = 0)) * {value} AS SIGNED)"),
            (Risk::Digits, MySql(_)) => format!("CAST(exp(710 * (length({value}) = 6)) * {value} AS SIGNED)"),
            (Risk::Json, MySql(_)) => format!("json_length({value})"),
            (_, MySql(_)) => format!("abs({value})"),
            (Risk::Divisor, _) => format!("60 / {value}"),
            (Risk::Digits, Postgres) if self.rng.bool() => format!("{value}::int"),
            (Risk::Digits, Postgres) => format!("CAST({value} AS integer)"),
            (Risk::Digits, Sqlite) => format!("json_extract({value}, '$')"),
            (Risk::Json, Postgres) => format!("({value}::jsonb ->> 'k')::int"),
            (Risk::Json, Sqlite) => format!("({value} ->> '$.k')"),
            _ => format!("CAST(abs({value}) AS integer)"),
        })
    }

    fn expr(&mut self, of: Type, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1).filter(|_| !self.one_in(3)) else {
            return if self.one_in(6) { self.literal(of) } else { self.operand(of) };
        };
        match (of, self.rng.u8(..10)) {
            (_, 0) => format!(
                "CASE WHEN {} THEN {} ELSE {} END",
                self.condition(depth),
                self.expr(of, depth),
                self.expr(of, depth)
            ),
            (_, 1) => format!(
                "{}({}, {})",
                self.pick(&["coalesce", "nullif"]),
                self.expr(of, depth),
                self.expr(of, depth)
            ),
            (_, 2) if self.tables_left > 0 => {
                self.scopes.push(Vec::new());
                let from = self.from();
                let filter = self.condition(1);
                let own = self.scopes.split_off(self.scopes.len() - 1);
                let outer = std::mem::replace(&mut self.scopes, own);
                let aggregate = self.aggregate(of);
                self.scopes = outer;
                format!("(SELECT {aggregate} FROM {from} WHERE {filter})")
            }
            (Type::Integer, 3..=5) => self.risky().unwrap_or_else(|| self.operand(of)),
            (Type::Integer, 6) => format!("length({})", self.expr(Type::Text, depth)),
            (Type::Integer | Type::Number, 7) => format!("- ({})", self.expr(of, depth)),
            (Type::Integer | Type::Number, _) => format!(
                "{} {} {}",
                self.expr(of, depth),
                self.pick(&["+", "-", "*"]),
                self.expr(Type::Integer, depth)
            ),
            (Type::Text, 3) => {
                format!("{}({})", self.pick(&["upper", "lower", "trim"]), self.expr(of, depth))
            }
            (Type::Text, 4) => format!("substr({}, 2, 2)", self.expr(of, depth)),
            (Type::Text, 5) => format!("replace({}, {}, 'xyz')", self.expr(of, depth), self.operand(of)),
            (Type::Text, 6) if self.kind.is_mysql() => format!("concat({})", self.expr(Type::Integer, depth)),
            (Type::Text, 6) => format!("CAST({} AS text)", self.expr(Type::Integer, depth)),
            (Type::Text, 7) if let Some(tier) = self.column_where(|column| column.risk == Risk::Labelled) => {
                format!("lower({})", self.spelled(&tier))
            }
            (Type::Text, _) => {
                let [left, right] = [(); 2].map(|()| self.expr(of, depth));
                self.concatenated(&left, &right)
            }
            (Type::Date, _) if self.kind.is_mysql() => format!("({} + INTERVAL 1 DAY)", self.expr(of, depth)),
            (Type::Date, _) if self.kind == Postgres => format!("({} + 1)", self.expr(of, depth)),
            (Type::Date, _) => format!("date({}, '+1 day')", self.expr(of, depth)),
        }
    }

    /// It has no parentheses, so the database's precedence decides what it means.
    fn condition(&mut self, depth: u8) -> String {
        let mut condition = self.test(depth);
        while self.one_in(3) {
            condition = format!(
                "{condition} {} {}",
                self.pick(&["AND", "AND", "OR", "OR", "AND NOT"]),
                self.test(depth)
            );
        }
        condition
    }

    fn test(&mut self, depth: u8) -> String {
        let of = self.column_where(|_| true).map_or(Type::Integer, |column| column.of);
        let null_safe = if self.kind.is_mysql() { "<=>" } else { "IS DISTINCT FROM" };
        let operator = self.pick(&["=", "=", "=", "<", "<=", ">", ">=", "<>", null_safe]);
        let not = self.pick(&["", "", "NOT "]);
        match self.rng.u8(..16) {
            0 if depth > 0 => format!("({})", self.condition(depth - 1)),
            1 => format!("{} IS {not}NULL", self.expr(of, depth)),
            2 => format!("{} {not}IN ({}, {})", self.operand(of), self.literal(of), self.literal(of)),
            3 => {
                format!("{} {not}BETWEEN {} AND {}", self.operand(of), self.literal(of), self.expr(of, depth))
            }
            4 => format!(
                "{} {not}LIKE {}",
                self.operand(Type::Text),
                self.pick_portably(4, &["'a%'", "'%b'", "'H%'", "'b!%%' ESCAPE '!'", "'_' || '%'"])
            ),
            5 if self.tables_left > 0 => format!("{not}EXISTS ({})", self.query(&[of])),
            6 if self.tables_left > 0 => format!("{} {not}IN ({})", self.operand(of), self.query(&[of])),
            7 if let Some(tier) = self.column_where(|column| column.risk == Risk::Labelled) => {
                format!(
                    "{} {}",
                    self.spelled(&tier),
                    self.pick(&["= 'paid'", "<> 'free'", "IN ('free', '7')", "= '7'"])
                )
            }
            8 | 9 if let Some(risky) = self.risky() => {
                format!("{risky} {operator} {}", self.expr(Type::Integer, 0))
            }
            10 => format!("{} {operator} {}", self.literal(of), self.operand(of)),
            11 | 12 => format!("{} {operator} {}", self.operand(of), self.literal(of)),
            13 => format!("{} {operator} {}", self.operand(of), self.operand(of)),
            _ => format!("{} {operator} {}", self.expr(of, depth), self.expr(of, depth)),
        }
    }

    fn aggregate(&mut self, of: Type) -> String {
        let tables_left = std::mem::take(&mut self.tables_left);
        let scopes = self.scopes.clone();
        // No name may be left without its table, because the outer queries' columns are out of sight here.
        self.scopes.insert(0, Vec::new());
        self.scopes[0].clone_from(&scopes[0]);
        let call = match (of, self.rng.u8(..5)) {
            (Type::Integer, 0) => "count(*)".into(),
            (Type::Integer, 1) => format!("count(DISTINCT {})", self.expr(Type::Text, 1)),
            (Type::Integer, 2) | (Type::Number, 0 | 1) => format!("sum({})", self.expr(of, 1)),
            (Type::Number, 2) => format!("avg({})", self.expr(Type::Integer, 1)),
            _ => format!("{}({})", self.pick(&["min", "max"]), self.expr(of, 1)),
        };
        let filter = if self.one_in(5) && !self.kind.is_mysql() {
            format!(" FILTER (WHERE {})", self.test(0))
        } else {
            String::new()
        };
        self.scopes = scopes;
        self.tables_left = tables_left;
        call + &filter
    }

    fn window(&mut self) -> String {
        let value = self.operand(Type::Integer);
        let function = self.pick(&[
            "rank()".into(),
            "dense_rank()".into(),
            "count(*)".into(),
            format!("sum({value})"),
            format!("max({value})"),
        ]);
        let partition = if self.rng.bool() {
            format!("PARTITION BY {} ", self.operand(Type::Text))
        } else {
            String::new()
        };
        let frame = self.pick_portably(
            2,
            &["", "", " GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING", " RANGE UNBOUNDED PRECEDING"],
        );
        format!("{function} OVER ({partition}ORDER BY {} + 0{frame})", self.expr(Type::Integer, 1))
    }
}
