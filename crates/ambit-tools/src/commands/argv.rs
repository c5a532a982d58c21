//! Builds a command's arguments from the configured `argv` and a call's input.

use ambit_core::{CallerText, Error, Identity, KeyPath, Problem, portable::items, text::quoted};
use serde_json::Value;

use super::CommandSpec;
use crate::source::text_of;

/// Linux's limit for a single argument.
const MAX_ARGUMENT_BYTES: usize = 128 * 1024 - 1;

pub(super) enum Element {
    Text(CallerText),
    /// The name of one of the call's arguments.
    Argument(String),
}

impl Element {
    pub(super) fn of(text: &CallerText, input: &Value) -> Self {
        let name = text.as_written().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        name.filter(|name| input["properties"].get(name).is_some())
            .map_or_else(|| Self::Text(text.clone()), |name| Self::Argument(name.into()))
    }

    /// Returns no value for an omitted argument, and several for a list.
    pub(super) fn values(&self, arguments: &Value, caller: &Identity) -> Vec<String> {
        match self {
            Self::Text(text) => vec![filled(text, caller)],
            Self::Argument(name) => match &arguments[name] {
                Value::Null => Vec::new(),
                Value::Array(items) => items.iter().map(text_of).collect(),
                value => vec![text_of(value)],
            },
        }
    }
}

/// Fills in the caller's placeholders. Inside a longer text, which may be a path or a script, they are
/// percent-encoded.
pub(crate) fn filled(text: &CallerText, caller: &Identity) -> String {
    if text.is_placeholder() { text.fill(caller) } else { text.fill_encoded(caller) }
}

/// The arguments of a command line that has no input placeholders, such as an MCP server's.
pub(crate) fn argv_without_input(command: &[CallerText], caller: &Identity) -> Result<Vec<String>, Error> {
    fill(&Vec::from_iter(command.iter().skip(1).cloned().map(Element::Text)), &Value::Null, caller)
}

pub(super) fn fill(elements: &[Element], arguments: &Value, caller: &Identity) -> Result<Vec<String>, Error> {
    let mut argv = Vec::new();
    let mut are_options_over = false;
    for element in elements {
        let (name, is_from_config) = match element {
            Element::Argument(name) => (name.as_str(), false),
            Element::Text(text) => (text.as_written(), !text.as_written().starts_with("{caller")),
        };
        for value in element.values(arguments, caller) {
            let fault = match value.as_bytes() {
                [b'-', ..] if !is_from_config && !are_options_over => "must not start with `-`",
                bytes if bytes.contains(&0) => "must not hold a NUL",
                bytes if bytes.len() > MAX_ARGUMENT_BYTES => "must be shorter than 128 KiB",
                _ => {
                    are_options_over |= is_from_config && value == "--";
                    argv.push(value);
                    continue;
                }
            };
            return Err(Error::invalid_arguments(format!("{} {fault}.", quoted(name))));
        }
    }
    Ok(argv)
}

impl CommandSpec {
    pub(super) fn argv_problems(&self, input: &Value, at: &KeyPath) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (name, schema) in input["properties"].as_object().into_iter().flatten() {
            let slot = format!("{{{name}}}");
            let before = problems.len();
            let is_optional =
                !items(&input["required"]).contains(&name.as_str().into()) && schema.get("default").is_none();
            let is_list = schema["type"] == "array" || items(&schema["type"]).contains(&"array".into());
            let slots = self
                .argv
                .iter()
                .enumerate()
                .map(|(index, text)| (at.join("argv").join(index), text, Some(index)));
            let mut is_used = false;
            for (at, text, index) in slots.chain(self.stdin.iter().map(|text| (at.join("stdin"), text, None)))
            {
                let text = text.as_written();
                is_used |= text == slot;
                // `${name}` is a shell variable, not a placeholder.
                let fault = if text != slot && text.replace(&format!("${slot}"), "").contains(&slot) {
                    "must be a whole element"
                } else if text == slot && index == Some(0) {
                    "cannot choose the program"
                } else if text == slot
                    && (is_optional || is_list)
                    && index.is_some_and(|index| index + 1 < self.argv.len())
                {
                    "would shift what follows it; only the last element may be a list, or be optional without a `default`"
                } else {
                    continue;
                };
                problems.push(at.error(format!("{} {fault}", quoted(&slot))));
            }
            if !is_used && problems.len() == before {
                problems.push(
                    at.join("input").error(format!("neither `argv` nor `stdin` uses {}", quoted(&slot))),
                );
            }
        }
        problems
    }
}
