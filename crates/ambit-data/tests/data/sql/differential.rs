//! The law: a caller gets what the database would return if it held only what that caller may see.

use std::time::{Duration, Instant};

use ambit_core::ErrorCode;
use ambit_test_support::mutate;
use fastrand::Rng;

use super::{
    generator,
    world::{ENTITIES, HIDDEN, World, rows_of},
};
use crate::engines::{DatabaseKind, on_every_engine};

/// Each world has other rows, and a new journal.
const QUERIES_IN_A_WORLD: u64 = 5000;
const MAX_ROWS: usize = 200;

on_every_engine!(
    a_query_gives_what_the_callers_rows_alone_would,
    the_comparison_notices_a_table_that_is_not_confined,
    a_mangled_query_is_answered_or_refused_and_shows_nothing_hidden,
);

#[derive(Debug, Default)]
struct Tally {
    with_rows: u64,
    empty: u64,
    failed_on_both: u64,
    disagreements: Vec<String>,
}

async fn compare(kind: DatabaseKind, entities: &str, seeds: impl IntoIterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    let first_of_world = |seed: &u64| seed - seed % QUERIES_IN_A_WORLD;
    for seeds in Vec::from_iter(seeds).chunk_by(|a, b| first_of_world(a) == first_of_world(b)) {
        let world = World::new(kind, entities, &mut Rng::with_seed(first_of_world(&seeds[0]))).await;
        for &seed in seeds {
            let sql = generator::query(kind, seed);
            match tokio::join!(world.directly(&sql), world.app.sql(&sql)) {
                (Ok(expected), Ok(result))
                    if is_same(&expected, &rows_of(&result), result["truncated"] == true) =>
                {
                    *(if expected.is_empty() { &mut tally.empty } else { &mut tally.with_rows }) += 1;
                }
                (Err(_), Err(error))
                    if error.code() == ErrorCode::BadRequest && !error.message().contains(HIDDEN) =>
                {
                    tally.failed_on_both += 1
                }
                (expected, found) => {
                    let found = found.map(|result| rows_of(&result));
                    tally
                        .disagreements
                        .push(format!("seed {seed}: {sql}\n  alone: {expected:?}\n  Ambit: {found:?}"));
                }
            }
        }
    }
    tally
}

fn is_same(expected: &[Vec<String>], found: &[Vec<String>], is_truncated: bool) -> bool {
    match expected.len() > MAX_ROWS {
        true => {
            is_truncated
                && found.len() == MAX_ROWS
                && found.iter().all(|row| expected.binary_search(row).is_ok())
        }
        false => !is_truncated && expected == found,
    }
}

/// `AMBIT_SQL_QUERIES` sets how many queries it tries. `AMBIT_SQL_SEEDS` lists single ones, separated by spaces.
async fn a_query_gives_what_the_callers_rows_alone_would(kind: DatabaseKind) {
    let count = std::env::var("AMBIT_SQL_QUERIES").map_or(1500, |count| count.parse().unwrap());
    let listed = std::env::var("AMBIT_SQL_SEEDS").ok();
    let seeds: Vec<u64> = listed.map_or_else(
        || (0..count).collect(),
        |seeds| seeds.split_whitespace().map(|seed| seed.parse().unwrap()).collect(),
    );
    let count = seeds.len() as u64;
    let Tally { with_rows, empty, failed_on_both, mut disagreements } = compare(kind, ENTITIES, seeds).await;
    eprintln!(
        "{kind:?}: {with_rows} with rows, {empty} empty, {failed_on_both} failed on both, {} disagree",
        disagreements.len()
    );
    disagreements.sort_by_key(String::len);
    assert!(disagreements.is_empty(), "{}", disagreements[..disagreements.len().min(200)].join("\n"));
    assert!(with_rows > count / 3 && failed_on_both <= count / 10);
}

async fn the_comparison_notices_a_table_that_is_not_confined(kind: DatabaseKind) {
    let unconfined = ENTITIES.replace("tenant = { via = 'cart' }", "shared = true");
    assert!(compare(kind, &unconfined, 0..50).await.disagreements.len() >= 5);
}

/// Words that would reach outside the query, or that belong somewhere else in one.
const WORDS: &str = "( ) , . * ; ' \" ` [ ] -- /* */ $1 ? :a @a $$ :: -> || % \\ 0x1F X'00' 1e999 9223372036854775808 \
    E'\\0' U&'a' NULL TRUE SELECT FROM WHERE AS ON USING NATURAL LATERAL WITH RECURSIVE UNION VALUES TABLE ONLY IN ANY ALL \
    OVER WINDOW FILTER GROUP BY ORDER LIMIT FOR UPDATE INTO ARRAY ROW CAST COLLATE INTERVAL EXISTS DELETE RETURNING \
    org pay gone unlisted rowid _rowid_ oid ctid xmin tableoid user current_schema regclass public main customers carts \
    lines t1 t2 ambit_with_1 ambit_key0 sqlite_master pg_class pg_stats json_each to_jsonb row_to_json query_to_xml";

async fn a_mangled_query_is_answered_or_refused_and_shows_nothing_hidden(kind: DatabaseKind) {
    let words = Vec::from_iter(WORDS.split_whitespace());
    let rounds = Vec::from_iter(mutate::rounds(1000));
    let qualifier = regex::Regex::new(r"(t\d+)\.").unwrap();
    let mut answered = 0;
    let mut slowest = Duration::ZERO;
    for batch in rounds.chunks(QUERIES_IN_A_WORLD as usize) {
        let world = World::new(kind, ENTITIES, &mut Rng::with_seed(0)).await;
        for mut rng in batch.iter().cloned() {
            let valid = generator::query(kind, rng.u64(..))
                .replace('(', " ( ")
                .replace(')', " ) ")
                .replace(',', " , ");
            let valid = qualifier.replace_all(&valid, "$1 . ");
            let mut tokens = Vec::from_iter(valid.split_whitespace());
            for _ in 0..rng.usize(1..=2) {
                let at = rng.usize(..tokens.len());
                // A word of the same sort often leaves the query valid.
                let sort = |word: &str| {
                    word.chars()
                        .next()
                        .map(|first| (first.is_lowercase(), first.is_uppercase(), first.is_numeric()))
                };
                let source = if rng.bool() { &words } else { &tokens };
                let alike = Vec::from_iter(source.iter().filter(|word| sort(word) == sort(tokens[at])));
                let word = *rng
                    .choice(alike)
                    .filter(|_| rng.u8(..4) > 0)
                    .unwrap_or_else(|| rng.choice(source).unwrap());
                match rng.u8(..8) {
                    0 => _ = tokens.remove(at),
                    1 => tokens.insert(at, word),
                    _ => tokens[at] = word,
                }
            }
            let sql = if rng.u8(..5) == 0 { mutate::text(&valid, &mut rng) } else { tokens.join(" ") };
            let started = Instant::now();
            let shown = match world.app.sql(&sql).await {
                Ok(result) => {
                    answered += 1;
                    result["rows"].to_string()
                }
                Err(error) => {
                    assert!(
                        matches!(error.code(), ErrorCode::BadRequest | ErrorCode::Timeout),
                        "{sql}: {error:?}"
                    );
                    error.message().into()
                }
            };
            slowest = slowest.max(started.elapsed());
            assert!(
                !shown.contains(HIDDEN) && !shown.contains("[777") && !shown.contains(",777"),
                "{sql}: {shown}"
            );
        }
    }
    eprintln!("{kind:?}: {answered} of {} were answered, and the slowest took {slowest:?}", rounds.len());
    assert!(answered > rounds.len() / 20);
}
