//! A value in a JSON or TOML file. Its accessors record a problem in place of failing, so one pass finds them all.

use std::{cell::RefCell, fmt, path::Path};

use ambit_core::{
    KeyPath,
    text::{printable, quoted},
};
use serde::Serialize;
use serde_json::Value;

use crate::input;

/// Placeholder words, matched only in capitals, because a server may well manage a todo list.
const MARKERS: [&str; 5] = ["TODO", "FIXME", "TBD", "XXX", "PLACEHOLDER"];
/// Placeholder phrases, matched as whole words in any case.
const PHRASES: [&str; 13] = [
    "change me",
    "changeme",
    "example com",
    "example net",
    "example org",
    "lorem ipsum",
    "replace me",
    "your description",
    "your name",
    "your org",
    "your repo",
    "your user",
    "your username",
];
/// Keys whose values show a user what to fill in, and so may hold placeholders.
const FOR_USERS: [&str; 2] = ["placeholder", "valueHint"];

#[derive(Serialize)]
pub(crate) struct MetadataProblem {
    file: String,
    /// Empty for the file as a whole.
    key: String,
    message: String,
}

impl fmt::Display for MetadataProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.key.is_empty() { "" } else { ": " };
        write!(f, "{}: {}{colon}{}", printable(&self.file), self.key, printable(&self.message))
    }
}

pub(super) struct Document<'a> {
    pub(super) file: &'a Path,
    value: Value,
    problems: &'a RefCell<Vec<MetadataProblem>>,
}

impl<'a> Document<'a> {
    pub(super) fn read(file: &'a Path, problems: &'a RefCell<Vec<MetadataProblem>>) -> Option<Self> {
        let mut document = Self { file, value: Value::Null, problems };
        document.value = parse(file).map_err(|why| document.root().report(why)).ok()?;
        Some(document)
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { document: self, at: KeyPath::default(), value: &self.value }
    }
}

pub(super) fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub(super) fn parse(file: &Path) -> Result<Value, String> {
    let text = input::file(file)?;
    let value: Value = match is_toml(file) {
        true => toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().unwrap_or_default().start);
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            format!("it is not valid TOML: {} at line {line}", error.message())
        })?,
        false => serde_json::from_str(&text).map_err(|error| format!("it is not valid JSON: {error}"))?,
    };
    if value.is_object() { Ok(value) } else { Err("it must hold an object".into()) }
}

pub(super) struct Node<'a> {
    document: &'a Document<'a>,
    at: KeyPath,
    /// Null where it is missing.
    pub(super) value: &'a Value,
}

impl<'a> Node<'a> {
    pub(super) fn get(&self, name: &str) -> Self {
        Self { document: self.document, at: self.at.join(name), value: &self.value[name] }
    }

    /// The same key with another value, such as one inherited from the workspace.
    pub(super) fn with_value(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    pub(super) fn optional(&self, name: &str) -> Option<Self> {
        Some(self.get(name)).filter(|member| !member.value.is_null())
    }

    pub(super) fn report(&self, message: impl Into<String>) {
        let file = self.document.file.display().to_string();
        let key = self.at.to_string();
        self.document.problems.borrow_mut().push(MetadataProblem { file, key, message: message.into() });
    }

    fn expected<T>(&self, found: Option<T>, kind: &str) -> Option<T> {
        if found.is_none() {
            self.report(if self.value.is_null() {
                "it is missing".into()
            } else {
                format!("it must be {kind}")
            });
        }
        found
    }

    pub(super) fn text(&self) -> Option<&'a str> {
        self.expected(self.value.as_str().filter(|text| !text.trim().is_empty()), "text that is not blank")
    }

    pub(super) fn text_within(&self, characters: usize) -> Option<&'a str> {
        let text = self.text()?;
        if text.chars().count() > characters {
            self.report(format!("it has {} characters, and may have {characters}", text.chars().count()));
        }
        Some(text)
    }

    pub(super) fn require(&self, holds: bool, kind: &str) {
        self.expected(holds.then_some(()), kind);
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = Self> + use<'a> {
        self.items().into_iter().filter_map(Self::object)
    }

    pub(super) fn object(self) -> Option<Self> {
        self.expected(self.value.as_object(), "an object").map(|_| self)
    }

    /// A list that is missing is empty.
    pub(super) fn items(&self) -> Vec<Self> {
        let items = (!self.value.is_null()).then(|| self.expected(self.value.as_array(), "a list")).flatten();
        let item = |(index, value)| Self { document: self.document, at: self.at.join(index), value };
        items.into_iter().flatten().enumerate().map(item).collect()
    }

    pub(super) fn one_of(&self, choices: &[&str]) -> Option<&'a str> {
        let chosen = self.value.as_str().filter(|text| choices.contains(text));
        self.expected(chosen, &format!("one of {}", ambit_core::text::quoted_list(choices)))
    }

    pub(super) fn version(&self) -> Option<&'a str> {
        let text = self.text_within(255)?;
        if semver::Version::parse(text).is_err() {
            self.report(format!("{} is not a semantic version, such as 1.2.3", quoted(text)));
        }
        Some(text)
    }

    pub(super) fn check_placeholders(&self) {
        match self.value {
            Value::String(text) => {
                placeholder_in(text)
                    .inspect(|found| self.report(format!("it holds the placeholder text {}", quoted(found))));
            }
            Value::Array(_) => self.items().iter().for_each(Self::check_placeholders),
            Value::Object(members) => {
                members
                    .keys()
                    .filter(|name| !FOR_USERS.contains(&name.as_str()))
                    .for_each(|name| self.get(name).check_placeholders());
            }
            _ => {}
        }
    }
}

fn placeholder_in(text: &str) -> Option<&'static str> {
    let words: Vec<_> =
        text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let spaced = format!(" {} ", words.join(" ")).to_lowercase();
    let lower = text.to_lowercase();
    // Prose may say "on your server" or "in your repo". A name, or the start of a text, may not.
    let is_prose = text.contains(' ');
    let holds = |phrase: &&str| match spaced.find(&format!(" {phrase} ")) {
        Some(position) => position == 0 || !(is_prose && phrase.starts_with("your")),
        None => false,
    };
    let marker = MARKERS.into_iter().find(|marker| words.contains(marker));
    let other = ["<your", "todo:", "your-server"].into_iter().find(|sign| lower.contains(sign));
    marker.or(other).or_else(|| PHRASES.into_iter().find(holds))
}
