//! A form for a tool's arguments, made from its schema and its choices.
//!
//! Every value is passed on as text, and the engine coerces it by the schema, as it does a model's arguments.

use std::collections::BTreeMap;

use ambit_core::portable::{self, Object, items};
use ambit_engine::Choices;
use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;

/// What a person types to set a member of an object to null.
const NULL: &str = "(none)";

pub(super) struct Form<'a> {
    pub(super) schema: &'a Value,
    pub(super) arguments: &'a Value,
    pub(super) choices: &'a dyn Fn(&str) -> Choices,
}

enum Widget<'a> {
    Select(Choices),
    Checkboxes(Choices),
    /// A list of flat objects with these members.
    Rows(&'a Object),
    /// An object with these members.
    Members(Choices),
    Line,
    Text,
}

fn types(schema: &Value) -> Vec<&str> {
    schema.as_object().map(portable::types).unwrap_or_default()
}

fn listed_choices(schema: &Value) -> Choices {
    let listed = items(&schema["enum"]).iter().filter(|choice| !choice.is_null()).map(as_text);
    listed
        .chain(["true", "false"].map(String::from).into_iter().filter(|_| types(schema) == ["boolean"]))
        .collect()
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The members of a list's items, if a row of single inputs can hold each item.
fn flat_members(schema: &Value) -> Option<&Object> {
    let is_flat = |member: &Value| types(member).iter().any(|kind| !["array", "object"].contains(kind));
    schema["items"]["properties"].as_object().filter(|members| members.values().all(is_flat))
}

/// The prefix keeps an argument from clashing with the form's own fields.
pub(super) fn field_name(argument: &str) -> String {
    format!("argument.{argument}")
}

/// The prefix of the fields that hold the parts of an argument.
fn parts_prefix(argument: &str) -> String {
    format!("{argument}/")
}

pub(super) fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The arguments that the page's request holds. An empty field is left out.
pub(super) fn submitted_arguments(page: &Page, schema: &Value) -> Value {
    let argument = |name: &String, schema: &Value| {
        let prefix = parts_prefix(name);
        let parts = Vec::from_iter(page.fields_under(&prefix).filter(|(_, text)| !text.is_empty()));
        match page.field(&field_name(name)) {
            "" if parts.is_empty() => None,
            "" if types(schema).contains(&"array") => Some(submitted_list(&parts, schema)),
            "" => {
                Some(parts.into_iter().map(|(name, text)| (name, (text != NULL).then_some(text))).collect())
            }
            text => Some(text.into()),
        }
    };
    properties(schema).filter_map(|(name, schema)| Some((name, argument(name, schema)?))).collect()
}

/// A part is named by its position, or by that and a member, as in `0/field`.
fn submitted_list(parts: &[(&str, &str)], schema: &Value) -> Value {
    let mut list = BTreeMap::<usize, Value>::new();
    for (name, text) in parts {
        let (position, member) = name.split_once('/').unzip();
        let Ok(position) = position.unwrap_or(name).parse() else { continue };
        let takes_lines = |member| {
            types(&schema["items"]["properties"][member]).contains(&"array") && text.trim().contains('\n')
        };
        match (member, list.entry(position).or_insert_with(|| Object::new().into())) {
            (Some(member), Value::Object(item)) if takes_lines(member) => {
                item.insert(member.into(), text.lines().filter(|line| !line.is_empty()).collect());
            }
            (Some(member), Value::Object(item)) => _ = item.insert(member.into(), (*text).into()),
            (_, item) => *item = (*text).into(),
        }
    }
    list.into_values().collect()
}

impl Form<'_> {
    /// A required argument that is picked from choices, on which the other arguments' choices may depend.
    pub(super) fn leading_choice(&self) -> Option<(&str, Choices)> {
        let required = items(&self.schema["required"]).iter().filter_map(Value::as_str);
        let texts = required.filter(|name| types(&self.schema["properties"][*name]) == ["string"]);
        texts.map(|name| (name, (self.choices)(name))).find(|(_, choices)| !choices.is_empty())
    }

    pub(super) fn fields(&self) -> Markup {
        let leading = self.leading_choice().map(|(name, _)| name);
        html! {
            div.fields {
                @for (name, schema) in properties(self.schema) {
                    @if leading == Some(name) {
                        input type="hidden" name=(field_name(name)) value=(as_text(&self.arguments[name]));
                    } @else {
                        (self.field(name, schema))
                    }
                }
            }
        }
    }

    fn widget<'s>(&self, name: &str, schema: &'s Value) -> Widget<'s> {
        let types = types(schema);
        let choices =
            Some(listed_choices(schema)).filter(|it| !it.is_empty()).unwrap_or_else(|| (self.choices)(name));
        let is_structured = types == ["array"] || types == ["object"];
        match flat_members(schema) {
            // It was given as JSON, and stays so.
            _ if is_structured && self.arguments[name].is_string() => Widget::Text,
            Some(members) => Widget::Rows(members),
            None if choices.is_empty() && types.iter().any(|kind| ["integer", "number"].contains(kind)) => {
                Widget::Line
            }
            None if choices.is_empty() => Widget::Text,
            None if types == ["array"] => Widget::Checkboxes(choices),
            None if types == ["object"] => Widget::Members(choices),
            None => Widget::Select(choices),
        }
    }

    fn field(&self, name: &str, schema: &Value) -> Markup {
        let given = &self.arguments[name];
        let text = as_text(given);
        let key = field_name(name);
        let prefix = parts_prefix(name);
        let is_required = items(&self.schema["required"]).contains(&name.into());
        let is_json = types(schema).iter().any(|kind| ["array", "object"].contains(kind));
        let caption = |hint: &str| html! { (name) " " small { (hint) @if is_required { " · required" } } };
        let description =
            html! { @if let Some(description) = schema["description"].as_str() { small { (description) } } };
        let single = |hint: &str, control: Markup| html! { label.wide[is_required] { span { (caption(hint)) } (control) (description) } };
        let group = |hint: &str, parts: Markup| html! { fieldset.wide { legend { (caption(hint)) } (parts) (description) } };
        let kinds = types(schema).join(" or ");
        match self.widget(name, schema) {
            Widget::Select(choices) => single("", select(&key, name, &choices, &text)),
            Widget::Line => single(
                &kinds,
                html! { input name=(key) value=(text) required[is_required] autocomplete="off"; },
            ),
            Widget::Text => single(
                &format!("{kinds}{}", if is_json { ", as JSON" } else { "" }),
                html! {
                    textarea.mono name=(key) rows="1" required[is_required] spellcheck="false" { "\n" (text) }
                },
            ),
            Widget::Checkboxes(choices) => group(
                "",
                html! {
                    div.checks { @for (position, choice) in choices.iter().enumerate() {
                        label { input type="checkbox" name={ (prefix) (position) } value=(choice) checked[items(given).contains(&choice.as_str().into())]; (choice) }
                    } }
                },
            ),
            Widget::Members(names) => group(
                &format!("an empty one is left out, and {NULL} is null"),
                html! {
                    div.fields { @for member in &names {
                        @let text = given.get(member).map(|value| if value.is_null() { NULL.into() } else { as_text(value) });
                        label { (member) textarea name={ (prefix) (member) } rows="1" { "\n" (text.unwrap_or_default()) } }
                    } }
                },
            ),
            Widget::Rows(members) => group("", self.rows(name, members)),
        }
    }

    /// The given items, and one empty row. The script adds another when that is used.
    fn rows(&self, name: &str, members: &Object) -> Markup {
        let rows = items(&self.arguments[name]).iter().chain([&Value::Null]).enumerate();
        let list_id = |member: &str| format!("{name}-{member}");
        html! {
            @for member in members.keys() {
                datalist id=(list_id(member)) { @for choice in (self.choices)(member) { option value=(choice) {} } }
            }
            @for (position, item) in rows {
                div.item {
                    @for (member, schema) in members {
                        @let key = format!("{}{position}/{member}", parts_prefix(name));
                        @let label = format!("{name}: {member}");
                        @let choices = listed_choices(schema);
                        @if !choices.is_empty() {
                            (select(&key, &label, &choices, &as_text(&item[member])))
                        } @else if types(schema).contains(&"array") {
                            @let lines = item[member].as_array().map(|list| Vec::from_iter(list.iter().map(as_text)).join("\n"));
                            textarea name=(key) rows="1" aria-label=(label) placeholder={ (member) ", or one on each line" } { "\n" (lines.unwrap_or_else(|| as_text(&item[member]))) }
                        } @else {
                            input name=(key) value=(as_text(&item[member])) list=(list_id(member)) aria-label=(label) placeholder=(member) autocomplete="off";
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn select(name: &str, label: &str, choices: &[String], chosen: &str) -> Markup {
    html! {
        select name=(name) aria-label=(label) {
            option value="" {}
            @for choice in choices { option value=(choice) selected[choice == chosen] { (choice) } }
        }
    }
}
