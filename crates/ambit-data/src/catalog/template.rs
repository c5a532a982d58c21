//! An operation's statement with its `{placeholders}`. Each placeholder becomes a bound parameter, and never text.

use std::collections::HashMap;

use ambit_core::text::quoted;

use crate::{
    schema::{Column, OperatorSql},
    value::Kind,
};

/// What a placeholder stands for.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Slot {
    Tenant,
    User,
    Parameter {
        name: String,
        /// The type to cast it to. `None` lets the database infer one, as from a function's declaration.
        kind: Option<Kind>,
        is_list: bool,
    },
}

impl Slot {
    pub(super) fn of_caller(name: &str) -> Option<Self> {
        [Self::Tenant, Self::User].into_iter().find(|slot| slot.name() == name)
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Tenant => "caller.tenant",
            Self::User => "caller.user",
            Self::Parameter { name, .. } => name,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Template {
    pub(crate) body: TemplateBody,
    /// In the order in which the statement has them.
    pub(crate) slots: Vec<Slot>,
    /// By a slot's position, the column that the caller's tenant or user is compared with there. Only an engine that
    /// would convert such a name silently looks for it.
    pub(crate) compared_columns: HashMap<usize, Column>,
}

#[derive(Debug, Clone)]
pub(crate) enum TemplateBody {
    /// The text before each slot, and the text after the last.
    Statement { before: Vec<OperatorSql>, end: OperatorSql },
    /// The parts of the function's qualified name, and the name of the argument that each slot fills.
    FunctionCall { name: Vec<String>, arguments: Vec<String> },
}

/// What opens and closes a string, a quoted name or a comment. Inside those, braces are only text.
const QUOTES: [(&str, &str); 5] = [("'", "'"), ("\"", "\""), ("--", "\n"), ("/*", "*/"), ("$$", "$$")];

impl Template {
    pub(super) fn parse(sql: &OperatorSql, slot: impl Fn(&str) -> Option<Slot>) -> Result<Self, String> {
        let statement = sql.as_str().trim_end().trim_end_matches(';');
        let mut rest = statement.trim_start();
        let offset = |rest: &str| statement.len() - rest.len();
        let mut start = offset(rest);
        let mut before = Vec::new();
        let mut slots = Vec::new();
        while let Some(first) = rest.chars().next() {
            if let Some((open, close)) = QUOTES.into_iter().find(|(open, _)| rest.starts_with(open)) {
                let (inside, after) = rest[open.len()..].split_once(close).unwrap_or((rest, ""));
                let mut braced = inside.split('{').skip(1).filter_map(|part| Some(part.split_once('}')?.0));
                if let Some(name) = braced.find(|name| open == "'" && slot(name).is_some()) {
                    let placeholder = quoted(&format!("{{{name}}}"));
                    return Err(format!(
                        "{placeholder} is in quotes, where it is only text; take the quotes away"
                    ));
                }
                rest = after;
            } else if let Some((name, after)) = rest.strip_prefix('{').and_then(|open| open.split_once('}')) {
                slots.push(slot(name).ok_or_else(|| {
                    format!(
                        "{} is neither among the `parameters`, nor `caller.tenant` or `caller.user`",
                        quoted(name)
                    )
                })?);
                before.push(sql.slice(start..offset(rest)));
                start = offset(after);
                rest = after;
            } else if first == ';' {
                return Err("write one statement".into());
            } else {
                rest = &rest[first.len_utf8()..];
            }
        }
        Ok(Self {
            body: TemplateBody::Statement { before, end: sql.slice(start..statement.len()) },
            slots,
            compared_columns: HashMap::new(),
        })
    }

    /// A copy without the cast on the parameter at this position. `None` unless that parameter is text.
    pub(crate) fn without_text_cast(&self, position: usize) -> Option<Self> {
        let mut template = self.clone();
        let Slot::Parameter { kind, .. } = template.slots.get_mut(position)? else { return None };
        kind.take_if(|kind| *kind == Kind::Text)?;
        Some(template)
    }
}
