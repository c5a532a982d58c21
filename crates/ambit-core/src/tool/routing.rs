//! Hints that tell a model when to use a tool.

use super::Risk;

/// When a model should pick a tool. It is structured so that every description reads alike, and so
/// that the registry can check what it refers to.
#[derive(Debug, Clone, Default)]
pub struct Routing {
    pub use_when: Vec<String>,
    pub do_not_use_when: Vec<String>,
    pub prerequisites: Vec<String>,
    /// The names of tools that usually follow.
    pub next_steps: Vec<String>,
    /// What the tool can reach.
    pub scope: Option<String>,
}

impl Routing {
    pub(super) fn render(&self, description: &str, risk: Risk) -> String {
        let sections = [
            ("Use when", self.use_when.as_slice()),
            ("Do not use when", &self.do_not_use_when),
            ("Prerequisites", &self.prerequisites),
            ("Next steps", &self.next_steps),
            ("Scope", self.scope.as_slice()),
        ];
        let effect = match risk {
            Risk::R0 | Risk::R1 => "Changes state: no.",
            Risk::R2 => "Changes state: yes.",
            Risk::R3 => "Changes state: yes; it can be undone.",
            Risk::R4 | Risk::R5 => {
                "Changes state: yes; it cannot be undone, and waits for a person's approval."
            }
        };
        let mut lines = vec![description.trim().to_owned()];
        for (heading, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
            let items: Vec<_> = items.iter().map(|item| item.trim_end_matches('.')).collect();
            lines.push(format!("{heading}: {}.", items.join("; ")));
        }
        lines.push(effect.to_owned());
        lines.join("\n")
    }
}
