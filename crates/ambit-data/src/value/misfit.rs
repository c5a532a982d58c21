//! Stored values that are not of their column's type, which SQLite allows.

use super::{Cell, Kind, decimal, time::Written};

/// Whether a value cannot be read as its kind. A blank is no value, like null.
pub(crate) fn misfits(kind: Kind, cell: &Cell) -> bool {
    match (kind, cell) {
        (_, Cell::Null) | (Kind::Text | Kind::Json | Kind::Bytes, _) => false,
        (_, Cell::Text(text)) if text.trim().is_empty() => false,
        (Kind::Boolean, _) => boolean(cell).is_none(),
        (Kind::Date | Kind::Timestamp, Cell::Text(text)) => Written::parse(text).is_none(),
        (Kind::Date | Kind::Timestamp, _) | (_, Cell::Bytes(_)) => true,
        (_, Cell::Text(text)) => decimal::parse(text).is_none(),
        (_, Cell::Integer(_) | Cell::Real(_)) => false,
    }
}

/// The words for true and false that frameworks store, such as Rails' `t` and `f`.
const BOOLEAN_WORDS: [[&str; 2]; 6] =
    [["0", "1"], ["f", "t"], ["false", "true"], ["n", "y"], ["no", "yes"], ["off", "on"]];

pub(crate) fn boolean(cell: &Cell) -> Option<bool> {
    match cell {
        Cell::Integer(flag @ (0 | 1)) => Some(*flag == 1),
        Cell::Text(text) => BOOLEAN_WORDS
            .as_flattened()
            .iter()
            .position(|word| word.eq_ignore_ascii_case(text.trim()))
            .map(|at| at % 2 == 1),
        _ => None,
    }
}

/// In the words of the example, so that the app still finds the row.
pub(crate) fn boolean_like(flag: bool, example: &Cell) -> Cell {
    let Cell::Text(example) = example else { return Cell::Integer(flag.into()) };
    let Some(pair) =
        BOOLEAN_WORDS.iter().find(|pair| pair.iter().any(|word| word.eq_ignore_ascii_case(example)))
    else {
        return Cell::Integer(flag.into());
    };
    let word = pair[usize::from(flag)];
    Cell::Text(match example.chars().filter(char::is_ascii_uppercase).count() {
        0 => word.into(),
        1 if example.len() > 1 => word[..1].to_uppercase() + &word[1..],
        _ => word.to_uppercase(),
    })
}
