//! Booleans that are stored as words, such as Rails' `t` and `f`.

/// Each pair is false, then true.
const WORDS: [[&str; 2]; 6] =
    [["0", "1"], ["f", "t"], ["false", "true"], ["n", "y"], ["no", "yes"], ["off", "on"]];

pub(crate) fn parse(text: &str) -> Option<bool> {
    let position = WORDS.as_flattened().iter().position(|word| word.eq_ignore_ascii_case(text.trim()))?;
    Some(position % 2 == 1)
}

/// Spells the flag in the same words and case as the example, so that the app's own queries still find the row.
pub(crate) fn spelled_like(flag: bool, example: &str) -> Option<String> {
    let pair = WORDS.iter().find(|pair| pair.iter().any(|word| word.eq_ignore_ascii_case(example)))?;
    let word = pair[usize::from(flag)];
    Some(match example.chars().filter(char::is_ascii_uppercase).count() {
        0 => word.into(),
        1 if example.len() > 1 => word[..1].to_uppercase() + &word[1..],
        _ => word.to_uppercase(),
    })
}
