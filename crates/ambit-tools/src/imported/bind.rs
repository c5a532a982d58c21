//! `bind`: arguments that the host fills in from the caller, such as a tenant's id.

use ambit_core::{
    CallerText, Error, Identity, KeyPath, Problem, portable::items, spelling::is_typo, text::quoted,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The parameters that the host fills in, and that a model neither sees nor can set.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Bindings(pub(crate) IndexMap<String, CallerText>);

/// One binding, with the name and type that a particular tool gives it.
#[derive(Debug, Clone)]
pub(crate) struct BoundArgument {
    pub(crate) name: String,
    pub(crate) text: CallerText,
    is_text: bool,
    /// The path from the arguments to the objects that contain this member.
    within: Vec<Step>,
}

#[derive(Debug, Clone)]
enum Step {
    Member { name: String, is_required: bool },
    Items,
}

/// What a null member means to the server.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NullMeaning {
    /// As in a patch.
    Clears,
    OrdinaryValue,
}

/// Servers variously read `tenant_id`, `tenantId`, `TENANT.ID` and `tenant_id[]` as one name.
fn folded(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether a server could read `name` as `other`, or as an element of it such as `other[0]`.
pub(crate) fn is_same_name(name: &str, other: &str) -> bool {
    [name, name.split('[').next().unwrap_or(name)].iter().any(|name| folded(name) == folded(other))
}

/// Like [`is_same_name`], but also matches a nested member, as in `owner[tenant_id]` and `owner.tenant_id`.
fn overlaps(name: &str, other: &str) -> bool {
    is_same_name(name, other) || name.split(['[', ']', '.']).any(|part| folded(part) == folded(other))
}

pub(crate) fn set_by_host(name: &str) -> Error {
    Error::invalid_arguments(format!("{} is set by the host. Leave it out.", quoted(name)))
}

/// The name of each member that a schema declares, at any depth.
pub(crate) fn member_names(schema: &Value) -> Vec<&str> {
    let own = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let inner = schema.as_object().into_iter().flat_map(|keywords| keywords.values()).chain(items(schema));
    own.chain(inner.flat_map(member_names)).collect()
}

impl Bindings {
    pub(crate) fn uses_tenant(&self) -> bool {
        self.0.values().any(CallerText::uses_tenant)
    }

    pub(crate) fn find(&self, name: &str, schema: &Value) -> Option<BoundArgument> {
        let (_, text) = self.0.iter().find(|(bound, _)| folded(bound) == folded(name))?;
        let mut types = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
        let is_text = schema["type"].is_null() || types.any(|kind| kind == "string");
        Some(BoundArgument { name: name.into(), text: text.clone(), is_text, within: Vec::new() })
    }

    pub(crate) fn conflict_with(&self, name: &str) -> bool {
        self.0.keys().any(|bound| overlaps(name, bound))
    }

    /// Reports each binding that matches none of `names`. A likely typo is an error, because the model would then
    /// set the real argument.
    pub(crate) fn warnings(&self, names: &[&str], at: &KeyPath) -> Vec<Problem> {
        let warning = |key: &String| match names.iter().find(|name| is_typo(&folded(key), &folded(name))) {
            Some(meant) => at
                .join("bind")
                .join(key.as_str())
                .error(format!("no tool takes this. Did you mean {}?", quoted(meant))),
            None => at.join("bind").join(key.as_str()).warning("no tool takes this, so it binds nothing"),
        };
        self.0
            .keys()
            .filter(|key| !names.is_empty() && !names.iter().any(|name| folded(name) == folded(key)))
            .map(warning)
            .collect()
    }

    /// Removes the bound members from a schema, at any depth, and returns them.
    pub(crate) fn take_from(&self, schema: &mut Value) -> Vec<BoundArgument> {
        let mut bound = Vec::new();
        let required = items(&schema["required"]).to_vec();
        let below = |step: Step, schema: &mut Value| {
            self.take_from(schema).into_iter().map(move |inner| BoundArgument {
                within: [vec![step.clone()], inner.within].concat(),
                ..inner
            })
        };
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(members)) => {
                    members.retain(|name, member| {
                        self.find(name, member).map(|found| bound.push(found)).is_none()
                    });
                    for (name, member) in members {
                        bound.extend(below(
                            Step::Member {
                                name: name.clone(),
                                is_required: required.contains(&name.as_str().into()),
                            },
                            member,
                        ));
                    }
                }
                ("required", Value::Array(names)) => names
                    .retain(|name| name.as_str().is_none_or(|name| self.find(name, &Value::Null).is_none())),
                ("anyOf", Value::Array(parts)) => {
                    bound.extend(parts.iter_mut().flat_map(|part| self.take_from(part)))
                }
                ("items", item) => bound.extend(below(Step::Items, item)),
                _ => {}
            }
        }
        bound
    }

    /// Refuses arguments that set a bound name. It checks every depth, because a schema may allow undeclared
    /// members.
    pub(crate) fn refuse_in(&self, arguments: &Value) -> Result<(), Error> {
        for (name, member) in arguments.as_object().into_iter().flatten() {
            if self.conflict_with(name) {
                return Err(set_by_host(name));
            }
            self.refuse_in(member)?;
        }
        items(arguments).iter().try_for_each(|item| self.refuse_in(item))
    }
}

impl BoundArgument {
    /// The value for this caller. It is sent as a number only if that keeps its text, so the tenant `007` never
    /// becomes `7`.
    pub(crate) fn value(&self, caller: &Identity) -> Value {
        let text = self.text.fill(caller);
        let round_trips = |typed: &Value| {
            !self.is_text && (typed.is_number() || typed.is_boolean()) && format!("{typed}") == text
        };
        text.parse().ok().filter(round_trips).unwrap_or_else(|| text.into())
    }

    pub(crate) fn displaced(&self, by: &str) -> Error {
        let by = quoted(by);
        let name = quoted(&self.name);
        Error::invalid_arguments(format!(
            "{by} would replace {name}, which is set by the host. Leave it out."
        ))
    }

    /// Whether this binding sends the tenant in every call, because none of its parent objects is optional.
    pub(crate) fn scopes_every_call(&self) -> bool {
        self.text.uses_tenant()
            && !self.within.iter().any(|step| matches!(step, Step::Member { is_required: false, .. }))
    }

    /// Whether `name`, a member of the exploded object `field`, could overwrite a parent object of this binding.
    pub(crate) fn is_displaced_by(&self, field: &str, name: &str) -> bool {
        let mut parents = self.within.iter().filter_map(|step| match step {
            Step::Member { name, .. } => Some(name),
            Step::Items => None,
        });
        parents.clone().all(|parent| parent != field) && parents.any(|parent| is_same_name(name, parent))
    }

    /// Sets the value in each parent object. Fails if the binding scopes every call and there is no such object.
    pub(crate) fn fill(
        &self,
        arguments: &mut Value,
        caller: &Identity,
        null: NullMeaning,
    ) -> Result<(), Error> {
        let mut parents = vec![arguments];
        for (depth, step) in self.within.iter().enumerate() {
            parents = match step {
                Step::Member { name, .. } => {
                    // Another spelling of the parent's name would overwrite the parent, and so would a null in a
                    // patch.
                    let replaces = |(other, value): &(&String, &Value)| {
                        depth > 0
                            && if *other == name {
                                null == NullMeaning::Clears && value.is_null()
                            } else {
                                is_same_name(other, name)
                            }
                    };
                    let mut members = parents.iter().filter_map(|parent| parent.as_object()).flatten();
                    if let Some((other, _)) = members.find(replaces) {
                        return Err(self.displaced(other));
                    }
                    parents.into_iter().filter_map(|parent| parent.get_mut(name)).collect()
                }
                Step::Items => parents.into_iter().filter_map(Value::as_array_mut).flatten().collect(),
            };
        }
        let objects = Vec::from_iter(parents.into_iter().filter_map(Value::as_object_mut));
        if objects.is_empty() && self.scopes_every_call() {
            return Err(Error::invalid_arguments(format!(
                "Give at least one object, to which the host adds {}.",
                quoted(&self.name)
            )));
        }
        objects.into_iter().for_each(|object| _ = object.insert(self.name.clone(), self.value(caller)));
        Ok(())
    }
}
