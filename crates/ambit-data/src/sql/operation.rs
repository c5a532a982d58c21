//! Builds the SQL of a named operation.

use ambit_core::Caller;

use super::fragment::{Fragment, Syntax, identifier, join, parameter, sql};
use crate::{
    catalog::{Slot, Template, TemplateBody},
    plan::Invocation,
    schema::OperatorSql,
    value::{Cell, Literal},
};

/// One placeholder of a template, with the SQL that leads up to it.
pub(crate) struct Placeholder<'a> {
    /// Among the template's slots.
    pub(crate) position: usize,
    pub(crate) slot: &'a Slot,
    pub(crate) before: Fragment,
    pub(crate) parameter: Fragment,
    /// Set if this is a list that follows `IN (`. A list is one parameter, which `IN` does not take.
    pub(crate) in_list: Option<InList>,
}

pub(crate) struct InList {
    /// The SQL before `IN (` or `NOT IN (`.
    pub(crate) operand: Fragment,
    pub(crate) is_negated: bool,
}

/// What a slot holds in one call.
pub(crate) enum SlotValue<'a> {
    Null,
    /// The caller's tenant or user.
    Name(&'a str),
    Argument(&'a Literal),
    List(&'a [Literal]),
}

impl Invocation {
    pub(crate) fn value_of<'a>(&'a self, slot: &Slot, caller: &'a Caller) -> SlotValue<'a> {
        let value = match slot {
            Slot::Tenant => caller.tenant().map(|tenant| SlotValue::Name(tenant.as_str())),
            Slot::User => Some(SlotValue::Name(caller.user().as_str())),
            Slot::Parameter { name, is_list: true, .. } => {
                self.arguments.get(name).map(|list| SlotValue::List(list))
            }
            Slot::Parameter { name, .. } => {
                self.arguments.get(name).and_then(|only| only.first()).map(SlotValue::Argument)
            }
        };
        value.unwrap_or(SlotValue::Null)
    }
}

impl Template {
    /// Binds each slot to its `value`. `write` gives the dialect's SQL for a placeholder and the text before it.
    pub(crate) fn to_sql(
        &self,
        value: impl Fn(&Slot) -> Cell,
        write: impl Fn(Placeholder<'_>) -> Fragment,
    ) -> Fragment {
        let placeholder = |(position, slot), before, in_list| {
            write(Placeholder { position, slot, before, parameter: parameter(value(slot)), in_list })
        };
        match &self.body {
            TemplateBody::Statement { before, end } => {
                let parts = self.slots.iter().enumerate().zip(before).map(|(slot, text)| {
                    let is_list = matches!(slot.1, Slot::Parameter { is_list: true, .. });
                    placeholder(slot, sql!("{text}", text), InList::ending(text).filter(|_| is_list))
                });
                sql!("{parts}{end}", parts = join(parts, ""), end)
            }
            TemplateBody::FunctionCall { name, arguments } => {
                let arguments = self.slots.iter().enumerate().zip(arguments);
                let arguments = arguments
                    .map(|(slot, name)| placeholder(slot, sql!("{name} => ", name = identifier(name)), None));
                let name = join(name.iter().map(|part| identifier(part)), ".");
                sql!("SELECT * FROM {name}({arguments})", name, arguments = join(arguments, ", "))
            }
        }
    }

    /// The statement in one form for all engines. Stored approvals are bound to this exact text.
    pub(crate) fn canonical_text(&self) -> String {
        let plain = |Placeholder { before, parameter, .. }: Placeholder<'_>| {
            sql!("{before}{parameter}", before, parameter)
        };
        Syntax::STANDARD.render(&self.to_sql(|_| Cell::Null, plain)).text().into()
    }
}

impl InList {
    /// `None` unless the SQL ends in `IN (`.
    fn ending(text: &OperatorSql) -> Option<Self> {
        let before_in = strip_last_word(text.as_str().trim_end().strip_suffix('(')?, "in")?;
        let before_not = strip_last_word(before_in, "not");
        let operand = text.slice(0..before_not.unwrap_or(before_in).len());
        Some(Self { operand: sql!("{operand}", operand), is_negated: before_not.is_some() })
    }
}

fn strip_last_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (start, end) = text.split_at_checked(text.trim_end().len().checked_sub(word.len())?)?;
    let is_whole = !start.ends_with(|last: char| last.is_alphanumeric() || last == '_');
    (is_whole && end.trim_end().eq_ignore_ascii_case(word)).then_some(start)
}
