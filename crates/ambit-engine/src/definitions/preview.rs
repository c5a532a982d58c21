//! What a call will do, as people are shown it.

use std::collections::BTreeSet;

use ambit_core::{Audience, Role, text::visible};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a tool says about a call that it has not made.
#[derive(Debug, Clone, Default)]
pub struct Preview {
    pub shown: Shown,
    /// Stands for the state that was seen. The tool gets it back with the approved call, and nobody else sees it.
    pub state: Value,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shown {
    /// Members named `before` and `after` are shown side by side, and one named `diff` line by line.
    pub preview: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub private: Vec<Private>,
}

/// A member that only some may see, so that hiding it needs no tool.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Private {
    /// The members of the preview, or of the call's result, that hold it.
    pub within: Vec<String>,
    pub name: String,
    pub roles: Audience,
}

impl Preview {
    /// One that any approver may see whole, and that stands for no state.
    pub fn public(preview: Value) -> Self {
        Self { shown: Shown { preview, private: Vec::new() }, state: Value::Null }
    }
}

impl Shown {
    /// Removes from a preview or result what these roles may not see, and returns how many names that took.
    pub(crate) fn conceal(private: &[Private], from: &mut Value, held: &BTreeSet<Role>) -> usize {
        let hidden = private.iter().filter(|member| !member.roles.includes(held));
        let mut remove = |member: &&Private| {
            let removed = member
                .within
                .iter()
                .filter_map(|holder| from.get_mut(holder)?.as_object_mut()?.shift_remove(&member.name));
            removed.count() > 0
        };
        hidden.filter(|member| remove(member)).count()
    }
}

/// One line for each member, in which no stored or proposed text can pose as another line or hide.
pub fn describe(preview: &Value) -> Vec<String> {
    let Some(members) = preview.as_object() else { return vec![visible(preview)] };
    let name = |name: &String| visible(&name.as_str().into()).trim_matches('"').to_owned();
    let side = |side: &str| members.get(side).and_then(Value::as_object);
    let is_side = |(key, value): &(&String, &Value)| {
        ["before", "after"].contains(&key.as_str()) && (value.is_object() || value.is_null())
    };
    let others = members.iter().filter(|member| !is_side(member)).flat_map(|(key, value)| match value {
        Value::String(diff) if key == "diff" => diff.split_terminator('\n').map(diff_line).collect(),
        _ => vec![format!("{}: {}", name(key), visible(value))],
    });
    let keys: indexmap::IndexSet<_> =
        [side("before"), side("after")].into_iter().flatten().flat_map(Map::keys).collect();
    let sides =
        keys.into_iter().map(|key| match [side("before"), side("after")].map(|side| side?.get(key)) {
            [Some(old), Some(new)] if old == new => format!("  {}: {}", name(key), visible(old)),
            [Some(old), Some(new)] => format!("* {}: {} → {}", name(key), visible(old), visible(new)),
            [Some(old), None] => format!("- {}: {}", name(key), visible(old)),
            [None, new] => format!("+ {}: {}", name(key), new.map(visible).unwrap_or_default()),
        });
    others.chain(sides).collect()
}

fn diff_line(line: &str) -> String {
    let quoted = visible(&line.into());
    format!("| {}", quoted[1..quoted.len() - 1].replace("\\\"", "\""))
}
