//! Fuzzing that keeps a sample's structure, so that most inputs get past the first check.
//! `AMBIT_FUZZ=100` tries a hundred times as many inputs.

use fastrand::Rng;
use serde_json::{Value, json};

const PIECES: [&str; 24] = [
    "{",
    "}",
    "${",
    "$",
    "$$",
    "'",
    "\"",
    "--",
    "/*",
    "*/",
    ";",
    "\n",
    "\0",
    "\\",
    "/",
    "..",
    "#",
    "%",
    "é",
    "😀",
    ".",
    " ",
    "{caller.tenant}",
    "{caller.user}",
];

/// One generator for each input, seeded by its number.
pub fn rounds(count: u64) -> impl Iterator<Item = Rng> {
    let factor = std::env::var("AMBIT_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    (0..count * factor).map(Rng::with_seed)
}

pub fn text(sample: &str, rng: &mut Rng) -> String {
    let mut characters = Vec::from_iter(sample.chars());
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=characters.len());
        let end = characters.len().min(start + rng.usize(..4));
        let repeated = String::from_iter(&characters[rng.usize(..=start)..end]);
        let piece = [PIECES[rng.usize(..PIECES.len())], "", &repeated][rng.usize(..5).saturating_sub(2)];
        characters.splice(start..end, piece.chars());
    }
    String::from_iter(characters)
}

pub fn json(sample: &Value, rng: &mut Rng) -> Value {
    let (mut mutant, mut places) = (sample.clone(), Vec::new());
    list(sample, String::new(), &mut places);
    for _ in 0..rng.usize(1..4) {
        let [here, elsewhere] = [(); 2].map(|()| &places[rng.usize(..places.len())]);
        let Some(value) = mutant.pointer_mut(here) else { continue };
        let other = sample.pointer(elsewhere).unwrap().clone();
        let odd = json!([
            null,
            true,
            0,
            -1,
            1e308,
            0.5,
            u32::MAX,
            u64::MAX,
            i64::MIN,
            "",
            "x".repeat(300),
            [],
            {},
            [[]],
            [null]
        ]);
        match (rng.u8(..6), value) {
            (0..2, Value::String(old)) => *old = text(old, rng),
            (0, Value::Array(items)) => items.extend(items.clone()),
            (1, Value::Array(items)) => _ = items.pop(),
            (0..2, Value::Object(members)) if !members.is_empty() => {
                let name = members.keys().nth(rng.usize(..members.len())).unwrap().clone();
                let moved = members.remove(&name).unwrap();
                members.extend(rng.bool().then(|| (text(&name, rng), moved)));
            }
            (2, value @ Value::Object(_)) => value["$ref"] = format!("#{elsewhere}").into(),
            (2..4, value) => *value = other,
            (_, value) => *value = odd[rng.usize(..odd.as_array().unwrap().len())].clone(),
        }
    }
    mutant
}

fn list(value: &Value, pointer: String, places: &mut Vec<String>) {
    let members = value.as_object().into_iter().flatten();
    let members = members.map(|(name, member)| (name.replace('~', "~0").replace('/', "~1"), member));
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    members.chain(items).for_each(|(step, inner)| list(inner, format!("{pointer}/{step}"), places));
    places.push(pointer);
}
