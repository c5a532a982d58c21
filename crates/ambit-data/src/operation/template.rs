//! A statement with `{placeholders}`. Each becomes a bound parameter, and never text.

use ambit_core::text::quoted;

use crate::value::Kind;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Slot {
    Tenant,
    User,
    Parameter {
        name: String,
        /// What the statement is told. `None` leaves it to the database, as a function declares its own.
        kind: Option<Kind>,
        is_list: bool,
    },
}

impl Slot {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Tenant => "caller.tenant",
            Self::User => "caller.user",
            Self::Parameter { name, .. } => name,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Template {
    /// Each slot, with the text before it.
    parts: Vec<(String, Slot)>,
    end: String,
}

/// What opens a stretch in which braces are just text, and what closes it.
const QUOTES: [(&str, &str); 5] = [("'", "'"), ("\"", "\""), ("--", "\n"), ("/*", "*/"), ("$$", "$$")];

impl Template {
    pub(super) fn parse(sql: &str, parameter: impl Fn(&str) -> Option<Slot>) -> Result<Self, String> {
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), sql.trim().trim_end_matches(';'));
        let slot = |name: &str| match name {
            "caller.tenant" => Some(Slot::Tenant),
            "caller.user" => Some(Slot::User),
            _ => parameter(name),
        };
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            if let Some((open, close)) = QUOTES.into_iter().find(|(open, _)| rest.starts_with(open)) {
                length =
                    rest[open.len()..].find(close).map_or(rest.len(), |end| open.len() + end + close.len());
                let inside = rest[..length]
                    .split('{')
                    .skip(1)
                    .filter_map(|part| part.split_once('}'))
                    .find(|(name, _)| slot(name).is_some());
                if let (Some((name, _)), "'") = (inside, open) {
                    return Err(format!(
                        "{} is in quotes, where it is only text; take the quotes away",
                        quoted(&format!("{{{name}}}"))
                    ));
                }
            } else if let Some((name, after)) = rest.strip_prefix('{').and_then(|open| open.split_once('}')) {
                let slot = slot(name).ok_or_else(|| {
                    format!(
                        "{} is neither among the `parameters`, nor `caller.tenant` or `caller.user`",
                        quoted(name)
                    )
                })?;
                parts.push((std::mem::take(&mut text), slot));
                rest = after;
                continue;
            } else if first == ';' {
                return Err("write one statement".into());
            }
            text.push_str(&rest[..length]);
            rest = &rest[length..];
        }
        Ok(Self { parts, end: text })
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.parts.iter().map(|(_, slot)| slot)
    }

    /// The positions of the slots that are cast to text.
    pub(crate) fn text_parameters(&self) -> Vec<usize> {
        let is_text = |slot: &Slot| matches!(slot, Slot::Parameter { kind: Some(Kind::Text), .. });
        self.slots().enumerate().filter(|(_, slot)| is_text(slot)).map(|(position, _)| position).collect()
    }

    pub(crate) fn without_type(&self, position: usize) -> Self {
        let mut template = self.clone();
        if let Some((_, Slot::Parameter { kind, .. })) = template.parts.get_mut(position) {
            *kind = None;
        }
        template
    }

    /// `write` gets the text before each slot, the slot's number from one, and the slot. It gives both as SQL.
    pub(crate) fn text(&self, write: impl Fn(&str, usize, &Slot) -> String) -> String {
        let parts = self.parts.iter().zip(1..).map(|((before, slot), number)| write(before, number, slot));
        parts.chain([self.end.clone()]).collect()
    }
}

/// If the text ends in `IN (`: what comes before that, and whether it is `NOT IN (`.
pub(crate) fn before_in(text: &str) -> Option<(&str, bool)> {
    fn without<'a>(text: &'a str, word: &str) -> Option<&'a str> {
        let (start, end) = text.split_at_checked(text.trim_end().len().checked_sub(word.len())?)?;
        let is_whole = !start.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        (is_whole && end.trim_end().eq_ignore_ascii_case(word)).then_some(start)
    }
    let start = without(text.trim_end().strip_suffix('(')?, "in")?;
    Some(without(start, "not").map_or((start, false), |start| (start, true)))
}
