//! How a row is named to people, such as `Invoice {number}`.

use std::fmt;

use serde_json::{Map, Value};

#[derive(Debug)]
pub(crate) struct Title(Vec<Part>);

#[derive(Debug)]
enum Part {
    Text(String),
    Field(String),
}

impl Title {
    /// `field_name` turns what is in braces into the name that callers see, or fails.
    pub(super) fn parse<E>(
        mut template: &str,
        mut field_name: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<Self, E> {
        let mut parts = Vec::new();
        while let Some((text, rest)) = template.split_once('{')
            && let Some((name, rest)) = rest.split_once('}')
        {
            parts.extend([Part::Text(text.into()), Part::Field(field_name(name.trim())?)]);
            template = rest;
        }
        parts.push(Part::Text(template.into()));
        Ok(Self(parts))
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Field(name) = part { Some(name.as_str()) } else { None })
    }

    /// `None` if the row lacks one of the fields, as it does for a caller who may not see it.
    pub(crate) fn of_row(&self, row: &Map<String, Value>) -> Option<String> {
        let text = self.0.iter().map(|part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Field(name) => row.get(name).map(|value| match value {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }),
        });
        Some(text.collect::<Option<String>>()?.trim().to_owned())
    }
}

impl fmt::Display for Title {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Field(name) => write!(f, "{{{name}}}"),
        })
    }
}
