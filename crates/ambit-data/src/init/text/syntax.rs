//! Pieces of TOML, laid out for reading.

use ambit_core::text::printable;
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

const MAX_LINE: usize = 110;

/// Escapes `${`, which would otherwise read an environment variable.
pub(in crate::init) fn string(text: &str) -> String {
    TomlStringBuilder::new(&text.replace("${", "$${")).as_default().to_toml_value()
}

pub(in crate::init) fn key(name: &str) -> String {
    TomlKeyBuilder::new(name).as_default().to_toml_key()
}

/// `None` for no items.
pub(in crate::init) fn list<'a>(name: &str, items: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let items = Vec::from_iter(items.into_iter().map(string));
    let flat = format!("{name} = [{}]", items.join(", "));
    let wrapped =
        || format!("{name} = [\n{}\n]", fill(items.iter().map(|item| format!("{item},")), "  ", "  "));
    (!items.is_empty()).then(|| if flat.len() <= MAX_LINE { flat } else { wrapped() })
}

pub(super) fn inline_table(members: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let members = members.into_iter().map(|(name, value)| format!("{} = {value}", key(name.as_ref())));
    format!("{{ {} }}", Vec::from_iter(members).join(", "))
}

/// Names from the database may have line breaks, which would end the comment.
pub(in crate::init) fn comment(text: &str) -> String {
    format!("# {}", printable(text))
}

/// A paragraph of a comment. Its later lines are indented.
pub(super) fn paragraph(text: &str) -> String {
    fill(printable(text).split(' ').map(Into::into), "# ", "#   ")
}

fn fill(words: impl Iterator<Item = String>, first_indent: &str, indent: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < MAX_LINE => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("{indent}{word}")),
            None => lines.push(format!("{first_indent}{word}")),
        }
    }
    lines.join("\n")
}
